"""The experiments on one data set: run a system, or find what has been run."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from shutil import copytree
from typing import Any

import numpy as np
import pandas as pd

from rclib.config.files import load_settings
from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset, load_dataset
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.ingest.parsers import choose_parser
from rclib.lab import reference
from rclib.lab.chapters import specs_to_run
from rclib.lab.runs import lookup, results
from rclib.lab.runs.fitting import Fitter, borrowed_id, find_combined
from rclib.lab.runs.predict import find_trained, is_run_or_folder, trained_run
from rclib.lab.runs.predictions import Predictions, file_of
from rclib.lab.runs.run import Run, is_ours
from rclib.lab.runs.spec import Spec, hyperparameter_changes, make_spec, refuse_unused
from rclib.lab.runs.store import RunStore, hash_of_data
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS, check_names, entry, own_variant
from rclib.util import machine, user_code
from rclib.util.errors import Interrupted, RclibError
from rclib.util.storage import Damaged, digest, is_writable, locked, write_json


class Study:
    """`Study("cnn", epochs=2).run("stanford_reader")` trains that reader, or opens it if it has been trained."""

    def __init__(self, dataset: str | Path | Settings = "demo", **changes: Any) -> None:
        settings = dataset if isinstance(dataset, Settings) else load_settings(dataset, **changes)
        self.settings = settings.changed(**changes) if isinstance(dataset, Settings) else settings
        check_names(self.settings)
        self.store = RunStore(self.settings)

    @property
    def folder(self) -> Path:
        return self.settings.folder

    @property
    def is_reference(self) -> bool:
        return self.settings.source == "reference"

    @cached_property
    def data(self) -> Dataset:
        with _interruptible():
            return reference.load_reference() if self.is_reference else load_dataset(self.settings)

    @cached_property
    def data_hash(self) -> str:
        return reference.data_hash() if self.is_reference else hash_of_data(self.data)

    def spec(self, system: Any, variant: str | None = None, **changes: Any) -> Spec:
        if not isinstance(system, Spec):
            return make_spec(self.settings, system, variant, **changes)
        if variant or changes:
            return make_spec(system.settings, system.system, variant, **changes)
        return (
            replace(system, entry=entry(system.system))
            if user_code.file_of(system.system).is_file()
            else system
        )

    def chosen(self) -> Spec:
        """The spec that the parameters `system` and `variant` choose. It may not overrule another parameter."""
        spec = self.spec(
            self.settings.system, own_variant(self.settings.system, self.settings.variant)
        )
        refuse_unused(
            [spec],
            {
                k: v
                for k, v in hyperparameter_changes(self.settings).items()
                if k in spec.entry.uses
            },
        )
        return spec

    def sample(self, corpus: Corpus, size: int | None = None) -> np.ndarray:
        """A mask of the questions that the parameter `sample` picks. It is the same for every system."""
        return np.random.default_rng(0).permutation(len(corpus)) < (
            size or self.settings.sample or len(corpus)
        )

    # Making runs

    def run(self, system: Any, variant: str | None = None, **changes: Any) -> Run:
        """The finished run of a system, trained if need be. A run's folder stands for a trained system."""
        if is_run_or_folder(system):
            if variant or changes:
                raise RclibError(
                    "A finished run takes no hyperparameters. To fine-tune it, set `init_from`."
                )
            return self._recorded(self._from_folder(trained_run(system, self.settings)))
        self.forget_checks()
        spec = self.spec(system, variant, **changes)
        if "seeds" in changes and not spec.entry.members:
            raise RclibError("One run has one `seed`. For several, call `run` with each.")
        with _interruptible():
            return self._recorded(self._make(spec))

    def _make(self, spec: Spec) -> Run:
        if spec.entry.learns and spec.settings.trained_on:
            if spec.is_ablation:
                raise RclibError(
                    "`trained_on` takes no variant. Give it the folder of that variant's run."
                )
            return self._from_folder(trained_run(spec.system, spec.settings))
        if spec.entry.members:
            members = self._members(spec)
            self.check_ready(members)
            return self.blend([self._make(member) for member in members], spec.name)
        if self.is_reference:
            if run := self.stored(spec):
                return run
            raise RclibError(
                f"`reference` has no run of {spec.title}, and no text to make one on. Use `cnn_full`."
            )
        if spec.entry.kind == "function":
            included = {
                split: self.sample(corpus, spec.settings.sample)
                for split, corpus in self.data.scored.items()
            }
            return self._fitter().call(spec, included)
        if spec.entry.learns and "train" not in self.data.splits:
            raise RclibError(
                f"{spec.title} must be trained, and '{self.settings.name}' has no training questions. To score one "
                "that was trained elsewhere, set `trained_on` to that data set, or to the folder of its run."
            )
        return self._fitter().train(spec)

    def _from_folder(self, run: Run) -> Run:
        is_here = run.folder.parent == self.store.folder and run.record["corpus"] == self.data_hash
        if is_here and run.has_scores(self.data.scored):
            self.replay(run)
            return run
        if self.is_reference:
            raise RclibError(
                "`reference` has no text for a system to answer. Use `cnn_full`, or your own data."
            )
        return self._fitter().borrow(run)

    def _members(self, spec: Spec) -> list[Spec]:
        """A blend's members, with each of their seeds."""
        members = [make_spec(spec.settings, member) for member in spec.entry.members]
        return [member.with_seed(seed) for member in members for seed in member.seeds]

    def run_missing(self, chapter: str) -> None:
        """Run a chapter's baselines and, if the settings allow it, train what it lacks."""
        try:
            for spec in specs_to_run(self, chapter):
                try:
                    with _interruptible():
                        self._announce(self._make(spec))
                except NoModel as error:
                    print(f"{spec.title} is left out. {error}", file=machine.notices())
        finally:
            self._write_results()

    def ensemble(self, members: Sequence[Run]) -> Run:
        """The run that averages the members' probabilities."""
        about = {
            "title": f"{members[0].plain_title}, ensemble",
            "settings": members[0].record["settings"],
        }
        about["ablation"] = members[0].record.get("ablation", False)
        return self._recorded(self._fitter().combine(members, members[0].name + ENSEMBLE, about))

    def blend(self, members: Sequence[Run], name: str | None = None) -> Run:
        """The run that multiplies the members' probabilities, each to a power fitted on dev."""
        if lacking := [
            member.title for member in members if not member.scored(self.data.dev).any()
        ]:
            raise RclibError(
                f"A blend is fitted on dev, for which {lacking[0]} has no predictions."
            )
        about: dict[str, Any] = {"settings": {}}
        if name is None:
            name = "_plus_".join(dict.fromkeys(member.name for member in members))
            about["title"] = " + ".join(dict.fromkeys(member.plain_title for member in members))
        return self._recorded(self._fitter().combine(members, name, about))

    def save_predictions(
        self, title: str, answers: Mapping[str, Predictions], notes: Sequence[str] = ()
    ) -> Run:
        """A run of predictions that were made elsewhere. Another split under the same title adds to that run."""
        name, title, notes, fitter = _file_name(title), title.strip(), list(notes), self._fitter()
        content = {
            k: digest(v.corpus.fingerprint, v.scores.tolist(), v.answered.tolist())
            for k, v in answers.items()
        }
        with locked(self.store.folder / name):
            earlier = next(
                (run for run in self.store.runs(f"{name}-", self.data_hash) if run.name == name),
                None,
            )
            if earlier and (not earlier.record.get("scored") or earlier.plain_title != title):
                raise RclibError(
                    f"{earlier.plain_title} is already stored as {name}. Choose another --name."
                )
            before = earlier.record["scored"] if earlier else {}
            if earlier and any(
                before.get(split, value) != value for split, value in content.items()
            ):
                notes.append(
                    f"These predictions replace those of {earlier.id}, on {' and '.join(before)}."
                )
                before = {}
            id = f"{name}-{digest(title, before | content, self.data_hash)}"
            if earlier and before and earlier.id != id:
                copytree(
                    earlier.folder / "predictions",
                    self.store.folder / id / "predictions",
                    dirs_exist_ok=True,
                )
            record = {
                "system": name,
                "name": name,
                "title": title,
                "scored": before | content,
                "notes": notes,
            }
            is_pretrained = self.settings.pretrained or bool(earlier and before and earlier.warning)
            run = fitter.save(
                id, record | {"predictions_only": True, "pretrained": is_pretrained}, answers
            )
            self._write_results()
        return run

    def _fitter(self) -> Fitter:
        data_hash = self.data_hash  # first, as missing data is the first thing to hear about
        self.settings.claim_folder()
        return Fitter(self.store, self.data, data_hash)

    def _recorded(self, run: Run) -> Run:
        self._announce(run)
        self._write_results()
        return run

    def _announce(self, run: Run) -> None:
        """Say what a reader of its score should know."""
        for note in [*run.notes, *left_out_notes(run, self.data)]:
            print(f"{run.title}: {note}", file=machine.notices())

    def _write_results(self) -> None:
        data = self.data
        about = {
            "label": data.label,
            "description": data.describe(),
            "family": data.family,
            "origin": data.origin,
        }
        if is_writable(self.settings.claim_folder()):
            with locked(self.folder / "results.csv"):
                write_json(self.folder / "data.json", about | {"hash": self.data_hash})
                write_csv(self.folder / "results.csv", self.results())

    # Finding them. Nothing below trains, downloads or calls a user's function.

    def stored(self, spec: Spec) -> Run | None:
        """The run that a spec describes, if it has been made with today's code."""
        if spec.entry.learns and spec.settings.trained_on:
            lender = None if spec.is_ablation else find_trained(spec.system, spec.settings)
            is_seed = lender and (not spec.entry.neural or spec.settings.seed == self.settings.seed)
            return (
                self.store.open(borrowed_id(lender, self.data_hash)) if lender and is_seed else None
            )
        if spec.entry.members:
            members = [self.stored(member) for member in self._members(spec)]
            return (
                find_combined(self.store, list(filter(None, members)), spec.name)
                if all(members)
                else None
            )
        if not lookup.matching(self.store, spec, self.data_hash, None):
            return None
        inputs = None if self.is_reference else lookup.offline_inputs(spec)
        runs = lookup.matching(self.store, spec, self.data_hash, inputs)
        return next(
            (
                run
                for run in runs
                if (not run.is_outdated if inputs is None else self.replay(run, spec))
            ),
            None,
        )

    def replay(self, run: Run, spec: Spec | None = None) -> bool:
        """Whether a run is up to date. One whose weights are damaged still has its stored predictions."""
        if spec is None and (
            run.members or "borrowed" in run.record or not run.can_answer or run.name == "masked_lm"
        ):
            return not run.is_outdated
        try:
            spec = spec or Spec(run.record["system"], entry(run.record["system"]), run.settings)
            return lookup.is_up_to_date(run, spec, next(iter(self.data.scored.values())))
        except Damaged as error:
            print(f"The run {run.id} cannot answer new questions. {error}", file=machine.notices())
            run.has_replayed = True
            return True

    def find(self, system: Any, variant: str | None = None, seed: int | None = None) -> Run | None:
        """The run that a name means. If there is none, another run of that system may stand in, under its own title."""
        if isinstance(system, str) and system not in SYSTEMS and not user_code.is_name(system):
            return lookup.named(self.store, system, self.settings, self.data_hash)
        spec = self.spec(system, variant)
        run = self.stored(spec if seed is None else spec.with_seed(seed))
        if run or spec.is_ablation or variant or seed is not None:
            return run
        return lookup.named(self.store, spec, self.settings, self.data_hash)

    def seeds(
        self, system: Any, variant: str | None = None, **changes: Any
    ) -> dict[int, Run | None]:
        """A system's run for each seed that the settings ask for."""
        spec = self.spec(system, variant, **changes)
        return {seed: self.stored(spec.with_seed(seed)) for seed in spec.seeds}

    def forget_checks(self) -> None:
        """Have the next look-up load the user's files, and replay runs, afresh."""
        user_code.unload()
        self.store.opened.clear()

    def extras(self) -> list[Run]:
        """The runs that are not of rclib's systems: users' systems, scored files, and systems trained elsewhere."""
        return results.extras(self.store.runs(data_hash=self.data_hash))

    def can_run(self, system: Any, variant: str | None = None) -> bool:
        """False for what must learn where there is nothing to learn from, and for what needs a missing parser."""
        spec = self.spec(system, variant)
        settings = spec.settings
        if self.is_reference:
            return all(map(self.stored, self._members(spec) or [spec]))
        if spec.entry.learns and settings.trained_on:
            lender = None if spec.is_ablation else find_trained(spec.system, settings)
            return lender is not None and lender.can_answer
        if spec.entry.learns and "train" not in self.data.splits:
            return False
        only_parses = spec.system == "frame_rules" or spec.hyperparameters.get("features") == [
            "dependency_match"
        ]
        return (
            not only_parses
            or choose_parser(settings.parser, settings.parser_model, settings.device) is not None
        )

    def check_ready(self, systems: Sequence[Any]) -> None:
        """Fail now, not after hours of other work, if the data or a system's vectors, parser or model cannot be had."""
        if self.data.has_text and not self.settings.trained_on:
            for spec in map(self.spec, systems):
                for part in self._members(spec) or [spec]:
                    lookup.inputs_of(part)

    def results(self) -> pd.DataFrame:
        """A row for each system on each split, as in `results.csv`."""
        runs = results.listed(self.store.runs(data_hash=self.data_hash), self.settings)
        return results.results_table(runs, self.data)

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        """Write `tables/<name>.csv`, with the name of the data in every row. The split `eval` has a name of its own."""
        data, table = self.data, table.reset_index()
        if "data" not in table:
            table["data"] = data.label
            if "split" in table and "eval" in data.splits:
                table.loc[table["split"] == "eval", "data"] = data.label_of("eval")
        write_csv(self.settings.claim_folder() / "tables" / f"{name}.csv", table)

    def shipped_table(self, name: str) -> pd.DataFrame:
        """On `reference`, a table that was made from the text. On other data, an empty one."""
        return reference.table(name) if self.is_reference else pd.DataFrame()


def left_out_notes(run: Run, data: Dataset) -> list[str]:
    return [
        f"On {split}, {run.scored(corpus).sum():,} questions are scored, and {count:,} are left out because it was "
        "trained on their articles."
        for split, corpus in data.scored.items()
        if file_of(run.folder, corpus) and (count := run.left_out(corpus))
    ]


def _file_name(title: str) -> str:
    """What stands for a title in the names of files, and in results.csv."""
    name = re.sub(r"[^\w-]+", "_", title).strip("_-")
    if not name or len(title.encode(errors="replace")) > 100 or not title.isprintable():
        raise RclibError(f"--name {title[:100]!r} should be a few words, such as my_model.")
    if is_ours(name.lower()):
        raise RclibError(
            f"{name} is the name of one of rclib's own systems. Choose another --name."
        )
    return name


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted from None
