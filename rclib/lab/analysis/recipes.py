"""Settings as people read them: a run's hyperparameters, and the command that would make it."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.settings import Settings, StudyConfig, in_words
from rclib.ingest.parsers import choose_parser
from rclib.lab.chapters import chapter_specs
from rclib.lab.runs.spec import Spec
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import notebook_of
from rclib.util import machine


def recipe(spec: Spec) -> pd.DataFrame:
    """The hyperparameters that a system reads, beside the paper's. With `trained_on`, none."""
    names = [name for name in spec.entry.uses if name not in ("seed", "eval_every")]
    table = pd.DataFrame(index=[] if spec.settings.trained_on else names)
    table["this run"] = [in_words(getattr(spec.settings, name)) for name in table.index]
    paper = Settings(embedding_init="uniform")
    table["paper"] = [in_words(getattr(paper, name)) for name in table.index]
    return table


def command(study: Study, spec: Spec) -> str:
    """The command that makes a spec's run."""
    notebook = notebook_of(spec.system)
    hyperparameters = spec.given.hyperparameter_changes
    changes = {}
    for name, value in spec.given.changes.items():
        is_unused = name in hyperparameters and not spec.honours(name, value)
        if name not in StudyConfig.model_fields and not is_unused:
            changes[name] = value
    if changes.get("seed") == 0 == study.settings.unchanged().seed:
        del changes["seed"]
    if notebook == "03":
        changes["system"] = spec.system
    if spec.variant:
        changes["variant"] = spec.variant
    if notebook == "07":
        changes["train_beyond"] = True
    if spec.system == "frame_rules" and not study.settings.train_missing:
        changes["train_missing"] = True  # on large data, notebook 02 waits to be asked
    if "train" in study.data.splits and not study.can_run(spec):  # it needs a parser
        installed = choose_parser("auto")
        changes["parser"] = installed.name if installed else "stanza"  # which fetches its models
    return run_line(study.settings.dataset, notebook, changes)


def missing(study: Study, chapter: str) -> list[str]:
    """The commands for the runs of a chapter that have not been made, and could be."""
    if "train" not in study.data.splits or study.settings.trained_on:
        return []
    return [command(study, spec) for spec in chapter_specs(study, chapter) if not study.find(spec)]


def run_line(dataset: str, notebook: str, changes: Mapping[str, Any]) -> str:
    """The `rclib run` command for one notebook, quoted for a shell."""
    words = ["rclib", "run", short_path(dataset), notebook]
    for name, value in changes.items():
        items = value if isinstance(value, tuple | list) else [value]
        text = ",".join(short_path(str(item)) for item in items)
        words += ["-p", name, text or "none"]
    return shlex.join(words)


def short_path(value: str) -> str:
    """A path as seen from the project's folder, where it is near."""
    root, path = machine.project_root(), Path(value)
    if path.is_absolute() and path.is_relative_to(root):
        return str(path.relative_to(root))
    if path.is_absolute() and path.is_relative_to(root.parent):
        return str(".." / path.relative_to(root.parent))
    return value
