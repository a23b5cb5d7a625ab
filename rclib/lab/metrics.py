"""ReCoRD's exact match and F1 (Zhang et al. 2018), which compare the text of an answer as SQuAD does."""

import re
import string
from collections import Counter
from collections.abc import Iterable

import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.questions import MARKER

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def text_scores(corpus: Corpus, texts: Iterable[str]) -> pd.DataFrame:
    """Each question's exact_match and f1 in %, by its nearest answer. A marker in a text counts as its name."""
    rows = []
    for i, (text, answer_texts) in enumerate(zip(texts, corpus.answer_texts, strict=True)):
        names = corpus.names(i)
        said = _words(
            "".join(names.get(piece, piece) for piece in re.split(f"({MARKER.pattern})", text))
        )
        answers = list(map(_words, answer_texts))
        rows.append((bool(text) and said in answers, max(_f1(said, answer) for answer in answers)))
    return 100 * pd.DataFrame(rows, columns=["exact_match", "f1"], dtype=float)


def _words(text: str) -> list[str]:
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(_NO_PUNCTUATION)).split()


def _f1(said: list[str], answer: list[str]) -> float:
    shared = (Counter(said) & Counter(answer)).total()
    return 2 * shared / (len(said) + len(answer)) if shared else 0.0
