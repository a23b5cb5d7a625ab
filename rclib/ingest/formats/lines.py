"""The numbered lines of a text file."""

import io
from collections.abc import Iterator
from pathlib import Path

from rclib.data.questions import MAX_LINE_CHARACTERS
from rclib.ingest.sources.archives import Member, SourceError, members, read_errors


def lines(member: Member) -> Iterator[tuple[int, str]]:
    """Every line, counted from 1 and without trailing space. Text must be UTF-8."""
    number = 0
    with (
        read_errors(member.label),
        io.TextIOWrapper(member.stream, "utf-8-sig", "surrogateescape") as text,
    ):
        while line := text.readline(MAX_LINE_CHARACTERS + 1):
            number += 1
            if not is_text(line):
                cause = "not UTF-8 text, or damaged or cut short. Save it as UTF-8."
                raise SourceError(member.label, cause, number)
            if len(line) > MAX_LINE_CHARACTERS and not line.endswith("\n"):
                cause = f"over the limit of {MAX_LINE_CHARACTERS:,} characters."
                raise SourceError(member.label, cause, number)
            yield number, line.rstrip()


def is_text(text: str) -> bool:
    """UTF-16 shows as zero bytes, and bytes that were not UTF-8 show as surrogates."""
    try:
        text.encode()
    except UnicodeEncodeError:
        return False
    return "\0" not in text


def read_lines(path: Path) -> Iterator[str]:
    """Every line of every file at `path`."""
    for member in members(path):
        for _, text in lines(member):
            yield text
