"""Every parameter, typed and strict, and how a user's changes apply to them."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError, ValidationInfo, field_validator

from rclib import folders, machine, user_code
from rclib.errors import RclibError, unknown

TEMPLATES = (
    "in_passage",
    "in_question",
    "frequency",
    "position",
    "ngram_match",
    "word_distance",
    "cooccurrence",
    "dependency_match",
)
PATHS = ("data_path", "eval_path", "held_out", "splits", "embeddings", "labels", "other_labels", "init_from")
CODE = ("system", "attention", "features")  # may be, or hold, a user's own code
ATTENTIONS = ("bilinear", "tanh", "dot", "uniform")
MODELS = ("parser_model", "language_model")  # a path if there is such a folder, and otherwise a name
NOT_PATHS = ("glove", "random", "none", "official")

# The parameters that are not hyperparameters
DATA = (
    *("dataset", "source", "data_path", "eval_path", "held_out", "skip_bad", "split_seed", "demo_passages", "splits"),
    *("tagger", "wide_questions"),
)
EXECUTION = (
    *("device", "parser_model", "checkpoint_seconds", "overlap_directions", "cuda_kernel", "cuda_graphs", "tf32"),
    *("trained_on", "pretrained"),
)
NOTEBOOKS = (
    *("system", "variant", "seeds", "train_missing", "train_beyond", "labels", "other_labels", "show_text"),
    *("article", "question"),
)


def _not_bool(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("it should be a number")
    return value


def _as_text(value: Any) -> Any:
    """papermill turns a folder called 2015 into a number."""
    return str(value) if isinstance(value, Path) or type(value) is int else value


def _listed(value: Any) -> list[Any]:
    """Features or numbers as a list. In text, commas part them, and so do spaces outside a file's name."""
    if value is None:
        return []
    if not isinstance(value, str):
        return list(value) if isinstance(value, list | tuple) else [value]
    parts = map(str.strip, value.split(","))
    return [name for part in parts for name in ([part] if _is_one_file(part) else part.split())]


def _is_one_file(text: str) -> bool:
    return user_code.is_name(text) and text.count(".py:") == 1 and text.split()[0] not in (*TEMPLATES, "all")


Number = BeforeValidator(_not_bool)
Count = Annotated[int, Number, Field(ge=1)]
Natural = Annotated[int, Number, Field(ge=0, lt=2**31)]
Rate = Annotated[float, Number, Field(gt=0, allow_inf_nan=False)]
Weight = Annotated[float, Number, Field(ge=0, allow_inf_nan=False)]
Text = Annotated[str, BeforeValidator(_as_text), Field(min_length=1)]


