"""Which questions each system gets right, and how that differs between groups of questions."""

from collections.abc import Iterable, Mapping

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes.figures import show_note
from rclib.lab.analysis.mistakes.labels import Labels, by_question
from rclib.lab.analysis.plots import say, show
from rclib.lab.analysis.rows import PAPERS_READER
from rclib.lab.analysis.tables import coverage, name_of, warning_of
from rclib.lab.runs.result import Result

Runs = Mapping[str, Result]  # by title
MOST_COLUMNS = 6  # of systems, in a table


def by_title(runs: Iterable[Result | None]) -> dict[str, Result]:
    """The runs that exist. Two that share a title are told apart by their ids."""
    titled: dict[str, Result] = {}
    for run in dict.fromkeys(filter(None, runs)):
        title = f"{run.title} ({run.id})" if run.title in titled else run.title
        titled[title] = run
    return titled


def covering(runs: Runs, corpus: Corpus, with_own_code: bool = False) -> dict[str, Result]:
    """The runs that score every question of a corpus."""
    return {name: run for name, run in runs.items() if run.covers(corpus, with_own_code)}


def choosing_split(data: Dataset) -> str:
    """Where the best of several systems is chosen."""
    return "dev" if "dev" in data.splits else data.headline


def ranked(runs: Runs, data: Dataset) -> list[str]:
    """The runs' titles, best first on `choosing_split`. Those with no score there come last."""
    corpus = data.splits[choosing_split(data)]
    scores = dict.fromkeys(runs, -1.0)
    for name, run in runs.items():
        if run.scored(corpus).any():
            scores[name] = run.accuracy(corpus)
    return sorted(scores, key=lambda name: -scores[name])


def choices(run: Result, corpus: Corpus) -> np.ndarray:
    """The marker that a run gives for each question, or "" where it gives none."""
    numbers = run.choices(corpus)
    return np.where(numbers >= 0, corpus.markers(numbers.clip(0)), "").astype(object)


def uniform_sample(corpus: Corpus, size: int, seed: int = 0) -> np.ndarray:
    """The positions of up to `size` questions, shuffled. A larger sample begins with a smaller."""
    return np.random.default_rng(seed).permutation(len(corpus))[:size]


def outcomes(runs: Runs, data: Dataset) -> pd.DataFrame:
    """For each scored question and run: 1 if it is right, 0 if wrong, and NaN if not scored."""
    columns = {}
    for name, run in runs.items():
        by_split = {split: _outcomes(run, corpus) for split, corpus in data.scored.items()}
        columns[name] = by_question(by_split)
    return pd.DataFrame(columns)


def _outcomes(run: Result, corpus: Corpus) -> np.ndarray:
    scored = run.scored(corpus)
    if not scored.any():
        return np.full(len(corpus), np.nan)
    return np.where(scored, run.correct(corpus), np.nan)


def question_table(runs: Runs, ruled: Labels, data: Dataset) -> pd.DataFrame:
    """Each question of the headline split, with its rule's category and each run's choice."""
    corpus = data.splits[data.headline]
    table = pd.DataFrame({"split": data.headline}, pd.Index(corpus.ids, name="filename"))
    table["question"] = [question.question for question in corpus]
    table["answer"] = corpus.markers(corpus.answers)
    table["rule_category"] = ruled.categories[data.headline].to_numpy()
    for title, run in runs.items():
        column = title if run.name in table else run.name
        table["papers_recipe" if title == PAPERS_READER else column] = choices(run, corpus)
    return table


def counts(groups: pd.DataFrame, runs: Runs, data: Dataset) -> pd.DataFrame:
    """For each of `Labels.groups`: its questions, and how many each run gets right.

    A run that does not score them all is left out.
    """
    right = outcomes(runs, data).loc[groups.index].dropna(axis=1).astype(int)
    right.insert(0, "questions", 1)
    totals = groups.T.astype(int) @ right
    return totals.assign(warning=warning_of(runs.values()))


def rates(groups: pd.DataFrame, runs: Runs, data: Dataset) -> pd.DataFrame:
    """The paper's Tables 5 and 6 in one: each group's share, and the accuracies on it."""
    right = outcomes(runs, data).loc[groups.index].dropna(axis=1, how="all")
    lines = {}
    for name, members in groups.items():
        line = {"questions": members.sum(), "share (%)": "100" if name == "All" else _rate(members)}
        for system in right:
            line[system] = _rate(right[system][members])
        lines[name] = line
    return pd.DataFrame.from_dict(lines, orient="index")


def _rate(values: pd.Series) -> str:
    known = values.dropna()
    if known.empty:
        return "–"
    return f"{intervals.accuracy(known.to_numpy()):.0f}{coverage(len(known), values)}"


def show_rates(
    labels: Labels, runs: Runs, data: Dataset, groups: pd.DataFrame | None = None
) -> None:
    """`rates` by the labels' categories, or by other `groups`. Many systems get a row each."""
    table = rates(labels.groups if groups is None else groups, runs, data)
    caption = f"Share and accuracy in % [95% interval], of one run each, on {labels.caption(data)}"
    show(table.T if len(runs) > MOST_COLUMNS else table, caption)
    show_note(data, runs.values())


def kappa(a: pd.Series, b: pd.Series) -> float:
    """Cohen's kappa. It is NaN if both always give the same one category."""
    chance = (a.value_counts(normalize=True) * b.value_counts(normalize=True)).sum()
    if chance == 1:
        return np.nan
    return ((a == b).mean() - chance) / (1 - chance)


def show_agreement(
    first: Labels, second: Labels, data: Dataset, meaning: Mapping[str, str] | None = None
) -> None:
    """On the questions that both have. `meaning` turns the second's categories into the first's."""
    a, b = first.categories.align(second.categories, join="inner")
    if a.empty:
        say(f"No question is among both the {first.source} and the {second.source}.")
        return
    table = pd.crosstab(a, b).reindex(list(first.titles), columns=list(second.titles), fill_value=0)
    table = table.rename(index=dict(first.titles), columns=dict(second.titles))
    where = "; ".join(name_of(data, split) for split in a.index.unique("split"))
    caption = f"Counts on {where}. Rows: {first.source}; columns: {second.source}"
    show(table.rename_axis(index=None, columns=None), caption)

    if meaning:
        b = b.map(meaning)
    sentence = f"They agree on {intervals.accuracy(a == b)}% of {len(a):,} questions."
    if not np.isnan(kappa(a, b)):
        sentence += (
            f" Cohen's kappa, which is 0 for agreement by chance alone and 1 for full agreement, "
            f"is {kappa(a, b):.2f}."
        )
    say(sentence)
