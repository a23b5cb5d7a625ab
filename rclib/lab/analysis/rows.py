"""A row of a table: a system's runs, one for each seed. And the difference between two rows.

On full-size rebuilt CNN, a chapter takes a row that has not been run from the shipped predictions.
Such a row says so, is scored on the shipped questions, and is paired only with other shipped rows.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.special import stdtrit

from rclib.config.settings import in_words
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab import reference
from rclib.lab.analysis import intervals, published
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.runs import titles
from rclib.lab.runs.combinations import ensemble
from rclib.lab.runs.result import Result
from rclib.lab.runs.spec import Spec
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import ENSEMBLE, PAPER, WITH_ENSEMBLES

PAPERS_READER = "Stanford reader, the paper's recipe"
SHIPPED = " (shipped)"
# What the notebooks change in the paper's recipe, and how a row's title says so
ABLATION_TITLES = {
    ("attention", "tanh"): "with tanh attention",
    ("output_layer", True): "with the extra layer",
    ("predict_over", "vocabulary"): "with a softmax over the vocabulary",
    ("relabel", False): "with original ids",
    ("single_sentences", True): "with single sentences",
}


@dataclass(frozen=True)
class Row:
    """It has no runs if the system has not been run."""

    title: str
    system: str
    runs: Sequence[Result]
    relabel: bool = True
    shipped_data: Dataset | None = None  # its questions, if it stands in for a row of the study's
    counterpart: "Row | None" = None  # the shipped row that would otherwise stand in for it

    @property
    def is_reader(self) -> bool:
        """Whether it is a neural reader, whose score varies with its seed."""
        return bool(self.runs) and "updates" in self.runs[0].history

    @property
    def is_shipped(self) -> bool:
        return bool(self.runs) and self.shipped_data is not None

    @property
    def warning(self) -> str:
        return self.runs[0].warning if self.runs else ""

    def questions(self, data: Dataset) -> Dataset:
        """The data that it is scored on, in a study of `data`."""
        return self.shipped_data or data

    def scored(self, corpus: Corpus) -> np.ndarray:
        """A mask of the questions that are in the score of all its runs."""
        if not self.runs:
            return np.zeros(len(corpus), bool)
        return np.all([run.scored(corpus) for run in self.runs], axis=0)

    def parts(self, data: Dataset) -> dict[str, Corpus]:
        """Its scored questions, for each split that has any. `wide` counts only if it is stored."""
        parts = {}
        for split, corpus in self.questions(data).reported.items():
            if split == "wide" and not all(run.stored(corpus) for run in self.runs):
                continue
            if part := corpus.take(self.scored(corpus)):
                parts[split] = part
        return parts

    def correct(self, corpus: Corpus) -> np.ndarray:
        """For each question, the share of the runs that get it right."""
        return np.mean([run.correct(corpus) for run in self.runs], axis=0)

    def accuracy(self, corpus: Corpus) -> Estimate:
        """On those of the questions that it scores."""
        return intervals.accuracy(self.correct(corpus)[self.scored(corpus)])

    def published(self, data: Dataset, split: str) -> float | None:
        """The published score of its system, unless its runs are of a changed one."""
        corpus = published.beside(data)
        if corpus is None:
            return None
        if self.runs:
            record = self.runs[0].record
            if record.code or record.settings.get("parser") == "none":
                return None
        return published.accuracy(self.system, corpus, split, self.relabel)


def difference(
    a: Row, b: Row, corpus: Corpus, *like: Row, within: np.ndarray | None = None
) -> Estimate | None:
    """a less b, paired on the questions that both score, or on those of them `within` a mask.

    The interval is widened by how much a reader varies with its seed. That variance is pooled over
    a, b and any rows `like` them. If none has two seeds, it is left out.
    """
    if a.is_shipped != b.is_shipped:
        return None
    both = a.scored(corpus) & b.scored(corpus)
    if within is not None:
        both &= within
    if not both.any():
        return None
    gain = intervals.paired(a.correct(corpus)[both], b.correct(corpus)[both], corpus.passages[both])
    margin = max(gain.high - gain.value, gain.value - gain.low)  # one end may be cut at 100

    pooled = {frozenset(row.runs): row for row in (a, b, *like) if row.is_shipped == a.is_shipped}
    squares = 0.0
    freedom = 0
    for row in pooled.values():
        if len(row.runs) > 1 and row.scored(corpus)[both].all():
            accuracies = [100 * run.correct(corpus)[both].mean() for run in row.runs]
            squares += len(accuracies) * float(np.var(accuracies))
            freedom += len(accuracies) - 1
    if freedom:
        variance = squares / freedom
        error = math.sqrt(sum(variance / len(row.runs) for row in (a, b) if row.is_reader))
        margin = math.hypot(margin, stdtrit(freedom, 0.975) * error)  # Student's t
    return intervals.around(gain.value, margin)


# A study's own rows


def row_of(*runs: Result) -> Row:
    """The row of one run, or of several that differ only in their seed."""
    first = next((run for run in runs if run.is_outdated), runs[0])
    title = first.group_title if len(runs) > 1 else first.title
    return Row(title, first.record.system, runs, first.record.settings.get("relabel", True))


def row_of_spec(spec: Spec, runs: Sequence[Result]) -> Row:
    """A variant is called by its name, with only what differs from that variant's own recipe."""
    row = row_of(*runs) if runs else Row(spec.title, spec.system, [], spec.settings.relabel)
    if spec.variant is None:
        return row
    differences = dict(spec.differences_from_variant)
    if len(runs) > 1:
        differences.pop("seed", None)
    name = titles.of_variant(runs[0].plain_title if runs else spec.plain_title, spec.variant)
    return replace(row, title=titles.label(name, differences, _remarks(runs)))


