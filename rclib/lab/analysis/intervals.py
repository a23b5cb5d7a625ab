"""Accuracies and differences with 95% intervals, in %."""

import re
from typing import NamedTuple

import numpy as np
from scipy import stats

Z = float(stats.norm.ppf(0.975))


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def reading(self) -> str:
        """What a difference amounts to, in words."""
        return (
            "a clear gain"
            if self.low > 0
            else "a clear loss"
            if self.high < 0
            else "too close to call"
        )

    def __format__(self, spec: str) -> str:
        value, low, high = (
            format(number, re.sub(r"\.(?=\d+f$)", "z.", spec or ".1f")) for number in self
        )  # no -0.0
        return f"{value} [{low}, {high}]"


def wilson(accuracy: float, n: int) -> Estimate:
    """Wilson's interval for an accuracy on n questions."""
    interval = stats.binomtest(round(accuracy * n / 100), n).proportion_ci(method="wilson")
    return Estimate(accuracy, 100 * interval.low, 100 * interval.high)


def accuracy(correct: np.ndarray) -> Estimate:
    return wilson(100 * float(np.mean(correct)), len(correct))


def paired(a: np.ndarray, b: np.ndarray, passages: np.ndarray) -> Estimate:
    """How much more often a is right than b on the same questions.

    Questions on one passage rise and fall together, so the standard error is clustered by passage. Half a question is
    added each way (Agresti and Min), so that two systems that agree on a few questions are not declared identical.
    """
    gain = np.asarray(a, float) - b
    by_passage = np.bincount(np.unique(passages, return_inverse=True)[1], gain - gain.mean())
    margin = Z * np.sqrt(np.sum(by_passage**2) + 1) / len(gain)
    return Estimate(
        *(100 * float(np.clip(gain.mean() + side * margin, -1, 1)) for side in (0, -1, 1))
    )


def unpaired(a: Estimate, b: Estimate) -> Estimate:
    """One accuracy less another that is on other questions, with Newcombe's interval."""
    value = a.value - b.value
    below = float(np.hypot(a.value - a.low, b.high - b.value))
    above = float(np.hypot(a.high - a.value, b.value - b.low))
    return Estimate(value, value - below, value + above)
