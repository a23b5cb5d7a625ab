"""A cloze question, and what makes one valid."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache

PLACEHOLDER = "@placeholder"
MARKER = re.compile(r"@entity[0-9]+")
SPLITS = ("train", "dev", "test")
ALL_SPLITS = (*SPLITS, "eval", "wide")  # a store keeps a split as its place in this list
CATEGORIES = (
    "exact_match",
    "paraphrasing",
    "partial_clue",
    "multiple_sentences",
    "coreference_error",
    "ambiguous_hard",
)

# The official data stops at 2,000 tokens and 527 entities.
MAX_PASSAGE_TOKENS = 20_000
MAX_QUESTION_TOKENS = 1_000
MAX_ENTITIES = 5_000
MAX_LINE_CHARACTERS = 1_000_000
FAULTS_SHOWN = 5
MAX_FAULTS = 1_000  # a listing of faults stops here

SENTENCE_ENDS = (".", "!", "?")
CLOSERS = (")", "''", "”")


@dataclass(frozen=True, slots=True)
class Question:
    """The paper's triple (p, q, a). Text is tokens joined by spaces, with entities as `@entityN`.

    A question whose file gives it no id has a hash of its text as its `id`. It then also has a
    `place`, such as `train-000001`, by which a stored corpus and its predictions know it.

    `kind` is the form in which it was read:

    - cnn, dailymail, cbt_ne, cbt_cn or record;
    - unnamed_news or unnamed_cbt, for those layouts where nothing says which corpus it is;
    - table; choices, if the row names its own candidates; or reordered, if those are its markers.
    """

    id: str
    passage: str
    question: str
    answer: str | None = None  # None: unanswered
    split: str | None = None  # one of ALL_SPLITS; None: the source does not say
    names: Mapping[str, str] = field(default_factory=dict)  # marker -> the name it hides
    category: str = ""  # one of CATEGORIES, where the source knows it
    rank: tuple[str, int] = ("", 0)  # file name and record number: one order in every container
    kind: str = field(default="", compare=False, repr=False)
    location: tuple[str, int | None] = field(default=("", None), compare=False, repr=False)
    other_answers: tuple[str, ...] = ()  # as right as `answer`, which is the one that is trained on
    answer_texts: tuple[str, ...] = ()  # the right answers in words, if the source scores them so
    place: str = field(default="", compare=False)

    @property
    def candidates(self) -> list[str]:
        """The markers to choose from, in order of first mention."""
        tokens = self.passage.split(" ")
        markers = [token for token in tokens if token[:1] == "@" and is_marker(token)]
        return list(dict.fromkeys(markers))

    @property
    def answers(self) -> list[str]:
        """Every right answer."""
        return [self.answer, *self.other_answers] if self.answer else []


@dataclass(frozen=True, slots=True)
class Fault:
    """What is wrong with one record or file."""

    file: str
    line: int | None
    cause: str
    fatal: bool = False  # the rest of the file is lost, so skipping the record would not do

    def __str__(self) -> str:
        if self.line is None:
            return f"{self.file}: {self.cause}"
        return f"{self.file}, line {self.line}: {self.cause}"


@dataclass(frozen=True, slots=True)
class LeftOut(Fault):
    """A sound record that cannot be scored. It is counted, and stops nothing."""

    split: str | None = None


class PassedOver(Fault):
    """A file that holds no questions. It is named, and stops nothing."""


Report = Callable[[Fault], None]  # what a reader calls with everything that is not a question


@lru_cache(maxsize=10_000)
def is_marker(token: str) -> bool:
    return MARKER.fullmatch(token) is not None


def sentence_starts(tokens: Sequence[str]) -> list[int]:
    """Where each sentence begins: after `.`, `!` or `?`, and any quote or bracket that closes."""
    starts = [0]
    in_quotes = False
    has_ended = False
    for i, token in enumerate(tokens):
        if token in SENTENCE_ENDS:
            has_ended = True
        elif has_ended and token not in CLOSERS and not (token == '"' and in_quotes):
            starts.append(i)
            has_ended = False
        if token == '"':
            in_quotes = not in_quotes
    return starts
