"""Making cloze questions from news stories, as Hermann et al. (2015) did. See docs/rebuilding.md."""

from rclib.data.cloze.build import RECIPE, build_cloze
from rclib.data.cloze.markers import Anonymised, anonymise
from rclib.data.cloze.same_article import article_overlap
from rclib.data.cloze.url_lists import read_url_lists

__all__ = ["RECIPE", "Anonymised", "anonymise", "article_overlap", "build_cloze", "read_url_lists"]
