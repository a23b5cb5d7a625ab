"""The experiments on one data set: run a system, or find what has been run."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from rclib import machine
from rclib.data.datasets import Dataset, load_dataset
from rclib.data.formats.spreadsheets import write_csv
from rclib.data.parsers import choose_parser
from rclib.runs.naming import choices, has_asked_files, same_files, vectors_digest
from rclib.runs.store import Run, complete, is_finished
from rclib.settings import Settings, load_settings
from rclib.storage import digest, locked, read_json, write_json
from rclib.systems.blends import Blend, Ensemble
from rclib.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS, System, check_names, entry, variant_changes

RESULT_COLUMNS = ["system", "split", "n", "accuracy", "data", "seed", "run"]


class Study:
    """`Study("cnn", epochs=2).run("stanford_reader")` trains that reader, or opens it if it has been trained.

    The run of a system that was last asked for, variants aside, is its *latest*. It is the one that `results.csv`
    lists and `rclib predict` uses, and the one whose seeds and variants the tables look for.
    """

    def __init__(self, dataset: str | Path | Settings = "demo", **changes: Any) -> None:
        self.settings = dataset.but(**changes) if isinstance(dataset, Settings) else load_settings(dataset, **changes)
        check_names(self.settings)
        self.folder = machine.outputs_dir() / self.settings.name

    @cached_property
    def data(self) -> Dataset:
        return load_dataset(self.settings)

    def run(self, system: str, variant: str | None = None, **changes: Any) -> Run:
        """The finished run of a system with this study's settings."""
        settings = self.settings_of(system, variant, **changes)
        if members := entry(system).members:
            self.check_ready(members, **changes)
            run = self._blend(system, [run for member in members for run in self._run_seeds(member, **changes)])
        else:
            run = self._run(system, settings)
        if variant is None:
            self._mark_latest(system, run)
        return run

    def settings_of(self, system: str, variant: str | None = None, **changes: Any) -> Settings:
        fixed = entry(system).fixed
        return self.settings.for_system(system).but(**{**changes, **variant_changes(system, variant), **fixed})

    def check_ready(self, systems: Sequence[str], **changes: Any) -> None:
        """Fail now, not after hours of other work, if the data or a system's vectors, parser or model cannot be had."""
        for system in systems:
            for part in entry(system).members or [system]:
                self._plan(part, self.settings_of(part, **changes))

    def changes_nothing(self, system: str, variant: str) -> bool:
        """Whether the system is already as the variant would make it."""
        plain, varied = (self.like_latest(system, name, None) for name in (None, variant))
        return choices(system, plain) == choices(system, varied)

    def can_run(self, system: str, variant: str | None = None) -> bool:
        """False for what is made of parses alone, where there is no parser."""
        settings = self.settings_of(system, variant)
        only_parses = system == "frame_rules" or (system == "classifier" and settings.features == ("dependency_match",))
        return not only_parses or choose_parser(settings.parser, settings.parser_model, settings.device) is not None

    def has_run(self, system: str, variant: str | None = None) -> bool:
        """Whether `run` would find its work done. It is not for blends."""
        _, _, folder = self._plan(system, self.settings_of(system, variant))
        return is_finished(folder) and Run(folder).has_scores(self.data.scored)

    def find(self, system: str, variant: str | None = None, seed: int | None = None, train: bool = True) -> Run | None:
        """The latest run, or its counterpart with another seed or variant.

        If there is none, the setting `train_missing` has one made, unless `train` forbids it.
        """
        if members := entry(system).members:
            return self._find_blend(system, [self.seeds(member, train=train) for member in members])
        latest, wanted = self._latest(system), self.like_latest(system, variant, seed)
        chosen = choices(system, wanted)
        found = [run for run in self._finished(system) if run.record["choices"] == chosen]
        found = [run for run in found if (same_files(run, latest) if latest else has_asked_files(run, wanted))]
        if found:
            run = max(found, key=lambda run: run.record["finished"])
            run.keep_scores(self.data.scored)
        elif train and self.settings.train_missing and self.can_run(system, variant):
            run = self._run(system, wanted)
        else:
            return None
        if variant is None and (latest is None or latest == run):
            self._mark_latest(system, run)
        return run

    def seeds(self, system: str, variant: str | None = None, train: bool = True) -> dict[int, Run | None]:
        """A system's run for each seed that the settings ask for, and for the latest run's."""
        latest, numbers = self._latest(system), _seeds(system, self.settings_of(system))
        if latest and entry(system).learns and latest.settings.seed not in numbers:
            numbers.append(latest.settings.seed)
        return {seed: self.find(system, variant, seed, train) for seed in numbers}

    def ensemble(self, members: Sequence[Run], latest: bool = True) -> Run:
        """The run that averages the members' probabilities."""
        name, names = members[0].name + ENSEMBLE, sorted(member.folder.name for member in members)
        record = {"system": name, "name": name, "members": names, "settings": members[0].record["settings"]}
        folder = self.folder / "runs" / f"{name}-{digest(names)}"
        run = self._complete(Ensemble(members), record, folder, members[0].settings.train_fraction)
        if latest:
            self._mark_latest(name, run)
        return run

    def results(self) -> pd.DataFrame:
        """A row for each system's latest run on each split, as in `results.csv`."""
        notes = {file.stem: read_json(file) for file in self.folder.glob("latest/*.json")}
        order = dict.fromkeys([*(name for system in SYSTEMS for name in (system, system + ENSEMBLE)), *sorted(notes)])
        current = [notes[name] for name in order if name in notes and notes[name]["corpus"] == self._corpus]
        return pd.DataFrame([row for note in current for row in note["results"]], columns=RESULT_COLUMNS)

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        """Write `tables/<name>.csv`, with the name of the data in every row."""
        write_csv(self.folder / "tables" / f"{name}.csv", table.reset_index().assign(data=self.data.label))

    @property
    def _corpus(self) -> str:
        return digest(self.data.train.fingerprint, self.data.dev.fingerprint)

    def _plan(self, system: str, settings: Settings) -> tuple[System, dict[str, Any], Path]:
        """The system, unfitted; what its run will record; and where that run belongs."""
        corpus = self._corpus  # first, as missing data is the first thing to hear about
        made, inputs, name = entry(system).make(settings), {}, system
        kept = {setting: getattr(settings, setting) for setting in entry(system).uses}
        if "embeddings" in kept and settings.embeddings != "random":
            inputs["vectors"] = vectors_digest(settings)
        if parser := getattr(made, "parser", None):
            inputs["parser"] = parser.identity
            kept |= {"parser": parser.name, "parser_model": settings.parser_model}
        elif "language_model" in kept:
            inputs |= getattr(made, "identity", {})
            kept["lm_words"] = inputs["words"]  # the default depends on the device, and a run must not
        elif getattr(made, "lacks_parses", False):
            name, kept["parser"] = system + NO_PARSE, "none"
        chosen = choices(system, settings)
        record = {"system": system, "name": name, "settings": kept, "choices": chosen, "inputs": inputs}
        return made, record, self.folder / "runs" / f"{name}-{digest(chosen, inputs, corpus)}"

    def _run(self, system: str, settings: Settings) -> Run:
        return self._complete(*self._plan(system, settings), settings.train_fraction)

    def _run_seeds(self, system: str, **changes: Any) -> list[Run]:
        first, *others = _seeds(system, self.settings_of(system, **changes))
        runs = [self.run(system, None, **changes | {"seed": first})]
        return runs + [self._run(system, self.settings_of(system, None, **changes | {"seed": seed})) for seed in others]

    def _blend(self, system: str, members: Sequence[Run]) -> Run:
        names = [member.folder.name for member in members]
        record = {"system": system, "name": system, "members": names, "settings": {}}
        folder = self.folder / "runs" / f"{system}-{digest(sorted(names))}"
        return self._complete(Blend(members), record, folder, max(run.settings.train_fraction for run in members))

    def _find_blend(self, system: str, seeds: Sequence[dict[int, Run | None]]) -> Run | None:
        """Fitting one takes a moment, so it counts as there once its members are."""
        members = [run for own in seeds for run in own.values()]
        if not all(members):
            return None
        run = self._blend(system, list(filter(None, members)))
        self._mark_latest(system, run)
        return run

    def _complete(self, system: System, record: dict[str, Any], folder: Path, fraction: float) -> Run:
        data = self.data
        if not is_finished(folder):
            record = {**record, "corpus": self._corpus, "data": data.describe()}
            complete(folder, system, data.train.sample(fraction, seed=0), data.scored, record)
        run = Run(folder, self.settings.device)
        run.keep_scores(data.scored)
        return run

    def _finished(self, system: str) -> list[Run]:
        runs = (Run(file.parent, self.settings.device) for file in self.folder.glob(f"runs/{system}*/run.json"))
        return [run for run in runs if (run.record["system"], run.record["corpus"]) == (system, self._corpus)]

    def _latest(self, system: str) -> Run | None:
        """The latest run, unless it is on other data or goes against a setting that the user has asked for."""
        run, own = latest_run(self.settings, system), self.settings_of(system)
        if run is None or run.members or run.record["corpus"] != self._corpus or not has_asked_files(run, own):
            return None
        theirs, ours = run.record["choices"], choices(system, own)
        return run if all(theirs.get(name) == ours.get(name) for name in self.settings.changes) else None

    def like_latest(self, system: str, variant: str | None, seed: int | None) -> Settings:
        """The latest run's settings, under the user's changes, with another variant or seed."""
        latest = self._latest(system)
        theirs = {name: getattr(latest.settings, name) for name in entry(system).uses} if latest else {}
        changes = {name: value for name, value in theirs.items() if name not in self.settings.changes}
        return self.settings_of(system, variant, **changes | ({} if seed is None else {"seed": seed}))

    def _mark_latest(self, system: str, run: Run) -> None:
        seed = run.record["settings"].get("seed") if "members" not in run.record else None
        rows = [
            (
                run.name,
                split,
                len(corpus),
                round(run.accuracy(corpus), 3),
                self.data.label_of(split) + (f", set {corpus.fingerprint[:6]}" if split == "eval" else ""),
                seed,
                run.folder.name,
            )
            for split, corpus in self.data.scored.items()
        ]
        with locked(self.folder / "results.csv"):
            note = {"run": run.folder.name, "corpus": self._corpus, "results": rows}
            write_json(self.folder / "latest" / f"{system}.json", note)
            about = {"label": self.data.label, "description": self.data.describe(), "family": self.data.family}
            about["origin"] = self.data.origin
            write_json(self.folder / "data.json", about)
            write_csv(self.folder / "results.csv", self.results().astype({"seed": "Int64"}))


def _seeds(system: str, settings: Settings) -> list[int]:
    return list(range(settings.seed, settings.seed + (settings.seeds if entry(system).neural else 1)))


def latest_run(settings: Settings, system: str) -> Run | None:
    """The run of a system that was last asked for on a data set. The data itself need not be at hand."""
    folder = machine.outputs_dir() / settings.name
    note = folder / "latest" / f"{system.removesuffix(NO_PARSE)}.json"
    run = folder / "runs" / read_json(note)["run"] if note.exists() else None
    return Run(run, settings.device) if run and is_finished(run) else None
