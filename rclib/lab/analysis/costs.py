"""How quickly a system answers. Notebook 07 sets that beside how well."""

import time
from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.rows import row_of
from rclib.lab.analysis.tables import long_table
from rclib.lab.runs.provenance import hardware
from rclib.lab.runs.result import Result
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.util import machine

LONG_ENOUGH = 0.25  # seconds


def seconds_per_question(run: Result, corpus: Corpus) -> float:
    """With the system loaded, on questions that share no passage, and with nothing cached.

    It is NaN for a run that is only predictions, or whose language model is not at hand.
    """
    if not run.can_answer:
        return np.nan
    _, first_of_passage = np.unique(corpus.passages, return_index=True)
    order = np.random.default_rng(0).permutation(first_of_passage)
    try:
        system = run.system
        parser = getattr(system, "parser", None)
        getattr(parser, "identity", None)  # finds its model, which may be in the cache
        for size in (1, 16, 64, 256):  # the first loads whatever is loaded on first use
            with machine.empty_cache():
                fresh = corpus_of(corpus.take(order[:size]))
                started = time.perf_counter()
                system.scores(fresh)
                seconds = time.perf_counter() - started
            if size > 1 and (seconds >= LONG_ENOUGH or size >= len(order)):
                break
    except NoModel:
        return np.nan
    return seconds / len(fresh)


def table(runs: Mapping[str, Result], data: Dataset, recorded: pd.DataFrame) -> pd.DataFrame:
    """Each run's accuracy and speed on the headline split. One that cannot be timed is left out.

    If `recorded`, an earlier such table, has rows, the speeds of single systems are taken from it.
    """
    corpus = data.splits[data.headline]
    known = {}
    for line in recorded.itertuples():
        known[line.run.rpartition("-")[0]] = 1 / line.questions_per_second

    @cache
    def seconds(run: Result) -> float:
        return known.get(run.name, np.nan) if known else seconds_per_question(run, corpus)

    def total_seconds(run: Result) -> float:
        total = 0.0
        for part in run.members or [run]:
            share = 1.0  # of the questions that reach it
            if run.name == "best" and part.name == "masked_lm":
                share = run.system.passed_on(corpus).mean()
            total += share * seconds(part)
        return total

    scores = long_table([row_of(run) for run in runs.values()], data)
    found = scores.loc[scores.split == data.headline, ["value", "low", "high"]]
    found["questions_per_second"] = [1 / total_seconds(run) for run in runs.values()]
    found["run"] = [run.id for run in runs.values()]
    found["hardware"] = recorded.hardware.iloc[0] if known else hardware()
    found["recorded"] = bool(known)
    found["warning"] = [run.warning for run in runs.values()]
    return found.dropna(subset="questions_per_second")
