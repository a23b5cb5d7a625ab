"""Storing files so that a crash, a full disk or a second process never leaves half of one, and damage is noticed.

`stored` writes a file with a checksum, in a hidden file beside it, and `opened` checks it. A file with no checksum, as
format 1 left them, is taken as it is, unless it cannot be read.
"""

import ast
import hashlib
import json
import os
import re
import shutil
import socket
import sys
import time
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rclib.errors import RclibError

SCRAP = re.compile(r"\.(?:(?P<host>[0-9a-f]{8})-(?P<process>[0-9]+)-)?.*\.partial")
HOST = f"{zlib.crc32(socket.gethostname().encode()):08x}"
DAY = 86_400
NOT_SOURCE = re.compile(r"(^|/)(\.|__pycache__/)|~$")


class Damaged(RclibError):
    """A stored file is not what was written."""


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch name, for a file or a folder, that becomes `path` if the block succeeds and is removed if not."""
    with scratch_beside(path) as scratch:
        yield scratch
        for file in scratch.rglob("*") if scratch.is_dir() else [scratch]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        scratch.replace(path)


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A free name for the length of the block. If this process is killed, the next to write here clears it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    _clear_once(path.parent)
    scratch = path.with_name(f".{HOST}-{os.getpid()}-{uuid.uuid4().hex[:8]}.partial")
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def stored(path: Path) -> Iterator[Path]:
    """`atomic`, for a file that is given a checksum. While it is replaced, the old content and the new both pass."""
    with atomic(path) as scratch:
        yield scratch
        new = _checksum(scratch)
        old = (_checksums(path) or [_checksum(path)]) if path.exists() else []
        write_text(_checksum_file(path), "\n".join([new, *old]))
    if old:
        write_text(_checksum_file(path), new)


@contextmanager
def opened(path: Path, remedy: str = "Delete it, and run this again.") -> Iterator[Path]:
    """Check a stored file, for the block to read. A wrong checksum, or an error in the reading, raises `Damaged`."""
    try:
        before = _checksums(path)
        found = _checksum(path) if before else ""
        if before and found not in before and found not in _checksums(path):  # a second look, in case of a writer
            raise Damaged(f"{path} is damaged: its checksum is wrong. {remedy}")
        yield path
    except FileNotFoundError as error:
        raise Damaged(f"{path} is missing. {remedy}") from error
    except (RclibError, PermissionError, MemoryError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise Damaged(f"{path} is damaged: it cannot be read. {remedy}") from error


def has_checksum(path: Path) -> bool:
    return bool(_checksums(path))


def is_intact(path: Path) -> bool:
    """Whether a file matches its checksum, or has none."""
    with suppress(Damaged), opened(path):
        return True
    return False


def seal(path: Path) -> None:
    """Give a checksum to a sound file that has none, where that can be done."""
    if not has_checksum(path) and is_writable(path.parent):
        write_text(_checksum_file(path), _checksum(path))


def _checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.crc")


def _checksums(path: Path) -> list[str]:
    try:
        return _checksum_file(path).read_text(encoding="latin-1").split()
    except (FileNotFoundError, NotADirectoryError):
        return []


def _checksum(path: Path) -> str:
    """CRC-32 and the size: it is for accidents, and quick enough to check a whole corpus each time that it opens."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
        return f"{total:08x}-{file.tell()}"


def clear_scraps(folder: Path) -> None:
    """Remove the scratch files that killed processes left anywhere under a folder."""
    _clear([*folder.rglob(".*.partial"), *folder.glob("sources/*.draft")])  # format 1 left drafts in the cache


@cache
def _clear_once(folder: Path) -> None:
    """The folder may be a user's, so only names that are surely ours."""
    _clear(list(folder.glob(f".{'[0-9a-f]' * 8}-[0-9]*-*.partial")))


def _clear(scraps: list[Path]) -> None:
    for scrap in scraps:
        with suppress(OSError):
            if _is_abandoned(scrap):
                remove(scrap)


