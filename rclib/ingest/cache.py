"""Where derived data is looked for, and small values that are remembered there."""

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


def remembered(kind: str, key: str, make: Callable[[], Value]) -> Value:
    """A JSON value, worked out unless a file with a right checksum has it."""
    files = places(kind, f"{key}.json")
    for file in filter(storage.has_checksum, files):
        with suppress(storage.Damaged):
            return storage.read_json(file)
    value = make()
    storage.write_json(files[0], value)
    return value
