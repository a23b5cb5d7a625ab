import re
from itertools import combinations

import numpy as np
import pytest
from bs4 import BeautifulSoup
from matplotlib.colors import to_rgb

from rclib.data.questions import Question
from rclib.lab.analysis.passages import COLOURS, GREY, passage_html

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


@pytest.mark.parametrize("entities", [5, 26, 500])
def test_no_two_entities_share_a_colour_and_the_rest_are_grey(entities):
    markers = [f"@entity{7 * n}" for n in range(entities)]
    asked = markers[-1]
    commonest = markers[-2]
    question = Question("q", " ".join([*markers, commonest]), f"@placeholder met {asked}")
    view = BeautifulSoup(passage_html(question), "html.parser")
    backgrounds = {}
    for chip in view.find_all("span", string=re.compile("@entity")):
        backgrounds[chip.text] = re.search(r"background:(#\w+)", chip["style"])[1]
    coloured = [colour for colour in backgrounds.values() if colour != GREY]
    assert len(coloured) == len(set(coloured)) == min(entities, len(COLOURS))
    assert GREY not in (backgrounds[asked], backgrounds[commonest])


def in_cielab(colour):
    """The space in which distance follows what the eye sees. About 2 is just noticeable."""
    linear = ((np.array(to_rgb(colour)) + 0.055) / 1.055) ** 2.4
    to_xyz = np.array([[0.434, 0.376, 0.190], [0.213, 0.715, 0.072], [0.018, 0.109, 0.873]])
    x, y, z = np.cbrt(to_xyz @ linear)
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_the_colours_are_far_apart():
    for first, second in combinations([*COLOURS, GREY], 2):
        assert np.linalg.norm(in_cielab(first) - in_cielab(second)) > 25, (first, second)
