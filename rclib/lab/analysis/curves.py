"""Accuracy against the length of training, and against the size of the training set."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import seaborn as sns

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import tables
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.mistakes.figures import data_line, legend
from rclib.lab.analysis.plots import figure, say, show
from rclib.lab.analysis.rows import SHIPPED, Row, comparable


def by_epoch(rows: Mapping[str, Row], title: str, data: Dataset) -> pd.DataFrame:
    """Draw the learning curves of some named readers, and return them as one table."""
    histories = []
    for name, row in rows.items():
        label = name + SHIPPED if row.is_shipped else name
        if len(row.runs) == 1:
            label += ", one seed"
        for run in row.runs:
            histories.append(run.history.assign(name=name, label=label, shipped=row.is_shipped))
    if not histories:
        say(f"{title}: not run.")
        return pd.DataFrame()
    curves = pd.concat(histories, ignore_index=True)
    if any(len(row.runs) > 1 for row in rows.values()):
        title += " (bands: s.d. over seeds)"
    ax = figure(title, data.label_of("dev"))
    sns.lineplot(curves, x="epoch", y="dev_accuracy", hue="label", errorbar="sd", marker=".", ax=ax)
    ax.set(ylabel="dev accuracy (%)")
    ax.get_legend().remove()
    legend(ax, columns=3)
    return curves.drop(columns="label").set_index("name")


def by_size(rows: Mapping[str, Sequence[Row]], data: Dataset) -> pd.DataFrame:
    """Show each kind of system's accuracy at each size of training set, and return the table.

    A curve is of one recipe. So it is wholly shipped, unless two sizes have been run here.
    """
    lines = []
    for kind, of_kind in rows.items():
        own = [row for row in of_kind if row.runs and not row.is_shipped]
        own_sizes = {row.runs[0].record.train_questions for row in own}
        for row in own if len(own_sizes) > 1 else comparable(*of_kind):
            for score in tables.long_table([row], data).itertuples():
                line = {"system": kind, "questions": row.runs[0].record.train_questions}
                line |= {"accuracy": score.value, "low": score.low, "high": score.high}
                line |= {"split": score.split, "runs": score.runs, "shipped": score.shipped}
                lines.append(line | {"title": row.title})
    columns = ["system", "questions", "accuracy", "low", "high", "split", "runs", "shipped"]
    sizes = pd.DataFrame(lines, columns=[*columns, "title"]).dropna()
    sizes = sizes.drop_duplicates(["split", "system", "questions"])
    sizes = sizes.sort_values(["system", "questions"])
    if len(sizes):
        _show_sizes(sizes, data)
    return sizes[columns]


def _show_sizes(sizes: pd.DataFrame, data: Dataset) -> None:
    table: dict[str, dict[str, str]] = {}
    for line in sizes.itertuples():
        about = {"training questions": f"{line.questions:,}", "runs": str(line.runs)}
        cells = table.setdefault(line.title, about)
        cells[tables.name_of(data, line.split)] = f"{Estimate(line.accuracy, line.low, line.high)}"
    caption = "Accuracy in % [95% interval], by the size of the training set"
    show(pd.DataFrame.from_dict(table, orient="index"), caption)

    title = "Accuracy against the size of the training set (bands: 95% intervals)"
    ax = figure(title, data_line(data))
    for kind, curve in sizes[sizes.split == data.headline].groupby("system"):
        label = f"{kind}{SHIPPED}" if curve.shipped.any() else kind
        ax.plot(curve.questions, curve.accuracy, "o-", label=label)
        ax.fill_between(curve.questions, curve.low, curve.high, alpha=0.2)
    ax.set(xscale="log", xlabel="training questions", ylabel="accuracy (%)")
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.minorticks_off()
    legend(ax)


def crossing(rising: pd.Series, flat: pd.Series) -> float | None:
    """The size at which one curve of accuracy by size last passes another.

    Both are straight between their points on a log scale, and level beyond them.
    """
    if rising.empty or flat.empty:
        return None
    in_range = flat.loc[rising.index.min() : rising.index.max()]
    log_sizes = np.log(rising.index.union(in_range.index))
    of_rising = np.interp(log_sizes, np.log(rising.index), rising)
    of_flat = np.interp(log_sizes, np.log(flat.index), flat)
    lead = of_rising - of_flat
    if lead[-1] <= 0 or lead.min() > 0:
        return None
    last_behind = np.flatnonzero(lead <= 0)[-1]
    segment = slice(last_behind, last_behind + 2)
    return float(np.exp(np.interp(0, lead[segment], log_sizes[segment])))
