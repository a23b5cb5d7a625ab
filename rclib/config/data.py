"""The parameters that say what a data set's questions are."""

from typing import Annotated, Literal

from pydantic import Field

from rclib.config.base import Config, Natural, Number, Text

Source = Literal[
    "questions",
    "stories",
    "demo",
    "cnn",
    "dailymail",
    "cnn_stories",
    "dailymail_stories",
    "cbt_ne",
    "cbt_cn",
    "record",
    "reference",
]


class DataConfig(Config):
    dataset: Text = "demo"
    source: Source = "questions"
    data_path: Text | None = None
    eval_path: Text | None = None
    held_out: Text | None = None
    wide_questions: Natural = 0
    skip_bad: bool = False
    split_seed: Natural = 0
    demo_passages: Annotated[int, Number, Field(ge=20)] = 3000
    splits: Text | None = None
    tagger: Literal["stanza", "spacy", "rules", "auto"] | None = None
