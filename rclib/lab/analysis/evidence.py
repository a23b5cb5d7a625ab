"""What a claim is judged on: one measure, taken on each set of questions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.analysis.rows import Row, difference


class Questions(NamedTuple):
    """A split or, with `labels`, its questions of some categories."""

    split: str
    corpus: Corpus
    labels: str = ""  # who or what chose the categories


class Measured(NamedTuple):
    split: str
    labels: str
    n: int
    estimate: Estimate

    @property
    def name(self) -> str:
        """Such as `test`, or `eval, model-labelled`."""
        if self.labels:
            return f"{self.split}, {self.labels}"
        return self.split


def splits(data: Dataset) -> list[Questions]:
    return [Questions(split, corpus) for split, corpus in data.reported.items()]


def in_categories(labels: Labels, categories: Collection[str], data: Dataset) -> list[Questions]:
    """For each split, the questions that have one of these categories."""
    chosen = labels.categories[labels.categories.isin(categories)]
    found = []
    for split, part in chosen.groupby("split", sort=False):
        positions = part.index.get_level_values("position").to_numpy()
        found.append(Questions(split, data.splits[split].take(positions), labels.source))
    return found


def accuracy(row: Row, sets: Sequence[Questions]) -> list[Measured]:
    """A system's accuracy, as the mean over its seeds."""
    found = []
    for split, corpus, labels in sets:
        if part := _answered(corpus, row):
            found.append(Measured(split, labels, len(part), row.accuracy(part)))
    return found


def lead(a: Row, b: Row, sets: Sequence[Questions], *like: Row) -> list[Measured]:
    """a's accuracy less b's. See `rows.difference` for the interval, and for `like`."""
    found = []
    for split, corpus, labels in sets:
        part = _answered(corpus, a, b)
        if part and (estimate := difference(a, b, part, *like)):
            found.append(Measured(split, labels, len(part), estimate))
    return found


def gap(row: Row, first: Sequence[Questions], second: Sequence[Questions]) -> list[Measured]:
    """A system's accuracy on one kind of question, less that on another."""
    others = {each.name: each for each in accuracy(row, second)}
    found = []
    for one in accuracy(row, first):
        if other := others.get(one.name):
            estimate = intervals.unpaired(one.estimate, other.estimate)
            found.append(Measured(one.split, one.labels, one.n + other.n, estimate))
    return found


def unanswerable_share(labels: Labels) -> list[Measured]:
    """The share of the labelled questions that are in the paper's last two categories."""
    found = []
    for split, part in labels.unanswerable.groupby("split", sort=False):
        found.append(Measured(split, labels.source, len(part), intervals.accuracy(part.to_numpy())))
    return found


def hardest(row: Row, labels: Labels, percent: float, data: Dataset) -> Labels:
    """Of each split's labelled questions, those to whose answers a system gives least probability."""
    kept = []
    for split, part in labels.categories.groupby("split", sort=False):
        corpus = data.splits[split].take(part.index.get_level_values("position").to_numpy())
        if row.runs and row.scored(corpus).all():
            scores = np.mean([run.scores(corpus) for run in row.runs], axis=0)
            of_answers = scores[corpus.offsets[:-1] + corpus.answers]
            count = round(percent * len(corpus) / 100)
            kept += list(part.index[np.argsort(of_answers, kind="stable")[:count]])
    is_kept = labels.categories.index.isin(kept)
    return Labels(labels.source, labels.categories[is_kept], labels.titles)


def probed(table: pd.DataFrame, system: str) -> list[Measured]:
    """What a system loses with the best sentence alone, from the table of `probes.by_category`."""
    found = []
    for line in table.itertuples():
        if line.system == system and line.category == "All":
            estimate = Estimate(line.value, line.low, line.high)
            found.append(Measured(line.split, line.labels, line.n, estimate))
    return found


def epochs_saved(a: Row, b: Row, data: Dataset) -> list[Measured]:
    """How much sooner a reaches the highest dev accuracy that all the runs of both reach.

    The interval is Welch's, over seeds.
    """
    if min(len(a.runs), len(b.runs)) < 2:
        return []
    target = min(run.history.dev_accuracy.max() for run in (*a.runs, *b.runs))

    def epochs_needed(row: Row) -> list[float]:
        return [run.history.epoch[run.history.dev_accuracy >= target].min() for run in row.runs]

    of_a = epochs_needed(a)
    of_b = epochs_needed(b)
    low, high = stats.ttest_ind(of_b, of_a, equal_var=False).confidence_interval()
    saved = float(np.mean(of_b) - np.mean(of_a))
    return [Measured("dev", "", len(data.dev), Estimate(saved, low, high))]


def _answered(corpus: Corpus, *rows: Row) -> Corpus:
    """The questions that all the rows have stored answers to. Nothing is asked afresh."""
    mask = np.ones(len(corpus), bool)
    for row in rows:
        mask &= row.scored(corpus) & all(run.stored(corpus) for run in row.runs)
    return corpus.take(mask)
