"""What a corpus is like: the paper's Table 1, and the measures behind it."""

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.questions import SPLITS
from rclib.features import feature_table
from rclib.ingest.datasets import TITLES, Dataset
from rclib.lab.analysis import published
from rclib.lab.systems.baselines import ExclusiveFrequency, MaxFrequency, WordDistance
from rclib.settings import Settings

HABITS = ("-", "--", '"', "(", "'s", "n't", "$", ",", ".")  # tokens that show how a text was cut up


def measures(corpus: Corpus) -> pd.DataFrame:
    """A row for each question."""
    features = feature_table(corpus, None, ("in_question", "frequency", "position"))
    answers, counts = features.iloc[corpus.offsets[:-1] + corpus.answers], features["frequency"].to_numpy()
    commoner = counts > corpus.spread(answers["frequency"].to_numpy())
    return pd.DataFrame(
        {
            "tokens per passage": corpus.passage_lengths,
            "sentences per passage": np.diff(corpus.store.first_sentences)[corpus.passages],
            "tokens per question": corpus.question_lengths,
            "entities": corpus.candidate_counts,
            "answer's frequency rank": 1 + np.add.reduceat(commoner, corpus.offsets[:-1], dtype=int),
            "answer's first position": answers["first_position"].to_numpy(int),
            "answer is in the question": answers["in_question"].to_numpy(bool),
        }
    )


def table_1(data: Dataset, train_measures: pd.DataFrame) -> pd.DataFrame:
    sizes = [len(data.splits.get(split, ())) for split in SPLITS]
    columns = {f"Ours: {data.label}": [*sizes, *train_measures[list(published.TABLE_1_ROWS[3:])].mean()]}
    if published.beside(data) in published.TABLE_1:
        columns |= {f"Paper: official {TITLES[name]}": list(values) for name, values in published.TABLE_1.items()}
    table = pd.DataFrame(columns, index=pd.Index(published.TABLE_1_ROWS, name="measure"), dtype=object)
    return table.map(lambda value: f"{value:,}" if isinstance(value, int) else f"{value:,.1f}")


def profile(corpus: Corpus, settings: Settings) -> pd.Series:
    """The figures by which two corpora can be compared: sizes, baselines and habits of tokenisation."""
    sizes = measures(corpus)[list(published.TABLE_1_ROWS[3:])].mean().to_dict()
    rules = {
        "maximum frequency": MaxFrequency,
        "exclusive frequency": ExclusiveFrequency,
        "word distance": WordDistance,
    }
    baselines = {f"{name} (%)": corpus.accuracy(rule(settings).scores(corpus)) for name, rule in rules.items()}
    counts = corpus.word_counts()
    rates = pd.Series(1000 * counts / counts.sum(), corpus.store.lexicon)
    habits = {f"{token} per 1,000 tokens": rates.get(token, 0.0) for token in HABITS}
    return pd.Series({**sizes, **baselines, "markers per 1,000 tokens": rates[corpus.store.is_marker].sum(), **habits})


def typical_question(corpus: Corpus) -> int:
    """A question to show as an example: the one nearest to a short passage with several candidates."""
    length = np.quantile(corpus.passage_lengths, 0.1)
    return int(np.argmin(np.abs(corpus.passage_lengths - length) + 1000 * (corpus.candidate_counts < 5)))
