"""How quickly systems answer, beside how well."""

import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis import intervals
from rclib.lab.analysis.plots import OURS, PUBLISHED, figure
from rclib.lab.runs.provenance import hardware
from rclib.lab.runs.store import Run
from rclib.lab.systems.cascade import Cascade
from rclib.lab.systems.pretrained.hub import NoModel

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


def cost_table(runs: Mapping[str, Run], corpus: Corpus, recorded: pd.DataFrame | None = None) -> pd.DataFrame:
    """Each run's accuracy with its interval, and its speed on this machine now.

    A blend's time is its members', with a cascade's language model counted for the questions that reach it.
    A run that is only predictions, or whose language model is not at hand, cannot be timed. If `recorded`, an earlier
    table, has a run that is only predictions, all its speeds stand, so that they are of one machine. A run that
    is neither timed nor recorded is left out.
    """
    known = {} if recorded is None else {row.run: row for row in recorded.itertuples()}
    is_needed = any(run.id in known and not run.can_answer for run in runs.values())
    seconds: dict[Run, float] = {}
    lines = {}
    for name, run in runs.items():
        score, parts = intervals.accuracy(run.correct(corpus)), run.members or [run]
        if is_needed and (row := known.get(run.id)):
            lines[name] = (*score, row.questions_per_second, run.id, row.hardware, True)
        elif run.can_answer:
            with suppress(NoModel):
                seconds |= {part: 1 / questions_per_second(part, corpus) for part in parts if part not in seconds}
                shares = dict.fromkeys(parts, 1.0)
                if isinstance(system := run.system, Cascade):
                    shares |= {part: system.passed_on(corpus).mean() for part in parts if part in system.slow}
                total = sum(seconds[part] * share for part, share in shares.items())
                lines[name] = (*score, 1 / total, run.id, hardware(), False)
    columns = ["value", "low", "high", "questions_per_second", "run", "hardware", "recorded"]
    return pd.DataFrame.from_dict(lines, orient="index", columns=columns).rename_axis("system")


def plot_costs(table: pd.DataFrame, data: str, ceiling: float | None) -> None:
    ax = figure("Accuracy against cost: one run of each system, with 95% intervals", data, height=4.8)
    times, spread = 1000 / table.questions_per_second, [table.value - table.low, table.high - table.value]
    if ceiling:
        ax.axhline(ceiling, color=PUBLISHED, linestyle="--", label="the paper's ceiling, for official CNN", zorder=1)
    ax.errorbar(
        times, table.value, [side.clip(lower=0) for side in spread], fmt="o", color=OURS, capsize=3, label="ours"
    )
    ax.set(xscale="log", xlabel="milliseconds to answer a question", ylabel="accuracy (%)")
    ax.set_xlim(times.min() / 3, times.max() * 8)
    ax.xaxis.set_major_formatter(lambda value, _: f"{value:,g}")
    ax.xaxis.set_minor_formatter("")
    ax.figure.legend(loc="outside lower center", ncols=2)
    _name_points(ax, table.assign(x=times), ceiling)


def _name_points(ax: Axes, points: pd.DataFrame, line: float | None) -> None:
    """Put each name beside its point, within the axes, where it covers fewest of the points, names and line."""
    ax.figure.canvas.draw()
    taken = [Bbox(ax.transData.transform([(p.x, p.low), (p.x, p.high)])).padded(4) for p in points.itertuples()]
    if line:
        taken.append(Bbox(ax.transData.transform([(x, line) for x in ax.get_xlim()])).padded(2))

    def cost(label: Any) -> tuple[bool, int]:
        box = label.get_window_extent()
        return box.x0 < ax.bbox.x0 or box.x1 > ax.bbox.x1, box.count_overlaps(taken)

    for name, (x, y) in points[["x", "value"]].iloc[::-1].iterrows():
        style: dict[str, Any] = {"textcoords": "offset points", "va": "center", "fontsize": 9}
        style["bbox"] = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}  # where no place is free
        places = [(side, rise) for rise in (0, -10, 10, -20, 20) for side in (7, -7)]
        tries = [ax.annotate(name, (x, y), place, ha="left" if place[0] > 0 else "right", **style) for place in places]
        best = min(tries, key=cost)
        for label in tries:
            label.set_visible(label is best)
        taken.append(best.get_window_extent())
