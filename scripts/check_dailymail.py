"""Rebuild Daily Mail stories, and set them and real questions beside the published figures.

The systems that learn are the shipped ones, which were trained on CNN. See docs/fidelity.md.
"""

import sys
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import pandas as pd

from rclib import RclibError, Study
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.ingest.cloze.mentions import FUNCTION_WORDS
from rclib.lab.analysis import published, statistics
from rclib.lab.analysis.intervals import paired
from scripts import checks

MEASURES = ("tokens per passage", "sentences per passage", "tokens per question", "entities")
TABLE_1 = dict(zip(MEASURES, published.TABLE_1["dailymail"][3:], strict=True))
FALSE_NAMES = "entities that are function words"


def false_names(question: Question) -> int:
    """How many candidates hide a word such as "The" or "He". "WHO" may be a name."""
    names = [question.names.get(marker, "") for marker in question.candidates]
    return sum(name.istitle() and name.lower() in FUNCTION_WORDS for name in names)


def describe(split: str, corpus: Corpus, systems: Sequence[str]) -> pd.DataFrame:
    """A row for each question: its article, its sizes, and whether each system is right."""
    table = statistics.measures(corpus).assign(split=split, article=corpus.passages)
    table[FALSE_NAMES] = [false_names(question) for question in corpus]
    for system in systems:
        table[system] = checks.correct(system, corpus)
    return table


def size_table(samples: dict[str, pd.DataFrame]) -> pd.DataFrame:
    rows = []
    for measure in (*MEASURES, FALSE_NAMES):
        for data, table in samples.items():
            mean = checks.clustered_mean(table[measure], table.article)
            row = {"measure": measure, "data": data, **checks.figures(mean, table.article)}
            row["published_official_train"] = TABLE_1.get(measure)
            rows.append(row)
    return pd.DataFrame(rows)


def accuracy_table(samples: dict[str, pd.DataFrame], systems: Sequence[str]) -> pd.DataFrame:
    rows = []
    for system in systems:
        for data, table in samples.items():
            scored = table.dropna(subset=system)
            accuracy = checks.accuracy(scored[system], scored.article)
            row = {"system": system, "data": data, **checks.figures(accuracy, scored.article)}
            row["published_official_dev"] = published.accuracy(system, "dailymail", "dev")
            row["published_official_test"] = published.accuracy(system, "dailymail", "test")
            rows.append(row)
    return pd.DataFrame(rows)


def lead_table(samples: dict[str, pd.DataFrame], systems: Sequence[str]) -> pd.DataFrame:
    """Each system's paired lead over the one before it."""
    rows = []
    for other, system in pairwise(systems):
        for data, table in samples.items():
            both = table.dropna(subset=[system, other])
            lead = paired(both[system].to_numpy(), both[other].to_numpy(), both.article.to_numpy())
            row = {"system": system, "over": other, "data": data}
            rows.append(row | checks.figures(lead, both.article))
    return pd.DataFrame(rows)


def check_dailymail(
    stories: Path,
    questions: Path,
    systems: Sequence[str] = checks.SYSTEMS,
) -> dict[str, pd.DataFrame]:
    real = checks.real_questions(questions)
    splits = Study("dailymail_full", data_path=stories).data.splits
    parts = [describe(split, corpus, systems) for split, corpus in splits.items()]
    rebuilt = pd.concat(parts, ignore_index=True)
    samples = {"rebuilt Daily Mail, all": rebuilt}
    for split in ("train", "test"):
        if split in splits:
            samples[f"rebuilt Daily Mail, {split}"] = rebuilt[rebuilt.split == split]
    samples["real Daily Mail (partial)"] = describe("eval", real, systems)
    return {
        "dailymail_sizes": size_table(samples),
        "dailymail_accuracy": accuracy_table(samples, systems),
        "dailymail_leads": lead_table(samples, systems),
    }


if __name__ == "__main__":
    given = checks.arguments(__doc__)
    try:
        checks.write_tables(check_dailymail(given.stories, given.questions), given.out)
    except RclibError as error:
        sys.exit(str(error))
