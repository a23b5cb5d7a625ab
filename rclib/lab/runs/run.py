"""A run on disk: one system, fitted with one set of settings on one corpus, and its predictions.

<system>-<hash>/
    checkpoint.pt                       while a reader trains
    forest.txt, weights.pt, ...         the fitted system
    predictions/<split>-<corpus>.parquet
    run.json                            settings, history and provenance; written last, so it marks the run complete
"""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from rclib import machine, user_code
from rclib.data.corpus import Corpus
from rclib.errors import RclibError
from rclib.lab.metrics import chosen_names, text_scores
from rclib.lab.runs.naming import Plan
from rclib.lab.systems.blends import Blend, Ensemble
from rclib.lab.systems.cascade import Cascade
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS, System, entry, title
from rclib.settings import Settings, in_words
from rclib.storage import Damaged, is_writable, opened, read_manifest, stored

FORMAT = 1
REMEDY = "Delete the folder of that run, and make the run again."


class Run:
    """A finished run."""

    def __init__(self, folder: Path, device: str = "auto") -> None:
        self.folder, self.device = folder, device
        self.record = read_manifest(folder / "run.json", FORMAT, REMEDY)
        self.name: str = self.record["name"]  # the system's, with `_no_parse` or `_ensemble` where that applies
        self.id: str = self.record.get("id", folder.name)  # a shipped run's folder may have a plainer name
        self.title: str = self.record.get("title") or title(self.name)
        self._correct: dict[str, np.ndarray] = {}  # by corpus. Tables ask for the same outcomes hundreds of times.

    def __repr__(self) -> str:
        return f"Run({self.id}{', made by an earlier version of rclib' * self.is_earlier})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def is_earlier(self) -> bool:
        """Whether it was made by a release that kept no record of its code."""
        return "code" not in self.record

    @cached_property
    def settings(self) -> Settings:
        return Settings(**self.record["settings"], device=self.device)

    def departures(self, settings: Settings) -> dict[str, Any]:
        """The settings that it read, where they are not what a data set's would give its system."""
        system = self.record["system"].removesuffix(ENSEMBLE)
        plain = settings.for_system(system).but(**SYSTEMS[system].fixed if system in SYSTEMS else {})
        names = [name for name in self.record["settings"] if name not in ("parser", "parser_model", "lm_words")]
        values = {name: value for name in names if (value := getattr(self.settings, name)) != getattr(plain, name)}
        return {name: in_words(value) if isinstance(value, str | tuple) else value for name, value in values.items()}

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.record["history"])

    @cached_property
    def members(self) -> list["Run"]:
        """The runs that an ensemble or a blend is made of."""
        return [Run(_beside(self.folder, name), self.device) for name in self.record.get("members", [])]

    @property
    def can_answer(self) -> bool:
        """Whether `system` is there to answer new questions. A run may be stored predictions alone."""
        if self.members or self.record.get("predictions_only"):
            return bool(self.members) and all(member.can_answer for member in self.members)
        if "borrowed" in self.record:
            return is_finished(source := Path(self.record["borrowed"])) and Run(source).can_answer
        system, settings = self.record["system"], self.record["settings"]
        parts = filter(user_code.is_name, [settings.get("attention"), *settings.get("features", ())])
        return all(map(user_code.is_at_hand, [*parts, *[system] * (system not in SYSTEMS)]))

    @cached_property
    def system(self) -> System:
        """The fitted system."""
        system: System
        if self.record.get("predictions_only"):
            raise RclibError(f"The run {self.id} holds predictions alone, so it cannot answer other questions.")
        if "borrowed" in self.record:
            return Run(Path(self.record["borrowed"]), self.device).system
        if self.members:
            system = combined(self.name, self.members)
        else:
            plan = Plan(self.record["system"], entry(self.record["system"]), self.settings)
            if changed := differences(plan.edited, self.record.get("edited", {})):
                print(
                    f"{changed} has changed since {self.id} was made: its answers may differ.", file=machine.notices()
                )
            system = plan.made
        with user_code.blamed():
            system.load(self.folder)
        return system

    def covers(self, corpus: Corpus) -> bool:
        """Whether `scores` has an answer for a corpus."""
        if self.members:
            return self._file(corpus) is not None or all(member.covers(corpus) for member in self.members)
        return self._file(corpus) is not None or self.can_answer

    def scores(self, corpus: Corpus) -> np.ndarray:
        """A probability for every candidate of every question: read if it was stored, else worked out."""
        if (table := self._stored(corpus)) is not None:
            return table["probabilities"].combine_chunks().flatten().to_numpy().astype(np.float64)
        with user_code.blamed():
            return self.system.scores(corpus)

    def predictions(self, corpus: Corpus) -> pd.DataFrame:
        table = self._stored(corpus) if self.record.get("scored") else None
        answered = None if table is None else table["prediction"].to_numpy() != ""
        return prediction_table(corpus, self.scores(corpus), answered)

    def choices(self, corpus: Corpus) -> np.ndarray:
        """The number of each question's top candidate; -1 where a scored file gave none."""
        best = corpus.best(self.scores(corpus))
        return np.where(self.predictions(corpus).prediction != "", best, -1) if self.record.get("scored") else best

    def text_scores(self, corpus: Corpus) -> dict[str, float]:
        """Exact match and F1, where the data's answers are texts."""
        if not all(corpus.answer_texts):
            return {}
        return text_scores(corpus, chosen_names(corpus, self.choices(corpus))).mean().to_dict()

    def correct(self, corpus: Corpus) -> np.ndarray:
        if corpus.fingerprint not in self._correct:
            self._correct[corpus.fingerprint] = corpus.right(self.choices(corpus))
        return self._correct[corpus.fingerprint].copy()

    def accuracy(self, corpus: Corpus) -> float:
        return 100 * float(np.mean(self.correct(corpus)))

    def has_scores(self, splits: Mapping[str, Corpus]) -> bool:
        return all(map(self._file, splits.values()))

    def keep_scores(self, splits: Mapping[str, Corpus]) -> None:
        """Store the predictions for any split that has none yet, and that the run can answer."""
        for split, corpus in splits.items():
            if not self._file(corpus) and self.covers(corpus) and is_writable(self.folder):
                write_predictions(self.folder, split, corpus, self.scores(corpus))

    def _file(self, corpus: Corpus) -> Path | None:
        return next(self.folder.glob(f"predictions/*-{corpus.fingerprint}.parquet"), None)

    def _stored(self, corpus: Corpus) -> pa.Table | None:
        """The stored predictions, made again if they are damaged and the system is there."""
        if not (file := self._file(corpus)):
            return None
        try:
            with opened(file, REMEDY):
                table = pq.read_table(file)
                if table["id"].to_pylist() != list(corpus.ids):
                    raise ValueError(file)
                return table
        except Damaged:
            if not self.can_answer:
                raise
        print(f"{file} is damaged, so it is made again.", file=machine.notices())
        if is_writable(self.folder):
            write_predictions(self.folder, file.stem.rpartition("-")[0], corpus, self.system.scores(corpus))
        return None


