"""The files inside a folder, a tar archive or a .zip, streamed and never unpacked."""

import bz2
import gzip
import io
import lzma
import os
import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from rclib.data.questions import Fault
from rclib.util.errors import RclibError

ARCHIVE_SUFFIXES = (".tgz", ".tar.gz", ".tar", ".tar.bz2", ".tbz2", ".tar.xz", ".txz", ".zip")

_DECOMPRESSORS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_ARCHIVE_SUFFIX = re.compile(f"({'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})$", re.IGNORECASE)
# What editors and operating systems leave beside a user's files
_HIDDEN = re.compile(r"(^|/)(\.[^/]|~\$|__MACOSX)")
_WEB_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", re.IGNORECASE)
# Parquet and JSON raise ValueError; zipfile raises RuntimeError for an encrypted file.
_FORMAT_ERRORS = (
    tarfile.TarError,
    zipfile.BadZipFile,
    zlib.error,
    lzma.LZMAError,
    EOFError,
    ValueError,
    RuntimeError,
)


class Member(NamedTuple):
    """One file, whose stream is open until the next is asked for.

    `a.csv.gz` is `a.csv`, decompressed.
    """

    path: PurePosixPath  # with the folders above it, which may name its split
    label: str  # how messages name it; for a file that is not in an archive, its path
    stream: io.BufferedReader
    source: str = ""  # the name of the folder or archive that was asked for, without its suffix

    @property
    def name(self) -> str:
        """Its path within the source."""
        return str(self.path).removeprefix(f"{self.source}/")

    def start(self) -> bytes:
        """Its first 64 KB, which stay unread."""
        with read_errors(self.label):
            return self.stream.peek()


class SourceError(RclibError):
    """A file or an archive that cannot be read to its end."""

    def __init__(self, file: object, cause: str, line: int | None = None) -> None:
        self.fault = Fault(str(file), line, cause, fatal=True)

    def __str__(self) -> str:
        return str(self.fault)


@contextmanager
def read_errors(file: object) -> Iterator[None]:
    """Turn the errors of reading a file into a SourceError."""
    try:
        yield
    except (OSError, *_FORMAT_ERRORS) as error:
        cause = f"is truncated, unreadable or not in the format that its name says ({error})."
        raise SourceError(file, cause) from error


def members(path: Path) -> Iterator[Member]:
    """Every file at `path`, which is a folder, an archive or a file. Hidden ones are left out."""
    if not path.exists():
        raise SourceError(path, "does not exist.")
    if is_web_page(path):
        raise SourceError(
            path, "is an HTML page, not the data. Delete it and fetch the file again, in a browser."
        )
    source = path.resolve().name if path.name in ("", "..") else path.name
    source = without_archive_suffix(source)
    is_archive = not path.is_dir() and not is_single(path)
    files = _in_archive(path) if is_archive else _on_disk(path, source)
    with read_errors(path):
        for name, label, stream in files:
            inner = PurePosixPath(name)
            decompressor = _DECOMPRESSORS.get(inner.suffix.lower())
            if decompressor and not name.lower().endswith(ARCHIVE_SUFFIXES):
                inner = inner.with_suffix("")
                stream = decompressor.open(stream)
            with io.BufferedReader(stream, 1 << 16) as buffered:
                yield Member(inner, label, buffered, source)


def without_archive_suffix(name: str) -> str:
    return _ARCHIVE_SUFFIX.sub("", name)


def is_single(path: Path) -> bool:
    """Whether a source is one file, which was named on purpose."""
    return not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES)


def is_web_page(path: Path) -> bool:
    """A download site sends one when a file is over its quota or needs a sign-in."""
    if not path.is_file():  # looking into a pipe would use it up
        return False
    with path.open("rb") as file:
        return _WEB_PAGE.match(file.read(1024)) is not None


def passed_over_notes(names: Sequence[str]) -> list[str]:
    """A note on the files that were not read."""
    if not names:
        return []
    shortest = sorted(names, key=len)[:20]  # so that a thousand stories do not hide one table
    return [f"Files passed over ({len(names):,}): {', '.join(shortest)}."]


def _on_disk(path: Path, name: str) -> Iterator[tuple[str, str, Any]]:
    """Each file's name, label and stream: a folder's in alphabetical order, then its folders'."""
    if path.is_dir():
        for _, child in sorted((entry.is_dir(), entry.name) for entry in os.scandir(path)):
            if not _HIDDEN.match(child):
                yield from _on_disk(path / child, f"{name}/{child}")
    else:
        with io.FileIO(path) as stream:
            yield name, str(path), stream


def _in_archive(path: Path) -> Iterator[tuple[str, str, Any]]:
    files = _zip(path) if path.suffix.lower() == ".zip" else _tar(path)
    for name, stream in files:
        if not _HIDDEN.search(name):
            yield name, f"{path}:{name}", stream


def _zip(path: Path) -> Iterator[tuple[str, Any]]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            if not info.is_dir():
                yield info.filename.replace("\\", "/"), archive.open(info)


def _tar(path: Path) -> Iterator[tuple[str, Any]]:
    with tarfile.open(path) as archive:
        while info := archive.next():
            # tarfile would keep a million headers.
            archive.members.clear()  # type: ignore[attr-defined]
            if info.isfile():
                yield info.name, archive.extractfile(info)
        # tarfile takes a missing or garbled header for the end. A whole archive ends in zeros.
        if set(archive.fileobj.read(1 << 24)) != {0}:
            raise tarfile.ReadError("a file header is missing or garbled")
