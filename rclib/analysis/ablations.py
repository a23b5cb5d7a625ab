"""Differences between systems on the same questions, and verdicts on the paper's claims."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats

from rclib.analysis.intervals import Estimate, Z, paired
from rclib.analysis.tables import NOT_RUN, Row
from rclib.data.corpus import Corpus
from rclib.experiments.study import Study
from rclib.experiments.systems import VARIANTS


def variant_row(study: Study, variant: str) -> Row:
    """A variant's runs. One seed is asked for, and any more that have been run are used."""
    system = VARIANTS[variant][0]
    first = study.find(system, variant)
    others = [run for run in study.seeds(system, variant, train=False).values() if run]
    runs = list(dict.fromkeys(filter(None, [first, *others])))
    return Row(
        variant,
        system,
        runs,
        [] if runs or study.changes_nothing(system, variant) else [study.command(system, variant)],
    )


def difference(a: Row, b: Row, corpus: Corpus) -> Estimate | None:
    """a less b, paired by question. Where either has several seeds, their spread widens the interval."""
    if not a.runs or not b.runs:
        return None
    estimate = paired(a.correct(corpus), b.correct(corpus), corpus.passages)
    spread = max(a.spread(corpus) or 0, b.spread(corpus) or 0)
    seeded = sum(1 / len(row.runs) for row in (a, b) if "epoch" in row.runs[0].history)
    margin = math.hypot(estimate.high - estimate.value, Z * spread * math.sqrt(seeded))
    return Estimate(estimate.value, estimate.value - margin, estimate.value + margin)


def changes(rows: Mapping[str, Row], base: Row, corpus: Corpus) -> pd.DataFrame:
    """Each row's accuracy, and its change from the base as value, low and high. Empty where either was not run."""
    lines = {
        name: (len(row.runs), row.accuracy(corpus).value if row.runs else None, *(difference(row, base, corpus) or ()))
        for name, row in rows.items()
    }
    columns = ["runs", "accuracy", "value", "low", "high"]
    padded = {name: dict(zip(columns, line, strict=False)) for name, line in lines.items()}
    return pd.DataFrame.from_dict(padded, orient="index").reindex(columns=columns).astype(float)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `changes`, as text."""
    estimates = [Estimate(*line) for line in table[["value", "low", "high"]].to_numpy()]
    return pd.DataFrame(
        {
            "runs": table["runs"].astype(int),
            "accuracy": [NOT_RUN if math.isnan(value) else f"{value:.1f}" for value in table["accuracy"]],
            "change [95% interval]": ["" if math.isnan(e.value) else f"{e:+.1f}" for e in estimates],
        }
    )


def curves(rows: Mapping[str, Row]) -> pd.DataFrame:
    """The learning curves of every run of some readers."""
    found = [run.history.assign(variant=name) for name, row in rows.items() for run in row.runs]
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=["epoch", "dev_accuracy", "variant"])


def head_start(a: Row, b: Row) -> Estimate | None:
    """How far a leads b on dev over the first third of training, with Welch's interval over seeds."""
    if min(len(a.runs), len(b.runs)) < 2:
        return None
    early = [
        [run.history["dev_accuracy"][: math.ceil(len(run.history) / 3)].mean() for run in row.runs] for row in (a, b)
    ]
    interval = stats.ttest_ind(*early, equal_var=False).confidence_interval()
    return Estimate(float(np.mean(early[0]) - np.mean(early[1])), interval.low, interval.high)


@dataclass(frozen=True)
class Claim:
    """That each of some differences is above a threshold, in points."""

    text: str
    differences: Sequence[Estimate | None]
    threshold: float = 0

    @property
    def verdict(self) -> str:
        known = [estimate for estimate in self.differences if estimate]
        if any(estimate.high < self.threshold for estimate in known):
            return "contradicted"
        if len(known) < len(self.differences):
            return f"undecided ({NOT_RUN})"
        return "supported" if all(estimate.low > self.threshold for estimate in known) else "undecided"


def verdicts(claims: Sequence[Claim]) -> pd.DataFrame:
    lines = {}
    for claim in claims:
        weakest = min(filter(None, claim.differences), default=None)
        lines[claim.text] = (f"{claim.threshold:+g}", f"{weakest:+.1f}" if weakest else "", claim.verdict)
    return pd.DataFrame.from_dict(lines, orient="index", columns=["must exceed", "smallest difference", "verdict"])
