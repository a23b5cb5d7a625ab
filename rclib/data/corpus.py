"""Questions as arrays: a memory-mapped store with each passage once, and views of it."""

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


def ranges(starts: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """The numbers of `range(start, start + length)` for each start and length, in one array."""
    offsets = np.cumsum(lengths) - lengths
    return np.arange(lengths.sum()) + np.repeat(starts - offsets, lengths)


class Store:
    """All the text of a corpus in one array, passages first and then questions.

    Each `X_starts` array has one more entry, for the end. A passage's candidates are its entities,
    numbered from 0 in order of first mention. An entity that only a question mentions takes the
    next free number. Opening a damaged store raises `storage.Damaged`.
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
        self.splits = array("splits")  # question -> place in ALL_SPLITS, or -1 if it has none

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
        """A number for each word of the lexicon. Words that differ in their endings share one."""
        numbers: dict[str, int] = {}
        return np.array([numbers.setdefault(stem(word), len(numbers)) for word in self.lexicon])

    @cached_property
    def table(self) -> pd.DataFrame:
        """Each question's `id` and `category`, and those of these columns that any question needs.

        `other_answers` and `answer_texts` are JSON. `place` is as in `Question`. `names` is JSON
        where questions on one passage disagree about its names, and is otherwise empty.
        """
        return pd.read_parquet(self.folder / "questions.parquet")

    @cached_property
    def names(self) -> pd.Series:
        """Each passage's names, as JSON. For those of a question, use `Corpus.names`."""
        return pd.read_parquet(self.folder / "names.parquet")["names"]

    def cell(self, column: str, row: int) -> str:
        return self.table[column].iat[row] if column in self.table else ""

    def texts(self, column: str, row: int) -> tuple[str, ...]:
        return tuple(json.loads(self.cell(column, row) or "[]"))

    def tokens(self, start: int, end: int) -> list[str]:
        return self.lexicon[self.words[start:end]].tolist()

    def passage_words(self, number: int) -> np.ndarray:
        return self.words[self.passage_starts[number] : self.passage_starts[number + 1]]

    def passage(self, number: int) -> str:
        return " ".join(self.lexicon[self.passage_words(number)].tolist())


@dataclass(frozen=True, eq=False)
class Corpus:
    """Some of a store's questions.

    A system answers a corpus with *scores*: one flat array with a probability for every candidate
    of every question. Those of question i are `scores[offsets[i]:offsets[i + 1]]`.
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
        store = self.store
        row = self.rows[i]
        start, end = store.question_starts[row : row + 2]
        answer = self.answers[i]
        split = store.splits[row]
        return Question(
            id=self.ids[i],
            passage=store.passage(self.passages[i]),
            question=" ".join(store.tokens(start, end)),
            answer=self.candidates(i)[answer] if answer >= 0 else None,
            split=ALL_SPLITS[split] if split >= 0 else None,
            names=self.names(i),
            category=store.cell("category", row),
            rank=("", i),
            other_answers=store.texts("other_answers", row),
            answer_texts=store.texts("answer_texts", row),
            place=store.cell("place", row),
        )

    def __iter__(self) -> Iterator[Question]:
        return (self[i] for i in range(len(self)))

    def take(self, which: np.ndarray | slice | list[int]) -> "Corpus":
        """The questions picked by a mask, a slice or positions."""
        return Corpus(self.store, self.rows[which], self)

    def sample(self, fraction: float, seed: int) -> "Corpus":
        """The questions of a seeded share of the passages. A larger share includes a smaller."""
        passages = np.random.default_rng(seed).permutation(np.unique(self.passages))
        count = max(1, round(fraction * len(passages)))
        return self.take(np.isin(self.passages, passages[:count]))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the content, the same whatever files it came from."""
        content = self.store.fingerprint.encode() + self.rows.astype("<i8").tobytes()
        return hashlib.sha256(content).hexdigest()[:16]

    @cached_property
    def ids(self) -> np.ndarray:
        return self.store.table["id"].iloc[self.rows].to_numpy()

    @cached_property
    def places(self) -> np.ndarray:
        """The ids, but with its place, such as `train-000001`, for a question that was given none.

        These are what the fingerprint covers, so they suit a file that is found by the fingerprint.
        """
        if "place" not in self.store.table:
            return self.ids
        places = self.store.table["place"].iloc[self.rows].to_numpy()
        return np.where(places == "", self.ids, places)

    def names(self, i: int) -> dict[str, str]:
        """The name that each of question i's markers hides, where that is known."""
        own = self.store.cell("names", self.rows[i])
        return json.loads(own or self.store.names.iat[self.passages[i]])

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
        places = []
        if "other_answers" in self.store.table:
            for i, row in enumerate(self.rows):
                for marker in self.store.texts("other_answers", row):
                    places.append(self.offsets[i] + self.candidates(i).index(marker))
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
        store = self.store
        return store.lexicon[store.candidates[store.candidate_starts[self.passages] + choices]]

    def spread(self, values: np.ndarray) -> np.ndarray:
        """One value a question, repeated for each of its candidates."""
        return np.repeat(values, self.candidate_counts)

    def candidate_numbers(self) -> np.ndarray:
        return np.arange(self.offsets[-1]) - self.spread(self.offsets[:-1])

    @cached_property
    def shuffled(self) -> np.ndarray:
        """An order of the scores that mixes each question's candidates.

        It settles ties, which would otherwise go to the first mention and so use position as a
        hidden feature. It depends on nothing but the question's own shape: not on its answer, its
        id or the questions around it.
        """
        gaps = self.store.gaps[self.rows]
        shape = (self.passage_lengths * 1009 + self.question_lengths) * 1013 + gaps
        key = (self.spread(shape) * 5003 + self.candidate_numbers()).astype(np.uint64)
        for multiplier in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB):
            key = (key ^ (key >> np.uint64(29))) * np.uint64(multiplier)
        question = self.spread(np.arange(len(self), dtype=np.uint64))
        return np.argsort(question << np.uint64(32) | key >> np.uint64(32), kind="stable")

    def checked(self, scores: np.ndarray) -> np.ndarray:
        """The scores, unless one is NaN, which would leave its question with no top candidate."""
        is_nan = np.isnan(scores)
        if is_nan.any():
            id = self.spread(self.ids)[is_nan.argmax()]
            raise RclibError(f"The scores for question {id} are not numbers (NaN).")
        return scores

    def best(self, scores: np.ndarray) -> np.ndarray:
        """The number of each question's top candidate."""
        starts = self.offsets[:-1]
        mixed = self.checked(scores)[self.shuffled]
        highest = np.maximum.reduceat(mixed, starts)
        tops = np.flatnonzero(mixed == self.spread(highest))
        first_tops = tops[np.searchsorted(tops, starts)]
        return self.shuffled[first_tops] - starts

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
        highest = np.maximum.reduceat(logits, self.offsets[:-1])
        return self.normalise(np.exp(logits - self.spread(highest)))

    def normalise(self, weights: np.ndarray) -> np.ndarray:
        return weights / self.spread(np.add.reduceat(weights, self.offsets[:-1]))

    def word_counts(self) -> np.ndarray:
        """How often each word occurs. As in the paper, a passage counts once for each question."""
        store = self.store
        passage_uses = np.bincount(self.passages, minlength=len(store.passage_starts) - 1)
        question_uses = np.bincount(self.rows, minlength=len(store.answers))
        uses = np.concatenate([passage_uses, question_uses])
        starts = np.concatenate([store.passage_starts[:-1], store.question_starts])
        counts = np.zeros(len(store.lexicon))
        step = 5000  # texts at a time, to bound the memory
        for first in range(0, len(uses), step):
            bounds = starts[first : first + step + 1]
            words = store.words[bounds[0] : bounds[-1]]
            weights = np.repeat(uses[first : first + step], np.diff(bounds))
            counts += np.bincount(words, weights, minlength=len(counts))
        return counts.astype(np.int64)
