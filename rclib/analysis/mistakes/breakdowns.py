"""Which questions each system gets right: by category, by size, against the other systems and by its confidence."""

from collections.abc import Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from rclib.analysis import intervals
from rclib.analysis.mistakes.categories import published_table
from rclib.analysis.mistakes.labels import Labels, by_question
from rclib.analysis.recipes import command
from rclib.data.corpus import Corpus
from rclib.data.datasets import Dataset
from rclib.runs.store import Run
from rclib.runs.study import Study
from rclib.systems.table import title

BASELINES = ("exclusive_frequency", "word_distance")


def find_runs(study: Study) -> tuple[dict[str, Run], list[str]]:
    """Two baselines and whichever of the classifier and the reader have been run, by title; commands for the rest."""
    learned = {system: study.find(system, train=False) for system in ("classifier", study.settings.system)}
    runs = [*map(study.run, BASELINES), *filter(None, learned.values())]
    return {title(run.name): run for run in runs}, [
        command(study, system) for system, run in learned.items() if not run
    ]


def uniform_sample(corpus: Corpus, size: int, seed: int = 0) -> np.ndarray:
    """The positions of up to `size` questions, in random order. A larger sample begins with the smaller one."""
    return np.random.default_rng(seed).permutation(len(corpus))[:size]


def outcomes(runs: Mapping[str, Run], data: Dataset) -> pd.DataFrame:
    """Whether each system gets each scored question right."""
    splits = data.scored.items()
    return pd.DataFrame({name: by_question({s: run.correct(c) for s, c in splits}) for name, run in runs.items()})


def category_counts(labels: Labels, correct: pd.DataFrame) -> pd.DataFrame:
    """For each category and for all: its questions, and how many of them each system gets right."""
    right = correct.loc[labels.categories.index]
    right.insert(0, "questions", True)
    counts = right.groupby(labels.categories).sum().reindex(list(labels.titles), fill_value=0)
    counts.loc["All"] = counts.sum()
    return counts.rename(index=dict(labels.titles)).rename_axis("category")


def by_category(labels: Labels, correct: pd.DataFrame, beside_paper: bool = False) -> pd.DataFrame:
    """The paper's Tables 5 and 6 in one: each category's share, and the accuracies on it with 95% intervals."""
    counts = category_counts(labels, correct).rename_axis(None)
    sizes = counts.pop("questions")
    table = pd.DataFrame({"questions": sizes, "share (%)": 100 * sizes / len(labels)})
    for system, right in counts.items():
        pairs = zip(right, sizes, strict=True)
        table[system] = [f"{intervals.wilson(100 * k / n, n):.0f}" if n else "" for k, n in pairs]
    if not beside_paper:
        return table
    return pd.concat({"Ours": table, "Published: 100 official CNN dev questions": published_table()}, axis=1)


def by_measure(values: pd.Series, correct: pd.DataFrame, groups: int = 4) -> pd.DataFrame:
    """Each system's accuracy in ranges of a whole-number measure, as near equal in size as ties allow."""
    edges = np.unique(np.quantile(values, np.arange(1, groups) / groups, method="lower"))
    lines = []
    for _, within in values.groupby(np.searchsorted(edges, values)):
        span = "–".join(f"{end:,}" for end in sorted({within.min(), within.max()}))
        for system, right in correct.loc[within.index].items():
            lines.append((system, f"{span} (n = {len(right):,})", *intervals.accuracy(right.to_numpy())))
    return pd.DataFrame(lines, columns=["system", "range", "value", "low", "high"]).set_index(["system", "range"])


def pairs(runs: Mapping[str, Run], corpus: Corpus) -> pd.DataFrame:
    """For each two systems, in % of the questions: who is right, and how often they choose alike."""
    choices, lines = {name: corpus.best(run.scores(corpus)) for name, run in runs.items()}, {}
    for first, second in combinations(choices, 2):
        a, b = choices[first] == corpus.answers, choices[second] == corpus.answers
        cases = (a & b, a & ~b, ~a & b, ~a & ~b, choices[first] == choices[second])
        lines[f"{first} / {second}"] = [100 * case.mean() for case in cases]
    columns = ["both right", "first only", "second only", "neither", "same choice"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns)


def calibration(runs: Mapping[str, Run], corpus: Corpus, groups: int = 10) -> pd.DataFrame:
    """Questions in groups of equal size, from the least to the most confident: mean confidence, and accuracy."""
    lines = []
    for system, run in runs.items():
        ordered = run.predictions(corpus).sort_values("probability", kind="stable")
        for part in np.array_split(np.arange(len(corpus)), np.clip(len(corpus) // 20, 1, groups)):
            group = ordered.iloc[part]
            accuracy = intervals.accuracy(group["correct"].to_numpy())
            lines.append((system, len(part), 100 * group["probability"].mean(), *accuracy))
    return pd.DataFrame(lines, columns=["system", "n", "confidence", "value", "low", "high"]).set_index("system")


def calibration_summary(groups: pd.DataFrame) -> pd.DataFrame:
    """The expected calibration error is the mean gap between a group's confidence and its accuracy."""
    gap = (groups.confidence - groups.value).abs()
    table = pd.DataFrame({"confidence": groups.confidence, "accuracy": groups.value, "calibration error": gap})
    totals = table.mul(groups.n, axis=0).groupby("system", sort=False).sum()
    return totals.div(groups.n.groupby("system", sort=False).sum(), axis=0)


def question_table(runs: Mapping[str, Run], data: Dataset, rules: Labels) -> pd.DataFrame:
    """A row for each question of the headline split: its text, its rule-made category and each system's choice."""
    corpus = data.splits[data.headline]
    store = corpus.store
    table = {
        "split": data.headline,
        "question": [" ".join(store.tokens(*store.question_starts[row : row + 2])) for row in corpus.rows],
        "answer": corpus.markers(corpus.answers),
        "rule_category": rules.within(data.headline).categories.to_numpy(),
        **{run.name: corpus.markers(corpus.best(run.scores(corpus))) for run in runs.values()},
    }
    return pd.DataFrame(table, index=pd.Index(corpus.ids, name="filename"))
