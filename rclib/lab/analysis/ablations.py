"""Differences between two rows on the same questions, and tables of them."""

import math

import pandas as pd
from scipy import stats

from rclib import user_code
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis.intervals import Estimate, paired
from rclib.lab.analysis.tables import NOT_RUN, Row, coverage, exact_row, row_of, warning_of
from rclib.lab.runs.study import Study
from rclib.settings import TEMPLATES


def difference(a: Row, b: Row, corpus: Corpus, *like: Row) -> Estimate | None:
    """a less b, paired on the questions that both score, and widened by how much a reader varies with its seed.

    That variance is pooled over a, b and any rows `like` them. If none has two seeds, it is left out.
    """
    if not (common := corpus.take(a.scored(corpus) & b.scored(corpus))):
        return None
    value, low, high = paired(a.correct(common), b.correct(common), common.passages)
    margin = max(high - value, value - low)  # one end may have been cut at 100
    seeded = {frozenset(row.runs): row for row in (a, b, *like) if len(row.runs) > 1 and row.scored(common).all()}
    if freedom := sum(len(runs) - 1 for runs in seeded):
        variance = sum((len(runs) - 1) * (row.spread(common) or 0) ** 2 for runs, row in seeded.items()) / freedom
        error = math.sqrt(sum(variance / len(row.runs) for row in (a, b) if row.is_reader))
        margin = math.hypot(margin, stats.t.ppf(0.975, freedom) * error)
    return Estimate(value, max(value - margin, -100), min(value + margin, 100))


def finding(a: Row, b: Row, data: Dataset) -> str:
    """A sentence that compares a with b, on the last split that a scores."""
    split, part = [(split, part) for split, part in a.parts(data).items() if split != "wide"][-1]
    gain, where = difference(a, b, part), data.label_of(split) + coverage(len(part), data.splits[split])
    against = f"Against {b.title}, that is {gain:+.1f} points: {gain.reading}." if gain else ""
    return f"On {where}, {a.title} scores {a.accuracy(part).value:.1f}%. {against} {warning_of([a, b])}"


def feature_pairs(study: Study, kind: str) -> dict[str, tuple[Row, Row]]:
    """The classifier `without` each feature, or with `only` that one, against the whole classifier."""
    features = (*TEMPLATES, *study.spec("classifier").parts)
    whole = exact_row(study, "classifier", features=features)
    pairs = {name: (exact_row(study, "classifier", f"{kind}_{name}"), whole) for name in map(user_code.short, features)}
    for run in study.extras():  # a classifier with one more feature, which the user wrote
        if kind == "without" and run.record["system"] == "classifier" and run.settings.features[:-1] == features:
            pairs[user_code.short(run.settings.features[-1])] = (whole, row_of(run))
    return pairs


def readable(table: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """Notebook 05's table of changes as text, with a column for each split."""
    cells: dict[str, dict[str, str]] = {}
    for (split, name), _, accuracy, value, low, high, n, warning in table.itertuples():
        text = f"{accuracy:.1f} ({Estimate(value, low, high):+.1f}){coverage(n, data.splits[split])} {warning}"
        cells.setdefault(data.label_of(split), {})[name] = text.strip() if n else NOT_RUN
    return pd.DataFrame(cells)
