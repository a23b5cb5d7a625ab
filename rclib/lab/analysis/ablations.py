"""What changing a system does to its accuracy, as the notebooks show it."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from rclib.features import TEMPLATES
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import published, tables
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.mistakes.figures import grouped_dots, legend
from rclib.lab.analysis.plots import PUBLISHED, figure, say, show
from rclib.lab.analysis.rows import (
    SHIPPED,
    Row,
    as_shipped,
    chapter_row,
    comparable,
    difference,
    exact_row,
    own_or_shipped,
    row_of,
)
from rclib.lab.runs.study import Study
from rclib.lab.systems.variants import ABLATIONS
from rclib.util import user_code

Pairs = Mapping[str, tuple[Row, Row]]  # by name: a changed system, and its base
READER = "stanford_reader"
COLUMNS = ["runs", "accuracy", "value", "low", "high", "n", "warning", "shipped"]


def finding(a: Row, b: Row, data: Dataset) -> str:
    """A sentence that compares a with b, on the last split that a scores."""
    scores = tables.long_table([a], data)
    last = scores[scores.split != "wide"].iloc[-1]
    corpus = data.splits[last.split]
    where = tables.name_of(data, last.split) + tables.coverage(last.n, corpus)
    sentences = [f"On {where}, {a.title} scores {last.value:.1f}%."]
    if gain := difference(a, b, corpus):
        sentences.append(f"Against {b.title}, that is {gain:+.1f} points: {gain.reading}.")
    return " ".join([*sentences, tables.warning_of([a, b])]).strip()


def feature_pairs(study: Study, kind: str) -> Pairs:
    """The classifier `without` each feature, or with `only` that one, against the whole of it."""
    features = (*TEMPLATES, *study.spec("classifier").parts)
    whole = chapter_row(study, "classifier", features=features)
    pairs = {}
    for name in map(user_code.short, features):
        find = chapter_row if name in TEMPLATES else exact_row  # a user's feature is not shipped
        pairs[name] = (find(study, "classifier", f"{kind}_{name}"), whole)
    if kind == "without":
        for runs in study.extras():  # a classifier with one more feature, which the user wrote
            run = runs[0]
            if run.record.system == "classifier" and run.settings.features[:-1] == features:
                pairs[user_code.short(run.settings.features[-1])] = (whole, row_of(run))
    return pairs


def of_the_reader(study: Study) -> list[str]:
    """The reader's ablations, but for those that this data set's recipe has already made."""
    unchanged = study.spec(READER, "control").choices
    return [name for name in ABLATIONS if study.spec(READER, name).choices != unchanged]


def with_several_seeds(study: Study) -> list[Row]:
    """The ablations to pool the variance between seeds over. With none, the reader stands in."""
    rows = [chapter_row(study, READER, name) for name in ABLATIONS]
    own = [row for row in rows if len(row.runs) > 1 and not row.is_shipped]
    shipped = [row for row in map(as_shipped, rows) if len(row.runs) > 1]
    return (own or [exact_row(study, READER)]) + shipped


def trained_longer(study: Study, variant: str) -> Row:
    """An ablation's runs with twice the control's epochs."""

    def find(each: Study) -> Row:
        epochs = 2 * each.spec(READER, "control").settings.epochs
        return exact_row(each, READER, variant, epochs=epochs)

    return own_or_shipped(study, find)


def measure(pairs: Pairs, data: Dataset, *like: Row) -> pd.DataFrame:
    """For each split and pair: the changed system's accuracy, and its `difference` from the base.

    A pair that has not been run has a line with no figures.
    """
    measured = {}
    for name, pair in pairs.items():
        changed, base = comparable(*pair)
        measured[name] = _measure_pair(changed, base, data, like)
    lines = {}
    for split in data.reported:
        for name in pairs:
            lines[split, name] = measured[name][split]
    return pd.DataFrame(list(lines.values()), pd.Index(lines), COLUMNS)


def _measure_pair(
    changed: Row, base: Row, data: Dataset, like: tuple[Row, ...]
) -> dict[str, dict[str, Any]]:
    about = {"runs": 0, "n": 0, "warning": tables.warning_of([changed, base]), "shipped": False}
    if changed.is_shipped and changed.runs == base.runs:  # the shipped recipe has made this change
        return dict.fromkeys(data.reported, about)
    about |= {"runs": len(changed.runs), "shipped": changed.is_shipped}
    lines = dict.fromkeys(data.reported, about)
    for score in tables.long_table([changed], data).itertuples():
        corpus = changed.questions(data).splits[score.split]
        if not all(run.stored(corpus) for run in base.runs):
            continue
        if change := difference(changed, base, corpus, *like):
            n = (changed.scored(corpus) & base.scored(corpus)).sum()
            lines[score.split] = about | {"accuracy": score.value, "n": n} | change._asdict()
    return lines


def table_3_of_the_paper(data: Dataset) -> pd.Series | None:
    """The published change from removing each template, if it belongs beside this data's."""
    if published.beside(data) not in published.TABLE_1:
        return None
    return pd.Series(published.TABLE_3) - published.accuracy("classifier", "cnn", "dev")


