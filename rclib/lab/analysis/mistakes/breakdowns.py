"""Which questions each system gets right: by category, by size, against the other systems and by its confidence."""

from collections.abc import Iterable, Mapping
from itertools import combinations

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes.categories import published_table
from rclib.lab.analysis.mistakes.labels import Labels, by_question
from rclib.lab.analysis.recipes import command
from rclib.lab.runs.store import Run
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import PAPER

BASELINES = ("exclusive_frequency", "word_distance")


def find_runs(study: Study) -> tuple[dict[str, Run], list[str]]:
    """Two baselines, the classifier and the reader if they have been run, and the user's own; commands for the rest."""
    learned = {system: study.fill(system, train=False) for system in ("classifier", study.settings.system)}
    missing = [command(study, system) for system, run in learned.items() if not run and "train" in study.data.splits]
    return by_title(study, [*map(study.run, BASELINES), *filter(None, learned.values()), *study.extras()]), missing


def by_title(study: Study, runs: Iterable[Run]) -> dict[str, Run]:
    """Runs by what tables call them. One seed among several says so, as the bare name is for their mean."""
    titled: dict[str, Run] = {}
    for run in dict.fromkeys(runs):
        name = run.title
        if run.name in PAPER and sum(map(bool, study.seeds(run.name, train=False).values())) > 1:
            name += f", seed {run.settings.seed}"
        titled[f"{name} ({run.name})" if name in titled else name] = run
    return titled


def covering(runs: Mapping[str, Run], *corpora: Corpus) -> dict[str, Run]:
    """The runs that have an answer for every question of some corpora."""
    return {name: run for name, run in runs.items() if all(map(run.covers, corpora))}


def choosing_split(data: Dataset) -> str:
    """Where the best of several systems is chosen."""
    return "dev" if "dev" in data.splits else data.headline


def leader(runs: Mapping[str, Run], data: Dataset) -> str:
    """Of the runs that cover the headline split, the one that is best on `choosing_split`."""
    corpus = data.splits[choosing_split(data)]
    rivals = covering(runs, corpus, data.splits[data.headline])
    return max(rivals, key=lambda name: rivals[name].accuracy(corpus))


def choices(run: Run, corpus: Corpus) -> np.ndarray:
    """The marker that a run gives for each question, or "" where it gives none."""
    return run.predictions(corpus)["prediction"].to_numpy(object)


def right_candidates(corpus: Corpus) -> np.ndarray:
    """For every candidate of every question, laid out as scores are, whether it is a right answer."""
    right, last = np.zeros(corpus.offsets[-1], bool), corpus.candidate_counts - 1
    for number in range(last.max() + 1):
        choices = np.minimum(number, last)
        right[corpus.offsets[:-1] + choices] = corpus.right(choices)
    return right


def chance(corpus: Corpus) -> np.ndarray:
    """For each question, how likely a random guess is to be right."""
    return np.add.reduceat(right_candidates(corpus), corpus.offsets[:-1], dtype=int) / corpus.candidate_counts


def answer_ranks(corpus: Corpus, scores: np.ndarray) -> np.ndarray:
    """Where each question's best right answer comes among its candidates, from 1."""
    starts = corpus.offsets[:-1]
    best = np.maximum.reduceat(np.where(right_candidates(corpus), scores, -np.inf), starts)
    return 1 + np.add.reduceat(scores > corpus.spread(best), starts, dtype=int)


def uniform_sample(corpus: Corpus, size: int, seed: int = 0) -> np.ndarray:
    """The positions of up to `size` questions, in random order. A larger sample begins with the smaller one."""
    return np.random.default_rng(seed).permutation(len(corpus))[:size]


def outcomes(runs: Mapping[str, Run], data: Dataset) -> pd.DataFrame:
    """Whether each system gets each scored question right. On a split that a run does not cover, nothing."""
    index = by_question({split: corpus.rows for split, corpus in data.scored.items()}).index
    known = {name: {s: run.correct(c) for s, c in data.scored.items() if run.covers(c)} for name, run in runs.items()}
    return pd.DataFrame({name: by_question(own).reindex(index) for name, own in known.items() if own}, index)


def answered(correct: pd.DataFrame) -> pd.DataFrame:
    """Of some `outcomes`, those of the systems that answer all the questions."""
    return correct.dropna(axis=1).astype(bool)


def category_counts(labels: Labels, correct: pd.DataFrame) -> pd.DataFrame:
    """For each category and for all: its questions, and how many of them each system gets right."""
    right = answered(correct.loc[labels.categories.index])
    right.insert(0, "questions", True)
    counts = right.groupby(labels.categories).sum().reindex(list(labels.titles), fill_value=0)
    counts.loc["All"] = counts.sum()
    return counts.rename(index=dict(labels.titles)).rename_axis("category")


def by_category(labels: Labels, correct: pd.DataFrame, beside_paper: bool = False) -> pd.DataFrame:
    """The paper's Tables 5 and 6 in one: each category's share, and the accuracies on it with 95% intervals."""
    table = _rates(category_counts(labels, correct).rename_axis(None), len(labels))
    table.loc["All", "share (%)"] = "100"
    if not beside_paper:
        return table
    return pd.concat({"Ours": table, "Published: 100 official CNN dev questions": published_table()}, axis=1)


def _rates(counts: pd.DataFrame, total: int) -> pd.DataFrame:
    """Counts of questions and of right answers, as shares of a total and as accuracies."""

    def rate(k: int, n: int) -> str:
        return f"{intervals.wilson(100 * (k / n), n):.0f}" if n else "–"

    sizes = counts["questions"]
    table = pd.DataFrame({"questions": sizes, "share (%)": [rate(n, total) for n in sizes]})
    for system in counts.columns[1:]:
        table[system] = list(map(rate, counts[system], sizes))
    return table


def unanswerable_counts(readings: pd.DataFrame, correct: pd.DataFrame) -> pd.DataFrame:
    """For each column of `labels.readings`, and each side of it: the questions, and how many each system gets right."""
    right = answered(correct.loc[readings.index])
    right.insert(0, "questions", True)
    sides = {"unanswerable": readings, "the rest": ~readings}
    lines = {(side, way): right[chosen].sum() for side, ways in sides.items() for way, chosen in ways.items()}
    return pd.DataFrame(lines).T.rename_axis(["called", "by"])


def by_reading(counts: pd.DataFrame) -> pd.DataFrame:
    """`unanswerable_counts` as shares and accuracies, with 95% intervals."""
    return _rates(counts, int(counts["questions"].groupby("by").sum().iloc[0])).rename_axis([None, None])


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
    chosen, lines = {name: choices(run, corpus) for name, run in runs.items()}, {}
    for first, second in combinations(chosen, 2):
        a, b = runs[first].correct(corpus), runs[second].correct(corpus)
        cases = (a & b, a & ~b, ~a & b, ~a & ~b, (chosen[first] == chosen[second]) & (chosen[first] != ""))
        lines[f"{first} / {second}"] = [100 * case.mean() for case in cases]
    columns = ["both right", "first only", "second only", "neither", "same choice"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns)


def with_confidence(runs: Mapping[str, Run], corpus: Corpus) -> dict[str, Run]:
    """The runs whose scores are meant as probabilities."""
    tables = {name: run.predictions(corpus) for name, run in runs.items() if run.name not in BASELINES}
    return {name: runs[name] for name, own in tables.items() if (own.probability[own.prediction != ""] < 1).any()}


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
        **{run.name: choices(run, corpus) for run in covering(runs, corpus).values()},
    }
    return pd.DataFrame(table, index=pd.Index(corpus.ids, name="filename"))
