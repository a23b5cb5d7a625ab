"""`results.csv`: each system's scores on one data set."""

from collections.abc import Sequence

import pandas as pd

from rclib.config.settings import Settings
from rclib.ingest.datasets import Dataset
from rclib.lab.runs.lookup import disagreements, nearest
from rclib.lab.runs.run import Run, is_ours
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS
from rclib.util import machine
from rclib.util.storage import Damaged

COLUMNS = [
    "system",
    "split",
    "n",
    "accuracy",
    "data",
    "seed",
    "run",
    "label",
    "warning",
    "left_out",
]


def listed(runs: Sequence[Run], settings: Settings) -> list[Run]:
    """One run for each of rclib's systems, and then the `extras`. `runs` are newest first.

    That is the recipe's run or, failing that, the nearest to it, with the values that the caller has set if possible.
    """
    ours = [run for run in runs if is_ours(run.name) and not run.record.get("ablation")]
    chosen = []
    for name in (name for system in SYSTEMS for name in (system, system + ENSEMBLE)):
        named = [run for run in ours if run.name.removesuffix(NO_PARSE) == name]
        chosen.append(
            nearest(
                [run for run in named if not run.differences or not disagreements(run, settings)]
                or named
            )
        )
    return [*filter(None, chosen), *extras(runs)]


def extras(runs: Sequence[Run]) -> list[Run]:
    """The users' systems, scored files, and systems trained elsewhere: the newest run under each title."""
    newest: dict[tuple, Run] = {}
    for run in runs:
        if not is_ours(run.name) and not run.record.get("ablation"):
            newest.setdefault((run.name, run.plain_title, *run.differences.items(), *run.code), run)
    return sorted(newest.values(), key=lambda run: (run.name, len(run.differences), run.title))


def results_table(runs: Sequence[Run], data: Dataset) -> pd.DataFrame:
    """A row for each run on each split that it has stored predictions for."""
    lines = []
    for run in runs:
        seed = None if run.members else run.record["settings"].get("seed")
        for split, corpus in data.reported.items():
            try:
                answers = run.stored(corpus)
            except Damaged as error:
                print(f"The run {run.id} is left out. {error}", file=machine.notices())
                break
            if answers:
                n, where = int(answers.included.sum()), data.label_of(split)
                where += f", set {corpus.fingerprint[:6]}" if split == "eval" else ""
                accuracy, further = (
                    (round(run.accuracy(corpus), 3), run.text_scores(corpus)) if n else (None, {})
                )
                values = (
                    run.name,
                    split,
                    n,
                    accuracy,
                    where,
                    seed,
                    run.id,
                    run.title,
                    run.warning,
                    answers.left_out,
                )
                lines.append(dict(zip(COLUMNS, values, strict=True)) | further)
    return pd.DataFrame(lines, columns=None if lines else COLUMNS).astype({"seed": "Int64"})
