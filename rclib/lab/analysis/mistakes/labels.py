"""Categories joined to a data set's questions."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis.mistakes.categories import (
    AUTHORS_LABELS,
    MODEL_LABELS,
    TITLES,
    UNANSWERABLE,
)
from rclib.lab.analysis.mistakes.chat_labels import label_with_chat as label_with_chat
from rclib.lab.analysis.mistakes.label_files import (
    DELIMITERS,
    is_blank,
    is_model_labelled,
    label_of,
    read_rows,
)
from rclib.lab.analysis.tables import name_of
from rclib.lab.runs.study import Study


@dataclass(frozen=True, eq=False)
class Labels:
    """A category for some scored questions, indexed by (split, position)."""

    source: str  # who or what chose the categories
    categories: pd.Series
    titles: Mapping[str, str] = field(default_factory=lambda: TITLES)  # every category, in order
    note: str = ""  # what became of the rows of a file

    def __len__(self) -> int:
        return len(self.categories)

    def within(self, *splits: str) -> "Labels":
        is_within = self.categories.index.isin(splits, level="split")
        return replace(self, categories=self.categories[is_within])

    @property
    def splits(self) -> list[str]:
        return list(self.categories.index.unique("split"))

    @property
    def unanswerable(self) -> pd.Series:
        """For each question, whether the paper takes its category for unanswerable."""
        return self.categories.isin(UNANSWERABLE)

    @property
    def groups(self) -> pd.DataFrame:
        """A mask of the questions for each category, and one for all."""
        masks = {title: self.categories == category for category, title in self.titles.items()}
        return pd.DataFrame(masks).assign(All=True).rename_axis(columns="category")

    def origin(self, data: Dataset) -> dict[str, str]:
        """For a saved table: where the categories came from, and which questions they are of."""
        return {"labels": self.source, "data": "; ".join(map(data.label_of, self.splits))}

    def caption(self, data: Dataset) -> str:
        names = "; ".join(name_of(data, split) for split in self.splits)
        if self.splits == ["eval"] and len(self) == len(data.splits["eval"]):  # its name has its n
            return f"{names} ({self.source})"
        return f"{names} (n = {len(self):,}; {self.source})"


def by_question(columns: Mapping[str, np.ndarray]) -> pd.Series:
    """One array for each split, as one series."""
    series = {split: pd.Series(values) for split, values in columns.items()}
    return pd.concat(series, names=["split", "position"])


def file_labels(path: Path, data: Dataset, source: str) -> Labels:
    """A file's labels, joined by id to the scored splits.

    An id with no hash goes to the last split that has it.
    """
    last_first = dict(reversed(data.scored.items()))
    ids = by_question({split: corpus.ids for split, corpus in last_first.items()})
    places = by_question({split: corpus.places for split, corpus in last_first.items()})
    rows = read_rows(path, set(ids))
    if not data.has_text:  # so no hash can match
        rows = {(id, ""): category for (id, _), category in rows.items()}

    listed = {id for id, _ in rows}
    named = ids[ids.isin(listed) | places.isin(listed)]
    categories = [label_of(data.splits[split][i], rows) for split, i in named.index]
    given = pd.Series(categories, named.index, dtype=object).dropna()

    matched = named.loc[given.index]
    without_hash = {id for id, hashed in rows if not hashed}
    is_repeat = matched.isin(without_hash) & matched.duplicated()
    found = given[~is_repeat]
    note = f"Of the {len(rows):,} rows ({source}), {len(found):,} name a question scored here."
    return Labels(source, found, note=note)


def authors_labels(data: Dataset) -> Labels:
    return file_labels(AUTHORS_LABELS, data, "labels by the paper's authors")


def model_labels(data: Dataset) -> Labels:
    return file_labels(MODEL_LABELS, data, "model-labelled")


def blind_answers() -> pd.DataFrame:
    """For each model-labelled question, whether the model was `right` when blind, and `sure`."""
    table = pd.read_csv(MODEL_LABELS, comment="#").eq("yes")
    return pd.DataFrame({"right": table.blind_right, "sure": table.confident})


def known_labels(data: Dataset) -> Labels:
    """The categories that came with the questions, of the last scored split that has any."""
    for split, corpus in reversed(data.scored.items()):
        given = by_question({split: corpus.store.table["category"].to_numpy()[corpus.rows]})
        known = given[given != ""]
        if len(known):
            break
    if data.origin == "demo" and split != "eval":
        return Labels("known by construction", known)
    return Labels("categories given with the data", known)


def widget_file(study: Study) -> Path:
    """The file that `labels` names, if it is of a kind that can be saved to."""
    named = Path(study.settings.labels or "")
    return named if named.suffix.lower() in DELIMITERS else study.folder / "labels.csv"


def own_labels(study: Study) -> list[Labels]:
    """From the files that `labels` and `other_labels` name, and from the widget's if it has any."""
    settings = study.settings
    widget = widget_file(study)
    named = [settings.labels or widget, settings.other_labels, widget]
    paths = dict.fromkeys(Path(path) for path in named if path)
    found = []
    for path in paths:
        namesakes = [other for other in paths if other.name == path.name and not is_blank(other)]
        source = f"labels in {path.name}"
        if len(namesakes) > 1:
            source = f"labels in {path.parent.name}/{path.name}"
        if is_model_labelled(path):
            source += ", model-labelled"
        if path != widget or not is_blank(path):
            found.append(file_labels(path, study.data, source))
        elif settings.labels:
            nothing = by_question({study.data.headline: np.array([], object)})
            note = f"There are no {source} yet, as the file is new."
            found.append(Labels(source, nothing, note=note))
    return found
