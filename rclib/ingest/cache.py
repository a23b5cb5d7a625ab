"""The cache of derived data: where it is, and small values that are kept there."""

from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from rclib import machine, storage

Value = TypeVar("Value")


def places(*parts: str) -> list[Path]:
    """A path in the cache, to write to; then, if the outputs are read-only, the same in the cache that they hold."""
    kept = machine.outputs_dir() / "cache"
    return [root.joinpath(*parts) for root in (machine.cache_dir(), *([] if storage.is_writable(kept) else [kept]))]


def code_hash(*names: str) -> str:
    """A hash of some of this package's files and folders, for the key of what they make."""
    return storage.source_hash(*(machine.PACKAGE / "ingest" / name for name in names))


def remembered(kind: str, key: str, make: Callable[[], Value]) -> Value:
    """A cached JSON value. It is made again if its file is missing or damaged."""
    files = places(kind, f"{key}.json")
    for file in filter(storage.has_checksum, files):
        with suppress(storage.Damaged):
            return storage.read_json(file)
    value = make()
    storage.write_json(files[0], value)
    return value
