"""Differences between systems on the same questions, and verdicts on the paper's claims."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd
from scipy import stats

from rclib.analysis.intervals import Estimate, paired
from rclib.analysis.recipes import command
from rclib.analysis.tables import NOT_RUN, Row
from rclib.data.corpus import Corpus
from rclib.data.datasets import Dataset
from rclib.runs.study import Study
from rclib.systems.table import SYSTEMS, VARIANTS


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
        [] if runs or study.changes_nothing(system, variant) else [command(study, system, variant)],
    )


def difference(a: Row, b: Row, corpus: Corpus, like: Row | None = None) -> Estimate | None:
    """a less b, paired by question, and widened by how much a reader varies with its seed.

    That is measured on whichever of a, b and `like` has most seeds. Where none has two, it is left out.
    """
    if not a.runs or not b.runs:
        return None
    estimate = paired(a.correct(corpus), b.correct(corpus), corpus.passages)
    margin, gauge = estimate.high - estimate.value, max(a, b, like or a, key=lambda row: len(row.runs))
    if spread := gauge.spread(corpus):
        error = spread * math.sqrt(sum(1 / len(row.runs) for row in (a, b) if _is_reader(row)))
        margin = math.hypot(margin, stats.t.ppf(0.975, len(gauge.runs) - 1) * error)
    return Estimate(estimate.value, estimate.value - margin, estimate.value + margin)


def sound_difference(a: Row, b: Row, corpus: Corpus, like: Row) -> Estimate | None:
    """The same, but None where a reader is involved and nothing shows how much seeds matter."""
    unknown = (_is_reader(a) or _is_reader(b)) and all(len(row.runs) < 2 for row in (a, b, like))
    return None if unknown else difference(a, b, corpus, like)


def _is_reader(row: Row) -> bool:
    return row.system in SYSTEMS and SYSTEMS[row.system].neural


def reversals(rows: Sequence[Row], data: Dataset, like: Row) -> dict[str, list[str]]:
    """For each system, those that beat it in the published table and that it beats here by more than the interval."""
    corpus, found = data.splits[data.headline], dict[str, list[str]]()
    ranked = sorted((score, i) for i, row in enumerate(rows) if row.runs and (score := row.published(data, "test")))
    for (low, worse), (high, better) in combinations(ranked, 2):
        gap = difference(rows[worse], rows[better], corpus, like)
        if low < high and gap and gap.low > 0:
            found.setdefault(rows[worse].title, []).append(rows[better].title)
    return found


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
            return "undecided (runs or seeds missing)"
        return "supported" if all(estimate.low > self.threshold for estimate in known) else "undecided"


def verdicts(claims: Sequence[Claim]) -> pd.DataFrame:
    lines = {}
    for claim in claims:
        weakest = min(filter(None, claim.differences), default=None)
        lines[claim.text] = (claim.threshold, f"{weakest:+.1f}" if weakest else "", claim.verdict)
    return pd.DataFrame.from_dict(lines, orient="index", columns=["must exceed", "smallest difference", "verdict"])
