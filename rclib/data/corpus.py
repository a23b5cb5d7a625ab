"""Questions as arrays: a memory-mapped store that holds each passage once, and views of some of its questions."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from rclib.data.integrity import verified
from rclib.data.questions import ALL_SPLITS, Question, is_marker
from rclib.data.words import stem
from rclib.util.errors import RclibError
from rclib.util.storage import read_json


class Store:
    """All the text of a corpus in one array, passages first and then questions. `X_starts` arrays end with the end.

    A passage's candidates are its entities, numbered from 0 in order of first mention. An entity that only a
    question mentions takes the next free number. Opening a damaged store raises `storage.Damaged`.
    """

    def __init__(self, folder: Path) -> None:
        def array(name: str) -> np.ndarray:
            return np.asarray(np.load(folder / f"{name}.npy", mmap_mode="c"))

        self.folder = folder
        self._flags: dict[Callable[[str], bool], np.ndarray] = {}
        self.fingerprint = verified(folder)
        self.words = array("words")  # token -> place in the lexicon
        self.entities = array("entities")  # token -> candidate number, or -1 for a plain word
        self.passage_starts = array("passage_starts")  # passage -> token
        self.question_starts = array("question_starts")  # question -> token
        self.sentence_starts = array("sentence_starts")  # sentence -> token
        self.first_sentences = array("first_sentences")  # passage -> sentence
        self.candidates = array("candidates")  # every passage's markers, as places in the lexicon
        self.candidate_starts = array("candidate_starts")  # passage -> place in `candidates`
        self.passage_of = array("passage_of")  # question -> passage
        self.gaps = array("gaps")  # question -> position of its placeholder
        self.answers = array("answers")  # question -> candidate number, or -1 if unanswered
        self.splits = array(
            "splits"
        )  # question -> place in ALL_SPLITS, or -1 if the source names none

    @cached_property
    def lexicon(self) -> np.ndarray:
        """Every distinct token, in alphabetical order."""
        return np.array(read_json(self.folder / "lexicon.json"), dtype=object)

    def flags(self, test: Callable[[str], bool]) -> np.ndarray:
        """Which words of the lexicon pass a test."""
        if test not in self._flags:
            self._flags[test] = np.array([test(word) for word in self.lexicon])
        return self._flags[test]

    @property
    def is_marker(self) -> np.ndarray:
        return self.flags(is_marker)

    @cached_property
    def stems(self) -> np.ndarray:
        """A number for each word of the lexicon, shared by words that differ only in their endings."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(stem(word), len(numbers)) for word in self.lexicon])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each question's id and category and, if any question has them, `other_answers` and `answer_texts` as JSON."""
        return pd.read_parquet(self.folder / "questions.parquet")

    @cached_property
    def names(self) -> pd.Series:
        """Each passage's names, as JSON."""
        return pd.read_parquet(self.folder / "names.parquet")["names"]

    def texts(self, column: str, row: int) -> tuple[str, ...]:
        return tuple(json.loads(self.table[column][row])) if column in self.table else ()

    def tokens(self, start: int, end: int) -> list[str]:
        return list(self.lexicon[self.words[start:end]])

    def passage(self, number: int) -> str:
        return " ".join(self.tokens(*self.passage_starts[number : number + 2]))


