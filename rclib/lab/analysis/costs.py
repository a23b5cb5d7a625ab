"""How quickly a system answers. Notebook 07 sets that beside how well."""

import time
from collections.abc import Mapping
from functools import cache

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.intervals import accuracy
from rclib.lab.runs.provenance import hardware
from rclib.lab.runs.result import Result
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.util import machine

LONG_ENOUGH = 0.25  # seconds


def seconds_per_question(run: Result, corpus: Corpus) -> float:
    """With the system loaded, on questions that share no passage and of which nothing is cached, parses included.

    It is NaN for a run that is only predictions, or whose language model is not at hand.
    """
    if not run.can_answer:
        return np.nan
    firsts = np.random.default_rng(0).permutation(np.unique(corpus.passages, return_index=True)[1])
    try:
        system = run.system
        getattr(
            getattr(system, "parser", None), "identity", None
        )  # finds its model, which may be in the cache
        for size in (1, 16, 64, 256):  # the first loads whatever is loaded on first use
            with machine.empty_cache():
                fresh, started = corpus_of(corpus.take(firsts[:size])), time.perf_counter()
                system.scores(fresh)
                seconds = time.perf_counter() - started
            if size > 1 and (seconds >= LONG_ENOUGH or size >= len(firsts)):
                break
    except NoModel:
        return np.nan
    return seconds / len(fresh)


def table(runs: Mapping[str, Result], corpus: Corpus, recorded: pd.DataFrame) -> pd.DataFrame:
    """Each run's accuracy and speed. One that cannot be timed is left out.

    If `recorded`, an earlier such table, has rows, nothing is timed: the speeds of single systems are taken from it.
    """
    known = {
        line.run.rpartition("-")[0]: 1 / line.questions_per_second for line in recorded.itertuples()
    }
    seconds = cache(
        lambda run: known.get(run.name, np.nan) if known else seconds_per_question(run, corpus)
    )
    timed_on, lines = recorded.hardware.iloc[0] if known else hardware(), {}
    for name, run in runs.items():
        total = 0.0
        for part in run.members or [run]:
            is_backup = (run.name, part.name) == ("best", "masked_lm")
            total += seconds(part) * (run.system.passed_on(corpus).mean() if is_backup else 1)
        lines[name] = (
            *accuracy(run.correct(corpus)),
            1 / total,
            run.id,
            timed_on,
            bool(known),
            run.warning,
        )
    columns = [
        "value",
        "low",
        "high",
        "questions_per_second",
        "run",
        "hardware",
        "recorded",
        "warning",
    ]
    return pd.DataFrame(lines.values(), pd.Index(lines, name="system"), columns).dropna(
        subset="questions_per_second"
    )
