"""Tests of the claim that the task is single-sentence matching: take part of the text away, and ask again.

No probe looks at the answer. The systems are not trained again, so they meet a kind of text that is new to them.
"""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.questions import PLACEHOLDER, Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.intervals import paired
from rclib.lab.analysis.mistakes.breakdowns import choices, covering, uniform_sample
from rclib.lab.overlap import Overlap, overlaps
from rclib.lab.runs.run import Run

BEST, NO_QUESTION = "Best sentence", "No question"
SAMPLE = 600  # questions
REACH = 2  # words on each side of a mention, which makes Hill et al.'s window of five


def best_sentences(x: Overlap, n: int) -> np.ndarray:
    """The n sentences that share most with the question, in their order. A word that few sentences have counts more.

    Only those compete that offer a candidate which the question does not name or, if none does, any candidate.
    """
    mentions = x.entities >= 0
    offers = x.sentences_with(mentions & ~np.isin(x.entities, x.asked))
    rivals = np.flatnonzero(offers if offers.any() else x.sentences_with(mentions))
    return np.sort(rivals[np.argsort(-x.evidence[rivals].sum(axis=1), kind="stable")[:n]])


def windows(x: Overlap) -> np.ndarray:
    """The positions near a mention. Windows that overlap run together."""
    around = np.flatnonzero(x.entities >= 0)[:, None] + np.arange(-REACH, REACH + 1)
    return np.unique(around.clip(0, len(x.words) - 1))


# name -> the positions of the passage that are kept, in the order in which they are shown
PROBES: dict[str, Callable[[Overlap, np.random.Generator], np.ndarray]] = {
    BEST: lambda x, _: x.tokens_of(best_sentences(x, 1)),
    "Best three sentences": lambda x, _: x.tokens_of(best_sentences(x, 3)),
    "Five-word windows": lambda x, _: windows(x),
    "Shuffled sentences": lambda x, rng: x.tokens_of(rng.permutation(len(x.shared))),
    NO_QUESTION: lambda x, _: np.arange(len(x.words)),
}


def slug(probe: str) -> str:
    return probe.lower().replace(" ", "-")


def sample_of(data: Dataset, size: int = SAMPLE) -> Corpus:
    """The seeded sample of the headline split that is probed."""
    corpus = data.splits[data.headline]
    return corpus.take(uniform_sample(corpus, size))


def probe_sets(data: Dataset) -> dict[str, Corpus]:
    """By slug, the questions that notebook 06 puts to each system. They have no answers."""
    return {slug(name): reduced(sample_of(data), name) for name in PROBES}


def reduced(corpus: Corpus, probe: str) -> Corpus:
    """The questions as a probe shows them, with no answers and with ids of their own. One passage has one shuffle."""
    lexicon, questions = corpus.store.lexicon, []
    for id, passage, x in zip(corpus.ids, corpus.passages, overlaps(corpus), strict=True):
        kept = PROBES[probe](x, np.random.default_rng([0, passage]))
        asked = PLACEHOLDER if probe == NO_QUESTION else " ".join(lexicon[x.question])
        questions.append(Question(f"{id}~{slug(probe)}", " ".join(lexicon[x.words[kept]]), asked))
    return corpus_of(questions)


def measure(runs: Mapping[str, Run], sample: Corpus) -> pd.DataFrame:
    """A line for each probe and system. A shorter passage has other candidates, so choices are compared as markers."""
    answers, lines = [set(question.answers) for question in sample], []
    for name, shown in ({"Full passage": sample} | {name: reduced(sample, name) for name in PROBES}).items():
        left = np.array([len(each.intersection(shown.candidates(i))) for i, each in enumerate(answers)])
        about = {"probe": name, "n": len(sample), "tokens": shown.passage_lengths.mean()}
        about |= {
            "answer survives": 100 * np.mean(left > 0),
            "random guess": 100 * np.mean(left / shown.candidate_counts),
        }
        for system, run in covering(runs, shown).items():
            right = np.array([marker in each for marker, each in zip(choices(run, shown), answers, strict=True)])
            scores = {"accuracy": 100 * right.mean(), "where it survives": 100 * right.sum() / max(1, sum(left > 0))}
            change = {} if shown is sample else paired(right, run.correct(sample), sample.passages)._asdict()
            lines.append({"system": system, **about, **scores, **change, "warning": run.warning})
    return pd.DataFrame(lines).set_index("system")
