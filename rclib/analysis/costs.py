"""How quickly systems answer, beside how well."""

import time
from collections.abc import Mapping
from itertools import cycle

import numpy as np
import pandas as pd
import seaborn as sns

from rclib import machine
from rclib.analysis import intervals
from rclib.analysis.plots import PUBLISHED, figure
from rclib.data.corpus import Corpus
from rclib.data.prepare import corpus_of
from rclib.experiments.runs import Run

LONG_ENOUGH = 0.25  # seconds
FEWEST, MOST = 16, 256  # questions


def questions_per_second(run: Run, corpus: Corpus) -> float:
    """With the system loaded, on questions that share no passage and of which nothing is cached, parses included."""
    firsts = np.random.default_rng(0).permutation(np.unique(corpus.passages, return_index=True)[1])
    system = run.system
    getattr(getattr(system, "parser", None), "identity", None)  # finds its model, which may be in the cache
    for size in (1, FEWEST, 4 * FEWEST, MOST):  # the first loads whatever is loaded on first use
        with machine.empty_cache():
            fresh, started = corpus_of(corpus.take(firsts[:size])), time.perf_counter()
            system.scores(fresh)
            seconds = time.perf_counter() - started
        if size > 1 and (seconds >= LONG_ENOUGH or size >= len(firsts)):
            break
    return len(fresh) / seconds


def cost_table(runs: Mapping[str, Run], corpus: Corpus) -> pd.DataFrame:
    """Each run's accuracy with its interval, and its speed on this machine now. A blend's time is its members'."""
    seconds: dict[Run, float] = {}
    lines = {}
    for name, run in runs.items():
        parts = run.members or [run]
        seconds |= {part: 1 / questions_per_second(part, corpus) for part in parts if part not in seconds}
        speed = 1 / sum(seconds[part] for part in parts)
        lines[name] = (*intervals.accuracy(run.correct(corpus)), speed)
    columns = ["value", "low", "high", "questions_per_second"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns).rename_axis("system")


def plot_costs(table: pd.DataFrame, data: str, ceiling: float) -> None:
    ax = figure("Accuracy against cost, with 95% intervals", data, height=4.8)
    ax.axhline(ceiling, color=PUBLISHED, linestyle="--", label="The paper's ceiling (official CNN)")
    colours = cycle([*sns.color_palette()[:6], "#56b4e9", "#666666", "black"])  # the palette's others are too pale
    for (name, row), colour, marker in zip(table.iterrows(), colours, cycle("osD^vPXso"), strict=False):
        spread = [[max(0, row.value - row.low)], [max(0, row.high - row.value)]]
        ax.errorbar(1000 / row.questions_per_second, row.value, spread, fmt=marker, color=colour, capsize=3, label=name)
    ax.set(xscale="log", xlabel="milliseconds to answer a question", ylabel="accuracy (%)")
    ax.xaxis.set_major_formatter(lambda value, _: f"{value:g}")
    ax.xaxis.set_minor_formatter("")
    ax.figure.legend(loc="outside lower center", ncols=3)
