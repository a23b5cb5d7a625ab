"""Hashes of large files, cached until the file changes."""

from pathlib import Path

from rclib.ingest.cache import remembered
from rclib.storage import file_digest, stamp


def content_digest(path: Path) -> str:
    return remembered("digests", stamp(path), lambda: file_digest(path)[:16])
