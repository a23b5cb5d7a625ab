"""Measures of each question, such as its length and how often its answer is mentioned."""

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus

SEVERAL = 5  # candidates
ABOUT_THE_ANSWER = [
    "answer's frequency rank",
    "answer's first position",
    "answer is in the question",
]


def sizes(corpus: Corpus) -> pd.DataFrame:
    """A row for each question, with the measures of the paper's Table 1. It reads no text."""
    return pd.DataFrame(
        {
            "tokens per passage": corpus.passage_lengths,
            "sentences per passage": np.diff(corpus.store.first_sentences)[corpus.passages],
            "tokens per question": corpus.question_lengths,
            "entities": corpus.candidate_counts,
        }
    )


def measures(corpus: Corpus) -> pd.DataFrame:
    """A row for each question, with its `sizes` and where its answer is mentioned."""
    store = corpus.store
    lines = []
    for row, passage, answer in zip(corpus.rows, corpus.passages, corpus.answers, strict=True):
        # For each token, the number of its candidate, or -1 for a plain word
        tokens = store.entities[store.passage_starts[passage] : store.passage_starts[passage + 1]]
        asked = store.entities[store.question_starts[row] : store.question_starts[row + 1]]
        mentions = np.bincount(tokens[tokens >= 0])
        rank = 1 + np.count_nonzero(mentions > mentions[answer])
        first_position = np.argmax(tokens == answer)
        lines.append((rank, first_position, answer in asked))
    return sizes(corpus).join(pd.DataFrame(lines, columns=ABOUT_THE_ANSWER))


def typical_question(corpus: Corpus) -> int:
    """The position of a question to show: one with a short passage and several candidates."""
    short = np.quantile(corpus.passage_lengths, 0.1)
    distance = np.abs(corpus.passage_lengths - short)
    penalty = 1000 * (corpus.candidate_counts < SEVERAL)
    return int(np.argmin(distance + penalty))
