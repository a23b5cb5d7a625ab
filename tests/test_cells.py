"""A notebook's parameters, as people type them into a kernel that is already running."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

HEAD = '# Parameters: None takes the value in the file.\ndataset = "demo"\n'
SET_UP = (
    "from rclib import notebook_settings\nsettings = None\nsettings = notebook_settings(globals())"
)


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs cells whether or not earlier ones failed, and gives the last one's result."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(
        config=Config({"HistoryManager": {"enabled": False}}), user_ns={}
    )
    yield lambda *cells: [shell.run_cell(cell, store_history=True) for cell in cells][-1]
    InteractiveShell.clear_instance()


@pytest.mark.parametrize(
    "above", ["", "\n", "# mine\n", "import os\n", "size = 3\n", "%config X.y = 1\n"]
)
def test_a_line_above_the_heading_hides_no_parameter(run, above):
    assert run(f"{above}{HEAD}hidden_size = 7", SET_UP, "settings.hidden_size").result == 7


@pytest.mark.parametrize("cell", [f"hidden_size = 7\n{HEAD}", 'dataset = "demo"\nhidden_size = 7'])
@pytest.mark.parametrize("earlier", [(), (HEAD, SET_UP)])
def test_a_parameter_above_the_heading_or_with_none_counts(run, earlier, cell):
    assert run(*earlier, cell, SET_UP, "settings.hidden_size").result == 7


@pytest.mark.parametrize("mistake", ["hiden_size = 7", "hidden_size = = 7", "hidden_size = -1"])
def test_after_a_mistake_nothing_shows_the_old_results_until_it_is_mended(run, mistake):
    assert run(HEAD + "hidden_size = 5", SET_UP, "settings.hidden_size").result == 5
    assert not run(HEAD + mistake, SET_UP).success
    assert not run("settings.hidden_size").success
    assert run(HEAD + "hidden_size = 7", SET_UP, "settings.hidden_size").result == 7


def test_a_deleted_line_no_longer_counts(run):
    assert run(HEAD + "hidden_size = 5", SET_UP, HEAD, SET_UP, "settings.changes").result == {}


@pytest.mark.parametrize("line", ["EPOCHS = 3", "epoch = 3", "Hidden_Size = 3"])
def test_a_name_that_is_nearly_a_parameters_is_refused_above_the_heading_too(run, line):
    assert "Did you mean" in str(run(f"{line}\n{HEAD}", SET_UP).error_in_exec)
