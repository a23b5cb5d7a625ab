"""Every parameter, typed and strict, and how a user's changes apply to them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from pydantic import (
    Field,
    ValidationError,
    field_validator,
)

from rclib.config import folders
from rclib.config.base import Count, Text, as_text
from rclib.config.data import DataConfig
from rclib.config.systems import Hyperparameters, feature_list
from rclib.config.training import TrainingConfig
from rclib.util import machine, user_code
from rclib.util.errors import RclibError, unknown

PATHS = (
    "data_path",
    "eval_path",
    "held_out",
    "splits",
    "embeddings",
    "labels",
    "other_labels",
    "init_from",
)
CODE = ("system", "attention", "features")  # may be, or hold, a user's own code
MODELS = (
    "parser_model",
    "language_model",
)  # a path if there is such a folder, and otherwise a name
NOT_PATHS = ("glove", "random", "none", "official")

# The parameters that are not hyperparameters
DATA = (
    *(
        "dataset",
        "source",
        "data_path",
        "eval_path",
        "held_out",
        "skip_bad",
        "split_seed",
        "demo_passages",
        "splits",
    ),
    *("tagger", "wide_questions"),
)
EXECUTION = (
    *(
        "device",
        "parser_model",
        "checkpoint_seconds",
        "overlap_directions",
        "cuda_kernel",
        "cuda_graphs",
        "tf32",
    ),
    *("trained_on", "pretrained"),
)
NOTEBOOKS = (
    *(
        "system",
        "variant",
        "seeds",
        "train_missing",
        "train_beyond",
        "labels",
        "other_labels",
        "show_text",
    ),
    *("article", "question"),
)


class Settings(Hyperparameters, TrainingConfig, DataConfig):
    """Every parameter."""

    # Tables and analysis
    system: Text = "stanford_reader"
    variant: Text | None = None
    seeds: Count = 5
    trained_on: Text | None = None
    pretrained: bool = False
    reuse: bool = False
    train_missing: bool = False
    train_beyond: bool = True
    labels: Text | None = None
    other_labels: Text | None = None
    show_text: bool = True

    # Notebook 08
    article: Text | None = None
    question: Text | None = None

    # Not parameters, but where the values came from
    file_values: dict[str, Any] = Field(
        default={}, repr=False
    )  # the general lines of the data set's file
    recipes: dict[str, dict[str, Any]] = Field(
        default={}, repr=False
    )  # its `system.name: value` lines
    changes: dict[str, Any] = Field(default={}, repr=False)  # what the caller set
    arguments: dict[str, Any] = Field(
        default={}, repr=False
    )  # for the user's own functions and constructors

    @field_validator("system", mode="before")
    @classmethod
    def _code(cls, value: Any) -> Any:
        return user_code.name_of(value)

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
        for name in values.keys() - PARAMETERS:
            raise unknown("parameter", name, PARAMETERS)
        return _validated({**dict(self), **values})

    def changed(self, **changes: Any) -> "Settings":
        """These settings with a caller's changes, which take precedence over every line of the data set's file.

        A name that is not a parameter must be an argument of the user's code that the settings name.
        """
        changes = with_absolute_paths(changes, None)
        settings = self.but(
            **{name: value for name, value in changes.items() if name in PARAMETERS}
        )
        arguments = {name: value for name, value in changes.items() if name not in PARAMETERS}
        if arguments:
            settings.check_arguments(arguments)
        given = {
            name: getattr(settings, name, value) for name, value in changes.items()
        } | arguments
        return settings.model_copy(
            update={"changes": self.changes | given, "arguments": self.arguments | arguments}
        )

    def unchanged(self) -> "Settings":
        """The settings of the data set's file alone."""
        kept = {"dataset": self.dataset, "file_values": self.file_values, "recipes": self.recipes}
        return _validated(self.file_values | kept)

    def recipe(self, system: str) -> dict[str, Any]:
        """The file's lines for one system or variant, less what the caller has changed."""
        return {
            name: value
            for name, value in self.recipes.get(system, {}).items()
            if name not in self.changes
        }

    def check_arguments(self, names: Collection[str]) -> None:
        code = filter(user_code.is_name, (self.system, self.attention, *self.features))
        taken = [
            each.name for name in code for each, _ in user_code.signature(user_code.load(name))
        ]
        for name in names:
            if name not in taken:
                hint = (
                    " To use a data set's file, give it as `dataset`." if name == "extends" else ""
                )
                raise RclibError(f"{unknown('parameter', name, [*PARAMETERS, *taken])}{hint}")


PARAMETERS = tuple(Settings.model_fields)[:-4]
HYPERPARAMETERS = tuple(name for name in PARAMETERS if name not in (*DATA, *EXECUTION, *NOTEBOOKS))


def in_words(value: Any) -> str:
    """A value as a table shows it: a path by its last part, and a user's code by its name."""
    if isinstance(value, tuple | list):
        return ",".join(map(in_words, value))
    if user_code.is_name(value):
        return user_code.short(value)
    return Path(value).name if isinstance(value, str) and value.startswith("/") else str(value)


def with_absolute_paths(values: Mapping[str, Any], folder: Path | None) -> dict[str, Any]:
    """A path in a YAML file starts at that file; a path in a change starts where the user is."""

    def absolute(name: str, value: Any) -> Any:
        if name in CODE and isinstance(value, str | list | tuple) and value:
            named = [
                user_code.name_of(each, folder)
                for each in (feature_list(value) if name == "features" else [value])
            ]
            return named if name == "features" else named[0]
        value = as_text(value) if name in PATHS else value
        if name == "article" and not _names_a_file(value):
            return value
        if not isinstance(value, str | Path) or not value or value in NOT_PATHS:
            return value
        path = (folder / Path(value).expanduser()).resolve() if folder else machine.locate(value)
        is_yaml = name in ("dataset", "trained_on") and folders.is_file_name(str(value))
        is_path = name in (*PATHS, "article") or is_yaml or (name in MODELS and path.exists())
        return (
            str(path)
            if is_path or (name == "trained_on" and (path / "run.json").exists())
            else value
        )

    return {key: absolute(key.rpartition(".")[2], value) for key, value in values.items()}


def _names_a_file(article: Any) -> bool:
    """Whether `article` is a path, and not the text itself."""
    text = str(article)
    return len(text.split()) == 1 or text.endswith((".txt", ".story")) or os.path.isfile(text)  # noqa: PTH113


def _validated(values: Mapping[str, Any]) -> Settings:
    try:
        return Settings(**values)
    except ValidationError as error:
        problems = []
        for problem in error.errors():
            name, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ")
            reason = (
                "it should be auto, cpu, cuda or cuda:N"
                if name == "device"
                else reason.replace("Input", "it")
            )
            problems.append(f"Parameter '{name}' cannot be {problem['input']!r}: {reason}.")
        raise RclibError("\n".join(problems)) from None
