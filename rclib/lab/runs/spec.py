"""A spec: a system with every one of its hyperparameters. `merge` decides their values."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rclib.config.settings import (
    EXECUTION,
    HYPERPARAMETERS,
    PARAMETERS,
    Settings,
    in_words,
    lines_for,
)
from rclib.lab.runs.record import Record, choices_of, read_record, users_parts
from rclib.lab.runs.titles import differences, label, of_variant
from rclib.lab.systems import table
from rclib.lab.systems.table import SYSTEMS, Entry
from rclib.lab.systems.variants import COMPARED_WITH, is_variant, variant_changes
from rclib.util import user_code
from rclib.util.errors import RclibError

# A run that starts from another's weights has that run's network, vocabulary and first vectors.
FIXED_BY_WEIGHTS = (
    *("embedding_dim", "hidden_size", "rnn", "attention", "output_layer", "hops", "question_flag"),
    *("predict_over", "vocabulary_size", "embeddings", "embedding_init", "tanh_init", "copy_init"),
    "single_sentences",
)
NUMBERING = ("relabel", "shuffle_entities", "shuffled_markers")  # it has these too, unless changed


def merge(given: Settings, system: str, entry: Entry, variant: str | None = None) -> Settings:
    """The one place that decides a hyperparameter's value. Each line overrides those above it."""
    scopes = [scope for scope in (system, COMPARED_WITH.get(variant or ""), variant) if scope]
    values = {name: getattr(given, name) for name in PARAMETERS}  # rclib's defaults, and the file
    values |= entry.defaults  # the user's constructor
    for scope in scopes:
        values |= lines_for(scope, given.file_lines)  # the file's lines for this system
    for scope in ("", *scopes):
        values |= lines_for(scope, given.changes)  # the caller
    if entry.neural and values["init_from"]:
        values |= _inherited(Path(values["init_from"]), given)
    if variant:
        values |= variant_changes(system, variant, values["features"])
    values |= entry.fixed
    return given.but(**values)


def recipe_of(
    settings: Settings, system: str, entry: Entry, variant: str | None = None
) -> dict[str, Any]:
    """The values that a system, or a variant, has on a data set when the caller changes nothing."""
    unchanged = settings.unchanged()
    if variant and not is_variant(variant):  # it is named after one of the user's features
        unchanged = unchanged.but(features=merge(settings, system, entry).features)
    return merge(unchanged, system, entry, variant).model_dump(mode="json", include={*PARAMETERS})


@dataclass(frozen=True, eq=False)
class Spec:
    system: str  # its name in the table of systems, or the name of a user's code
    entry: Entry
    settings: Settings  # merged
    given: Settings  # before the merge
    variant: str | None = None
    takes: Mapping[str, Any] = field(default_factory=dict)  # the user's arguments, with defaults

    @cached_property
    def hyperparameters(self) -> dict[str, Any]:
        return self.settings.model_dump(mode="json", include={*self.entry.uses})

    @cached_property
    def arguments(self) -> dict[str, Any]:
        """Those given to the user's code, as JSON values."""
        return as_json(self.settings.arguments)

    @cached_property
    def choices(self) -> dict[str, Any]:
        return choices_of(self.system, self.hyperparameters, self.arguments)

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
        """What its runs' folders start with. With a user's parts it is another system."""
        name = user_code.short(self.system)
        if user_code.is_name(self.system) and table.is_ours(name):
            name = f"own_{name}"
        return "_with_".join([name, *map(user_code.short, self.parts)])

    @property
    def plain_title(self) -> str:
        title = self.entry.title
        if self.name.startswith("own_"):
            title += " (your own)"
        return " with ".join([title, *map(user_code.short, self.parts)])

    @cached_property
    def differences(self) -> dict[str, str]:
        recipe = recipe_of(self.given, self.system, self.entry)
        return differences(self.hyperparameters, self.arguments, recipe)

    @cached_property
    def differences_from_variant(self) -> dict[str, str]:
        recipe = recipe_of(self.given, self.system, self.entry, self.variant)
        return differences(self.hyperparameters, self.arguments, recipe)

    @property
    def title(self) -> str:
        if self.variant and self.is_ablation:
            return label(of_variant(self.plain_title, self.variant), self.differences_from_variant)
        return label(self.plain_title, self.differences)

    @property
    def is_ablation(self) -> bool:
        """Whether its variant has changed it."""
        if self.variant is None:
            return False
        plain = merge(self.given, self.system, self.entry)
        return any(getattr(plain, name) != getattr(self.settings, name) for name in self.entry.uses)

    @property
    def seeds(self) -> list[int]:
        """Those that the settings ask for. Only a neural system has more than one."""
        count = self.settings.seeds if self.entry.neural else 1
        return [self.settings.seed + n for n in range(count)]

    def with_seed(self, seed: int) -> "Spec":
        given = self.given.changed(seed=seed)
        return replace(self, settings=self.settings.but(seed=seed), given=given)

    def members(self) -> list["Spec"]:
        """The specs that a blend is made of."""
        return [make_spec(self.given, member) for member in self.entry.members]

    def honours(self, name: str, value: Any) -> bool:
        """Whether a caller's change of a hyperparameter or an argument has taken effect."""
        if name not in PARAMETERS:
            return name in self.takes
        if self.entry.members:
            return any(name in SYSTEMS[member].uses for member in self.entry.members)
        if name == "features" and self.variant and any(map(user_code.is_name, value)):
            return True  # the variant takes one of the user's features out, or leaves it alone
        return name in self.entry.uses and getattr(self.settings, name) == value


