"""Categories joined to a data set's questions, and how far two sets of them agree."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes.categories import AUTHORS_LABELS, MODEL_LABELS, TITLES, UNANSWERABLE
from rclib.lab.analysis.mistakes.label_files import SUFFIXES, is_blank, label_of, read_rows
from rclib.lab.runs.study import Study


@dataclass(frozen=True, eq=False)
class Labels:
    """A category for some scored questions. Here and in every table of questions, the index is (split, position)."""

    source: str  # who or what chose the categories
    categories: pd.Series
    titles: Mapping[str, str] = field(default_factory=lambda: TITLES)  # every category, in order
    note: str = ""  # what became of the rows of a file

    def __len__(self) -> int:
        return len(self.categories)

    def within(self, *splits: str) -> "Labels":
        return replace(self, categories=self.categories[self.categories.index.isin(splits, level="split")])

    @property
    def unanswerable(self) -> pd.Series:
        """For each question, whether it is in one of the two categories that the paper takes for unanswerable."""
        return self.categories.isin(UNANSWERABLE)

    def origin(self, data: Dataset) -> dict[str, str]:
        """The same as `caption`, as columns for a saved table."""
        return {"labels": self.source, "data": "; ".join(map(data.label_of, self.categories.index.unique("split")))}

    def caption(self, data: Dataset) -> str:
        """Which questions these are, and where their categories came from."""
        splits = self.categories.index.unique("split")
        return f"{'; '.join(map(data.label_of, splits))} (n = {len(self):,}; {self.source})"


def by_question(columns: Mapping[str, np.ndarray]) -> pd.Series:
    """One array for each split, as one series."""
    return pd.concat({split: pd.Series(values) for split, values in columns.items()}, names=["split", "position"])


def file_labels(path: Path, data: Dataset, source: str | None = None) -> Labels:
    """A file's labels, joined by name to every scored split. Of questions that share a name, the headline's counts."""
    ids = by_question({split: corpus.ids for split, corpus in reversed(data.scored.items())})
    rows = read_rows(path, set(ids))
    named, corpora = ids[ids.isin({id for id, _ in rows})], data.scored
    given = pd.Series([label_of(corpora[split][i], rows) for split, i in named.index], named.index, dtype=object)
    fitting = named[given.notna()]
    unsure = fitting.isin({id for id, hashed in rows if not hashed}) & fitting.duplicated()
    found = given[given.notna()][~unsure]
    source = source or f"labels in {path.name}"
    note = f"Of the {len(rows):,} {source}, {len(found):,} name a question scored here."
    if shared := fitting[unsure].nunique():
        note += f" {shared:,} name several, and go to the first, looking in {', then '.join(reversed(data.scored))}."
    if moved := len(set(named) - set(fitting)):
        note += f" {moved:,} are left out, as their ids now belong to other questions: has `split_seed` changed?"
    return Labels(source, found, note=note)


def authors_labels(data: Dataset) -> Labels:
    """Those of the paper's 100 labels whose questions are at hand."""
    return file_labels(AUTHORS_LABELS, data, "labels by the paper's authors")


def model_labels(data: Dataset) -> list[Labels]:
    """The two readings by a model, on those of their 100 questions that are scored. The first is the one to use."""
    sources = ("model-labelled", "model-labelled, second reading")
    return [file_labels(path, data, source) for path, source in zip(MODEL_LABELS, sources, strict=True)]


def known_labels(data: Dataset) -> Labels:
    """The categories that came with the questions of the headline split or, if it has none, of one before it."""
    given = {split: corpus.store.table["category"].to_numpy()[corpus.rows] for split, corpus in data.scored.items()}
    split = next((split for split in reversed(given) if (given[split] != "").any()), data.headline)
    known, generated = by_question({split: given[split]}), data.origin == "demo" and split != "eval"
    return Labels("known by construction" if generated else "categories given with the data", known[known != ""])


def widget_file(study: Study) -> Path:
    """The file that `labels` names, if it is of a kind that can be saved to."""
    named = Path(study.settings.labels or "")
    return named if named.suffix.lower() in SUFFIXES else study.folder / "labels.csv"


def own_labels(study: Study) -> list[Labels]:
    """The files that `labels` and `other_labels` name, and the widget's. That one may have yet to be started."""
    widget, (first, other) = widget_file(study), (study.settings.labels, study.settings.other_labels)
    named = [Path(path) for path in (first, other) if path]
    started = [] if widget in named or is_blank(widget) else [widget]
    paths = [*named, *started] if first else [*started, *named]
    alike, found = len({path.name for path in paths}) < len(paths), []
    for path in paths:
        source = f"labels in {f'{path.parent.name}/' * alike}{path.name}"
        if path == widget and is_blank(path):
            note = f"There are no {source} yet, as the file is new. The cell for labelling saves to it."
            found.append(Labels(source, by_question({study.data.headline: np.array([], object)}), note=note))
        else:
            found.append(file_labels(path, study.data, source))
    return found


def readings(first: Labels, second: Labels) -> pd.DataFrame:
    """Which questions are unanswerable, by four ways of counting two readings."""
    a, b = first.unanswerable.align(second.unanswerable, join="inner")
    return pd.DataFrame({"first reading": a, "second reading": b, "both readings": a & b, "either reading": a | b})


@dataclass(frozen=True, eq=False)
class Agreement:
    """Two sets of labels, on the questions that both have. `meaning` turns the second's categories into the first's."""

    first: Labels
    second: Labels
    meaning: Mapping[str, str] = field(default_factory=dict)

    @property
    def pairs(self) -> pd.DataFrame:
        return pd.concat({"first": self.first.categories, "second": self.second.categories}, axis=1, join="inner")

    def __len__(self) -> int:
        return len(self.pairs)

    @property
    def common(self) -> Labels:
        return Labels(f"rows: {self.first.source}; columns: {self.second.source}", self.pairs["first"])

    @property
    def table(self) -> pd.DataFrame:
        """How many questions got each pair of categories."""
        pairs, rows, columns = self.pairs, dict(self.first.titles), dict(self.second.titles)
        counts = pd.crosstab(pairs["first"], pairs["second"]).reindex(list(rows), columns=list(columns), fill_value=0)
        return counts.rename(index=rows, columns=columns).rename_axis(index=None, columns=None)

    @property
    def share(self) -> intervals.Estimate:
        a, b = self._comparable()
        return intervals.accuracy((a == b).to_numpy())

    @property
    def kappa(self) -> float | None:
        """Cohen's kappa, which is undefined if both give every question one and the same category."""
        a, b = self._comparable()
        chance = float((a.value_counts(normalize=True) * b.value_counts(normalize=True)).sum())
        return (self.share.value / 100 - chance) / (1 - chance) if chance < 1 else None

    def __str__(self) -> str:
        if not len(self):
            return "They have no question in common."
        kappa = "undefined" if self.kappa is None else f"{self.kappa:.2f}"
        return f"They agree on {self.share}% of {len(self):,} questions; Cohen's kappa is {kappa}."

    def _comparable(self) -> tuple[pd.Series, pd.Series]:
        pairs = self.pairs
        return pairs["first"], pairs["second"].map(lambda category: self.meaning.get(category, category))
