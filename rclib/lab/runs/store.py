"""Where a data set's runs are kept: `outputs/<dataset>/runs/`."""

from dataclasses import replace
from datetime import UTC, datetime
from glob import escape
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import rclib
from rclib.config.settings import Settings
from rclib.lab.runs.combinations import Combination, unfitted
from rclib.lab.runs.provenance import provenance
from rclib.lab.runs.record import Record, is_finished, read_record
from rclib.lab.runs.result import Result
from rclib.lab.runs.run import SHIPPED, Run
from rclib.lab.runs.source import Source
from rclib.lab.runs.transfer import Transfer
from rclib.lab.runs.upgrade import upgrade_started
from rclib.util import machine
from rclib.util.storage import Damaged, digest, remove, write_json


class Started(NamedTuple):
    """A run that is not finished."""

    folder: Path
    source: Source
    time: str


class RunStore:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self._opened: dict[tuple[Path, int], Result | None] = {}  # by record, and its time

    @property
    def folder(self) -> Path:
        return self.settings.folder / "runs"

    def runs(self, prefix: str = "") -> list[Result]:
        """The finished runs whose names start so, newest first."""
        folders = [self.folder]
        if self.settings.source == "reference":
            folders.append(SHIPPED / "runs")
        files = [file for each in folders for file in each.glob(f"{escape(prefix)}*/run.json")]
        runs = filter(None, map(self._open, files))
        return sorted(runs, key=lambda run: run.record.finished, reverse=True)

    def open(self, id: str) -> Result | None:
        name = id.rpartition("-")[0]
        return next((run for run in self.runs(name) if run.id == id), None)

    def _open(self, file: Path) -> Result | None:
        """A damaged run is reported once, and passed over."""
        key = (file, file.stat().st_mtime_ns)
        if key not in self._opened:
            try:
                self._opened[key] = open_folder(file.parent, self.settings)
            except Damaged as error:
                print(f"The run {file.parent.name} is left out. {error}", file=machine.notices())
                self._opened[key] = None
        return self._opened[key]

    def stopped(self, key: str) -> list[Started]:
        """The unfinished runs with a key, newest first."""
        found = []
        for folder in self.folder.glob(f"{escape(key.rpartition('-')[0])}-*/"):
            if is_finished(folder) or _is_empty(folder):
                continue
            try:
                started = upgrade_started(folder)
            except Damaged:
                continue
            if started["key"] == key:
                found.append(Started(folder, started["source"], started.get("time", "")))
        return sorted(found, key=lambda each: each.time, reverse=True)

    def start(self, key: str, source: Source) -> Started:
        """Make a new folder for a key. Those of its earlier runs stay."""
        name = key.rpartition("-")[0]
        for attempt in count():
            folder = self.folder / (f"{name}-{digest(key, attempt)}" if attempt else key)
            if _is_empty(folder):
                break
            if is_finished(folder):
                read_record(folder)  # a damaged run is for the user to restore or delete
        started = Started(folder, source, now())
        write_json(folder / "started.json", {"key": key, "source": source, "time": started.time})
        return started

    def finish(self, record: Record) -> Any:
        """Write a run's record, which marks it as finished, and return the run."""
        about = provenance() | {"version": rclib.__version__, "finished": now()}
        folder = self.folder / record.id
        write_json(folder / "run.json", record.model_dump(mode="json") | about)
        remove(folder / "started.json")
        return self._open(folder / "run.json")


def open_folder(folder: Path, study: Settings | None = None) -> Result:
    """The finished run in a folder. `study` is the settings of its data set, if they are known."""
    record = read_record(folder)
    if record.kind == "transfer":
        source = Path(record.source_run)
        has_source = bool(record.source_run) and is_finished(source)
        return Transfer(folder, study, record, open_folder(source) if has_source else None)
    if record.kind == "blend":
        members = [open_folder(_member_folder(folder, id), study) for id in record.members]
        system = replace(unfitted(record.name, members), **record.fitted)
        return Combination(record, members, lambda: system)
    return Run(folder, study, record)


def _member_folder(blend: Path, id: str) -> Path:
    """A member lies beside its blend or, for the data set `reference`, among the shipped runs."""
    places = [blend.with_name(id)]
    if blend.parent.parent.name == "reference":
        places += [SHIPPED / "runs" / id, SHIPPED / "runs" / id.rpartition("-")[0]]
    return next(filter(is_finished, places), places[0])


def _is_empty(folder: Path) -> bool:
    """It may be missing, or hold only the hidden scraps of a write that was killed."""
    return not any(folder.glob("[!.]*"))


def now() -> str:
    return datetime.now(UTC).isoformat()
