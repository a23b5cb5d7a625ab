"""Rows of JSON Lines, JSON arrays, CSV and Parquet files, as dictionaries.

CSV and JSON are read with the standard library, as pandas cannot say which line a row was on.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice, tee
from pathlib import Path
from typing import Any

from rclib.data.questions import MAX_LINE_CHARACTERS, Fault
from rclib.ingest.formats.lines import lines, located, text_fault, unchecked_lines, until_error
from rclib.ingest.sources.archives import Member, SourceError, members

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
_HEADER_WITHIN = 20  # lines: spreadsheets put titles above it
_ARRAY_START = re.compile(r'\s*(?:\{\s*(?:"version"\s*:[^,]*,\s*)?"data"\s*:\s*)?\[\s*')  # bare, or wrapped as SQuAD's
_ARRAY_END = re.compile(r'\]\s*(?:(?:,\s*"version"\s*:[^,}]*)?\}\s*)?')
_COMMA = re.compile(r"\s*,?\s*")

Record = tuple[int, dict[str, Any]]  # a row, after the line that it starts on (in Parquet, its number)
Forms = Sequence[Sequence[str]]  # sets of columns, any of which will do; messages name the first


@dataclass(frozen=True, slots=True)
class MissingColumns(Fault):
    """A table of something else, or one with a misspelt header."""

    found: Sequence[str] = ()


def records(member: Member, *forms: Sequence[str]) -> Iterator[Record | Fault]:
    """Each row, which has all the columns of one of the `forms`. Column names are in lower case."""
    suffix = member.path.suffix.lower()
    read = _parquet if suffix == ".parquet" else _json if "json" in suffix else _csv
    return until_error(member, read(member, forms))


def read_table(path: Path, *forms: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The place and content of each row at `path`. The first fault raises an error."""
    for member in members(path):
        yield from located(member, records(member, *forms))


def is_other_json(member: Member, first: Record | Fault) -> bool:
    """Whether a .json file's first record shows that it is no table, as most .json files beside tables are not."""
    is_foreign = isinstance(first, MissingColumns) or (isinstance(first, Fault) and not first.fatal)
    return is_foreign and member.path.suffix.lower() == ".json"


def _column(name: str) -> str:
    return " ".join(name.lstrip("\ufeff").lower().split())  # files joined end to end keep their byte-order marks


def _header_fault(member: Member, line: int | None, found: list[str], forms: Forms) -> Fault | None:
    required = next(filter(set(found).issuperset, forms), forms[0])
    if missing := " or ".join(repr(name) for name in required if name not in found):
        cause = f"no column named {missing}. Needed: {', '.join(required)}. Found: {repr(found)[:200]}."
        return MissingColumns(member.label, line, cause, fatal=True, found=found)
    if twice := [name for name in required if found.count(name) > 1]:
        return Fault(member.label, line, f"two columns are named '{twice[0]}'.", fatal=True)
    return None


def _json(member: Member, forms: Forms) -> Iterator[Record | Fault]:
    start = member.start().decode("utf-8-sig", "replace")
    if not (is_array := _ARRAY_START.match(start)) and re.match(r"\s*\{\s*\n", start):
        yield MissingColumns(member.label, 1, "neither JSON Lines, with an object on each line, nor an array.", True)
        return
    for i, item in enumerate(_json_array(member) if is_array else _json_lines(member)):
        if isinstance(item, Fault):
            yield item
            continue
        line, value = item
        row = {_column(name): cell for name, cell in value.items()} if isinstance(value, dict) else {}
        fault = _header_fault(member, line, list(row), forms)
        if fault and i == 0 and row.keys().isdisjoint(forms[0]):
            yield fault
            return
        yield Fault(member.label, line, fault.cause) if fault else (line, row)


def _json_lines(member: Member) -> Iterator[tuple[int, Any] | Fault]:
    for item in lines(member):
        if isinstance(item, Fault):
            yield item
        elif text := item[1].lstrip("\ufeff"):
            try:
                yield item[0], json.loads(text, strict=False)
            except (ValueError, RecursionError) as error:
                yield Fault(member.label, item[0], f"not valid JSON ({str(error).replace('line 1 ', '')}).")


