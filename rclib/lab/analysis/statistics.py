"""Measures of each question, such as its length and how often its answer is mentioned."""

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.features import feature_table


def measures(corpus: Corpus) -> pd.DataFrame:
    """A row for each question."""
    features = feature_table(corpus, None, ("in_question", "frequency", "position"))
    answers, counts = (
        features.iloc[corpus.offsets[:-1] + corpus.answers],
        features["frequency"].to_numpy(),
    )
    commoner = counts > corpus.spread(answers["frequency"].to_numpy())
    return pd.DataFrame(
        {
            "tokens per passage": corpus.passage_lengths,
            "sentences per passage": np.diff(corpus.store.first_sentences)[corpus.passages],
            "tokens per question": corpus.question_lengths,
            "entities": corpus.candidate_counts,
            "answer's frequency rank": 1
            + np.add.reduceat(commoner, corpus.offsets[:-1], dtype=int),
            "answer's first position": answers["first_position"].to_numpy(int),
            "answer is in the question": answers["in_question"].to_numpy(bool),
        }
    )


def typical_question(corpus: Corpus) -> int:
    """A question to show as an example: the one nearest to a short passage with several candidates."""
    length = np.quantile(corpus.passage_lengths, 0.1)
    return int(
        np.argmin(np.abs(corpus.passage_lengths - length) + 1000 * (corpus.candidate_counts < 5))
    )
