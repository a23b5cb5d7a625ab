"""What a run says of itself, in its `run.json`."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from rclib.config.settings import Settings
from rclib.lab.runs.upgrade import upgrade
from rclib.util import user_code
from rclib.util.storage import opened, read_manifest

FORMAT = 2
REMEDY = "Delete the folder of that run, and make the run again."
DEFAULTS = Settings().model_dump(mode="json")
# These name files. A key has the content of those files, as `inputs`, and not their names.
NAME_INPUTS = ("parser", "language_model", "lm_revision", "lm_words", "init_from")


class Record(BaseModel):
    model_config = ConfigDict(defer_build=True)

    format: int = FORMAT
    id: str
    kind: Literal["rule", "function", "fitted", "reader", "blend", "predictions", "transfer"]
    system: str  # its name in the table of systems, or the name of a user's code
    name: str  # what its folder starts with
    title: str

    # Its key
    settings: dict[str, Any] = {}  # the hyperparameters that the system reads
    arguments: dict[str, Any] = {}  # for the user's code
    inputs: dict[str, Any] = {}  # hashes of the vectors, weights, parser or language model
    corpus: str = ""  # a hash of the data

    # Its code
    source: dict[str, str | None] = {}  # hashes: see source.py. A shipped run has none.
    defaults: dict[str, Any] = {}  # that the user's code gives to rclib's parameters
    takes: dict[str, Any] = {}  # the other arguments of the user's code, with their defaults
    has_objects: bool = False  # whether some of `arguments` are only descriptions of objects

    # For people
    data: str = ""  # a paragraph on the data
    data_label: str = ""
    data_changes: dict[str, str] = {}  # the caller's changes to the data's parameters
    differences: dict[str, str] = {}  # from the recipe, when it was made
    ablation: bool = False  # whether a variant changed it
    variant: str | None = None  # which one, for its title
    pretrained: bool = False
    warning: str = ""
    notes: list[str] = []

    # Its training
    history: list[dict[str, Any]] = []
    train_questions: int | None = None
    seconds: float | None = None
    device: str = "cpu"
    path: str = ""  # the device and the fast paths that were used
    lm_revision: str | None = None

    # Its files
    has_weights: bool = True
    is_rounded: bool = False  # whether its weights and predictions are, as a shipped run's
    least_kept: dict[str, float] = {}  # by corpus: a shipped run has no lower probabilities
    store: str = ""  # the prepared corpus that has the questions of `replay.npz`
    articles: str = "articles.npz"

    # For some kinds
    scored: dict[str, str] = {}  # predictions: a hash of them for each split
    source_run: str = ""  # a transfer: the folder of the run that answered
    members: list[str] = []  # a blend: the ids of its runs
    fitted: dict[str, Any] = {}  # and what it has learnt

    # Provenance
    version: str = ""
    commit: str = ""
    versions: str = ""
    hardware: str = ""
    finished: str = ""

    @property
    def choices(self) -> dict[str, Any]:
        return choices_of(self.system, self.settings, self.arguments)

    @property
    def code(self) -> list[str]:
        """The names of the user's functions and classes that it is made of."""
        return list(filter(user_code.is_name, [self.system, *users_parts(self.settings)]))


def read_record(folder: Path) -> Record:
    values = read_manifest(folder / "run.json", FORMAT, REMEDY)
    with opened(folder / "run.json", REMEDY):
        return Record(**upgrade(values, folder))


def is_finished(folder: Path) -> bool:
    return (folder / "run.json").exists()


def choices_of(
    system: str, hyperparameters: Mapping[str, Any], arguments: Mapping[str, Any]
) -> dict[str, Any]:
    """The part of a key that settings give. Defaults are left out, so that more can be added."""
    by_content = ("init_from",) if user_code.is_name(system) else NAME_INPUTS
    choices = {}
    for name, value in hyperparameters.items():
        if name == "embeddings" and value != "random" and "init_from" in hyperparameters:
            value = "glove"  # rclib reads a reader's vectors, and they are among its inputs
        elif name == "attention":
            value = user_code.short(value)
        elif name == "features":
            value = list(map(user_code.short, value))
        if name not in (*by_content, "parser_model") and value != DEFAULTS.get(name):
            choices[name] = value
    return choices | dict(arguments)


def users_parts(hyperparameters: Mapping[str, Any]) -> list[str]:
    names = [hyperparameters.get("attention"), *hyperparameters.get("features", ())]
    return list(filter(user_code.is_name, names))
