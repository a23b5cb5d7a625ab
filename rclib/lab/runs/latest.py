"""Which run of each system was last asked for, and `results.csv`, which lists those. None of it needs the data."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from rclib import machine
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.lab.runs.run import Run
from rclib.lab.runs.store import Store
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS
from rclib.settings import Settings
from rclib.storage import Damaged, is_writable, locked, read_json, remove, write_json

RESULT_COLUMNS = ["system", "split", "n", "accuracy", "data", "seed", "run"]
REMEDY = "Delete it, and run that system again: its run is kept."


class Latest:
    def __init__(self, dataset: str) -> None:
        self.folder = machine.outputs_dir() / dataset

    def file(self, key: str) -> Path:
        return self.folder / "latest" / f"{key.removesuffix(NO_PARSE)}.json"

    def note(self, key: str) -> dict[str, Any] | None:
        return read_json(self.file(key), REMEDY) if self.file(key).exists() else None

    def notes(self, corpus: str | None = None) -> dict[str, dict[str, Any]]:
        """By system, in the order of the tables. A damaged one is left out, and said to be."""
        keys = {file.stem for file in self.folder.glob("latest/*.json")}
        order = [*(key for system in SYSTEMS for key in (system, system + ENSEMBLE) if key in keys), *sorted(keys)]
        notes = {}
        for key in dict.fromkeys(order):
            try:
                notes[key] = read_json(self.file(key), REMEDY)
            except Damaged as error:
                print(error, file=machine.notices())
        return {key: note for key, note in notes.items() if corpus in (None, note["corpus"])}

    def results(self, corpus: str) -> pd.DataFrame:
        notes = self.notes(corpus).values()
        table = pd.DataFrame([row for note in notes for row in note["results"]], columns=RESULT_COLUMNS)
        further = [row for note in notes for row in note.get("further", [{}] * len(note["results"]))]
        return table.join(pd.DataFrame(further))

    def mark(self, key: str, note: dict[str, Any], data: dict[str, Any]) -> None:
        if is_writable(self.folder):
            with locked(self.folder / "results.csv"):
                write_json(self.file(key), note)
                write_json(self.folder / "data.json", data)
                self._write_results(note["corpus"])

    def forget(self, ids: Iterable[str]) -> None:
        with locked(self.folder / "results.csv"):
            notes, ids, listed = self.notes(), set(ids), set()
            with suppress(OSError, ValueError, KeyError):
                listed = set(pd.read_csv(self.folder / "results.csv")["run"])
            for key in (key for key, note in notes.items() if note["run"] in ids):
                remove(self.file(key))
            for corpus in {note["corpus"] for note in notes.values() if note["run"] in listed}:
                self._write_results(corpus)

    def _write_results(self, corpus: str) -> None:
        write_csv(self.folder / "results.csv", self.results(corpus).astype({"seed": "Int64"}))


def latest_run(settings: Settings, system: str) -> Run | None:
    """The run of a system that was last asked for on a data set or, failing that, the one that rclib ships."""
    store, note = Store(settings.name, settings.device), Latest(settings.name).note(system)
    shipped = (run for run in store.shipped(system) if run.folder.name == system)
    return (store.open(note["run"]) if note else None) or next(shipped, None)