def _is_abandoned(scrap: Path) -> bool:
    owner = SCRAP.fullmatch(scrap.name)
    if not owner or not owner["host"]:
        return True
    if owner["host"] != HOST:  # a node of a cluster, whose processes cannot be seen from here
        return time.time() - scrap.stat().st_mtime > DAY
    import psutil

    try:  # in a container, nothing may ever reap a killed process
        return psutil.Process(int(owner["process"])).status() == psutil.STATUS_ZOMBIE
    except psutil.Error as error:
        return isinstance(error, psutil.NoSuchProcess)


def remove(path: Path) -> None:
    """Delete a file with its checksum, or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
        _checksum_file(path).unlink(missing_ok=True)


def is_writable(folder: Path) -> bool:
    """Whether files could be made in a folder, which need not exist yet."""
    return os.access(next(place for place in (folder, *folder.absolute().parents) if place.exists()), os.W_OK)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only process at work on `path`. The lock dies with its holder, and a read-only folder needs none."""
    if not is_writable(path.parent):
        yield
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        lock.acquire(timeout=2)
    except Timeout:
        print(f"Waiting for another process that is working on {path.name}", file=sys.stderr)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


def write_text(path: Path, text: str) -> None:
    with atomic(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_json(path: Path, value: Any) -> None:
    with stored(path) as scratch:
        scratch.write_text(json_text(value), encoding="utf-8")


def json_text(value: Any) -> str:
    return json.dumps(value, indent=1, ensure_ascii=False, default=str) + "\n"


def read_json(path: Path, *remedy: str) -> Any:
    with opened(path, *remedy):
        return json.loads(path.read_text(encoding="utf-8"))


def read_manifest(path: Path, version: int, *remedy: str) -> dict[str, Any]:
    """The JSON record of a store, refused if a later rclib wrote it, which may have kept its checksum otherwise."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (found := json.loads(path.read_bytes())["format"]) > version:
            raise RclibError(f"{path} has format {found}, and this rclib reads up to {version}. Upgrade it.")
    return read_json(path, *remedy)


def digest(*values: Any) -> str:
    """A short, stable hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def source_hash(*paths: Path) -> str:
    """A hash of the code in some files and folders, which is the same wherever they lie and on every Python version.

    Comments, docstrings and layout do not count. Other files, such as word lists, count by their bytes. In a folder,
    the names of the files count too, and hidden files, editors' backups and `__pycache__` are left out.
    """
    hashes: list[Any] = []
    for path in paths:
        if not path.is_dir():
            hashes.append(_code_hash(path.read_bytes(), path.suffix))
            continue
        for file in sorted(path.rglob("*")):
            name = file.relative_to(path).as_posix()
            if file.is_file() and not NOT_SOURCE.search(name):
                hashes.append([name, _code_hash(file.read_bytes(), file.suffix)])
    return digest(hashes)


@cache
def _code_hash(content: bytes, suffix: str) -> str:
    if suffix == ".py":
        with suppress(SyntaxError):  # importing the file reports that
            return digest(_syntax(ast.parse(content)))
    return hashlib.sha256(content).hexdigest()


def _syntax(node: Any) -> Any:
    """A syntax tree as JSON, without docstrings. Empty fields are left out, as each Python version adds some."""
    if isinstance(node, list):
        return [_syntax(each) for each in node if not _is_docstring(each)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):  # Python 3.12 puts empty strings among the parts of an f-string
        return ["JoinedStr", [_syntax(part) for part in node.values if getattr(part, "value", None) != ""]]
    if isinstance(node, ast.AST):
        return [type(node).__name__, {name: tree for name, field in ast.iter_fields(node) if (tree := _syntax(field))}]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def stamp(path: Path) -> str:
    """A hash that changes when a file, or any file in a folder, does. It reads no content, so it is quick."""
    files = [str(path)] if path.is_file() else _files_under(path)
    total = hashlib.sha256(os.fsencode(path.resolve()))
    for file in sorted(files):
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files takes seconds)
        total.update(os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"))
    return total.hexdigest()[:16]


def _files_under(folder: Path) -> list[str]:
    walk = os.walk(folder.resolve(), followlinks=True)
    return [f"{parent}/{name}" for parent, _, names in walk for name in names if not name.startswith(".")]
