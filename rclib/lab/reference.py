"""The data set `reference`: the full-size runs that rclib ships, and the questions they answered.

The news text is not ours to ship. So the questions keep their ids, answers, entity mentions and
sentence ends, and every other word is blank. That is enough to score predictions, and not to make
any. `reference_text` puts the words back.
"""

from functools import cache
from typing import Any

import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import prepare
from rclib.lab.runs.run import SHIPPED
from rclib.util.storage import file_digest, read_json

QUESTIONS = SHIPPED / "questions.parquet"


class Shipped(Dataset):
    """It has no training questions, but is described as the data that the runs were made on."""

    def describe(self) -> str:
        if self.has_text:
            return " ".join([_about()["description"], *self.notes])
        return f"{_about()['description']} These are rclib's shipped predictions, without the text."

    def label_of(self, split: str) -> str:
        return _about()["labels"][split]


def load_reference() -> Shipped:
    whole = prepare(("reference", file_digest(QUESTIONS)), _blank_questions).corpus
    split_of = questions()["split"].to_numpy()
    splits = {split: whole.take(split_of == split) for split in _about()["fingerprints"]}
    return as_shipped(splits, has_text=False, notes=[])


def as_shipped(splits: dict[str, Corpus], has_text: bool, notes: list[str]) -> Shipped:
    """The data set of these splits, each of which must hold the shipped questions in their order.

    They take the fingerprints of the corpus that was run, under which predictions are stored.
    """
    for split, corpus in splits.items():
        vars(corpus)["fingerprint"] = _about()["fingerprints"][split]
    eval_kind = _about()["eval_kind"] if "eval" in splits else ""
    return Shipped("reference", "cnn", "rebuilt", splits, eval_kind, notes=notes, has_text=has_text)


def data_hash() -> str:
    return _about()["hash"]


def questions() -> pd.DataFrame:
    """A row for each question, with its `split`, `id` and `rule_category`."""
    return pd.read_parquet(QUESTIONS, columns=["split", "id", "rule_category"])


def table(name: str) -> pd.DataFrame:
    """A shipped table, such as `table_1`. It is empty if there is none of that name."""
    file = SHIPPED / "tables" / f"{name}.csv"
    if not file.exists():
        return pd.DataFrame()
    text_columns = {"questions": str} if name == "real_names" else None
    return pd.read_csv(file, dtype=text_columns)


@cache
def _about() -> dict[str, Any]:
    return read_json(SHIPPED / "data.json")


def _blank_questions() -> list[Question]:
    rows = pd.read_parquet(QUESTIONS).itertuples()
    return [
        Question(row.id, row.passage, row.question, row.answer, rank=("", row.Index))
        for row in rows
    ]
