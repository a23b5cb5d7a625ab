"""Verdicts on the paper's last claims: that a quarter of the questions cannot be answered, and 75% is the ceiling."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np
import pandas as pd

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.analysis.published import CEILING


def is_real_cnn(data: Dataset) -> bool:
    """Whether the questions that are analysed are some of those that the paper speaks of."""
    if data.headline == "eval":
        return "real CNN" in data.eval_kind
    return data.family == "cnn" and data.origin != "rebuilt"


def verdicts(
    correct: Mapping[str, np.ndarray], pretrained: Collection[str], readings: Sequence[Labels]
) -> pd.DataFrame:
    """`correct` is for real CNN questions, of the best system with no pretrained model and any better with one."""
    claims = {}
    for name, right in correct.items():
        score, kind = intervals.accuracy(right), "a" if name in pretrained else "no"
        evidence = f"{name} scores {score}% on {len(right):,} real questions."
        evidence += " The model may have seen these articles." * (name in pretrained)
        claim = f"Accuracy cannot pass {CEILING}% (tried with {kind} pretrained language model)"
        claims[claim] = (evidence, "contradicted" if score.low > CEILING else "undecided")
    if all(readings):
        theirs = intervals.wilson(100 - CEILING, 100)
        first, second = shares = [intervals.accuracy(each.unanswerable.to_numpy()) for each in readings]
        apart = all(share.high < theirs.low for share in shares) or all(share.low > theirs.high for share in shares)
        evidence = (
            f"Of {len(readings[0])} real questions, {first:.0f}% are model-labelled unanswerable, and {second:.0f}% on "
            f"a second reading; no person has checked. The paper's authors found {theirs:.0f}% of their own 100."
        )
        claims["A quarter of the questions cannot be answered"] = (evidence, "contradicted" if apart else "undecided")
    return pd.DataFrame(list(claims.values()), index=pd.Index(claims, name="claim"), columns=["evidence", "verdict"])
