"""Making runs small enough to ship: `python -m rclib.lab.runs.reference DATASET [NAME=VALUE]...`

Every finished run on the data keeps its record and its predictions, rounded. The latest run of each system in
`WITH_WEIGHTS` also keeps its weights, a reader's in half precision, and is scored again with those. What is there
already stays.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np

from rclib.data.corpus import Corpus
from rclib.lab.runs.latest import latest_run
from rclib.lab.runs.run import Run, write_predictions
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import BASELINES, entry
from rclib.storage import atomic, write_json

WITH_WEIGHTS = ("stanford_reader", "classifier", "match_reader", "masked_lm")  # the last one's are only its readout
STEPS = 16  # to which the log of a probability is rounded: that moves it by at most 3%
LEAST = 1e-5


def ship(study: Study) -> list[Path]:
    shipped, made = {run.id for run in study.store.shipped()}, []
    for run in study.store.own():
        if run.id in shipped or run.record["corpus"] != study.corpus or run.members:  # a blend is quick to make again
            continue
        folder = study.store.reference / run.name
        whole = run.name in WITH_WEIGHTS and run == latest_run(study.settings, run.name) and not folder.exists()
        made.append(folder if whole else folder.with_name(run.id))
        with atomic(made[-1]) as scratch:
            scratch.mkdir()
            can_answer = whole or run.name in (*BASELINES, "frame_rules")  # these have no weights to leave out
            write_json(scratch / "run.json", {**run.record, "id": run.id, "predictions_only": not can_answer})
            if whole:
                system: Any = run.system
                system.save(scratch, **{"half": True} if entry(run.name).neural else {})
            source = Run(scratch) if whole else run
            for split, corpus in study.data.scored.items():
                write_predictions(scratch, split, corpus, rounded(corpus, source.scores(corpus)))
    return made


def rounded(corpus: Corpus, scores: np.ndarray) -> np.ndarray:
    """Scores of few distinct values, which compress well, and which give the same answers."""
    levels = np.round(np.log(scores.clip(LEAST)) * STEPS)
    levels[corpus.offsets[:-1] + corpus.best(scores)] += corpus.best(levels) != corpus.best(scores)
    return np.exp(levels / STEPS).astype(np.float32)


if __name__ == "__main__":
    dataset, *changes = sys.argv[1:]
    print(*ship(Study(dataset, **dict(change.split("=", 1) for change in changes))), sep="\n")
