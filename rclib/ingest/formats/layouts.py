"""The DeepMind and Stanford layouts of text files, and what the questions of any one file share."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rclib.data.questions import MAX_ENTITIES, PLACEHOLDER, Fault, Question, is_marker
from rclib.ingest.formats.cells import cell
from rclib.ingest.formats.lines import Line, text_of
from rclib.ingest.formats.split_names import SPLIT_NAMES
from rclib.ingest.formats.validation import Invalid, check, clean, quoted, tidy
from rclib.ingest.sources.archives import SourceError

_SITE = re.compile(r"[/.](cnn|dailymail)\.co")
_MAX_QUESTION_LINES = 2 * MAX_ENTITIES  # the names include entities that are not in the passage
_MAX_RECORD_LINES = 20  # a longer run of stray lines is several faults, so that it counts towards their limit

Found = tuple[int, Question]  # with the line it starts on


@dataclass(frozen=True, slots=True)
class Origin:
    """What the questions of one file have in common."""

    label: str
    name: str
    prefix: str  # of the ids
    given: str | SourceError | None  # the file's split or, if its name says two, the error for a record that needs it
    answers: bool
    kind: str = ""  # of the Children's Book Test, such as NE

    @property
    def named(self) -> str | None:
        return None if isinstance(self.given, SourceError) else self.given

    @property
    def split(self) -> str | None:
        if isinstance(self.given, SourceError):
            raise self.given
        return self.given

    def split_of(self, row: Mapping[str, Any]) -> str | None:
        """A row's own split, or else the file's."""
        name = cell(row, "split")
        own = "eval" if name.lower() == "eval" else SPLIT_NAMES.get(name.lower())
        if self.answers and name and not own:
            raise Invalid("split", f"unknown split {quoted(name)}. Use train, dev or test.")
        return own or self.split

    def id(self, record: int) -> str:
        return f"{self.prefix}-{record:06d}"


def deepmind(source: Iterable[Line | Fault], origin: Origin) -> Iterator[Found | Fault]:
    """One question a file: URL, passage, question, answer and `@entityN:name` lines, between blank lines."""
    block = list(islice((item for item in source if isinstance(item, Fault) or item[1]), _MAX_QUESTION_LINES + 1))
    if len(block) > _MAX_QUESTION_LINES:
        yield Fault(origin.label, None, f"over the limit of {_MAX_QUESTION_LINES:,} lines for one question.")
        return
    kind = "unnamed_news"
    if block and not isinstance(block[0], Fault) and "@entity" not in block[0][1] and PLACEHOLDER not in block[0][1]:
        site = _SITE.search(text_of(block.pop(0)))  # in the URL
        kind = site[1] if site else kind
    faults = [(i, item) for i, item in enumerate(block) if isinstance(item, Fault)]
    if relevant := [fault for i, fault in faults if origin.answers or i < 2 or fault.line is None]:
        yield from relevant
        return
    rows = [item for item in block if not isinstance(item, Fault)]
    if rows and PLACEHOLDER in rows[0][1] and not any(PLACEHOLDER in text for _, text in rows[1:2]):
        rows.insert(0, (max(rows[0][0] - 2, 1), ""))
    if len(rows) < 2:
        cause = "the file ends early. It needs a URL, a passage, a question and an answer, between blank lines."
        yield Fault(origin.label, rows[-1][0] if rows else 1, cause)
        return
    if origin.answers and (second := next((number for number, text in rows[3:] if PLACEHOLDER in text), None)):
        yield Fault(origin.label, second, "a second question. A .question file holds one.")
        return
    passage, question, answer = (*rows, (rows[1][0] + 2, ""))[:3]
    names = _name_lines(rows[3:]) if origin.answers else {}
    yield _anonymised(origin, origin.prefix, 1, passage, question, answer, names, kind)


def _name_lines(rows: Iterable[Line]) -> dict[str, str]:
    pairs = (text.partition(":") for _, text in rows)
    return {marker.strip(): tidy(name) for marker, colon, name in pairs if colon and "@entity" in marker}


def stanford(source: Iterable[Line | Fault], origin: Origin) -> Iterator[Found | Fault]:
    """Records of question, answer and passage, a line each."""
    for record, block in enumerate(_stanford_blocks(source), 1):
        if not origin.answers and len(block) == 3 and isinstance(block[1], Fault):
            del block[1]
        if faults := [item for item in block if isinstance(item, Fault)]:
            yield from faults
            continue
        rows = [item for item in block if not isinstance(item, Fault)]
        start = rows[0][0]
        if len(rows) == 2:
            rows.insert(*((2, (start + 2, "")) if is_marker(rows[1][1].strip()) else (1, (start + 1, ""))))
        if len(rows) != 3:
            yield Fault(
                origin.label, start, "a record needs three lines (question, answer, passage), then a blank one."
            )
            continue
        question, answer, passage = rows
        yield _anonymised(origin, origin.id(record), record, passage, question, answer, {}, "unnamed_news")


def _stanford_blocks(source: Iterable[Line | Fault]) -> Iterator[list[Line | Fault]]:
    """A record starts at any two of: a blank line above, a full record above, a placeholder. So one fault stays one."""
    block: list[Line | Fault] = []
    blank, length = False, 0
    for item in source:
        if not isinstance(item, Fault) and not item[1]:
            blank = True
            continue
        full = len(block) >= 3
        starts = (blank and full) or ((blank or full) and PLACEHOLDER in text_of(item))
        if block and (starts or length == _MAX_RECORD_LINES):
            yield block
            block, length = [], 0
        if len(block) <= 3 or (isinstance(item, Fault) and item.fatal):
            block.append(item)
        blank, length = False, length + 1
    if block:
        yield block


def _anonymised(
    origin: Origin,
    id: str,
    record: int,
    passage: Line,
    question: Line,
    answer: Line,
    names: Mapping[str, str],
    kind: str,
) -> Found | Fault:
    marker = clean(answer[1]) if origin.answers else None
    found = Question(
        id, clean(passage[1]), clean(question[1]), marker, origin.split, names, rank=(origin.name, record), kind=kind
    )
    try:
        return question[0], check(found)
    except Invalid as error:
        line = {"passage": passage, "question": question, "answer": answer}[error.field][0]
        return Fault(origin.label, line, str(error))
