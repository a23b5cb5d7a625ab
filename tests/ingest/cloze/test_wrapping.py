import json
import textwrap

import pytest

from rclib.ingest.cloze import unwrap
from rclib.ingest.cloze.stories import read_stories
from rclib.ingest.cloze.wrapping import is_wrapped
from rclib.ingest.sources.archives import members
from tests.ingest.cloze.newsroom import story

PARAGRAPHS = [
    "The ferry to Brisk left on Monday with Mary-Louise Quill at the wheel, and came back with "
    "Tobin Ash, the 27-year-old co-founder of the Harbor Board. Nobody in Norland had expected it "
    "so soon.",
    "A short heading",
    "Sen. Mara Quill said that the Harbor Board would have to pay. "
    '"It is a rust-bucket," she told Tobin Ash.',
]


def read(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    return list(read_stories(tmp_path / name))


@pytest.mark.parametrize("width", range(24, 121, 8))
def test_a_wrapped_story_is_the_same_story(tmp_path, width):
    wrapped = "\n\n".join(textwrap.fill(paragraph, width) for paragraph in PARAGRAPHS)
    clean = read(tmp_path, "clean.story", story("\n\n".join(PARAGRAPHS), ["Quill sails"]))
    assert clean[0].paragraphs == tuple(PARAGRAPHS)
    assert (
        read(tmp_path, "a.story", story(wrapped, ["Quill\nsails"]).replace("\n", " \r\n")) == clean
    )
    assert (
        read(tmp_path, "a.jsonl", json.dumps({"article": wrapped, "highlights": "Quill sails"}))
        == clean
    )


def test_every_break_may_fall_inside_a_name(tmp_path):
    text = (
        "The old ferry was steered all the way by Mara\nQuill, who sold it next day to Tobin\nAsh."
    )
    assert read(tmp_path, "a.story", story(text))[0].paragraphs == (text.replace("\n", " "),)


@pytest.mark.parametrize(
    "text", ["\n".join(PARAGRAPHS[1:]), "These people came on board.\n\nMara Quill\nTobin Ash", ""]
)
def test_paragraphs_and_lists_keep_their_lines(text):
    assert unwrap(text) == text and not is_wrapped(text)


def test_a_story_may_have_a_line_for_each_paragraph(tmp_path):
    assert read(tmp_path, "a.story", story("\n".join(PARAGRAPHS)))[0].paragraphs == tuple(
        PARAGRAPHS
    )


def test_in_a_typed_article_one_break_is_enough():
    text = " ".join(PARAGRAPHS[::2])
    assert (
        unwrap("Ferry Returns\n" + text.replace("Tobin Ash,", "Tobin\nAsh,"))
        == "Ferry Returns\n" + text
    )


@pytest.mark.realdata
@pytest.mark.slow
def test_no_official_story_is_taken_for_wrapped(real_data):
    parts = sorted(real_data.glob("cnn_stories/*.tar.bz2"))
    texts = (member.stream.read().decode() for part in parts for member in members(part))
    assert {is_wrapped(text.partition("@highlight")[0]) for text in texts} == {False}
