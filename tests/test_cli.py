import json
import re
import subprocess
import sys

import typer

import rclib as package
from rclib import cli, notebook
from rclib.data.questions import Question
from rclib.util import machine
from tests.made import question_file


def rclib(*words):
    return subprocess.run(
        [sys.executable, "-m", "rclib", *map(str, words)], capture_output=True, text=True
    )


def write(folder, **questions):
    folder.mkdir()
    for name, (asked, answer) in questions.items():
        q = Question(name, "@entity07 met @entity2 and @entity07 left", asked, answer)
        (folder / f"{name}.question").write_text(question_file(q))
    return folder


def test_the_command_line_loads_no_heavy_library():
    code = "import sys, rclib, rclib.cli; "
    code += "print({'torch', 'pandas', 'numpy', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_check_prints_statistics(tmp_path):
    done = rclib(
        "check",
        write(
            tmp_path / "q",
            a=("@placeholder left", "@entity07"),
            b=("so @placeholder went on", "@entity2"),
        ),
    )
    found = json.loads(done.stdout)
    assert (
        done.returncode,
        found["questions"],
        found["passages"],
        found["mean_question_tokens"],
    ) == (0, 2, 1, 3)


def test_check_lists_every_fault(tmp_path):
    done = rclib(
        "check",
        write(tmp_path / "q", a=("nobody left", "@entity2"), b=("@placeholder left", "@entity5")),
    )
    assert done.returncode == 1
    assert [
        (fault["file"][-10:], fault["line"]) for fault in json.loads(done.stdout)["faults"]
    ] == [
        ("a.question", 1),
        ("b.question", 1),
    ]


def test_predict_writes_markers_as_the_file_spells_them(tmp_path):
    rclib(
        "predict",
        "max_frequency",
        write(tmp_path / "q", a=("@placeholder left", "")),
        "--out",
        tmp_path / "a b.csv",
    )
    assert (
        (tmp_path / "a b.csv").read_text().startswith("id,prediction,probability\na,@entity07,0.66")
    )


def test_mistakes_get_one_message_and_no_traceback():
    for words, message in [
        (["run", "demo", "-p", "epocs", "2"], "Did you mean 'epochs'"),
        (["run", "demo", "-p", "epochs=2"], "-p epochs 2"),
        (["run", "cnn"], "cnn.tgz"),
    ]:
        done = rclib(*words)
        assert done.returncode == 1 and message in done.stderr and "Traceback" not in done.stderr


def test_init_copies_the_notebooks_and_overwrites_nothing(tmp_path):
    assert rclib("init", tmp_path / "my project").returncode == 0
    own = tmp_path / "my project" / "params" / "demo.yaml"
    own.write_text("source: demo\n")
    (notebook := own.parents[1] / "notebooks" / "03_train_nn.ipynb").unlink()
    said = rclib("init", tmp_path / "my project").stdout
    assert f"Kept {own}" in said and "Copied 1 file" in said
    assert (
        own.read_text() == "source: demo\n"
        and notebook.exists()
        and (own.parent / "sweeps" / "cnn.yaml").exists()
    )


def test_the_manual_names_every_command_flag_and_public_name():
    page = (machine.shipped() / "docs" / "api.md").read_text(encoding="utf-8")
    for name, command in typer.main.get_command(cli.app).commands.items():
        (usage,) = re.findall(rf"^\| `rclib {name} (.*?)`", page, re.M)
        flags = {(option.secondary_opts or option.opts)[0] for option in command.params}
        assert set(re.findall(r"--[\w-]+", usage)) == {
            flag for flag in flags if flag.startswith("--")
        }, name
    assert {*package.__all__, *notebook.__all__} <= set(re.findall(r"`(\w+)[`(]", page))
