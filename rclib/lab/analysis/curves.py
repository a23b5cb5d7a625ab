"""Accuracy against the length of training, and against the size of the training set."""

from collections.abc import Mapping, Sequence

import pandas as pd
import seaborn as sns

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis.mistakes.figures import legend
from rclib.lab.analysis.plots import figure, say, show
from rclib.lab.analysis.rows import Row


def by_epoch(rows: Mapping[str, Row], title: str, data: Dataset) -> pd.DataFrame:
    """Draw the learning curves of some named readers, and return them as one table."""
    found = [run.history.assign(name=name) for name, row in rows.items() for run in row.runs]
    if not found:
        say("These have not been run.")
        return pd.DataFrame()
    curves, ax = (
        pd.concat(found, ignore_index=True),
        figure(f"{title} (bands: s.d. over seeds)", data.label_of("dev")),
    )
    sns.lineplot(curves, x="epoch", y="dev_accuracy", hue="name", errorbar="sd", marker=".", ax=ax)
    ax.set(ylabel="dev accuracy (%)")
    ax.get_legend().remove()
    legend(ax, columns=3)
    return curves.set_index("name")


def by_size(rows: Mapping[str, Sequence[Row]], data: Dataset) -> pd.DataFrame:
    """Show the accuracy of each kind of system at each size of training set, and return it for every split."""
    lines = [
        (
            kind,
            row.runs[0].record.train_questions,
            *row.accuracy(part),
            split,
            row.title,
            row.accuracy(part),
        )
        for kind in rows
        for row in rows[kind]
        for split, part in row.parts(data).items()
    ]
    sizes = pd.DataFrame(
        lines,
        columns=["system", "questions", "accuracy", "low", "high", "split", "run", "estimate"],
    )
    sizes = (
        sizes.dropna()
        .drop_duplicates(["split", "system", "questions"])
        .sort_values(["system", "questions"])
    )
    if len(sizes):
        table = {
            "training questions": {line.run: f"{line.questions:,}" for line in sizes.itertuples()}
        }
        for split, part in sizes.groupby("split", sort=False):
            table[data.label_of(split)] = {
                line.run: f"{line.estimate}" for line in part.itertuples()
            }
        show(pd.DataFrame(table), "Accuracy in % [95% interval], by the size of the training set")
        ax = figure(
            "Accuracy against the size of the training set (bands: 95% intervals)",
            data.label_of(data.headline),
        )
        for kind, line in sizes[sizes.split == data.headline].groupby("system"):
            ax.plot(line.questions, line.accuracy, "o-", label=kind)
            ax.fill_between(line.questions, line.low, line.high, alpha=0.2)
        ax.set(xscale="log", xlabel="training questions", ylabel="accuracy (%)")
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.minorticks_off()
        ax.legend()
    return sizes.drop(columns=["run", "estimate"])
