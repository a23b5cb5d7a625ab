"""Listing a data set's runs, and removing one. Neither needs the data."""

import shlex
from pathlib import Path

import pandas as pd

from rclib.config.settings import Settings
from rclib.lab.runs.run import Run, is_finished
from rclib.lab.runs.store import RunStore
from rclib.util.errors import RclibError, unknown
from rclib.util.storage import Damaged, is_writable, locked, opened, remove, write_text

DERIVED = ("tables", "figures", "notebooks", "report.html")


def list_runs(settings: Settings) -> pd.DataFrame:
    """A row for each run, with its title and its stored scores."""
    store, rows = RunStore(settings), []
    runs = sorted(store.runs(), key=lambda run: run.id)
    has_several_data = len({run.record["corpus"] for run in runs}) > 1
    for run in runs:
        rows.append(
            {"run": run.id, **_scores(run), "MB": _megabytes(run.folder), "title": run.title}
        )
        if has_several_data:  # only scores on the same data compare
            rows[-1]["data"] = run.record["corpus"][:6]
        if run.warning:
            rows[-1]["title"] += f". {run.warning}"
    for folder in _folders(store):
        if folder.name not in {run.id for run in runs}:
            state = "damaged" if is_finished(folder) else "unfinished"
            rows.append({"run": folder.name, "MB": _megabytes(folder), "title": state})
    table = pd.DataFrame(rows)
    return table[
        [name for name in ("run", "data", "dev", "test", "eval", "MB", "title") if name in table]
    ]


def remove_run(settings: Settings, name: str) -> list[str]:
    """Delete a run, the blends of it, and the tables, chapters and report. Returns what to tell the user."""
    store = RunStore(settings)
    ids = _identify(store, name)
    if not is_writable(store.folder):
        raise RclibError(f"{store.folder} is read-only.")
    blends = [run for run in store.runs() if run.members]
    for id in ids:
        ids += [run.id for run in blends if id in run.record["members"] and run.id not in ids]
    for id in reversed(ids):
        with locked(store.folder / id):
            remove(store.folder / id / "run.json")
            remove(store.folder / id)
    with locked(results := settings.folder / "results.csv"):
        if results.exists():
            table = pd.read_csv(results, dtype=str, keep_default_na=False)
            remove(results)
            write_text(results, table[~table["run"].isin(ids)].to_csv(index=False))
    said = [f"Removed {id}." for id in ids]
    if derived := [path for name in DERIVED if (path := settings.folder / name).exists()]:
        said.append(
            f"Removed the tables, chapters and report. `rclib run {shlex.quote(settings.dataset)}` makes them again."
        )
    for path in derived:
        remove(path)
    return said


def _folders(store: RunStore) -> list[Path]:
    return sorted(folder for folder in store.folder.glob("[!.]*") if folder.is_dir())


def _identify(store: RunStore, name: str) -> list[str]:
    """The run of that id or folder, the only one of that system, or all that were scored under that name."""
    ids, runs = [folder.name for folder in _folders(store)], store.runs()
    if (id := Path(name).name) in ids and (id == name or Path(name).resolve() == store.folder / id):
        return [id]
    found = [id for id in ids if id.rpartition("-")[0] == name]
    found = found or [run.id for run in runs if run.title == name and run.id in ids]
    if len(found) > 1 and not set(found) <= {run.id for run in runs if run.record.get("scored")}:
        raise RclibError(f"{name} has {len(found)} runs. Name one: {', '.join(found)}.")
    if not found and any(name in (run.id, run.name) for run in runs):
        raise RclibError(
            f"{name} is one of the reference runs that come with rclib, and is not removed."
        )
    if not found:
        raise unknown("run", name, ids or ["(none)"])
    return found


def _scores(run: Run) -> dict[str, str]:
    scores = {}
    for file in sorted(
        run.folder.glob("predictions/*.parquet"), key=lambda file: file.stat().st_mtime
    ):
        split = file.stem.rpartition("-")[0]
        try:
            with opened(file):
                table = pd.read_parquet(file)
            scores[split] = (
                f"{100 * table['correct'].mean():.1f}" if "correct" in table and len(table) else ""
            )
            scores[split] += f" (n={len(table):,})" if "position" in table else ""
        except Damaged:
            scores[split] = "damaged"
    return scores


def _megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*')) / 1e6:.1f}"
