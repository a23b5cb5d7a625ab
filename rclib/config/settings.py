"""`Settings`: every parameter under its flat name, and how a caller changes them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import Field, ValidationError, field_validator

from rclib.config import folders
from rclib.config.base import Config, Count, Text, as_text
from rclib.config.data import DataConfig
from rclib.config.systems import Hyperparameters, feature_list
from rclib.config.training import MachineConfig, TrainingConfig
from rclib.util import machine, user_code
from rclib.util.errors import RclibError, unknown


class StudyConfig(Config):
    """Which runs the notebooks make and show."""

    system: Text = "stanford_reader"
    variant: Text | None = None
    baseline_system: Text | None = None
    seeds: Count = 5
    reuse: bool = False
    trained_on: Text | None = None
    pretrained: bool = False
    train_missing: bool = False
    train_beyond: bool = True
    with_frame_rules: bool = True
    labels: Text | None = None
    other_labels: Text | None = None
    show_text: bool = True
    article: Text | None = None
    question: Text | None = None

    @field_validator("system", "baseline_system", mode="before")
    @classmethod
    def _name_of_code(cls, value: Any) -> Any:
        return user_code.name_of(value)


class Parameters(StudyConfig, Hyperparameters, TrainingConfig, DataConfig):
    """All that `-p` can set."""


PARAMETERS = tuple(Parameters.model_fields)
HYPERPARAMETERS = tuple(Hyperparameters.model_fields)
DATA = tuple(DataConfig.model_fields)
# These may be given to one run, though they are not part of its key.
EXECUTION = (*MachineConfig.model_fields, "reuse", "trained_on", "pretrained", "seeds")
# These can be unset.
OPTIONAL = {name for name, field in Parameters.model_fields.items() if field.default in (None, ())}
UNSET = ("none", "None", "null")

PATHS = (
    *("data_path", "eval_path", "held_out", "splits"),
    *("embeddings", "init_from", "labels", "other_labels"),
)
NOT_PATHS = ("glove", "random", "official", *UNSET)


class Settings(Parameters):
    """A value for every parameter, and the two layers that they came from.

    In both layers, a name such as `deep_lstm.epochs` is for one system or variant only.
    """

    file_lines: dict[str, Any] = Field(default={}, repr=False)  # of the data set's file
    changes: dict[str, Any] = Field(default={}, repr=False)  # what the caller set
    arguments: dict[str, Any] = Field(default={}, repr=False)  # for the user's own code

    @property
    def name(self) -> str:
        """The data set's name."""
        return folders.name_of(self.dataset)

    @property
    def folder(self) -> Path:
        """Where its outputs go."""
        return folders.folder_of(self.dataset)

    def claim_folder(self) -> Path:
        """`folder`, marked as this data set's. Whatever writes there calls this first."""
        return folders.claim(self.dataset)

    def but(self, **values: Any) -> "Settings":
        """These settings with some values replaced."""
        for name, value in values.items():
            if name not in PARAMETERS:
                raise unknown("parameter", name, PARAMETERS)
            if name in OPTIONAL and isinstance(value, str) and value in UNSET:
                values[name] = None
        return _validated(dict(self) | values)

    def changed(self, **changes: Any) -> "Settings":
        """These settings with a caller's changes, which win over every line of the file.

        A name that is no parameter must be an argument of the user's code that the settings name.
        """
        changes = with_absolute_paths(changes, None)
        values = {name: value for name, value in changes.items() if name in PARAMETERS}
        settings = self.but(**values)
        checked = {name: getattr(settings, name) for name in values}
        arguments = {}
        for name, value in changes.items():
            if "." in name:
                checked[name] = checked_value(name, value)
            elif name not in PARAMETERS:
                arguments[name] = value
        settings.check_arguments(arguments)
        return settings.with_layers(changes=checked | arguments, arguments=arguments)

    def with_layers(self, changes: dict[str, Any], arguments: dict[str, Any]) -> "Settings":
        """These settings with more in `changes` and `arguments`, which is not checked."""
        more = {"changes": self.changes | changes, "arguments": self.arguments | arguments}
        return self.model_copy(update=more)

    def unchanged(self) -> "Settings":
        """The settings of the data set's file alone."""
        values = lines_for("", self.file_lines)
        return _validated(values | {"dataset": self.dataset, "file_lines": self.file_lines})

    def check_arguments(self, names: Collection[str]) -> None:
        """Refuse a name that none of the user's code in these settings takes."""
        if not names:
            return
        taken = []
        for code in filter(user_code.is_name, (self.system, self.attention, *self.features)):
            taken += [each.name for each, _ in user_code.signature(user_code.load(code))]
        for name in names:
            if name == "extends":
                raise RclibError("`extends` is no parameter. Give that file as `dataset`.")
            if name not in taken:
                raise unknown("parameter", name, [*PARAMETERS, *taken])

    @property
    def hyperparameter_changes(self) -> dict[str, Any]:
        """The caller's general changes that only a system can honour.

        `parser` is not among them, as it may be meant for reading the data.
        """
        return {
            name: value
            for name, value in self.changes.items()
            if name != "parser" and (name in HYPERPARAMETERS or name in self.arguments)
        }

    @property
    def input_files(self) -> list[Path]:
        """The files and folders that the settings name."""
        values = [getattr(self, name) for name in ("dataset", *PATHS)]
        return [Path(value) for value in values if value and Path(value).is_absolute()]


