"""A system's answers to the questions of a corpus, and the Parquet file that holds them."""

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
from rclib.util.errors import RclibError
from rclib.util.storage import opened, stored

REMEDY = "Delete the folder of that run, and make the run again."


@dataclass(eq=False)
class Predictions:
    corpus: Corpus
    scores: np.ndarray  # a probability for every candidate of every question
    answered: Any = (
        None  # a mask of the questions that got a candidate; the others are wrong. By default, all.
    )
    included: Any = None  # a mask of the questions that count towards the score. By default, all.
    texts: Any = None  # the replies as they were given, for exact match and F1. By default, the candidates' names.
    left_out: int = 0  # how many are not included because the system was trained on their articles

    def __post_init__(self) -> None:
        corpus, self.scores = self.corpus, np.asarray(self.scores)
        if self.scores.shape != (corpus.offsets[-1],):
            raise RclibError(
                f"`scores` should give a number for each of the {corpus.offsets[-1]:,} candidates."
            )
        if (is_nan := np.isnan(self.scores)).any():
            raise RclibError(
                f"The scores for question {corpus.spread(corpus.ids)[is_nan.argmax()]} are NaN."
            )
        self.answered = np.ones(len(corpus), bool) if self.answered is None else self.answered
        self.included = np.ones(len(corpus), bool) if self.included is None else self.included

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
        """A row for each included question, under its position. Where the questions have answers, so has the table."""
        corpus, is_given, best = self.corpus, self.choices >= 0, self.choices.clip(0)
        table = pd.DataFrame(
            {"id": corpus.ids, "prediction": np.where(is_given, corpus.markers(best), "")}
        )
        table["probability"] = self.scores[corpus.offsets[:-1] + best] * is_given
        if self.texts is not None:
            table["text"] = self.texts
        if (corpus.answers >= 0).all():
            table = table.assign(answer=corpus.markers(corpus.answers), correct=self.correct)
            if all(corpus.answer_texts):
                given = [None] * len(corpus) if self.texts is None else self.texts
                texts = [
                    e if text is None else text
                    for e, text in zip(table.prediction, given, strict=True)
                ]
                table = table.join(metrics.text_scores(corpus, texts))
        return table[self.included]

    def write(self, folder: Path, split: str) -> None:
        frame, positions = self.table(), np.flatnonzero(self.included)
        frame["id"] = self.corpus.places[positions]
        table = pa.Table.from_pandas(frame, preserve_index=False)
        lists = pa.LargeListArray.from_arrays(self.corpus.offsets, self.scores)
        table = table.append_column("probabilities", lists.take(positions))
        if not self.included.all():
            table = table.append_column("position", pa.array(positions))
        with stored(
            folder / "predictions" / f"{split}-{self.corpus.fingerprint}.parquet"
        ) as scratch:
            pq.write_table(
                table.replace_schema_metadata({"left_out": str(self.left_out)}),
                scratch,
                compression="zstd",
            )

    @classmethod
    def read(cls, file: Path, corpus: Corpus) -> "Predictions":
        with opened(file, REMEDY):
            table = pq.read_table(file)
            positions = (
                table["position"].to_numpy()
                if "position" in table.column_names
                else np.arange(len(corpus))
            )
            # Many of the shipped predictions do without ids, which are most of a file's size.
            if "id" in table.column_names and table["id"].to_pylist() != list(
                corpus.places[positions]
            ):
                raise ValueError(file)
            included, answered = np.zeros((2, len(corpus)), bool)
            included[positions], answered[positions] = True, table["prediction"].to_numpy() != ""
            scores = corpus.normalise(np.ones(corpus.offsets[-1]))
            scores[corpus.spread(included)] = (
                table["probabilities"].combine_chunks().flatten().to_numpy()
            )
            texts = None
            if "text" in table.column_names:
                texts = np.full(len(corpus), None)
                texts[positions] = table["text"].to_pylist()
            left_out = int((table.schema.metadata or {}).get(b"left_out", 0))
            return cls(corpus, scores, answered, included, texts, left_out)


def file_of(folder: Path, corpus: Corpus) -> Path | None:
    """Where a run keeps its predictions for exactly this corpus."""
    return next(folder.glob(f"predictions/*-{corpus.fingerprint}.parquet"), None)
