import os
from pathlib import Path

import pytest

from tests.tiny_model import make_tiny_model
from tests.tiny_stanza import train_tiny_stanza


def pytest_collection_modifyitems(items):
    """The longest tests come first, so that no worker is left to end them alone."""
    items.sort(key=lambda item: item.path.name != "test_notebooks.py")


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch):
    """Every test has its own data and outputs folders, and downloads nothing unless it says so."""
    monkeypatch.setenv("RCLIB_DATA", str(tmp_path / "rclib-data"))
    monkeypatch.setenv("RCLIB_OUTPUTS", str(tmp_path / "rclib-outputs"))
    monkeypatch.setenv("RCLIB_OFFLINE", "1")


@pytest.fixture(scope="session")
def real_data():
    """The folder of real questions, stories, vectors and treebank, for tests marked `realdata`."""
    if not os.environ.get("RCLIB_TEST_DATA"):
        pytest.skip("RCLIB_TEST_DATA is not set")
    return Path(os.environ["RCLIB_TEST_DATA"]).resolve()


@pytest.fixture(scope="session")
def tiny_stanza(real_data, tmp_path_factory):
    """A folder of small Stanza models, trained here on the treebank."""
    return train_tiny_stanza(real_data / "ud_english_ewt", tmp_path_factory.mktemp("stanza"))


@pytest.fixture(scope="session")
def tiny_model(tmp_path_factory):
    """The folder of a RoBERTa of two layers, with random weights."""
    pytest.importorskip("transformers")
    return make_tiny_model(tmp_path_factory.mktemp("tiny-roberta"))
