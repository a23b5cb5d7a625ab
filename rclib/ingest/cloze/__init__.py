"""Cloze questions from news stories, after Hermann et al. (2015). See docs/rebuilding.md."""

from rclib.ingest.cloze.build import RECIPE, build_cloze
from rclib.ingest.cloze.markers import Anonymised, anonymise
from rclib.ingest.cloze.url_lists import read_url_lists
from rclib.ingest.cloze.wrapping import unwrap

__all__ = [
    "RECIPE",
    "Anonymised",
    "anonymise",
    "build_cloze",
    "read_url_lists",
    "unwrap",
]
