"""Writing CSV in which no cell can pass for a formula."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.data.questions import MARKER
from rclib.util.storage import write_text

FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")
HARMLESS = re.compile(rf"{MARKER.pattern}|-[0-9]+")


def as_text(value: Any) -> Any:
    """Text that starts like a formula gets an apostrophe. A bare marker or number is harmless."""
    is_formula = isinstance(value, str) and value.startswith(FORMULA_STARTS)
    if is_formula and not HARMLESS.fullmatch(value):
        return f"'{value}"
    return value


def as_typed(cell: str) -> str:
    """Undo `as_text`."""
    if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS):
        return cell[1:]
    return cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    safe = table.rename(columns=as_text)
    for i, dtype in enumerate(safe.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            safe.isetitem(i, safe.iloc[:, i].map(as_text))
    write_text(path, safe.to_csv(index=False, lineterminator="\n"))
