"""What names a run: a system's code, the settings that it reads, and the contents of the files behind them."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from rclib import user_code
from rclib.ingest.digests import content_digest
from rclib.ingest.vectors import locate_vectors
from rclib.lab.runs import code
from rclib.lab.systems.table import (
    ABLATIONS,
    BEYOND,
    CONTROL,
    NO_PARSE,
    PAPER,
    Entry,
    System,
    Variant,
    entry,
    variant_changes,
)
from rclib.settings import NOT_PATHS, Settings
from rclib.storage import digest

DEFAULTS = Settings().model_dump(mode="json")
AS_INPUTS = {"parser", "language_model", "lm_revision", "lm_words"}  # what these come to is among a run's `inputs`
OURS = PAPER | BEYOND


@dataclass(frozen=True)
class Plan:
    """A system with its settings: all that is needed to find its run, or to make it."""

    system: str  # its name in the table, or FILE.py:NAME
    entry: Entry
    settings: Settings

    def but(self, variant: Variant = None, **changes: Any) -> "Plan":
        settings = self.settings.but(**changes)
        if isinstance(variant, str):  # the data set's file may have a recipe for it, too
            settings = (settings.for_system(CONTROL) if variant in ABLATIONS else settings).for_system(variant)
        varied = variant_changes(self.system, variant, settings.features)
        return Plan(self.system, self.entry, settings.but(**{**varied, **self.entry.fixed}))

    @cached_property
    def parts(self) -> list[str]:
        """The user's own attention or features, where the system reads them."""
        named = [self.settings.attention] * ("attention" in self.entry.uses)
        return list(filter(user_code.is_name, named + [*self.settings.features] * ("features" in self.entry.uses)))

    @property
    def seeds(self) -> list[int]:
        """Those that the settings ask for. Only a neural system has more than one."""
        first = self.settings.seed
        return list(range(first, first + (self.settings.seeds if self.entry.neural else 1)))

    @property
    def key(self) -> str:
        """What its latest run is kept under. With parts of the user's it is another system, shown beside ours."""
        name = user_code.short(self.system)
        name = f"own_{name}" if name != self.system and name in OURS else name
        return "_with_".join([name, *map(user_code.short, self.parts)])

    @property
    def title(self) -> str:
        own = f"{self.entry.title} (your own)" if self.key.startswith("own_") else self.entry.title
        return " with ".join([own, *map(user_code.short, self.parts)])

    @cached_property
    def choices(self) -> dict[str, Any]:
        """The settings that it reads, files aside. Defaults are left out, so a new setting renames no run."""
        values = self.settings.model_dump(mode="json", include=set(self.entry.uses) - AS_INPUTS)
        if values.get("embeddings", "random") != "random":
            values["embeddings"] = "glove"
        if self.parts:  # known by what they do, not by where they lie
            values |= {name: user_code.short(values[name]) for name in {"attention"} & values.keys()}
            values |= {name: list(map(user_code.short, values[name])) for name in {"features"} & values.keys()}
        return {name: value for name, value in values.items() if value != DEFAULTS[name]}

    @cached_property
    def code(self) -> dict[str, str]:
        """The digest of each file of rclib's that it depends on, and of each piece of the user's."""
        own = {user_code.short(name): user_code.Fingerprint(user_code.load(name)) for name in self.parts}
        if not isinstance(self.entry.code, str):
            own[user_code.short(self.system)] = user_code.Fingerprint(self.entry.code)
        modules = [self.entry.module, *code.READERS * self.entry.neural]
        modules += [module for each in own.values() for module in each.modules]
        return code.sources(modules) | {name: each.digest for name, each in own.items()}

    @cached_property
    def edited(self) -> dict[str, str]:
        return code.edited(self.code)

    @cached_property
    def made(self) -> System:
        """The system, unfitted."""
        with user_code.blamed():
            made = self.entry.make(self.settings)
        if self.entry.neural:
            made.title = self.title  # type: ignore[attr-defined]
        return made

    @cached_property
    def record(self) -> dict[str, Any]:
        """What its run will say of it. Working that out fails if its vectors, parser or model cannot be had."""
        made, settings, inputs, remark = self.made, self.settings, {}, ""
        kept = {setting: getattr(settings, setting) for setting in self.entry.uses}
        if "embeddings" in kept and settings.embeddings != "random":
            inputs["vectors"] = _vectors_digest(settings)
        if parser := getattr(made, "parser", None):
            inputs["parser"] = parser.identity
            kept |= {"parser": parser.name, "parser_model": settings.parser_model}
        elif "language_model" in kept:
            inputs |= getattr(made, "identity", {})
            kept["lm_words"] = inputs["words"]  # the default depends on the device, and a run must not
        elif getattr(made, "lacks_parses", False):
            remark, kept["parser"] = NO_PARSE, "none"
        title = self.title + " (no parse features)" * bool(remark)
        named = {"system": self.system, "name": self.key + remark, "title": title}
        recorded = {"settings": kept, "choices": self.choices, "inputs": inputs, **getattr(made, "recorded", {})}
        return named | recorded | {"code": self.code, "edited": self.edited}

    def run_id(self, corpus: str) -> str:
        edits = [self.edited] if self.edited else []
        return f"{self.record['name']}-{digest(self.choices, self.record['inputs'], corpus, *edits)}"

    def is_of(self, record: dict[str, Any]) -> bool:
        """Whether a run is of this system and this code, whatever its settings."""
        return record["name"].removesuffix(NO_PARSE) == self.key and record.get("edited", {}) == self.edited

    def has_asked_files(self, record: dict[str, Any]) -> bool:
        """Whether a run had the parser, the vectors or the model that the user has named, if any."""
        inputs, had, asked = record["inputs"], record["settings"], self.settings.changes
        if "vectors" in inputs:
            return asked.get("embeddings", "glove") in NOT_PATHS or inputs["vectors"] == _vectors_digest(self.settings)
        if "model" in inputs:
            return all(had[name] == asked[name] for name in asked.keys() & {"language_model", "lm_words"})
        wanted = {"rules": "none"}.get(asked.get("parser", "auto"), asked.get("parser", "auto"))
        return not _wants_files(record) or wanted in ("auto", had.get("parser"))


def resolve(system: Any, settings: Settings) -> Plan:
    """The one place where a system's name, or the user's function or class itself, is looked up."""
    name = user_code.name_of(system)
    found = entry(name)
    return Plan(name, found, settings.for_system(name).but(**found.fixed))


def same_files(record: dict[str, Any], other: dict[str, Any]) -> bool:
    """Whether a run had the other's vectors or parser, or is a variant that needs neither."""
    return record["inputs"] == other["inputs"] or not _wants_files(record)


def _wants_files(record: dict[str, Any]) -> bool:
    return bool(record["inputs"]) or record["name"].endswith(NO_PARSE)


def _vectors_digest(settings: Settings) -> str:
    return content_digest(locate_vectors(settings.embeddings, settings.embedding_dim))
