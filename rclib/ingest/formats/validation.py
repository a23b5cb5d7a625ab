"""Normalising text, and checking that a question can be asked.

A million clean passages pass through here, so each repair is tried only if a fast test shows that it is needed.
"""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from rclib.data.questions import (
    MARKER,
    MAX_ENTITIES,
    MAX_PASSAGE_TOKENS,
    MAX_QUESTION_TOKENS,
    PLACEHOLDER,
    Fault,
    LeftOut,
    Question,
    is_marker,
)

# Combining marks, such as Hindi's vowel signs. They are part of a word, though `\w` does not match them.
# Patterns that hold them are slow to compile, so they stay as text until they are used.
MARKS = "".join(letter for letter in map(chr, range(0x1F000)) if unicodedata.category(letter)[0] == "M")

_INVISIBLE = re.compile("[\u200b\u2060\ufeff]")
_TYPED_GAP = re.compile(r"[_＿]{3,}|\bX{5}\b", re.ASCII)
_GLUED = re.compile(r"@(?:(?<=[^ ]@)(?:entity[0-9]|placeholder)|entity[0-9]+[^ 0-9]|placeholder[^ ])")
_PIECE = rf"@entity[0-9]+|@placeholder|['’]s\b|''|``|--|\.\.\.|\w[\w{MARKS}]*|\S"
_WORD = re.compile(r"\w+(?:[^\w\s](?!s\b)\w+)*")  # with its hyphens and apostrophes, but no possessive

_TYPOGRAPHY = str.maketrans(
    {
        **dict.fromkeys("\u2018\u2019\u201b\u02bb\u02bc\u2032\u00b4", "'"),
        **dict.fromkeys("\u201c\u201d\u201e\u201f\u00ab\u00bb\u2033", '"'),
        **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
        **dict.fromkeys("\u00ad\u200c\u200d\u200e\u200f", ""),
        **{"\u2014": "--", "`": "'"},
    }
)


class Invalid(ValueError):
    """What is wrong with a record, and in which field. The reader knows the file and the line."""

    def __init__(self, field: str, cause: str) -> None:
        super().__init__(cause)
        self.field = field

    def at(self, file: str, line: int | None, split: str | None = None) -> Fault:
        return Fault(file, line, str(self))


class Unanswerable(Invalid):
    """A valid question whose answer is not in the passage, or that has none. It is left out and counted."""

    def __init__(self, answer: str | None, reason: str = "no candidate is in the passage") -> None:
        self.reason = "the answer is not in the passage" if answer else reason
        cause = f"the answer {quoted(answer)} is not in the passage" if answer else reason
        super().__init__("answer", f"{cause}.")

    def at(self, file: str, line: int | None, split: str | None = None) -> Fault:
        return LeftOut(file, line, str(self), reason=self.reason, split=split)


def typed(text: str) -> str:
    """As a plain keyboard would spell it: straight quotes, one hyphen, no ligatures."""
    return unicodedata.normalize("NFKC", text.translate(_TYPOGRAPHY))


def as_written(name: str, passage: str) -> str | None:
    """A name as the passage spells it, if that has it as whole words, in any case and any typography."""
    if re.search(rf"(?<!\w){re.escape(name)}(?!\w)", passage, re.IGNORECASE):
        return name
    pieces = list(map(typed, passage))
    places = [i for i, piece in enumerate(pieces) for _ in piece]
    found = re.search(rf"(?<!\w){re.escape(typed(name))}(?!\w)", "".join(pieces), re.IGNORECASE)
    return passage[places[found.start()] : places[found.end() - 1] + 1] if found and found[0] else None


def _with_names_of(passage: str, text: str) -> str:
    """The text, with each capitalised word in the typography that the passage gives it."""
    if passage.isascii() and text.isascii():
        return text
    words = {word for word in _WORD.findall(passage) if word[0].isupper()}
    spellings = {typed(word): word for word in sorted(words)}
    return _WORD.sub(lambda word: word[0] if word[0] in words else spellings.get(typed(word[0]), word[0]), text)


