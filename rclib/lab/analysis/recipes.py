"""Settings as people read them: what a run had, and the command that would make one."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rclib import machine
from rclib.ingest.parsers import choose_parser
from rclib.lab.runs.run import Run
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import notebook_of
from rclib.settings import Settings, in_words, load_settings

FOR_ANALYSIS = ("seeds", "train_missing", "train_beyond", "labels", "other_labels", "show_text")


def recipe(study: Study, system: Any, variant: str | None = None) -> pd.DataFrame:
    """The settings that a system reads, as it would train with them, beside the defaults, which are the paper's."""
    plan = study.plan(system, variant)
    both = {"this run": plan.settings, "paper": Settings(embedding_init="uniform")}
    names = [name for name in plan.entry.uses if name not in ("seed", "eval_every")]
    return pd.DataFrame({k: {name: in_words(getattr(v, name)) for name in names} for k, v in both.items()})


def departures(study: Study, run: Run) -> dict[str, Any]:
    """Where a run's settings differ from those in the data set's file."""
    found = run.departures(load_settings(study.settings.dataset))
    return {name: value for name, value in found.items() if name != "seed"}


def command(study: Study, system: str, variant: str | None = None, seed: int | None = None) -> str:
    """The command that makes the run which `study.find` looks for."""
    wanted, plain = study.like_latest(system, None, seed), Study(study.settings.dataset).plan(system)
    names = sorted({*study.settings.changes, *plain.entry.uses}.difference(FOR_ANALYSIS))
    changes = {name: value for name in names if (value := getattr(wanted, name)) != getattr(plain.settings, name)}
    notebook = notebook_of(system)
    changes |= {"system": system if notebook == "03" and system != plain.settings.system else None, "variant": variant}
    if "train" in study.data.splits and not study.can_run(system, variant):
        changes["parser"] = getattr(choose_parser("auto"), "name", "stanza")  # Stanza fetches its own models
    return run_line(study.settings.dataset, notebook, changes)


def run_line(dataset: str, notebook: str, changes: Mapping[str, Any]) -> str:
    """The `rclib run` command for one notebook, quoted for a shell."""
    words = ["rclib", "run", short_path(dataset), notebook]
    for name, value in changes.items():
        if value is not None:
            words += ["-p", name, ",".join(value) if isinstance(value, tuple | list) else short_path(str(value))]
    return shlex.join(words)


def short_path(value: str) -> str:
    """A path as seen from the project's folder, where it is near."""
    root, path = machine.project_root(), Path(value)
    if path.is_absolute() and path.is_relative_to(root.parent):
        return str(path.relative_to(root) if path.is_relative_to(root) else ".." / path.relative_to(root.parent))
    return value
