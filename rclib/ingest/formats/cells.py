"""A table's cells as text or lists of texts, whichever program saved them."""

import ast
import json
import re
import warnings
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rclib.ingest.formats.lines import text_fault
from rclib.ingest.formats.validation import Invalid, tidy

_STRING = re.compile(r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\"""")
_PRINTED_LIST = re.compile(
    rf"\[\s*(?:(?:{_STRING.pattern})[\s,]*)*+\]|\((?:(?:{_STRING.pattern}), ?)++(?:{_STRING.pattern})?\)"
)


def cell(row: Mapping[str, Any], column: str) -> str:
    return as_text(row.get(column), column)


def cells(row: Mapping[str, Any], column: str, separator: str | None = "|") -> list[str]:
    """The texts of a list, or of text with a separator. Empty ones are dropped."""
    value = unpacked(row.get(column))
    if not isinstance(value, list):
        value = value.split(separator) if separator and isinstance(value, str) else [value]
    texts = (as_text(item.get("text") if isinstance(item, dict) else item, column) for item in value)
    return list(filter(None, texts))


def as_text(value: Any, column: str) -> str:
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        raise Invalid(column, f"the {column} is of type {type(value).__name__}, not text.")
    if cause := text_fault(str(value)):
        raise Invalid(column, f"the {column} is {cause}")
    return tidy(str(value))


def unpacked(value: Any) -> Any:
    """A list of texts that JSON, Python or NumPy printed into a CSV cell, as a list. Anything else stays as it is."""
    if isinstance(value, str) and _PRINTED_LIST.fullmatch(value.strip()):
        with suppress(ValueError):
            return json.loads(value)
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            return [ast.literal_eval(text) for text in _STRING.findall(value)]
    return value
