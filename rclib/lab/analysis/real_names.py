"""The language model fitted again, with or without the real names. Notebook 07 compares the two."""

from pathlib import Path
from typing import Any

from rclib.ingest.datasets import Dataset
from rclib.lab.runs.result import Result


def refit(run: Result, data: Dataset, real_names: bool, questions: int = 512) -> Any:
    """A run of `masked_lm` with a new readout, fitted on at most so many questions. It is not fine-tuned."""
    from rclib.lab.systems.pretrained.masked_lm import MaskedLM

    settings = run.settings.but(
        lm_questions=min(run.settings.lm_questions, questions), lm_tune_layers=0
    )
    system = MaskedLM(settings, real_names=real_names)
    system.fit(
        data.train, data.dev.take(slice(128)), Path()
    )  # only fine-tuning writes to the folder
    return system
