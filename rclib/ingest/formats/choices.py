"""Questions that come with their own candidates, which become the entities. No tagger is needed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

from rclib.data.questions import MAX_ENTITIES, PLACEHOLDER, Question, is_marker
from rclib.ingest.cloze.tokens import tokenise, written
from rclib.ingest.formats.validation import Invalid, Unanswerable, check, check_shape, quoted, typed

Key = tuple[str, ...]  # a candidate's tokens, in lower case
Piece = str | Key  # a word, or a mention


class Marked:
    """Plain text with a marker for each mention of a candidate. Numbers follow the passage, not the list.

    `spans` say where the mentions are. Without them the candidates are looked for, the longest first.
    """

    def __init__(self, text: str, candidates: Sequence[str], spans: Sequence[tuple[int, int]] = ()) -> None:
        if len(candidates) > MAX_ENTITIES:
            raise Invalid("passage", f"there are {len(candidates):,} candidates, over the limit of {MAX_ENTITIES:,}.")
        self._spellings = {_key(name): name for name in sorted(candidates) if _key(name)}
        self._lengths = sorted({len(key) for key in self._spellings}, reverse=True)
        self._firsts = {key[0] for key in self._spellings}
        # Where the passage has "May" or "US", "may" and "us" are other words.
        self._cased = {key for key, name in self._spellings.items() if name != name.lower() and name in text}
        pieces = list(self._cut(text, spans) if spans else self._search(text))
        mentioned = dict.fromkeys(piece for piece in pieces if isinstance(piece, tuple))
        self._markers = {key: f"@entity{i}" for i, key in enumerate(mentioned)}
        self.passage = self._joined(pieces)

    def ask(self, question: Question, answers: Sequence[str] | None) -> Question:
        """A plain question about this passage, with markers. Its answers are texts, or None if they are not read."""
        check_shape(replace(question, passage=self.passage, answer=None if answers is None else "".join(answers)))
        if answers and not any(_key(answer) in self._spellings for answer in answers):
            raise Invalid("answer", f"the answer {quoted(answers[0])} is not among the candidates.")
        right = list(dict.fromkeys(self._markers[key] for key in map(_key, answers or []) if key in self._markers))
        if not self._markers or (answers and not right):
            raise Unanswerable(answers[0] if answers else None)
        before, _, after = question.question.partition(PLACEHOLDER)
        found = replace(
            question,
            passage=self.passage,
            question=self._joined([*self._search(before), PLACEHOLDER, *self._search(after)]),
            answer=right[0] if right else None,
            other_answers=tuple(right[1:]),
            names={marker: self._spellings[key] for key, marker in self._markers.items()},
        )
        return check(found)

    def by_first_mention(self, names: Sequence[str]) -> list[str]:
        places = {key: i for i, key in enumerate(self._markers)}
        return sorted(names, key=lambda name: places.get(_key(name), len(places)))

    def _cut(self, text: str, spans: Sequence[tuple[int, int]]) -> Iterator[Piece]:
        edges = [0]
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            edges += [start, end] if start >= edges[-1] else []  # of two that overlap, the first
        for i, (start, end) in enumerate(pairwise([*edges, len(text)])):
            key = _key(text[start:end])
            yield from [key] if i % 2 and key in self._spellings else key

    def _search(self, text: str) -> Iterator[Piece]:
        tokens = _tokens(text)
        words, i = [token.lower() for token in tokens], 0
        while i < len(words):
            keys = (tuple(words[i : i + length]) for length in (self._lengths if words[i] in self._firsts else ()))
            key = next((key for key in keys if key in self._spellings), None)
            if key and key in self._cased and tuple(tokens[i : i + len(key)]) == key:
                key = None
            yield key or words[i]
            i += len(key) if key else 1

    def _joined(self, pieces: Sequence[Piece]) -> str:
        text = " ".join(p if isinstance(p, str) else self._markers.get(p) or " ".join(p) for p in pieces)
        return re.sub(r"(?:\. )?@ highlight\b", ".", text)  # ReCoRD's passages end with their story's highlights


def _tokens(text: str) -> list[str]:
    return [written(token) for token in tokenise(typed(text))]


def _key(name: str) -> Key:
    return tuple(token.lower() for token in _tokens(name))


def restricted(question: Question, candidates: Sequence[str]) -> Question:
    """An anonymised question in which each marker that is not a candidate has become a plain word, `entity7`."""
    allowed = {candidate.lower() for candidate in candidates}
    if stray := sorted(name for name in allowed if not is_marker(name)):
        raise Invalid("passage", f"the passage has markers, so the candidate {quoted(stray[0])} must be one too.")
    if question.answer and allowed.isdisjoint(question.answers):
        raise Invalid("answer", f"the answer {quoted(question.answer)} is not among the candidates.")
    present = set(question.candidates)
    right = [answer for answer in question.answers if answer in allowed & present]
    if allowed.isdisjoint(present) or (question.answer and not right):
        raise Unanswerable(question.answer)
    question = replace(question, answer=right[0], other_answers=tuple(right[1:])) if right else question
    if not (words := {marker: marker[1:] for marker in present - allowed}):
        return question
    passage, asked = (
        " ".join(words.get(t, t) for t in text.split(" ")) for text in (question.passage, question.question)
    )
    return replace(question, passage=passage, question=asked, kind="choices")
