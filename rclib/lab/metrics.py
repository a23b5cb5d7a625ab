"""ReCoRD's exact match and F1 (Zhang et al. 2018), which compare the text of an answer as SQuAD does."""

import json
import re
import string
from collections import Counter

import numpy as np

from rclib.data.corpus import Corpus

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def text_scores(corpus: Corpus, choices: np.ndarray) -> dict[str, float]:
    """Both scores in %, each question by its nearest answer. Nothing, unless the source gave its answers as texts."""
    if not len(corpus) or not all(corpus.answer_texts):
        return {}
    exact, f1 = np.zeros(len(corpus)), np.zeros(len(corpus))
    markers = corpus.markers(np.maximum(choices, 0))
    for i in np.flatnonzero(choices >= 0):  # a question with no choice scores 0
        said = _words(json.loads(corpus.store.names[corpus.passages[i]]).get(markers[i], markers[i]))
        answers = list(map(_words, corpus.answer_texts[i]))
        exact[i], f1[i] = said in answers, max(_f1(said, answer) for answer in answers)
    return {"exact_match": 100 * float(exact.mean()), "f1": 100 * float(f1.mean())}


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(said: list[str], answer: list[str]) -> float:
    shared = (Counter(said) & Counter(answer)).total()
    return 2 * shared / (len(said) + len(answer)) if shared else 0.0
