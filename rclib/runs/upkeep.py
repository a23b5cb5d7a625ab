"""Listing a data set's runs, and removing one with all that was drawn from it. Neither needs the data."""

import re
from contextlib import suppress
from pathlib import Path

import pandas as pd

from rclib.errors import RclibError, unknown
from rclib.runs.latest import Latest
from rclib.runs.run import Run, is_finished
from rclib.runs.store import Store
from rclib.settings import Settings, in_words
from rclib.storage import Damaged, locked, read_json, remove
from rclib.systems.table import ENSEMBLE, NO_PARSE, notebook_of


def list_runs(settings: Settings) -> pd.DataFrame:
    """A row for each run, with its stored scores, and the settings in which it departs from the data set's file."""
    store, latest = Store(settings.name), {note["run"] for note in Latest(settings.name).notes().values()}
    finished, rows = store.finished(), []
    for run in finished:
        marks = {"latest": run.id in latest, "shipped": run.folder.parent != store.folder}
        marks |= {"earlier version": run.is_earlier, "edited code": bool(run.record.get("edited"))}
        state = ", ".join(mark for mark, holds in marks.items() if holds)
        changed = " ".join(f"{name}={in_words(value)}" for name, value in run.departures(settings).items())
        about = {"MB": _megabytes(run.folder), "state": state, "settings": changed}
        rows.append({"run": run.id, **_scores(run), **about})
    for folder in _folders(store):
        if folder.name not in {run.id for run in finished}:
            state = "damaged" if is_finished(folder) else "unfinished"
            rows.append({"run": folder.name, "MB": _megabytes(folder), "state": state})
    table = pd.DataFrame(rows)
    return table[[name for name in ("run", "dev", "test", "eval", "MB", "state", "settings") if name in table]]


def remove_run(settings: Settings, name: str) -> list[str]:
    """Delete a run, the blends of it, and the tables and chapters that show it. Returns what to tell the user."""
    store = Store(settings.name)
    ids, own = [_identify(store, name)], {run.id: run for run in store.own()}
    for id in ids:
        ids += [other for other, run in own.items() if id in run.record.get("members", ()) and other not in ids]
    latest = {note["run"] for note in Latest(settings.name).notes().values()}
    chapters = _drop_derived(store.folder.parent, [own[id] for id in ids if id in own], latest)
    Latest(settings.name).forget(ids)
    for id in reversed(ids):
        with locked(store.folder / id):
            remove(store.folder / id / "run.json")
            remove(store.folder / id)
    said = [f"Removed {id}." for id in ids]
    return said + [f"It was in chapters {', '.join(chapters)}, which are to be run again."] * bool(chapters)


def _folders(store: Store) -> list[Path]:
    return sorted(folder for folder in store.folder.glob("[!.]*") if folder.is_dir())


def _identify(store: Store, name: str) -> str:
    """The run of that id or folder, or the only one of that system."""
    ids = [folder.name for folder in _folders(store)]
    if (id := Path(name).name) in ids and (id == name or Path(name).resolve() == store.folder / id):
        return id
    found = [id for id in ids if id.rpartition("-")[0] == name] or [run.id for run in store.own() if run.title == name]
    if len(found) > 1:
        raise RclibError(f"{name} has {len(found)} runs. Name one: {', '.join(found)}.")
    if not found and any(name in (run.id, run.name) for run in store.shipped()):
        raise RclibError(f"{name} is one of the reference runs that come with rclib, and is not removed.")
    if not found:
        raise unknown("run", name, ids or ["(none)"])
    return found[0]


def _drop_derived(folder: Path, runs: list[Run], latest: set[str]) -> list[str]:
    """Delete the tables and executed chapters that may show some runs. Returns the chapters' numbers."""
    ids, stale = {run.id for run in runs}, []
    for table in folder.glob("tables/*.csv"):
        try:
            shows = not ids.isdisjoint(read_json(table.with_name(f".{table.stem}.runs")))
        except Damaged:  # released versions did not note the runs of a table
            shows = any(run.title in table.read_text(encoding="utf-8") for run in runs)
        if shows:
            stale.append(table.stem)
            remove(table)
    systems = {run.name.removesuffix(ENSEMBLE).removesuffix(NO_PARSE) for run in runs if run.id in latest}
    numbers, dropped = {notebook_of(system) for system in systems & {"classifier", "stanford_reader"}}, []
    for chapter in sorted(folder.glob("notebooks/*.ipynb")):
        saved = re.findall(r'save_table\(\\"(\w+)', chapter.read_text(encoding="utf-8"))
        if chapter.name[:2] in numbers or not set(saved).isdisjoint(stale):
            dropped.append(chapter.name[:2])
            remove(chapter)
    if stale or dropped or ids & latest:
        remove(folder / "report.html")
    return dropped


def _scores(run: Run) -> dict[str, str]:
    scores = {}
    for file in sorted(run.folder.glob("predictions/*.parquet"), key=lambda file: file.stat().st_mtime):
        with suppress(OSError, ValueError, KeyError):
            right = pd.read_parquet(file, columns=["correct"])["correct"]
            scores[file.stem.rpartition("-")[0]] = f"{100 * right.mean():.1f}"
    return scores


def _megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*')) / 1e6:.1f}"
