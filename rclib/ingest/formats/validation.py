"""Normalising text, and checking that a question can be asked.

A million clean passages pass through here, so each repair is tried only if a fast test shows that it is needed.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace

from rclib.data.questions import (
    MARKER,
    MAX_ENTITIES,
    MAX_PASSAGE_TOKENS,
    MAX_QUESTION_TOKENS,
    PLACEHOLDER,
    Question,
    is_marker,
)

# Combining marks, such as Hindi's vowel signs. They are part of a word, though `\w` does not match them.
# Patterns that hold them are slow to compile, so they stay as text until they are used.
MARKS = "".join(
    letter for letter in map(chr, range(0x1F000)) if unicodedata.category(letter)[0] == "M"
)

_GLUED = re.compile(
    r"@(?:(?<=[^ ]@)(?:entity[0-9]|placeholder)|entity[0-9]+[^ 0-9]|placeholder[^ ])"
)
_PIECE = rf"@entity[0-9]+|@placeholder|['’]s\b|''|``|--|\.\.\.|\w[\w{MARKS}]*|\S"
_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019\u201b\u02bb\u02bc\u2032\u00b4`", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033", '"'),
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
        **dict.fromkeys("\u00ad\u200c\u200d\u200e\u200f", ""),
        "\u2014": "--",
    }
)


class Invalid(Exception):
    """What is wrong with a record. The reader knows the file and the line."""


class Unanswerable(Invalid):
    """Why a valid question cannot be scored. It is left out and counted."""


def typed(text: str) -> str:
    """As a plain keyboard would spell it: straight quotes, one hyphen, no ligatures."""
    return unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))


def tidy(text: str) -> str:
    """Single spaces, no zero-width ones, and composed accents."""
    if (
        "  " in text or not text.isprintable()
    ):  # every kind of space but the plain one counts as unprintable
        text = " ".join(re.sub("[\u200b\u2060\ufeff]", "", text).split())
    return unicodedata.normalize("NFC", text.strip())


def lower(text: str) -> str:
    """Lower case. The official files lowered only A to Z, so text without those capitals is left as it is."""
    raw = text.encode()
    return text if raw == raw.lower() else text.lower()


def with_answers(question: Question, answers: Iterable[str]) -> Question:
    """The question with these right answers, each once. The first is the one to train on."""
    first, *others = list(dict.fromkeys(answers)) or [""]
    return replace(question, answer=first or None, other_answers=tuple(others))


def with_placeholder(question: str) -> str:
    """The gap, however it was typed, as `@placeholder`. Where that is there already, underscores are just text."""
    if PLACEHOLDER in question.lower():
        return re.sub(f"(?i){PLACEHOLDER}", PLACEHOLDER, question)
    question = re.sub(r"(?a)[_＿]{3,}|\bX{5}\b", PLACEHOLDER, question)
    return re.sub(rf"(?<=\w)(?={PLACEHOLDER})|(?<={PLACEHOLDER})(?=\w)", " ", question)


def unglue(text: str) -> str:
    """Markers and the gap as tokens of their own: `(@entity1's` becomes `( @entity1 's`."""
    if not _GLUED.search(text):
        return text
    return " ".join(
        " ".join(re.findall(_PIECE, token)) if _GLUED.search(token) else token
        for token in text.split(" ")
    )


def is_plain(question: Question) -> bool:
    """Whether the passage is ordinary text, whose entities are still to be found."""
    return MARKER.search(question.passage) is None


def check(question: Question) -> Question:
    """The anonymised question, if it is valid. An answer of None is not checked."""
    check_shape(question)
    passage = f" {question.passage} "
    if PLACEHOLDER not in question.question.split(" "):
        raise Invalid(f"{PLACEHOLDER} is joined to other characters. Put spaces around it.")
    if not re.search(f" {MARKER.pattern} ", passage):
        raise Invalid("the passage has no entity (@entity0, @entity1, ...) to choose from.")
    if passage.count("@") > MAX_ENTITIES and len(question.candidates) > MAX_ENTITIES:
        raise Invalid(f"the passage is over the limit of {MAX_ENTITIES:,} entities.")
    for answer in question.answers:
        if not is_marker(answer) or f" {answer} " not in passage:
            raise Invalid(
                f"the answer {quoted(answer)} is not in the passage as an entity marker, such as @entity3."
            )
    return question


def check_shape(question: Question) -> None:
    """The checks that apply to plain text too."""
    for name, text, limit in (
        ("passage", question.passage, MAX_PASSAGE_TOKENS),
        ("question", question.question, MAX_QUESTION_TOKENS),
    ):
        if not text:
            raise Invalid(f"the {name} is empty.")
        if text.count(" ") >= limit:
            raise Invalid(f"the {name} is over the limit of {limit:,} tokens.")
    if (gaps := question.question.count(PLACEHOLDER)) != 1:
        raise Invalid(f"the question has {gaps} placeholders. It needs exactly one {PLACEHOLDER}.")


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