def _that_ran(changes: pd.DataFrame) -> pd.DataFrame:
    """The lines of `measure` that have figures. Shipped ones say so in their names."""
    ran = changes.dropna(subset="value")
    names = []
    for (split, name), is_shipped in ran.shipped.items():
        names.append((split, name + SHIPPED if is_shipped else name))
    return ran.set_axis(pd.MultiIndex.from_tuples(names, names=[None, None]))


def show_changes(changes: pd.DataFrame, title: str, data: Dataset) -> None:
    """`measure`'s table as text, with a column for each split."""
    ran = _that_ran(changes)
    if ran.empty:
        say(f"{title}: not run.")
        return
    seeds = {}
    columns: dict[str, dict[str, str]] = {}
    for line in ran.itertuples():
        split, name = line.Index
        change = Estimate(line.value, line.low, line.high)
        text = f"{line.accuracy:.1f} ({change:+.1f}){tables.coverage(line.n, data.splits[split])}"
        columns.setdefault(tables.name_of(data, split), {})[name] = text
        seeds[name] = str(line.runs)
    caption = f"{title}: accuracy in % (change in points [95% interval])"
    show(pd.DataFrame({"runs": seeds} | columns), caption)

    notes = [tables.note(data), *ran.warning.unique()]
    has_figures = changes.value.notna().groupby(level=1, sort=False).any()
    if not has_figures.all():
        notes.append(f"Not run: {', '.join(has_figures.index[~has_figures])}.")
    if any(notes):
        say(" ".join(filter(None, notes)))


def report(
    base: Row, changes: pd.DataFrame, what: str, data: Dataset, paper: pd.Series | None = None
) -> None:
    """Show the changes that `measure` found, the score of their base, and their picture."""
    title = f"{base.title.removesuffix(SHIPPED)}, {what}"
    show_changes(changes, title, data)
    ran = _that_ran(changes)
    if ran.empty:
        return
    bases = [as_shipped(base) if is_shipped else base for is_shipped in ran.shipped.unique()]
    unchanged = tables.score_table(bases, data).filter(like="Ours")
    show(unchanged, "Unchanged: accuracy in % [95% interval]")

    ran = ran.rename(index=lambda split: tables.name_of(data, split), level=0)
    names = ran.index.unique(1)
    ax = figure(title, data.label, height=2.2 + 0.45 * len(names))
    grouped_dots(ax, ran, ran.index.unique(0))
    if paper is not None:
        theirs = paper.reindex(names.str.removesuffix(SHIPPED))
        label = "paper, official CNN dev"
        ax.plot(theirs, range(len(names)), "*", color=PUBLISHED, markersize=10, label=label)
    ax.axvline(0, color="black", linewidth=1)
    ax.set(xlabel="change in accuracy (points), with 95% interval")
    legend(ax)


def say_what_is_clear(changes: pd.DataFrame, what: str, split: str, data: Dataset) -> None:
    """List the changes on one split whose intervals leave out zero, if any has been run."""
    ran = _that_ran(changes)
    if split not in ran.index.unique(0):
        return
    clear = ran.loc[split].query("high < 0 or low > 0").value.sort_values()
    listed = ", ".join(f"{name} {value:+.2f}" for name, value in clear.items())
    verdict = f"the clear changes are, in points: {listed}" if listed else "no change is clear"
    say(f"{what}: on {tables.name_of(data, split)}, {verdict}.")
