"""What the checks of rebuilt questions share: their arguments, the systems and the intervals."""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

from rclib import Study, load_settings
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import open_questions
from rclib.lab.analysis import intervals
from rclib.lab.analysis.intervals import Estimate

BASELINES = ("max_frequency", "exclusive_frequency", "frame_rules", "word_distance")
TRAINED = ("classifier", "stanford_reader", "match_reader")  # shipped with their weights
SYSTEMS = (*BASELINES, *TRAINED)


def arguments(description: str | None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("stories", type=Path, help="a file, a folder, or a pattern in quotes")
    parser.add_argument("questions", type=Path, help="a folder or an archive of .question files")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the tables")
    return parser.parse_args()


def real_questions(path: Path) -> Corpus:
    """The questions at a path, with their splits pooled."""
    return open_questions(path, load_settings("cnn_full"), [], pooled=True).corpus


def correct(system: str, corpus: Corpus) -> np.ndarray:
    """For each question 1 if the system is right, 0 if not, and NaN if it learnt that article."""
    if system in TRAINED:
        run = Study("reference").find_trained(system)
        return np.where(run.scored(corpus), run.correct(corpus), np.nan)
    spec = Study("cnn_full").spec(system)
    scores = spec.entry.make(spec.settings).scores(corpus)
    return corpus.right(corpus.best(scores)).astype(float)


def clustered_mean(values: pd.Series, articles: pd.Series) -> Estimate:
    """The mean of counts, one for each question, with a 95% interval clustered by article."""
    mean = values.mean()
    by_article = (values - mean).groupby(articles).sum()
    margin = intervals.Z * np.sqrt((by_article**2).sum()) / len(values)
    return Estimate(mean, max(mean - margin, 0), mean + margin)


def accuracy(right: pd.Series, articles: pd.Series) -> Estimate:
    """In %. Where no two questions share an article the interval is Wilson's, which suits few."""
    if articles.is_unique:
        return intervals.accuracy(right.to_numpy())
    value, low, high = clustered_mean(100 * right, articles)
    return Estimate(value, low, min(high, 100))


def figures(estimate: Estimate, articles: pd.Series) -> dict[str, float]:
    """The columns that every table has."""
    return {"questions": len(articles), "articles": articles.nunique(), **estimate._asdict()}


def write_tables(tables: dict[str, pd.DataFrame], out: Path) -> None:
    out.mkdir(parents=True, exist_ok=True)
    for name, table in tables.items():
        table.to_csv(out / f"{name}.csv", index=False, float_format="%.3f")
        print(out / f"{name}.csv")
