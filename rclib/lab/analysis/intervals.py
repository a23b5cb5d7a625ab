"""Accuracies and differences with 95% intervals, in %."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

Z = NormalDist().inv_cdf(0.975)


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    @property
    def reading(self) -> str:
        """What a difference amounts to, in words."""
        if self.low > 0:
            return "a clear gain"
        if self.high < 0:
            return "a clear loss"
        return "too close to call"

    def __format__(self, spec: str) -> str:
        """Such as `73.6 [72.1, 75.1]`. A bound near zero gets the digits that show its sign."""
        spec = spec or ".1f"
        value = format(self.value, spec.replace(".", "z."))  # z turns -0.0 into 0.0
        return f"{value} [{_bound(self.low, spec)}, {_bound(self.high, spec)}]"


def _bound(number: float, spec: str) -> str:
    text = format(number, spec.replace(".", "z."))
    if spec.startswith("+") and float(text) == 0 and abs(number) > 1e-9:
        return format(number, "+.1g" if abs(number) >= 1e-4 else "+.4f")
    return text


def wilson(accuracy: float, n: int) -> Estimate:
    """Wilson's interval for an accuracy on n questions."""
    p = round(accuracy * n / 100) / n
    centre = (p + Z**2 / (2 * n)) / (1 + Z**2 / n)
    margin = Z * math.sqrt(p * (1 - p) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return Estimate(accuracy, 100 * max(centre - margin, 0), 100 * min(centre + margin, 1))


def accuracy(correct: np.ndarray) -> Estimate:
    return wilson(100 * float(np.mean(correct)), len(correct))


def paired(a: np.ndarray, b: np.ndarray, passages: np.ndarray) -> Estimate:
    """How much more often a is right than b on the same questions.

    Questions on one passage rise and fall together, so the standard error is clustered by passage.
    Half a question is added each way (Agresti and Min), so that two systems that agree on a few
    questions are not declared identical.
    """
    gain = np.asarray(a, float) - b
    _, cluster = np.unique(passages, return_inverse=True)
    by_passage = np.bincount(cluster, gain - gain.mean())
    margin = Z * np.sqrt(np.sum(by_passage**2) + 1) / len(gain)
    return around(100 * float(gain.mean()), 100 * float(margin))


def around(difference: float, margin: float) -> Estimate:
    """A difference in points, with an interval that stays within 100 either way."""
    return Estimate(difference, max(difference - margin, -100), min(difference + margin, 100))


def unpaired(a: Estimate, b: Estimate) -> Estimate:
    """One accuracy less another that is on other questions, with Newcombe's interval."""
    value = a.value - b.value
    below = math.hypot(a.value - a.low, b.high - b.value)
    above = math.hypot(a.high - a.value, b.value - b.low)
    return Estimate(value, value - below, value + above)
