"""A run on disk: one system, fitted with one set of settings on one corpus, and its predictions.

<system>-<hash>/
    checkpoint.pt                       while a reader trains
    forest.txt, weights.pt, ...         the fitted system
    predictions/<split>-<corpus>.parquet
    run.json                            settings, history and provenance; written last, so it marks the run complete
"""

import time
from collections.abc import Mapping
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rclib.data.corpus import Corpus
from rclib.runs.provenance import provenance
from rclib.settings import Settings
from rclib.storage import atomic, locked, read_manifest, remove, write_json
from rclib.systems.blends import Blend, Ensemble
from rclib.systems.table import ENSEMBLE, System, entry, title

FORMAT = 1


class Run:
    """A finished run."""

    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.folder, self.device = folder, device
        self.record = read_manifest(folder / "run.json", FORMAT)
        self.name: str = self.record["name"]  # the system's, with `_no_parse` or `_ensemble` where that applies

    def __repr__(self) -> str:
        return f"Run({self.folder.name})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.folder == self.folder

    def __hash__(self) -> int:
        return hash(self.folder)

    @cached_property
    def settings(self) -> Settings:
        return Settings(**self.record["settings"], device=self.device)

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.record["history"])

    @cached_property
    def members(self) -> list["Run"]:
        """The runs that an ensemble or a blend is made of."""
        return [Run(self.folder.parent / name, self.device) for name in self.record.get("members", [])]

    @cached_property
    def system(self) -> System:
        """The fitted system."""
        system: System
        if self.members:
            system = (Ensemble if self.name.endswith(ENSEMBLE) else Blend)(self.members)
        else:
            system = entry(self.record["system"]).make(self.settings)
        system.load(self.folder)
        return system

    def scores(self, corpus: Corpus) -> np.ndarray:
        """A probability for every candidate of every question: read if it was stored, else worked out."""
        if file := self._stored(corpus):
            return pq.read_table(file)["probabilities"].combine_chunks().flatten().to_numpy()
        return self.system.scores(corpus)

    def correct(self, corpus: Corpus) -> np.ndarray:
        if corpus.fingerprint not in self._correct:
            self._correct[corpus.fingerprint] = corpus.right(corpus.best(self.scores(corpus)))
        return self._correct[corpus.fingerprint].copy()

    def accuracy(self, corpus: Corpus) -> float:
        return 100 * float(np.mean(self.correct(corpus)))

    def predictions(self, corpus: Corpus) -> pd.DataFrame:
        return prediction_table(corpus, self.scores(corpus))

    @property
    def can_answer(self) -> bool:
        """Whether `system` is there to answer new questions. A run may be stored predictions alone."""
        return not self.record.get("predictions_only") and all(member.can_answer for member in self.members)

    def covers(self, corpus: Corpus) -> bool:
        """Whether `scores` has an answer for a corpus."""
        return self.can_answer or self._stored(corpus) is not None

    @property
    def title(self) -> str:
        """What tables call it."""
        return self.record.get("title") or title(self.name)

    def has_scores(self, splits: Mapping[str, Corpus]) -> bool:
        return all(self._stored(corpus) for corpus in splits.values())

    def keep_scores(self, splits: Mapping[str, Corpus]) -> None:
        """Store the predictions for any split that has none yet."""
        for split, corpus in splits.items():
            if not self._stored(corpus):
                _write_predictions(self.folder, split, corpus, self.system.scores(corpus))

    @cached_property
    def _correct(self) -> dict[str, np.ndarray]:
        """By corpus. Tables ask for the same outcomes hundreds of times."""
        return {}

    def _stored(self, corpus: Corpus) -> Path | None:
        return next(self.folder.glob(f"predictions/*-{corpus.fingerprint}.parquet"), None)


def is_finished(folder: Path) -> bool:
    return (folder / "run.json").exists()


def complete(folder: Path, system: System, train: Corpus, scored: Mapping[str, Corpus], record: dict[str, Any]) -> None:
    """Fit, score and store a system in `folder`, going on from whatever an earlier attempt left there."""
    with locked(folder):
        if is_finished(folder):
            return
        folder.mkdir(exist_ok=True)
        for leftover in list(folder.rglob("*.partial")):
            remove(leftover)
        started = time.monotonic()
        history = system.fit(train, scored["dev"], folder)
        seconds = max([time.monotonic() - started, *(point.get("seconds", 0) for point in history)])
        system.save(folder)
        for split, corpus in scored.items():
            _write_predictions(folder, split, corpus, system.scores(corpus))
        used = getattr(system, "questions_used", len(train))
        about = {"finished": datetime.now(UTC).isoformat(), "seconds": seconds, "train_questions": used}
        device = {"device": str(getattr(system, "device", "cpu"))}
        write_json(
            folder / "run.json", {"format": FORMAT, **record, **about, **device, **provenance(), "history": history}
        )
        remove(folder / "checkpoint.pt")


def prediction_table(corpus: Corpus, scores: np.ndarray) -> pd.DataFrame:
    """Each question's top candidate and its probability; and its answer, where the questions have them."""
    best = corpus.best(scores)
    table = {"id": corpus.ids, "prediction": corpus.markers(best), "probability": scores[corpus.offsets[:-1] + best]}
    if (corpus.answers >= 0).all():
        table |= {"answer": corpus.markers(corpus.answers), "correct": corpus.right(best)}
    return pd.DataFrame(table)


def _write_predictions(folder: Path, split: str, corpus: Corpus, scores: np.ndarray) -> None:
    table = pa.Table.from_pandas(prediction_table(corpus, scores), preserve_index=False)
    table = table.append_column("probabilities", pa.LargeListArray.from_arrays(corpus.offsets, scores))
    with atomic(folder / "predictions" / f"{split}-{corpus.fingerprint}.parquet") as scratch:
        pq.write_table(table, scratch)
