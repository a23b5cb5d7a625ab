"""What tells one run of a system from another: the settings chosen, and the contents of the files behind them."""

from typing import Any

from rclib.data.digests import content_digest
from rclib.data.vectors import locate_vectors
from rclib.runs.store import Run
from rclib.settings import NOT_PATHS, Settings
from rclib.systems.table import NO_PARSE, entry

DEFAULTS = Settings().model_dump(mode="json")
AS_INPUTS = {"parser", "language_model", "lm_words"}  # what these come to on a machine is among a run's `inputs`


def choices(system: str, settings: Settings) -> dict[str, Any]:
    """The settings that affect a system, files aside. Defaults are left out, so a new setting renames no run."""
    values = settings.model_dump(mode="json", include=set(entry(system).uses) - AS_INPUTS)
    if values.get("embeddings", "random") != "random":
        values["embeddings"] = "glove"
    return {name: value for name, value in values.items() if value != DEFAULTS[name]}


def vectors_digest(settings: Settings) -> str:
    return content_digest(locate_vectors(settings.embeddings, settings.embedding_dim))


def same_files(run: Run, other: Run) -> bool:
    """Whether a run had the other's vectors or parser, or is a variant that needs neither."""
    return run.record["inputs"] == other.record["inputs"] or not _wants_files(run)


def has_asked_files(run: Run, settings: Settings) -> bool:
    """Whether a run had the parser, the vectors or the model that the user has named, if any."""
    inputs, asked = run.record["inputs"], settings.changes
    if "vectors" in inputs:
        return asked.get("embeddings", "glove") in NOT_PATHS or inputs["vectors"] == vectors_digest(settings)
    if "model" in inputs:
        return all(getattr(run.settings, name) == asked[name] for name in asked.keys() & {"language_model", "lm_words"})
    return not _wants_files(run) or asked.get("parser", "auto") in ("auto", run.settings.parser)


def _wants_files(run: Run) -> bool:
    return bool(run.record["inputs"]) or run.name.endswith(NO_PARSE)
