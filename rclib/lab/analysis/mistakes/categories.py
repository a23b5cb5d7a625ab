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
UNANSWERABLE = ("coreference_error", "ambiguous_hard")

# Danqi Chen, Jason Bolton and Christopher D. Manning labelled 100 CNN dev questions, and list them in Appendix A.
AUTHORS_LABELS = Path(__file__).with_name("appendix_a.csv")

# A language model answered 553 real CNN questions blind, and then chose their categories: see docs/error-analysis.md.
MODEL_LABELS = Path(__file__).with_name("model_labels.csv")

_SPELLINGS = {  # letters only, and no plural
    "exact_match": "exactmatch exactmatche exact",
    "paraphrasing": "paraphrasing paraphrase para sentencelevelparaphrasing",
    "partial_clue": "partialclue partial",
    "multiple_sentences": "multiplesentence multisentence multisent multiple multi",
    "coreference_error": "coreferenceerror coreferror coreference coref",
    "ambiguous_hard": "ambiguoushard ambiguousorhard ambiguousorveryhard hardambiguous ambiguous hard veryhard",
}
_SPELT = {
    spelling: category
    for category, spellings in _SPELLINGS.items()
    for spelling in spellings.split()
}


def category_of(text: str) -> str | None:
    """The category that a name, a short form or a number from 1 to 6 stands for. A number and a name must agree."""
    number, name = re.findall(r"^(?:([1-6])(?:[.,]0+)?\b)?(.*)", text.strip().lower(), re.DOTALL)[0]
    name = re.sub(r"[\W_]", "", name).removesuffix("s")
    meant: set[str | None] = {CATEGORIES[int(number) - 1]} if number else set()
    meant |= {_SPELT.get(name)} if name else set()
    return meant.pop() if len(meant) == 1 else None


def is_papers_task(family: str | None, origin: str | None) -> bool:
    """Whether data is CNN or Daily Mail, or stands in for them, so that the paper's figures belong beside its own."""
    return family in ("cnn", "dailymail") or (family is None and origin in ("demo", None))
