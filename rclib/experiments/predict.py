"""Answering new questions with a system that has been run."""

import json
import shlex
import sys
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.data.datasets import open_questions
from rclib.errors import RclibError, unknown
from rclib.experiments.runs import prediction_table
from rclib.experiments.study import Study, latest_run
from rclib.experiments.systems import ENSEMBLE, NO_PARSE, SYSTEMS, System


def predict(system: str, path: str | Path, dataset: str | Path = "demo", **changes: Any) -> pd.DataFrame:
    """The id, prediction and probability of each question at `path`, whose answers and names are never read.

    A prediction is a marker as the file spells it, or its word where the file has no markers.
    """
    study, notes = Study(dataset, **changes), list[str]()
    fitted = _fitted(study, system)
    corpus = open_questions(Path(path).expanduser(), study.settings, notes, answers=False).corpus
    for note in notes:
        print(note, file=sys.stderr)
    table = prediction_table(corpus, fitted.scores(corpus))
    names = (json.loads(corpus.store.names[passage]) for passage in corpus.passages)  # only plain text and CBT have any
    return table.assign(prediction=[own.get(e, e) for own, e in zip(names, table.prediction, strict=True)])


def _fitted(study: Study, system: str) -> System:
    base = system.removesuffix(ENSEMBLE).removesuffix(NO_PARSE)
    if base not in SYSTEMS:
        raise unknown("system", system, [*SYSTEMS, f"stanford_reader{ENSEMBLE}"])
    if system in SYSTEMS and not SYSTEMS[system].learns:
        return SYSTEMS[system].make(study.settings_of(system))
    run = latest_run(study.settings, system)
    if run is None:
        notebook = "04" if system.endswith(ENSEMBLE) else "02" if base == "classifier" else f"03 -p system {base}"
        maker = f"rclib run {shlex.quote(study.settings.dataset)} {notebook}"
        raise RclibError(f"'{study.settings.name}' has no finished run of {system}. `{maker}` makes one.")
    print(f"Answering with the run {run.folder.name}. {run.record['data']}", file=sys.stderr)
    return run.system
