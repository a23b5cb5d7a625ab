"""Figures, tables and examples that several chapters show."""

import textwrap
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import pandas as pd
from IPython.display import display
from matplotlib.axes import Axes

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import tables
from rclib.lab.analysis.plots import dots, say, show, show_html
from rclib.lab.analysis.rows import Row, ShippedQuestions
from rclib.lab.runs.result import Result

MARKERS = "osD^vPX"


def style(i: int) -> dict[str, str]:
    """The colour and marker of the i-th series, so that a system looks the same in every figure."""
    return {"marker": MARKERS[i % len(MARKERS)], "color": f"C{i}"}


def grouped_dots(ax: Axes, table: pd.DataFrame, series: Sequence[str]) -> None:
    """`dots` for several series side by side. The table's index is (series, row)."""
    rows = table.index.unique(1)
    step = min(0.2, 0.8 / len(series))
    middle = (len(series) - 1) / 2
    for i, name in enumerate(series):
        if name in table.index:
            shift = step * (i - middle)
            dots(ax, table.loc[name].reindex(rows), name, shift, markersize=4.5, **style(i))


def legend(ax: Axes, columns: int = 2) -> None:
    """Below the figure, where it covers nothing."""
    handles, labels = ax.get_legend_handles_labels()
    wrapped = [textwrap.fill(label, 90 // columns) for label in labels]
    ax.figure.legend(handles, wrapped, loc="outside lower center", ncols=columns)


def data_line(data: Dataset, shown: Iterable[Result | Row] = ()) -> str:
    """What a figure on the headline split says under its title."""
    return f"{tables.name_of(data, data.headline)}. {tables.note(data, shown)}".strip()


def show_note(data: Dataset, shown: Iterable[Result | Row] = ()) -> None:
    """Under a table, its `tables.note`."""
    if note := tables.note(data, shown):
        say(note)


def show_scores(rows: Sequence[Row], data: Dataset, caption: str) -> None:
    """`tables.score_table`, with what must be known about its rows said beneath it."""
    show(tables.score_table(rows, data, with_warnings=False), caption)
    show_note(data, rows)
    for row in rows:
        if row.runs and row.runs[0].notes:
            say(f"{row.title}: {' '.join(row.runs[0].notes)}")
    if any(row.is_shipped for row in rows):
        say(
            "A shipped row has not been run here. It comes from rclib's shipped predictions, with "
            "the recipes of cnn_full, and is scored on the questions that were rebuilt for those."
        )


def show_examples(data: Dataset, make: Callable[[], Any]) -> None:
    """Show the HTML or the widget that `make` returns, unless the data has no text to show."""
    if isinstance(data, ShippedQuestions):
        say("The shipped predictions come without the text, so there is nothing to read here.")
        return
    if not data.has_text:
        say(
            "This needs the text, which the shipped results lack. In the first cell, set "
            'dataset = "cnn_quick" for real news, or "demo" for generated text.'
        )
        return
    shown = make()
    if isinstance(shown, str):
        show_html(shown)
    else:
        display(shown)
