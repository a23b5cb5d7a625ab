"""Which system answers a typed question. A user's run does only if they name it, or its data set."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.files import load_settings
from rclib.config.settings import Settings
from rclib.lab.reference import shipped_run
from rclib.lab.runs.lookup import disagreements
from rclib.lab.runs.predict import describe, trained_run
from rclib.lab.runs.run import Run
from rclib.lab.runs.spec import make_spec
from rclib.lab.runs.store import RunStore
from rclib.lab.systems.cascade import Cascade
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.lab.systems.table import SYSTEMS
from rclib.util import user_code
from rclib.util.errors import RclibError

# A typed question is often so short that the model takes it for the article's next sentence, and picks the last name.
CUE = "Highlights:"
READING = (
    "lm_words",
    "lm_cue",
    "lm_namings",
    "lm_int8",
)  # parameters that a fitted readout does not fix


def choose_system(
    system: str | None, dataset: str | Path | None, changes: dict[str, Any]
) -> tuple[str, str, Any]:
    """The system's name, a note on it, and the system itself."""
    reading = {name: value for name, value in changes.items() if name in READING}
    settings = load_settings(
        dataset or "reference", **{k: v for k, v in changes.items() if k not in READING}
    )
    if system:
        return _load(system, settings, reading)
    for run in _best_runs(settings) if dataset else []:
        with suppress(NoModel):
            return _load(run, settings, reading)
    # On typed questions the shipped readout did no better than none: see benchmarks/typed_questions.py.
    settings = load_settings("reference", **{"lm_questions": 0} | settings.changes)
    try:
        return _load("masked_lm", settings, reading)
    except NoModel as error:
        name, note, fitted = _load(
            "match_reader" if shipped_run("match_reader") else "word_distance", settings, {}
        )
        return name, f"{note} The language model would do better. {error}", fitted


def _best_runs(settings: Settings) -> list[Run]:
    """The data set's runs that can answer, best on dev first. What does worse than word distance is of no use."""
    if not (file := settings.folder / "results.csv").exists():
        return []
    dev = (
        pd.read_csv(file)
        .query("split == 'dev'")
        .sort_values("accuracy", ascending=False, kind="stable")
    )
    runs = map(RunStore(settings).open, dev.run[(dev.system == "word_distance").cumsum() == 0])
    return [run for run in runs if run and run.can_answer and not disagreements(run, settings)]


def _load(system: Any, settings: Settings, reading: dict[str, Any]) -> tuple[str, str, Any]:
    spec = make_spec(settings, system) if system in SYSTEMS or user_code.is_name(system) else None
    if spec and not spec.entry.learns:
        return spec.name, "It needs no training.", spec.entry.make(spec.settings)
    try:
        run = trained_run(system, settings)
    except RclibError:
        if spec and system != "masked_lm" and settings.source == "reference":
            raise RclibError(
                f"rclib ships no {spec.title}. Name the --dataset of your run, or its folder."
            ) from None
        if system != "masked_lm":
            raise
        unfitted = SYSTEMS[system].make(settings.but(**{"lm_cue": CUE} | reading))
        return (
            system,
            f"It is {Path(settings.language_model).name} as pretrained, with no readout fitted.",
            unfitted,
        )
    for part in run.members or [run]:
        part.device = settings.device
        if part.name == "masked_lm":
            changes = {"lm_cue": part.settings.lm_cue or CUE} | reading
            part.system = part.load(SYSTEMS["masked_lm"], part.settings.but(**changes))
    if isinstance(run.system, Cascade):
        run.system.threshold = (
            math.inf
        )  # dev does not say how far the readers can be trusted on a typed question
    return run.name, describe(run).partition(" Questions:")[0], run.system
