"""The rules that turn an estimate into a verdict. Notebook 04 explains them.

Each rule compares our estimate with a figure of the paper's, or with zero. A published score has an
interval of its own, and ours contradicts it only if the two intervals are apart.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rclib.lab.analysis.intervals import Estimate

SUPPORTED = "supported"
CONSISTENT = "consistent"
CONTRADICTED = "contradicted"
UNDECIDED = "undecided"
NOT_YET_RUN = "not yet run"
UNTESTABLE = "cannot be tested here"
WORDS = (SUPPORTED, CONSISTENT, CONTRADICTED, UNDECIDED, NOT_YET_RUN, UNTESTABLE)

MARGIN = 0.2  # points. No verdict rests on less.

CONCLUSIONS = {  # those of the paper's introduction
    "i": "The data set is easier than had been realised",
    "ii": "Conventional NLP systems can do much better than had been suggested",
    "iii": "Distributed representations are very effective at recognising paraphrases",
    "iv": "The systems extract relations from single sentences more than they understand discourse",
    "v": "The systems are close to the ceiling on single-sentence, unambiguous questions",
    "vi": "The prospects for the final 20% are poor, mostly because of how the data was prepared",
}
# The chapters that judge claims, and the tables in which they save them
TABLES = {"04": "claims_results", "05": "claims_ablations", "06": "claims_analysis"}
REPRODUCTION = "Reproduction"  # in those tables, the source of the estimates that may decide


class Verdict(NamedTuple):
    word: str
    reason: str = ""

    def __str__(self) -> str:
        if self.reason:
            return f"{self.word} ({self.reason})"
        return self.word


Rule = Callable[[Estimate, Estimate], Verdict]


def exactly(value: float) -> Estimate:
    """A figure that has no interval."""
    return Estimate(value, value, value)


ZERO = exactly(0)


def decimals_needed(ours: Estimate, figure: Estimate) -> int:
    """To show on which side of each threshold an estimate lies."""
    thresholds = [figure.value, figure.value + MARGIN, figure.low - MARGIN]
    gaps = np.subtract.outer(ours, thresholds).round(9)
    for decimals in (1, 2, 3):
        shown_gaps = np.subtract.outer(np.round(ours, decimals), thresholds).round(9)
        if np.array_equal(np.sign(gaps), np.sign(shown_gaps), equal_nan=True):
            return decimals
    return 4


def in_enough_digits(ours: Estimate, figure: Estimate) -> str:
    return f"{ours:.{decimals_needed(ours, figure)}f}"


def exceeds(ours: Estimate, figure: Estimate) -> Verdict:
    """For a claim that something is above a figure."""
    if ours.low >= figure.value + MARGIN:
        return Verdict(SUPPORTED)
    if ours.high <= figure.low - MARGIN:
        return Verdict(CONTRADICTED)
    return Verdict(UNDECIDED)


def reaches(ours: Estimate, figure: Estimate) -> Verdict:
    """For a claim that something is as high as a figure. To hold it is consistent."""
    verdict = exceeds(ours, figure)
    if verdict.word == UNDECIDED and ours.high >= figure.value + MARGIN:
        return Verdict(CONSISTENT)
    return verdict


def reaches_on_unambiguous(ours: Estimate, figure: Estimate) -> Verdict:
    """`reaches`, on the questions that a model calls unambiguous. A lower score decides nothing."""
    verdict = reaches(ours, figure)
    if verdict.word == CONTRADICTED:
        reason = "ours is lower, but the labels may count questions that the authors call ambiguous"
        return Verdict(UNDECIDED, reason)
    return verdict


def stays_below(ours: Estimate, figure: Estimate) -> Verdict:
    """For a claim that no system will pass a figure. No lower score can support it."""
    if exceeds(ours, figure).word == SUPPORTED:
        return Verdict(CONTRADICTED)
    return Verdict(UNDECIDED, "a better system may pass it")
