"""A run on disk: one system, fitted with one set of hyperparameters on one corpus.

<system>-<hash>/
    started.json                    its key and source, until it is finished
    checkpoint.pt, answers-*.jsonl  how far a reader or a function has got
    forest.txt, weights.pt, ...     the fitted system
    replay.npz                      its scores for a few dozen questions of dev
    articles.npz                    hashes of the articles that it was trained on
    predictions/<split>-<corpus>.parquet
    run.json                        its record; written last, to mark it finished
"""

from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from rclib.config.settings import Settings
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.lab.runs import source, titles
from rclib.lab.runs.predictions import Predictions, file_of
from rclib.lab.runs.record import DEFAULTS, REMEDY, Record, read_record, users_parts
from rclib.lab.runs.result import Result
from rclib.lab.runs.spec import Spec, entry_of, recipe_of
from rclib.lab.systems import table
from rclib.lab.systems.table import System
from rclib.lab.systems.variants import is_variant
from rclib.util import machine, user_code
from rclib.util.errors import RclibError
from rclib.util.storage import Damaged, opened

SHIPPED = machine.shipped() / "outputs" / "reference" / "cnn_full"
PRETRAINED = "Pretrained, and may have seen these articles."
REPLAYED = 32  # questions of dev
TOLERANCE = 0.002  # of a probability
WIDE_TOLERANCE = 0.1  # for a GPU, 8-bit layers or rounded predictions