@dataclass(frozen=True, eq=False)
class Corpus:
    """Some of a store's questions.

    A system answers a corpus with *scores*: one flat array with a probability for every candidate of every question.
    Those of question i are `scores[offsets[i]:offsets[i + 1]]`.
    """

    store: Store
    rows: np.ndarray
    parent: "Corpus | None" = None  # the corpus that it was taken from

    @classmethod
    def open(cls, folder: Path) -> "Corpus":
        store = Store(folder)
        return cls(store, np.arange(len(store.answers)))

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, i: int) -> Question:
        store, row, passage = self.store, self.rows[i], self.passages[i]
        return Question(
            id=self.ids[i],
            passage=store.passage(passage),
            question=" ".join(store.tokens(*store.question_starts[row : row + 2])),
            answer=self.candidates(i)[self.answers[i]] if self.answers[i] >= 0 else None,
            split=ALL_SPLITS[store.splits[row]] if store.splits[row] >= 0 else None,
            names=json.loads(store.names[passage]),
            category=store.table["category"][row],
            rank=("", i),
            other_answers=store.texts("other_answers", row),
            answer_texts=store.texts("answer_texts", row),
        )

    def __iter__(self) -> Iterator[Question]:
        return (self[i] for i in range(len(self)))

    def take(self, which: np.ndarray | slice | list[int]) -> "Corpus":
        """The questions picked by a mask, a slice or positions."""
        return Corpus(self.store, self.rows[which], self)

    def sample(self, fraction: float, seed: int) -> "Corpus":
        """The questions of a seeded share of the passages. A smaller share is part of a larger one."""
        passages = np.random.default_rng(seed).permutation(np.unique(self.passages))
        return self.take(
            np.isin(self.passages, passages[: max(1, round(fraction * len(passages)))])
        )

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, the same whatever files it came from."""
        return hashlib.sha256(
            self.store.fingerprint.encode() + self.rows.astype("<i8").tobytes()
        ).hexdigest()[:16]

    @cached_property
    def ids(self) -> np.ndarray:
        return self.store.table["id"].iloc[self.rows].to_numpy()

    @cached_property
    def passages(self) -> np.ndarray:
        return self.store.passage_of[self.rows]

    @cached_property
    def answers(self) -> np.ndarray:
        return self.store.answers[self.rows]

    @cached_property
    def answer_texts(self) -> list[tuple[str, ...]]:
        return [self.store.texts("answer_texts", row) for row in self.rows]

    @cached_property
    def _other_answers(self) -> np.ndarray:
        """The places, among the scores, of the right answers that are not in `answers`."""
        rows = self.rows if "other_answers" in self.store.table else self.rows[:0]
        places = [
            self.offsets[i] + self.candidates(i).index(marker)
            for i, row in enumerate(rows)
            for marker in self.store.texts("other_answers", row)
        ]
        return np.array(places, np.int64)

    @cached_property
    def passage_lengths(self) -> np.ndarray:
        return np.diff(self.store.passage_starts)[self.passages]

    @cached_property
    def question_lengths(self) -> np.ndarray:
        return np.diff(self.store.question_starts)[self.rows]

    @cached_property
    def candidate_counts(self) -> np.ndarray:
        return np.diff(self.store.candidate_starts)[self.passages]

    @cached_property
    def offsets(self) -> np.ndarray:
        return np.concatenate([[0], np.cumsum(self.candidate_counts)])

    def candidates(self, i: int) -> list[str]:
        """Question i's candidates, in order of first mention."""
        start, end = self.store.candidate_starts[self.passages[i] : self.passages[i] + 2]
        return list(self.store.lexicon[self.store.candidates[start:end]])

    def markers(self, choices: np.ndarray) -> np.ndarray:
        """The marker of one candidate of each question."""
        return self.store.lexicon[
            self.store.candidates[self.store.candidate_starts[self.passages] + choices]
        ]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """One value a question, repeated for each of its candidates."""
        return np.repeat(values, self.candidate_counts)

    def candidate_numbers(self) -> np.ndarray:
        return np.arange(self.offsets[-1]) - self.spread(self.offsets[:-1])

    @cached_property
    def shuffled(self) -> np.ndarray:
        """An order of the scores that mixes each question's candidates.

        It settles ties, which would otherwise go to the first mention and so use position as a hidden feature. It
        depends on nothing but the question's own shape: not on its answer, its id or the questions around it.
        """
        shape = (self.passage_lengths * 1009 + self.question_lengths) * 1013 + self.store.gaps[
            self.rows
        ]
        key = (self.spread(shape) * 5003 + self.candidate_numbers()).astype(np.uint64)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            key = (key ^ (key >> np.uint64(29))) * np.uint64(multiplier)
        question = self.spread(np.arange(len(self), dtype=np.uint64))
        return np.argsort(question << np.uint64(32) | key >> np.uint64(32), kind="stable")

    def checked(self, scores: np.ndarray) -> np.ndarray:
        """The scores, unless one is NaN, which would leave its question with no top candidate."""
        if (bad := np.isnan(scores)).any():
            raise RclibError(
                f"The scores for question {self.spread(self.ids)[bad.argmax()]} are not numbers (NaN)."
            )
        return scores

    def best(self, scores: np.ndarray) -> np.ndarray:
        """The number of each question's top candidate."""
        mixed, starts = self.checked(scores)[self.shuffled], self.offsets[:-1]
        top = np.flatnonzero(mixed == self.spread(np.maximum.reduceat(mixed, starts)))
        return self.shuffled[top[np.searchsorted(top, starts)]] - starts

    def right(self, choices: np.ndarray) -> np.ndarray:
        """For each question, whether the candidate of that number is a right answer."""
        right = choices == self.answers
        if len(self._other_answers):
            right |= np.isin(self.offsets[:-1] + choices, self._other_answers) & (choices >= 0)
        return right

    def accuracy(self, scores: np.ndarray) -> float:
        """The share of questions whose top candidate is right, in %."""
        return 100 * float(np.mean(self.right(self.best(scores))))

    @np.errstate(invalid="ignore")  # `checked` reports a NaN
    def softmax(self, logits: np.ndarray) -> np.ndarray:
        """Probabilities over each question's candidates."""
        logits = logits.astype(np.float64)
        return self.normalise(
            np.exp(logits - self.spread(np.maximum.reduceat(logits, self.offsets[:-1])))
        )

    def normalise(self, weights: np.ndarray) -> np.ndarray:
        return weights / self.spread(np.add.reduceat(weights, self.offsets[:-1]))

    def word_counts(self) -> np.ndarray:
        """How often each word of the lexicon occurs. As in the paper, a passage counts once for each question."""
        store = self.store
        uses = np.bincount(self.passages, minlength=len(store.passage_starts) - 1)
        uses = np.concatenate([uses, np.bincount(self.rows, minlength=len(store.answers))])
        starts = np.concatenate([store.passage_starts[:-1], store.question_starts])
        counts = np.zeros(len(store.lexicon))
        for first in range(0, len(uses), 5000):
            bounds = starts[first : first + 5001]
            weights = np.repeat(uses[first : first + 5000], np.diff(bounds))
            counts += np.bincount(
                store.words[bounds[0] : bounds[-1]], weights, minlength=len(counts)
            )
        return counts.astype(np.int64)
