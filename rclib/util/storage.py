"""Writing files so that a crash, a full disk or a second process never leaves half of one, and damage is noticed.

`stored` writes a file and its checksum, which goes in a hidden `.NAME.crc` beside it, and `opened` checks the file.
A file with no checksum is accepted if it can be read.
"""

import ast
import hashlib
import json
import os
import re
import shutil
import sys
import uuid
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rclib.util.errors import RclibError

NOT_SOURCE = re.compile(r"(^|/)(\.|__pycache__/)|~$")


class Damaged(RclibError):
    """A stored file is not what was written."""


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden, unused name in the folder of `path`. Whatever has that name after the block is deleted."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield scratch
    finally:
        remove(scratch)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A temporary name, for a file or a folder, that becomes `path` if the block succeeds."""
    with scratch_beside(path) as scratch:
        yield scratch
        for file in filter(Path.is_file, [scratch, *scratch.rglob("*")]):
            with file.open("rb+") as written:
                os.fsync(written.fileno())
        scratch.replace(path)


@contextmanager
def stored(path: Path) -> Iterator[Path]:
    """`atomic`, with a checksum. A kill may leave the file with no checksum, but never with a wrong one."""
    with atomic(path) as scratch:
        yield scratch
        _checksum_file(path).unlink(missing_ok=True)
    add_checksum(path)


@contextmanager
def opened(path: Path, remedy: str = "Delete it, and run this again.") -> Iterator[Path]:
    """Check a stored file, for the block to read. A wrong checksum, or an error in the reading, raises `Damaged`."""
    try:
        if not is_intact(path):
            raise Damaged(f"{path} is damaged: its checksum is wrong. {remedy}")
        yield path
    except FileNotFoundError as error:
        raise Damaged(f"{path} is missing. {remedy}") from error
    except (RclibError, PermissionError, MemoryError):
        raise
    except Exception as error:  # each format's library has errors of its own
        raise Damaged(f"{path} is damaged: it cannot be read. {remedy}") from error


def is_intact(path: Path) -> bool:
    """Whether a file matches its checksum, or has none."""
    expected = _stored_checksum(path)
    # If the stored checksum changes meanwhile, another process is replacing the file.
    return not expected or _checksum(path) in expected.split() or _stored_checksum(path) != expected


def has_checksum(path: Path) -> bool:
    return bool(_stored_checksum(path))


def add_checksum(path: Path) -> None:
    write_text(_checksum_file(path), _checksum(path))


def _checksum_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.crc")


def _stored_checksum(path: Path) -> str:
    with suppress(FileNotFoundError, NotADirectoryError):
        return _checksum_file(path).read_text(encoding="latin-1")
    return ""


def _checksum(path: Path) -> str:
    """CRC-32 and the size: it is for accidents, and quick enough to check a whole corpus each time that it opens."""
    total = 0
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            total = zlib.crc32(block, total)
        return f"{total:08x}-{file.tell()}"


def remove(path: Path) -> None:
    """Delete a file with its checksum, or a folder, if it is there."""
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
        _checksum_file(path).unlink(missing_ok=True)


def is_writable(folder: Path) -> bool:
    """Whether files could be made in a folder, which need not exist yet."""
    nearest = next(place for place in (folder, *folder.absolute().parents) if place.exists())
    return nearest.is_dir() and os.access(nearest, os.W_OK)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold a lock on `path`, which is released if the process dies. A read-only folder needs none."""
    if not is_writable(path.parent):
        yield
        return
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    try:
        held = lock.acquire(timeout=2)
    except Timeout:
        print(f"Waiting for another process that is working on {path.name}", file=sys.stderr)
        held = lock.acquire()
    with held:
        yield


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
    """A JSON file with a `format` number. A later format is refused before the checksum is, as that may differ too."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        if (found := json.loads(path.read_bytes())["format"]) > version:
            raise RclibError(
                f"{path} has format {found}, and this rclib reads up to {version}. Upgrade it."
            )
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
    if isinstance(
        node, ast.JoinedStr
    ):  # Python 3.12 puts empty strings among the parts of an f-string
        return [
            "JoinedStr",
            [_syntax(part) for part in node.values if getattr(part, "value", None) != ""],
        ]
    if isinstance(node, ast.AST):
        return [
            type(node).__name__,
            {name: tree for name, field in ast.iter_fields(node) if (tree := _syntax(field))},
        ]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def stamp(path: Path) -> str:
    """A hash that changes when a file, or any file in a folder, does. It reads no content, so it is quick."""
    walk = os.walk(path.resolve(), followlinks=True)
    files = [
        f"{parent}/{name}"
        for parent, _, names in walk
        for name in names
        if not name.startswith(".")
    ]
    total = hashlib.sha256(os.fsencode(path.resolve()))
    for file in [str(path)] if path.is_file() else sorted(files):
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files takes seconds)
        total.update(
            os.fsencode(f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
        )
    return total.hexdigest()[:16]