def _json_array(member: Member) -> Iterator[tuple[int, Any]]:
    """An item at a time, so that each has its line and a large file is never held whole."""
    decoder, stream = json.JSONDecoder(strict=False), io.TextIOWrapper(member.stream, encoding="utf-8-sig")
    text, end, line, separator = "", 0, 1, _ARRAY_START
    try:
        while True:
            if len(text) - end < MAX_LINE_CHARACTERS and (more := stream.read(2 * MAX_LINE_CHARACTERS)):
                text, end = text[end:] + more, 0
            start = gap.end() if (gap := separator.match(text, end)) else end
            if _ARRAY_END.fullmatch(text, start):
                return
            line += text.count("\n", end, start)
            value, end = decoder.raw_decode(text, start)
            yield line, value
            line, separator = line + text.count("\n", start, end), _COMMA
    except (ValueError, RecursionError) as error:
        cause = (
            "the JSON array is cut short or is followed by more text, or an item from here on is not valid JSON "
            f"in UTF-8 of at most {MAX_LINE_CHARACTERS:,} characters."
        )
        raise SourceError(member.label, cause, line) from error


def _csv(member: Member, forms: Forms) -> Iterator[Record | Fault]:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    texts = (f"{text}\n" for _, text in unchecked_lines(member))
    head = list(islice(texts, _HEADER_WITHIN))
    line, delimiter, columns = _csv_header(head, forms)
    if fault := _header_fault(member, line or None, columns, forms):
        yield fault
        return
    texts, copy = tee(chain(head[line:], texts, "\n"))  # the last line is a row of its own, unless a quote is open
    reader, above = csv.reader(texts, delimiter=delimiter, skipinitialspace=True), line
    try:
        for cells in reader:
            raw = list(islice(copy, above + reader.line_num - line))
            if len(raw) > 1:  # a stray quote may have swallowed the next rows
                list(csv.reader(raw, reader.dialect, strict=True))
            cells = [cell.strip() for cell in cells] + [""] * (len(columns) - len(cells))
            if cause := text_fault("".join(raw)):
                yield Fault(member.label, line + 1, cause)
            elif any(cells[len(columns) :]):
                cause = f"more fields than the header's {len(columns)}. Quote any field that holds {delimiter!r}."
                yield Fault(member.label, line + 1, cause)
            elif any(cells) and any(_column(cell) != name for cell, name in zip(cells, columns, strict=False)):
                yield line + 1, {name: cell for name, cell in zip(columns, cells, strict=False) if name}
            line += len(raw)
    except csv.Error as error:
        cause = f'a quote is not closed where its field ends ({error}). Inside a field, write a quote as "".'
        raise SourceError(member.label, cause, line + 1) from error


def _csv_header(head: list[str], forms: Forms) -> tuple[int, str, list[str]]:
    """The number, delimiter and cells of the first line that names the most of the required columns."""
    choices = [
        (line, mark, [*map(_column, next(csv.reader([text[:100_000]], delimiter=mark, skipinitialspace=True)))])
        for line, text in enumerate(head, 1)
        if text.strip(",;\t\n")
        for mark in sorted(",;\t", key=text.count, reverse=True)
    ]
    return max(choices, key=lambda choice: len(set(chain(*forms)) & set(choice[2])), default=(0, ",", []))


def _parquet(member: Member, forms: Forms) -> Iterator[Record | Fault]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    # Parquet is read from its end, and each seek back would unpack an archive again.
    stream = member.stream if member.on_disk else io.BytesIO(member.stream.read())
    try:
        table = pq.ParquetFile(stream, buffer_size=1 << 20, pre_buffer=False)
        if fault := _header_fault(member, None, list(map(_column, table.schema_arrow.names)), forms):
            yield fault
            return
        batches = table.iter_batches(batch_size=512, use_threads=False)
        for number, row in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
            if any(cell is not None for cell in row.values()):
                yield number, {_column(name): cell for name, cell in row.items()}
    except (pa.ArrowException, UnicodeDecodeError) as error:
        raise SourceError(member.label, f"is truncated or is not Parquet ({error})") from error
