"""Which of a question's content words each sentence of its passage has."""

import re
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from rclib.data.corpus import Corpus, Store
from rclib.symbolic.examples import is_content

_ENDING = re.compile(r"(?<=[^\W\d]{3})(ing|ed|es|e|(?<!s)s)$")
_STEMS: WeakKeyDictionary[Store, np.ndarray] = WeakKeyDictionary()


class Overlap(NamedTuple):
    """One question against its passage. Words are places in the lexicon, and entities are candidate numbers or -1."""

    words: np.ndarray
    entities: np.ndarray
    question: np.ndarray
    asked: np.ndarray  # the question's entities
    gap: int
    bounds: np.ndarray  # where each sentence starts, and where the last one ends
    shared: np.ndarray  # [sentence, distinct content word of the question]

    def sentences_with(self, tokens: np.ndarray) -> np.ndarray:
        """For each sentence, whether it has a token that a mask picks."""
        return np.logical_or.reduceat(tokens, self.bounds[:-1])

    def tokens_of(self, sentences: np.ndarray | list[int]) -> np.ndarray:
        """The positions of some sentences' tokens."""
        return np.concatenate([np.arange(self.bounds[s], self.bounds[s + 1]) for s in sentences])


def stem(word: str) -> str:
    """A word without its commonest endings, so that `charges` meets `charged`."""
    return _ENDING.sub("", word.lower())


def overlaps(corpus: Corpus) -> Iterator[Overlap]:
    store = corpus.store
    if store not in _STEMS:
        numbers: dict[str, int] = {}
        _STEMS[store] = np.array([numbers.setdefault(stem(word), len(numbers)) for word in store.lexicon])
    stems, content = _STEMS[store], store.flags(is_content)
    for row, passage in zip(corpus.rows, corpus.passages, strict=True):
        starts = store.sentence_starts[store.first_sentences[passage] : store.first_sentences[passage + 1] + 1]
        p, q = slice(starts[0], starts[-1]), slice(*store.question_starts[row : row + 2])
        words, question, bounds = store.words[p], store.words[q], starts - starts[0]
        wanted = np.unique(stems[question[content[question]]])
        shared = np.logical_or.reduceat(wanted[:, None] == stems[words], bounds[:-1], axis=1).T
        yield Overlap(words, store.entities[p], question, store.entities[q], int(store.gaps[row]), bounds, shared)
