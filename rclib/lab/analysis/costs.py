"""How quickly a system answers. Notebook 07 sets that beside how well."""

import time

import numpy as np

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.ingest.prepare import corpus_of
from rclib.lab.runs.run import Run
from rclib.lab.systems.pretrained.hub import NoModel

LONG_ENOUGH = 0.25  # seconds


def seconds_per_question(run: Run, corpus: Corpus) -> float:
    """With the system loaded, on questions that share no passage and of which nothing is cached, parses included.

    It is NaN for a run that is only predictions, or whose language model is not at hand.
    """
    if not run.can_answer:
        return np.nan
    firsts = np.random.default_rng(0).permutation(np.unique(corpus.passages, return_index=True)[1])
    try:
        system = run.system
        getattr(getattr(system, "parser", None), "identity", None)  # finds its model, which may be in the cache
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
