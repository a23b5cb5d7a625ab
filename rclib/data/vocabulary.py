"""The words and entity markers that a neural reader knows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from rclib.data.corpus import Corpus, Store
from rclib.data.questions import PLACEHOLDER

PAD, UNKNOWN, FIRST_MARKER = 0, 1, 2


@dataclass(frozen=True)
class Vocabulary:
    """Ids run: padding, unknown word, the markers, a spare marker for any that training never saw, the words."""

    markers: list[str]
    words: list[str]

    @classmethod
    def build(cls, train: Corpus, size: int, relabel: bool) -> "Vocabulary":
        """The `size` commonest tokens, markers included. Relabeled markers count from @entity1 by first mention."""
        store, counts = train.store, train.word_counts()
        if relabel:
            first = store.question_starts[0]
            asked = np.maximum.reduceat(store.entities[first:], store.question_starts[:-1] - first)[
                train.rows
            ]
            markers = [
                f"@entity{n + 1}" for n in range(max(train.candidate_counts.max(), asked.max() + 1))
            ]
        else:
            markers = sorted(
                store.lexicon[store.is_marker & (counts > 0)],
                key=lambda marker: (len(marker), marker),
            )
        commonest = np.argsort(-counts, kind="stable")
        commonest = commonest[
            (~store.is_marker & (counts > 0) & (store.lexicon != PLACEHOLDER))[commonest]
        ]
        return cls(
            markers, [PLACEHOLDER, *store.lexicon[commonest[: max(0, size - len(markers) - 1)]]]
        )

    def __len__(self) -> int:
        return self.first_word + len(self.words)

    @property
    def spare_marker(self) -> int:
        return FIRST_MARKER + len(self.markers)

    @property
    def first_word(self) -> int:
        return self.spare_marker + 1

    @cached_property
    def ids(self) -> dict[str, int]:
        return {
            **{marker: FIRST_MARKER + i for i, marker in enumerate(self.markers)},
            **{word: self.first_word + i for i, word in enumerate(self.words)},
        }

    def translate(self, store: Store) -> np.ndarray:
        """The id of each word of a store's lexicon."""
        missing = np.where(store.is_marker, self.spare_marker, UNKNOWN).tolist()
        return np.array(
            [self.ids.get(word, other) for word, other in zip(store.lexicon, missing, strict=True)]
        )
