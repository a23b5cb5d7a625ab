"""A row of a table: a system's runs, one for each seed. And the difference between two rows."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import stdtrit

from rclib.config.settings import in_words
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals, published
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.runs.combinations import ensemble
from rclib.lab.runs.result import Result
from rclib.lab.runs.study import Study
from rclib.lab.runs.titles import label
from rclib.lab.systems.table import ENSEMBLE, PAPER, WITH_ENSEMBLES

PAPERS_READER = "Stanford reader, the paper's recipe"


@dataclass(frozen=True)
class Row:
    """It has no runs if the system has not been run."""

    title: str
    system: str
    runs: Sequence[Result]
    relabel: bool = True

    @property
    def is_reader(self) -> bool:
        """Whether it is a neural reader, whose score varies with its seed."""
        return bool(self.runs) and "updates" in self.runs[0].history

    @property
    def warning(self) -> str:
        return self.runs[0].warning if self.runs else ""

    def scored(self, corpus: Corpus) -> np.ndarray:
        """A mask of the questions that are in the score of all its runs."""
        if not self.runs:
            return np.zeros(len(corpus), bool)
        return np.all([run.scored(corpus) for run in self.runs], axis=0)

    def parts(self, data: Dataset) -> dict[str, Corpus]:
        """Its scored questions, for each split that has any. `wide` counts only if it is stored."""
        parts = {}
        for split, corpus in data.reported.items():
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
        corpus = published.beside(data)
        is_changed = bool(self.runs) and bool(self.runs[0].record.code)
        lacks_parses = bool(self.runs) and self.runs[0].record.settings.get("parser") == "none"
        if corpus is None or is_changed or lacks_parses:
            return None
        return published.accuracy(self.system, corpus, split, self.relabel)


def difference(a: Row, b: Row, corpus: Corpus, *like: Row) -> Estimate | None:
    """a less b, paired on the questions that both score.

    The interval is widened by how much a reader varies with its seed. That variance is pooled over
    a, b and any rows `like` them. If none has two seeds, it is left out.
    """
    both = a.scored(corpus) & b.scored(corpus)
    if not both.any():
        return None
    gain = intervals.paired(a.correct(corpus)[both], b.correct(corpus)[both], corpus.passages[both])
    margin = max(gain.high - gain.value, gain.value - gain.low)  # one end may be cut at 100

    squares, freedom = 0.0, 0
    for row in {frozenset(row.runs): row for row in (a, b, *like)}.values():
        if len(row.runs) > 1 and row.scored(corpus)[both].all():
            accuracies = [100 * run.correct(corpus)[both].mean() for run in row.runs]
            squares += len(accuracies) * float(np.var(accuracies))
            freedom += len(accuracies) - 1
    if freedom:
        variance = squares / freedom
        error = math.sqrt(sum(variance / len(row.runs) for row in (a, b) if row.is_reader))
        margin = math.hypot(margin, stdtrit(freedom, 0.975) * error)  # Student's t
    return intervals.around(gain.value, margin)


def row_of(*runs: Result) -> Row:
    """The row of one run, or of several that differ only in their seed."""
    first = next((run for run in runs if run.is_outdated), runs[0])
    title = first.group_title if len(runs) > 1 else first.title
    return Row(title, first.record.system, runs, first.record.settings.get("relabel", True))


def exact_row(study: Study, system: Any, variant: str | None = None, **changes: Any) -> Row:
    """The stored runs with exactly these settings, over the seeds that the study asks for."""
    spec = study.spec(system, variant, **changes)
    if runs := study.seeds(spec):
        return row_of(*runs)
    return Row(spec.title, spec.system, [], spec.settings.relabel)


def ensemble_row(members: Row) -> Row:
    if len(members.runs) > 1:
        return row_of(ensemble(members.runs))
    return Row(f"{members.title}, ensemble", members.system + ENSEMBLE, [], members.relabel)


def papers_row(study: Study, variant: str = "papers_recipe", **changes: Any) -> Row:
    """The reader's runs that follow the paper's recipe to its end. Only these decide a verdict."""
    row = exact_row(study, "stanford_reader", variant, **changes)
    ablated = dict(changes)
    if variant == "papers_tanh":
        ablated["attention"] = "tanh"
    runs = [
        run for run in row.runs if published.is_papers_recipe(run.settings, study.data, ablated)
    ]
    differences = {name: in_words(value) for name, value in ablated.items()}
    remarks = ["earlier code"] if any(run.is_outdated for run in runs) else []
    return replace(row, title=label(PAPERS_READER, differences, remarks), runs=runs)


def papers_ensemble(study: Study) -> Row:
    members = papers_row(study)
    return replace(ensemble_row(members), title=f"{members.title}, ensemble")


def table_2_rows(study: Study) -> list[Row]:
    """The reader with the paper's recipe, the paper's rows in its order, and then the user's.

    Of the paper's rows, one with no run is kept if it could be trained here.
    """
    rows = [row for row in (papers_row(study), papers_ensemble(study)) if row.runs]
    for system in PAPER:
        for variant in ("original_ids", None) if system == "stanford_reader" else (None,):
            rows.append(exact_row(study, system, variant))
            if system in WITH_ENSEMBLES:
                rows.append(ensemble_row(rows[-1]))
    rows += [row_of(*runs) for runs in study.extras()]

    can_train = "train" in study.data.splits and not study.settings.trained_on
    shown: dict[Any, Row] = {}  # a run may be in two rows, as where the recipe is the paper's
    for row in rows:
        if row.runs or can_train:
            shown.setdefault(row.runs[0] if row.runs else row.title, row)
    return with_distinct_titles(shown.values())


def with_distinct_titles(rows: Iterable[Row]) -> list[Row]:
    """Rows that share a title are told apart by their place, and the start of their run's hash."""
    rows = list(rows)
    titles = [row.title for row in rows]
    for n, row in enumerate(rows):
        if titles.count(row.title) > 1 and row.runs:
            start = row.runs[0].id.rpartition("-")[2][:6]
            rows[n] = replace(row, title=f"{row.title} ({n + 1}: {start})")
    return rows
