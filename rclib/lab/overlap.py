"""Which of a question's content words each sentence of its passage has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rclib.data.corpus import Corpus, Store
from rclib.data.words import is_content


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

    @property
    def evidence(self) -> np.ndarray:
        """`shared`, with a word that few sentences have counting for more."""
        weights = np.log1p(len(self.shared) / np.maximum(self.shared.sum(axis=0), 1))
        return (
            self.shared * np.round(weights * 2**24) / 2**24
        )  # these add exactly, so a tie is one on every machine

    @property
    def mentioned(self) -> np.ndarray:
        """[sentence, candidate]: whether the one names the other."""
        mentions = np.flatnonzero(self.entities >= 0)
        has = np.zeros((len(self.shared), self.entities.max() + 1), bool)
        has[np.searchsorted(self.bounds, mentions, side="right") - 1, self.entities[mentions]] = (
            True
        )
        return has

    def tokens_of(self, sentences: np.ndarray | list[int]) -> np.ndarray:
        """The positions of some sentences' tokens."""
        return np.concatenate([np.arange(self.bounds[s], self.bounds[s + 1]) for s in sentences])


def shared_words(
    store: Store, words: np.ndarray, question: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    wanted = np.unique(store.stems[question[store.flags(is_content)[question]]])
    return np.logical_or.reduceat(wanted[:, None] == store.stems[words], bounds[:-1], axis=1).T


def overlaps(corpus: Corpus) -> Iterator[Overlap]:
    store = corpus.store
    for row, passage in zip(corpus.rows, corpus.passages, strict=True):
        starts = store.sentence_starts[
            store.first_sentences[passage] : store.first_sentences[passage + 1] + 1
        ]
        p, q = slice(starts[0], starts[-1]), slice(*store.question_starts[row : row + 2])
        words, question, bounds = store.words[p], store.words[q], starts - starts[0]
        shared = shared_words(store, words, question, bounds)
        yield Overlap(
            words,
            store.entities[p],
            question,
            store.entities[q],
            int(store.gaps[row]),
            bounds,
            shared,
        )
