"""The numbered lines of a text file."""

import io
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeVar

from rclib.data.questions import MAX_LINE_CHARACTERS, Fault
from rclib.errors import RclibError
from rclib.ingest.sources.archives import READ_ERRORS, Member, SourceError, members, why_unreadable

MAX_BLANK_LINES = 2_000_000  # in a row; a spreadsheet has half as many rows
_LONGEST_READ = 20 * MAX_LINE_CHARACTERS  # reading goes on after a line that is too long, but not after one this long
_TOO_LONG = f"over the limit of {MAX_LINE_CHARACTERS:,} characters."
_NOT_TEXT = (
    "holds zero bytes, so it is not UTF-8 text. If it is UTF-16, save it as UTF-8. If it is compressed, end its name "
    "with .gz, .bz2, .xz or .zip. Otherwise it is damaged or cut short."
)

Line = tuple[int, str]
Item = TypeVar("Item")


def unchecked_lines(member: Member) -> Iterator[Line]:
    """Every line, counted from 1 and without trailing space. `text_fault` says whether one can be used."""
    number = last_filled = 0
    with io.TextIOWrapper(member.stream, encoding="utf-8-sig", errors="surrogateescape") as text:
        while line := text.readline(_LONGEST_READ):
            number += 1
            if not line.isspace():
                last_filled = number
            if number - last_filled > MAX_BLANK_LINES:
                raise SourceError(member.label, f"over the limit of {MAX_BLANK_LINES:,} blank lines in a row.", number)
            if "\0" in line or len(line) == _LONGEST_READ:
                raise SourceError(member.label, _NOT_TEXT if "\0" in line else _TOO_LONG, number)
            yield number, line.rstrip()


def text_fault(text: str) -> str | None:
    """What is wrong with a text that is too long, or that holds bytes that could not be decoded."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        return f"not UTF-8 (at character {error.start + 1:,}). Save the file as UTF-8."
    return _TOO_LONG if len(text) > MAX_LINE_CHARACTERS else None


def until_error(member: Member, items: Iterable[Item]) -> Iterator[Item | Fault]:
    """What is read from a file. An error that ends the reading comes last, as a fatal Fault."""
    try:
        yield from items
    except SourceError as error:
        yield error.fault
    except READ_ERRORS as error:
        yield Fault(member.label, None, why_unreadable(error), fatal=True)


def lines(member: Member) -> Iterator[Line | Fault]:
    """Every line, blank ones too, with a Fault in place of a bad one."""
    checked = (Fault(member.label, n, why) if (why := text_fault(t)) else (n, t) for n, t in unchecked_lines(member))
    return until_error(member, checked)


def located(member: Member, items: Iterable[tuple[int, Item] | Fault]) -> Iterator[tuple[str, Item]]:
    """Each line or row after its place, such as `ids.txt, line 3`. The first fault raises an error."""
    for item in items:
        if isinstance(item, Fault):
            raise RclibError(str(item))
        yield f"{member.label}, line {item[0]}", item[1]


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The place and text of each line at `path`. The first fault raises an error."""
    for member in members(path):
        yield from located(member, lines(member))
