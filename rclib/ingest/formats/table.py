"""A row in rclib's own columns, as a question."""

import json
import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache
from typing import Any

from rclib.data.questions import CATEGORIES, MARKER, Question, is_marker
from rclib.ingest.formats.cells import Row, as_text, cell, cells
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

_REBUILT_ID = re.compile(r"[0-9a-f]{40}-[0-9]+-[0-9]+")
_ANY_MARKER = re.compile(MARKER.pattern, re.IGNORECASE | re.ASCII)


def question(row: Row, base: Question) -> Question:
    """Plain text without candidates gets its markers later, from a tagger."""
    passage = cell(row, "passage")
    asked = with_placeholder(cell(row, "question"))
    candidates = cells(row, "candidates") or cells(row, "options") or cells(row, "choices")
    has_markers = any(map(_ANY_MARKER.search, [passage, asked, *base.answers]))
    # Rebuilt questions sort by id, however their stories were packed.
    is_rebuilt = _REBUILT_ID.fullmatch(base.id) and not candidates
    found = replace(
        base,
        passage=_as_tokens(passage) if has_markers else passage,
        question=_as_tokens(asked) if has_markers else asked,
        names=_names(row.get("names")),
        category=_category(cell(row, "category")),
        rank=(base.id, 0) if is_rebuilt else base.rank,
        kind="table",
        answer_texts=tuple(cells(row, "answer_texts")),
    )
    if has_markers:
        found = with_answers(found, [answer.lower() for answer in base.answers])
        if candidates:
            check_shape(found)
            found = restricted(found, candidates)
        return check(found)

    check_shape(found)
    if cells(row, "answers"):
        found = replace(found, answer_texts=tuple(base.answers))
    if candidates:
        return from_plain_text(replace(found, kind="choices"), candidates)
    present = [name for name in base.answers if _is_in(name, passage)]
    if base.answer and not present:
        raise Invalid(
            f"the answer {quoted(base.answer)} is not in the passage as whole words. "
            "(Text without spaces needs a column `candidates`.)"
        )
    return with_answers(found, present)


@lru_cache(maxsize=8)  # the questions on one passage mostly come together
def _as_tokens(text: str) -> str:
    return unglue(lower(text))


def _is_in(name: str, passage: str) -> bool:
    return bool(re.search(rf"(?i)(?<!\w){re.escape(typed(name))}(?!\w)", typed(passage)))


def _category(text: str) -> str:
    """One of the paper's six, or none. A user's column of this name may well hold topics."""
    category = text and re.sub("[ /-]+", "_", text.lower())
    return category if category in CATEGORIES else ""


def _names(value: Any) -> Mapping[str, str]:
    """From a JSON object, its text in a CSV cell, or a Parquet map or struct."""
    if not value or value != value:  # pandas writes an empty cell as NaN
        return {}
    try:
        if isinstance(value, str):
            value = json.loads(value)
        return _checked_names(tuple(dict(value).items()))
    except (ValueError, TypeError):
        raise Invalid('names must be an object such as {"@entity0": "Ada Lovelace"}.') from None


@lru_cache(maxsize=1)
def _checked_names(pairs: tuple[tuple[str, Any], ...]) -> Mapping[str, str]:
    names = {}
    for marker, name in pairs:
        if not is_marker(marker):
            raise ValueError(marker)
        if name is not None:
            names[marker] = as_text(name, "name")
    return names
