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
_HEADER_WITHIN = 20  # lines: spreadsheets put titles above it

Record = tuple[
    int, dict[str, Any]
]  # a row, after the line that it starts on (in an array or Parquet, its number)


def records(
    member: Member, *forms: Sequence[str], optional: bool = False
) -> Iterator[Record | Fault]:
    """Each row, which has all the columns of one of the `forms`. Column names are in lower case.

    A first row that lacks a column raises a SourceError. An `optional` file that has none of them gives no rows.
    """
    suffix, wanted = member.path.suffix.lower(), set(chain(*forms))
    rows = (
        _parquet(member)
        if suffix == ".parquet"
        else _json(member)
        if "json" in suffix
        else _csv(member, wanted)
    )
    with read_errors(member.label):
        for i, item in enumerate(rows):
            if isinstance(item, Fault):
                yield item
                continue
            line, value = item
            row = (
                {_column(name): cell for name, cell in value.items()}
                if isinstance(value, dict)
                else {}
            )
            if any(row.keys() >= set(form) for form in forms):
                yield line, row
                continue
            missing = " or ".join(repr(name) for name in forms[0] if name not in row)
            cause = f"no column named {missing}. Needed: {', '.join(forms[0])}. Found: {repr(list(row))[:200]}."
            if i:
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
            yield f"{member.label}, line {item[0]}", item[1]


def _column(name: str) -> str:
    return name.strip().lower()


def _json(member: Member) -> Iterator[Record | Fault]:
    if re.match(
        rb"(\xef\xbb\xbf)?\s*(\[|\{\s*\n)", member.start()
    ):  # an array, or one object on several lines
        if len(data := member.stream.read(MAX_ARRAY_BYTES)) == MAX_ARRAY_BYTES:
            raise SourceError(
                member.label, f"over the limit of {MAX_ARRAY_BYTES:,} bytes. Save it as JSON Lines."
            )
        value = json.loads(data, strict=False)
        yield from enumerate(value if isinstance(value, list) else [value], 1)
        return
    for line, text in lines(member):
        try:
            if text:
                yield line, json.loads(text, strict=False)
        except ValueError as error:
            yield Fault(
                member.label, line, f"not valid JSON ({str(error).replace('line 1 ', '')})."
            )


def _csv(member: Member, wanted: set[str]) -> Iterator[Record | Fault]:
    csv.field_size_limit(MAX_LINE_CHARACTERS + 1)
    texts = (f"{text}\n" for _, text in lines(member))
    head = list(islice(texts, _HEADER_WITHIN))
    # The header is the first line that, cut at one of the delimiters, has the most of the wanted columns.
    headers = (
        (
            line,
            delimiter,
            list(
                map(_column, next(csv.reader([text], delimiter=delimiter, skipinitialspace=True)))
            ),
        )
        for line, text in enumerate(head or [""], 1)
        for delimiter in ",;\t"
    )
    above, delimiter, columns = max(headers, key=lambda header: len(wanted.intersection(header[2])))
    if twice := [name for name in wanted if columns.count(name) > 1]:
        raise SourceError(member.label, f"two columns are named '{twice[0]}'.", above)
    reader = csv.reader(
        chain(head[above:], texts), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    line = above + 1
    try:
        for row in reader:
            cells = list(map(str.strip, row))
            if any(cells[len(columns) :]) and wanted.intersection(columns):
                cause = f"more fields than the header's {len(columns)}. Quote any field that holds {delimiter!r}."
                yield Fault(member.label, line, cause)
            elif any(cells):
                yield (
                    line,
                    {
                        name: cell
                        for name, cell in zip_longest(columns, cells, fillvalue="")
                        if name
                    },
                )
            line = above + reader.line_num + 1
    except csv.Error as error:
        cause = f'a quote is not closed where its field ends ({error}). Inside a field, write a quote as "".'
        raise SourceError(member.label, cause, line) from error


def _parquet(member: Member) -> Iterator[Record]:
    import pyarrow.parquet as pq

    # Parquet is read from its end, and each seek back would unpack an archive again.
    batches = pq.ParquetFile(io.BytesIO(member.stream.read())).iter_batches(
        batch_size=512, use_threads=False
    )
    yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