def make_spec(settings: Settings, system: Any, variant: str | None = None, **changes: Any) -> Spec:
    """The spec of a system on a data set. One of `changes` that would have no effect is refused."""
    system = user_code.name_of(system)
    entry = table.entry(system)
    if user_code.is_name(system):
        changes = _presets(system) | changes
    given = settings.but(system=system).changed(**changes)
    spec = Spec(system, entry, merge(given, system, entry, variant), given, variant)

    takes, arguments = {}, {}
    if spec.entry.neural and spec.settings.init_from:
        arguments = read_record(Path(spec.settings.init_from)).arguments
    for name in spec.code:
        code = user_code.load(name)
        for each, _ in user_code.signature(user_code.unwrapped(code)):
            if each.name not in PARAMETERS:
                takes[each.name] = each.default
        arguments |= user_code.presets(code)
    spec = _with_arguments(spec, takes, arguments | given.arguments)

    general = [name for name in changes if name not in EXECUTION and "." not in name]
    refuse_unused([spec], {name: given.changes[name] for name in general})
    return spec


def spec_like(record: Record, settings: Settings) -> Spec:
    """What the short name of a stored run of the user's code means. That code is not loaded."""
    entry = entry_of(record)
    parts = {
        name: value
        for name, value in record.settings.items()
        if name in ("attention", "features") and users_parts({name: value})
    }
    merged = merge(settings, record.system, entry).but(**parts)
    spec = Spec(record.system, entry, merged, settings)
    return _with_arguments(spec, record.takes, settings.arguments)


def entry_of(record: Record) -> Entry:
    """As much of a stored run's entry as its record gives."""
    if record.system in SYSTEMS:
        return SYSTEMS[record.system]
    kind: Any = record.kind
    return Entry(record.title, kind, defaults=record.defaults, also_uses=tuple(record.settings))


def refuse_unused(specs: Sequence[Spec], changes: Mapping[str, Any]) -> None:
    """Refuse a change that none of the specs honours."""
    titles = ", ".join(dict.fromkeys(spec.plain_title for spec in specs)) or "a stored run"
    for name, value in changes.items():
        if any(spec.honours(name, value) for spec in specs):
            continue
        if name in PARAMETERS and name not in HYPERPARAMETERS:
            raise RclibError(
                f"`{name}` is not a hyperparameter. Give it to the Study, not to one run."
            )
        for spec in specs:
            if name in spec.entry.uses:
                fixed = in_words(getattr(spec.settings, name))
                raise RclibError(
                    f"`{name}` cannot be changed for {titles}: here it is always {fixed}."
                )
        raise RclibError(f"`{name}` would have no effect on {titles}. Leave it out.")


def split_changes(changes: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """rclib's parameters, and the other names, which can only be arguments of the user's code."""
    parameters = {key: value for key, value in changes.items() if key in PARAMETERS or "." in key}
    arguments = {key: value for key, value in changes.items() if key not in parameters}
    return parameters, arguments


def as_json(values: Mapping[str, Any]) -> dict[str, Any]:
    """An object that JSON cannot hold becomes its description."""
    return json.loads(json.dumps(values, default=user_code.described))


def _inherited(folder: Path, given: Settings) -> dict[str, Any]:
    """The values that `init_from` brings along."""
    if not (folder / "weights.pt").exists():
        raise RclibError(
            f"`init_from` is {folder}, which is not the folder of a trained reader: "
            "it has no weights.pt."
        )
    names = [*FIXED_BY_WEIGHTS, *(name for name in NUMBERING if name not in given.changes)]
    return {name: value for name, value in read_record(folder).settings.items() if name in names}


def _presets(name: str) -> dict[str, Any]:
    """The keywords of a `functools.partial` count as the caller's changes."""
    code = user_code.load(name)
    taken = {argument.name for argument, _ in user_code.signature(code)}
    return {key: value for key, value in user_code.presets(code).items() if key in taken}


def _with_arguments(spec: Spec, takes: Mapping[str, Any], offered: Mapping[str, Any]) -> Spec:
    """The spec, with the offered arguments that its code takes and that are not its defaults."""
    arguments = {}
    for name, value in offered.items():
        if name not in takes:
            continue
        if isinstance(value, str):
            value = _parsed(name, value, takes[name])
        if repr(value) != repr(takes[name]):
            arguments[name] = value
    settings = spec.settings.model_copy(update={"arguments": arguments})
    return replace(spec, settings=settings, takes=takes)


def _parsed(name: str, text: str, default: Any) -> Any:
    """The command line gives every value as text. It is read as the default's type."""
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
