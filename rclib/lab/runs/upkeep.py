"""Listing a data set's runs, and removing one. Neither needs the data."""

import shlex
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq

from rclib.config.settings import Settings
from rclib.lab.runs.record import is_finished
from rclib.lab.runs.run import Run
from rclib.lab.runs.store import RunStore
from rclib.util.errors import RclibError, unknown
from rclib.util.storage import Damaged, digest, is_writable, locked, opened, remove, write_text

DERIVED = ("tables", "figures", "notebooks", "report.html")
COLUMNS = ("run", "data", "inputs", "finished", "dev", "test", "eval", "MB", "title")


def list_runs(settings: Settings) -> pd.DataFrame:
    """A row for each run, with its title and its stored scores."""
    store = RunStore(settings)
    runs = sorted(store.runs(), key=lambda run: (run.name, run.record.finished))
    rows = []
    for run in runs:
        row = {
            "run": run.id,
            "data": run.record.corpus[:6],
            "inputs": digest(run.record.inputs)[:6] if run.record.inputs else "",
            "finished": run.record.finished[:16].replace("T", " "),
            "title": f"{run.title}. {run.warning}" if run.warning else run.title,
        }
        if isinstance(run, Run):
            row |= _scores(run.folder) | {"MB": _megabytes(run.folder)}
        rows.append(row)
    listed = {run.id for run in runs}
    for folder in _folders(store):
        if folder.name not in listed:
            state = "damaged" if is_finished(folder) else "unfinished"
            rows.append({"run": folder.name, "MB": _megabytes(folder), "title": state})

    table = pd.DataFrame(rows)
    hidden = []  # these columns are shown only where they tell runs apart
    if len({run.record.corpus for run in runs}) < 2:
        hidden.append("data")
    if len({(run.title, digest(run.record.inputs)) for run in runs}) == len(
        {r.title for r in runs}
    ):
        hidden.append("inputs")
    return table[[name for name in COLUMNS if name in table and name not in hidden]]


def remove_run(settings: Settings, name: str) -> list[str]:
    """Delete a run, and the tables, chapters and report. Returns what to tell the user."""
    store = RunStore(settings)
    ids = _identify(store, name)
    if not is_writable(store.folder):
        raise RclibError(f"{store.folder} is read-only.")
    ids += [run.id for run in store.runs() if {*ids} & {*run.record.members}]
    for id in reversed(ids):
        with locked(store.folder / id):
            remove(store.folder / id / "run.json")
            remove(store.folder / id)
    _remove_results(settings.folder / "results.csv", ids)

    said = [f"Removed {id}." for id in ids]
    derived = [settings.folder / name for name in DERIVED if (settings.folder / name).exists()]
    for path in derived:
        remove(path)
    if derived:
        command = f"rclib run {shlex.quote(settings.dataset)}"
        said.append(f"Removed the tables, chapters and report. `{command}` makes them again.")
    return said


def _remove_results(file: Path, ids: list[str]) -> None:
    """Take out the lines of some runs, and of the ensembles and blends that have them."""
    with locked(file):
        if file.exists():
            table = pd.read_csv(file, dtype=str, keep_default_na=False)
            is_kept = [{*ids}.isdisjoint(run.split("+")) for run in table["run"]]
            remove(file)
            write_text(file, table.loc[is_kept].to_csv(index=False))


def _folders(store: RunStore) -> list[Path]:
    return sorted(folder for folder in store.folder.glob("[!.]*") if folder.is_dir())


def _identify(store: RunStore, name: str) -> list[str]:
    """The run of that id or folder, the only one of that system, or all scored under that name."""
    ids = [folder.name for folder in _folders(store)]
    runs = store.runs()
    id = Path(name).name
    if id in ids and (id == name or Path(name).resolve() == store.folder / id):
        return [id]
    found = [id for id in ids if id.rpartition("-")[0] == name]
    found = found or [run.id for run in runs if run.title == name and run.id in ids]
    scored = {run.id for run in runs if run.record.kind == "predictions"}
    if len(found) > 1 and not scored.issuperset(found):
        raise RclibError(f"{name} has {len(found)} runs. Name one: {', '.join(found)}.")
    if found:
        return found
    if any(name in (run.id, run.name) for run in runs):
        raise RclibError(f"{name} is one of the runs that come with rclib, and is not removed.")
    raise unknown("run", name, ids or ["(none)"])


def _scores(folder: Path) -> dict[str, str]:
    """The accuracy on each split. Of several sets of `eval` questions, the last one counts."""
    scores = {}
    for file in sorted(folder.glob("predictions/*.parquet"), key=lambda file: file.stat().st_mtime):
        split = file.stem.rpartition("-")[0]
        if split not in COLUMNS:
            continue
        try:
            with opened(file):
                table = pq.ParquetFile(file).read(["correct", "position"])
        except Damaged:
            scores[split] = "damaged"
            continue
        if "correct" in table.column_names and len(table):
            scores[split] = f"{100 * table['correct'].to_numpy().mean():.1f}"
            if "position" in table.column_names:
                scores[split] += f" (n={len(table):,})"
    return scores


def _megabytes(folder: Path) -> str:
    return f"{sum(file.stat().st_size for file in folder.rglob('*')) / 1e6:.1f}"
