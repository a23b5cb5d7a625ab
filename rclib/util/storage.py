"""Writing files so that a crash, a full disk or a second process never leaves half of one, and
hashing them so that a change is noticed.

`stored` writes a file and its checksum, which goes in a hidden `.NAME.crc` beside it, and `opened`
checks the file. A file with no checksum is accepted if it can be read.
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
from rclib.util.machine import PACKAGE

NOT_SOURCE = re.compile(r"^\.|^__pycache__/|~$")


class Damaged(RclibError):
    """A stored file is not what was written."""


@contextmanager
def scratch_beside(path: Path) -> Iterator[Path]:
    """A hidden, unused name beside `path`. Whatever has that name after the block is deleted."""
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
        for file in [scratch, *scratch.rglob("*")]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        scratch.replace(path)


@contextmanager
def stored(path: Path) -> Iterator[Path]:
    """`atomic`, with a checksum. A kill may leave the file with none, but never a wrong one."""
    with atomic(path) as scratch:
        yield scratch
        _checksum_file(path).unlink(missing_ok=True)
    add_checksum(path)


@contextmanager
def opened(path: Path, remedy: str = "Delete it, and run this again.") -> Iterator[Path]:
    """Check a stored file, for the block to read.

    A wrong checksum, or an error in the reading, raises `Damaged`.
    """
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
    if not expected or _checksum(path) in expected.split():
        return True
    # If the stored checksum has changed meanwhile, another process is replacing the file.
    return _stored_checksum(path) != expected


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
    """CRC-32 and the size. It is for accidents, and quick enough to check a corpus as it opens."""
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
    """Hold a lock on `path`, released if the process dies. A read-only folder needs none."""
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
    """A JSON file with a `format` number.

    A later format is refused before the checksum is tried, as that may differ too.
    """
    with suppress(OSError, ValueError, KeyError, TypeError):
        found = json.loads(path.read_bytes())["format"]
        if found > version:
            raise RclibError(
                f"{path} has format {found}, and this rclib reads up to {version}. Upgrade it."
            )
    return read_json(path, *remedy)


def digest(*values: Any) -> str:
    """A short, stable hash of JSON values."""
    text = json.dumps(values, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


_HASHING_CODE = file_digest(Path(__file__))  # an edit here may change every hash


def source_hash(*paths: Path) -> str:
    """A hash of the code in some files and folders, the same anywhere and on every Python version.

    Comments, docstrings and layout do not count. Other files, such as word lists, count by their
    bytes. In a folder, the names of the files count too, and hidden files, editors' backups and
    `__pycache__` are left out.
    """
    hashes: list[Any] = []
    for path in paths:
        if not path.is_dir():
            hashes.append(_remembered_code_hash(path))
        for file in _source_files(path):
            hashes.append([file.relative_to(path).as_posix(), _remembered_code_hash(file)])
    return digest(hashes)


def _source_files(folder: Path) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not NOT_SOURCE.search(f"{name}/")]
        files += [Path(parent, name) for name in names if not NOT_SOURCE.search(name)]
    return sorted(file for file in files if file.is_file())


def _remembered_code_hash(file: Path) -> str:
    """Parsing all of rclib is slow, so its own files' hashes are kept beside their bytecode."""
    content = file.read_bytes()
    if file.suffix != ".py" or not file.is_relative_to(PACKAGE):
        return _code_hash(content, file.suffix)

    note = file.parent / "__pycache__" / f"{file.stem}.hash.json"
    key = hashlib.sha256(content).hexdigest() + _HASHING_CODE
    with suppress(Damaged, OSError, KeyError):
        return read_json(note)[key]
    code_hash = _code_hash(content, file.suffix)
    with suppress(OSError):  # as where rclib is installed read-only
        write_json(note, {key: code_hash})
    return code_hash


@cache
def _code_hash(content: bytes, suffix: str) -> str:
    if suffix == ".py":
        with suppress(SyntaxError):  # importing the file reports that
            return digest(_syntax(ast.parse(content)))
    return hashlib.sha256(content).hexdigest()


def _syntax(node: Any) -> Any:
    """A syntax tree as JSON, without docstrings."""
    if isinstance(node, list):
        return [_syntax(each) for each in node if not _is_docstring(each)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        # Python 3.12 puts empty strings among the parts of an f-string.
        parts = [part for part in node.values if getattr(part, "value", None) != ""]
        return ["JoinedStr", [_syntax(part) for part in parts]]
    if isinstance(node, ast.AST):
        fields = {}
        for name, field in ast.iter_fields(node):
            tree = _syntax(field)
            if tree:  # each Python version adds some empty fields
                fields[name] = tree
        return [type(node).__name__, fields]
    return node


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def stamp(path: Path) -> str:
    """A hash that changes when a file, or any file in a folder, does. It reads no content."""
    files = [str(path)] if path.is_file() else []
    for parent, _, names in os.walk(path.resolve(), followlinks=True):
        files += [f"{parent}/{name}" for name in names if not name.startswith(".")]
    total = hashlib.sha256(os.fsencode(path.resolve()))
    for file in sorted(files):
        status = os.stat(file)  # noqa: PTH116 (a Path for each of a million files takes seconds)
        line = f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        total.update(os.fsencode(line))
    return total.hexdigest()[:16]
