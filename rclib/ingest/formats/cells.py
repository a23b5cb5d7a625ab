"""A table's cells as text or lists of texts, whichever program saved them."""

import ast
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from rclib.ingest.formats.lines import is_text
from rclib.ingest.formats.validation import Invalid, tidy

_STRING = r"""'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+\""""
_PRINTED_LIST = rf"\[\s*(?:(?:{_STRING})[\s,]*)*+\]|\((?:(?:{_STRING}), ?)++(?:{_STRING})?\)"


def cell(row: Mapping[str, Any], column: str) -> str:
    return as_text(row.get(column), column)


def cells(row: Mapping[str, Any], column: str) -> list[str]:
    """The texts of a list, or of `a|b|c`. Empty ones are dropped."""
    value = unpacked(row.get(column))
    if not isinstance(value, list):
        value = as_text(value, column).split("|")
    return [text for item in value if (text := as_text(item, column))]


def as_text(value: Any, column: str) -> str:
    if value is None or value != value:  # pandas writes an empty cell as NaN
        return ""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float) or not is_text(str(value)):
        raise Invalid(f"the {column} is not text: {ascii(value)[:40]}.")
    return tidy(str(value))


def unpacked(value: Any) -> Any:
    """A list of texts that JSON, Python or NumPy printed into a CSV cell, as a list. Anything else stays as it is."""
    if isinstance(value, str) and re.fullmatch(_PRINTED_LIST, value.strip()):
        with suppress(ValueError):
            return json.loads(value)
        with suppress(ValueError, SyntaxError):
            return list(map(ast.literal_eval, re.findall(_STRING, value)))
    return value
