"""Answering new questions with a system that has been run."""

import json
import shlex
from pathlib import Path
from typing import Any

import pandas as pd

from rclib import machine, user_code
from rclib.errors import RclibError, unknown
from rclib.ingest.datasets import open_questions
from rclib.lab.runs.latest import latest_run
from rclib.lab.runs.naming import resolve
from rclib.lab.runs.run import Run, is_finished, prediction_table
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS, System, notebook_of
from rclib.settings import Settings


def predict(system: Any, path: str | Path, dataset: str | Path = "demo", **changes: Any) -> pd.DataFrame:
    """The id, prediction and probability of each question at `path`, whose answers and names are never read.

    `system` may be a run or its folder. A prediction is a marker as the file spells it, or else a name.
    """
    settings, notes = Study(dataset, **changes).settings, list[str]()
    if isinstance(system, Run | Path) or (isinstance(system, str) and system and is_finished(Path(system))):
        system = str(
            machine.locate(system.folder if isinstance(system, Run) else system)
        )  # even if named like a system
    system = user_code.name_of(system)
    fitted, about = fitted_system(system, _run_of(system, settings), settings)
    corpus = open_questions(Path(path).expanduser(), settings, notes, answers=False).corpus
    for note in (about, *notes):
        print(note, file=machine.notices())
    with user_code.blamed():
        table = prediction_table(corpus, fitted.scores(corpus))
    names = (json.loads(corpus.store.names[passage]) for passage in corpus.passages)  # only plain text and CBT have any
    return table.assign(prediction=[own.get(e, e) for own, e in zip(names, table.prediction, strict=True)])


def _run_of(system: str, settings: Settings) -> Run | None:
    if user_code.is_name(system) or system in SYSTEMS:
        return latest_run(settings, resolve(system, settings).key)
    if is_finished(folder := machine.locate(system)):
        return Run(folder, settings.device)
    if "/" in system or folder.is_dir():
        raise RclibError(f"{system} is not the folder of a finished run, which holds a run.json.")
    return latest_run(settings, system)


def fitted_system(system: str, run: Run | None, settings: Settings) -> tuple[System, str]:
    """The system of a run or, if it can do without one, a new one; and a sentence that says which."""
    is_known = system in SYSTEMS or user_code.is_name(system)
    if is_known and not (plan := resolve(system, settings)).entry.learns:
        return plan.made, f"{plan.key} needs no training."
    if run:
        made_by = " An earlier version of rclib made it." * run.is_earlier
        trained_on = run.record["data"].partition(" Only scored")[0].replace("Data:", "Its data:", 1)
        return run.system, f"Answering with the run {run.id}.{made_by} {trained_on}"
    base = system if is_known else system.removesuffix(ENSEMBLE).removesuffix(NO_PARSE)
    if not is_known and base not in SYSTEMS:
        raise unknown("system", system, [*SYSTEMS, f"stanford_reader{ENSEMBLE}"])
    notebook = notebook_of(base) + f" -p system {shlex.quote(base)}" * (notebook_of(base) == "03")
    maker = f"`rclib run {shlex.quote(settings.dataset)} {'04' if system.endswith(ENSEMBLE) else notebook}` makes one."
    if system == "masked_lm":
        return resolve(system, settings).made, f"It has no run, so nothing is fitted. {maker}"
    raise RclibError(f"'{settings.name}' has no finished run of {system}. {maker}")
