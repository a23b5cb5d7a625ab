"""The cells are run in this process, one after another as by hand, so that an error in one does not stop the next."""

import html
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import nbformat
import pytest
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"


@pytest.fixture
def shell(monkeypatch, tmp_path):
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    monkeypatch.setitem(
        sys.modules, "__main__", sys.modules["__main__"]
    )  # which the shell replaces
    monkeypatch.setattr(plt, "show", plt.close)
    yield InteractiveShell.instance()
    InteractiveShell.clear_instance()


def run(shell, number, pasted=(), skip_setup=False, edit=("", ""), **parameters):
    """What the notebook shows, and its errors."""
    shown, errors = [], []
    for cell in nbformat.read(next(NOTEBOOKS.glob(f"{number}_*")), 4).cells:
        source = cell.source.replace(*edit) if cell.cell_type == "code" else ""
        if "parameters" in cell.metadata.get("tags", ()):
            source += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
        elif source.startswith("%%text") and (name := source.split()[1]) in pasted:
            source = f"%%text {name}\n{pasted[name]}"
        elif skip_setup and "from rclib import" in source:
            continue
        with capture_output() as captured:
            error = shell.run_cell(source, store_history=True).error_in_exec
        errors += [str(error)] if error else []
        shown += [
            captured.stdout,
            captured.stderr,
            *(text for each in captured.outputs for text in each.data.values()),
        ]
    return html.unescape("\n".join(shown)), errors


ASKING = {"system": "word_distance", "parser": "rules"}
STORY = (
    'Mara Quill kept the key in C:\\new\\table. Tobin Ash lost his oar. He said, """never again"'
)


def test_pasted_text_stays_as_it_is_and_each_question_has_its_table(shell):
    questions = "1. Who kept the key?\n\n2) When did he lose it?\n3. ___ lost his oar"
    shown, errors = run(shell, "08", {"article": STORY, "questions": questions}, **ASKING)
    assert errors == [] and "C:\\new\\table" in shown and "example" not in shown
    assert (
        "**Mara Quill**" in shown
        and "**Tobin Ash**" in shown
        and "'When did he lose it?' cannot be" in shown
    )
    assert "names for “Who kept the key?”" in shown and "names for “___ lost his oar”" in shown


def test_a_question_with_no_article_says_that_it_is_of_the_example(shell):
    shown, errors = run(
        shell, "08", question=["Who won the final?", "Who hurt her wrist?"], **ASKING
    )
    assert errors == [] and "No article was given" in shown and "**Maria Jensen**" in shown


def test_an_error_leaves_no_earlier_answer(shell):
    for pasted, parameters, message in [
        ({"questions": "What day did she win?"}, {}, "always a name"),
        ({"article": STORY}, {}, "has no question"),
        ({}, {"lm_word": 3}, "lm_words"),
    ]:
        assert "Halvorsen" in run(shell, "08", **ASKING)[0]
        shown, errors = run(shell, "08", pasted, skip_setup=True, **ASKING | parameters)
        assert len(errors) == 1 and message in errors[0] and "Halvorsen" not in shown
