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
from rclib.lab.analysis.mistakes.chat_labels import (
    label_with_chat as label_with_chat,  # for notebooks
)
from rclib.lab.analysis.mistakes.label_files import (
    DELIMITERS,
    is_blank,
    is_model_labelled,
    label_of,
    read_rows,
)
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
        return replace(
            self, categories=self.categories[self.categories.index.isin(splits, level="split")]
        )

    @property
    def unanswerable(self) -> pd.Series:
        """For each question, whether it is in one of the two categories that the paper takes for unanswerable."""
        return self.categories.isin(UNANSWERABLE)

    @property
    def groups(self) -> pd.DataFrame:
        """A mask of the questions for each category, and one for all."""
        masks = {title: self.categories == category for category, title in self.titles.items()}
        return pd.DataFrame(masks).assign(All=True).rename_axis(columns="category")

    def origin(self, data: Dataset) -> dict[str, str]:
        """Where the categories came from and which questions they are of, as columns for a saved table."""
        return {
            "labels": self.source,
            "data": "; ".join(map(data.label_of, self.categories.index.unique("split"))),
        }

    def caption(self, data: Dataset) -> str:
        return f"{self.origin(data)['data']} (n = {len(self):,}; {self.source})"


def by_question(columns: Mapping[str, np.ndarray]) -> pd.Series:
    """One array for each split, as one series."""
    return pd.concat(
        {split: pd.Series(values) for split, values in columns.items()}, names=["split", "position"]
    )


def file_labels(path: Path, data: Dataset, source: str) -> Labels:
    """A file's labels, joined by id to the scored splits. An id with no hash goes to the last split that has it."""
    ids = by_question({split: corpus.ids for split, corpus in reversed(data.scored.items())})
    rows = read_rows(path, set(ids))
    if not data.has_text:  # so no hash can match
        rows = {(id, ""): category for (id, _), category in rows.items()}
    places = by_question({split: corpus.places for split, corpus in reversed(data.scored.items())})
    listed = {id for id, _ in rows}
    named = ids[ids.isin(listed) | places.isin(listed)]
    given = pd.Series(
        [label_of(data.splits[split][i], rows) for split, i in named.index],
        named.index,
        dtype=object,
    )
    matched = named[given.notna()]
    repeated = matched.isin({id for id, hashed in rows if not hashed}) & matched.duplicated()
    found = given.dropna()[~repeated]
    note = f"Of the {len(rows):,} rows ({source}), {len(found):,} name a question scored here."
    return Labels(source, found, note=note)


def authors_labels(data: Dataset) -> Labels:
    return file_labels(AUTHORS_LABELS, data, "labels by the paper's authors")


def model_labels(data: Dataset) -> Labels:
    return file_labels(MODEL_LABELS, data, "model-labelled")


def known_labels(data: Dataset) -> Labels:
    """The categories that came with the questions of the headline split or, if it has none, of one before it."""
    given = {
        split: corpus.store.table["category"].to_numpy()[corpus.rows]
        for split, corpus in data.scored.items()
    }
    split = next((split for split in reversed(given) if (given[split] != "").any()), data.headline)
    known, generated = by_question({split: given[split]}), data.origin == "demo" and split != "eval"
    return Labels(
        "known by construction" if generated else "categories given with the data",
        known[known != ""],
    )


def widget_file(study: Study) -> Path:
    """The file that `labels` names, if it is of a kind that can be saved to."""
    named = Path(study.settings.labels or "")
    return named if named.suffix.lower() in DELIMITERS else study.folder / "labels.csv"


def own_labels(study: Study) -> list[Labels]:
    """The user's labels: from the files that `labels` and `other_labels` name, and from the widget's if it has any."""
    widget, settings, found = widget_file(study), study.settings, []
    paths = dict.fromkeys(
        Path(path) for path in (settings.labels or widget, settings.other_labels, widget) if path
    )
    for path in paths:
        is_ambiguous = sum(other.name == path.name and not is_blank(other) for other in paths) > 1
        source = (
            f"labels in {path.parent.name}/{path.name}"
            if is_ambiguous
            else f"labels in {path.name}"
        )
        if is_model_labelled(path):
            source += ", model-labelled"
        if path != widget or not is_blank(path):
            found.append(file_labels(path, study.data, source))
        elif settings.labels:
            nothing = by_question({study.data.headline: np.array([], object)})
            found.append(
                Labels(source, nothing, note=f"There are no {source} yet, as the file is new.")
            )
    return found