def _remarks(runs: Sequence[Result]) -> list[str]:
    return ["earlier code"] if any(run.is_outdated for run in runs) else []


def exact_row(study: Study, system: Any, variant: str | None = None, **changes: Any) -> Row:
    """The stored runs with exactly these settings, over the seeds that the study asks for."""
    spec = study.spec(system, variant, **changes)
    return row_of_spec(spec, study.seeds(spec))


# Shipped rows, for those that a study lacks


class ShippedQuestions(reference.Shipped):
    """The data set `reference`, as a study of other data shows it."""

    @property
    def label(self) -> str:
        return super().label + SHIPPED

    def label_of(self, split: str) -> str:
        return super().label_of(split) + SHIPPED


@lru_cache(maxsize=1)
def shipped_study(study: Study) -> Study | None:
    """The study whose runs may stand in for this one's, if this one is of full-size rebuilt CNN."""
    data = study.data
    is_rebuilt_cnn = data.family == "cnn" and data.origin == "rebuilt"
    if not is_rebuilt_cnn or not published.is_full_size(data) or not reference.QUESTIONS.exists():
        return None
    shipped = Study("reference")
    values = {field.name: getattr(shipped.data, field.name) for field in fields(Dataset)}
    shipped.data = ShippedQuestions(**values)
    return shipped


def datasets_of(study: Study) -> list[Dataset]:
    """The data that a study's rows may be scored on: its own, and then any shipped."""
    shipped = shipped_study(study)
    return [study.data, shipped.data] if shipped else [study.data]


def own_or_shipped(study: Study, find: Callable[[Study], Row]) -> Row:
    """The row that `find` gives for a study or, if that has no runs, for its `shipped_study`."""
    own = find(study)
    shipped = shipped_study(study)
    if shipped is None:
        return own
    theirs = find(shipped)
    title = theirs.title + SHIPPED if theirs.runs else own.title
    return _either(own, replace(theirs, title=title, shipped_data=shipped.data))


def _either(own: Row, shipped: Row) -> Row:
    return replace(own, counterpart=shipped) if own.runs else shipped


def as_shipped(row: Row) -> Row:
    """The shipped row of the same system. It has no runs if there is none."""
    if row.is_shipped:
        return row
    return row.counterpart or replace(row, runs=[])


