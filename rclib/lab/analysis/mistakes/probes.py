"""Tests of the claim that the task is single-sentence matching: take part of the text away, and ask again.

No probe looks at the answer. The systems are not trained again, so they meet a kind of text that is new to them.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.questions import PLACEHOLDER, Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.intervals import paired
from rclib.lab.analysis.mistakes.breakdowns import Runs, choices, covering, uniform_sample
from rclib.lab.analysis.mistakes.labels import Labels
from rclib.lab.overlap import Overlap, overlaps
from rclib.lab.runs.result import Result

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
    for i, x in enumerate(overlaps(corpus)):
        kept = PROBES[probe](x, np.random.default_rng([0, corpus.passages[i]]))
        asked = PLACEHOLDER if probe == NO_QUESTION else " ".join(lexicon[x.question])
        id = f"{corpus.ids[i]}~{slug(probe)}"
        place = f"{corpus.places[i]}~{slug(probe)}"
        passage = " ".join(lexicon[x.words[kept]])
        questions.append(Question(id, passage, asked, place="" if place == id else place))
    return corpus_of(questions)


def measure(runs: Mapping[str, Result], sample: Corpus) -> pd.DataFrame:
    """A line for each probe and system. A shorter passage has other candidates, so choices are compared as markers."""
    answers, lines = [set(question.answers) for question in sample], []
    for name, shown in (
        {"Full passage": sample} | {name: reduced(sample, name) for name in PROBES}
    ).items():
        left = np.array(
            [len(each.intersection(shown.candidates(i))) for i, each in enumerate(answers)]
        )
        about = {"probe": name, "n": len(sample), "tokens": shown.passage_lengths.mean()}
        about |= {
            "answer survives": 100 * np.mean(left > 0),
            "random guess": 100 * np.mean(left / shown.candidate_counts),
        }
        for system, run in covering(runs, shown, with_own_code=True).items():
            right = _is_right(run, shown, answers)
            scores = {
                "accuracy": 100 * right.mean(),
                "where it survives": 100 * right.sum() / max(1, sum(left > 0)),
            }
            change = (
                {}
                if shown is sample
                else paired(right, run.correct(sample), sample.passages)._asdict()
            )
            lines.append({"system": system, **about, **scores, **change, "warning": run.warning})
    return pd.DataFrame(lines).set_index("system")


def by_category(runs: Runs, label_sets: Sequence[Labels], data: Dataset) -> pd.DataFrame:
    """The best-sentence probe on labelled questions: a line for each system, split and category."""
    lines = []
    for labels in label_sets:
        for split, groups in labels.groups.groupby("split", sort=False):
            corpus = data.splits[split].take(groups.index.get_level_values("position").to_numpy())
            about = {"split": split, "labels": labels.source}
            lines += [about | line for line in _best_sentence_lines(runs, corpus, groups)]
    columns = ["system", "split", "labels", "category", "n", "full passage", "best sentence"]
    columns += ["answer survives", "value", "low", "high"]
    return pd.DataFrame(lines, columns=columns).set_index("system")


def _best_sentence_lines(
    runs: Runs, corpus: Corpus, groups: pd.DataFrame
) -> Iterator[dict[str, Any]]:
    shown = reduced(corpus, BEST)
    answers = [set(question.answers) for question in corpus]
    survives = np.array(
        [not each.isdisjoint(shown.candidates(i)) for i, each in enumerate(answers)]
    )
    for system, run in covering(covering(runs, corpus), shown, with_own_code=True).items():
        before = run.correct(corpus)
        after = _is_right(run, shown, answers)
        for category, members in groups.items():
            mask = members.to_numpy()
            if mask.any():
                yield {
                    "system": system,
                    "category": category,
                    "n": mask.sum(),
                    "full passage": 100 * before[mask].mean(),
                    "best sentence": 100 * after[mask].mean(),
                    "answer survives": 100 * survives[mask].mean(),
                    **paired(after[mask], before[mask], corpus.passages[mask])._asdict(),
                }


def _is_right(run: Result, shown: Corpus, answers: Sequence[set[str]]) -> np.ndarray:
    return np.array(
        [marker in each for marker, each in zip(choices(run, shown), answers, strict=True)]
    )
