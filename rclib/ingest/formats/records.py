"""Rows of JSON Lines, JSON arrays, CSV and Parquet files, as dictionaries.

CSV and JSON are read with the standard library, as pandas cannot say which line a row was on.
"""

import csv
import io
import json
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice, zip_longest
from pathlib import Path
from typing import Any

from rclib.data.questions import MAX_LINE_CHARACTERS, Fault
from rclib.ingest.formats.lines import lines
from rclib.ingest.sources.archives import Member, SourceError, members, read_errors
from rclib.util.errors import RclibError

TABLE_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv", ".parquet")
MAX_ARRAY_BYTES = 200_000_000  # a JSON array is read whole
DELIMITERS = ",;\t"

_HEADER_WITHIN = 20  # lines: spreadsheets put titles above it
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # .xlsx, .ods and .numbers; and .xls
_WHOLE_JSON = rb"(\xef\xbb\xbf)?\s*(\[|\{\s*\n)"  # an array, or one object on several lines
_DECODER = json.JSONDecoder(strict=False)

Record = tuple[int, dict[str, Any]]  # a row's first line (in an array or Parquet, its number)


def records(
    member: Member, *forms: Sequence[str], optional: bool = False
) -> Iterator[Record | Fault]:
    """Each row, which has all the columns of one of the `forms`. Column names are in lower case.

    A first row that lacks a column raises a SourceError, unless the file is `optional` and has
    none of the columns. It then gives no rows.
    """
    column_sets = [set(form) for form in forms]
    wanted = set(chain(*forms))
    with read_errors(member.label):
        for i, item in enumerate(_values(member, wanted)):
            if isinstance(item, Fault):
                yield item
                continue
            line, value = item
            row = {}
            if isinstance(value, dict):
                row = {_column(name): cell for name, cell in value.items()}
            if any(row.keys() >= columns for columns in column_sets):
                yield line, row
                continue
            missing = " or ".join(repr(name) for name in forms[0] if name not in row)
            found = repr(list(row))[:200]
            cause = f"no column named {missing}. Needed: {', '.join(forms[0])}. Found: {found}."
            if i > 0:
                yield Fault(member.label, line, cause)
            elif optional and wanted.isdisjoint(row):
                return
            else:
                raise SourceError(member.label, cause)


def read_table(path: Path, *forms: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """The place and content of each row at `path`. The first fault raises an error."""
    for member in members(path):
        for item in records(member, *forms):
            if isinstance(item, Fault):
                raise RclibError(str(item))
            line, row = item
            yield f"{member.label}, line {line}", row


def has_header(start: bytes, *columns: str) -> bool:
    """Whether a text file begins as a table with these columns does."""
    for text in start.decode("utf-8-sig", "replace").splitlines()[:_HEADER_WITHIN]:
        names = {name.strip(' "') for name in re.split(f"[{DELIMITERS}]", text.lower())}
        is_prose = len(text) > 1000 or "@entity" in text or "XXXXX" in text or " , " in text
        if names.issuperset(columns) and not is_prose:
            return True
    return False


def _column(name: str) -> str:
    return name.strip().lower()


def _values(member: Member, wanted: set[str]) -> Iterator[Record | Fault]:
    suffix = member.path.suffix.lower()
    if member.start().startswith(_WORKBOOK_STARTS):
        raise SourceError(member.label, "is a spreadsheet or an archive, not text: save it as CSV.")
    if suffix == ".parquet":
        return _parquet(member)
    if "json" not in suffix:
        return _csv(member, wanted)
    if re.match(_WHOLE_JSON, member.start()):
        return _json_array(member)
    return _json_lines(member)


def _json_array(member: Member) -> Iterator[Record]:
    data = member.stream.read(MAX_ARRAY_BYTES)
    if len(data) == MAX_ARRAY_BYTES:
        cause = f"over the limit of {MAX_ARRAY_BYTES:,} bytes. Save it as JSON Lines."
        raise SourceError(member.label, cause)
    value = json.loads(data, strict=False)
    return enumerate(value if isinstance(value, list) else [value], 1)


def _json_lines(member: Member) -> Iterator[Record | Fault]:
    for line, text in lines(member):
        if not text:
            continue
        try:
            yield line, _DECODER.decode(text)
        except ValueError as error:
            cause = str(error).replace("line 1 ", "")
            yield Fault(member.label, line, f"not valid JSON ({cause}).")


def _csv(member: Member, wanted: set[str]) -> Iterator[Record | Fault]:
    csv.field_size_limit(MAX_LINE_CHARACTERS + 1)
    texts = (f"{text}\n" for _, text in lines(member))
    head = list(islice(texts, _HEADER_WITHIN))
    header_line, delimiter, columns = _header(head, wanted)
    for name in sorted(wanted):
        if columns.count(name) > 1:
            raise SourceError(member.label, f"two columns are named '{name}'.", header_line)

    body = chain(head[header_line:], texts)
    reader = csv.reader(body, delimiter=delimiter, skipinitialspace=True, strict=True)
    line = header_line + 1
    try:
        for row in reader:
            cells = [cell.strip() for cell in row]
            if any(cells[len(columns) :]) and wanted.intersection(columns):
                cause = (
                    f"more fields than the header's {len(columns)}. "
                    f"Quote any field that holds {delimiter!r}."
                )
                yield Fault(member.label, line, cause)
            elif any(cells):
                pairs = zip_longest(columns, cells, fillvalue="")
                yield line, {name: cell for name, cell in pairs if name}
            line = header_line + reader.line_num + 1
    except csv.Error as error:
        cause = (
            f"a quote is not closed where its field ends ({error}). "
            'Inside a field, write a quote as "".'
        )
        raise SourceError(member.label, cause, line) from error


def _header(head: list[str], wanted: set[str]) -> tuple[int, str, list[str]]:
    """The number, delimiter and columns of the first line that has the most wanted columns."""
    headers = []
    for line, text in enumerate(head or [""], 1):
        for delimiter in DELIMITERS:
            names = next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
            headers.append((line, delimiter, [_column(name) for name in names]))
    return max(headers, key=lambda header: len(wanted.intersection(header[2])))


def _parquet(member: Member) -> Iterator[Record]:
    import pyarrow.parquet as pq

    # Parquet is read from its end, and each seek back would unpack an archive again.
    file = pq.ParquetFile(io.BytesIO(member.stream.read()))
    batches = file.iter_batches(batch_size=512, use_threads=False)
    return enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1)
