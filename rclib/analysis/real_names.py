"""What anonymisation costs a language model: the same questions with surnames, and with the real names."""

from pathlib import Path

import pandas as pd

from rclib.analysis import intervals
from rclib.data.corpus import Corpus
from rclib.data.datasets import Dataset
from rclib.experiments.runs import Run

TRAIN, DEV = 512, 128  # questions that fit each side's readout, and choose its penalty


def compare(run: Run, data: Dataset, corpus: Corpus) -> pd.DataFrame:
    """Both accuracies and the paired change, with a readout and without. Neither side is fine-tuned."""
    from rclib.pretrained.system import MaskedLM

    settings = run.settings.but(lm_questions=min(run.settings.lm_questions, TRAIN), lm_tune_layers=0)
    correct: dict[str, list] = {"a readout": [], "the model's own guess": []}
    for real in (False, True):
        system = MaskedLM(settings, real)
        system.fit(data.train, data.dev.take(slice(DEV)), Path())  # only fine-tuning writes to the folder
        for own, scores in zip(correct.values(), (system.scores(corpus), system.own_guess(corpus)), strict=True):
            own.append(corpus.best(scores) == corpus.answers)
    lines = {}
    for name, (hidden, named) in correct.items():
        change = intervals.paired(named, hidden, corpus.passages)
        lines[name] = (
            f"{intervals.accuracy(hidden)}",
            f"{intervals.accuracy(named)}",
            f"{change:+.1f}",
            change.reading,
        )
    return pd.DataFrame(lines, index=["anonymised", "REAL NAMES", "change", "reading"]).T
