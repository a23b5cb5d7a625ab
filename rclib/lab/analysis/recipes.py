"""Settings as people read them: a run's hyperparameters, and the command that would make it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.settings import Settings, in_words
from rclib.ingest.parsers import choose_parser
from rclib.lab.chapters import chapter_specs
from rclib.lab.runs.spec import Spec, hyperparameter_changes
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import VARIANTS, notebook_of
from rclib.util import machine

FOR_ANALYSIS = (
    "seeds",
    "train_missing",
    "train_beyond",
    "labels",
    "other_labels",
    "show_text",
    "system",
)


def recipe(spec: Spec) -> pd.DataFrame:
    """The hyperparameters that a system reads, beside the paper's. With `trained_on` it reads none."""
    both = {"this run": spec.settings, "paper": Settings(embedding_init="uniform")}
    names = [
        name
        for name in spec.entry.uses
        if name not in ("seed", "eval_every") and not spec.settings.trained_on
    ]
    return pd.DataFrame(
        {k: {name: in_words(getattr(v, name)) for name in names} for k, v in both.items()}
    )


def command(study: Study, spec: Spec) -> str:
    """The command that makes a spec's run."""
    system, seed, notebook = spec.system, spec.settings.seed, notebook_of(spec.system)
    variants = [None, *(name for name, (owner, _) in VARIANTS.items() if owner == system)]
    variant = next(
        (v for v in variants if study.spec(system, v).with_seed(seed).choices == spec.choices), None
    )
    unused = [
        name
        for name, value in hyperparameter_changes(spec.settings).items()
        if not spec.honours(name, value)
    ]
    changes = {
        name: value
        for name, value in spec.settings.changes.items()
        if name not in (*FOR_ANALYSIS, *unused)
    }
    changes |= {"system": system if notebook == "03" else None, "variant": variant}
    if seed != study.settings.seed:
        changes["seed"] = seed
    if notebook == "07":
        changes["train_beyond"] = True
    if "train" in study.data.splits and not study.can_run(spec):
        changes["parser"] = getattr(
            choose_parser("auto"), "name", "stanza"
        )  # Stanza fetches its own models
    return run_line(study.settings.dataset, notebook, changes)


def missing(study: Study, chapter: str, *systems: str) -> list[str]:
    """The commands for the runs of a chapter, and of further systems, that have not been made and could be."""
    can_train = "train" in study.data.splits and not study.settings.trained_on
    specs = [*chapter_specs(study, chapter), *map(study.spec, systems)] if can_train else []
    return [command(study, spec) for spec in specs if not study.stored(spec)]


def run_line(dataset: str, notebook: str, changes: Mapping[str, Any]) -> str:
    """The `rclib run` command for one notebook, quoted for a shell."""
    words = ["rclib", "run", short_path(dataset), notebook]
    for name, value in changes.items():
        if value is not None:
            words += [
                "-p",
                name,
                ",".join(value) if isinstance(value, tuple | list) else short_path(str(value)),
            ]
    return shlex.join(words)


def short_path(value: str) -> str:
    """A path as seen from the project's folder, where it is near."""
    root, path = machine.project_root(), Path(value)
    if path.is_absolute() and path.is_relative_to(root.parent):
        return str(
            path.relative_to(root)
            if path.is_relative_to(root)
            else ".." / path.relative_to(root.parent)
        )
    return value