def tidy(text: str) -> str:
    """Single spaces and composed accents."""
    if not text.isprintable():  # every kind of space but the plain one counts as unprintable
        text = " ".join(_INVISIBLE.sub("", text).split())
    elif "  " in text:
        text = " ".join(text.split())
    return unicodedata.normalize("NFC", text.strip())


def lower(text: str) -> str:
    """Lower case. The official files lowered only A to Z, so text without those capitals is left as it is."""
    raw = text.encode(errors="surrogatepass")
    return text if raw == raw.lower() else text.lower()


def answer_fields(answers: Iterable[str]) -> dict[str, Any]:
    """A Question's `answer` and `other_answers`."""
    first, *others = list(answers) or [None]
    return {"answer": first, "other_answers": tuple(others)}


def with_placeholder(question: str) -> str:
    """The gap, however it was typed, as `@placeholder`. Where that is there already, underscores are just text."""
    spelt, count = re.subn(f"(?i){PLACEHOLDER}", PLACEHOLDER, question)
    if count:
        return spelt
    return re.sub(rf"(?<=\w)(?={PLACEHOLDER})|(?<={PLACEHOLDER})(?=\w)", " ", _TYPED_GAP.sub(PLACEHOLDER, question))


def unglue(text: str) -> str:
    """Markers and the gap as tokens of their own: `(@entity1's` becomes `( @entity1 's`."""
    if not _GLUED.search(text):
        return text
    return " ".join(" ".join(re.findall(_PIECE, token)) if _GLUED.search(token) else token for token in text.split(" "))


def is_plain(question: Question) -> bool:
    """Whether the passage is ordinary text, whose entities are still to be found."""
    return MARKER.search(question.passage) is None


def check(question: Question) -> Question:
    """The anonymised question, if it is valid. An answer of None is not checked."""
    check_shape(question)
    passage = question.passage
    if not _has_token(question.question, PLACEHOLDER):
        raise Invalid("question", f"{PLACEHOLDER} is joined to other characters. Put spaces around it.")
    if not re.search(f" {MARKER.pattern} ", f" {passage} "):
        raise Invalid("passage", "the passage has no entity (@entity0, @entity1, ...) to choose from.")
    if len(passage) > len("@entity0") * MAX_ENTITIES and (count := len(set(MARKER.findall(passage)))) > MAX_ENTITIES:
        raise Invalid("passage", f"the passage has {count:,} entities, over the limit of {MAX_ENTITIES:,}.")
    for answer in question.answers:
        if not is_marker(answer):
            raise Invalid("answer", f"the answer {quoted(answer)} is not an entity marker such as @entity3.")
        if not _has_token(passage, answer):
            raise Invalid("answer", f"the answer {answer} is not in the passage.")
    return question


def check_plain(question: Question) -> Question:
    """The plain-text question, if it is valid, with those of its answers that the passage has."""
    check_shape(question)
    question = replace(question, question=_with_names_of(question.passage, question.question))
    found = [name for answer in question.answers if (name := as_written(answer, question.passage))]
    if question.answer and not found:
        cause = "is not in the passage as whole words. (Text without spaces needs a column `candidates`.)"
        raise Invalid("answer", f"the answer {quoted(question.answer)} {cause}")
    return replace(question, **answer_fields(found))


def quoted(text: str) -> str:
    """A user's text, short enough for a message."""
    return repr(text if len(text) <= 40 else text[:37] + "...")


def check_shape(question: Question) -> None:
    for field, text, limit in (
        ("passage", question.passage, MAX_PASSAGE_TOKENS),
        ("question", question.question, MAX_QUESTION_TOKENS),
    ):
        if not text:
            raise Invalid(field, f"the {field} is empty.")
        if len(text) > limit and (count := text.count(" ") + 1) > limit:
            raise Invalid(field, f"the {field} has {count:,} tokens, over the limit of {limit:,}.")
    gaps = question.question.count(PLACEHOLDER)
    if gaps != 1:
        found = f"{gaps} placeholders" if gaps else "no placeholder"
        raise Invalid("question", f"the question has {found}. It needs exactly one {PLACEHOLDER}.")


def _has_token(text: str, token: str) -> bool:
    return f" {token} " in f" {text} "
