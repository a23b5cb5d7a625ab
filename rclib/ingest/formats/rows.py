"""Questions from the rows of a table, in rclib's columns or those of ReCoRD or the Children's Book Test."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import count
from typing import Any

from rclib.data.questions import CATEGORIES, MARKER, Fault, Question, is_marker
from rclib.ingest.formats import cbt, record
from rclib.ingest.formats.cells import as_text, cell, cells, unpacked
from rclib.ingest.formats.choices import Marked, restricted
from rclib.ingest.formats.layouts import Found, Origin
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import Invalid, check, check_plain, lower, unglue, with_placeholder

OTHER_FORMS = (("passage", "question", "answers"), record.BY_PASSAGE, record.BY_QUERY, cbt.COLUMNS)

_OF_A_NAMED_STORY = re.compile(r"[0-9a-f]{40}-[0-9]+-[0-9]+")  # in one order, however the stories were packed


def table(source: Iterable[Record | Fault], origin: Origin) -> Iterator[Found | Fault]:
    numbers = count(1)  # a bad row has one too, so mending it moves no other's id
    for item in source:
        if isinstance(item, Fault):
            next(numbers)
            yield item
            continue
        line, row = item
        try:
            rows = list(record.queries(row)) if "qas" in row and "question" not in row else [row]
        except Invalid as error:
            rows = []
            yield error.at(origin.label, line)
        for row, number in zip(rows, numbers, strict=False):
            read = record.question if "question" not in row else _question if "passage" in row else cbt.from_row
            try:
                yield line, read(row, origin, number)
            except Invalid as error:
                yield error.at(origin.label, line, origin.named)


def _question(row: Mapping[str, Any], origin: Origin, number: int) -> Question:
    passage, question = cell(row, "passage"), with_placeholder(cell(row, "question"))
    single = not isinstance(unpacked(row.get("answer")), list)
    further = cells(row, "answers") if origin.answers else []
    answers = list(dict.fromkeys([*cells(row, "answer", None), *further])) if origin.answers else []
    candidates = next(filter(None, (cells(row, column) for column in ("candidates", "options", "choices"))), [])
    lowered = lower(passage)
    plain = not MARKER.search(lowered) and not MARKER.search(" ".join([question, *answers]).lower())
    texts = answers if plain and (further or not single) else cells(row, "answer_texts") if origin.answers else []
    if not plain:
        passage, question, answers = unglue(lowered), unglue(lower(question)), [answer.lower() for answer in answers]
    id = cell(row, "id") or origin.id(number)
    found = Question(
        id=id,
        passage=passage,
        question=question,
        answer=(*answers, "")[0] if origin.answers else None,
        split=origin.split_of(row),
        names=_names(row.get("names")) if origin.answers else {},
        category=_category(cell(row, "category")),
        rank=(id, 0) if _OF_A_NAMED_STORY.fullmatch(id) and not candidates else (origin.name, number),
        kind="table",
        other_answers=tuple(answers[1:]),
        answer_texts=tuple(texts),
    )
    if not plain:
        return check(restricted(found, candidates) if candidates else found)
    if candidates:
        return Marked(passage, candidates).ask(replace(found, kind="choices"), answers if origin.answers else None)
    return check_plain(found)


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
            return {marker: as_text(name, "names") for marker, name in names.items()}
    except (ValueError, TypeError, RecursionError):
        pass
    raise Invalid("names", 'names must be an object such as {"@entity0": "Ada Lovelace"}.')
