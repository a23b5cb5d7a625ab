"""Questions that come with their own candidates, which become the entities. No tagger is needed."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rclib.data.questions import MAX_ENTITIES, PLACEHOLDER, Question, is_marker
from rclib.ingest.cloze.tokens import tokenise, written
from rclib.ingest.formats.validation import (
    MARKS,
    Invalid,
    Unanswerable,
    answer_fields,
    check,
    check_shape,
    quoted,
    typed,
)

# Letters of the scripts that put no space between words: Thai, Lao, Burmese, Khmer, hiragana and Chinese characters.
UNSPACED = "\u0e01-\u0eff\u1000-\u103f\u1780-\u17d3\u3041-\u3096\u3400-\u9fff\U00020000-\U000323af"

_UNSPACED_LETTER = f"([{UNSPACED}][{MARKS}]*)"
_WORD_WITH_MARKS = rf"(?<!\w)(\w++(?:[{MARKS}]\w*+)+)"

Key = tuple[str, ...]  # a candidate's tokens, in lower case
Piece = str | Key  # a word, or a mention


class Marked:
    """Plain text with a marker for each mention of a candidate. Numbers follow the passage, not the list.

    `spans` say where the mentions are. Without them the candidates are looked for, the longest first.
    """

    def __init__(self, text: str, candidates: Sequence[str], spans: Sequence[tuple[int, int]] = ()) -> None:
        if len(candidates) > MAX_ENTITIES:
            raise Invalid("passage", f"there are {len(candidates):,} candidates, over the limit of {MAX_ENTITIES:,}.")
        self._by_letter = _is_unspaced(text)
        self._spellings = {key: name for name in sorted(candidates) if (key := self._key(name))}
        self._lengths: dict[str, list[int]] = {}  # of the candidates that start with a word, the longest first
        for word, length in sorted({(key[0], len(key)) for key in self._spellings}, reverse=True):
            self._lengths.setdefault(word, []).append(length)
        # Where the passage has "May" or "US", "may" and "us" are other words.
        self._cased = {key for key, name in self._spellings.items() if name != name.lower() and name in text}
        pieces = list(self._cut(text, spans) if spans else self._search(text))
        mentioned = dict.fromkeys(piece for piece in pieces if isinstance(piece, tuple))
        self._markers = {key: f"@entity{i}" for i, key in enumerate(mentioned)}
        self.passage = self._joined(pieces)

    def ask(self, question: Question, answers: Sequence[str]) -> Question:
        """A plain question about this passage, with markers."""
        question, keys = replace(question, passage=self.passage), list(map(self._key, answers))
        check_shape(question)
        if answers and self._spellings.keys().isdisjoint(keys):
            raise Invalid("answer", f"the answer {quoted(answers[0])} is not among the candidates.")
        right = dict.fromkeys(self._markers[key] for key in keys if key in self._markers)
        if not self._markers or (answers and not right):
            raise Unanswerable(question.answer)
        before, _, after = question.question.partition(PLACEHOLDER)
        asked = self._joined([*self._search(before), PLACEHOLDER, *self._search(after)])
        names = {marker: self._spellings[key] for key, marker in self._markers.items()}
        return check(replace(question, question=asked, names=names, **answer_fields(right)))

    def by_first_mention(self, names: Sequence[str]) -> list[str]:
        places = {key: i for i, key in enumerate(self._markers)}
        return sorted(names, key=lambda name: places.get(self._key(name), len(places)))

    def _cut(self, text: str, spans: Sequence[tuple[int, int]]) -> Iterator[Piece]:
        done = 0
        for start, end in sorted(spans, key=lambda span: (span[0], -span[1])):
            if start >= done:  # of two that overlap, the first counts
                key = self._key(text[start:end])
                yield from self._key(text[done:start])
                yield from [key] if key in self._spellings else key
                done = end
        yield from self._key(text[done:])

    def _search(self, text: str) -> Iterator[Piece]:
        tokens = self._tokens(text)
        words, i = [token.lower() for token in tokens], 0
        while i < len(words):
            keys = (tuple(words[i : i + length]) for length in self._lengths.get(words[i], ()))
            key = next((key for key in keys if key in self._spellings), None)
            if key and key in self._cased and tuple(tokens[i : i + len(key)]) == key:
                key = None
            yield key or words[i]
            i += len(key) if key else 1

    def _joined(self, pieces: Sequence[Piece]) -> str:
        text = " ".join(p if isinstance(p, str) else self._markers.get(p) or " ".join(p) for p in pieces)
        return re.sub(r"(?:\. )?@ highlight\b", ".", text)  # ReCoRD's passages end with their story's highlights

    def _tokens(self, text: str) -> list[str]:
        """In unspaced text each letter is a token. A word with combining marks skips the tokeniser, which cuts it."""
        text = re.sub(_UNSPACED_LETTER, r" \1 ", typed(text)) if self._by_letter else typed(text)
        parts = [text] if text.isascii() else re.split(_WORD_WITH_MARKS, text)
        return [written(token) for i, part in enumerate(parts) for token in ([part] if i % 2 else tokenise(part))]

    def _key(self, name: str) -> Key:
        return tuple(map(str.lower, self._tokens(name)))


def _is_unspaced(text: str) -> bool:
    """Whether a text is mostly in a script without spaces, and its user has not put spaces between the words."""
    letters = len(re.findall(_UNSPACED_LETTER, text))
    return letters > text.count(" ") and letters > 5 * len(re.findall(f"[{UNSPACED}] (?=[{UNSPACED}])", text))


def restricted(question: Question, candidates: Sequence[str]) -> Question:
    """An anonymised question in which each marker that is not a candidate has become a plain word, `entity7`."""
    allowed, present = set(map(str.lower, candidates)), set(question.candidates)
    if stray := sorted(name for name in allowed if not is_marker(name)):
        raise Invalid("passage", f"the passage has markers, so the candidate {quoted(stray[0])} must be one too.")
    if question.answer and allowed.isdisjoint(question.answers):
        raise Invalid("answer", f"the answer {quoted(question.answer)} is not among the candidates.")
    right = [answer for answer in question.answers if answer in allowed & present]
    if allowed.isdisjoint(present) or (question.answer and not right):
        raise Unanswerable(question.answer)
    question = replace(question, **answer_fields(right))
    if not (words := {marker: marker[1:] for marker in present - allowed}):
        return question
    passage, asked = (
        " ".join(words.get(t, t) for t in text.split(" ")) for text in (question.passage, question.question)
    )
    return replace(question, passage=passage, question=asked, kind="choices")
