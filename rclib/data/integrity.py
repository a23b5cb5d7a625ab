"""A stored corpus's files, its fingerprint, and the check that it is still what was written."""

import hashlib
from pathlib import Path

import numpy as np

from rclib.util import storage

FORMAT = 1
ARRAYS = (  # besides `words` and `entities`, in the order in which the fingerprint takes them
    "passage_starts",
    "question_starts",
    "sentence_starts",
    "first_sentences",
    "candidates",
    "candidate_starts",
    "passage_of",
    "gaps",
    "answers",
    "splits",
)
FILES = (
    *(f"{name}.npy" for name in ("words", "entities", *ARRAYS)),
    "lexicon.json",
    "questions.parquet",
    "names.parquet",
)


def fingerprint_of(folder: Path, table: dict[str, list[str]], names: list[str]) -> str:
    content = [storage.file_digest(folder / name) for name in ("words.npy", "lexicon.json")]
    for name in ARRAYS:
        values = np.load(folder / f"{name}.npy")
        content.append(hashlib.sha256(values.tobytes()).hexdigest())
    return storage.digest(FORMAT, content, table, names)


def verified(folder: Path) -> str:
    """A stored corpus's fingerprint. A file that does not match its checksum raises `Damaged`."""
    remedy = f"Delete {folder}, and it will be made again."
    manifest = storage.read_manifest(folder / "manifest.json", FORMAT, remedy)
    for name in FILES:
        with storage.opened(folder / name, remedy) as file:
            file.stat()
    return manifest["fingerprint"]


def add_checksums(folder: Path) -> None:
    for name in FILES:
        storage.add_checksum(folder / name)
