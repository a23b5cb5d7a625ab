"""A kill, a full disk or a second process loses no finished work, and passes off no unfinished."""

import json
import os
import shutil
import subprocess
import sys

import pandas as pd
import pytest

from rclib.util import machine
from tests.ingest.cloze.newsroom import write_stories
from tests.mishaps import FULL, visible

pytestmark = pytest.mark.slow


def start(*words):
    options = {
        "cwd": machine.shipped(),
        "env": {**os.environ, "OMP_NUM_THREADS": "1"},
        "text": True,
    }
    return subprocess.Popen(
        [sys.executable, *words], stdout=subprocess.PIPE, stderr=subprocess.PIPE, **options
    )


def survive(how, folder):
    out, errors = start("-m", "tests.mishaps", how, folder).communicate()
    assert out and json.loads(out)["statuses"][-1] == 0, errors
    return json.loads(out)


def assert_same(folder, clean):
    assert sorted(visible(folder)) == sorted(visible(clean))
    for name in visible(clean):
        if name.suffix == ".parquet":
            pd.testing.assert_frame_equal(
                pd.read_parquet(folder / name), pd.read_parquet(clean / name)
            )
        elif name.name == "history.csv":
            pd.testing.assert_frame_equal(
                *(pd.read_csv(each / name).drop(columns="seconds") for each in (folder, clean))
            )
        elif name.suffix in (".csv", ".jsonl", ".npy", ".txt", ".ipynb"):
            assert (folder / name).read_bytes() == (clean / name).read_bytes(), name


@pytest.fixture(scope="module")
def clean(tmp_path_factory, tiny_model):
    root = tmp_path_factory.mktemp("mishaps")
    write_stories(root / "stories", 3)
    shutil.copytree(tiny_model, root / "model")
    survive("nothing", root / "clean")
    return root / "clean"


def test_a_kill_during_and_after_each_kind_of_write(clean):
    moments = survive("kill", clean.with_name("killed"))["moments"]
    kinds = [
        "#.jsonl",
        "manifest.json",
        "#",
        "#.parquet",
        "forest.txt",
        "checkpoint.pt",
        "weights.pt",
        "dev-#.parquet",
    ]
    kinds += ["run.json", "results.csv", "labels.csv", "report.html", "published", "copy"]
    kinds += ["#.npz", "tuned.pt", "readout.json", "started.json", "checksum"]
    assert {f"{when} {kind}" for when in ("during", "after") for kind in kinds} <= set(moments)
    assert_same(clean.with_name("killed"), clean)


def test_a_disk_that_fills_again_and_again(clean):
    assert survive("fill", clean.with_name("filled"))["statuses"].count(FULL) > 10
    assert_same(clean.with_name("filled"), clean)
    assert not list(clean.with_name("filled").rglob("*.partial"))


def test_the_same_run_started_twice_is_trained_once():
    code = """
import rclib, time
from rclib.lab.systems.neural import NeuralSystem
fit = NeuralSystem.fit
def slowly(system, train, dev, folder):
    print("trains")
    time.sleep(3)
    return fit(system, train, dev, folder)
NeuralSystem.fit = slowly
study = rclib.Study("demo", demo_passages=20, epochs=1, hidden_size=4)
print(study.run("stanford_reader").record.finished)
"""
    first, second = (
        each.communicate()[0].split() for each in [start("-c", code), start("-c", code)]
    )
    assert first[-1] == second[-1]
    assert [*first, *second].count("trains") == 1
