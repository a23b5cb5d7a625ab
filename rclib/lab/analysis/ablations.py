"""What changing a system does to its accuracy, as the notebooks show it."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from rclib.features import TEMPLATES
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.mistakes.figures import grouped_dots, legend
from rclib.lab.analysis.plots import PUBLISHED, figure, plain, say, show
from rclib.lab.analysis.rows import Row, difference, exact_row, row_of
from rclib.lab.analysis.tables import NOT_RUN, coverage, score_table, warning_of
from rclib.lab.runs.study import Study
from rclib.util import user_code


def finding(a: Row, b: Row, data: Dataset) -> str:
    """A sentence that compares a with b, on the last split that a scores."""
    split, part = [(split, part) for split, part in a.parts(data).items() if split != "wide"][-1]
    gain, where = (
        difference(a, b, part),
        data.label_of(split) + coverage(len(part), data.splits[split]),
    )
    against = f"Against {b.title}, that is {gain:+.1f} points: {gain.reading}." if gain else ""
    return f"On {where}, {a.title} scores {a.accuracy(part).value:.1f}%. {against} {warning_of([a, b])}"


def feature_pairs(study: Study, kind: str) -> dict[str, tuple[Row, Row]]:
    """The classifier `without` each feature, or with `only` that one, against the whole classifier."""
    features = (*TEMPLATES, *study.spec("classifier").parts)
    whole = exact_row(study, "classifier", features=features)
    pairs = {
        name: (exact_row(study, "classifier", f"{kind}_{name}"), whole)
        for name in map(user_code.short, features)
    }
    for run, *_ in study.extras():  # a classifier with one more feature, which the user wrote
        if (
            kind == "without"
            and run.record.system == "classifier"
            and run.settings.features[:-1] == features
        ):
            pairs[user_code.short(run.settings.features[-1])] = (whole, row_of(run))
    return pairs


def measure(pairs: Mapping[str, tuple[Row, Row]], data: Dataset, *like: Row) -> pd.DataFrame:
    """For each split, and each named pair of a changed system and its base: the accuracy, and the `difference`."""
    lines = {}
    for split, corpus in data.reported.items():
        for name, (changed, base) in pairs.items():
            figures: tuple[float, ...] = (np.nan, np.nan, np.nan, np.nan, 0)
            if split in changed.parts(data) and split in base.parts(data):
                change = difference(changed, base, corpus, *like) or [np.nan] * 3
                figures = (
                    changed.accuracy(corpus).value,
                    *change,
                    (changed.scored(corpus) & base.scored(corpus)).sum(),
                )
            lines[split, name] = (len(changed.runs), *figures, warning_of([changed, base]))
    return pd.DataFrame(
        lines.values(),
        pd.Index(lines),
        ["runs", "accuracy", "value", "low", "high", "n", "warning"],
    )


def report(
    base: Row, changes: pd.DataFrame, what: str, data: Dataset, paper: pd.Series | None = None
) -> None:
    """Show the base's score, the changes that `measure` found, their picture, and which of them are clear."""
    title = f"{base.title} {what}"
    show(score_table([base], data).filter(like="Ours"), "Unchanged: accuracy in % [95% interval]")
    show(readable(changes, data), f"{title}: accuracy in % (change in points [95% interval])")
    if len(ran := changes.dropna(subset="value").rename(index=data.label_of, level=0)):
        ax = figure(title, data.label, height=2.2 + 0.45 * len(names := ran.index.unique(1)))
        grouped_dots(ax, ran, ran.index.unique(0))
        if paper is not None:
            ax.plot(
                paper.reindex(names),
                range(len(names)),
                "*",
                color=PUBLISHED,
                ms=10,
                label="paper, official CNN dev",
            )
        ax.axvline(0, color="black", linewidth=1)
        ax.set(xlabel="change in accuracy (points), with 95% interval")
        legend(ax)
    for where, part in ran.groupby(level=0, sort=False):
        clear = part.loc[where].query("high < 0 or low > 0").value.sort_values()
        listed = ", ".join(f"{name} ({value:+.1f})" for name, value in clear.items())
        say(
            plain(
                f"On {where}, the clear changes are: {listed}."
                if listed
                else f"On {where}, no change is clear."
            )
        )


def readable(table: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    """`measure`'s table as text, with a column for each split."""
    cells: dict[str, dict[str, str]] = {}
    for (split, name), _, accuracy, value, low, high, n, warning in table.itertuples():
        text = f"{accuracy:.1f} ({Estimate(value, low, high):+.1f}){coverage(n, data.splits[split])} {warning}"
        cells.setdefault(data.label_of(split), {})[name] = text.strip() if n else NOT_RUN
    return pd.DataFrame(cells)
