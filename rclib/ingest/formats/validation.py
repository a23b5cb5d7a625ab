"""Normalising text, and checking that a question can be asked.

A million clean passages pass through here, so a repair is tried only if a fast test calls for it.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache

from rclib.data.questions import (
    MARKER,
    MAX_ENTITIES,
    MAX_PASSAGE_TOKENS,
    MAX_QUESTION_TOKENS,
    PLACEHOLDER,
    Question,
    is_marker,
)

# Combining marks, such as Hindi's vowel signs, are part of a word, though `\w` does not match them.
# Patterns that hold them are slow to compile, so they stay as text until they are used.
MARKS = "".join(
    letter for letter in map(chr, range(0x1F000)) if unicodedata.category(letter)[0] == "M"
)

_SPACED_MARKER = re.compile(f" {MARKER.pattern} ")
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


@lru_cache(maxsize=256)  # a passage comes again with each of its questions
def tidy(text: str) -> str:
    """Single spaces, no zero-width ones, and composed accents."""
    if "  " in text or not text.isprintable():  # no space but the plain one is printable
        text = " ".join(re.sub("[\u200b\u2060\ufeff]", "", text).split())
    return unicodedata.normalize("NFC", text.strip())


def lower(text: str) -> str:
    """Lower case. The official files lowered only A to Z, so text without those is left alone."""
    raw = text.encode()
    return text if raw == raw.lower() else text.lower()


def with_answers(question: Question, answers: Iterable[str]) -> Question:
    """The question with these right answers, each once. The first is the one to train on."""
    distinct = list(dict.fromkeys(answers))
    if distinct == question.answers:
        return question
    first = distinct[0] if distinct else None
    return replace(question, answer=first, other_answers=tuple(distinct[1:]))


def with_placeholder(question: str) -> str:
    """The gap, however typed, as `@placeholder`. If that is there, underscores are just text."""
    if PLACEHOLDER in question.lower():
        return re.sub(f"(?i){PLACEHOLDER}", PLACEHOLDER, question)
    question = re.sub(r"(?a)[_＿]{3,}|\bX{5}\b", PLACEHOLDER, question)
    return re.sub(rf"(?<=\w)(?={PLACEHOLDER})|(?<={PLACEHOLDER})(?=\w)", " ", question)


def unglue(text: str) -> str:
    """Markers and the gap as tokens of their own: `(@entity1's` becomes `( @entity1 's`."""
    if not _GLUED.search(text):
        return text
    tokens: list[str] = []
    for token in text.split(" "):
        tokens += re.findall(_PIECE, token) if _GLUED.search(token) else [token]
    return " ".join(tokens)


def is_plain(question: Question) -> bool:
    """Whether the passage is ordinary text, whose entities are still to be found."""
    return MARKER.search(question.passage) is None


def check(question: Question) -> Question:
    """The anonymised question, if it is valid. An answer of None is not checked."""
    check_shape(question)
    passage = f" {question.passage} "
    if PLACEHOLDER not in question.question.split(" "):
        raise Invalid(f"{PLACEHOLDER} is joined to other characters. Put spaces around it.")
    if not _SPACED_MARKER.search(passage):
        raise Invalid("the passage has no entity (@entity0, @entity1, ...) to choose from.")
    has_room = len(passage) > MAX_ENTITIES * len("@entity0")
    if has_room and len(question.candidates) > MAX_ENTITIES:
        raise Invalid(f"the passage is over the limit of {MAX_ENTITIES:,} entities.")
    for answer in question.answers:
        if not is_marker(answer) or f" {answer} " not in passage:
            raise Invalid(
                f"the answer {quoted(answer)} is not in the passage as an entity marker, "
                "such as @entity3."
            )
    return question


def check_shape(question: Question) -> None:
    """The checks that apply to plain text too."""
    _check_length("passage", question.passage, MAX_PASSAGE_TOKENS)
    _check_length("question", question.question, MAX_QUESTION_TOKENS)
    gaps = question.question.count(PLACEHOLDER)
    if gaps != 1:
        raise Invalid(f"the question has {gaps} placeholders. It needs exactly one {PLACEHOLDER}.")


def _check_length(name: str, text: str, limit: int) -> None:
    if not text:
        raise Invalid(f"the {name} is empty.")
    if len(text) > limit and text.count(" ") >= limit:
        raise Invalid(f"the {name} is over the limit of {limit:,} tokens.")


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")
