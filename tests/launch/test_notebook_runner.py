import json
import signal
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import psutil
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook
from papermill import PapermillExecutionError

from rclib.config.files import load_settings
from rclib.lab.launch.notebooks import choose, execute
from rclib.util.errors import RclibError


@pytest.fixture
def project(tmp_path, monkeypatch):
    root = tmp_path / "a {project}"
    for folder in ("notebooks", "params"):
        (root / folder).mkdir(parents=True)
    monkeypatch.chdir(root)
    return root


def write_notebook(project, name, *code):
    parameters = new_code_cell(
        "# Parameters: None keeps a value\ndataset = None", metadata={"tags": ["parameters"]}
    )
    path = project / "notebooks" / f"{name}.ipynb"
    nbformat.write(
        new_notebook(cells=[new_markdown_cell("# Title"), parameters, *map(new_code_cell, code)]),
        path,
    )
    return path


def test_a_notebook_is_chosen_by_number_or_name(project):
    first, third = write_notebook(project, "01_data"), write_notebook(project, "03_train_nn")
    write_notebook(project, "Untitled")
    assert choose([]) == choose(["3", "1", "03"]) == [first, third]
    assert choose(["03_train_nn"]) == choose(["03_train_nn.ipynb"]) == [third]
    with pytest.raises(RclibError, match="Did you mean '03_train_nn'"):
        choose(["03_train"])
    with pytest.raises(RclibError, match="Unknown notebook '9'"):
        choose(["9"])


def test_changes_reach_this_interpreter_as_they_are(project, monkeypatch, capfd, caplog):
    other = project / "jupyter" / "kernels" / "python3"
    other.mkdir(parents=True)
    (other / "kernel.json").write_text(
        json.dumps({"argv": ["false"], "display_name": "Other", "language": "python"})
    )
    monkeypatch.setenv("JUPYTER_PATH", str(project / "jupyter"))
    code = (
        "import sys; from rclib import notebook_settings; print('\\r50%', end='', file=sys.stderr)",
        "print(repr([sys.executable, sorted(notebook_settings(globals()).changes.items())]))",
    )
    settings = load_settings(
        "demo", labels='"; 1/0 # {x} \\ é\n', features="position,frequency", relabel="false"
    )
    out = execute(write_notebook(project, "01_data", *code), settings)
    assert out.parts[-3:] == ("demo", "notebooks", "01_data.ipynb")
    shown = nbformat.read(out, 4).cells[-1].outputs[0].text
    assert shown.strip() == repr([sys.executable, sorted(settings.changes.items())])
    printed = capfd.readouterr()
    assert "\r50%" in printed.err
    assert not printed.out
    assert "unknown parameter" not in caplog.text


def test_a_failure_or_a_variant_leaves_the_chapter_alone(project):
    code = "from rclib import RclibError\nif 'seed' in dir(): raise RclibError('No.\\nTry this.')"
    notebook = write_notebook(project, "03_train", code)
    out = execute(notebook, load_settings("demo", system="stanford_reader"))
    good = out.read_bytes()
    with pytest.raises(RclibError, match=r"^No\.\nTry this\.$"):
        execute(notebook, load_settings("demo", seed=1))
    assert (out.parent / "failed" / "03_train.ipynb").exists()
    assert (
        execute(notebook, load_settings("demo", variant="lstm"))
        == out.parent / "variants" / "03_train-lstm.ipynb"
    )
    assert out.read_bytes() == good


def test_a_bug_keeps_its_traceback(project):
    with pytest.raises(PapermillExecutionError, match="ZeroDivisionError"):
        execute(write_notebook(project, "01_data", "1 / 0"), load_settings())


def test_a_dead_kernel_is_explained(project):
    with pytest.raises(RclibError, match="kernel died"):
        execute(write_notebook(project, "01_data", "import os; os._exit(1)"), load_settings())


def is_running(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, -2), (signal.SIGTERM, -15), (signal.SIGKILL, -9)]
)
@pytest.mark.slow
def test_the_kernel_and_its_workers_end_with_their_parent(project, number, status):
    code = (
        "import os, pathlib, subprocess\nworker = subprocess.Popen(['sleep', '100'])\n"
        "pathlib.Path('soon').write_text(f'{os.getpid()} {worker.pid}'); "
        "os.rename('soon', 'pids'); worker.wait()"
    )
    write_notebook(project, "01_data", code)
    script = (
        "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "from rclib.lab.launch.notebooks import *; from rclib import load_settings\n"
        "execute(choose([])[0], load_settings())"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as parent:
        try:
            wait_until(Path("pids").exists)
            parent.send_signal(number)
            assert parent.wait(30) == status
        finally:
            parent.kill()
    wait_until(
        lambda: not any(is_running(int(pid)) for pid in Path("pids").read_text().split()), 10
    )
