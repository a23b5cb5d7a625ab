"""The cache of derived data: the keys of what is kept there, and small values."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rclib.util import machine, storage

Value = TypeVar("Value")


def code_hash(*names: str) -> str:
    """A hash of some of this package's files and folders, for the key of what they make."""
    return storage.source_hash(*(machine.PACKAGE / "ingest" / name for name in names))


def content_digest(path: Path) -> str:
    """A hash of a large file, cached until the file changes."""
    return remembered("digests", storage.stamp(path), lambda: storage.file_digest(path)[:16])


def remembered(kind: str, key: str, make: Callable[[], Value]) -> Value:
    """A cached JSON value. It is made again if its file is missing or damaged."""
    file = machine.cache_dir() / kind / f"{key}.json"
    if storage.has_checksum(file):
        with suppress(storage.Damaged):
            return storage.read_json(file)
    value = make()
    storage.write_json(file, value)
    return value
