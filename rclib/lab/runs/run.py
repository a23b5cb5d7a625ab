"""A run on disk: one system, fitted with one set of hyperparameters on one corpus, and its predictions.

<system>-<hash>/
    started.json, checkpoint.pt         the code that a training began with, and where it has got to
    forest.txt, weights.pt, ...         the fitted system
    replay.npz                          its scores for a few dozen questions of dev
    articles.npz                        hashes of the articles that it was trained on
    predictions/<split>-<corpus>.parquet
    run.json                            hyperparameters, history and provenance; written last, to mark it finished
    verified.json                       what replaces parts of run.json, since the run was last found to be up to date
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib.config.settings import Settings, in_words
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.lab.runs import source
from rclib.lab.runs.predictions import REMEDY, Predictions, file_of
from rclib.lab.runs.spec import DEFAULTS, differences, label, recipe_of, users_parts
from rclib.lab.systems import table
from rclib.lab.systems.blends import Blend, Ensemble
from rclib.lab.systems.cascade import Cascade
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS, System
from rclib.util import machine, user_code
from rclib.util.errors import RclibError
from rclib.util.storage import Damaged, opened, read_json, read_manifest

FORMAT = 1
SHIPPED = (
    machine.shipped() / "outputs" / "reference" / "cnn_full"
)  # a checkout has it; a wheel has not
REPLAYED = 32  # questions of dev
TOLERANCE, WIDE_TOLERANCE = (
    0.002,
    0.1,
)  # of a probability; the second for a GPU, 8-bit layers or rounded predictions
PRETRAINED = "Pretrained, and may have seen these articles."
UNCHECKED = "Its training articles are not recorded, so these questions may be on some of them."


class Run:
    """A finished run. `study` is the settings of its data set, whose recipe its title compares to."""

    def __init__(self, folder: Path, study: Settings | None = None) -> None:
        self.folder, self.study, self.device = folder, study, study.device if study else "auto"
        self.record = read_manifest(folder / "run.json", FORMAT, REMEDY)
        if (folder / "verified.json").exists():
            self.record |= read_json(folder / "verified.json")
        self.name: str = self.record[
            "name"
        ]  # the system's, with `_no_parse` or `_ensemble` where that applies
        self.id: str = self.record.get(
            "id", folder.name
        )  # a shipped run's folder may have a plainer name
        self.plain_title: str = self.record.get("title") or table.title(self.name)
        # Those of the user's own arguments. None if some were objects, which only a spec can give again.
        self.arguments = (
            None if self.record.get("has_objects") else self.record.get("arguments", {})
        )
        self.notes: list[str] = self.record.get("notes", [])
        self.members = [
            Run(_member_folder(folder, id), study) for id in self.record.get("members", [])
        ]
        self.has_replayed: bool | None = (
            None  # whether today's code gives its answers, once that has been tried
        )
        self._predictions: dict[str, Predictions | None] = {}

    def __repr__(self) -> str:
        return f"Run({self.title}: {self.id})"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Run) and other.id == self.id

    def __hash__(self) -> int:
        return hash(self.id)

    # What it is

    @property
    def settings(self) -> Settings:
        values = self.record.get("defaults", {}) | self.record["settings"] | {"device": self.device}
        return Settings(**values, arguments=self.arguments or {})

    @property
    def history(self) -> pd.DataFrame:
        return pd.DataFrame(self.record["history"])

    @cached_property
    def differences(self) -> dict[str, str]:
        """Its hyperparameters that are not the recipe's. A run of another data set has those that it recorded.

        A parameter that is newer than the run counts as having had its default.
        """
        if self.members:
            return {
                k: v
                for member in self.members
                for k, v in member.differences.items()
                if k != "seed"
            }
        if self.study is None or "borrowed" in self.record:
            return self.record.get(
                "differences", {"run": self.id[-6:]} if self.study is None else {}
            )
        ours = SYSTEMS.get(self.record["system"])
        recipe = recipe_of(
            self.study,
            self.record["system"],
            ours.defaults if ours else self.record.get("defaults", {}),
        )
        arguments = {
            name: in_words(value) for name, value in self.record.get("arguments", {}).items()
        }
        unrecorded = (
            {name: DEFAULTS[name] for name in ours.uses}
            if ours and "choices" in self.record
            else {}
        )
        return differences(unrecorded | self.record["settings"], recipe) | arguments

    @property
    def title(self) -> str:
        """Its system, with whatever differs from the recipe."""
        return label(
            self.plain_title, self.differences, ["earlier code"] if self.is_outdated else []
        )

    @property
    def group_title(self) -> str:
        """The title of it and its other seeds together."""
        shared = {name: value for name, value in self.differences.items() if name != "seed"}
        return label(self.plain_title, shared, ["earlier code"] if self.is_outdated else [])

    @property
    def warning(self) -> str:
        """What must stand beside its score."""
        if self.record.get("pretrained") or self.record["system"] == "masked_lm":
            return PRETRAINED
        return next(
            (member.warning for member in self.members if member.warning),
            self.record.get("warning", ""),
        )

    @property
    def code(self) -> list[str]:
        """The names of the user's functions and classes that it is made of."""
        return list(
            filter(
                user_code.is_name, [self.record["system"], *users_parts(self.record["settings"])]
            )
        )

    @property
    def is_outdated(self) -> bool:
        """Whether it is known to be of earlier code: its source has changed, or it has failed to replay."""
        if "borrowed" in self.record:
            return self.lender is None or self.lender.is_outdated
        if self.study and self.study.source == "reference":
            return False
        if any(
            member.is_outdated or member.record["finished"] > self.record["finished"]
            for member in self.members
        ):
            return True
        return self.has_replayed is False or not source.is_unchanged(self.record, self.code)

    @cached_property
    def lender(self) -> "Run | None":
        """For a system that was trained on other data: its run there, unless that has been removed or replaced."""
        folder = Path(self.record["borrowed"])
        run = Run(folder) if is_finished(folder) else None
        return run if run and run.record["finished"] <= self.record["finished"] else None

    # The fitted system

    @property
    def can_answer(self) -> bool:
        """Whether `system` is there to answer new questions. A run may be stored predictions alone."""
        if self.members:
            return all(member.can_answer for member in self.members)
        if "borrowed" in self.record:
            return self.lender is not None and self.lender.can_answer
        if self.record.get("predictions_only") or (self.study and self.study.source == "reference"):
            return False
        return self.arguments is not None and all(map(user_code.is_available, self.code))

    @cached_property
    def system(self) -> Any:
        """The fitted system, once it is known to answer as it did when the run was made."""
        if self.members:
            combination = combined(self.name, self.members)
            combination.load(self.folder)
            return combination
        if "borrowed" in self.record and self.lender:
            return self.lender.system
        if not self.can_answer:
            for name in self.code:
                user_code.load(name)  # which says what is missing
            cause = (
                "holds predictions alone"
                if self.arguments is not None
                else "needs the objects that it was given"
            )
            raise RclibError(f"The run {self.id} {cause}, so it cannot answer other questions.")
        system = self.load(table.entry(self.record["system"]), self.settings)
        dev = self._cached_corpus()
        if self.is_outdated if dev is None else not self.replays(system, dev):
            raise RclibError(
                f"The code of {self.plain_title} has changed since the run {self.id}. Run it again."
            )
        return system

    def load(self, entry: table.Entry, settings: Settings) -> System:
        """Today's code with this run's weights."""
        with user_code.reporting_errors():
            system = entry.make(settings)
            system.load(self.folder)
        return system

    def replays(self, system: System, dev: Corpus) -> bool:
        """Whether a system gives this run's answers to a few dozen questions of the corpus that it was made on."""
        if (file := self.folder / "replay.npz").exists():
            with opened(file, REMEDY), np.load(file) as saved:
                sample, expected = Corpus(dev.store, saved["rows"]), saved["scores"]
        elif stored := self.stored(sample := replay_sample(dev)):
            expected = stored.scores
        else:
            return True
        is_exact = (
            self.record.get("device", "cpu") == str(getattr(system, "device", "cpu")) == "cpu"
        )
        is_rounded = "id" in self.record or self.name == "masked_lm"
        with user_code.reporting_errors():
            difference = np.abs(system.scores(sample) - expected).max()
        return bool(difference <= (TOLERANCE if is_exact and not is_rounded else WIDE_TOLERANCE))

    def _cached_corpus(self) -> Corpus | None:
        """The corpus that the run was made on, if it is still in the cache."""
        with suppress(KeyError, Damaged):
            name = self.record.get("store_folder") or self.record["store"]
            return Corpus.open(machine.cache_dir() / "corpora" / name)
        return None

    def check_files(self) -> None:
        """Raise `Damaged` if one of its files is not as it was written."""
        for file in self.folder.glob("[!.]*.*"):
            with opened(file, REMEDY):
                pass

    # The articles that it was trained on

    @property
    def articles(self) -> np.ndarray:
        """Their sketches. A run of version 0.1 has none until it is asked for on its own data set again."""
        file = self.folder / self.record.get("articles", "articles.npz")
        found = articles.load(file) if file.exists() else articles.NONE
        lenders = [self.lender] if "borrowed" in self.record and self.lender else []
        return np.concatenate([found, *(run.articles for run in (*self.members, *lenders))])

    def seen(self, corpus: Corpus) -> np.ndarray:
        """For each question, whether the system was trained on its article."""
        return articles.seen(corpus, self.articles)

    # Its answers

    def stored(self, corpus: Corpus) -> Predictions | None:
        """The stored predictions for a split or a part of one. Damaged ones are passed over if they can be redone."""
        if corpus.fingerprint not in self._predictions:
            found = None
            if file := file_of(self.folder, corpus):
                try:
                    found = Predictions.read(file, corpus)
                except Damaged:
                    if not self.can_answer or self.record.get("kind") == "function":
                        raise
                    print(
                        f"{file} is damaged, so its answers are worked out again.",
                        file=machine.notices(),
                    )
            elif corpus.parent is not None and (whole := self.stored(corpus.parent)):
                found = whole.of(corpus)
            self._predictions[corpus.fingerprint] = found
        return self._predictions[corpus.fingerprint]

    def forget_predictions(self) -> None:
        self._predictions.clear()

    def answers(self, corpus: Corpus) -> Predictions:
        """The stored predictions or, failing those, new ones."""
        if (found := self.stored(corpus)) is None:
            with user_code.reporting_errors():
                found = Predictions(
                    corpus, self.system.scores(corpus), included=self._would_count(corpus)
                )
            self._predictions[corpus.fingerprint] = found
        return found

    def _would_count(self, corpus: Corpus) -> np.ndarray:
        """Which new questions may be scored. A caller who asks about the run's own training questions means to."""
        if self.members:
            return np.all([member.scored(corpus) for member in self.members], axis=0)
        is_elsewhere = (
            corpus.store.fingerprint != self.record.get("store") and (corpus.answers >= 0).all()
        )
        return ~self.seen(corpus) if is_elsewhere else np.ones(len(corpus), bool)

    def scored(self, corpus: Corpus) -> np.ndarray:
        """A mask of the questions that count towards its score. A user's function has only its stored answers."""
        if (found := self.stored(corpus)) is not None:
            return found.included
        if self.members or (
            self.can_answer and not self.is_outdated and self.record.get("kind") != "function"
        ):
            return self._would_count(corpus)
        return np.zeros(len(corpus), bool)

    def covers(self, corpus: Corpus) -> bool:
        return bool(self.scored(corpus).all())

    def has_scores(self, splits: Mapping[str, Corpus]) -> bool:
        return all(map(self.stored, splits.values()))

    def left_out(self, corpus: Corpus) -> int:
        """How many questions are out of its score because it was trained on their articles."""
        return found.left_out if (found := self.stored(corpus)) is not None else 0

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
            raise RclibError(
                f"{self.title} was trained on the articles of all {len(corpus):,} questions: 0 are scored."
            )
        return 100 * float(found.correct[found.included].mean())

    def text_scores(self, corpus: Corpus) -> dict[str, float]:
        """Exact match and F1, where the data's answers are texts."""
        return (
            self.predictions(corpus)[["exact_match", "f1"]].mean().to_dict()
            if all(corpus.answer_texts)
            else {}
        )


def replay_sample(dev: Corpus) -> Corpus:
    return dev.take(np.unique(np.linspace(0, len(dev) - 1, REPLAYED).astype(int)))


def combined(name: str, members: Sequence[Run]) -> Ensemble | Blend:
    """The system of a run that is made of others, not yet fitted."""
    return (
        Ensemble if name == members[0].name + ENSEMBLE else Cascade if name == "best" else Blend
    )(members)


def _member_folder(blend: Path, id: str) -> Path:
    """A member lies beside its blend or, for the data set `reference`, among the shipped runs."""
    places = [blend.with_name(id), SHIPPED / "runs" / id, SHIPPED / "runs" / id.rpartition("-")[0]]
    return next(
        filter(is_finished, places if blend.parent.parent.name == "reference" else []), places[0]
    )


def is_finished(folder: Path) -> bool:
    return (folder / "run.json").exists()


def is_ours(name: str) -> bool:
    """Whether a run's name is that of one of rclib's own systems."""
    return name.removesuffix(ENSEMBLE).removesuffix(table.NO_PARSE) in SYSTEMS
