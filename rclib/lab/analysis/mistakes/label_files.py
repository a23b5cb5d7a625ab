"""Reading a file of labels, and changing one label in it.

An id can pass to another question, as the demo's do with `split_seed`. So a row may have the hash of its question's
text, and then labels that text only.
"""

import csv
import io
import re
import shutil
from collections.abc import Container, Iterator, Mapping
from pathlib import Path

from rclib.data.questions import CATEGORIES, Fault, Question, listed
from rclib.errors import RclibError
from rclib.ingest.datasets import FILE_NAME
from rclib.ingest.formats.records import records
from rclib.ingest.formats.spreadsheets import as_text, as_typed
from rclib.ingest.formats.validation import quoted
from rclib.ingest.sources.archives import members
from rclib.lab.analysis.mistakes.categories import category_of
from rclib.storage import atomic, digest, locked

COLUMNS = ("filename", "category")
HASH = "text_hash"  # a further column
SUFFIXES = (".csv", ".tsv")  # of the files that labels can be saved to

Rows = Mapping[tuple[str, str], str]  # (id, hash or nothing) -> category


def text_hash(question: Question) -> str:
    """It begins with a letter, so that no spreadsheet takes it for a number."""
    return "q" + digest(question.passage, question.question, question.answer)[:10]


def label_of(question: Question, rows: Rows) -> str | None:
    return rows.get((question.id, text_hash(question))) or rows.get((question.id, ""))


def question_id(filename: str, ids: Container[str] = ()) -> str:
    """The id that a file name stands for: itself if it is one, and else without its folders and `.question`."""
    name = as_typed(filename)
    stem = re.sub(r"(?i)\.question$", "", name).replace("\\", "/")
    parts = stem.split("/")
    last = parts[-1].lower() if FILE_NAME.fullmatch(parts[-1].lower()) else parts[-1]
    return next((id for id in (filename, name, *("/".join(parts[i:]) for i in range(len(parts)))) if id in ids), last)


def read_labels(path: Path, ids: Container[str] = ()) -> dict[str, str]:
    """Each question's category, by id. A row with no category is one that has not been labelled yet."""
    return {id: category for (id, _), category in read_rows(path, ids).items()}


def read_rows(path: Path, ids: Container[str] = ()) -> Rows:
    labels: dict[tuple[str, str], tuple[str, int]] = {}
    faults: list[Fault] = []
    for file, line, filename, spelt, hashed in _rows(path):
        if not spelt:
            continue
        id, category = question_id(filename, ids), category_of(spelt)
        if category is None:
            cause = f"unknown category {quoted(spelt)}. Use 1 to 6, or: {', '.join(CATEGORIES)}."
        elif not id:
            cause = "the filename is missing."
        elif (first := labels.setdefault((id, hashed), (category, line)))[0] != category:
            cause = f"{quoted(id)} is {category} here, but {first[0]} on line {first[1]}. Keep one of them."
        else:
            continue
        faults.append(Fault(file, line, cause))
    if faults:
        raise RclibError("\n".join(listed(faults)))
    return {key: category for key, (category, _) in labels.items()}


def save_label(path: Path, id: str, category: str, ids: Container[str] = (), hashed: str = "") -> None:
    """Set or clear one question's category in a CSV file. Its row keeps its other cells, and other rows their bytes."""
    if path.suffix.lower() not in SUFFIXES:
        raise RclibError(f"Labels are saved to a .csv or .tsv file, which {path} is not.")
    path = path.resolve()
    with locked(path):
        if is_blank(path):
            own, text = [], ("\t" if path.suffix.lower() == ".tsv" else ",").join(COLUMNS) + "\n"
        else:
            named = (row for row in _rows(path) if question_id(row[2], ids or {id}) == id)
            own = [line for _, line, _, _, theirs in named if not hashed or theirs in ("", hashed)]
            text = path.read_bytes().decode()
        if not own and not category:
            return
        lines = io.StringIO(text, newline="").readlines()
        header, delimiter, columns, ending = _layout(lines)
        if not lines[-1].endswith(("\r", "\n")):
            lines[-1] += ending
        if hashed and HASH not in columns:
            lines[header] = lines[header].rstrip("\r\n") + delimiter + HASH + ending
            columns.append(HASH)
        if not own:
            name = as_text(id)
            lines.append(_line([name if column == "filename" else "" for column in columns], delimiter) + ending)
        for start in reversed(own or [len(lines)]):
            reader = csv.reader(lines[start - 1 :], delimiter=delimiter, skipinitialspace=True)
            cells = next(reader)
            cells += [""] * (len(columns) - len(cells))
            cells[columns.index("category")] = category
            if hashed:
                cells[columns.index(HASH)] = hashed
            lines[start - 1 : start - 1 + reader.line_num] = [_line(cells, delimiter) + ending]
        with atomic(path) as scratch:
            scratch.write_bytes("".join(lines).encode())
            if path.exists():
                shutil.copymode(path, scratch)


def is_blank(path: Path) -> bool:
    """Whether a label file has yet to be started."""
    return not path.exists() or (path.is_file() and not path.read_bytes().strip())


def _rows(path: Path) -> Iterator[tuple[str, int, str, str, str]]:
    """(file, line, filename, category, hash) for each row."""
    if path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise RclibError(f"{path} is a workbook. Save its sheet as CSV (UTF-8).")
    for member in members(path):
        for record in records(member, COLUMNS):
            if isinstance(record, Fault):
                raise RclibError(str(record))
            line, row = record
            filename, category = ("" if row[name] is None else str(row[name]).strip() for name in COLUMNS)
            yield member.label, line, filename, category, str(row.get(HASH) or "")


def _layout(lines: list[str]) -> tuple[int, str, list[str], str]:
    """The header's place, delimiter, column names and line ending."""
    for place, line in enumerate(lines):
        for delimiter in ",;\t":
            cells = next(csv.reader([line.lstrip("\ufeff").rstrip("\r\n")], delimiter=delimiter, skipinitialspace=True))
            if set(columns := [cell.strip().lower() for cell in cells]) >= set(COLUMNS):
                return place, delimiter, columns, line[len(line.rstrip("\r\n")) :] or "\n"
    raise RclibError(f"A label file needs a header with the columns {' and '.join(COLUMNS)}.")


def _line(cells: list[str], delimiter: str) -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerow(cells)
    return text.getvalue().removesuffix("\r\n")
