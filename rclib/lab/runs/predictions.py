"""A system's answers to the questions of a corpus, and the Parquet file that holds them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rclib.data.corpus import Corpus
from rclib.lab import metrics
from rclib.lab.runs.record import REMEDY
from rclib.util.errors import RclibError
from rclib.util.storage import opened, stored

MOST_MISMATCHED = 0.05  # of the questions that share an id, if two corpora were rebuilt alike


@dataclass(eq=False)
class Predictions:
    corpus: Corpus
    scores: np.ndarray  # a probability for every candidate of every question
    answered: Any = None  # a mask of the questions that got a candidate. The others are wrong.
    included: Any = None  # a mask of the questions that count towards the score
    texts: Any = None  # the replies as they were given, for exact match and F1
    left_out: int = 0  # how many are not included because it was trained on their articles

    def __post_init__(self) -> None:
        corpus = self.corpus
        self.scores = np.asarray(self.scores)
        if self.scores.shape != (corpus.offsets[-1],):
            raise RclibError(
                f"`scores` should give a number for each of the {corpus.offsets[-1]:,} candidates."
            )
        corpus.checked(self.scores)
        if self.answered is None:
            self.answered = np.ones(len(corpus), bool)
        if self.included is None:
            self.included = np.ones(len(corpus), bool)

    @classmethod
    def of_sample(
        cls, corpus: Corpus, sample: np.ndarray, score: Callable[[Corpus], np.ndarray]
    ) -> "Predictions":
        """Score only the questions that a mask picks."""
        if sample.all():
            return cls(corpus, score(corpus))
        part = corpus.take(sample)
        scores = uniform(corpus)
        scores[corpus.spread(sample)] = cls(part, score(part)).scores
        return cls(corpus, scores, included=sample)

    @cached_property
    def choices(self) -> np.ndarray:
        """The number of each question's top candidate, or -1 where it has none."""
        return np.where(self.answered & self.included, self.corpus.best(self.scores), -1)

    @cached_property
    def correct(self) -> np.ndarray:
        return self.corpus.right(self.choices) & (self.choices >= 0)

    def of(self, part: Corpus) -> "Predictions":
        """Those for some of the questions."""
        at = pd.Index(self.corpus.rows).get_indexer(part.rows)
        scores = self.scores[part.spread(self.corpus.offsets[at]) + part.candidate_numbers()]
        texts = None if self.texts is None else [self.texts[i] for i in at]
        return Predictions(part, scores, self.answered[at], self.included[at], texts)

    def table(self) -> pd.DataFrame:
        """A row for each included question, under its position."""
        corpus = self.corpus
        is_given = self.choices >= 0
        best = self.choices.clip(0)
        table = pd.DataFrame({"id": corpus.ids})
        table["prediction"] = np.where(is_given, corpus.markers(best), "")
        table["probability"] = self.scores[corpus.offsets[:-1] + best] * is_given
        if self.texts is not None:
            table["text"] = self.texts
        if (corpus.answers >= 0).all():
            table["answer"] = corpus.markers(corpus.answers)
            table["correct"] = self.correct
            if all(corpus.answer_texts):
                replies = table.get("text", table.prediction).fillna(table.prediction)
                table = table.join(metrics.text_scores(corpus, replies))
        return table[self.included]

    def write(self, folder: Path, split: str) -> None:
        positions = np.flatnonzero(self.included)
        probabilities = pa.LargeListArray.from_arrays(self.corpus.offsets, self.scores)
        table = pa.Table.from_pandas(self.table(), preserve_index=False)
        table = table.append_column("probabilities", probabilities.take(positions))
        if not self.included.all():
            table = table.append_column("position", pa.array(positions))
        table = table.replace_schema_metadata({"left_out": str(self.left_out)})
        file = folder / "predictions" / f"{split}-{self.corpus.fingerprint}.parquet"
        with stored(file) as scratch:
            pq.write_table(table, scratch, compression="zstd")

    @classmethod
    def read(cls, file: Path, corpus: Corpus) -> "Predictions":
        """The file's name says which questions it has, and they are in the corpus's order."""
        with opened(file, REMEDY):
            table = pq.read_table(file)
            positions = np.arange(len(corpus))
            if "position" in table.column_names:
                positions = table["position"].to_numpy()
            predictions = _from_rows(table, corpus, positions)
            predictions.left_out = int((table.schema.metadata or {}).get(b"left_out", 0))
            return predictions


def uniform(corpus: Corpus) -> np.ndarray:
    """Scores that prefer no candidate."""
    return corpus.normalise(np.ones(corpus.offsets[-1]))


def file_of(folder: Path, corpus: Corpus) -> Path | None:
    """Where a run keeps its predictions for exactly this corpus."""
    return next(folder.glob(f"predictions/*-{corpus.fingerprint}.parquet"), None)


def matched_by_id(folder: Path, corpus: Corpus) -> Predictions | None:
    """A run's stored predictions for those of another corpus's questions that have the same ids."""
    columns = ["id", "prediction", "answer", "probabilities"]
    tables = []
    for file in sorted(folder.glob("predictions/*.parquet")):
        with opened(file, REMEDY):
            if {*columns} <= {*pq.read_schema(file).names}:
                tables.append(pd.read_parquet(file, columns=columns))
    if not tables:
        return None
    theirs = pd.concat(tables).drop_duplicates("id").set_index("id")
    positions = np.flatnonzero(pd.Index(corpus.ids).isin(theirs.index))
    if len(positions) == 0:
        return None
    theirs = theirs.loc[corpus.ids[positions]]
    same_answer = theirs.answer.to_numpy() == corpus.markers(corpus.answers)[positions]
    same_size = theirs.probabilities.map(len).to_numpy() == corpus.candidate_counts[positions]
    is_same = same_answer & same_size
    if 1 - is_same.mean() > MOST_MISMATCHED:
        raise RclibError(
            f"The run in {folder} has the ids of these questions, but other answers or candidates. "
            "Its questions may have been rebuilt with another `tagger`."
        )
    return _from_rows(pa.Table.from_pandas(theirs[is_same]), corpus, positions[is_same])


def _from_rows(table: pa.Table, corpus: Corpus, positions: np.ndarray) -> Predictions:
    """The table has a row for the question at each of `positions`, which rise."""
    included = np.zeros(len(corpus), bool)
    included[positions] = True
    answered = np.zeros(len(corpus), bool)
    answered[positions] = table["prediction"].to_numpy() != ""
    scores = uniform(corpus)
    scores[corpus.spread(included)] = _probabilities(table, corpus.take(positions))
    texts = None
    if "text" in table.column_names:
        texts = np.full(len(corpus), None)
        texts[positions] = table["text"].to_pylist()
    return Predictions(corpus, scores, answered, included, texts)


def _probabilities(table: pa.Table, corpus: Corpus) -> np.ndarray:
    """To save space, a shipped file may have only the predictions. Those then count as certain."""
    if "probabilities" in table.column_names:
        return table["probabilities"].combine_chunks().flatten().to_numpy()
    store = corpus.store
    first_candidates = corpus.spread(store.candidate_starts[corpus.passages])
    candidates = store.candidates[first_candidates + corpus.candidate_numbers()]
    predicted = pd.Index(store.lexicon).get_indexer(table["prediction"].to_numpy())
    return candidates == corpus.spread(predicted)