def combined(name: str, members: Sequence[Run]) -> Ensemble | Blend:
    """The unfitted system of a run that is made of others."""
    return (Ensemble if name == members[0].name + ENSEMBLE else Cascade if name == "best" else Blend)(members)


def is_finished(folder: Path) -> bool:
    return (folder / "run.json").exists()


def differences(code: Mapping[str, str], other: Mapping[str, str]) -> str:
    """The names of the pieces of code on which two runs differ."""
    names = sorted(name for name in {*code, *other} if code.get(name) != other.get(name))
    return " and ".join(f"rclib/{name}" if name.endswith(".py") else name for name in names)


def prediction_table(corpus: Corpus, scores: np.ndarray, answered: np.ndarray | None = None) -> pd.DataFrame:
    """Each question's top candidate and its probability; and its answer, where the questions have them."""
    best, given = corpus.best(scores), np.ones(len(corpus), bool) if answered is None else answered
    table: dict[str, Any] = {"id": corpus.ids, "prediction": np.where(given, corpus.markers(best), "")}
    table["probability"] = scores[corpus.offsets[:-1] + best] * given
    if (corpus.answers >= 0).all():
        table |= {"answer": corpus.markers(corpus.answers), "correct": corpus.right(best) & given}
    return pd.DataFrame(table)


def write_predictions(
    folder: Path, split: str, corpus: Corpus, scores: np.ndarray, answered: np.ndarray | None = None
) -> None:
    table = pa.Table.from_pandas(prediction_table(corpus, scores, answered), preserve_index=False)
    table = table.append_column("probabilities", pa.LargeListArray.from_arrays(corpus.offsets, scores))
    with stored(folder / "predictions" / f"{split}-{corpus.fingerprint}.parquet") as scratch:
        pq.write_table(table, scratch, compression="zstd")


def _beside(folder: Path, id: str) -> Path:
    """The run of that id, in the same place as another."""
    plain = folder.parent / id.rpartition("-")[0]
    return plain if not is_finished(folder.parent / id) and is_finished(plain) else folder.parent / id
