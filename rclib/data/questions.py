"""A cloze question, and what makes one valid."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

PLACEHOLDER = "@placeholder"
MARKER = re.compile(r"@entity[0-9]+")
SPLITS = ("train", "dev", "test")
ALL_SPLITS = (*SPLITS, "eval")  # the last is only ever scored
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


@dataclass(frozen=True, slots=True)
class Question:
    """The paper's triple (p, q, a). Text is tokens joined by single spaces, with entities as `@entityN`."""

    id: str
    passage: str
    question: str
    answer: str | None = None  # None: unanswered
    split: str | None = None  # one of ALL_SPLITS; None: the source does not say
    names: Mapping[str, str] = field(default_factory=dict)  # marker -> the name it hides
    category: str = ""  # one of CATEGORIES, where the source knows it
    rank: tuple[str, int] = (
        "",
        0,
    )  # (file name, record number): an order that is the same in every container
    # cnn, dailymail, cbt_ne or cbt_cn; unnamed_news or unnamed_cbt, for their layouts where nothing says which;
    # record; table; choices, for a row that names its own candidates; or reordered, if those are just its markers
    kind: str = field(default="", compare=False, repr=False)
    place: tuple[str, int | None] = field(
        default=("", None), compare=False, repr=False
    )  # file and line, for messages
    other_answers: tuple[str, ...] = ()  # as right as `answer`, which is the one that is trained on
    answer_texts: tuple[
        str, ...
    ] = ()  # the right answers in words, where the source scores them so

    @property
    def candidates(self) -> list[str]:
        """The markers to choose from, in order of first mention."""
        return list(
            dict.fromkeys(
                token for token in self.passage.split(" ") if token[:1] == "@" and is_marker(token)
            )
        )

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
        return f"{self.file}{'' if self.line is None else f', line {self.line}'}: {self.cause}"


@dataclass(frozen=True, slots=True)
class LeftOut(Fault):
    """A sound record that cannot be scored. It is counted, and stops nothing."""

    reason: str = ""  # the same for all of its kind
    split: str | None = None


def left_out_notes(left_out: Iterable[LeftOut]) -> list[str]:
    counts = Counter((each.reason, each.split) for each in left_out)
    return [
        f"Questions left out{f' of {split}' if split else ''} because {reason}: {count:,}."
        for (reason, split), count in counts.items()
    ]


def is_marker(token: str) -> bool:
    return MARKER.fullmatch(token) is not None


def sentence_starts(tokens: Sequence[str]) -> list[int]:
    """Where each sentence begins: after `.`, `!` or `?`, and after the quote or bracket that closes on it."""
    starts, quoted, ended = [0], False, False
    for i, token in enumerate(tokens):
        if ended and not (token in (".", "!", "?", ")", "''", "”") or (token == '"' and quoted)):
            starts.append(i)
            ended = False
        if token == '"':
            quoted = not quoted
        elif token in (".", "!", "?"):
            ended = True
    return starts
