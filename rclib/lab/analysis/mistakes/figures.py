"""The figures and examples of the error analysis."""

import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.axes import Axes

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis.plots import dots, show_html

MARKERS = "osD^vPX"


def style(i: int) -> dict[str, str]:
    """The colour and marker of the i-th series, so that a system looks the same in every figure."""
    return {"marker": MARKERS[i % len(MARKERS)], "color": f"C{i}"}


def grouped_dots(ax: Axes, table: pd.DataFrame, series: Sequence[str]) -> None:
    """`dots` for several series side by side. The table's index has two levels: the series, and the row."""
    rows, step = table.index.unique(1), min(0.2, 0.8 / len(series))
    for i, name in enumerate(series):
        if name in table.index:
            dots(
                ax,
                table.loc[name].reindex(rows),
                name,
                step * (i - (len(series) - 1) / 2),
                ms=4.5,
                **style(i),
            )


def legend(ax: Axes, columns: int = 2) -> None:
    """Below the figure, where it covers nothing."""
    handles, labels = ax.get_legend_handles_labels()
    ax.figure.legend(
        handles,
        [textwrap.fill(label, 90 // columns) for label in labels],
        loc="outside lower center",
        ncols=columns,
    )


def show_examples(data: Dataset, make: Callable[[], Any]) -> None:
    """Show the HTML or the widget that `make` returns, unless the data has no text to show."""
    shown = (
        make()
        if data.has_text
        else "<p>Examples are left out, as the shipped results have no news text.</p>"
    )
    (show_html if isinstance(shown, str) else display)(shown)
