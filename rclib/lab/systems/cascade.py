"""The system `best`: the readers answer what they are sure of, and only the rest goes to the language model."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

import numpy as np

from rclib.data.corpus import Corpus
from rclib.lab.systems.blends import Blend, Member
from rclib.storage import read_json, write_json

SLOW = "masked_lm"
TOLERANCE = 0.5  # points of dev accuracy, against passing on every question


class Keeper(Member, Protocol):
    def has_scores(self, splits: Mapping[str, Corpus]) -> bool: ...


@dataclass
class Known:
    """A member's scores for the one corpus that it will be asked about."""

    name: str
    values: np.ndarray

    def scores(self, corpus: Corpus) -> np.ndarray:
        return self.values


class Cascade(Blend):
    """The blend of all its members, where the blend of the readers alone gives its choice less than `threshold`."""

    def __init__(self, members: Sequence[Keeper]) -> None:
        super().__init__(members)
        self.slow = [member for member in members if member.name == SLOW]
        self.readers = Blend([member for member in members if member.name != SLOW])
        self.threshold = math.inf

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        super().fit(train, dev, folder)
        self.readers.fit(train, dev, folder)
        quick = self.readers.scores(dev)
        alone, helped = (dev.right(dev.best(scores)) for scores in (quick, super().scores(dev)))
        self.threshold = lowest_threshold(_confidence(dev, quick), alone, helped)
        return []

    def scores(self, corpus: Corpus) -> np.ndarray:
        if self.threshold == math.inf:
            return super().scores(corpus)
        known = [Known(member.name, member.scores(corpus)) for member in self.readers.members]
        scores = _blended(known, self.readers.weights, corpus)
        unsure = _confidence(corpus, scores) < self.threshold
        if unsure.any():
            rest, places = corpus.take(unsure), corpus.spread(unsure)
            known = [Known(each.name, each.values[places]) for each in known]
            for member in self.slow:
                is_stored = member.has_scores({"": corpus})
                known.append(Known(member.name, member.scores(corpus)[places] if is_stored else member.scores(rest)))
            scores[places] = _blended(known, self.weights, rest)
        return scores

    def passed_on(self, corpus: Corpus) -> np.ndarray:
        """Which questions go to the language model."""
        if self.threshold == math.inf:
            return np.ones(len(corpus), bool)
        return _confidence(corpus, self.readers.scores(corpus)) < self.threshold

    def unhurried(self, corpus: Corpus) -> np.ndarray:
        """The scores if every question were passed on."""
        return super().scores(corpus)

    def save(self, folder: Path) -> None:
        super().save(folder)
        if self.threshold < math.inf:
            write_json(folder / "cascade.json", {"threshold": self.threshold, "readers": self.readers.weights})

    def load(self, folder: Path) -> None:
        """A run with no `cascade.json` passes on every question."""
        super().load(folder)
        if (file := folder / "cascade.json").exists():
            saved = read_json(file, "Delete the folder of that run, and run it again.")
            self.threshold, self.readers.weights = saved["threshold"], saved["readers"]


def lowest_threshold(confidence: np.ndarray, alone: np.ndarray, helped: np.ndarray) -> float:
    """The lowest at which, and above which, the loss is within `TOLERANCE`. A lower one that happens to be is luck.

    `alone` and `helped` say which questions are right without and with the language model.
    """
    levels, level_of = np.unique(confidence, return_inverse=True)
    lost = np.cumsum(np.bincount(level_of, helped.astype(int) - alone)[::-1])[::-1]  # with each level as the threshold
    too_low = np.flatnonzero(100 * lost > TOLERANCE * len(confidence))
    if not len(too_low):
        return 0.0
    return float(levels[too_low[-1] + 1]) if too_low[-1] + 1 < len(levels) else math.inf


def _confidence(corpus: Corpus, scores: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(scores, corpus.offsets[:-1])


def _blended(members: Sequence[Known], weights: dict[str, float], corpus: Corpus) -> np.ndarray:
    blend = Blend(members)
    blend.weights = weights
    return blend.scores(corpus)
