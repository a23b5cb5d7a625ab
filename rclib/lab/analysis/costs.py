"""How quickly systems answer, beside how well."""

import time
from collections.abc import Mapping
from contextlib import suppress
from functools import cache

import numpy as np
import pandas as pd

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis import intervals
from rclib.lab.runs.provenance import hardware
from rclib.lab.runs.run import Run
from rclib.lab.systems.cascade import Cascade
from rclib.lab.systems.pretrained.hub import NoModel

LONG_ENOUGH = 0.25  # seconds


def questions_per_second(run: Run, corpus: Corpus) -> float:
    """With the system loaded, on questions that share no passage and of which nothing is cached, parses included."""
    firsts = np.random.default_rng(0).permutation(np.unique(corpus.passages, return_index=True)[1])
    system = run.system
    getattr(getattr(system, "parser", None), "identity", None)  # finds its model, which may be in the cache
    for size in (1, 16, 64, 256):  # the first loads whatever is loaded on first use
        with machine.empty_cache():
            fresh, started = corpus_of(corpus.take(firsts[:size])), time.perf_counter()
            system.scores(fresh)
            seconds = time.perf_counter() - started
        if size > 1 and (seconds >= LONG_ENOUGH or size >= len(firsts)):
            break
    return len(fresh) / seconds


def cost_table(runs: Mapping[str, Run], corpus: Corpus) -> pd.DataFrame:
    """Each run's accuracy with its interval, and its speed on this machine now.

    A blend's time is its members', with a cascade's language model counted for the questions that reach it.
    A run that is only predictions, or whose language model is not at hand, is left out.
    """
    lines = {}
    seconds = cache(lambda run: 1 / questions_per_second(run, corpus))
    for name, run in runs.items():
        if run.can_answer:
            with suppress(NoModel):
                shares = dict.fromkeys(run.members or [run], 1.0)
                if isinstance(system := run.system, Cascade):
                    shares |= {part: system.passed_on(corpus).mean() for part in shares if part in system.slow}
                speed = 1 / sum(seconds(part) * share for part, share in shares.items())
                score = intervals.accuracy(run.correct(corpus))
                lines[name] = (*score, speed, run.id, hardware(), False, run.warning)
    columns = ["value", "low", "high", "questions_per_second", "run", "hardware", "recorded", "warning"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns).rename_axis("system")
