"""Answering new questions with a system that has been run."""

import shlex
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib.config.files import load_settings
from rclib.config.settings import DATA, Settings, in_words
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import load_dataset, open_questions
from rclib.lab import reference
from rclib.lab.runs import lookup
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.run import Run, is_finished
from rclib.lab.runs.spec import (
    hyperparameter_changes,
    label,
    make_spec,
    refuse_unused,
    split_changes,
)
from rclib.lab.runs.store import RunStore, hash_of_data
from rclib.lab.systems.functions import Function, flat_scores
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS, notebook_of
from rclib.util import machine, user_code
from rclib.util.errors import RclibError, unknown


def predict(
    system: Any, path: str | Path, dataset: str | Path = "demo", **changes: Any
) -> pd.DataFrame:
    """The id, prediction and probability of each question at `path`, whose answers and names are never read.

    `system` may be a run or its folder. A prediction is a marker as the file spells it, or else a name.
    """
    user_code.unload()
    parameters, arguments = split_changes(changes)
    settings, notes = load_settings(dataset, **parameters), list[str]()
    system = user_code.name_of(system)
    is_named = isinstance(system, str) and (system in SYSTEMS or user_code.is_name(system))
    if is_named:
        spec = make_spec(settings, system, **arguments)
        refuse_unused([spec], hyperparameter_changes(settings))
    elif arguments:
        load_settings(dataset, **arguments)  # which refuses them
    run = (
        None
        if is_named and not spec.entry.learns
        else trained_run(system, spec.settings if is_named else settings)
    )
    corpus = open_questions(Path(path).expanduser(), settings, notes, answers=False).corpus
    with user_code.reporting_errors():
        table = _answers(run.system if run else spec.entry.make(spec.settings), corpus).table()
    if table["id"].duplicated().any():  # `rclib score` must know which split each is of
        table["split"] = [question.category for question in corpus]
    if run and (seen := run.seen(corpus).sum()):
        notes.append(
            f"{seen:,} of these {len(corpus):,} questions are on its training articles. Do not score those."
        )
    for note in (describe(run) if run else f"{spec.title} needs no training.", *notes):
        print(note, file=machine.notices())
    names = map(corpus.names, range(len(corpus)))  # only plain text and CBT have any
    return table.assign(
        prediction=[known.get(e, e) for known, e in zip(names, table.prediction, strict=True)]
    )


def _answers(system: Any, corpus: Corpus) -> Predictions:
    if not isinstance(system, Function):
        return Predictions(corpus, system.scores(corpus))
    replies = dict(enumerate(map(system.ask, corpus)))
    return Predictions(
        corpus,
        flat_scores(corpus, replies),
        np.array([bool(r.probabilities) for r in replies.values()]),
    )


def describe(run: Run) -> str:
    """Which run answers, and what it was trained on."""
    data = run.record["data"].partition(" Only scored")[0].replace("Data:", "Its data:", 1)
    remarks = ["earlier code"] if run.is_outdated else []
    title = label(run.plain_title, run.differences | run.record.get("data_changes", {}), remarks)
    return f"Answering with {title}, the run {run.id}. {data} {run.warning}".strip()


def is_run_or_folder(system: Any) -> bool:
    is_folder = (
        isinstance(system, str) and system not in SYSTEMS and is_finished(machine.locate(system))
    )
    return is_folder or isinstance(system, Run | Path)


def trained_run(system: Any, settings: Settings) -> Run:
    """The run that a name or a folder means, for answering other questions. It follows `trained_on`."""
    if is_run_or_folder(system):
        return _checked(
            system if isinstance(system, Run) else open_folder(machine.locate(system), settings),
            settings,
        )
    system = user_code.name_of(system)
    if "/" in system and not user_code.is_name(system):
        raise RclibError(f"{system} is not the folder of a finished run, which holds a run.json.")
    if run := find_trained(system, settings):
        return run
    base = system.removesuffix(ENSEMBLE).removesuffix(NO_PARSE)
    if base not in SYSTEMS and not user_code.is_name(base):
        raise unknown("system", system, [*SYSTEMS, f"stanford_reader{ENSEMBLE}"])
    source, asked = settings.trained_on or settings.dataset, hyperparameter_changes(settings)
    words = ["rclib", "run", source, "04" if system.endswith(ENSEMBLE) else notebook_of(base)]
    words += ["-p", "system", base] if words[-1] == "03" else []
    words += [word for name, value in asked.items() for word in ("-p", name, in_words(value))]
    remedy = "" if is_finished(Path(source)) else f" `{shlex.join(words)}` makes one."
    with_changes = f" with this {' and '.join(asked)}" if asked else ""
    raise RclibError(
        f"'{in_words(source)}' has no finished run of {user_code.short(system)}{with_changes}.{remedy}"
    )


def find_trained(system: str, settings: Settings) -> Run | None:
    """`trained_run` for a name, or None. It opens the data only to choose between versions of it."""
    is_known = system in SYSTEMS or user_code.is_name(system)
    name = make_spec(settings, system).name if is_known else system
    if settings.trained_on and is_finished(folder := Path(settings.trained_on)):
        run = open_folder(folder, settings)
        return _checked(run, settings) if run.name.removesuffix(NO_PARSE) == name else None
    if settings.trained_on:
        given = {
            "device": settings.device,
            "parser": settings.changes.get("parser"),
            "system": settings.system,
        }
        settings = load_settings(settings.trained_on, **given | hyperparameter_changes(settings))
    store, found = RunStore(settings), None
    if settings.source != "reference" and (
        hashes := {run.record["corpus"] for run in store.runs(name)}
    ):
        needs_data = len(hashes) > 1 or settings.changes.keys() & DATA
        data_hash = hash_of_data(load_dataset(settings)) if needs_data else None
        found = lookup.named(
            store, make_spec(settings, system) if is_known else system, settings, data_hash
        )
    if (
        not found
        and settings.name in ("cnn_full", "reference")
        and (shipped := reference.shipped_run(name))
    ):
        return None if lookup.disagreements(shipped, settings) else shipped
    return found


def open_folder(folder: Path, settings: Settings) -> Run:
    if not is_finished(folder):
        raise RclibError(f"{folder} is not the folder of a finished run, which holds a run.json.")
    run = Run(folder, settings if folder.parent == RunStore(settings).folder else None)
    run.device = settings.device
    return run


def _checked(run: Run, settings: Settings) -> Run:
    for name in lookup.disagreements(run, settings):
        raise RclibError(
            f"The run {run.id} was trained with another `{name}`, which cannot be changed now."
        )
    return run
