"""The files inside a folder, a tar archive or a .zip, streamed and never unpacked."""

import bz2
import gzip
import io
import lzma
import os
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import IO, Any, NoReturn

from rclib.errors import RclibError

TAR_SUFFIXES = (".tgz", ".tar.gz", ".tar", ".tar.bz2", ".tbz2", ".tar.xz", ".txz")
ARCHIVE_SUFFIXES = (*TAR_SUFFIXES, ".zip")
COMPRESSED: dict[str, Callable[[IO[bytes]], Any]] = {".gz": gzip.open, ".bz2": bz2.open, ".xz": lzma.open}
READ_ERRORS = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, OSError)


@dataclass(frozen=True, slots=True)
class Member:
    """One file. Its stream is open until the next member is asked for. `a.csv.gz` is `a.csv`, decompressed."""

    path: PurePosixPath  # with the folders above it that may name its split
    label: str  # how messages name it
    stream: IO[bytes]
    on_disk: bool = False  # a file of its own, so seeking is cheap
    source: str = ""  # the name of the folder or the archive that was asked for, without an archive's suffix
    compression: str = ""  # the suffix that `path` has lost

    @property
    def name(self) -> str:
        """Its place within the source."""
        parts = self.path.parts
        return "/".join(parts[1:] if len(parts) > 1 and parts[0] == self.source else parts) + self.compression


_File = tuple[PurePosixPath, str, IO[bytes], bool]  # a member's first four fields


class SourceError(RclibError):
    """A file or an archive that cannot be read to its end."""

    def __init__(self, file: str, cause: str) -> None:
        super().__init__(file, cause)
        self.file, self.cause = file, cause

    def __str__(self) -> str:
        return f"{self.file}: {self.cause}"


def members(path: Path) -> Iterator[Member]:
    """Every visible file at `path`, which is a folder, an archive or a file."""
    source = _top(path)
    if not path.is_dir():
        source = next((source[: -len(end)] for end in ARCHIVE_SUFFIXES if source.lower().endswith(end)), source)
    for inner, label, stream, on_disk in _files(path):
        member, suffix = Member(inner, label, stream, on_disk, source), inner.suffix
        if suffix.lower() in COMPRESSED and not inner.name.lower().endswith(TAR_SUFFIXES):
            stream = COMPRESSED[suffix.lower()](stream)
            member = replace(member, path=inner.with_suffix(""), stream=stream, on_disk=False, compression=suffix)
        yield member


def is_single(path: Path) -> bool:
    """Whether a source is one file, which was named on purpose."""
    return not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES)


def opening(member: Member) -> tuple[bytes, Member]:
    """A file's first bytes, and the file with them still unread."""
    stream = io.BufferedReader(member.stream, 1 << 16)  # type: ignore[type-var]
    try:
        return stream.peek(1 << 16), replace(member, stream=stream)
    except READ_ERRORS as error:
        raise SourceError(member.label, why_unreadable(error)) from error


def _files(path: Path) -> Iterator[_File]:
    name = path.name.lower()
    try:
        if not path.exists():
            raise SourceError(str(path), "does not exist.")
        if path.is_dir():
            yield from _folder(path)
        elif is_web_page(path):
            raise SourceError(
                str(path),
                "is an HTML page, not the data (a download site sends one when a file is over its quota or needs a "
                "sign-in). Delete it and fetch the file again, in a browser if need be.",
            )
        elif name.endswith(TAR_SUFFIXES):
            yield from _tar(path)
        elif name.endswith(".zip"):
            yield from _zip(path)
        else:
            with path.open("rb") as stream:
                yield PurePosixPath(path.name), str(path), stream, True
    except READ_ERRORS as error:
        raise SourceError(str(getattr(error, "filename", None) or path), why_unreadable(error)) from error


def why_unreadable(error: Exception) -> str:
    """One of READ_ERRORS, in a user's terms."""
    if isinstance(error, OSError) and error.strerror:
        return f"cannot be read ({error.strerror})."
    detail = str(error).partition("\n")[0].rstrip(":")
    return f"is truncated, damaged or not an archive ({detail}). Fetch it again."


def is_web_page(path: Path) -> bool:
    if not path.is_file():  # looking into a pipe would use it up
        return False
    with path.open("rb") as file:
        start = file.read(1024).removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    return start.startswith((b"<!doctype html", b"<html", b"<head", b"<body"))


def _hidden(name: str) -> bool:
    """What editors and operating systems leave beside a user's files."""
    return name.startswith((".", "~$", "__MACOSX"))


def _raise(error: OSError) -> NoReturn:
    raise error


def _top(path: Path) -> str:
    return path.resolve().name if path.name in ("", "..") else path.name


def _folder(path: Path) -> Iterator[_File]:
    top = _top(path)
    visited = set()
    for parent, folders, names in os.walk(path, followlinks=True, onerror=_raise):
        real = Path(parent).resolve()
        if real in visited:  # a link back to a folder already read
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not _hidden(name))
        inner = PurePosixPath(top, Path(parent).relative_to(path).as_posix())
        for name in sorted(names):
            if not _hidden(name):
                with Path(parent, name).open("rb") as stream:
                    yield inner / name, f"{parent}/{name}", stream, True


def _tar(path: Path) -> Iterator[_File]:
    with tarfile.open(path, "r:*") as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep a million headers
            inner = PurePosixPath(info.name)
            if info.isfile() and not any(map(_hidden, inner.parts)) and (stream := archive.extractfile(info)):
                # Line by line, a small file reads faster from memory than through tarfile's layers.
                yield inner, f"{path}:{inner}", io.BytesIO(stream.read()) if info.size < 1 << 16 else stream, False
        _check_end(archive)


def _check_end(archive: tarfile.TarFile) -> None:
    """tarfile takes a missing or garbled header for the end, and stops short of gzip's checksum."""
    stream = archive.fileobj
    if stream.tell() != archive.offset + tarfile.BLOCKSIZE:
        raise tarfile.ReadError("the end marker is missing")
    while padding := stream.read(1 << 16):
        if padding.strip(b"\0"):
            raise tarfile.ReadError("a file header is garbled")


def _zip(path: Path) -> Iterator[_File]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            inner = PurePosixPath(info.filename.replace("\\", "/"))
            if info.is_dir() or any(map(_hidden, inner.parts)):
                continue
            try:
                stream = archive.open(info)
            except RuntimeError as error:
                cause = "is encrypted, or compressed by an unusual method. Unpack it and give the folder."
                raise SourceError(str(path), cause) from error
            with stream:
                yield inner, f"{path}:{inner}", stream, False
