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
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any

from rclib.data.questions import Fault
from rclib.errors import RclibError

TAR_SUFFIXES = (".tgz", ".tar.gz", ".tar", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ARCHIVE_SUFFIXES = (*TAR_SUFFIXES, ".zip")
READ_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)

_DECOMPRESSORS = {".gz": gzip, ".bz2": bz2, ".xz": lzma}
_HIDDEN = re.compile(r"(^|/)(\.[^/]|~\$|__MACOSX)")  # what editors and operating systems leave beside a user's files


@dataclass(frozen=True, slots=True)
class Member:
    """One file. Its stream is open until the next member is asked for. `a.csv.gz` is `a.csv`, decompressed."""

    path: PurePosixPath  # with the folders above it, which may name its split
    label: str  # how messages name it
    stream: io.BufferedReader
    on_disk: bool = False  # a file of its own, so seeking is cheap
    source: str = ""  # the name of the folder or the archive that was asked for, without an archive's suffix

    @property
    def name(self) -> str:
        """Its path within the source."""
        return str(self.path).removeprefix(f"{self.source}/")

    def start(self) -> bytes:
        """Its first 64 KB, which stay unread."""
        try:
            return self.stream.peek()
        except READ_ERRORS as error:
            raise SourceError(self.label, why_unreadable(error)) from error


class SourceError(RclibError):
    """A file or an archive that cannot be read to its end."""

    def __init__(self, file: object, cause: str, line: int | None = None) -> None:
        super().__init__(file, cause, line)
        self.fault = Fault(str(file), line, cause, fatal=True)

    def __str__(self) -> str:
        return str(self.fault)


def members(path: Path) -> Iterator[Member]:
    """Every file at `path`, which is a folder, an archive or a file. Hidden files are left out."""
    source = path.resolve().name if path.name in ("", "..") else path.name
    source = next((source[: -len(end)] for end in ARCHIVE_SUFFIXES if source.lower().endswith(end)), source)
    try:
        for name, label, stream in _files(path, source):
            inner, on_disk = PurePosixPath(name), isinstance(stream, io.FileIO)
            if (module := _DECOMPRESSORS.get(inner.suffix.lower())) and not name.lower().endswith(TAR_SUFFIXES):
                inner, stream, on_disk = inner.with_suffix(""), module.open(stream), False
            with io.BufferedReader(stream, 1 << 16) as buffered:
                yield Member(inner, label, buffered, on_disk, source)
    except (*READ_ERRORS, RuntimeError) as error:  # zipfile's RuntimeError is for an encrypted file
        raise SourceError(getattr(error, "filename", None) or path, why_unreadable(error)) from error


def is_single(path: Path) -> bool:
    """Whether a source is one file, which was named on purpose."""
    return not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES)


def why_unreadable(error: Exception) -> str:
    """One of READ_ERRORS, in a user's terms."""
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror})."
    detail = str(error).partition("\n")[0].rstrip(":")
    return f"is truncated, damaged or not in the format that its name says ({detail}). Fetch it again."


def is_web_page(path: Path) -> bool:
    if not path.is_file():  # looking into a pipe would use it up
        return False
    with path.open("rb") as file:
        return bool(re.match(rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype html|html|head|body)", file.read(1024)))


def _files(path: Path, source: str) -> Iterator[tuple[str, str, Any]]:
    """The name, label and stream of each file."""
    if not path.exists():
        raise SourceError(path, "does not exist.")
    if is_web_page(path):
        raise SourceError(
            path,
            "is an HTML page, not the data (a download site sends one when a file is over its quota or needs a "
            "sign-in). Delete it and fetch the file again, in a browser if need be.",
        )
    if path.is_dir() or is_single(path):
        for name, file in _walk(path, source, set()) if path.is_dir() else [(path.name, path)]:
            with io.FileIO(file) as stream:
                yield name, str(file), stream
    else:
        for name, stream in _zip(path) if path.suffix.lower() == ".zip" else _tar(path):
            if not _HIDDEN.search(name):
                yield name, f"{path}:{name}", stream


def _walk(folder: Path, name: str, visited: set[Path]) -> Iterator[tuple[str, Path]]:
    """A folder's files in alphabetical order, then those of its subfolders. A link is followed once."""
    if folder.resolve() in visited:
        return
    visited.add(folder.resolve())
    for is_folder, child in sorted((entry.is_dir(), entry.name) for entry in os.scandir(folder)):
        if not _HIDDEN.match(child):
            inner, path = f"{name}/{child}", folder / child
            yield from _walk(path, inner, visited) if is_folder else [(inner, path)]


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
        # tarfile takes a missing or garbled header for the end, and stops short of gzip's checksum.
        if archive.fileobj.tell() != archive.offset + tarfile.BLOCKSIZE:
            raise tarfile.ReadError("the end marker is missing")
        while padding := archive.fileobj.read(1 << 16):
            if padding.strip(b"\0"):
                raise tarfile.ReadError("a file header is garbled")
