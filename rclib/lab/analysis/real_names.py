"""The language model fitted again, with and without the real names, for notebook 07."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes.breakdowns import uniform_sample
from rclib.lab.runs.result import Result
from rclib.lab.runs.study import Study

SAMPLE = 600  # questions


def compare(study: Study, run: Result | None) -> pd.DataFrame:
    """A run of `masked_lm` on anonymised text and on real names. It is empty if it cannot be."""
    data = study.data
    settings = study.settings
    may_fit = settings.train_beyond and not settings.trained_on and "train" in data.splits
    if not run or not may_fit or not all(corpus.names(0) for corpus in data.splits.values()):
        return pd.DataFrame()
    scored = data.splits[data.headline]
    sample = scored.take(np.sort(uniform_sample(scored, SAMPLE)))
    hidden = refit(run, data, real_names=False)
    named = refit(run, data, real_names=True)

    def is_right(scores: np.ndarray) -> np.ndarray:
        return sample.right(sample.best(scores))

    # The model's own guess is its logit, but never an entity that is asked about or unread.
    features = np.concatenate(list(hidden.features(sample)))
    in_question, _, unread, logit = features.T[:4]
    guess = is_right(logit - 100 * (in_question + unread))
    anonymised = is_right(hidden.scores(sample))
    real = is_right(named.scores(sample))
    gain = intervals.paired(real, anonymised, sample.passages)
    lines = {
        "anonymised, the model's own guess": intervals.accuracy(guess),
        "anonymised, with a readout": intervals.accuracy(anonymised),
        "REAL NAMES, with a readout": intervals.accuracy(real),
        "real names less anonymised, in points": gain,
    }
    table = pd.DataFrame(lines.values(), pd.Index(lines, name="language model"))
    about = {"n": len(sample), "run": run.id, "questions": sample.fingerprint}
    return table.assign(**about, warning=run.warning)


def refit(run: Result, data: Dataset, real_names: bool, questions: int = 512) -> Any:
    """A run of `masked_lm` with a new readout, fitted on at most so many questions."""
    from rclib.lab.systems.pretrained.masked_lm import MaskedLM

    questions = min(run.settings.lm_questions, questions)
    settings = run.settings.but(lm_questions=questions, lm_tune_layers=0)
    system = MaskedLM(settings, real_names=real_names)
    system.fit(data.train, data.dev.take(slice(128)), Path())  # only fine-tuning writes there
    return system
