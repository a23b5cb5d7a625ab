"""Where a data set's runs are kept: `outputs/<dataset>/runs/`."""

from datetime import UTC, datetime
from glob import escape
from pathlib import Path
from typing import Any

from rclib.config.settings import Settings
from rclib.ingest.datasets import Dataset
from rclib.lab.runs.provenance import provenance
from rclib.lab.runs.run import FORMAT, SHIPPED, Run
from rclib.util import machine
from rclib.util.storage import Damaged, digest, is_writable, read_json, write_json


class RunStore:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.opened: dict[
            tuple[Path, int], Run | None
        ] = {}  # so that each run is read, and replayed, once

    @property
    def folder(self) -> Path:
        return self.settings.folder / "runs"

    def open(self, id: str) -> Run | None:
        return next((run for run in self.runs(id.rpartition("-")[0]) if run.id == id), None)

    def runs(self, prefix: str = "", data_hash: str | None = None) -> list[Run]:
        """The finished runs whose names start so, newest first. A damaged one is reported, and passed over."""
        folders = (
            [self.folder, SHIPPED / "runs"]
            if self.settings.source == "reference"
            else [self.folder]
        )
        files = [file for folder in folders for file in folder.glob(f"{escape(prefix)}*/run.json")]
        runs = (run for file in files if (run := self._read(file)))
        # A few shipped runs were trained on `wide` too. They count, and have no score on that split.
        on_data = (
            run
            for run in runs
            if data_hash in (None, run.record["corpus"]) or SHIPPED in run.folder.parents
        )
        return sorted(
            on_data,
            key=lambda run: run.record.get("verified", run.record["finished"]),
            reverse=True,
        )

    def _read(self, file: Path) -> Run | None:
        if (key := (file, file.stat().st_mtime_ns)) not in self.opened:
            try:
                self.opened[key] = Run(file.parent, self.settings)
            except Damaged as error:
                print(f"The run {file.parent.name} is left out. {error}", file=machine.notices())
                self.opened[key] = None
        return self.opened[key]

    def finish(self, folder: Path, record: dict[str, Any]) -> Run:
        """Mark a folder as a finished run."""
        write_json(
            folder / "run.json", {"format": FORMAT, **record, **provenance(), "finished": now()}
        )
        run = self.opened[folder / "run.json", (folder / "run.json").stat().st_mtime_ns] = Run(
            folder, self.settings
        )
        run.has_replayed = True
        return run

    def mark_verified(self, run: Run, update: dict[str, Any]) -> None:
        """Note that a run has been found to be up to date, which puts it before others of the same spec."""
        update = update | {"verified": now()}
        run.record |= update
        if is_writable(run.folder):
            earlier = read_json(file) if (file := run.folder / "verified.json").exists() else {}
            write_json(file, earlier | update)


def hash_of_data(data: Dataset) -> str:
    """A hash of the questions that systems learn from or, if there are none, of those that they are tested on."""
    names = ("train", "dev") if "train" in data.splits else data.splits
    return digest(*(data.splits[name].fingerprint for name in names))


def now() -> str:
    return datetime.now(UTC).isoformat()
