"""Reading a file of labels, and changing one label in it."""

import csv
import io
import re
import shutil
from collections.abc import Container, Iterator
from pathlib import Path

from rclib.analysis.mistakes.categories import category_of
from rclib.data.datasets import FILE_NAME
from rclib.data.formats.records import records
from rclib.data.formats.spreadsheets import as_text, as_typed
from rclib.data.formats.validation import quoted
from rclib.data.questions import CATEGORIES, Fault, listed
from rclib.data.sources.archives import members
from rclib.errors import RclibError
from rclib.storage import atomic, locked

COLUMNS = ("filename", "category")


def question_id(filename: str, ids: Container[str] = ()) -> str:
    """The id that a file name stands for: itself if it is one, and else without its folders and `.question`."""
    name = as_typed(filename)
    stem = re.sub(r"(?i)\.question$", "", name).replace("\\", "/")
    parts = stem.split("/")
    last = parts[-1].lower() if FILE_NAME.fullmatch(parts[-1].lower()) else parts[-1]
    return next((id for id in (filename, name, *("/".join(parts[i:]) for i in range(len(parts)))) if id in ids), last)


def read_labels(path: Path, ids: Container[str] = ()) -> dict[str, str]:
    """Each question's category, by id. A row with no category is one that has not been labelled yet."""
    labels: dict[str, tuple[str, int]] = {}
    faults: list[Fault] = []
    for file, line, filename, spelt in _rows(path):
        if not spelt:
            continue
        id, category = question_id(filename, ids), category_of(spelt)
        if category is None:
            cause = f"unknown category {quoted(spelt)}. Use 1 to 6, or: {', '.join(CATEGORIES)}."
        elif not id:
            cause = "the filename is missing."
        elif (first := labels.setdefault(id, (category, line)))[0] != category:
            cause = f"{quoted(id)} is {category} here, but {first[0]} on line {first[1]}. Keep one of them."
        else:
            continue
        faults.append(Fault(file, line, cause))
    if faults:
        raise RclibError("\n".join(listed(faults)))
    return {id: category for id, (category, _) in labels.items()}


def save_label(path: Path, id: str, category: str, ids: Container[str] = ()) -> None:
    """Set one question's category in a CSV file. Its row keeps its other cells, and every other row its bytes."""
    if path.suffix.lower() not in (".csv", ".tsv"):
        raise RclibError(f"Labels are saved to a .csv or .tsv file, which {path} is not.")
    path = path.resolve()
    with locked(path):
        if is_blank(path):
            own, text = [], ("\t" if path.suffix.lower() == ".tsv" else ",").join(COLUMNS) + "\n"
        else:
            own = [line for _, line, filename, _ in _rows(path) if question_id(filename, ids or {id}) == id]
            text = path.read_bytes().decode()
        lines = io.StringIO(text, newline="").readlines()
        delimiter, columns, ending = _layout(lines)
        if not lines[-1].endswith(("\r", "\n")):
            lines[-1] += ending
        if not own:
            name = as_text(id)
            lines.append(_line([name if column == "filename" else "" for column in columns], delimiter) + ending)
        for start in reversed(own or [len(lines)]):
            reader = csv.reader(lines[start - 1 :], delimiter=delimiter, skipinitialspace=True)
            cells = next(reader)
            cells += [""] * (len(columns) - len(cells))
            cells[columns.index("category")] = category
            lines[start - 1 : start - 1 + reader.line_num] = [_line(cells, delimiter) + ending]
        with atomic(path) as scratch:
            scratch.write_bytes("".join(lines).encode())
            if path.exists():
                shutil.copymode(path, scratch)


def is_blank(path: Path) -> bool:
    """Whether a label file has yet to be started."""
    return not path.exists() or (path.is_file() and not path.read_bytes().strip())


def _rows(path: Path) -> Iterator[tuple[str, int, str, str]]:
    """(file, line, filename, category) for each row."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise RclibError(f"{path} is a workbook. Save its sheet as CSV (UTF-8).")
    for member in members(path):
        for record in records(member, COLUMNS):
            if isinstance(record, Fault):
                raise RclibError(str(record))
            line, row = record
            filename, category = ("" if row[name] is None else str(row[name]).strip() for name in COLUMNS)
            yield member.label, line, filename, category


def _layout(lines: list[str]) -> tuple[str, list[str], str]:
    """The header's delimiter, column names and line ending."""
    for line in lines:
        for delimiter in ",;\t":
            cells = next(csv.reader([line.lstrip("\ufeff").rstrip()], delimiter=delimiter, skipinitialspace=True))
            if set(columns := [cell.strip().lower() for cell in cells]) >= set(COLUMNS):
                return delimiter, columns, line[len(line.rstrip("\r\n")) :] or "\n"
    raise RclibError(f"A label file needs a header with the columns {' and '.join(COLUMNS)}.")


def _line(cells: list[str], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
