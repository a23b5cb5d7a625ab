"""The numbered lines of a text file."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

from rclib.data.questions import MAX_LINE_CHARACTERS
from rclib.ingest.sources.archives import Member, SourceError, members, read_errors


def lines(member: Member) -> Iterator[tuple[int, str]]:
    """Every line, counted from 1 and without trailing space. A file that is not UTF-8 text raises a SourceError."""
    number = 0
    with (
        read_errors(member.label),
        io.TextIOWrapper(member.stream, "utf-8-sig", "surrogateescape") as text,
    ):
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            number += 1
            if not is_text(line):
                raise SourceError(
                    member.label,
                    "not UTF-8 text, or damaged or cut short. Save it as UTF-8.",
                    number,
                )
            if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                raise SourceError(
                    member.label, f"over the limit of {MAX_LINE_CHARACTERS:,} characters.", number
                )
            yield number, line.rstrip()


def is_text(text: str) -> bool:
    """Whether it has no zero bytes, as UTF-16 has, and no surrogates, which stand for bytes that were not UTF-8."""
    return "\0" not in text and (text.isascii() or not re.search("[\ud800-\udfff]", text))


def read_lines(path: Path) -> Iterator[str]:
    """Every line of every file at `path`."""
    return (text for member in members(path) for _, text in lines(member))
