"""Tests of the claim that the task is single-sentence matching: take part of the text away, and ask again.

No probe looks at the answer. The systems are not trained again, so they meet a kind of text that is new to them.
"""

from collections.abc import Callable, Mapping

import numpy as np
import pandas as pd

from rclib import machine
from rclib.data.corpus import Corpus
from rclib.data.questions import PLACEHOLDER, Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.intervals import Estimate, paired
from rclib.lab.analysis.mistakes.breakdowns import choices, uniform_sample
from rclib.lab.overlap import Overlap, overlaps
from rclib.lab.runs.store import Run

FULL, BEST, NO_QUESTION = "Full passage", "Best sentence", "No question"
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


def default_sample(corpus: Corpus) -> np.ndarray:
    return uniform_sample(corpus, SAMPLE)


def probe_sets(data: Dataset) -> dict[str, Corpus]:
    """By slug, the questions that notebook 06 puts to each system. They have no answers."""
    corpus = data.splits[data.headline]
    sample = corpus.take(default_sample(corpus))
    return {slug(name): reduced(sample, name) for name in PROBES}


def reduced(corpus: Corpus, probe: str, seed: int = 0) -> Corpus:
    """The questions as a probe shows them, with no answers and with ids of their own. One passage has one shuffle."""
    lexicon, questions = corpus.store.lexicon, []
    for id, passage, x in zip(corpus.ids, corpus.passages, overlaps(corpus), strict=True):
        kept = PROBES[probe](x, np.random.default_rng([seed, passage]))
        asked = PLACEHOLDER if probe == NO_QUESTION else " ".join(lexicon[x.question])
        questions.append(Question(f"{id}~{slug(probe)}", " ".join(lexicon[x.words[kept]]), asked))
    return corpus_of(questions)


def probe(runs: Mapping[str, Run], corpus: Corpus, positions: np.ndarray, seed: int = 0) -> pd.DataFrame:
    """A row for each probe and system, on some of a split's questions. value, low and high are the paired change.

    A shorter passage numbers its candidates afresh, so choices are compared as markers. A lost answer is a miss.
    A run that is only predictions has rows for the probes that it was given.
    """
    sample, lines = corpus.take(positions), []
    answers = [question.answers for question in sample]
    full = {system: run.correct(corpus)[positions] for system, run in runs.items()}
    for name in machine.progress([FULL, *PROBES], desc="Probing", unit=" probes"):
        shown = sample if name == FULL else reduced(sample, name, seed)
        left = np.array([len({*own} & {*shown.candidates(i)}) for i, own in enumerate(answers)])
        survives = left > 0
        about = {
            "probe": name,
            "n": len(sample),
            "tokens": shown.passage_lengths.mean(),
            "answer survives": 100 * survives.mean(),
            "random guess": 100 * np.mean(left / shown.candidate_counts),
        }
        for system, run in runs.items():
            if name == FULL:
                right = full[system]
            elif run.covers(shown):
                right = np.array([marker in own for marker, own in zip(choices(run, shown), answers, strict=True)])
            else:
                continue
            change = {} if name == FULL else paired(right, full[system], sample.passages)._asdict()
            kept = {"where it survives": 100 * right.sum() / max(1, survives.sum())}
            lines.append({**about, "system": system, "accuracy": 100 * right.mean(), **kept, **change})
    return pd.DataFrame(lines).set_index(["system", "probe"])


def fully_probed(runs: Mapping[str, Run], results: pd.DataFrame) -> dict[str, Run]:
    return {name: run for name, run in runs.items() if len(results.loc[name]) > len(PROBES)}


def change(results: pd.DataFrame, system: str, name: str) -> Estimate:
    return Estimate(*results.loc[(system, name), ["value", "low", "high"]])


def what_is_left(results: pd.DataFrame) -> pd.DataFrame:
    """What each probe leaves of the passage, whatever the system."""
    table = results.groupby("probe", sort=False)[["tokens", "answer survives", "random guess"]].first()
    return table.set_axis(["tokens", "answer survives (%)", "a random guess scores (%)"], axis=1).rename_axis(None)


def readable(results: pd.DataFrame) -> pd.DataFrame:
    """Each accuracy, with its change from the full passage."""
    cells: dict[str, dict[str, str]] = {}
    for (system, name), accuracy in results["accuracy"].items():
        since = "" if name == FULL else f" ({change(results, system, name):+.1f})"
        cells.setdefault(system, {})[name] = f"{accuracy:.1f}{since}"
    return pd.DataFrame(cells)
