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
    """Text that starts like a formula gets a leading apostrophe. A bare marker or number can do nothing."""
    risky = (
        isinstance(value, str)
        and value.startswith(FORMULA_STARTS)
        and not HARMLESS.fullmatch(value)
    )
    return f"'{value}" if risky else value


def as_typed(cell: str) -> str:
    """Undo `as_text`."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(FORMULA_STARTS) else cell


def write_csv(path: Path, table: pd.DataFrame) -> None:
    text = {name: table[name].map(as_text) for name in table.select_dtypes(exclude="number")}
    write_text(path, table.assign(**text).to_csv(index=False, lineterminator="\n"))
