"""A table's cells as text or lists of texts, whichever program saved them."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rclib.ingest.formats.lines import is_text
from rclib.ingest.formats.validation import Invalid, tidy

Row = Mapping[str, Any]

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_PRINTED_LIST = rf"\[\s*(?:(?:{_STRING})[\s,]*)*+\]|\((?:(?:{_STRING}), ?)++(?:{_STRING})?\)"


def cell(row: Row, column: str) -> str:
    return as_text(row[column], column) if column in row else ""


def cells(row: Row, column: str) -> list[str]:
    """The texts of a list, or of `a|b|c`. Empty ones are dropped."""
    if column not in row:
        return []
    value = unpacked(row[column])
    if not isinstance(value, list):
        value = as_text(value, column).split("|")
    texts = [as_text(item, column) for item in value]
    return [text for text in texts if text]


def as_text(value: Any, column: str) -> str:
    if isinstance(value, str) and is_text(value):
        return tidy(value)
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    if isinstance(value, int | float):
        return str(value)
    raise Invalid(f"the {column} is not text: {ascii(value)[:40]}.")


def unpacked(value: Any) -> Any:
    """The list of texts that JSON, Python or NumPy printed into a cell, or else the cell itself."""
    if isinstance(value, str) and re.fullmatch(_PRINTED_LIST, value.strip()):
        with suppress(ValueError):
            return json.loads(value)
        with suppress(ValueError, SyntaxError):
            return [ast.literal_eval(text) for text in re.findall(_STRING, value)]
    return value
