"""Listing a data set's runs, and removing one with all that was drawn from it. Neither needs the data."""

import html
import json
import shlex
from base64 import b64encode
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from rclib.errors import RclibError, unknown
from rclib.lab.runs.latest import Latest
from rclib.lab.runs.run import Run, is_finished
from rclib.lab.runs.store import Store
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS, notebook_of, title
from rclib.settings import Settings, in_words
from rclib.storage import Damaged, is_writable, locked, opened, read_json, remove


def list_runs(settings: Settings) -> pd.DataFrame:
    """A row for each run, with its stored scores, and the settings in which it departs from the data set's file."""
    store, latest = Store(settings.name), _latest(settings)
    finished, rows = store.finished(), []
    corpora = {run.record["corpus"] for run in finished}
    for run in finished:
        marks = {"latest": run.id in latest, "shipped": run.folder.parent != store.folder}
        marks |= {"earlier version": run.is_earlier, "edited code": bool(run.record.get("edited"))}
        state = ", ".join(mark for mark, holds in marks.items() if holds)
        changed = " ".join(f"{name}={in_words(value)}" for name, value in run.departures(settings).items())
        about = {"MB": _megabytes(run.folder), "state": state, "settings": changed}
        about |= {"data": run.record["corpus"][:6]} if len(corpora) > 1 else {}  # only the same data compares
        rows.append({"run": run.id, **_scores(run), **about})
    for folder in _folders(store):
        if folder.name not in {run.id for run in finished}:
            state = "damaged" if is_finished(folder) else "unfinished"
            rows.append({"run": folder.name, "MB": _megabytes(folder), "state": state})
    table = pd.DataFrame(rows)
    return table[[name for name in ("run", "data", "dev", "test", "eval", "MB", "state", "settings") if name in table]]


def remove_run(settings: Settings, name: str) -> list[str]:
    """Delete a run, the blends of it, and the tables and chapters that show it. Returns what to tell the user."""
    store = Store(settings.name)
    ids, own = _identify(store, name), {run.id: run for run in store.own()}
    if not is_writable(store.folder):
        raise RclibError(f"{store.folder} is read-only.")
    for id in ids:
        ids += [other for other, run in own.items() if id in run.record.get("members", ()) and other not in ids]
    said = _forget(settings, {id: own[id].title if id in own else _title(id) for id in ids})
    for id in reversed(ids):
        with locked(store.folder / id):
            remove(store.folder / id / "run.json")
            remove(store.folder / id)
    return [*(f"Removed {id}." for id in ids), *said]


def forget_deleted(settings: Settings) -> list[str]:
    """Do the same for the latest runs whose folders have been deleted by hand. Returns what to tell the user."""
    store = Store(settings.name)
    if not store.folder.is_dir() or not is_writable(store.folder):  # results that are kept without their runs
        return []
    gone = [id for id in _latest(settings) if not (store.folder / id).exists() and not store.open(id)]
    said = _forget(settings, {id: _title(id) for id in gone}) if gone else []
    return [*(f"The folder of {id} is gone, so the run has left the results." for id in gone), *said]


def _latest(settings: Settings) -> list[str]:
    return [note["run"] for note in Latest(settings.name).notes().values()]


def _title(id: str) -> str:
    return title(id.rpartition("-")[0] or id)


def _folders(store: Store) -> list[Path]:
    return sorted(folder for folder in store.folder.glob("[!.]*") if folder.is_dir())


def _identify(store: Store, name: str) -> list[str]:
    """The run of that id or folder, the only one of that system, or all that were scored under that name."""
    ids = [folder.name for folder in _folders(store)]
    if (id := Path(name).name) in ids and (id == name or Path(name).resolve() == store.folder / id):
        return [id]
    own = list(store.own())
    found = [id for id in ids if id.rpartition("-")[0] == name] or [run.id for run in own if run.title == name]
    if len(found) > 1 and not set(found) <= {run.id for run in own if run.record.get("scored")}:
        raise RclibError(f"{name} has {len(found)} runs. Name one: {', '.join(found)}.")
    if not found and any(name in (run.id, run.name) for run in store.shipped()):
        raise RclibError(f"{name} is one of the reference runs that come with rclib, and is not removed.")
    if not found:
        raise unknown("run", name, ids or ["(none)"])
    return found


def _forget(settings: Settings, titles: Mapping[str, str]) -> list[str]:
    """Take runs, given as titles by id, out of the results, and delete what may show them. It can all be made again."""
    latest, ids = Latest(settings.name), set(titles)
    folder, shown, stale = latest.folder, ids.intersection(_latest(settings)), []
    for table in folder.glob("tables/*.csv"):
        try:
            shows = not ids.isdisjoint(read_json(table.with_name(f".{table.stem}.runs")))
        except Damaged:  # released versions did not note the runs of a table
            shows = any(name in table.read_text(encoding="utf-8", errors="replace") for name in titles.values())
        if shows:
            stale.append(table)
    systems = {id: id.rpartition("-")[0].removesuffix(NO_PARSE) for id in shown}
    numbers = {notebook_of(system) for system in systems.values() if system in ("classifier", "stanford_reader")}
    names = [*ids, *(titles[id] for id, system in systems.items() if system.removesuffix(ENSEMBLE) not in SYSTEMS)]
    chapters = {}
    for chapter in sorted(folder.glob("notebooks/*.ipynb")):
        text = chapter.read_text(encoding="utf-8", errors="replace")
        saves = any(f'save_table(\\"{table.stem}\\"' in text for table in stale)
        if saves or chapter.name[:2] in numbers or any(_has_cell(text, name) for name in names):
            chapters[chapter] = text
    figures = [
        figure
        for figure in folder.glob("figures/*.pdf")
        if any(b64encode(figure.read_bytes()).decode() in text for text in chapters.values())
    ]
    for file in (*figures, *chapters, *stale, *[folder / "report.html"] * bool(stale or chapters or shown)):
        remove(file)
    latest.forget(ids)
    again = " ".join(chapter.name[:2] for chapter in chapters)
    command = f"rclib run {shlex.quote(settings.dataset)} {again}"
    return [f"The chapters that may show it are dropped. `{command}` makes them again."] if chapters else []


def _has_cell(notebook: str, name: str) -> bool:
    """Whether a table in an executed notebook has a cell of just that name."""
    return json.dumps(f">{html.escape(name, quote=False)}</t", ensure_ascii=False)[1:-1] in notebook


def _scores(run: Run) -> dict[str, str]:
    scores = {}
    for file in sorted(run.folder.glob("predictions/*.parquet"), key=lambda file: file.stat().st_mtime):
        split = file.stem.rpartition("-")[0]
        try:
            with opened(file):
                right = pd.read_parquet(file).get("correct")
            scores[split] = "" if right is None else f"{100 * right.mean():.1f}"
        except Damaged:
            scores[split] = "damaged"
    return scores


def _megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*')) / 1e6:.1f}"
