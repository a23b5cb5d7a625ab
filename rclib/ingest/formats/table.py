"""A row in rclib's own columns, as a question."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rclib.data.questions import CATEGORIES, MARKER, Question, is_marker
from rclib.ingest.formats.cells import as_text, cell, cells
from rclib.ingest.formats.choices import from_plain_text, restricted
from rclib.ingest.formats.validation import (
    Invalid,
    check,
    check_shape,
    lower,
    quoted,
    typed,
    unglue,
    with_answers,
    with_placeholder,
)

_REBUILT_ID = re.compile(
    r"[0-9a-f]{40}-[0-9]+-[0-9]+"
)  # these sort by id, however the stories were packed


def question(row: Mapping[str, Any], base: Question) -> Question:
    """Plain text without candidates gets its markers later, from a tagger."""
    passage, asked = cell(row, "passage"), with_placeholder(cell(row, "question"))
    candidates = cells(row, "candidates") or cells(row, "options") or cells(row, "choices")
    # One of the paper's six. A user's column of this name may well hold something else, such as topics.
    category = re.sub("[ /-]+", "_", cell(row, "category").lower())
    found = replace(
        base,
        passage=passage,
        question=asked,
        names=_names(row.get("names")),
        category=category if category in CATEGORIES else "",
        rank=(base.id, 0) if _REBUILT_ID.fullmatch(base.id) and not candidates else base.rank,
        kind="table",
        answer_texts=tuple(cells(row, "answer_texts")),
    )
    check_shape(found)
    if MARKER.search(" ".join([passage, asked, *base.answers]).lower()):
        found = replace(found, passage=unglue(lower(passage)), question=unglue(lower(asked)))
        found = with_answers(found, map(str.lower, base.answers))
        return check(restricted(found, candidates) if candidates else found)
    if cells(row, "answers"):
        found = replace(found, answer_texts=tuple(base.answers))
    if candidates:
        return from_plain_text(replace(found, kind="choices"), candidates)
    present = [
        name
        for name in base.answers
        if re.search(rf"(?i)(?<!\w){re.escape(typed(name))}(?!\w)", typed(passage))
    ]
    if base.answer and not present:
        cause = "is not in the passage as whole words. (Text without spaces needs a column `candidates`.)"
        raise Invalid(f"the answer {quoted(base.answer)} {cause}")
    return with_answers(found, present)


def _names(value: Any) -> dict[str, str]:
    """From a JSON object, its text in a CSV cell, or a Parquet map or struct."""
    if not value or value != value:
        return {}
    try:
        pairs = dict(json.loads(value) if isinstance(value, str) else value)
        if all(map(is_marker, pairs)):
            return {
                marker: as_text(name, "name") for marker, name in pairs.items() if name is not None
            }
    except (ValueError, TypeError):
        pass
    raise Invalid('names must be an object such as {"@entity0": "Ada Lovelace"}.')
