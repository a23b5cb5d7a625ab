"""Walks from one reader to another, a change at a time. `systems/variants.py` has their steps."""

from collections.abc import Mapping
from itertools import pairwise

import pandas as pd

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import ablations, tables
from rclib.lab.analysis.plots import OURS, dots, figure
from rclib.lab.analysis.rows import SHIPPED, Row, chapter_row, comparable
from rclib.lab.runs.study import Study


def rows_of(study: Study, steps: Mapping[str, str]) -> dict[str, Row]:
    """By its label, the row of each step's variant. All are the study's own, or all are shipped."""
    rows = comparable(*(chapter_row(study, "stanford_reader", variant) for variant in steps))
    return dict(zip(steps.values(), rows, strict=True))


def changes(rows: Mapping[str, Row], data: Dataset) -> pd.DataFrame:
    """What each step changes, as in `ablations.measure`. Seeds' variance is pooled over them."""
    pairs = {after: (rows[after], rows[before]) for before, after in pairwise(rows)}
    return ablations.measure(pairs, data, *rows.values())


def on_split(
    rows: Mapping[str, Row], measured: pd.DataFrame, data: Dataset, split: str
) -> pd.DataFrame:
    """A line for each step that has been run: its accuracy, and the change that was `measured`."""
    lines = {}
    for step, row in rows.items():
        scores = tables.long_table([row], data).query("split == @split")
        if scores.empty:
            continue
        line = dict(scores.iloc[0][["split", "n", "value", "low", "high"]])
        line |= {"runs": len(row.runs), "shipped": row.is_shipped}
        if (split, step) in measured.index:
            change = measured.loc[split, step]
            line |= {"change": change.value, "change_low": change.low, "change_high": change.high}
        lines[step] = line
    columns = ["split", "n", "runs", "shipped", "value", "low", "high"]
    columns += ["change", "change_low", "change_high"]
    return pd.DataFrame(lines.values(), pd.Index(lines, name="step"), columns)


def draw(walk: pd.DataFrame, title: str, data: Dataset) -> None:
    """A table of `on_split` as a path, with each step's change beside its dot."""
    if walk.empty:
        return
    first = walk.iloc[0]
    where = tables.name_of(data, first.split)
    ax = figure(title, where + SHIPPED if first.shipped else where)
    dots(ax, walk, color=OURS, linestyle="-")
    for height, step in enumerate(walk.itertuples()):
        label = f"{step.value:.1f}"
        if pd.notna(step.change):
            label += f" ({step.change:+.1f})"
        ax.annotate(label, (step.high, height), (6, 0), textcoords="offset points", va="center")
    ax.margins(x=0.2)
    ax.set(xlabel="accuracy in %, with 95% interval (and the step's change)")
