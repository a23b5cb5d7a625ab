"""Questions that come with their own candidates, which become the entities. No tagger is needed."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rclib.data.questions import PLACEHOLDER, Question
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

# Letters of the scripts that put no space between words: Thai, Lao, Burmese, Khmer, hiragana and Chinese characters.
UNSPACED = "\u0e01-\u0eff\u1000-\u103f\u1780-\u17d3\u3041-\u3096\u3400-\u9fff\U00020000-\U000323af"

_UNSPACED_LETTER = f"([{UNSPACED}][{MARKS}]*)"
_WORD_WITH_MARKS = rf"(?<!\w)(\w++(?:[{MARKS}]\w*+)+)"

Key = tuple[str, ...]  # a candidate's tokens, in lower case
Piece = str | Key  # a word, or a mention of a candidate


def from_plain_text(
    question: Question, candidates: Sequence[str], spans: Sequence[tuple[int, int]] = ()
) -> Question:
    """The question, tokenised and with markers. Without `spans` of the passage, the candidates are searched for."""
    text = question.passage
    by_letter = _is_unspaced(text)

    def key_of(name: str) -> Key:
        return tuple(map(str.lower, _tokens(name, by_letter)))

    names = {key: name for name in sorted(candidates) if (key := key_of(name))}
    lengths = sorted(set(map(len, names)), reverse=True)
    # Where the passage has "May" or "US", "may" and "us" are other words.
    cased = {key for key, name in names.items() if name != name.lower() and name in text}

    def search(part: str) -> Iterator[Piece]:
        tokens, words, i = tuple(_tokens(part, by_letter)), key_of(part), 0
        while i < len(words):
            key = next(
                (words[i : i + length] for length in lengths if words[i : i + length] in names), ()
            )
            if key in cased and tokens[i : i + len(key)] == key:
                key = ()
            yield key or words[i]
            i += len(key) or 1

    passage: list[Piece] = []
    done = 0
    for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
        if start >= done:  # of two that overlap, the first counts
            passage += [*key_of(text[done:start]), key_of(text[start:end])]
            done = end
    passage += key_of(text[done:]) if spans else search(text)
    before, *after = question.question.split(PLACEHOLDER)
    asked = [*search(before), *(piece for part in after for piece in (PLACEHOLDER, *search(part)))]
    return with_markers(question, passage, asked, names, list(map(key_of, question.answers)))


def with_markers(
    question: Question,
    passage: Sequence[Piece],
    asked: Sequence[Piece],
    names: Mapping[Any, str],
    answers: list[Any],
) -> Question:
    """A marker for each mention. They are numbered by first mention, so that the order of the list does not show."""
    markers = {
        key: f"@entity{i}"
        for i, key in enumerate(dict.fromkeys(filter(names.__contains__, passage)))
    }

    def joined(pieces: Sequence[Piece]) -> str:
        text = " ".join(p if isinstance(p, str) else markers.get(p) or " ".join(p) for p in pieces)
        return re.sub(
            r"(?:\. )?@ highlight\b", ".", text
        )  # ReCoRD's passages end with their story's highlights

    found = with_answers(
        question, map(markers.__getitem__, _present(question, answers, names, markers))
    )
    spelt = {marker: names[key] for key, marker in markers.items()}
    return check(replace(found, passage=joined(passage), question=joined(asked), names=spelt))


def restricted(question: Question, candidates: list[str]) -> Question:
    """An anonymised question in which each marker that is not a candidate has become a plain word, `entity7`."""
    if candidates == question.candidates:  # as `export` lists them
        return question
    listed, markers = set(map(str.lower, candidates)), set(question.candidates)
    found = with_answers(question, _present(question, question.answers, listed, listed & markers))
    words = {marker: marker[1:] for marker in markers - listed}
    passage, asked = (
        " ".join(words.get(t, t) for t in text.split(" "))
        for text in (found.passage, found.question)
    )
    return replace(found, passage=passage, question=asked, kind="choices" if words else "reordered")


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
    """In unspaced text each letter is a token. A word with combining marks skips the tokeniser, which cuts it."""
    text = re.sub(_UNSPACED_LETTER, r" \1 ", typed(text)) if by_letter else typed(text)
    parts = [text] if text.isascii() else re.split(_WORD_WITH_MARKS, text)
    return [
        written(token)
        for i, part in enumerate(parts)
        for token in ([part] if i % 2 else tokenise(part))
    ]


def _is_unspaced(text: str) -> bool:
    """Whether a text is mostly in a script without spaces, and its user has not put spaces between the words."""
    letters = len(re.findall(_UNSPACED_LETTER, text))
    return letters > text.count(" ") and letters > 5 * len(
        re.findall(f"[{UNSPACED}] (?=[{UNSPACED}])", text)
    )
