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
_HIDDEN = re.compile(
    r"(^|/)(\.[^/]|~\$|__MACOSX)"
)  # what editors and operating systems leave beside a user's files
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
    """One file. Its stream is open until the next member is asked for. `a.csv.gz` is `a.csv`, decompressed."""

    path: PurePosixPath  # with the folders above it, which may name its split
    label: str  # how messages name it; for a file that is not in an archive, its path
    stream: io.BufferedReader
    source: str = (
        ""  # the name of the folder or the archive that was asked for, without an archive's suffix
    )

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
    """Every file at `path`, which is a folder, an archive or a file. Hidden files are left out."""
    if not path.exists():
        raise SourceError(path, "does not exist.")
    if is_web_page(path):
        raise SourceError(
            path, "is an HTML page, not the data. Delete it and fetch the file again, in a browser."
        )
    source = path.resolve().name if path.name in ("", "..") else path.name
    source = re.sub(f"(?i)({'|'.join(map(re.escape, ARCHIVE_SUFFIXES))})$", "", source)
    with read_errors(path):
        for name, label, stream in (
            _on_disk(path, source) if path.is_dir() or is_single(path) else _in_archive(path)
        ):
            inner = PurePosixPath(name)
            if (module := _DECOMPRESSORS.get(inner.suffix.lower())) and not name.lower().endswith(
                ARCHIVE_SUFFIXES
            ):
                inner, stream = inner.with_suffix(""), module.open(stream)
            with io.BufferedReader(stream, 1 << 16) as buffered:
                yield Member(inner, label, buffered, source)


def is_single(path: Path) -> bool:
    """Whether a source is one file, which was named on purpose."""
    return not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES)


def is_web_page(path: Path) -> bool:
    """A download site sends one when a file is over its quota or needs a sign-in."""
    if not path.is_file():  # looking into a pipe would use it up
        return False
    with path.open("rb") as file:
        return bool(
            re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", file.read(1024))
        )


def passed_over_notes(names: Sequence[str]) -> list[str]:
    """A note on the files that were not read. Short names come first, so a thousand stories do not hide one table."""
    shown = ", ".join(sorted(names, key=len)[:20])
    return [f"Files passed over ({len(names):,}): {shown}."] if names else []


def _on_disk(path: Path, name: str) -> Iterator[tuple[str, str, Any]]:
    """The name, label and stream of a file; or of a folder's files in alphabetical order, then its subfolders'."""
    if path.is_dir():
        for _, child in sorted((entry.is_dir(), entry.name) for entry in os.scandir(path)):
            if not _HIDDEN.match(child):
                yield from _on_disk(path / child, f"{name}/{child}")
    else:
        with io.FileIO(path) as stream:
            yield name, str(path), stream


def _in_archive(path: Path) -> Iterator[tuple[str, str, Any]]:
    for name, stream in _zip(path) if path.suffix.lower() == ".zip" else _tar(path):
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
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep a million headers
            if info.isfile():
                yield info.name, archive.extractfile(info)
        # tarfile takes a missing or garbled header for the end. A whole archive ends in blocks of zeros.
        if set(archive.fileobj.read(1 << 24)) != {0}:
            raise tarfile.ReadError("a file header is missing or garbled")
