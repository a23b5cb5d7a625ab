"""What a stored corpus consists of, its fingerprint, and the check that it is still what was written."""

import hashlib
import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from rclib import machine, storage
from rclib.data.questions import is_marker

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
    content += [hashlib.sha256(np.load(folder / f"{name}.npy").tobytes()).hexdigest() for name in ARRAYS]
    return storage.digest(FORMAT, content, table, names)


def verified(folder: Path) -> str:
    """A store's fingerprint, or `Damaged`. One with no checksums is checked by its content, which takes longer."""
    remedy = f"Delete {folder}, and it will be made again."

    def check(name: str) -> None:
        with storage.opened(folder / name, remedy) as file:
            file.stat()

    manifest = storage.read_manifest(folder / "manifest.json", FORMAT, remedy)
    with ThreadPoolExecutor(machine.cores()) as pool:
        list(pool.map(check, FILES))
    with storage.opened(folder, remedy):
        if not all(storage.has_checksum(folder / name) for name in (*FILES, "manifest.json")):
            table = pd.read_parquet(folder / "questions.parquet").to_dict("list")
            names = pd.read_parquet(folder / "names.parquet")["names"].tolist()
            if fingerprint_of(folder, table, names) != manifest["fingerprint"] or not _entities_agree(folder):
                raise storage.Damaged(f"{folder} is damaged: it does not match its fingerprint. {remedy}")
        return manifest["fingerprint"]


def seal(folder: Path) -> None:
    """Give a sound store the checksums that it lacks."""
    for name in (*FILES, "manifest.json"):
        storage.seal(folder / name)


def _entities_agree(folder: Path) -> bool:
    """The fingerprint leaves out `entities`, which follows from the rest."""
    words, entities, candidates, firsts, passage_starts, question_starts, passage_of = (
        np.load(folder / f"{name}.npy", mmap_mode="r")
        for name in ("words", "entities", "candidates", "candidate_starts", *ARRAYS[:2], "passage_of")
    )
    marker = np.array([is_marker(word) for word in json.loads((folder / "lexicon.json").read_bytes())])
    mentions = np.flatnonzero(entities != -1)
    if len(entities) != len(words) or not np.array_equal(mentions, np.flatnonzero(marker[words])):
        return False
    texts = np.searchsorted(np.concatenate([passage_starts[:-1], question_starts]), mentions, side="right") - 1
    passages = np.concatenate([np.arange(len(passage_starts) - 1), passage_of])[texts]
    numbers = entities[mentions]
    known = numbers < np.diff(firsts)[passages]  # the others are entities that only a question mentions
    if (numbers < 0).any() or (mentions[~known] < question_starts[0]).any():
        return False
    return np.array_equal(candidates[(firsts[passages] + numbers)[known]], words[mentions[known]])
