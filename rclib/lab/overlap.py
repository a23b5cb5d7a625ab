"""Which of a question's content words each sentence of its passage has."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from rclib.data.corpus import Corpus, Store
from rclib.data.words import is_content


class Overlap(NamedTuple):
    """One question against its passage.

    Words are places in the lexicon, and entities are candidate numbers or -1.
    """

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
        sentence_counts = np.maximum(self.shared.sum(axis=0), 1)
        weights = np.log1p(len(self.shared) / sentence_counts)
        # Rounded weights add exactly, so a tie is a tie on every machine.
        return self.shared * np.round(weights * 2**24) / 2**24

    @property
    def mentioned(self) -> np.ndarray:
        """[sentence, candidate]: whether the one names the other."""
        mentions = np.flatnonzero(self.entities >= 0)
        sentences = np.searchsorted(self.bounds, mentions, side="right") - 1
        mentioned = np.zeros((len(self.shared), self.entities.max() + 1), bool)
        mentioned[sentences, self.entities[mentions]] = True
        return mentioned

    def tokens_of(self, sentences: np.ndarray | list[int]) -> np.ndarray:
        """The positions of some sentences' tokens."""
        return np.concatenate([np.arange(self.bounds[s], self.bounds[s + 1]) for s in sentences])


def shared_words(
    store: Store, words: np.ndarray, question: np.ndarray, bounds: np.ndarray
) -> np.ndarray:
    """[sentence, distinct content word of the question]: whether the one has the other's stem."""
    content_words = question[store.flags(is_content)[question]]
    stems = np.unique(store.stems[content_words])
    matches = stems[:, None] == store.stems[words]  # [stem, token]
    return np.logical_or.reduceat(matches, bounds[:-1], axis=1).T


def overlaps(corpus: Corpus) -> Iterator[Overlap]:
    store = corpus.store
    for row, passage in zip(corpus.rows, corpus.passages, strict=True):
        first, last = store.first_sentences[passage : passage + 2]
        starts = store.sentence_starts[first : last + 1]
        in_passage = slice(starts[0], starts[-1])
        in_question = slice(store.question_starts[row], store.question_starts[row + 1])
        words = store.words[in_passage]
        question = store.words[in_question]
        bounds = starts - starts[0]
        yield Overlap(
            words=words,
            entities=store.entities[in_passage],
            question=question,
            asked=store.entities[in_question],
            gap=int(store.gaps[row]),
            bounds=bounds,
            shared=shared_words(store, words, question, bounds),
        )