class Settings(BaseModel):
    """The defaults are the paper's for CNN. `docs/parameters.md` describes each one.

    A run is named by the values that differ from these defaults, so a default must never change.
    """

    model_config = ConfigDict(frozen=True, extra="forbid")

    # Data
    dataset: Text = "demo"
    source: Literal[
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
    ] = "questions"
    data_path: Text | None = None
    eval_path: Text | None = None
    held_out: Text | None = None
    wide_questions: Natural = 0
    skip_bad: bool = False
    split_seed: Natural = 0
    demo_passages: Annotated[int, Number, Field(ge=20)] = 3000
    train_fraction: Annotated[float, Number, Field(gt=0, le=1)] = 1.0
    splits: Text | None = None
    parser: Literal["stanza", "spacy", "rules", "auto", "none"] = "auto"
    tagger: Literal["stanza", "spacy", "rules", "auto"] | None = None
    parser_model: Text | None = None

    # Any system
    seed: Natural = 0
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"

    # Word distance and the classifier
    distance_cap: Count = 8
    features: tuple[str, ...] = TEMPLATES
    plain_templates: bool = False
    trees: Count = 1000
    leaves: Annotated[int, Number, Field(ge=2, le=4096)] = 10
    shrinkage: Rate = 0.1
    patience: Count = 100

    # Neural readers
    init_from: Text | None = None
    embeddings: Text = "glove"
    embedding_dim: Count = 100
    embedding_init: Literal["normal", "uniform"] = "normal"
    train_embeddings: bool = True
    trained_words: Natural | None = None
    vocabulary_size: Count = 50_000
    relabel: bool = True
    shuffle_entities: bool = False
    shuffled_markers: Count | None = None
    rnn: Literal["gru", "lstm"] = "gru"
    hidden_size: Count = 128
    attention: Text = "bilinear"
    tanh_init: Literal["paired", "xavier"] = "paired"
    output_layer: bool = False
    hops: Count = 3
    question_flag: bool = False
    predict_over: Literal["entities", "vocabulary"] = "entities"
    dropout: Annotated[float, Number, Field(ge=0, lt=1)] = 0.2
    optimizer: Literal["sgd", "adam", "rmsprop", "muon"] = "sgd"
    learning_rate: Rate = 0.1
    bilinear_rate: Rate = 1.0
    halve_after: Count | None = None
    weight_decay: Annotated[float, Number, Field(ge=0, le=1)] = 0.0
    cooldown: Annotated[float, Number, Field(ge=0, le=1)] = 0.0
    curriculum: Annotated[tuple[Natural, ...], BeforeValidator(_listed)] = ()
    clip_norm: Rate = 10.0
    attention_loss: Weight = 0.0
    copy_init: bool = False
    batch_size: Count = 32
    group_by_passage: bool = False
    epochs: Count = 30
    patience_epochs: Count | None = None
    max_updates: Count | None = None
    eval_every: Count = 1000
    checkpoint_seconds: Weight = 60.0
    bfloat16: bool = True
    overlap_directions: bool = False
    cuda_kernel: bool = True
    cuda_graphs: bool = True
    tf32: bool = True
    mixed_precision: bool = False

    # The pretrained language model
    language_model: Text = "FacebookAI/roberta-large"
    lm_revision: Text | None = None
    lm_words: Natural | None = None
    lm_cue: Text | None = None
    lm_namings: Count = 1
    lm_questions: Natural = 1024
    lm_tune_layers: Natural = 0
    lm_int8: bool = True

    # Tables and analysis
    system: Text = "stanford_reader"
    variant: Text | None = None
    seeds: Count = 5
    trained_on: Text | None = None
    sample: Count | None = None
    pretrained: bool = False
    train_missing: bool = False
    train_beyond: bool = True
    labels: Text | None = None
    other_labels: Text | None = None
    show_text: bool = True

    # Notebook 08
    article: Text | None = None
    question: Text | None = None

    # Not parameters, but where the values came from
    file_values: dict[str, Any] = Field(default={}, repr=False)  # the general lines of the data set's file
    recipes: dict[str, dict[str, Any]] = Field(default={}, repr=False)  # its `system.name: value` lines
    changes: dict[str, Any] = Field(default={}, repr=False)  # what the caller set
    arguments: dict[str, Any] = Field(default={}, repr=False)  # for the user's own functions and constructors

    @field_validator("features", mode="before")
    @classmethod
    def _templates(cls, value: Any) -> tuple[str, ...]:
        names = [str(user_code.name_of(name)) for name in _listed(value)]
        for name in names:
            if name not in (*TEMPLATES, "all") and not user_code.is_name(name):
                raise unknown("feature template", name, TEMPLATES)
        if not names:
            raise ValueError("it should name at least one template")
        own = list(filter(user_code.is_name, names))
        if len({user_code.short(name) for name in own}) < len(own):
            raise ValueError("two of your features have one name. Give each a `def`, or a `__name__`, of its own")
        return (*(name for name in TEMPLATES if name in names or "all" in names), *own)

    @field_validator("system", "attention", mode="before")
    @classmethod
    def _code(cls, value: Any, about: ValidationInfo) -> Any:
        name = user_code.name_of(value)
        if about.field_name == "attention" and name not in ATTENTIONS and not user_code.is_name(name):
            raise ValueError(f"it should be {', '.join(ATTENTIONS)}, or a function of your own: FILE.py:NAME")
        return name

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
        settings = self.but(**{name: value for name, value in changes.items() if name in PARAMETERS})
        arguments = {name: value for name, value in changes.items() if name not in PARAMETERS}
        if arguments:
            settings.check_arguments(arguments)
        given = {name: getattr(settings, name, value) for name, value in changes.items()} | arguments
        return settings.model_copy(update={"changes": self.changes | given, "arguments": self.arguments | arguments})

    def unchanged(self) -> "Settings":
        """The settings of the data set's file alone."""
        kept = {"dataset": self.dataset, "file_values": self.file_values, "recipes": self.recipes}
        return _validated(self.file_values | kept)

    def recipe(self, system: str) -> dict[str, Any]:
        """The file's lines for one system or variant, less what the caller has changed."""
        return {name: value for name, value in self.recipes.get(system, {}).items() if name not in self.changes}

    def check_arguments(self, names: Collection[str]) -> None:
        code = filter(user_code.is_name, (self.system, self.attention, *self.features))
        taken = [each.name for name in code for each, _ in user_code.signature(user_code.load(name))]
        for name in names:
            if name not in taken:
                hint = " To use a data set's file, give it as `dataset`." if name == "extends" else ""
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
            named = [user_code.name_of(each, folder) for each in (_listed(value) if name == "features" else [value])]
            return named if name == "features" else named[0]
        value = _as_text(value) if name in PATHS else value
        if name == "article" and not _names_a_file(value):
            return value
        if not isinstance(value, str | Path) or not value or value in NOT_PATHS:
            return value
        path = (folder / Path(value).expanduser()).resolve() if folder else machine.locate(value)
        is_yaml = name in ("dataset", "trained_on") and folders.is_file_name(str(value))
        is_path = name in (*PATHS, "article") or is_yaml or (name in MODELS and path.exists())
        return str(path) if is_path or (name == "trained_on" and (path / "run.json").exists()) else value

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
            reason = "it should be auto, cpu, cuda or cuda:N" if name == "device" else reason.replace("Input", "it")
            problems.append(f"Parameter '{name}' cannot be {problem['input']!r}: {reason}.")
        raise RclibError("\n".join(problems)) from None
