"""What a claim is judged on: one measure, taken on each set of questions."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from scipy import stats

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.mistakes import rules
from rclib.lab.analysis.mistakes.labels import Labels, authors_labels, model_labels
from rclib.lab.analysis.rows import Row, ShippedQuestions, comparable, difference


class Questions(NamedTuple):
    """A split or, with `labels`, its questions of some categories."""

    data: Dataset
    split: str
    mask: np.ndarray  # which of the split's questions
    labels: str = ""  # who or what chose the categories


class Measured(NamedTuple):
    split: str
    labels: str
    n: int
    estimate: Estimate
    data: Dataset | None = None  # None for the study's own

    @property
    def is_shipped(self) -> bool:
        return isinstance(self.data, ShippedQuestions)

    @property
    def name(self) -> str:
        """Such as `test`, or `eval, model-labelled`."""
        if self.labels:
            return f"{self.split}, {self.labels}"
        return self.split


def splits(*datasets: Dataset) -> list[Questions]:
    """Every split of a study's data, and of any shipped data. A row is measured on its own."""
    found = []
    for data in datasets:
        for split, corpus in data.reported.items():
            found.append(Questions(data, split, np.ones(len(corpus), bool)))
    return found


def in_categories(labels: Labels, categories: Collection[str], data: Dataset) -> list[Questions]:
    """For each split, the questions that have one of these categories."""
    chosen = labels.categories[labels.categories.isin(categories)]
    found = []
    for split, part in chosen.groupby("split", sort=False):
        mask = np.zeros(len(data.splits[split]), bool)
        mask[part.index.get_level_values("position")] = True
        found.append(Questions(data, split, mask, labels.source))
    return found


class Labelled:
    """Questions in the paper's categories: by a model, by the paper's authors, and by rule."""

    def __init__(self, *datasets: Dataset) -> None:
        self.label_sets = []
        for data in datasets:
            by_rule = rules.as_papers(rules.rule_labels(data, data.reported))
            for labels in (model_labels(data), authors_labels(data), by_rule):
                self.label_sets.append((labels, data))

    def of_kind(self, *categories: str) -> list[Questions]:
        """For each set of labels and each split, the questions of these categories."""
        found = []
        for labels, data in self.label_sets:
            found += in_categories(labels, categories, data)
        return found


def accuracy(row: Row, sets: Sequence[Questions]) -> list[Measured]:
    """A system's accuracy, as the mean over its seeds."""
    found = []
    for data, split, mask, labels in answered(sets, row):
        estimate = intervals.accuracy(row.correct(data.splits[split])[mask])
        found.append(Measured(split, labels, int(mask.sum()), estimate, data))
    return found


def lead(a: Row, b: Row, sets: Sequence[Questions], *like: Row) -> list[Measured]:
    """a's accuracy less b's. See `rows.difference` for the interval, and for `like`."""
    a, b = comparable(a, b)
    found = []
    for data, split, mask, labels in answered(sets, a, b):
        if estimate := difference(a, b, data.splits[split], *like, within=mask):
            found.append(Measured(split, labels, int(mask.sum()), estimate, data))
    return found


def gap(row: Row, first: Sequence[Questions], second: Sequence[Questions]) -> list[Measured]:
    """A system's accuracy on one kind of question, less that on another."""
    others = {each.name: each for each in accuracy(row, second)}
    found = []
    for one in accuracy(row, first):
        if other := others.get(one.name):
            estimate = intervals.unpaired(one.estimate, other.estimate)
            found.append(one._replace(n=one.n + other.n, estimate=estimate))
    return found


def unanswerable_share(labels: Labels, data: Dataset) -> list[Measured]:
    """The share of the labelled questions that are in the paper's last two categories."""
    found = []
    for split, part in labels.unanswerable.groupby("split", sort=False):
        share = intervals.accuracy(part.to_numpy())
        found.append(Measured(split, labels.source, len(part), share, data))
    return found


def hardest(row: Row, labels: Labels, percent: float, data: Dataset) -> Labels:
    """Of each split's labelled questions, those whose answers a system finds least probable."""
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


def unanswerable_of_hardest(row: Row, percent: float, data: Dataset) -> list[Measured]:
    """`unanswerable_share` of the model-labelled questions that a system finds `hardest`."""
    questions = row.questions(data)
    return unanswerable_share(hardest(row, model_labels(questions), percent, questions), questions)


def epochs_saved(a: Row, b: Row, data: Dataset) -> list[Measured]:
    """How much sooner a reaches the highest dev accuracy that all the runs of both reach.

    The interval is Welch's, over seeds.
    """
    a, b = comparable(a, b)
    if min(len(a.runs), len(b.runs)) < 2:
        return []
    target = min(run.history.dev_accuracy.max() for run in (*a.runs, *b.runs))

    def epochs_needed(row: Row) -> list[float]:
        return [run.history.epoch[run.history.dev_accuracy >= target].min() for run in row.runs]

    of_a = epochs_needed(a)
    of_b = epochs_needed(b)
    low, high = stats.ttest_ind(of_b, of_a, equal_var=False).confidence_interval()
    saved = float(np.mean(of_b) - np.mean(of_a))
    questions = a.questions(data)
    return [Measured("dev", "", len(questions.dev), Estimate(saved, low, high), questions)]


def answered(sets: Sequence[Questions], *rows: Row) -> Iterator[Questions]:
    """Of each set, the questions that all the rows have stored answers to. None is asked afresh."""
    runs = [run for row in rows for run in row.runs]
    for questions in sets:
        corpus = questions.data.splits[questions.split]
        if isinstance(questions.data, ShippedQuestions) != rows[0].is_shipped:
            continue
        if not all(run.stored(corpus) for run in runs):
            continue
        mask = np.all([questions.mask, *(row.scored(corpus) for row in rows)], axis=0)
        if mask.any():
            yield questions._replace(mask=mask)
