"""The paper's six categories, and the ways people spell them."""

import re
from pathlib import Path

from rclib.data.questions import CATEGORIES

TITLES = {
    "exact_match": "Exact match",
    "paraphrasing": "Paraphrasing",
    "partial_clue": "Partial clue",
    "multiple_sentences": "Multiple sentences",
    "coreference_error": "Coreference errors",
    "ambiguous_hard": "Ambiguous / hard",
}
MEANINGS = {
    "exact_match": "The words next to the placeholder also surround the answer in the passage.",
    "paraphrasing": "One sentence of the passage says what the question says, in other words.",
    "partial_clue": "No sentence says it all, but shared words or ideas point to the answer.",
    "multiple_sentences": "The answer follows only from several sentences together.",
    "coreference_error": "The answer, or a key entity of the question, has the wrong marker.",
    "ambiguous_hard": "A person could not answer with confidence.",
}
EXAMPLES = {  # invented: a passage, and a question whose answer is @entity1
    "exact_match": (
        "@entity1 opened the new bridge on friday .",
        "@placeholder opened the new bridge",
    ),
    "paraphrasing": (
        "@entity1 will step down as coach in may .",
        "@placeholder to quit his job with the team",
    ),
    "partial_clue": (
        "@entity1 , whose novels fill airport shops , spoke to @entity2 .",
        "best - selling author @placeholder plans a sequel",
    ),
    "multiple_sentences": (
        "@entity1 runs the zoo . its director hopes to breed pandas .",
        "@placeholder hopes to breed pandas",
    ),
    "coreference_error": (
        "@entity1 ran on sunday . @entity2 won the race . (both markers hide one runner)",
        "@placeholder wins the race",
    ),
    "ambiguous_hard": (
        "floods closed roads in @entity1 , @entity2 and @entity3 .",
        "floods close roads in @placeholder",
    ),
}
UNANSWERABLE = ("coreference_error", "ambiguous_hard")

# Danqi Chen, Jason Bolton and Christopher D. Manning list 100 CNN dev labels in Appendix A.
AUTHORS_LABELS = Path(__file__).with_name("appendix_a.csv")

# A language model answered 553 real CNN questions blind, and then chose their categories.
# See docs/error-analysis.md.
MODEL_LABELS = Path(__file__).with_name("model_labels.csv")

_SPELLINGS = {  # letters only, and no plural
    "exact_match": "exactmatch exactmatche exact",
    "paraphrasing": "paraphrasing paraphrase para sentencelevelparaphrasing",
    "partial_clue": "partialclue partial",
    "multiple_sentences": "multiplesentence multisentence multisent multiple multi",
    "coreference_error": "coreferenceerror coreferror coreference coref",
    "ambiguous_hard": (
        "ambiguoushard ambiguousorhard ambiguousorveryhard hardambiguous ambiguous hard veryhard"
    ),
}
_SPELT = {
    spelling: category
    for category, spellings in _SPELLINGS.items()
    for spelling in spellings.split()
}


def category_of(text: str) -> str | None:
    """The category that a name, a short form or a number from 1 to 6 stands for.

    If the text has both a number and a name, they must agree.
    """
    number, name = re.findall(r"^(?:([1-6])(?:[.,]0+)?\b)?(.*)", text.strip().lower(), re.DOTALL)[0]
    name = re.sub(r"[\W_]", "", name).removesuffix("s")
    meant: set[str | None] = set()
    if number:
        meant.add(CATEGORIES[int(number) - 1])
    if name:
        meant.add(_SPELT.get(name))
    return meant.pop() if len(meant) == 1 else None


def is_papers_task(family: str | None, origin: str | None) -> bool:
    """Whether data is CNN or Daily Mail, or stands in for them."""
    return family in ("cnn", "dailymail") or (family is None and origin in ("demo", None))
