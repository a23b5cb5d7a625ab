"""ReCoRD's exact match and F1 (Zhang et al. 2018), which compare the text of an answer as SQuAD does."""

import json
import re
import string
from collections import Counter
from collections.abc import Iterable

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def text_scores(corpus: Corpus, texts: Iterable[str]) -> pd.DataFrame:
    """Each question's exact_match and f1 in %, by its nearest answer. No columns, unless the answers are texts."""
    if not all(corpus.answer_texts):
        return pd.DataFrame(index=range(len(corpus)))
    rows = []
    for text, answer_texts in zip(texts, corpus.answer_texts, strict=True):
        said, answers = _words(text), list(map(_words, answer_texts))
        rows.append((bool(text) and said in answers, max(_f1(said, answer) for answer in answers)))
    return 100 * pd.DataFrame(rows, columns=["exact_match", "f1"], dtype=float)


def chosen_names(corpus: Corpus, choices: np.ndarray) -> list[str]:
    """The name of each question's chosen candidate, or its marker if it has none. A choice of -1 gives no text."""
    markers = np.where(choices >= 0, corpus.markers(np.maximum(choices, 0)), "")
    names = (json.loads(corpus.store.names[passage]) for passage in corpus.passages)
    return [known.get(marker, marker) for known, marker in zip(names, markers, strict=True)]


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(said: list[str], answer: list[str]) -> float:
    shared = (Counter(said) & Counter(answer)).total()
    return 2 * shared / (len(said) + len(answer)) if shared else 0.0
