"""The files inside a folder, a .tgz or a .zip, streamed and never unpacked."""

import gzip
import os
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from rclib.errors import RclibError

TAR_SUFFIXES = (".tgz", ".tar.gz", ".tar")


@dataclass(frozen=True, slots=True)
class Member:
    """One file. Its stream is open until the next member is asked for."""

    path: PurePosixPath  # with the folders above it that may name its split
    label: str  # how messages name it
    stream: IO[bytes]


def members(path: Path) -> Iterator[Member]:
    """Every visible file at `path`, which is a folder, an archive or a file."""
    if not path.exists():
        raise RclibError(f"{path} does not exist.")
    name = path.name.lower()
    try:
        if path.is_dir():
            yield from _folder(path)
        elif name.endswith(TAR_SUFFIXES):
            yield from _tar(path)
        elif name.endswith(".zip"):
            yield from _zip(path)
        else:
            with path.open("rb") as stream:
                yield Member(PurePosixPath(path.name), str(path), stream)
    except (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise RclibError(f"{path} is truncated or is not an archive ({error}). Fetch it again.") from error


def _hidden(path: PurePosixPath) -> bool:
    return any(part.startswith(".") or part == "__MACOSX" for part in path.parts)


def _folder(path: Path) -> Iterator[Member]:
    for parent, folders, names in os.walk(path, followlinks=True):
        folders.sort()
        inner = PurePosixPath(Path(parent).relative_to(path).as_posix())
        for name in sorted(names):
            if not _hidden(inner / name):
                with Path(parent, name).open("rb") as stream:
                    yield Member(path.name / inner / name, f"{parent}/{name}", stream)


def _tar(path: Path) -> Iterator[Member]:
    with tarfile.open(path, "r:*") as archive:
        while info := archive.next():
            archive.members.clear()  # type: ignore[attr-defined]  # tarfile would keep a million headers
            inner = PurePosixPath(info.name)
            if info.isfile() and not _hidden(inner) and (stream := archive.extractfile(info)):
                yield Member(inner, f"{path}:{inner}", stream)


def _zip(path: Path) -> Iterator[Member]:
    with zipfile.ZipFile(path) as archive:
        for info in archive.infolist():
            inner = PurePosixPath(info.filename)
            if not info.is_dir() and not _hidden(inner):
                with archive.open(info) as stream:
                    yield Member(inner, f"{path}:{inner}", stream)
