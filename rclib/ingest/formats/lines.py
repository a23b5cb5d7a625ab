"""Bytes to numbered lines of text."""

import io
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from rclib.data.questions import MAX_LINE_CHARACTERS, Fault
from rclib.errors import RclibError
from rclib.ingest.sources.archives import READ_ERRORS, Member, members, why_unreadable

# Reading goes on after a line that is too long, unless its end is this many times the limit away.
_OVERRUN = 20
MAX_BLANK_LINES = 2_000_000  # in a row; a spreadsheet has half as many rows
# How gzip, bzip2, xz, Zstandard and zip files start, once decoded.
_PACKED = ("\x1f\udc8b", "BZh91AY&SY", "\udcfd7zXZ", "(\udcb5/\udcfd", "PK\x03\x04")
_MISNAMED = "is compressed, not text. Unpack it or, if it is a .gz, .bz2, .xz or .zip, end its name with that."
_UTF16 = "not UTF-8 text (it holds zero bytes, as UTF-16 does). Save it as UTF-8."
_ZEROED = "holds zero bytes, as a file does that is damaged or cut short. Fetch it again, or mend that line."

Line = tuple[int, str]


@dataclass(frozen=True, slots=True)
class BadLine(Fault):
    """A line that is not UTF-8. What can be made out of it lets a reader keep its place in the file."""

    text: str = ""


def lines(member: Member) -> Iterator[Line | Fault]:
    """Every line, blank ones too, counted from 1 and without trailing space. A bad line is a Fault in its place."""
    try:
        with io.TextIOWrapper(member.stream, encoding="utf-8-sig", errors="surrogateescape") as text:
            yield from _numbered(text, member.label)
    except READ_ERRORS as error:
        yield Fault(member.label, None, why_unreadable(error), fatal=True)


def text_of(item: Line | Fault) -> str:
    """A line's text, or what can be made out of a bad one."""
    if isinstance(item, Fault):
        return item.text if isinstance(item, BadLine) else ""
    return item[1]


def _numbered(text: io.TextIOWrapper, label: str) -> Iterator[Line | Fault]:
    number = blank = 0
    while line := text.readline(MAX_LINE_CHARACTERS + 1):
        number, blank = number + 1, blank + 1 if line.isspace() else 0
        if number == 1 and line.startswith(_PACKED):
            yield Fault(label, None, _MISNAMED, fatal=True)
            return
        if blank > MAX_BLANK_LINES:
            yield Fault(label, number, f"over the limit of {MAX_BLANK_LINES:,} blank lines in a row.", fatal=True)
            return
        if "\0" in line:
            yield Fault(label, number, _UTF16 if number == 1 else _ZEROED, fatal=True)
            return
        if len(line) > MAX_LINE_CHARACTERS and not line.endswith("\n"):
            endless = not _skip_line(text)
            yield Fault(label, number, f"the line is over the limit of {MAX_LINE_CHARACTERS:,} characters.", endless)
            if endless:
                return
        elif line.isascii() or (byte := _stray_byte(line)) is None:
            yield number, line.rstrip()
        else:
            yield BadLine(label, number, f"not UTF-8 (byte 0x{byte:02x}). Save the file as UTF-8.", text=line.rstrip())


def _skip_line(text: io.TextIOWrapper) -> bool:
    """Move to the next line, and say whether it was within reach."""
    for _ in range(_OVERRUN):
        piece = text.readline(MAX_LINE_CHARACTERS)
        if not piece or piece.endswith("\n"):
            return True
    return False


def _stray_byte(line: str) -> int | None:
    """The first byte that the decoder had to escape."""
    try:
        line.encode()
    except UnicodeEncodeError as error:
        return ord(line[error.start]) - 0xDC00
    return None


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """Each line at `path`, after its place (`ids.txt, line 3`). The first fault raises an error."""
    for member in members(path):
        for item in lines(member):
            if isinstance(item, Fault):
                raise RclibError(str(item))
            yield f"{member.label}, line {item[0]}", item[1]
