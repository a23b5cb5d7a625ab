"""ReCoRD's exact match and F1 (Zhang et al. 2018), which compare answers' texts as SQuAD does."""

import re
import string
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.questions import MARKER

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def text_scores(corpus: Corpus, texts: Iterable[str]) -> pd.DataFrame:
    """Each question's exact_match and f1 in %, by its nearest answer.

    A marker in a text counts as its name.
    """
    rows = []
    for i, (text, answer_texts) in enumerate(zip(texts, corpus.answer_texts, strict=True)):
        said = _words(_with_names(text, corpus.names(i)))
        answers = [_words(answer) for answer in answer_texts]
        exact_match = bool(text) and said in answers
        f1 = max(_f1(said, answer) for answer in answers)
        rows.append((exact_match, f1))
    return 100 * pd.DataFrame(rows, columns=["exact_match", "f1"], dtype=float)


def _with_names(text: str, names: dict[str, str]) -> str:
    return MARKER.sub(lambda marker: names.get(marker[0], marker[0]), text)


def _words(text: str) -> list[str]:
    """In lower case, and without punctuation or articles."""
    text = text.lower().translate(_NO_PUNCTUATION)
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


def _f1(said: list[str], answer: list[str]) -> float:
    shared = (Counter(said) & Counter(answer)).total()
    return 2 * shared / (len(said) + len(answer)) if shared else 0.0
