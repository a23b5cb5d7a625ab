"""One system against a baseline: their paired differences, and the questions won and lost."""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd

from rclib.ingest.datasets import Dataset
from rclib.ingest.sources import downloads
from rclib.lab.analysis import evidence, tables
from rclib.lab.analysis.comparison import rows_of
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.mistakes import breakdowns, rules
from rclib.lab.analysis.mistakes.figures import grouped_dots, legend, show_note
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.analysis.passages import passage_html
from rclib.lab.analysis.plots import figure, say, show, show_html
from rclib.lab.analysis.rows import (
    Row,
    difference,
    exact_row,
    papers_row,
    row_of,
    row_of_spec,
    with_distinct_titles,
    without_repeats,
)
from rclib.lab.runs.study import Study
from rclib.lab.systems.variants import is_variant, owner
from rclib.util.errors import RclibError

READER = "stanford_reader"
ALWAYS_SHOWN = ("exclusive_frequency", "word_distance", "classifier", READER)
DIFFERENCES = [
    *("category", "labels", "split", "n", "accuracy", "baseline_accuracy"),
    *("value", "low", "high"),
]
CHANGED = ["id", "split", "position", "outcome", "rule_category", "answer", "choice"]


def choose(study: Study) -> tuple[Row, Row, list[Row]]:
    """The rows that `system` and `baseline_system` name, and all the rows that chapter 6 shows.

    Left unnamed, they are the reader and the classifier, or else the best that have been run.
    """
    settings = study.settings
    names = {}
    if settings.system != READER:
        names["system"] = settings.system
    if settings.baseline_system:
        names["baseline"] = settings.baseline_system
    named = {role: _named_row(study, name) for role, name in names.items()}

    usual = {name: exact_row(study, name) for name in ALWAYS_SHOWN}
    others = [papers_row(study), *(row_of(*runs) for runs in study.extras())]
    own = [row for row in (*usual.values(), *others) if row.runs and not row.is_shipped]
    by_run = {row.runs[0]: row for row in without_repeats(own)}
    by_run |= {row.runs[0]: row for row in named.values()}  # a named row may have further seeds
    rows = with_distinct_titles(by_run.values())
    by_run = dict(zip(by_run, rows, strict=True))

    first_seeds = {row.title: row.runs[0] for row in rows}
    best_first = [first_seeds[title] for title in breakdowns.ranked(first_seeds, study.data)]
    chosen = {role: row.runs[0] for role, row in named.items()}
    for role, default in (("system", READER), ("baseline", "classifier")):
        if role not in chosen:
            candidates = [*usual[default].runs[:1], *best_first]
            chosen[role] = next(run for run in candidates if run not in chosen.values())
    return by_run[chosen["system"]], by_run[chosen["baseline"]], rows


def _named_row(study: Study, name: str) -> Row:
    (row,) = rows_of(study, [name], {})
    if is_variant(name, study.settings.features):
        return row_of_spec(study.spec(owner(name), name), row.runs)
    return row


def differences(
    system: Row, baseline: Row, label_sets: Sequence[Labels], study: Study
) -> pd.DataFrame:
    """A line for each set of labels, category and split, on the questions that both score."""
    data = study.data
    like = []  # as in `compare`, the reader's seeds stand in for those that a reader lacks
    if any(row.is_reader and len(row.runs) == 1 for row in (system, baseline)):
        like.append(exact_row(study, READER))
    lines = []
    for labels in label_sets:
        groups = {title: [category] for category, title in labels.titles.items()}
        groups["All"] = list(labels.titles)
        for title, categories in groups.items():
            sets = evidence.in_categories(labels, categories, data)
            for _, split, mask, _ in evidence.answered(sets, system, baseline):
                corpus = data.splits[split]
                gain = difference(system, baseline, corpus, *like, within=mask)
                assert gain is not None
                ours = 100 * system.correct(corpus)[mask].mean()
                theirs = 100 * baseline.correct(corpus)[mask].mean()
                lines.append([title, labels.source, split, mask.sum(), ours, theirs, *gain])
    table = pd.DataFrame(lines, columns=DIFFERENCES).set_index("category")
    warning = tables.warning_of([system, baseline])
    return table.assign(system=system.title, baseline=baseline.title, warning=warning)


def show_differences(table: pd.DataFrame, system: Row, baseline: Row, data: Dataset) -> None:
    """For each set of labels, a table and a figure of `differences`."""
    if table.empty:
        say(f"{system.title} and {baseline.title} have no scored question in common.")
        return
    title = f"{system.title} less {baseline.title}"
    for source, part in table.groupby("labels", sort=False):
        part = part.assign(where=[tables.name_of(data, split) for split in part.split])
        places = list(part["where"].unique())
        cells: dict[str, dict[str, str]] = {}
        for line in part.itertuples():
            gain = Estimate(line.value, line.low, line.high)
            cells.setdefault(line.Index, {})[line.where] = f"{gain:+.1f} (n = {line.n:,})"
        caption = f"{title}, in points [paired 95% interval], by {source} category"
        show(pd.DataFrame.from_dict(cells, orient="index"), caption)

        about = f"{'; '.join(places)}. {tables.note(data, [system, baseline])}"
        ax = figure(f"{title}, by {source} category", about, height=4)
        grouped_dots(ax, part.set_index(["where", part.index]), places)
        ax.axvline(0, color="black", linewidth=1)
        ax.set(xlabel="difference in accuracy (points), with paired 95% interval")
        legend(ax)


