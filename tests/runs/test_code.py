"""A run depends on the code that makes it."""

import os
import shutil
import subprocess
import sys

import pytest

from rclib import RclibError, Study, _loaded, machine
from rclib.lab.runs import code

SOURCE = 'def f(x, y=2):\n    """Adds."""\n    return x + y  # both\n'


def test_the_digests_of_the_release_are_those_of_this_source():
    """If not, users' stored runs would count as made by other code. `python -m rclib.lab.runs.code` mends it."""
    assert code.edited(code.present()) == {}


@pytest.mark.parametrize(
    ("old", "new", "matters"),
    [
        ("# both", "# the two", False),
        ('    """Adds."""\n', "", False),
        ("x + y", "(\n        x+y\n    )", False),
        ("\n", "\r\n", False),
        ("x + y", "x - y", True),
        ("y=2", "y=2.0", True),
        ("y=2", "y=0", True),
    ],
)
def test_only_what_the_code_does_counts(old, new, matters):
    before, after = (code._read(text.encode(), "f.py")[0] for text in (SOURCE, SOURCE.replace(old, new)))
    assert (before != after) == matters


def test_a_system_depends_on_its_own_files_and_not_on_others_or_the_report():
    study = Study("demo")
    reader, pointer, classifier = (set(study.plan(s).code) for s in ("stanford_reader", "attention_sum", "classifier"))
    assert {"model.py", "gru/birnn.py", "training/loop.py"} <= reader and "model.py" not in pointer | classifier
    assert "features.py" in classifier - reader
    assert not any(name.startswith(("report", "analysis")) for name in reader | pointer | classifier)


def test_a_file_edited_under_a_running_kernel_is_not_taken_for_what_runs(monkeypatch):
    monkeypatch.setitem(_loaded.SOURCES, "rclib.model", b"PAD = 1")
    with pytest.raises(RclibError, match=r"model\.py has changed since it was imported\. Restart"):
        Study("demo", demo_passages=20).run("stanford_reader")


def test_the_model_imports_no_tables_settings_or_notebooks():
    script = "import sys, rclib.model; print(*{'pandas', 'pydantic', 'papermill'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""


@pytest.mark.slow
def test_editing_the_model_makes_a_new_run_and_says_why(tmp_path):
    for folder in ("rclib", "params"):
        shutil.copytree(machine.shipped() / folder, tmp_path / folder)
    model = tmp_path / "rclib" / "model.py"
    original = model.read_text()

    def run(old, new):
        assert old in original
        model.write_text(original.replace(old, new))
        script = "import rclib; print(rclib.Study('demo', demo_passages=20, epochs=1).run('stanford_reader').id)"
        env = {**os.environ, "PYTHONPATH": str(tmp_path)}
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout, done.stderr

    first, _ = run("", "")
    second, said = run(".softmax(2)", ".sigmoid()")
    assert second != first and "rclib/model.py has changed" in said
    assert run("PAD = 0", "# A remark.\nPAD  =  (0)")[0] == first
