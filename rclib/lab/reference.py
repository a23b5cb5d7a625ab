"""The data set `reference`: the full-size runs that rclib ships, and the questions that they answered.

The news text is not ours to ship. So the questions keep their ids, answers, entity mentions and sentence ends, and
every other word is blank. That is enough to score predictions, and not to make any.
"""

from functools import cache
from typing import Any

import pandas as pd

from rclib.data.questions import Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import prepare
from rclib.lab.runs.run import SHIPPED, Run, is_finished
from rclib.util.errors import RclibError
from rclib.util.storage import file_digest, read_json

QUESTIONS = SHIPPED / "questions.parquet"


def shipped_run(system: str) -> Run | None:
    """The shipped run of a system, if its weights are shipped too."""
    return (
        Run(folder)
        if system.isidentifier() and is_finished(folder := SHIPPED / "runs" / system)
        else None
    )


@cache
def _about() -> dict[str, Any]:
    if not QUESTIONS.exists():
        raise RclibError(
            "The reference results come with a checkout: clone rclib's repository, and run `make lab` there."
        )
    return read_json(SHIPPED / "data.json")


def data_hash() -> str:
    return _about()["hash"]


def questions() -> pd.DataFrame:
    """A row for each question, with its `split`, `id` and `rule_category`."""
    return pd.read_parquet(QUESTIONS, columns=["split", "id", "rule_category"])


def table(name: str) -> pd.DataFrame:
    file = SHIPPED / "tables" / f"{name}.csv"
    return (
        pd.read_csv(file, dtype={"questions": str} if name == "real_names" else None)
        if file.exists()
        else pd.DataFrame()
    )


def load_reference() -> Dataset:
    about = _about()

    def read() -> list[Question]:
        rows = pd.read_parquet(QUESTIONS).itertuples()
        return [
            Question(row.id, row.passage, row.question, row.answer, rank=("", row.Index))
            for row in rows
        ]

    whole, splits = prepare(("reference", file_digest(QUESTIONS)), read).corpus, {}
    for split, fingerprint in about["fingerprints"].items():
        splits[split] = whole.take(questions()["split"].to_numpy() == split)
        vars(splits[split])["fingerprint"] = (
            fingerprint  # that of the real questions, by which predictions are stored
        )
    return Shipped("reference", "cnn", "rebuilt", splits, about["eval_kind"], has_text=False)


class Shipped(Dataset):
    """It has no training questions, but is described as the data that the runs were made on."""

    def describe(self) -> str:
        return f"{_about()['description']} These are rclib's shipped predictions, without the text."

    def label_of(self, split: str) -> str:
        return _about()["labels"][split]
