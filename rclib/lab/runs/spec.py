"""A spec: a system with every one of its hyperparameters. A name means the run that its spec describes."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rclib.config.settings import EXECUTION, HYPERPARAMETERS, PARAMETERS, Settings, in_words
from rclib.features import TEMPLATES
from rclib.lab.systems import table
from rclib.lab.systems.table import COMPARED_WITH, SYSTEMS, Entry
from rclib.util import user_code
from rclib.util.errors import RclibError
from rclib.util.storage import read_json

DEFAULTS = Settings().model_dump(mode="json")
INPUTS = {
    "parser",
    "language_model",
    "lm_revision",
    "lm_words",
    "init_from",
}  # known by the files that they lead to
ARCHITECTURE = (  # what a run that starts from another's weights takes over from it
    *(
        "embedding_dim",
        "hidden_size",
        "rnn",
        "attention",
        "output_layer",
        "hops",
        "question_flag",
        "predict_over",
    ),
    *("vocabulary_size", "relabel", "shuffle_entities", "shuffled_markers"),
)


@dataclass(frozen=True, eq=False)
class Spec:
    system: str  # its name in the table of systems, or the name of a user's code
    entry: Entry
    settings: Settings
    is_ablation: bool = False  # whether a variant has changed it

    @property
    def parts(self) -> list[str]:
        """The user's own attention or features, where the system reads them."""
        return users_parts(self.hyperparameters)

    @property
    def code(self) -> list[str]:
        """The names of all the user's functions and classes that it is made of."""
        return list(filter(user_code.is_name, [self.system, *self.parts]))

    @property
    def name(self) -> str:
        """What its runs' folders start with. With a user's parts it is another system, shown beside ours."""
        name = user_code.short(self.system)
        name = f"own_{name}" if name != self.system and name in SYSTEMS else name
        return "_with_".join([name, *map(user_code.short, self.parts)])

    @property
    def plain_title(self) -> str:
        title = (
            f"{self.entry.title} (your own)" if self.name.startswith("own_") else self.entry.title
        )
        return " with ".join([title, *map(user_code.short, self.parts)])

    @cached_property
    def differences(self) -> dict[str, str]:
        recipe = recipe_of(self.settings, self.system, self.entry.defaults)
        return differences(self.hyperparameters, recipe) | {
            k: in_words(v) for k, v in self.arguments.items()
        }

    @property
    def title(self) -> str:
        return label(self.plain_title, self.differences)

    @property
    def seeds(self) -> list[int]:
        """Those that the settings ask for. Only a neural system has more than one."""
        first = self.settings.seed
        return list(range(first, first + (self.settings.seeds if self.entry.neural else 1)))

    def with_seed(self, seed: int) -> "Spec":
        return replace(self, settings=self.settings.but(seed=seed))

    @cached_property
    def hyperparameters(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", include=set(self.entry.uses))

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """Those given to the user's code, as JSON values."""
        return as_json(self.settings.arguments)

    @cached_property
    def choices(self) -> dict[str, Any]:
        """What tells it from its system's other specs, files aside. Defaults are left out, so more can be added."""
        by_content = {"init_from"} if user_code.is_name(self.system) else INPUTS
        values = {
            name: value for name, value in self.hyperparameters.items() if name not in by_content
        }
        if self.entry.neural and values["embeddings"] != "random":
            values["embeddings"] = "glove"
        if "attention" in values:
            values["attention"] = user_code.short(values["attention"])
        if "features" in values:
            values["features"] = list(map(user_code.short, values["features"]))
        return {
            name: value for name, value in values.items() if value != DEFAULTS[name]
        } | self.arguments

    @property
    def argument_names(self) -> list[str]:
        """Those that the user's code takes, besides rclib's parameters."""
        return list(_arguments_of(self))

    def honours(self, name: str, value: Any) -> bool:
        """Whether a caller's change of a hyperparameter, or an argument for their code, has taken effect."""
        if name not in PARAMETERS:
            return name in self.argument_names
        if self.entry.members:
            return any(name in SYSTEMS[member].uses for member in self.entry.members)
        is_ablated = name == "features" and self.is_ablation and any(map(user_code.is_name, value))
        return name in self.entry.uses and (getattr(self.settings, name) == value or is_ablated)


def make_spec(settings: Settings, system: Any, variant: str | None = None, **changes: Any) -> Spec:
    """The one place that decides a hyperparameter's value. The first of these that gives one counts:

    1. what defines the system or the variant;
    2. the caller's changes, here or in `settings`;
    3. the `variant.name` and `system.name` lines of the data set's file;
    4. a default in the user's own constructor or function;
    5. the file's general lines, and then rclib's default.

    A change that is given here, and would have no effect, is refused.
    """
    system = user_code.name_of(system)
    entry = table.entry(system)
    if user_code.is_name(system):
        changes = _presets(system) | changes
    settings = settings.but(system=system).changed(**changes)
    asked = {name: settings.changes[name] for name in changes if name not in (*EXECUTION, "seeds")}

    recipes = [system, COMPARED_WITH.get(variant or ""), variant]
    values = _from_file(settings, recipes, entry.defaults)
    if settings.init_from and entry.neural:
        source = _record_of(Path(settings.init_from))
        values |= {
            k: v
            for k, v in source["settings"].items()
            if k in ARCHITECTURE and k not in settings.changes
        }
        settings = settings.model_copy(
            update={"arguments": source.get("arguments", {}) | settings.arguments}
        )
    plain = settings.but(**values | dict(entry.fixed))
    varied = plain.but(**table.variant_changes(system, variant, plain.features) | dict(entry.fixed))
    spec = Spec(system, entry, varied, is_ablation=varied != plain)
    spec = replace(spec, settings=varied.model_copy(update={"arguments": _typed_arguments(spec)}))
    refuse_unused([spec], asked)
    return spec


def refuse_unused(specs: Sequence[Spec], changes: Mapping[str, Any]) -> None:
    """Refuse a change that none of the specs honours."""
    for name, value in changes.items():
        if not any(spec.honours(name, value) for spec in specs):
            titles = ", ".join(dict.fromkeys(spec.plain_title for spec in specs)) or "a stored run"
            if name not in HYPERPARAMETERS and name in PARAMETERS:
                raise RclibError(
                    f"`{name}` is not a hyperparameter. Give it to the Study, not to one run."
                )
            if fixed := [getattr(spec.settings, name) for spec in specs if name in spec.entry.uses]:
                raise RclibError(
                    f"`{name}` cannot be changed for {titles}: here it is always {in_words(fixed[0])}."
                )
            raise RclibError(f"`{name}` would have no effect on {titles}. Leave it out.")


def hyperparameter_changes(settings: Settings) -> dict[str, Any]:
    """The caller's changes that only a system can honour. `parser` may also be for reading the data."""
    others = {*PARAMETERS} - {*HYPERPARAMETERS} | {"parser"}
    return {name: value for name, value in settings.changes.items() if name not in others}


def split_changes(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """rclib's parameters, and the other names, which can only be arguments of the user's code."""
    parameters = {name: value for name, value in changes.items() if name in PARAMETERS}
    return parameters, {name: value for name, value in changes.items() if name not in PARAMETERS}


def recipe_of(settings: Settings, system: str, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """The values that a system has on a data set when nothing is changed."""
    settings, fixed = settings.unchanged(), SYSTEMS[system].fixed if system in SYSTEMS else {}
    return settings.but(**_from_file(settings, [system], defaults) | dict(fixed)).model_dump(
        mode="json"
    )


def differences(values: Mapping[str, Any], recipe: Mapping[str, Any]) -> dict[str, str]:
    """In words, the values that are not the recipe's. A user's attention or feature is in the title already."""
    found = {}
    for name, value in values.items():
        if name == "features":
            value = [feature for feature in value if feature in TEMPLATES]
        is_resolved = name in ("parser", "lm_words") and recipe[name] in (
            "auto",
            None,
        )  # a run records the outcome
        if (
            value != recipe[name]
            and not is_resolved
            and name != "parser_model"
            and not user_code.is_name(value)
        ):
            missing = (
                [template for template in TEMPLATES if template not in value]
                if name == "features"
                else []
            )
            found[name] = (
                f"all but {in_words(missing)}"
                if 0 < len(missing) < 4
                else in_words(value) or "none"
            )
    return found


def label(title: str, differences: Mapping[str, str], remarks: Sequence[str] = ()) -> str:
    """Such as `Stanford reader (hidden_size=12)`."""
    shown = [
        f"{name}={value if len(value) <= 60 else value[:57] + '...'}"
        for name, value in differences.items()
    ]
    return f"{title} ({', '.join([*shown, *remarks])})" if shown or remarks else title


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """An object that JSON cannot hold becomes its description."""
    return json.loads(
        json.dumps(values, default=lambda value: re.sub(r" at 0x\w+", "", repr(value)))
    )


def users_parts(values: Mapping[str, Any]) -> list[str]:
    return list(filter(user_code.is_name, [values.get("attention"), *values.get("features", ())]))


def _from_file(
    settings: Settings, recipes: Sequence[str | None], defaults: Mapping[str, Any]
) -> dict[str, Any]:
    values = {
        name: value
        for name, value in defaults.items()
        if name not in settings.changes or name == "system"
    }
    for recipe in filter(None, recipes):
        values |= settings.recipe(recipe)
    return values


def _record_of(folder: Path) -> dict[str, Any]:
    if not (folder / "weights.pt").exists():
        raise RclibError(
            f"`init_from` is {folder}, which is not the folder of a trained reader: it has no weights.pt."
        )
    return read_json(folder / "run.json")


def _presets(name: str) -> dict[str, Any]:
    """The keywords of a `functools.partial` count as the caller's changes."""
    code = user_code.load(name)
    taken = {argument.name for argument, _ in user_code.signature(code)}
    return {key: value for key, value in user_code.presets(code).items() if key in taken}


def _arguments_of(spec: Spec) -> dict[str, Any]:
    """The arguments of the user's code that are not rclib's parameters, each with its default."""
    code = [user_code.unwrapped(user_code.load(name)) for name in spec.code]
    return {
        a.name: a for each in code for a, _ in user_code.signature(each) if a.name not in PARAMETERS
    }


def _typed_arguments(spec: Spec) -> dict[str, Any]:
    """The arguments that the spec's code takes, unless they are its defaults. Text is read as the default's type."""
    declared = _arguments_of(spec)
    given: dict[str, Any] = {}
    for name in spec.code:
        given |= user_code.presets(user_code.load(name))
    typed = {}
    for name, value in (given | spec.settings.arguments).items():
        if argument := declared.get(name):
            value = _parsed(name, value, argument.default) if isinstance(value, str) else value
            if repr(value) != repr(argument.default):
                typed[name] = value
    return typed


def _parsed(name: str, text: str, default: Any) -> Any:
    """The command line gives every value as text."""
    if isinstance(default, str):
        return text
    try:
        if isinstance(default, bool | float):
            return TypeAdapter(type(default)).validate_python(text)
        return json.loads(text.lower() if text in ("True", "False") else text)
    except (ValidationError, json.JSONDecodeError):
        if isinstance(default, int | float):
            raise RclibError(f"`{name}` cannot be '{text}': its default is {default!r}.") from None
        return text
