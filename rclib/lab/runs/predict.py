"""Answering new questions with a system that has been run."""

from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.files import load_settings
from rclib.ingest.datasets import open_questions
from rclib.lab.runs import calling, elsewhere
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.result import Result
from rclib.lab.runs.spec import Spec, refuse_unused, split_changes
from rclib.lab.runs.study import Study
from rclib.lab.runs.titles import label
from rclib.lab.systems.functions import Function
from rclib.lab.systems.table import is_system
from rclib.util import machine, user_code
from rclib.util.errors import RclibError


def predict(
    system: Any, path: str | Path, dataset: str | Path = "demo", **changes: Any
) -> pd.DataFrame:
    """The id, prediction and probability of each question at `path`.

    `system` may be a run or its folder. The questions' answers and names are never read. A
    prediction is a marker as the file spells it, or else a name.
    """
    user_code.forget_files()
    parameters, arguments = split_changes(changes)
    study = Study(dataset, **parameters)
    if is_system(user_code.name_of(system)):
        refuse_unused([study.spec(system, **arguments)], study.settings.hyperparameter_changes)
    chosen = choose(study, system, arguments)
    notes = [describe(chosen)]
    path = Path(path).expanduser()
    corpus = open_questions(path, study.settings, notes, answers=False).corpus

    with user_code.reporting_errors():
        fitted = chosen.entry.make(chosen.settings) if isinstance(chosen, Spec) else chosen.system
        if isinstance(fitted, Function):
            table = calling.answer(fitted, corpus).table()
        else:
            table = Predictions(corpus, fitted.scores(corpus)).table()

    if isinstance(chosen, Result) and (seen := chosen.seen(corpus).sum()):
        notes.append(
            f"{seen:,} of these {len(corpus):,} questions are on its training articles. "
            "Do not score those."
        )
    for note in notes:
        print(note, file=machine.notices())
    if table["id"].duplicated().any():  # `rclib score` must know which split each is of
        table["split"] = [corpus[i].category for i in table.index]
    # Only plain text and the Children's Book Test have names here.
    table["prediction"] = [corpus.names(i).get(each, each) for i, each in table.prediction.items()]
    return table


def choose(study: Study, system: Any, arguments: dict[str, Any]) -> Result | Spec:
    """The trained run that `system` means, or the spec of a system that needs no training."""
    system = user_code.name_of(system)
    if is_system(system):
        spec = study.spec(system, **arguments)
        return elsewhere.trained_run(study, spec) if spec.entry.learns else spec
    if elsewhere.is_run_or_folder(system):
        load_settings(study.settings.dataset, **arguments)  # which refuses any
        return elsewhere.open_run(system, study.settings)
    if "/" in system:
        raise RclibError(f"{system} is not the folder of a finished run, which holds a run.json.")
    study.settings = study.settings.with_layers(changes=arguments, arguments=arguments)
    return elsewhere.trained_run(study, system)


def describe(chosen: Result | Spec) -> str:
    """Which run answers, and what it was trained on."""
    if isinstance(chosen, Spec):
        return f"{chosen.title} needs no training."
    record = chosen.record
    remarks = ["earlier code"] if chosen.is_outdated else []
    title = label(chosen.plain_title, chosen.differences | record.data_changes, remarks)
    sentence = f"Answering with {title}, the run {chosen.id}. Its data: {record.data_label}."
    return f"{sentence} {chosen.warning}".strip()
