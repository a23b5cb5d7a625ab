"""Rows of JSON Lines, JSON arrays, CSV and Parquet files, as dictionaries."""

import csv
import io
import json
import re
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from rclib.data.questions import MAX_LINE_CHARACTERS, Fault
from rclib.errors import RclibError
from rclib.ingest.formats.lines import Line, lines, text_of
from rclib.ingest.sources.archives import READ_ERRORS, Member, SourceError, members, opening, why_unreadable

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_DELIMITERS = ",;\t"
_HEADER_WITHIN = 20  # lines: spreadsheets put titles above it
_ARRAY = re.compile(r'\s*(?:\{\s*(?:"version"\s*:[^,]*,\s*)?"data"\s*:\s*)?\[\s*')  # bare, or wrapped as SQuAD's is
_COMMA = re.compile(r"\s*,?\s*")
_AFTER_ARRAY = re.compile(r'\]\s*(?:(?:,\s*"version"\s*:[^,}]*)?\}\s*)?')

Record = tuple[int, dict[str, Any]]
Forms = Sequence[Sequence[str]]  # sets of columns, any of which will do; messages name the first


@dataclass(frozen=True, slots=True)
class MissingColumns(Fault):
    """A table of something else, or with a misspelt header."""

    found: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class _Cut(Fault):
    """A JSON file that is damaged, whatever it holds."""


def is_other_json(member: Member, first: Record | Fault) -> bool:
    """Whether a file's first record shows it to be something else, as most JSON files beside tables are."""
    return member.path.suffix.lower() == ".json" and isinstance(first, Fault) and not isinstance(first, _Cut)


def records(member: Member, required: Sequence[str], *others: Sequence[str]) -> Iterator[Record | Fault]:
    """Each row, with the line it starts on (in Parquet, its number). Column names are in lower case.

    A row has the `required` columns, or those of one of the `others`.
    """
    suffix, forms = member.path.suffix.lower(), (required, *others)
    if suffix == ".parquet":
        return _parquet(member, forms)
    if suffix in (".jsonl", ".ndjson", ".json"):
        return _json(member, forms)
    return _delimited(member, forms)


def _column(name: str) -> str:
    return " ".join(name.lower().split())


def _header_fault(member: Member, line: int | None, found: Sequence[str], forms: Forms) -> Fault | None:
    required = next((form for form in forms if all(name in found for name in form)), forms[0])
    if missing := [name for name in required if name not in found]:
        has = ", ".join(name[:30] for name in found[:12] if name) or "none"
        cause = f"no column named {' or '.join(map(repr, missing))}. Needed: {', '.join(required)}. Found: {has}."
        return MissingColumns(member.label, line, cause, fatal=True, found=tuple(found))
    if twice := [name for name in required if found.count(name) > 1]:
        return Fault(member.label, line, f"two columns are named '{twice[0]}'.", fatal=True)
    return None


def _json(member: Member, forms: Forms) -> Iterator[Record | Fault]:
    try:
        start, member = opening(member)
    except SourceError as error:
        yield _Cut(error.file, None, error.cause, fatal=True)
        return
    is_array = _ARRAY.match(start.decode("utf-8-sig", "replace"))
    for i, item in enumerate(_json_array(member) if is_array else _json_lines(member)):
        if isinstance(item, Fault):
            yield item
        elif not isinstance(item[1], dict):
            yield Fault(member.label, item[0], "not a JSON object.")
        else:
            row = {_column(name): cell for name, cell in item[1].items()}
            fault = _header_fault(member, item[0], list(row), forms)
            if fault and not i and row.keys().isdisjoint(forms[0]):
                yield fault
                return
            yield Fault(member.label, item[0], fault.cause) if fault else (item[0], row)


def _json_lines(member: Member) -> Iterator[tuple[int, Any] | Fault]:
    first = True
    for item in lines(member):
        if isinstance(item, Fault):
            yield item
            continue
        number, text = item
        text = text.lstrip("\ufeff \t")  # files joined end to end keep their byte-order marks
        if not text:
            continue
        if first and text == "{":
            yield Fault(member.label, number, "neither JSON Lines, with an object on each line, nor an array.", True)
            return
        first = False
        try:
            yield number, json.loads(text, strict=False)
        except (ValueError, RecursionError) as error:
            yield Fault(member.label, number, _not_json(error))


def _json_array(member: Member) -> Iterator[tuple[int, Any] | Fault]:
    """An item at a time, so that neither a long line nor a large file is held whole."""
    decoder, line = json.JSONDecoder(strict=False), 1
    try:
        with io.TextIOWrapper(member.stream, encoding="utf-8-sig") as stream:
            text, at, between = "", 0, _ARRAY
            while True:
                if len(text) - at < MAX_LINE_CHARACTERS and (more := stream.read(2 * MAX_LINE_CHARACTERS)):
                    text, at = text[at:] + more, 0
                start = gap.end() if (gap := between.match(text, at)) else at
                line += text.count("\n", at, start)
                if text.startswith("]", start):
                    if not _AFTER_ARRAY.fullmatch(text, start):
                        yield Fault(member.label, line, "there is more after the JSON array.", fatal=True)
                    return
                value, at = decoder.raw_decode(text, start)
                yield line, value
                line, between = line + text.count("\n", start, at), _COMMA
    except UnicodeDecodeError:
        yield Fault(member.label, None, "not UTF-8. Save the file as UTF-8.", fatal=True)
    except (ValueError, RecursionError):
        cause = f"the JSON array is cut short, or this item is not valid or over {MAX_LINE_CHARACTERS:,} characters."
        yield _Cut(member.label, line, cause, fatal=True)
    except READ_ERRORS as error:
        yield _Cut(member.label, None, why_unreadable(error), fatal=True)


