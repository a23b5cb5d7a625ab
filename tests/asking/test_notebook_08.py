"""Notebook 08, run a cell at a time as by hand."""

import pytest
from bs4 import BeautifulSoup

from tests.analysis.notebooks import code_cells, kernel

STORY = 'Mara Quill kept the key in C:\\new\\table. Tobin Ash lost his oar. He said, """never"""'
ADVICE = 'must start with the line "%%text article"'


@pytest.fixture
def lab():
    with kernel() as lab:
        yield lab


def run(lab, article_cell=None, questions_cell=None, **parameters):
    """All that the notebook shows, and the first error, with these in place of its paste cells."""
    cells = code_cells("08")
    for name, value in {"system": "word_distance", "parser": "rules", **parameters}.items():
        cells[0] += f"\n{name} = {value!r}"
    cells[2] = article_cell or cells[2]
    cells[3] = questions_cell or cells[3]
    page = ""
    for cell in cells:
        shown, error = lab.run(cell)
        page += shown
        if error:
            break
    return BeautifulSoup(page, "html.parser").text, error


def test_pasted_text_stays_as_it_is_and_each_question_has_its_answer(lab):
    questions = "1. Who kept the key?\n\n2) When did he lose it?\n3. ___ lost his oar"
    shown, error = run(lab, f"%%text article\n{STORY}", f"%%text questions\n{questions}")
    assert error is None
    assert "C:\\new\\table" in shown and "example" not in shown
    assert "Answer: Mara Quill, with probability" in shown
    assert "Answer: Tobin Ash, with probability" in shown
    assert "'When did he lose it?' cannot be" in shown
    assert "names for “___ lost his oar”" in shown
    assert ADVICE not in shown


def test_with_no_article_it_says_that_the_example_is_used(lab):
    shown, error = run(lab, question=["Who won the final?", "Who hurt her wrist?"])
    assert error is None
    assert "No article was given" in shown and "Answer: Maria Jensen" in shown


@pytest.mark.parametrize("gap", [" ", ""])
def test_text_on_the_first_line_is_kept_as_it_is(lab, gap):
    article = f"%%text article{gap}Mara Quill paid $dataset for {{1+1}} keys.\nTobin Ash lost one."
    shown, error = run(lab, article, f"%%text questions:{gap}Who paid for keys?")
    assert error is None
    assert "Answer: Mara Quill" in shown and "paid $dataset for {1+1} keys." in shown


def test_an_emptied_paste_cell_says_what_to_do_and_forgets_its_text(lab):
    run(lab, f"%%text article\n{STORY}", question="Who kept the key?")
    shown, error = lab.run("%%text article")
    assert error is None and "Nothing is pasted here" in shown
    assert lab.names["pasted"].article == ""


@pytest.mark.parametrize(
    "cell",
    [
        STORY,
        "Who kept the key?",
        f"{STORY}\n%%text article\n(Paste over this line.)",
        "%%text Mara Quill kept the key.\nTobin Ash lost his oar.",
        "%%textMara Quill kept the key.\nTobin Ash lost his oar.",
        f"%text article\n{STORY}",
    ],
)
def test_a_broken_paste_cell_says_once_how_to_mend_it(lab, cell):
    for setup in code_cells("08")[:2] * 2:
        lab.run(setup)
    shown, error = lab.run(cell)
    assert f"{shown} {error}".count(ADVICE) == 1


def test_no_parameter_silently_overrides_what_is_pasted(lab, tmp_path):
    file = tmp_path / "story.txt"
    file.write_text(STORY)
    pasted = ["%%text article\nAnn Roe won.", "%%text questions\nWho kept the key?"]
    shown, error = run(lab, *pasted, article=str(file), question="Who lost his oar?")
    assert error is None
    assert [found.name for found in lab.names["answers"]] == ["Mara Quill", "Tobin Ash"]
    assert "The pasted article is not used" in shown and "story.txt" in shown


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"question": "What day did she win?"}, "always a name"),
        ({"article_cell": f"%%text article\n{STORY}"}, "has no question"),
        ({"lm_word": 3}, "lm_words"),
    ],
)
def test_a_mistake_is_named(lab, changes, message):
    _, error = run(lab, **changes)
    assert message in str(error)
