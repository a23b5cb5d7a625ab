"""From rows to questions. Every format is first read into rows, and gets its ids, splits and faults here."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from rclib.data.questions import CATEGORIES, MARKER, Fault, Question, is_marker
from rclib.ingest.formats import cbt, layouts, record
from rclib.ingest.formats.cells import as_text, cell, cells, unpacked
from rclib.ingest.formats.choices import Marked, restricted
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.remarks import Remarks
from rclib.ingest.formats.split_names import SPLIT_NAMES, file_split, folder_split, plain_split
from rclib.ingest.formats.validation import (
    Invalid,
    Unanswerable,
    answer_fields,
    check,
    check_plain,
    lower,
    quoted,
    unglue,
    with_placeholder,
)
from rclib.ingest.sources.archives import Member

OTHER_FORMS = (("passage", "question", "answers"), record.BY_PASSAGE, record.BY_QUERY, cbt.COLUMNS)

_ANSWER_COLUMNS = ("answer", "answers", "answer_texts", "names")
_REBUILT_ID = re.compile(r"[0-9a-f]{40}-[0-9]+-[0-9]+")  # these sort by id, however the stories were packed


@dataclass
class QuestionFile:
    """What the questions of one file have in common. The options are as for `read_questions`."""

    member: Member
    answers: bool
    pooled: bool
    remarks: Remarks
    prefix: str | None = None  # of the ids; None for a .question file, whose name is its id
    cbt_kind: str = ""

    def questions(self, source: Iterable[Record | Fault]) -> Iterator[Question | Fault]:
        """A bad row takes a number too, so mending it changes no other row's id."""
        for number, item in enumerate(record.by_query(source, self.member.label), 1):
            yield item if isinstance(item, Fault) else self._question(*item, number)

    def _question(self, line: int, row: dict[str, Any], number: int) -> Question | Fault:
        if not self.answers:
            row = {name: value for name, value in row.items() if name not in _ANSWER_COLUMNS}
        split = None
        try:
            split = self._row_split(row) or self.split
            answers = list(dict.fromkeys(cells(row, "answer", None) + cells(row, "answers")))
            if self.answers and not answers and "question" not in row:
                raise Unanswerable(None, "no answer is given, as in ReCoRD's test set")
            if self.answers and not answers:
                raise Invalid("answer", "the answer is missing. (`rclib predict` and `check --no-answers` need none.)")
            base = Question(
                id=cell(row, "id") or self._id(row, number),
                passage="",
                question="",
                split=split,
                rank=(self.member.path.name, number),
                kind=f"cbt_{self.cbt_kind.lower()}" if self.cbt_kind else "unnamed_cbt",  # other formats set theirs
                place=(self.member.label, line),
                **answer_fields(answers),
            )
            if layouts.LINES in row:
                return layouts.question(row, base)
            candidates = cells(row, "candidates") or cells(row, "options") or cells(row, "choices")
            if "question" not in row:
                candidates = cells(row, "entities", None)
                found = record.question(row, base, candidates)
            else:
                found = (_table_question if "passage" in row else cbt.question)(row, base, candidates)
            if candidates and candidates not in (order := found.candidates, list(map(found.names.get, order))):
                self.remarks.reorders_candidates = True
            return found
        except Invalid as error:
            return error.at(self.member.label, row.get(layouts.LINES, {}).get(error.field, line), split)

    def _id(self, row: Mapping[str, Any], number: int) -> str:
        if index := record.index(row):
            return f"{self.split}-{index}" if self.split else index
        return f"{self.prefix}-{number:06d}" if self.prefix else self.member.path.stem

    def _row_split(self, row: Mapping[str, Any]) -> str | None:
        name = cell(row, "split").lower()
        split = name if name == "eval" else SPLIT_NAMES.get(name)
        if self.answers and name and not split:
            raise Invalid("split", f"unknown split {quoted(name)}. Use train, dev or test.")
        return split

    @cached_property
    def split(self) -> str | None:
        """The file's split. It is worked out only if a row needs it, as a name with two splits is an error."""
        if not self.pooled:
            return file_split(self.member) if self.prefix else folder_split(self.member)
        # Here the split only orders the questions, but stored predictions depend on that order.
        folders = (SPLIT_NAMES.get(folder.lower()) for folder in self.member.path.parts[-2::-1])
        return (self.prefix and plain_split(self.member)) or next(filter(None, folders), None)


def _table_question(row: Mapping[str, Any], base: Question, candidates: list[str]) -> Question:
    """A row in rclib's own columns. Plain text without candidates gets its markers later, from a tagger."""
    passage, question = cell(row, "passage"), with_placeholder(cell(row, "question"))
    is_plain = not MARKER.search(" ".join([passage, question, *base.answers]).lower())
    is_list = cells(row, "answers") or isinstance(unpacked(row.get("answer")), list)
    # One of the paper's six. A user's column of this name may well hold something else, such as topics.
    category = "_".join(re.findall("[^ /-]+", cell(row, "category").lower()))
    found = replace(
        base,
        passage=passage,
        question=question,
        names=_names(row.get("names")),
        category=category if category in CATEGORIES else "",
        rank=(base.id, 0) if _REBUILT_ID.fullmatch(base.id) and not candidates else base.rank,
        kind="choices" if is_plain and candidates else "table",
        answer_texts=tuple(base.answers if is_plain and is_list else cells(row, "answer_texts")),
    )
    if is_plain:
        return Marked(passage, candidates).ask(found, found.answers) if candidates else check_plain(found)
    answers = answer_fields(map(str.lower, found.answers))
    found = replace(found, passage=unglue(lower(passage)), question=unglue(lower(question)), **answers)
    return check(restricted(found, candidates) if candidates else found)


def _names(value: Any) -> dict[str, str]:
    """From a JSON object, its text in a CSV cell, or a Parquet map or struct."""
    if not value or value != value:
        return {}
    try:
        pairs = dict(json.loads(value) if isinstance(value, str) else value)
        names = {marker: as_text(name, "names") for marker, name in pairs.items() if name is not None}
        if all(map(is_marker, names)):
            return names
    except (ValueError, TypeError, RecursionError):
        pass
    raise Invalid("names", 'names must be an object such as {"@entity0": "Ada Lovelace"}.')
