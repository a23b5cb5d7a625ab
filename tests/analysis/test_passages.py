import numpy as np
from bs4 import BeautifulSoup

from rclib.data.questions import Question
from rclib.lab.analysis.passages import passage_html

PASSAGE = "@entity1 paid $ 5 <script>alert(1)</script> to @entity2 for $x$"
QUESTION = Question("q", PASSAGE, "@placeholder <b>paid", "@entity1", names={"@entity1": "<i>A&B"})


def page(*arguments, **options):
    return BeautifulSoup(passage_html(QUESTION, *arguments, **options), "html.parser")


def test_markup_and_dollars_stay_text():
    view = page(choices={"<u>reader": "@entity2"})
    assert PASSAGE in view.text
    assert "<u>reader: @entity2 (wrong)" in view.text
    assert not view.select("script, u")
    assert all(piece == "$" for piece in view.strings if "$" in piece)


def test_names_are_hidden_unless_asked_for():
    assert "A&B" not in page().text
    assert "@entity1 (<i>A&B) paid" in page(names=True).text


def test_attention_marks_its_own_tokens_and_ignores_padding():
    weights = np.zeros(16)
    weights[[1, 6]] = 0.25, 0.75
    shaded = {span.text: span["title"] for span in page(weights).select("[title]")}
    assert shaded == {"paid": "attention 0.250", "@entity2": "attention 0.750"}
    assert "paid25% $" in page(weights).text


def test_the_caption_counts_only_the_attention_that_is_drawn():
    assert "the bars hold 89% of it" in page([0.89, *[0.01] * 8]).text
    assert "the bars hold 99.9% of it" in page([0.9999, 0.0001]).text
