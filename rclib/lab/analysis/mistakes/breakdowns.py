"""Which questions each system gets right, and how that differs between groups of questions."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes.labels import Labels, by_question
from rclib.lab.analysis.plots import show
from rclib.lab.analysis.rows import row_of
from rclib.lab.analysis.tables import coverage, warning_of
from rclib.lab.runs.result import Result

Runs = Mapping[str, Result]  # by title


def by_title(runs: Iterable[Result | None]) -> dict[str, Result]:
    """The runs that exist. Two that share a title are told apart by their ids."""
    titled: dict[str, Result] = {}
    for run in dict.fromkeys(filter(None, runs)):
        titled[f"{run.title} ({run.id})" if run.title in titled else run.title] = run
    return titled


def covering(runs: Runs, corpus: Corpus, with_own_code: bool = False) -> dict[str, Result]:
    """The runs that score every question of a corpus."""
    return {name: run for name, run in runs.items() if run.covers(corpus, with_own_code)}


def choosing_split(data: Dataset) -> str:
    """Where the best of several systems is chosen."""
    return "dev" if "dev" in data.splits else data.headline


def leader(runs: Runs, data: Dataset) -> str:
    """The title of the run that is best on `choosing_split`."""
    corpus = data.splits[choosing_split(data)]
    scores = {
        name: row_of(run).accuracy(corpus) for name, run in runs.items() if run.scored(corpus).any()
    }
    return max(scores, key=scores.__getitem__)


def choices(run: Result, corpus: Corpus) -> np.ndarray:
    """The marker that a run gives for each question, or "" where it gives none."""
    return (
        run.predictions(corpus)
        .prediction.reindex(range(len(corpus)), fill_value="")
        .to_numpy(object)
    )


def uniform_sample(corpus: Corpus, size: int, seed: int = 0) -> np.ndarray:
    """The positions of up to `size` questions, in random order. A larger sample begins with the smaller one."""
    return np.random.default_rng(seed).permutation(len(corpus))[:size]


def outcomes(runs: Runs, data: Dataset) -> pd.DataFrame:
    """For each scored question and run: 1 if it is right, 0 if it is wrong, and NaN if it is not in the run's score."""

    def column(run: Result, corpus: Corpus) -> np.ndarray:
        scored = run.scored(corpus)
        return np.where(scored, run.correct(corpus) if scored.any() else 0, np.nan)

    return pd.DataFrame(
        {
            k: by_question({s: column(run, c) for s, c in data.scored.items()})
            for k, run in runs.items()
        }
    )


def counts(groups: pd.DataFrame, runs: Runs, data: Dataset) -> pd.DataFrame:
    """For each of `Labels.groups`: its questions, and how many each run gets right, if it scores them all."""
    right = outcomes(runs, data).loc[groups.index].dropna(axis=1).astype(int)
    right.insert(0, "questions", 1)
    return (groups.T.astype(int) @ right).assign(warning=warning_of(runs.values()))


def rates(groups: pd.DataFrame, runs: Runs, data: Dataset) -> pd.DataFrame:
    """The paper's Tables 5 and 6 in one: each group's share of the questions, and the accuracies on it."""

    def rate(values: pd.Series) -> str:
        known = values.dropna()
        return (
            f"{intervals.accuracy(known.to_numpy()):.0f}{coverage(len(known), values)}"
            if len(known)
            else "–"
        )

    right = outcomes(runs, data).loc[groups.index]
    lines = [
        {"questions": members.sum(), "share (%)": "100" if name == "All" else rate(members)}
        | {system: rate(right[system][members]) for system in right}
        for name, members in groups.items()
    ]
    return pd.DataFrame(lines, groups.columns).rename_axis([None] * groups.columns.nlevels)


def show_rates(
    labels: Labels, runs: Runs, data: Dataset, groups: pd.DataFrame | None = None
) -> None:
    """`rates` by the labels' categories or by other `groups`, under a caption that names the data and the labels."""
    caption = f"Share and accuracy in % [95% interval] on {labels.caption(data)}. {warning_of(runs.values())}"
    show(rates(labels.groups if groups is None else groups, runs, data), caption)
