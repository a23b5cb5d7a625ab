"""Digests of large files, remembered until the file changes."""

from pathlib import Path

from rclib import machine
from rclib.storage import file_digest, read_json, stamp, write_json


def content_digest(path: Path) -> str:
    note = machine.cache_dir() / "digests" / f"{stamp(path)}.json"
    if not note.exists():
        write_json(note, file_digest(path)[:16])
    return str(read_json(note))
