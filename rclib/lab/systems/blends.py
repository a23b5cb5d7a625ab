"""Ways to combine several systems' probabilities. Each is given its members when it is used."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from rclib.data.corpus import Corpus
from rclib.lab.systems.baselines import outside_question
from rclib.lab.systems.linear import fit_weights

FLOOR = 1e-4  # added to a member's probabilities, so that no member has a veto
TOLERANCE = 0.5  # points of dev accuracy that a cascade may lose
SLOW = "masked_lm"


class Member(Protocol):
    def scores(self, corpus: Corpus) -> np.ndarray: ...


@dataclass
class Ensemble:
    """The mean of its members' probabilities."""

    members: Sequence[Member]
    names: Sequence[str]  # the system of each member

    def fit(self, dev: Corpus) -> None:
        """It has nothing to learn."""

    def scores(self, corpus: Corpus) -> np.ndarray:
        mean = np.mean([member.scores(corpus) for member in self.members], axis=0)
        if self.names[0] == "window_memnet_selfsup":  # as Hill et al. do for their ensemble
            return outside_question(corpus, mean)
        return mean


@dataclass
class Blend(Ensemble):
    """A product of experts: each system's mean log probability over its seeds, times a weight."""

    weights: dict[str, float] = field(default_factory=dict)

    def fit(self, dev: Corpus) -> None:
        """The members know the training questions too well to show how far they can be trusted."""
        self.weights = _fit(dev, _logs(self.names, [each.scores(dev) for each in self.members]))

    def scores(self, corpus: Corpus) -> np.ndarray:
        logs = _logs(self.names, [each.scores(corpus) for each in self.members])
        return _product(corpus, logs, self.weights)


@dataclass
class Cascade(Blend):
    """The readers answer what they are sure of, and only the rest goes to the language model.

    They are sure where their own blend gives its choice at least `threshold`.
    """

    readers: dict[str, float] = field(default_factory=dict)  # the weights of that blend
    threshold: float = math.inf

    def fit(self, dev: Corpus) -> None:
        super().fit(dev)
        logs = self._logs_of(dev, slow=False)
        self.readers = _fit(dev, logs)
        quick = _product(dev, logs, self.readers)
        alone = dev.right(dev.best(quick))
        helped = dev.right(dev.best(self.unhurried(dev)))
        self.threshold = lowest_threshold(_confidence(dev, quick), alone, helped)

    def scores(self, corpus: Corpus) -> np.ndarray:
        logs = self._logs_of(corpus, slow=False)
        scores = _product(corpus, logs, self.readers or self.weights)
        unsure = _confidence(corpus, scores) < self.threshold
        if unsure.any():
            rest = corpus.take(unsure)
            places = corpus.spread(unsure)
            logs = {name: log[places] for name, log in logs.items()}
            scores[places] = _product(rest, logs | self._logs_of(rest, slow=True), self.weights)
        return scores

    def passed_on(self, corpus: Corpus) -> np.ndarray:
        """Which questions go to the language model."""
        quick = _product(corpus, self._logs_of(corpus, slow=False), self.readers or self.weights)
        return _confidence(corpus, quick) < self.threshold

    def unhurried(self, corpus: Corpus) -> np.ndarray:
        """The scores if every question were passed on."""
        return super().scores(corpus)

    def _logs_of(self, corpus: Corpus, slow: bool) -> dict[str, np.ndarray]:
        """Those of the language model, or else of the readers."""
        chosen = [n for n, name in enumerate(self.names) if (name == SLOW) == slow]
        scores = [self.members[n].scores(corpus) for n in chosen]
        return _logs([self.names[n] for n in chosen], scores)


def lowest_threshold(confidence: np.ndarray, alone: np.ndarray, helped: np.ndarray) -> float:
    """The lowest at which, and above which, the loss is within `TOLERANCE`.

    `alone` and `helped` say which questions are right without and with the language model.
    """
    levels, level_of = np.unique(confidence, return_inverse=True)
    gain_at_level = np.bincount(level_of, helped.astype(int) - alone)
    lost = np.cumsum(gain_at_level[::-1])[::-1]  # with each level as the threshold
    too_low = np.flatnonzero(100 * lost > TOLERANCE * len(confidence))
    if len(too_low) == 0:
        return 0.0
    return float([*levels, math.inf][too_low[-1] + 1])


def _logs(names: Sequence[str], scores: Sequence[np.ndarray]) -> dict[str, np.ndarray]:
    """For each system, the mean log probability of its seeds."""
    seeds: dict[str, list[np.ndarray]] = {}
    for name, each in zip(names, scores, strict=True):
        seeds.setdefault(name, []).append(np.log(each + FLOOR))
    return {name: np.mean(logs, axis=0) for name, logs in seeds.items()}


def _fit(dev: Corpus, logs: dict[str, np.ndarray]) -> dict[str, float]:
    weights = fit_weights(dev, np.stack(list(logs.values()), axis=1), penalty=1.0)
    return dict(zip(logs, weights.tolist(), strict=True))


def _product(corpus: Corpus, logs: dict[str, np.ndarray], weights: dict[str, float]) -> np.ndarray:
    return corpus.softmax(np.sum([weights[name] * log for name, log in logs.items()], axis=0))


def _confidence(corpus: Corpus, scores: np.ndarray) -> np.ndarray:
    return np.maximum.reduceat(scores, corpus.offsets[:-1])
