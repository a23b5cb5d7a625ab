"""The figures of the error analysis. A system has the same colour in all of them."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from rclib.lab.analysis.mistakes.breakdowns import by_measure
from rclib.lab.analysis.mistakes.probes import FULL
from rclib.lab.analysis.plots import PUBLISHED, dots, figure

MARKERS = "osD^vPX"


def plot_measures(measures: pd.DataFrame, correct: pd.DataFrame, data: str) -> None:
    """A panel for each column of `measures`."""
    title = f"Accuracy by {' and by '.join(measures)}, with 95% intervals"
    axes = figure(title, data, columns=measures.shape[1], height=4, sharex=True, squeeze=False)[0]
    for ax, (name, values) in zip(axes, measures.items(), strict=True):
        _dots_by_system(ax, by_measure(values, correct), list(correct))
        ax.set(xlabel="accuracy (%)", ylabel=name)
    _legend(axes[0])


def plot_probes(results: pd.DataFrame, data: str) -> None:
    ax = figure("What each probe costs, with paired 95% intervals", data, height=4.4)
    ax.axvline(0, color="black", linewidth=0.8)
    _dots_by_system(ax, results.drop(FULL, level="probe"), list(results.index.unique("system")))
    ax.set(xlabel="change in accuracy from the full passage (points)", ylabel="probe")
    _legend(ax)


def plot_calibration(groups: pd.DataFrame, systems: Sequence[str], data: str) -> None:
    """`systems` are all of those in the other figures, which fixes the colours."""
    ax = figure("Confidence against accuracy, with 95% intervals", data, height=4)
    ax.plot([0, 100], [0, 100], color=PUBLISHED, linestyle=":", label="perfect calibration")
    for system, own in groups.groupby("system", sort=False):
        spread = [(own.value - own.low).clip(lower=0), (own.high - own.value).clip(lower=0)]
        ax.errorbar(own.confidence, own.value, spread, label=system, elinewidth=0.7, **_look(systems.index(system)))
    ax.set(xlabel="probability of the chosen entity (%)", ylabel="accuracy (%)")
    _legend(ax)


def _dots_by_system(ax: Axes, table: pd.DataFrame, systems: Sequence[str]) -> None:
    rows, step = table.index.unique(1), min(0.18, 0.8 / len(systems))
    for system, own in table.groupby("system", sort=False):
        i = systems.index(system)
        shift = step * (i - (len(systems) - 1) / 2)
        dots(ax, own.droplevel("system").reindex(rows), system, shift, markersize=4.5, **_look(i))


def _look(i: int) -> dict[str, Any]:
    colours = sns.color_palette()
    return {"marker": MARKERS[i % len(MARKERS)], "color": colours[i % len(colours)]}


def _legend(ax: Axes) -> None:
    ax.figure.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
