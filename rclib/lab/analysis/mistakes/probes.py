"""Probes of whether the task is single-sentence matching: take text away, and ask again.

No probe looks at the answer. No system is trained again, so each meets a new kind of text.
"""

from collections.abc import Iterator, Sequence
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

FULL = "Full passage"
BEST = "Best sentence"
BEST_THREE = "Best three sentences"
WINDOWS = "Five-word windows"
SHUFFLED = "Shuffled sentences"
NO_QUESTION = "No question"
PROBES = (BEST, BEST_THREE, WINDOWS, SHUFFLED, NO_QUESTION)
SAMPLE = 600  # questions
REACH = 2  # words on each side of a mention, which makes Hill et al.'s window of five


def best_sentences(overlap: Overlap, n: int) -> np.ndarray:
    """The n sentences that share most with the question, in their order.

    Only those compete that offer a candidate which the question does not name or, if none does,
    any candidate.
    """
    is_mention = overlap.entities >= 0
    competes = overlap.sentences_with(is_mention & ~np.isin(overlap.entities, overlap.asked))
    if not competes.any():
        competes = overlap.sentences_with(is_mention)
    rivals = np.flatnonzero(competes)
    best_first = np.argsort(-overlap.evidence[rivals].sum(axis=1), kind="stable")
    return np.sort(rivals[best_first[:n]])


def kept_tokens(overlap: Overlap, probe: str, passage: int) -> np.ndarray:
    """The positions that a probe keeps, in the order shown. One passage has one shuffle."""
    if probe == BEST:
        return overlap.tokens_of(best_sentences(overlap, 1))
    if probe == BEST_THREE:
        return overlap.tokens_of(best_sentences(overlap, 3))
    if probe == WINDOWS:  # those that overlap run together
        mentions = np.flatnonzero(overlap.entities >= 0)
        around = mentions[:, None] + np.arange(-REACH, REACH + 1)
        return np.unique(around.clip(0, len(overlap.words) - 1))
    if probe == SHUFFLED:
        order = np.random.default_rng([0, passage]).permutation(len(overlap.shared))
        return overlap.tokens_of(order)
    return np.arange(len(overlap.words))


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
    """The questions as a probe shows them, with no answers and with ids of their own."""
    lexicon = corpus.store.lexicon
    questions = []
    for i, overlap in enumerate(overlaps(corpus)):
        kept = kept_tokens(overlap, probe, corpus.passages[i])
        passage = " ".join(lexicon[overlap.words[kept]])
        asked = PLACEHOLDER if probe == NO_QUESTION else " ".join(lexicon[overlap.question])
        id = f"{corpus.ids[i]}~{slug(probe)}"
        place = f"{corpus.places[i]}~{slug(probe)}"
        questions.append(Question(id, passage, asked, place="" if place == id else place))
    return corpus_of(questions)


def measure(runs: Runs, sample: Corpus) -> pd.DataFrame:
    """A line for each probe and system."""
    answers = _answers(sample)
    lines = []
    for probe in (FULL, *PROBES):
        shown = sample if probe == FULL else reduced(sample, probe)
        left = _answers_left(shown, answers)
        about = {"probe": probe, "n": len(sample), "tokens": shown.passage_lengths.mean()}
        about["answer survives"] = 100 * np.mean(left > 0)
        about["random guess"] = 100 * np.mean(left / shown.candidate_counts)
        for system, run in covering(runs, shown, with_own_code=True).items():
            right = _is_right(run, shown, answers)
            line = {"system": system, **about, "accuracy": 100 * right.mean()}
            line["where it survives"] = 100 * right.sum() / max(1, np.count_nonzero(left))
            line["warning"] = run.warning
            if probe != FULL:
                line |= paired(right, run.correct(sample), sample.passages)._asdict()
            lines.append(line)
    return pd.DataFrame(lines).set_index("system")


def by_category(runs: Runs, label_sets: Sequence[Labels], data: Dataset) -> pd.DataFrame:
    """The best-sentence probe on labelled questions: a line for each system, split and category."""
    lines: list[dict[str, Any]] = []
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
    runs = {name: run for name, run in runs.items() if run.stored(corpus) and run.covers(corpus)}
    if not runs:
        return
    shown = reduced(corpus, BEST)
    answers = _answers(corpus)
    survives = _answers_left(shown, answers) > 0
    for system, run in covering(runs, shown, with_own_code=True).items():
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


def _answers(corpus: Corpus) -> list[set[str]]:
    """Each question's right answers, as markers, since a shorter passage has other candidates."""
    pairs = zip(corpus.markers(corpus.answers), corpus.rows, strict=True)
    return [{marker, *corpus.store.texts("other_answers", row)} for marker, row in pairs]


def _answers_left(shown: Corpus, answers: Sequence[set[str]]) -> np.ndarray:
    """For each question, how many of its right answers are still among the candidates."""
    return np.array([len(each & set(shown.candidates(i))) for i, each in enumerate(answers)])


def _is_right(run: Result, shown: Corpus, answers: Sequence[set[str]]) -> np.ndarray:
    pairs = zip(choices(run, shown), answers, strict=True)
    return np.array([marker in right for marker, right in pairs])
