"""The system `best`: the readers answer what they are sure of, and only the rest goes to the language model."""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from rclib.data.corpus import Corpus
from rclib.lab.systems.blends import REMEDY, Blend, Member
from rclib.util.storage import read_json, write_json

TOLERANCE = 0.5  # points of dev accuracy, against passing on every question


class Cascade(Blend):
    """The blend of all its members, where the blend of the readers alone gives its choice less than `threshold`."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.slow = [member for member in members if member.name == "masked_lm"]
        self.readers = Blend([member for member in members if member not in self.slow])
        self.threshold = math.inf
        super().__init__([*self.readers.members, *self.slow])

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        super().fit(train, dev, folder)
        self.readers.fit(train, dev, folder)
        quick = self.readers.scores(dev)
        alone, helped = (dev.right(dev.best(scores)) for scores in (quick, super().scores(dev)))
        self.threshold = lowest_threshold(_confidence(dev, quick), alone, helped)
        return []

    def scores(self, corpus: Corpus) -> np.ndarray:
        by_reader = [reader.scores(corpus) for reader in self.readers.members]
        scores = self.readers.combine(corpus, by_reader)
        if (unsure := _confidence(corpus, scores) < self.threshold).any():
            rest, places = corpus.take(unsure), corpus.spread(unsure)
            by_member = [each[places] for each in by_reader] + [
                member.scores(rest) for member in self.slow
            ]
            scores[places] = self.combine(rest, by_member)
        return scores

    def passed_on(self, corpus: Corpus) -> np.ndarray:
        """Which questions go to the language model."""
        return _confidence(corpus, self.readers.scores(corpus)) < self.threshold

    def unhurried(self, corpus: Corpus) -> np.ndarray:
        """The scores if every question were passed on."""
        return super().scores(corpus)

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.threshold < math.inf:
            write_json(
                folder / "cascade.json",
                {"threshold": self.threshold, "readers": self.readers.weights},
            )

    def load(self, folder: Path) -> None:
        """A run with no `cascade.json` passes on every question, whatever the readers' weights."""
        super().load(folder)
        self.readers.weights = self.weights
        if (file := folder / "cascade.json").exists():
            saved = read_json(file, REMEDY)
            self.threshold, self.readers.weights = saved["threshold"], saved["readers"]


def lowest_threshold(confidence: np.ndarray, alone: np.ndarray, helped: np.ndarray) -> float:
    """The lowest at which, and above which, the loss is within `TOLERANCE`. A lower one that happens to be is luck.

    `alone` and `helped` say which questions are right without and with the language model.
    """
    levels, level_of = np.unique(confidence, return_inverse=True)
    lost = np.cumsum(np.bincount(level_of, helped.astype(int) - alone)[::-1])[
        ::-1
    ]  # with each level as the threshold
    too_low = np.flatnonzero(100 * lost > TOLERANCE * len(confidence))
    return float([*levels, math.inf][too_low[-1] + 1]) if len(too_low) else 0.0


def _confidence(corpus: Corpus, scores: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(scores, corpus.offsets[:-1])
