"""What anonymisation costs a language model: the same questions with surnames, and with the real names."""

from pathlib import Path

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import intervals
from rclib.lab.runs.store import Run

TRAIN, DEV = 512, 128  # questions that fit each side's readout, and choose its penalty
CHANGE = "real names less anonymised, in points"


def outcomes(run: Run, data: Dataset, corpus: Corpus) -> dict[str, np.ndarray]:
    """Which questions are right: by the model's own guess, with a readout, and with a readout and the real names.

    Neither side is fine-tuned. A name of several tokens cannot fill one mask, so real names have no own guess.
    """
    from rclib.lab.systems.pretrained.masked_lm import MaskedLM

    settings = run.settings.but(lm_questions=min(run.settings.lm_questions, TRAIN), lm_tune_layers=0)
    hidden, named = MaskedLM(settings), MaskedLM(settings, real_names=True)
    for system in (hidden, named):
        system.fit(data.train, data.dev.take(slice(DEV)), Path())  # only fine-tuning writes to the folder
    scores = {
        "anonymised, the model's own guess": hidden.own_guess(corpus),
        "anonymised, with a readout": hidden.scores(corpus),
        "REAL NAMES, with a readout": named.scores(corpus),
    }
    return {name: corpus.right(corpus.best(own)) for name, own in scores.items()}


def table(ways: dict[str, np.ndarray], corpus: Corpus) -> pd.DataFrame:
    """The accuracy of each of the `outcomes`, and last the paired `CHANGE`."""
    _, hidden, named = ways.values()
    rows = [*map(intervals.accuracy, ways.values()), intervals.paired(named, hidden, corpus.passages)]
    return pd.DataFrame(rows, index=pd.Index([*ways, CHANGE], name="language model"))


def recorded(saved: pd.DataFrame, corpus: Corpus) -> pd.DataFrame | None:
    """A `table` as notebook 07 saved it, if that was for these questions."""
    if saved.empty or (saved["questions"] != corpus.fingerprint).any():
        return None
    return saved.set_index("language model")[["value", "low", "high"]]