def lines_for(scope: str, lines: Mapping[str, Any]) -> dict[str, Any]:
    """The values that some lines give to a system or a variant or, for the scope "", to all."""
    values = {}
    for key, value in lines.items():
        owner, _, name = key.rpartition(".")
        if owner == scope and name in PARAMETERS:
            values[name] = value
    return values


def checked_value(key: str, value: Any) -> Any:
    """The value of a line such as `epochs` or `deep_lstm.epochs`, in its parameter's type."""
    name = key.rpartition(".")[2]
    return getattr(Settings().but(**{name: value}), name)


def in_words(value: Any) -> str:
    """A value as a table shows it: a path by its last part, and a user's code by its name."""
    if isinstance(value, tuple | list):
        return ",".join(map(in_words, value))
    if user_code.is_name(value):
        return user_code.short(value)
    if isinstance(value, str) and value.startswith("/"):
        return Path(value).name
    return str(value)


def with_absolute_paths(values: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    """A path in a YAML file starts at its `folder`. One in a change starts where the user is."""
    found = {}
    for key, value in values.items():
        owner, dot, name = key.rpartition(".")
        found[user_code.name_of(owner, folder) + dot + name] = _absolute(name, value, folder)
    return found


def _absolute(name: str, value: Any, folder: Path | None) -> Any:
    if name == "features" and value:
        return [user_code.name_of(each, folder) for each in feature_list(value)]
    if name in ("system", "baseline_system", "attention"):
        return user_code.name_of(value, folder)
    text = as_text(value)
    if not isinstance(text, str) or not text or text in NOT_PATHS:
        return value
    if name == "article" and not _names_a_file(text):
        return value
    if name not in (*PATHS, "article", "dataset", "trained_on", "parser_model", "language_model"):
        return value
    path = (folder / Path(text).expanduser()).resolve() if folder else machine.locate(text)
    if name in ("parser_model", "language_model"):  # a folder, or else the name of a model
        return str(path) if path.exists() else value
    if name in ("dataset", "trained_on"):  # a YAML file, a run's folder, or else a name in params/
        return str(path) if folders.is_file_name(text) or (path / "run.json").exists() else value
    return str(path)


def _names_a_file(article: str) -> bool:
    """Whether `article` is a path, and not the text itself."""
    if len(article.split()) == 1 or article.endswith((".txt", ".story")):
        return True
    return os.path.isfile(article)  # noqa: PTH113 (Path.is_file fails on a long text)


def _validated(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name = problem["loc"][0]
            reason = problem["msg"].removeprefix("Value error, ").replace("Input", "it")
            if name == "device":
                reason = "it should be auto, cpu, cuda or cuda:N"
            problems.append(f"Parameter '{name}' cannot be {problem['input']!r}: {reason}.")
        raise RclibError("\n".join(problems)) from None
