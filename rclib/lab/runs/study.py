"""The experiments on one data set: run a system, or find what has been run."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib.config.files import load_settings
from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset, is_prepared, load_dataset
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.ingest.parsers import choose_parser
from rclib.lab import chapters, reference, reference_text
from rclib.lab.runs import elsewhere, finding, results
from rclib.lab.runs.fitting import open_or_fit
from rclib.lab.runs.inputs import inputs_of
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.result import Result
from rclib.lab.runs.run import Run
from rclib.lab.runs.saving import save_predictions
from rclib.lab.runs.spec import Spec, make_spec, refuse_unused
from rclib.lab.runs.store import RunStore
from rclib.lab.runs.transfer import evaluate_transfer
from rclib.lab.systems.table import is_system
from rclib.lab.systems.variants import check_names, check_trainable, own_variant
from rclib.util import machine, user_code
from rclib.util.errors import Interrupted, RclibError
from rclib.util.storage import digest, is_writable, locked, write_json


class Study:
    """`Study("cnn", epochs=2).run("stanford_reader")` trains that reader, or opens its run."""

    def __init__(self, dataset: str | Path | Settings = "demo", **changes: Any) -> None:
        if isinstance(dataset, Settings):
            self.settings = dataset.changed(**changes)
        else:
            self.settings = load_settings(dataset, **changes)
        check_names(self.settings)
        self.store = RunStore(self.settings)
        self._others: dict[str, Study] = {}  # see `other`

    @property
    def folder(self) -> Path:
        return self.settings.folder

    @property
    def is_reference(self) -> bool:
        return self.settings.source == "reference"

    # Its data

    @cached_property
    def data(self) -> Dataset:
        with _interruptible():
            return reference.load_reference() if self.is_reference else load_dataset(self.settings)

    @cached_property
    def data_with_text(self) -> Dataset:
        """The data. For `reference`, its questions are rebuilt from the stories."""
        return reference_text.with_text(self.settings) if self.is_reference else self.data

    @cached_property
    def data_hash(self) -> str:
        """Of the questions that systems learn from or, with none, of those they are tested on."""
        return self._hash_of_data()

    def _hash_of_data(self) -> str:
        if self.is_reference:
            return reference.data_hash()
        splits = self.data.splits
        names = ("train", "dev") if "train" in splits else splits
        return digest(*(splits[name].fingerprint for name in names))

    def about_data(self) -> dict[str, Any]:
        """What a run's record says of it."""
        data = self.data
        return {"corpus": self.data_hash, "data": data.describe(), "data_label": data.label}

    def sample(self, corpus: Corpus, size: int | None = None) -> np.ndarray:
        """A mask of the questions that `sample` picks. It is the same for every system."""
        size = size or self.settings.sample or len(corpus)
        return np.random.default_rng(0).permutation(len(corpus)) < size

    # Its specs

    def spec(self, system: Any, variant: str | None = None, **changes: Any) -> Spec:
        if isinstance(system, Spec):
            return make_spec(system.given, system.system, variant or system.variant, **changes)
        return make_spec(self.settings, system, variant, **changes)

    def chosen(self) -> Spec:
        """The spec that `system` and `variant` choose. It may not overrule another parameter."""
        settings = self.settings
        check_trainable(settings.system)
        spec = self.spec(settings.system, own_variant(settings.system, settings.variant))
        changes = settings.hyperparameter_changes
        refuse_unused([spec], {k: v for k, v in changes.items() if k in spec.entry.uses})
        return spec

    def chosen_seeds(self) -> list[Spec]:
        """The `chosen` spec or, if the caller has set `seeds`, one for each seed."""
        spec = self.chosen()
        return finding.each_seed(spec) if "seeds" in self.settings.changes else [spec]

    # Making runs

    def run(self, system: Any, variant: str | None = None, **changes: Any) -> Result:
        """The finished run of a system, trained if need be.

        A run, or its folder, stands for a system that is already trained.
        """
        user_code.forget_files()
        with _interruptible():
            if elsewhere.is_run_or_folder(system):
                if variant or changes:
                    raise RclibError(
                        "A finished run takes no hyperparameters. To fine-tune it, set `init_from`."
                    )
                run = self.on_this_data(elsewhere.open_run(system, self.settings))
            else:
                spec = self.spec(system, variant, **changes)
                if "seeds" in changes and not spec.entry.members:
                    raise RclibError("One run has one `seed`. For several, call `run` with each.")
                run = self.make(spec)
        self.announce(run)
        self.write_results()
        return run

    def make(self, spec: Spec) -> Result:
        """The work of `run`, for a spec."""
        if spec.entry.learns and spec.settings.trained_on:
            return evaluate_transfer(self, elsewhere.trained_run(self, spec))
        if self.is_reference and spec.entry.kind != "function":
            if run := self.find(spec):
                return run
            raise RclibError(
                f"`reference` has no run of {spec.title}, and no text to make one on. "
                "Use `cnn_quick` or `cnn_full`."
            )
        if spec.entry.learns and "train" not in self.data.splits:
            raise RclibError(
                f"{spec.title} must be trained, and '{self.settings.name}' has no training "
                "questions. To score one that was trained elsewhere, set `trained_on` to that "
                "data set, or to the folder of its run."
            )
        if not spec.entry.members:
            return open_or_fit(self, spec)
        self.check_ready([spec])
        for member in spec.members():
            for each in finding.each_seed(member):
                open_or_fit(self, each)
        blend = self.find(spec)
        assert blend is not None
        return blend

    def on_this_data(self, run: Result) -> Result:
        """A run of this data set as it is, or else its transfer to these questions."""
        is_own = all(self.store.open(part.id) for part in run.members or [run])
        if is_own and finding.is_on_data(run, self):
            is_whole = all(map(run.stored, self.data.scored.values()))
            if is_whole or not run.can_answer or run.record.kind == "function":
                return run
        return evaluate_transfer(self, run)

    def run_missing(self, chapter: str) -> None:
        """Run a chapter's baselines and, if the settings allow it, train what it lacks."""
        try:
            with _interruptible():
                chapters.run_missing(self, chapter)
        finally:
            self.write_results()

    def save_predictions(
        self, title: str, answers: Mapping[str, Predictions], notes: Sequence[str] = ()
    ) -> Run:
        """A run of predictions that were made elsewhere."""
        run = save_predictions(self, title, answers, notes)
        self.write_results()
        return run

    def claim_store(self) -> RunStore:
        """The store, for writing to."""
        _ = self.data_hash  # first, as missing data is the first thing to hear about
        self.settings.claim_folder()
        return self.store

    def announce(self, run: Result) -> None:
        """Say what a reader of its score should know."""
        for note in results.notes_on(run, self.data):
            print(f"{run.title}: {note}", file=machine.notices())

    def can_run(self, system: Any, variant: str | None = None) -> bool:
        """False for what has nothing to learn from, and for what needs a missing parser."""
        spec = self.spec(system, variant)
        settings = spec.settings
        if self.is_reference:
            return self.find(spec) is not None
        if spec.entry.learns and settings.trained_on:
            trained = self.find_trained(spec)
            return trained is not None and trained.can_answer
        if spec.entry.learns and "train" not in self.data.splits:
            return False
        features = spec.hyperparameters.get("features")
        if spec.system == "frame_rules" or features == ["dependency_match"]:
            return bool(choose_parser(settings.parser, settings.parser_model, settings.device))
        return True

    def check_ready(self, systems: Sequence[Any]) -> None:
        """Fail now, and not after hours, if the data, vectors, parser or model cannot be had."""
        if self.data.has_text and not self.settings.trained_on:
            for spec in map(self.spec, systems):
                for part in spec.members() or [spec]:
                    inputs_of(part)

    # Finding runs. Nothing below trains, or calls a user's function.

    def find(
        self, system: Any, variant: str | None = None, seed: int | None = None
    ) -> Result | None:
        """The run with exactly this key, or None. A run's id, title or short name will do too."""
        system = user_code.name_of(system)
        if isinstance(system, str) and not is_system(system):
            runs = finding.named(self, system)
            return next((run for run in runs if seed in (None, run.settings.seed)), None)
        spec = system if isinstance(system, Spec) and not variant else self.spec(system, variant)
        return finding.find(self, spec if seed is None else spec.with_seed(seed))

    def seeds(self, system: Any, variant: str | None = None, **changes: Any) -> list[Result]:
        """A system's runs for the seeds that the settings ask for, all of the same code."""
        return finding.seeds(self, self.spec(system, variant, **changes))

    def extras(self) -> list[list[Result]]:
        """The users' systems, scored files and transfers, each as a list of its seeds."""
        return finding.extras(self)

    def find_trained(self, system: Spec | str) -> Result | None:
        """The run that would answer other questions. It follows `trained_on`."""
        return elsewhere.find_trained(self, system)

    def other(self, settings: Settings) -> "Study":
        """The study of another data set, only for finding its runs."""
        if settings.dataset not in self._others:
            self._others[settings.dataset] = _StudyToRead(settings)
        return self._others[settings.dataset]

    # Its tables

    def results(self) -> pd.DataFrame:
        """A row for each system on each split, as in `results.csv`."""
        return results.results_table(self)

    def write_results(self) -> None:
        data = self.data
        about = {
            "label": data.label,
            "description": data.describe(),
            "family": data.family,
            "origin": data.origin,
            "hash": self.data_hash,
        }
        if is_writable(self.settings.claim_folder()):
            with locked(self.folder / "results.csv"):
                write_json(self.folder / "data.json", about)
                write_csv(self.folder / "results.csv", self.results())

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        """Write `tables/<name>.csv`, with the name of the data in every row."""
        table = table.reset_index()
        if "data" not in table:
            table["data"] = self.data.label
            if "split" in table and "eval" in self.data.splits:
                table.loc[table["split"] == "eval", "data"] = self.data.label_of("eval")
        write_csv(self.settings.claim_folder() / "tables" / f"{name}.csv", table)

    def shipped_table(self, name: str) -> pd.DataFrame:
        """On `reference`, a table that was made from the text. On other data, an empty one."""
        return reference.table(name) if self.is_reference else pd.DataFrame()


class _StudyToRead(Study):
    """A trained system needs no corpus. Data that is not on this machine is not compared."""

    def _hash_of_data(self) -> str:
        """It is "" if the data is not at hand."""
        try:
            is_at_hand = self.is_reference or is_prepared(self.settings)
            return super()._hash_of_data() if is_at_hand else ""
        except RclibError:
            return ""


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted from None
