"""Settings as people read them: what a run had, and the command that would make one."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rclib import machine
from rclib.data.parsers import choose_parser
from rclib.runs.store import Run
from rclib.runs.study import Study
from rclib.settings import Settings
from rclib.systems.table import ENSEMBLE, entry, notebook_of

FOR_ANALYSIS = ("seeds", "train_missing", "train_beyond", "labels", "other_labels", "show_text")


def recipe(study: Study, system: str, variant: str | None = None) -> pd.DataFrame:
    """The settings that a system would train with, beside the defaults, which are the paper's."""
    both = {"this run": study.settings_of(system, variant), "paper": Settings()}
    names = [name for name in entry(system).uses if name not in ("seed", "eval_every")]
    return pd.DataFrame({k: {name: Path(str(getattr(v, name))).name for name in names} for k, v in both.items()})


def departures(study: Study, run: Run) -> dict[str, Any]:
    """Where a run's settings differ from those in the data set's file."""
    system = run.record["system"].removesuffix(ENSEMBLE)
    plain = Study(study.settings.dataset).settings_of(system)
    values = {name: getattr(run.settings, name) for name in entry(system).uses if name not in ("seed", "parser")}
    return {k: Path(v).name if k == "embeddings" else v for k, v in values.items() if v != getattr(plain, k)}


def command(study: Study, system: str, variant: str | None = None, seed: int | None = None) -> str:
    """The command that makes the run which `study.find` looks for."""
    wanted, plain = study.like_latest(system, None, seed), Study(study.settings.dataset).settings_of(system)
    names = sorted({*study.settings.changes, *entry(system).uses}.difference(FOR_ANALYSIS))
    changes = {name: getattr(wanted, name) for name in names if getattr(wanted, name) != getattr(plain, name)}
    changes |= {"system": system if entry(system).neural and system != plain.system else None, "variant": variant}
    if not study.can_run(system, variant):
        changes["parser"] = getattr(choose_parser("auto"), "name", "stanza")  # Stanza fetches its own models
    return run_line(study.settings.dataset, notebook_of(system), changes)


def run_line(dataset: str, notebook: str, changes: Mapping[str, Any]) -> str:
    """The `rclib run` command for one notebook, quoted for a shell."""
    words = ["rclib", "run", _short(dataset), notebook]
    for name, value in changes.items():
        if value is not None:
            words += ["-p", name, ",".join(value) if isinstance(value, tuple | list) else _short(str(value))]
    return shlex.join(words)


def _short(value: str) -> str:
    """A path as seen from the project's folder, where it is near."""
    root, path = machine.project_root(), Path(value)
    if path.is_absolute() and path.is_relative_to(root.parent):
        return str(path.relative_to(root) if path.is_relative_to(root) else ".." / path.relative_to(root.parent))
    return value