def comparable(*rows: Row) -> list[Row]:
    """The rows as they are or, if any of them is shipped, all as shipped."""
    if any(row.is_shipped for row in rows):
        return [as_shipped(row) for row in rows]
    return list(rows)


def study_with_any(study: Study, systems: Iterable[str]) -> Study:
    """The study itself if it has run any of these systems, or else its `shipped_study` if any."""
    if any(study.find(system) for system in systems):
        return study
    return shipped_study(study) or study


# The chapters' rows, each of which may be shipped


def chapter_row(study: Study, system: Any, variant: str | None = None, **changes: Any) -> Row:
    """`exact_row`, or the shipped one."""
    return own_or_shipped(study, lambda each: exact_row(each, system, variant, **changes))


def one_run_row(study: Study, system: str) -> Row:
    """A system's first seed alone."""

    def find(each: Study) -> Row:
        run = each.find(system)
        return row_of(run) if run else Row(system, system, [])

    return own_or_shipped(study, find)


def papers_row(study: Study, variant: str = "papers_recipe", **changes: Any) -> Row:
    """The reader's runs that follow the paper's recipe to its end. Only these decide a verdict."""
    ablated = dict(changes)
    if variant == "papers_tanh":
        ablated["attention"] = "tanh"
    changed = [
        ABLATION_TITLES.get((name, value), f"{name}={in_words(value)}")
        for name, value in ablated.items()
    ]

    def find(each: Study) -> Row:
        row = exact_row(each, "stanford_reader", variant, **changes)
        runs = [r for r in row.runs if published.is_papers_recipe(r.settings, each.data, ablated)]
        origin = runs[0].plain_title.removeprefix("Stanford reader") if runs else ""  # a transfer's
        title = titles.label(PAPERS_READER + origin, {}, changed + _remarks(runs))
        return replace(row, title=title, runs=runs)

    return own_or_shipped(study, find)


def ensemble_row(members: Row) -> Row:
    """The ensemble of a row's seeds. It has no runs unless there are two seeds or more."""
    name, bracket, remarks = members.title.partition(" (")
    row = replace(
        members,
        title=f"{name}, ensemble{bracket}{remarks}",
        system=members.system + ENSEMBLE,
        runs=[ensemble(members.runs)] if len(members.runs) > 1 else [],
    )
    if members.counterpart is None:
        return row
    return _either(row, ensemble_row(members.counterpart))


def papers_ensemble(study: Study) -> Row:
    return ensemble_row(papers_row(study))


def table_2_rows(study: Study) -> list[Row]:
    """The reader with the paper's recipe, the paper's rows in its order, and then the user's.

    Of the paper's rows, one with no run is kept if it could be trained here.
    """
    papers = papers_row(study)
    rows = [row for row in (papers, ensemble_row(papers)) if row.runs]
    for system in PAPER:
        variants = ["original_ids", None] if system == "stanford_reader" else [None]
        for variant in variants:
            row = chapter_row(study, system, variant)
            rows.append(row)
            if system in WITH_ENSEMBLES:
                rows.append(ensemble_row(row))
    rows += [row_of(*runs) for runs in study.extras()]

    can_train = "train" in study.data.splits and not study.settings.trained_on
    return without_repeats(row for row in rows if row.runs or can_train)


def without_repeats(rows: Iterable[Row]) -> list[Row]:
    """A run may be in two rows, as where the recipe is the paper's. The first of them is kept."""
    kept: dict[Result | str, Row] = {}
    for row in rows:
        kept.setdefault(row.runs[0] if row.runs else row.title, row)
    return with_distinct_titles(kept.values())


def with_distinct_titles(rows: Iterable[Row]) -> list[Row]:
    """Rows that share a title are told apart by their place, and the start of their run's hash."""
    rows = list(rows)
    every_title = [row.title for row in rows]
    for n, row in enumerate(rows):
        if every_title.count(row.title) > 1 and row.runs:
            start = row.runs[0].id.rpartition("-")[2][:6]
            rows[n] = replace(row, title=f"{row.title} ({n + 1}: {start})")
    return rows
