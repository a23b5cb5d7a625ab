"""Questions that come with their own candidates, which become the entities. No tagger is needed."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rclib.data.questions import PLACEHOLDER, Question
from rclib.data.words import UNSPACED
from rclib.ingest.cloze.tokens import tokenise, written
from rclib.ingest.formats.validation import (
    MARKS,
    Invalid,
    Unanswerable,
    check,
    quoted,
    typed,
    with_answers,
)

_UNSPACED_LETTER = f"([{UNSPACED}][{MARKS}]*)"
_WORD_WITH_MARKS = rf"(?<!\w)(\w++(?:[{MARKS}]\w*+)+)"
_HIGHLIGHT = r"(?:\. )?@ highlight\b"  # ReCoRD's passages end with their story's highlights

Key = tuple[str, ...]  # a candidate's tokens, in lower case
Piece = str | Key  # a word, or a mention of a candidate


def from_plain_text(
    question: Question, candidates: Sequence[str], spans: Sequence[tuple[int, int]] = ()
) -> Question:
    """The question, tokenised and with markers. Without `spans`, candidates are searched for."""
    text = question.passage
    by_letter = _is_unspaced(text)

    def key_of(name: str) -> Key:
        return tuple(token.lower() for token in _tokens(name, by_letter))

    names = {key_of(name): name for name in sorted(candidates)}
    names.pop((), None)
    lengths = sorted({len(key) for key in names}, reverse=True)
    # Where the passage has "May" or "US", "may" and "us" are other words.
    cased = {key for key, name in names.items() if name != name.lower() and name in text}

    def longest_name(words: Key, start: int) -> Key:
        for length in lengths:
            if words[start : start + length] in names:
                return words[start : start + length]
        return ()

    def search(part: str) -> Iterator[Piece]:
        tokens = tuple(_tokens(part, by_letter))
        words = tuple(token.lower() for token in tokens)
        i = 0
        while i < len(words):
            key = longest_name(words, i)
            is_other_word = key in cased and tokens[i : i + len(key)] == key
            if key and not is_other_word:
                yield key
                i += len(key)
            else:
                yield words[i]
                i += 1

    passage: list[Piece] = []
    if spans:
        done = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:  # of two that overlap, the first counts
                passage.extend(key_of(text[done:start]))
                passage.append(key_of(text[start:end]))
                done = end
        passage.extend(key_of(text[done:]))
    else:
        passage.extend(search(text))

    asked: list[Piece] = []
    for i, part in enumerate(question.question.split(PLACEHOLDER)):
        if i > 0:
            asked.append(PLACEHOLDER)
        asked.extend(search(part))
    answers = [key_of(answer) for answer in question.answers]
    return with_markers(question, passage, asked, names, answers)


def with_markers(
    question: Question,
    passage: Sequence[Piece],
    asked: Sequence[Piece],
    names: Mapping[Any, str],
    answers: list[Any],
) -> Question:
    """A marker for each mention, numbered by first mention so as to hide the list's order."""
    mentioned = dict.fromkeys(piece for piece in passage if piece in names)
    markers = {key: f"@entity{i}" for i, key in enumerate(mentioned)}

    def word(piece: Piece) -> str:
        if isinstance(piece, str):
            return piece
        return markers.get(piece) or " ".join(piece)

    def joined(pieces: Sequence[Piece]) -> str:
        return re.sub(_HIGHLIGHT, ".", " ".join(map(word, pieces)))

    present = _present(question, answers, names, markers)
    found = with_answers(question, [markers[answer] for answer in present])
    spelt = {marker: names[key] for key, marker in markers.items()}
    return check(replace(found, passage=joined(passage), question=joined(asked), names=spelt))


def restricted(question: Question, candidates: list[str]) -> Question:
    """An anonymised question in which each marker that is not a candidate is a word: `entity7`."""
    if candidates == question.candidates:  # as `export` lists them
        return question
    listed = {candidate.lower() for candidate in candidates}
    markers = set(question.candidates)
    words = {marker: marker.removeprefix("@") for marker in markers - listed}

    def rewritten(text: str) -> str:
        return " ".join(words.get(token, token) for token in text.split(" "))

    return replace(
        with_answers(question, _present(question, question.answers, listed, listed & markers)),
        passage=rewritten(question.passage),
        question=rewritten(question.question),
        kind="choices" if words else "reordered",
    )


def _present(
    question: Question, answers: list[Any], listed: Collection[Any], in_passage: Collection[Any]
) -> list[Any]:
    """Those of the answers that are in the passage."""
    if question.answer and set(answers).isdisjoint(listed):
        raise Invalid(f"the answer {quoted(question.answer)} is not among the candidates.")
    if set(answers or listed).isdisjoint(in_passage):
        raise Unanswerable("the answer is not in the passage")
    return [answer for answer in answers if answer in in_passage]


def _tokens(text: str, by_letter: bool) -> list[str]:
    """In unspaced text each letter is a token."""
    text = typed(text)
    if by_letter:
        text = re.sub(_UNSPACED_LETTER, r" \1 ", text)
    # Every second part is a word with combining marks, which the tokeniser would cut.
    parts = [text] if text.isascii() else re.split(_WORD_WITH_MARKS, text)
    tokens: list[str] = []
    for i, part in enumerate(parts):
        tokens += [part] if i % 2 else tokenise(part)
    return [written(token) for token in tokens]


def _is_unspaced(text: str) -> bool:
    """Whether a text is mostly in a script without spaces, and nobody has put spaces into it."""
    letters = len(re.findall(_UNSPACED_LETTER, text))
    gaps = len(re.findall(f"[{UNSPACED}] (?=[{UNSPACED}])", text))
    return letters > text.count(" ") and letters > 5 * gaps
