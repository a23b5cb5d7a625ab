"""A notebook's parameters, as people type them into a kernel that is already running."""

import pytest
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

HEAD = '# Parameters: None takes the value in the file.\ndataset = "demo"\n'
SET_UP = "from rclib import notebook_settings\nsettings = notebook_settings(globals())"


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs cells whether or not earlier ones failed, and gives the last one's result."""
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}), user_ns={})
    yield lambda *cells: [shell.run_cell(cell, store_history=True) for cell in cells][-1]
    InteractiveShell.clear_instance()


@pytest.mark.parametrize("above", ["", "\n", "# mine\n", "import os\n", "size = 3\n", "%config X.y = 1\n"])
def test_a_line_above_the_heading_hides_no_parameter(run, above):
    assert run(f"{above}{HEAD}hidden_size = 7", SET_UP, "settings.hidden_size").result == 7


@pytest.mark.parametrize("cell", [f"hidden_size = 7\n{HEAD}", 'dataset = "demo"\nhidden_size = 7'])
@pytest.mark.parametrize("earlier", [(), (HEAD, SET_UP)])
def test_a_parameter_above_the_heading_or_with_none_counts(run, earlier, cell):
    assert run(*earlier, cell, SET_UP, "settings.hidden_size").result == 7


@pytest.mark.parametrize("mistake", ["hiden_size = 7", "hidden_size = seven", "hidden_size = = 7", "hidden_size = -1"])
def test_after_a_mistake_nothing_shows_the_old_results_until_it_is_mended(run, mistake):
    assert run(HEAD + "hidden_size = 5", SET_UP, "shown = settings.hidden_size", "shown").result == 5
    assert not run(HEAD + mistake, SET_UP).success
    for cell in ("shown", "print(settings)"):
        assert "Not run" in str(run(cell).error_before_exec)
    assert run(HEAD + "hidden_size = 7", SET_UP, "settings.hidden_size").result == 7


def test_a_deleted_line_no_longer_counts(run):
    assert run(HEAD + "hidden_size = 5", SET_UP, HEAD, SET_UP, "settings.changes").result == {}


def test_a_cells_function_is_known_by_what_it_does_and_not_by_its_layout(run):
    ask = "from rclib.user_code import Fingerprint\nFingerprint(f).digest"
    bodies = ("[x for x in q if x]", "[\n x  # each\n for x in q\n if x\n]", "[x for x in q if not x]")
    plain, wrapped, other = (run(f"def f(q): return {body}", ask).result for body in bodies)
    assert plain == wrapped != other


def test_an_interrupt_of_any_cell_says_how_to_go_on(run, capsys):
    assert not run(HEAD, SET_UP, "raise KeyboardInterrupt").success
    said = capsys.readouterr().out
    assert "Run this cell again" in said and len(said.splitlines()) == 1
