"""Writing files so that a crash, a full disk or a second process never leaves half of one."""

import hashlib
import json
import os
import shutil
import sys
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rclib.errors import RclibError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """A scratch name, for a file or a folder, that becomes `path` if the block succeeds and is removed if not."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:12]}.partial")
    try:
        yield scratch
        for file in scratch.rglob("*") if scratch.is_dir() else [scratch]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        scratch.replace(path)
    finally:
        remove(scratch)


def remove(path: Path) -> None:
    """Delete a file or a folder, if it is there."""
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Be the only process at work on `path`. The lock dies with its holder."""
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
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, default=str) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def read_manifest(path: Path, version: int) -> dict[str, Any]:
    """The JSON record of a store, refused if a later rclib wrote it."""
    manifest: dict[str, Any] = read_json(path)
    if manifest["format"] > version:
        raise RclibError(f"{path} has format {manifest['format']}, and this rclib reads up to {version}. Upgrade it.")
    return manifest


def digest(*values: Any) -> str:
    """A short, stable hash of JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    """The SHA-256 of a file."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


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
