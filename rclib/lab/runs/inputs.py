"""The files that a system reads besides the data: vectors, weights, a parser, a language model."""

from pathlib import Path
from typing import Any, NamedTuple

from rclib import features
from rclib.ingest.cache import content_digest
from rclib.ingest.parsers import choose_parser
from rclib.ingest.vectors import locate_vectors
from rclib.lab.runs.spec import Spec
from rclib.util import machine
from rclib.util.errors import RclibError


class Inputs(NamedTuple):
    hashes: dict[str, Any]  # of their content, for the key
    chosen: dict[str, Any]  # the settings that the machine has decided, such as `parser`


def inputs_of(spec: Spec) -> Inputs:
    """It downloads what is missing, and fails if something cannot be had."""
    settings = spec.settings
    if spec.entry.neural and settings.init_from:
        files = [Path(settings.init_from) / name for name in ("weights.pt", "buffers.pt")]
        return Inputs({file.stem: content_digest(file) for file in files if file.exists()}, {})
    if spec.entry.neural and settings.embeddings != "random":
        vectors = locate_vectors(settings.embeddings, settings.embedding_dim)
        return Inputs({"vectors": content_digest(vectors)}, {})
    if spec.system == "masked_lm":
        model: Any = spec.entry.make(settings)
        return Inputs(model.identity, {"lm_words": model.identity["words"]})
    if reads_parses(spec):
        parser = choose_parser(settings.parser, settings.parser_model, settings.device)
        if parser is None:
            return Inputs({}, {"parser": "none"})
        chosen = {"parser": parser.name, "parser_model": settings.parser_model}
        return Inputs({"parser": parser.identity}, chosen)
    return Inputs({}, {})


def inputs_at_hand(spec: Spec) -> Inputs | None:
    """`inputs_of`, or None if they are not on this machine."""
    try:
        with machine.staying_offline():
            return inputs_of(spec)
    except RclibError:
        return None


def reads_parses(spec: Spec) -> bool:
    if spec.system == "classifier":
        return features.needs_parses(spec.settings.features)
    return spec.system == "frame_rules"
