"""Reading a file of labels, and changing one label in it.

An id can pass to another question, as the demo's do with `split_seed`. So a row may have the hash
of its question's text, and then labels that text only. A row may name a question by its `place`.
"""

import csv
import io
import re
import shutil
from collections.abc import Container, Mapping
from pathlib import Path

from rclib.data.questions import CATEGORIES, Question
from rclib.ingest.datasets import FILE_NAME
from rclib.ingest.formats.cells import cell
from rclib.ingest.formats.records import read_table
from rclib.ingest.formats.spreadsheets import as_text, as_typed
from rclib.ingest.formats.validation import quoted
from rclib.lab.analysis.mistakes.categories import category_of
from rclib.util.errors import RclibError
from rclib.util.storage import atomic, digest, locked

COLUMNS = ("filename", "category")
HASH = "text_hash"  # an optional column
DELIMITERS = {".csv": ",", ".tsv": "\t"}  # for a new file. Labels can be saved to these kinds only.
MODEL_MARK = "# Model-labelled"  # how a file of a model's labels begins

Rows = Mapping[tuple[str, str], str]  # (id, hash or "") -> category


def text_hash(question: Question) -> str:
    """It begins with a letter, so that no spreadsheet takes it for a number."""
    return "q" + digest(question.passage, question.question, question.answer)[:10]


def label_of(question: Question, rows: Rows) -> str | None:
    for hashed in (text_hash(question), ""):
        for id in (question.id, question.place):
            if (id, hashed) in rows:
                return rows[id, hashed]
    return None


def question_id(filename: str, ids: Container[str] = ()) -> str:
    """The id that a file name stands for: itself, or else it without folders and `.question`."""
    name = as_typed(filename)
    parts = re.split(r"[/\\]", re.sub(r"(?i)\.question$", "", name))
    endings = ["/".join(parts[i:]) for i in range(len(parts))]
    for id in (filename, name, *endings):
        if id in ids:
            return id
    last = parts[-1]
    return last.lower() if FILE_NAME.fullmatch(last.lower()) else last


def is_blank(path: Path) -> bool:
    """Whether a label file has yet to be started."""
    return not path.exists() or (path.is_file() and not path.read_bytes().strip())


def is_model_labelled(path: Path) -> bool:
    """Whether a label file says that a model chose its categories."""
    return path.is_file() and MODEL_MARK.encode() in path.read_bytes().partition(b"\n")[0]


def read_labels(path: Path, ids: Container[str] = ()) -> dict[str, str]:
    """Each question's category, by id."""
    return {id: category for (id, _), category in read_rows(path, ids).items()}


def read_rows(path: Path, ids: Container[str] = ()) -> Rows:
    """A row with an empty category has not been labelled yet, and is skipped."""
    labels: dict[tuple[str, str], str] = {}
    for place, row in read_table(path, COLUMNS):
        typed = cell(row, "category")
        if not typed:
            continue
        category = category_of(typed)
        if category is None:
            known = ", ".join(CATEGORIES)
            raise RclibError(f"{place}: unknown category {quoted(typed)}. Use 1 to 6, or: {known}.")
        id = question_id(cell(row, "filename"), ids)
        if not id:
            raise RclibError(f"{place}: the filename is missing.")
        earlier = labels.setdefault((id, cell(row, HASH)), category)
        if earlier != category:
            raise RclibError(
                f"{place}: {quoted(id)} is {category} here, but {earlier} above. Keep one of them."
            )
    return labels


def save_label(
    path: Path, id: str, category: str, ids: Container[str] = (), hashed: str = "", place: str = ""
) -> None:
    """Set one question's category in a CSV file, or clear it with "".

    A row that names the question by its `place` gets its id. Every other cell stays as it is.
    """
    if path.suffix.lower() not in DELIMITERS:
        raise RclibError(f"Labels are saved to a .csv or .tsv file, which {path} is not.")
    text = DELIMITERS[path.suffix.lower()].join(COLUMNS)
    path = path.resolve()
    with locked(path):
        if not is_blank(path):
            read_rows(path, ids)  # a file with a fault is never rewritten
            text = path.read_bytes().decode()
        delimiter, rows, header = _cells(text.removeprefix("\ufeff"))
        columns = [name.strip().lower() for name in rows[header]]
        if hashed and HASH not in columns:
            rows[header].append(HASH)
            columns.append(HASH)

        label = {"category": category, HASH: hashed}
        new_row = {"filename": as_text(id), **label}
        is_new = True
        for row in rows[header + 1 :]:
            cells = dict(zip(columns, map(str.strip, row), strict=False))
            named = question_id(cells.get("filename", ""), ids or {id})
            is_same_text = cells.get(HASH, "") in ("", hashed)
            if named and named in (id, place) and is_same_text:
                is_new = False
                _fill(row, columns, label if named == id else new_row)
        if is_new and category:
            rows.append([])
            _fill(rows[-1], columns, new_row)

        encoding = "utf-8-sig" if text.startswith("\ufeff") else "utf-8"
        line_end = "\r\n" if "\r" in text else "\n"
        with atomic(path) as scratch, scratch.open("w", encoding=encoding, newline="") as file:
            csv.writer(file, delimiter=delimiter, lineterminator=line_end).writerows(rows)
            if path.exists():
                shutil.copymode(path, scratch)


def _cells(text: str) -> tuple[str, list[list[str]], int]:
    """The delimiter, every row as it stands, and which row is the header."""
    for delimiter in ",;\t":
        stream = io.StringIO(text, newline="")
        rows = list(csv.reader(stream, delimiter=delimiter, skipinitialspace=True))
        for header, row in enumerate(rows):
            if {name.strip().lower() for name in row} >= set(COLUMNS):
                return delimiter, rows, header
    raise RclibError("A label file needs a header with the columns filename and category.")


def _fill(row: list[str], columns: list[str], values: Mapping[str, str]) -> None:
    row += [""] * (len(columns) - len(row))
    for name, value in values.items():
        if name in columns:
            row[columns.index(name)] = value
