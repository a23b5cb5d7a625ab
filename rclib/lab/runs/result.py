"""What every row of a table is made of: a stored run, or an ensemble or a blend of runs."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from rclib.config.settings import Settings
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.record import Record
from rclib.lab.runs.titles import label
from rclib.util.errors import RclibError


class Result(ABC):
    def __init__(self, record: Record, members: Sequence["Result"] = ()) -> None:
        self.record = record
        self.members = list(members)
        self.id = record.id
        self.name = record.name  # the system's, with `_no_parse` or `_ensemble` where that applies
        self.plain_title = record.title

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.title}: {self.id})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    # What it is

    @property
    @abstractmethod
    def differences(self) -> dict[str, str]:
        """In words, its hyperparameters that are not the recipe's."""

    @property
    @abstractmethod
    def is_outdated(self) -> bool:
        """Whether its source is known to differ from today's."""

    @property
    @abstractmethod
    def warning(self) -> str:
        """What must stand beside its score."""

    @property
    def notes(self) -> list[str]:
        """What else a reader of its score should know, such as how many answers were missing."""
        return self.record.notes

    @property
    def settings(self) -> Settings:
        return Settings(**self.record.defaults | self.record.settings)

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.record.history)

    @property
    def title(self) -> str:
        """Its system, with whatever differs from the recipe."""
        return label(*self._name_and_differences(), self._remarks())

    @property
    def group_title(self) -> str:
        """The title of it and its other seeds together."""
        name, differences = self._name_and_differences()
        shared = {key: words for key, words in differences.items() if key != "seed"}
        return label(name, shared, self._remarks())

    def _name_and_differences(self) -> tuple[str, dict[str, str]]:
        return self.plain_title, self.differences

    def _remarks(self) -> list[str]:
        return ["earlier code"] if self.is_outdated else []

    # The fitted system

    @property
    @abstractmethod
    def can_answer(self) -> bool:
        """Whether `system` is there to answer new questions."""

    @property
    @abstractmethod
    def system(self) -> Any: ...

    @property
    @abstractmethod
    def articles(self) -> np.ndarray:
        """Sketches of the articles that it was trained on."""

    def seen(self, corpus: Corpus) -> np.ndarray:
        """For each question, whether the system was trained on its article."""
        return articles.seen(corpus, self.articles)

    # Its answers

    @abstractmethod
    def stored(self, corpus: Corpus) -> Predictions | None:
        """Its predictions for a split or a part of one, if no system need be run for them."""

    @abstractmethod
    def answers(self, corpus: Corpus) -> Predictions:
        """The stored predictions or, failing those, new ones."""

    @abstractmethod
    def scored(self, corpus: Corpus, with_own_code: bool = False) -> np.ndarray:
        """A mask of the questions that count towards its score.

        rclib's own systems answer new questions as they are asked. A user's reader does so only
        `with_own_code`, and a user's function never.
        """

    def least_kept(self, corpus: Corpus) -> float:
        """The probability below which those of the candidates that it did not choose are lost."""
        if corpus.fingerprint in self.record.least_kept:
            return self.record.least_kept[corpus.fingerprint]
        return 0 if corpus.parent is None else self.least_kept(corpus.parent)

    def covers(self, corpus: Corpus, with_own_code: bool = False) -> bool:
        return bool(self.scored(corpus, with_own_code).all())

    def left_out(self, corpus: Corpus) -> int:
        """How many questions are out of its score because it was trained on their articles."""
        found = self.stored(corpus)
        return found.left_out if found else 0

    def scores(self, corpus: Corpus) -> np.ndarray:
        return self.answers(corpus).scores

    def choices(self, corpus: Corpus) -> np.ndarray:
        return self.answers(corpus).choices

    def predictions(self, corpus: Corpus) -> pd.DataFrame:
        return self.answers(corpus).table()

    def correct(self, corpus: Corpus) -> np.ndarray:
        """For each question, whether it is right. One that is not `scored` is not."""
        return self.answers(corpus).correct.copy()

    def accuracy(self, corpus: Corpus) -> float:
        """In %, of the questions that are `scored`."""
        found = self.answers(corpus)
        if not found.included.any():
            reason = ": it was trained on their articles" if found.left_out else ""
            raise RclibError(
                f"{self.title} scores none of these {len(corpus):,} questions{reason}."
            )
        return 100 * float(found.correct[found.included].mean())
