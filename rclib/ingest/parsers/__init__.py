"""Dependency parses and named entities, from Stanza, spaCy or rules behind one interface."""

from rclib.ingest.parsers.interface import Parser, Span, Word
from rclib.ingest.parsers.rules import RuleTagger
from rclib.ingest.parsers.with_spacy import SPACY_MODEL, SpacyParser, spacy_folder
from rclib.ingest.parsers.with_stanza import StanzaParser, stanza_folder
from rclib.ingest.parsers.workers import parallel_map
from rclib.util.errors import unknown

__all__ = ["Parser", "RuleTagger", "Span", "Word", "choose_parser", "choose_tagger", "parallel_map"]

PARSERS = ("stanza", "spacy", "rules", "auto", "none")


def choose_parser(name: str, model: str | None = None, device: str = "auto") -> Parser | None:
    """The dependency parser of that name, if any. `auto` takes what is on disk, spaCy first."""
    if name not in PARSERS:
        raise unknown("parser", name, PARSERS)
    if name == "spacy" or (name == "auto" and spacy_folder(model or SPACY_MODEL)):
        return SpacyParser(model or SPACY_MODEL)
    if name == "stanza" or (name == "auto" and (model or stanza_folder())):
        return StanzaParser(model, device)
    return None


def choose_tagger(name: str, model: str | None = None, device: str = "auto") -> Parser | None:
    """What finds names: the parser of that name or, for `rules` and a bare `auto`, the rules."""
    if name == "none":
        return None
    return choose_parser(name, model, device) or RuleTagger()
