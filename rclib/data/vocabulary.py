"""The words and entity markers that a neural reader knows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rclib.data.corpus import Corpus, Store
from rclib.data.questions import PLACEHOLDER

PAD = 0
UNKNOWN = 1
FIRST_MARKER = 2


@dataclass(frozen=True)
class Vocabulary:
    """Ids run: padding, unknown word, the markers, a spare one for unseen markers, the words."""

    markers: list[str]
    words: list[str]

    @classmethod
    def build(cls, train: Corpus, size: int, relabel: bool) -> "Vocabulary":
        """The `size` commonest tokens, markers included. Relabeled markers count from @entity1."""
        store = train.store
        counts = train.word_counts()
        is_seen = counts > 0
        if relabel:
            markers = [f"@entity{n + 1}" for n in range(_most_entities(train))]
        else:
            seen_markers = store.lexicon[is_seen & store.is_marker]
            markers = sorted(seen_markers, key=lambda marker: (len(marker), marker))

        is_word = is_seen & ~store.is_marker & (store.lexicon != PLACEHOLDER)
        commonest_first = np.argsort(-counts[is_word], kind="stable")
        words = store.lexicon[is_word][commonest_first]
        room = max(0, size - len(markers) - 1)
        return cls(markers, [PLACEHOLDER, *words[:room]])

    def __len__(self) -> int:
        return self.first_word + len(self.words)

    @property
    def marker_count(self) -> int:
        """With the spare one."""
        return len(self.markers) + 1

    @property
    def spare_marker(self) -> int:
        return FIRST_MARKER + len(self.markers)

    @property
    def first_word(self) -> int:
        return self.spare_marker + 1

    @cached_property
    def ids(self) -> dict[str, int]:
        marker_ids = {marker: i for i, marker in enumerate(self.markers, FIRST_MARKER)}
        word_ids = {word: i for i, word in enumerate(self.words, self.first_word)}
        return marker_ids | word_ids

    def translate(self, store: Store) -> np.ndarray:
        """The id of each word of a store's lexicon."""
        ids = np.array([self.ids.get(word, UNKNOWN) for word in store.lexicon])
        ids[(ids == UNKNOWN) & store.is_marker] = self.spare_marker
        return ids


def _most_entities(corpus: Corpus) -> int:
    """In any one question with its passage. A question may mention some that the passage lacks."""
    starts = corpus.store.question_starts
    in_questions = corpus.store.entities[starts[0] :]
    highest_numbers = np.maximum.reduceat(in_questions, starts[:-1] - starts[0])
    return max(corpus.candidate_counts.max(), highest_numbers[corpus.rows].max() + 1)
