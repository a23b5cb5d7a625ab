"""`scores(runs)`, from which every table of accuracies is made; and `results.csv`."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from rclib.config.settings import HYPERPARAMETERS, PARAMETERS
from rclib.ingest.datasets import Dataset
from rclib.lab.runs import finding
from rclib.lab.runs.combinations import Combination, ensemble
from rclib.lab.runs.result import Result
from rclib.lab.runs.spec import make_spec
from rclib.lab.systems.table import NO_PARSE, SYSTEMS, WITH_ENSEMBLES
from rclib.util import machine
from rclib.util.storage import Damaged

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study

TEXT_SCORES = ["exact_match", "f1"]  # in %, where the data's answers are texts
COLUMNS = [
    *("system", "split", "n", "accuracy", "data", "seed", "run", "label"),
    *("warning", "left_out", "notes"),
]


def scores(runs: Iterable[Result], data: Dataset, only_stored: bool = False) -> pd.DataFrame:
    """A row for each run, split and scored question, which says whether its answer is `correct`.

    `wide` is large, so it always counts only if its answers are stored.
    """
    tables = []
    for run in runs:
        for split, corpus in data.reported.items():
            if (only_stored or split == "wide") and not run.stored(corpus):
                continue
            if not run.scored(corpus).any():
                continue
            answers = run.answers(corpus)
            positions = np.flatnonzero(answers.included)
            table = pd.DataFrame({"run": run.id, "split": split, "question": positions})
            table["correct"] = answers.correct[positions]
            if all(corpus.answer_texts):
                table[TEXT_SCORES] = answers.table()[TEXT_SCORES].to_numpy()
            tables.append(table)
    if not tables:
        return pd.DataFrame(columns=["run", "split", "question", "correct"])
    return pd.concat(tables, ignore_index=True)


def notes_on(run: Result, data: Dataset) -> list[str]:
    """The run's own notes, and how many questions it leaves out."""
    notes = list(run.notes)
    too_coarse = []
    for split, corpus in data.reported.items():
        is_stored = all(member.stored(corpus) for member in run.members)
        if isinstance(run, Combination) and is_stored and run.lacks_probabilities(corpus):
            too_coarse.append(split)
    if too_coarse:
        splits = ", ".join(too_coarse)
        notes.append(f"A shipped member keeps too few probabilities for a score on {splits}.")
    for split, corpus in data.reported.items():
        if count := run.left_out(corpus):
            notes.append(
                f"On {split}, {run.scored(corpus).sum():,} questions are scored, and {count:,} "
                "are left out because it was trained on their articles."
            )
    return notes


def results_table(study: "Study") -> pd.DataFrame:
    """A row for each of the `listed` runs, on each split that it has stored predictions for."""
    lines = []
    for run, label in _listed(study):
        try:
            lines += _lines(run, label, study.data)
        except Damaged as error:
            print(f"The run {run.id} is left out. {error}", file=machine.notices())
    return pd.DataFrame(lines, columns=None if lines else COLUMNS).astype({"seed": "Int64"})


def _lines(run: Result, label: str, data: Dataset) -> list[dict]:
    table = scores([run], data, only_stored=True)
    lines = []
    for split, corpus in data.reported.items():
        if not run.stored(corpus):
            continue
        part = table[table.split == split]
        where = data.label_of(split)
        if split == "eval":
            where += f", set {corpus.fingerprint[:6]}"
        line = {
            "system": run.name,
            "split": split,
            "n": len(part),
            "accuracy": round(100 * part.correct.mean(), 3) if len(part) else None,
            "data": where,
            "seed": None if run.members else run.record.settings.get("seed"),
            "run": run.id,
            "label": label,
            "warning": run.warning,
            "left_out": run.left_out(corpus),
            "notes": " ".join(run.notes),
        }
        lines.append(line | part.filter(TEXT_SCORES).mean().to_dict())
    return lines


def _listed(study: "Study") -> Iterator[tuple[Result, str]]:
    """One run of each of rclib's systems, and then all of the user's. Each has its label."""
    shown = set()
    for system in SYSTEMS:
        for run, label in _listed_for(study, system):
            shown.add(run)
            yield run, label
    for row in study.extras():
        yield from ((run, run.title) for run in row if run not in shown)


def _listed_for(study: "Study", system: str) -> list[tuple[Result, str]]:
    """The recipe's run or else the caller's, with its ensemble. With neither, the newest trial."""
    names = SYSTEMS[system].members or [system]
    if not all(map(study.store.runs, names)):
        return []
    settings = study.settings
    others = settings.changes.keys() & {*PARAMETERS} - {*HYPERPARAMETERS}
    recipe = settings.unchanged().changed(**{name: settings.changes[name] for name in others})
    for given in (recipe.changed(trained_on=None), settings):
        spec = make_spec(given, system)
        if not spec.code and (run := finding.find(study, spec)):
            listed = [run]
            if system in WITH_ENSEMBLES and len(members := finding.seeds(study, spec)) > 1:
                listed.append(ensemble(members))
            return [(each, each.title) for each in listed]

    for run in finding.on_data(study, system):
        is_trial = not run.record.ablation and not run.members
        if is_trial and run.name.removesuffix(NO_PARSE) == system:
            is_told = run.differences or run.name != system
            return [(run, run.title if is_told else f"{run.title} (other input files)")]
    return []
