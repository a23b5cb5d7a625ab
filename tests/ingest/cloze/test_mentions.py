import re

import pytest

from rclib.ingest.cloze.mentions import Casing, find_mentions
from rclib.ingest.cloze.tokens import spelling, tokenise
from rclib.ingest.parsers import Span


def names(tagged, article=""):
    """The names found in a sentence whose tagger spans are written `[LABEL words]`."""
    tokens, spans = [], []
    for label, inside, outside in re.findall(r"\[(\w+) (.*?)\]|([^\[]+)", tagged):
        start = len(tokens)
        tokens += tokenise(inside or outside)
        if label:
            spans.append(Span(start, len(tokens), label))
    return [
        spelling(tokens[start:end])
        for start, end, _ in find_mentions(tokens, spans, Casing([tokenise(article)]))
    ]


@pytest.mark.parametrize(
    ("tagged", "expected"),
    [
        ("so [GPE U.S.] President [PERSON Mara Quill] spoke", ["U.S.", "Mara Quill"]),
        (
            "so Foreign Minister [PERSON Ash] met Secretary of [ORG State] [PERSON Vell]",
            ["Ash", "Vell"],
        ),
        (
            "at [ORG General Ferries] and [ORG the Justice Office]",
            ["General Ferries", "Justice Office"],
        ),
        ("in [ORG the Bank of Norland's] vault", ["Bank of Norland"]),
        ("on [DATE Monday, May 4] I paid [MONEY $5] to [PERSON Tess May]", ["Tess May"]),
        ("an untagged Blue Heron uses an iPad", ["Blue Heron", "iPad"]),
        (
            "with [PERSON Han Li-min], Omar al-Rashi and Mary-Lou Roe",
            ["Han Li-min", "Omar al-Rashi", "Mary-Lou Roe"],
        ),
        ("a Brisk-based, anti-Quill firm in U.S.-Norland talks", ["Brisk", "U.S.", "Norland"]),
        ("in [GPE Brisk, Norland]", ["Brisk", "Norland"]),
        ("the [NORP Norlandic] [PERSON Tobin Ash]", ["Norlandic", "Tobin Ash"]),
        ('Ferries sank: Nobody said "Help"', []),
        ("NEW: [PERSON Quill] resigns", ["Quill"]),
    ],
)
def test_what_is_marked(tagged, expected):
    assert names(tagged) == expected


def test_the_rest_of_the_article_decides_a_first_word():
    assert names("Quill resigns", article="they saw Quill") == ["Quill"]
    assert names("[ORG Ferries] sank", article="two ferries left") == []
