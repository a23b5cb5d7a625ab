"""One reader for each way of laying questions out in a file."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import islice
from typing import Any

from rclib.data.formats.lines import Line, text_of
from rclib.data.formats.records import Record
from rclib.data.formats.validation import (
    Invalid,
    check,
    check_plain,
    clean,
    lower,
    quoted,
    tidy,
    unglue,
    with_placeholder,
)
from rclib.data.questions import CATEGORIES, MARKER, MAX_ENTITIES, PLACEHOLDER, Fault, Question, is_marker

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("dev", "development", "val", "valid", "validation"), "dev"),
    **dict.fromkeys(("test", "testing"), "test"),
}

_SITE = re.compile(r"[/.](cnn|dailymail)\.co")
_OF_A_NAMED_STORY = re.compile(r"[0-9a-f]{40}-[0-9]+-[0-9]+")  # in one order, however the stories were packed
_MAX_QUESTION_LINES = 2 * MAX_ENTITIES  # the names include entities that are not in the passage

Found = tuple[int, Question]  # with the line it starts on


@dataclass(frozen=True, slots=True)
class Origin:
    """What the questions of one file have in common."""

    label: str
    name: str
    prefix: str  # of the ids
    split: str | None
    answers: bool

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
    blank = False
    for item in source:
        if not isinstance(item, Fault) and not item[1]:
            blank = True
            continue
        full = len(block) >= 3
        if block and ((blank and full) or ((blank or full) and PLACEHOLDER in text_of(item))):
            yield block
            block = []
        if len(block) <= 3 or (isinstance(item, Fault) and item.fatal):
            block.append(item)
        blank = False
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


def table(source: Iterable[Record | Fault], origin: Origin) -> Iterator[Found | Fault]:
    """Rows of passage, question and answer, with an optional id, split, names and category."""
    for record, item in enumerate(source, 1):
        if isinstance(item, Fault):
            yield item
            continue
        line, row = item
        try:
            yield line, _row(row, origin, record)
        except Invalid as error:
            yield Fault(origin.label, line, str(error))


def _row(row: Mapping[str, Any], origin: Origin, record: int) -> Question:
    passage, question = _cell(row, "passage"), with_placeholder(_cell(row, "question"))
    answer = _cell(row, "answer") if origin.answers else None
    lowered = lower(passage)
    plain = not MARKER.search(lowered) and not MARKER.search(f"{question} {answer}".lower())
    if not plain:
        passage, question, answer = unglue(lowered), unglue(lower(question)), answer and answer.lower()
    id = _cell(row, "id") or origin.id(record)
    found = Question(
        id=id,
        passage=passage,
        question=question,
        answer=answer,
        split=_split(_cell(row, "split"), origin.answers) or origin.split,
        names=_names(row.get("names")) if origin.answers else {},
        category=_category(_cell(row, "category")),
        rank=(id, 0) if _OF_A_NAMED_STORY.fullmatch(id) else (origin.name, record),
        kind="table",
    )
    return check_plain(found) if plain else check(found)


def _cell(row: Mapping[str, Any], column: str) -> str:
    value = row.get(column)
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        raise Invalid(column, f"the {column} is of type {type(value).__name__}, not text.")
    return _valid_text(str(value), column)


def _valid_text(text: str, column: str) -> str:
    try:
        text.encode()
    except UnicodeEncodeError as error:
        raise Invalid(column, f"the {column} holds half of a character ({text[error.start]!a}).") from error
    return tidy(text)


def _split(name: str, needed: bool) -> str | None:
    if needed and name and name.lower() not in SPLIT_NAMES:
        raise Invalid("split", f"unknown split {quoted(name)}. Use train, dev or test.")
    return SPLIT_NAMES.get(name.lower())


def _category(name: str) -> str:
    """One of the paper's six. A user's column of that name may well hold something else, such as topics."""
    name = "_".join(name.lower().replace("/", " ").replace("-", " ").split())
    return name if name in CATEGORIES else ""


def _names(value: Any) -> dict[str, str]:
    """From a JSON object, its text in a CSV cell, or a Parquet map or struct."""
    if not value or value != value:
        return {}
    try:
        pairs = dict(json.loads(value) if isinstance(value, str) else value)
        names = {marker: name for marker, name in pairs.items() if name is not None}
        if all(is_marker(marker) and isinstance(name, str) for marker, name in names.items()):
            return {marker: _valid_text(name, "names") for marker, name in names.items()}
    except (ValueError, TypeError, RecursionError):
        pass
    raise Invalid("names", 'names must be an object such as {"@entity0": "Ada Lovelace"}.')
