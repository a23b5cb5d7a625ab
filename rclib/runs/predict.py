"""Answering new questions with a system that has been run."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.data.datasets import open_questions
from rclib.errors import RclibError, unknown
from rclib.runs.store import Run, prediction_table
from rclib.runs.study import Study, latest_run
from rclib.settings import Settings
from rclib.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS, System, notebook_of


def predict(system: str, path: str | Path, dataset: str | Path = "demo", **changes: Any) -> pd.DataFrame:
    """The id, prediction and probability of each question at `path`, whose answers and names are never read.

    A prediction is a marker as the file spells it, or its word where the file has no markers.
    """
    settings, notes = Study(dataset, **changes).settings, list[str]()
    fitted, about = fitted_system(system, latest_run(settings, system), settings)
    corpus = open_questions(Path(path).expanduser(), settings, notes, answers=False).corpus
    for note in (about, *notes):
        print(note, file=sys.stderr)
    table = prediction_table(corpus, fitted.scores(corpus))
    names = (json.loads(corpus.store.names[passage]) for passage in corpus.passages)  # only plain text and CBT have any
    return table.assign(prediction=[own.get(e, e) for own, e in zip(names, table.prediction, strict=True)])


def fitted_system(system: str, run: Run | None, settings: Settings) -> tuple[System, str]:
    """The system of a run or, if it can do without one, a new one; and a sentence that says which."""
    base = system.removesuffix(ENSEMBLE).removesuffix(NO_PARSE)
    if base not in SYSTEMS:
        raise unknown("system", system, [*SYSTEMS, f"stanford_reader{ENSEMBLE}"])
    if system in SYSTEMS and not SYSTEMS[system].learns:
        return SYSTEMS[system].make(settings.for_system(system)), f"{system} needs no training."
    if run:
        return run.system, f"Answering with the run {run.folder.name}. {run.record['data']}"
    notebook = notebook_of(base) + f" -p system {base}" * SYSTEMS[base].neural
    maker = f"`rclib run {shlex.quote(settings.dataset)} {'04' if system.endswith(ENSEMBLE) else notebook}` makes one."
    if system == "masked_lm":
        return SYSTEMS[system].make(settings.for_system(system)), f"It has no run, so nothing is fitted. {maker}"
    raise RclibError(f"'{settings.name}' has no finished run of {system}. {maker}")