class Run(Result):
    """A finished run. `study` is the settings of its data set, to whose recipe it is compared."""

    def __init__(
        self, folder: Path, study: Settings | None = None, record: Record | None = None
    ) -> None:
        super().__init__(record or read_record(folder))
        self.folder = folder
        self.study = study
        self.device = study.device if study else "auto"
        # None if some were objects, which only a spec can give again
        self.arguments = None if self.record.has_objects else self.record.arguments
        self.had_other_objects = False  # see `with_code_of`
        self._stored: dict[str, Predictions] = {}
        self._computed: dict[str, Predictions] = {}

    def with_code_of(self, spec: Spec) -> "Run":
        """This run, with the user's code and arguments where a spec has them now."""
        if not spec.code:
            return self
        parts = {k: v for k, v in spec.hyperparameters.items() if users_parts({k: v})}
        update = {"system": spec.system, "settings": self.record.settings | parts}
        run = Run(self.folder, self.study, self.record.model_copy(update=update))
        run.arguments = spec.settings.arguments
        run.had_other_objects = any(map(are_other_objects, self.record.code, spec.code))
        return run

    @property
    def is_shipped(self) -> bool:
        return self.folder.is_relative_to(SHIPPED)

    @property
    def settings(self) -> Settings:
        update = {"device": self.device, "arguments": self.arguments or {}}
        return super().settings.model_copy(update=update)

    @cached_property
    def differences(self) -> dict[str, str]:
        """A run that is opened outside its data set has those that it recorded."""
        record = self.record
        if self.study is None or record.kind == "predictions":
            return record.differences
        return self._differences_from(self.study, variant=None)

    def _name_and_differences(self) -> tuple[str, dict[str, str]]:
        """A variant's run is called by that, with only what differs from the variant's recipe."""
        variant = self.record.variant
        if self.study and variant and is_variant(variant):
            name = titles.of_variant(self.plain_title, variant)
            return name, self._differences_from(self.study, variant)
        return self.plain_title, self.differences

    def _differences_from(self, study: Settings, variant: str | None) -> dict[str, str]:
        record = self.record
        entry = entry_of(record)
        # A parameter that is newer than the run had its default.
        values = {name: DEFAULTS[name] for name in entry.uses} | record.settings
        recipe = recipe_of(study, record.system, entry, variant)
        return titles.differences(values, record.arguments, recipe)

    @property
    def is_outdated(self) -> bool:
        is_unchanged = source.is_unchanged(self.record.source, self.record.code)
        return self.had_other_objects or not is_unchanged

    @property
    def warning(self) -> str:
        return PRETRAINED if self.record.pretrained else self.record.warning

    # The fitted system

    @property
    def can_answer(self) -> bool:
        if self.study and self.study.source == "reference":  # which has no text
            return False
        has_code = all(map(user_code.is_available, self.record.code))
        return self.record.has_weights and has_code and self.arguments is not None

    @cached_property
    def system(self) -> Any:
        """The fitted system, once it has given its stored answers again."""
        for name in self.record.code:
            user_code.load(name)  # which says what is missing
        if self.arguments is None:
            raise RclibError(
                f"The run {self.id} needs the objects that it was given, to answer new questions."
            )
        if not self.can_answer:
            raise RclibError(
                f"The run {self.id} holds predictions alone, so it cannot answer other questions."
            )
        system = self.load(self.settings)
        if not self._gives_stored_answers(system):
            raise RclibError(
                f"The weights of {self.id} do not give its stored answers. The likely causes are "
                "an edit of its code, dropout that is left on in eval mode, and tensors that are "
                "not saved in its state_dict. Mend that, or run it again."
            )
        return system

    def load(self, settings: Settings) -> System:
        """Today's code with this run's weights, unchecked."""
        with user_code.reporting_errors():
            system = table.entry(self.record.system).make(settings)
            system.load(self.folder)
        return system

    def _gives_stored_answers(self, system: System) -> bool:
        if self.record.kind == "function":  # it has no weights
            return True
        try:
            corpus = Corpus.open(machine.cache_dir() / "corpora" / self.record.store)
            with opened(self.folder / "replay.npz", REMEDY) as file, np.load(file) as saved:
                sample, expected = corpus.take(saved["rows"]), saved["scores"]
        except Damaged:
            # The questions are not at hand, so all that is known is the user's source.
            users = {key: value for key, value in self.record.source.items() if key != "rclib"}
            return source.is_unchanged(users, self.record.code)
        on_cpu = self.record.device == str(getattr(system, "device", "cpu")) == "cpu"
        is_exact = on_cpu and not self.record.is_rounded and self.name != "masked_lm"
        with user_code.reporting_errors():
            difference = np.abs(system.scores(sample) - expected).max()
        return bool(difference <= (TOLERANCE if is_exact else WIDE_TOLERANCE))

    @property
    def articles(self) -> np.ndarray:
        file = self.folder / self.record.articles
        return articles.load(file) if file.exists() else articles.NONE

    # Its answers

    def stored(self, corpus: Corpus) -> Predictions | None:
        if corpus.fingerprint not in self._stored:
            if file := file_of(self.folder, corpus):
                self._stored[corpus.fingerprint] = Predictions.read(file, corpus)
            elif corpus.parent is not None and (whole := self.stored(corpus.parent)):
                self._stored[corpus.fingerprint] = whole.of(corpus)
        return self._stored.get(corpus.fingerprint)

    def answers(self, corpus: Corpus) -> Predictions:
        if found := self.stored(corpus):
            return found
        if corpus.fingerprint not in self._computed:
            with user_code.reporting_errors():
                scores = self.system.scores(corpus)
            seen = self._leaks(corpus)
            found = Predictions(corpus, scores, included=~seen, left_out=int(seen.sum()))
            self._computed[corpus.fingerprint] = found
        return self._computed[corpus.fingerprint]

    def scored(self, corpus: Corpus, with_own_code: bool = False) -> np.ndarray:
        if found := self.stored(corpus):
            return found.included
        may_answer = self.can_answer and not self.is_outdated
        if self.record.code:
            may_answer &= with_own_code and self.record.kind != "function"
        return ~self._leaks(corpus) if may_answer else np.zeros(len(corpus), bool)

    def _leaks(self, corpus: Corpus) -> np.ndarray:
        """Which new questions may not be scored.

        A caller who asks about the run's own training questions means to.
        """
        is_own_corpus = self.record.store in (corpus.store.folder.name, corpus.store.fingerprint)
        if is_own_corpus or (corpus.answers < 0).any():
            return np.zeros(len(corpus), bool)
        return self.seen(corpus)


def replay_sample(dev: Corpus) -> Corpus:
    return dev.take(np.unique(np.linspace(0, len(dev) - 1, REPLAYED).astype(int)))


def are_other_objects(recorded: str, named: str) -> bool:
    """Whether two names are of different objects that this process was given."""
    if not all(user_code.is_passed(n) and user_code.is_available(n) for n in (recorded, named)):
        return False
    first, second = (user_code.unwrapped(user_code.load(name)) for name in (recorded, named))
    return first != second