def summary(table: pd.DataFrame, data: Dataset) -> str:
    """The whole difference on the largest test split, and the categories where it is clear."""
    ruled = table[table["labels"] == "rule-labelled"]
    if ruled.empty:
        return "The system and the baseline have no scored question in common."
    if (ruled.split != "dev").any():
        ruled = ruled[ruled.split != "dev"]
    ruled = ruled[ruled.split == ruled.split.iloc[ruled.n.argmax()]]
    whole = ruled.loc["All"]
    gain = Estimate(whole.value, whole.low, whole.high)
    sentences = [
        f"On {tables.name_of(data, whole.split)} (n = {whole.n:,}), {whole.system} scores "
        f"{whole.accuracy:.1f}%, and {whole.baseline} {whole.baseline_accuracy:.1f}%. "
        f"That is {gain:+.1f} points: {gain.reading}."
    ]
    categories = ruled.drop("All")
    for side, is_clear in (("ahead", categories.low > 0), ("behind", categories.high < 0)):
        if is_clear.any():
            listed = "; ".join(categories.index[is_clear]).lower()
            sentences.append(f"By rule-labelled category, it is clearly {side} on: {listed}.")
    return " ".join(sentences)


def wins_and_losses(system: Row, baseline: Row, ruled: Labels, data: Dataset) -> pd.DataFrame:
    """The questions that just one of the two gets right. Each is taken with its first seed."""
    ours = system.runs[0]
    theirs = baseline.runs[0]
    parts = []
    for _, split, mask, _ in evidence.answered(evidence.splits(data), system, baseline):
        corpus = data.splits[split]
        part = pd.DataFrame({"id": corpus.ids, "split": split, "position": range(len(corpus))})
        part["outcome"] = np.where(ours.correct(corpus), "won", "lost")
        part["rule_category"] = ruled.categories[split].to_numpy()
        part["answer"] = corpus.markers(corpus.answers)
        part["choice"] = breakdowns.choices(ours, corpus)
        part["baseline_choice"] = breakdowns.choices(theirs, corpus)
        parts.append(part[mask & (ours.correct(corpus) != theirs.correct(corpus))])
    table = pd.concat(parts) if parts else pd.DataFrame(columns=[*CHANGED, "baseline_choice"])
    return table.set_index("id").assign(system=system.title, baseline=baseline.title)


def show_counts(changed: pd.DataFrame, system: Row, baseline: Row, data: Dataset) -> None:
    """How many questions of each split are won, and how many lost."""
    if changed.empty:
        say("There is no question that just one of the two gets right.")
        return
    counts = changed.groupby("split", sort=False).outcome.value_counts().unstack(fill_value=0)
    counts = counts.reindex(columns=["won", "lost"], fill_value=0)
    counts = counts.rename(index=lambda split: tables.name_of(data, split))
    caption = f"Questions that {system.title} wins and loses against {baseline.title}, one run each"
    show(counts.rename_axis(index=None, columns=None), caption)
    show_note(data, [system, baseline])


def show_examples(changed: pd.DataFrame, study: Study, size: int, seed: int = 0) -> None:
    """Some questions that were won and some that were lost, drawn at random."""
    if changed.empty:
        return
    with_text = _data_with_text(study)
    readable = changed[changed.split.isin(with_text.splits if with_text else [])]
    if with_text is None or readable.empty:
        drawn = changed.sample(frac=1, random_state=seed).groupby("outcome").head(size)
        columns = ["split", "outcome", "rule_category", "answer", "choice", "baseline_choice"]
        show(drawn.sort_values("outcome")[columns].rename_axis(None), "Some of them, by id")
        say("To read them, first fetch the stories: rclib export reference --out questions")
        return

    drawn = readable.sample(frac=1, random_state=seed).groupby("outcome").head(size)
    for line in drawn.sort_values("outcome", ascending=False).itertuples():
        where = tables.name_of(study.data, line.split)
        category = rules.TITLES[line.rule_category].lower()
        say(f"{line.outcome.capitalize()}, on {where} (rule-labelled: {category})", bold=True)
        question = rules.excerpt(with_text.splits[line.split], line.position)
        choices = {line.system: line.choice, line.baseline: line.baseline_choice}
        show_html(passage_html(question, choices=choices, names=True))


def _data_with_text(study: Study) -> Dataset | None:
    """A study's questions with their text, if that needs no download."""
    if study.data.has_text:
        return study.data
    if study.settings.data_path or downloads.available("cnn_stories"):
        with suppress(RclibError):  # the stories at hand may be only some of them
            return study.data_with_text
    return None