def _not_json(error: Exception) -> str:
    if isinstance(error, json.JSONDecodeError):
        return f"not valid JSON ({error.msg}: column {error.colno})."
    return "the JSON is nested too deeply, or a number in it is too long."


def _delimited(member: Member, forms: Forms) -> Iterator[Record | Fault]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    source = lines(member)
    head = list(islice(source, _HEADER_WITHIN))
    number, delimiter, columns = _header(head, forms[0])
    if fault := _header_fault(member, number or None, columns, forms):
        yield next((item for item in head if isinstance(item, Fault) and (item.fatal or item.line == 1)), fault)
        return
    for item in _rows(chain(head[number:], source), delimiter, member.label, number):
        if isinstance(item, Fault):
            yield item
            continue
        line, cells = item
        if any(cell.strip() for cell in cells[len(columns) :]):
            cause = f"{len(cells)} fields under a header of {len(columns)}. Quote any field that holds {delimiter!r}."
            yield Fault(member.label, line, cause)
        elif any(cells := [cell.strip() for cell in cells]) and not _repeats(cells, columns):
            cells += [""] * (len(columns) - len(cells))
            yield line, {name: cell for name, cell in zip(columns, cells, strict=False) if name}


def _header(head: Iterable[Line | Fault], required: Sequence[str]) -> tuple[int, str, list[str]]:
    """The first line, with its delimiter and cells, to name the most of the required columns."""
    choices = [
        (item[0], delimiter, [_column(cell) for cell in next(csv.reader([item[1]], **_dialect(delimiter)))])
        for item in head
        if not isinstance(item, Fault) and item[1].strip(_DELIMITERS)
        for delimiter in sorted(_DELIMITERS, key=item[1].count, reverse=True)
    ]
    return max(choices, key=lambda choice: len(set(required) & set(choice[2])), default=(0, ",", []))


def _repeats(cells: list[str], columns: list[str]) -> bool:
    """Whether a row is the header again, as in files joined end to end."""
    return all(_column(cell[:100].lstrip("\ufeff")) == name for cell, name in zip_longest(cells, columns, fillvalue=""))


def _dialect(delimiter: str) -> dict[str, Any]:
    return {"delimiter": delimiter, "skipinitialspace": True}


def _rows(
    source: Iterable[Line | Fault], delimiter: str, label: str, above: int
) -> Iterator[tuple[int, list[str]] | Fault]:
    """Rows of cells, from the lines after the first `above`. A row with a bad line gives that line's Fault."""
    faults: list[Fault] = []
    taken: list[str] = []

    def feed() -> Iterator[str]:
        for item in source:
            if isinstance(item, Fault):
                faults.append(item)
            taken.append(text_of(item))
            yield taken[-1] + "\n"
        taken.append("")
        yield "\n"  # a row of its own, unless a quote is still open

    reader = csv.reader(feed(), **_dialect(delimiter))
    while True:
        line = above + reader.line_num + 1
        taken.clear()
        try:
            cells = next(reader, None)
        except csv.Error:
            cause = f"a field is over the limit of {MAX_LINE_CHARACTERS:,} characters, or its quote is never closed."
            yield Fault(label, line, cause, fatal=True)
            return
        if cells is None:
            return
        if faults:
            yield from faults
            faults.clear()
        elif len(taken) > 1 and not _well_quoted(taken, delimiter):
            yield Fault(
                label, line, 'a quote is not closed where its field ends. Inside a field, write it as "".', True
            )
        else:
            yield line, cells


def _well_quoted(row: list[str], delimiter: str) -> bool:
    """Whether several lines are one row by design, and not because a stray quote swallowed its neighbours."""
    try:
        list(csv.reader(row, strict=True, **_dialect(delimiter)))
    except csv.Error:
        return False
    return True


def _parquet(member: Member, forms: Forms) -> Iterator[Record | Fault]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    with tempfile.TemporaryFile() as copy:
        try:
            stream = member.stream
            if not member.on_disk:  # Parquet is read from its end, and each seek back would unpack the archive again
                shutil.copyfileobj(stream, copy)
                stream = copy
        except READ_ERRORS as error:
            yield Fault(member.label, None, why_unreadable(error), fatal=True)
            return
        try:
            table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
            columns = [_column(name) for name in table.schema_arrow.names]
            if fault := _header_fault(member, None, columns, forms):
                yield fault
                return
            batches = table.iter_batches(batch_size=512, use_threads=False)
            rows = (
                row for batch in batches for row in zip(*(cells.to_pylist() for cells in batch.columns), strict=True)
            )
            for number, row in enumerate(rows, 1):
                if any(cell is not None for cell in row):
                    yield number, dict(zip(columns, row, strict=True))
        except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
            yield Fault(member.label, None, f"is truncated or is not Parquet ({error})", fatal=True)


def read_table(path: Path, required: Sequence[str], *others: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each row at `path`, after its place (`labels.csv, line 3`). The first fault raises an error."""
    for member in members(path):
        for item in records(member, required, *others):
            if isinstance(item, Fault):
                raise RclibError(str(item))
            yield f"{member.label}, line {item[0]}", item[1]
