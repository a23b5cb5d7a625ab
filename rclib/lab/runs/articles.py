"""Recognising the articles that a model was trained on, however they were tokenised and tagged, without their text.

Each training passage leaves a row of hashes: one of the whole passage, and the smallest few of its runs of six plain
words (a MinHash sketch). A passage is of that article if it is identical, or has most of the sketch's runs.
"""

from collections.abc import Iterator
from pathlib import Path
from zlib import crc32

import numpy as np

from rclib.data.corpus import Corpus
from rclib.util import machine
from rclib.util.storage import opened, stored

SHINGLE = 6  # words
SKETCH = 10  # hashes kept of an article
ENOUGH = 7  # of them, to make a passage that article
COPIES = 4  # a shingle in more articles than this is boilerplate
NONE = np.zeros((0, 1 + SKETCH), np.uint32)
_WEIGHTS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, SHINGLE + 1, dtype=np.uint64)


def sketches(train: Corpus) -> np.ndarray:
    """[articles, 1 + SKETCH], with zeros where a passage has too few shingles of its own. It is cached."""
    file = machine.cache_dir() / "articles" / f"{train.fingerprint}-{SKETCH}.npz"
    if not file.exists():
        smallest = {whole: shingles[: 4 * SKETCH].copy() for whole, shingles in _hashes(train)}
        distinct = {shingles.tobytes(): shingles for shingles in smallest.values()}
        values, copies = np.unique(np.concatenate(list(distinct.values())), return_counts=True)
        rows = np.zeros((len(smallest), 1 + SKETCH), np.uint32)
        rows[:, 0] = list(smallest)
        for row, shingles in zip(rows, smallest.values(), strict=True):
            rare = shingles[copies[np.searchsorted(values, shingles)] <= COPIES]
            row[1:] = rare[:SKETCH] if len(rare) >= SKETCH else 0
        save(file, rows)
    return load(file)


def seen(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """For each question, whether its passage is one of the articles that `rows` sketch."""
    if not len(rows):
        return np.zeros(len(corpus), bool)
    wholes, order = set(rows[:, 0].tolist()), np.argsort(rows[:, 1:], axis=None)
    values, articles = rows[:, 1:].ravel()[order], order // SKETCH
    found = []
    for whole, shingles in _hashes(corpus):
        starts, ends = np.searchsorted(values, shingles), np.searchsorted(values, shingles, "right")
        hits = [
            article
            for i in np.flatnonzero(ends > starts)
            for article in articles[starts[i] : ends[i]]
        ]
        found.append(
            whole in wholes
            or (len(hits) >= ENOUGH and np.unique_counts(hits).counts.max() >= ENOUGH)
        )
    return np.array(found)[np.unique_inverse(corpus.passages).inverse_indices]


def _hashes(corpus: Corpus) -> Iterator[tuple[int, np.ndarray]]:
    """For each distinct passage, its own hash, and its shingles' in order. Taggers differ on all but plain words."""
    store = corpus.store
    codes = np.array([crc32(word.lower().encode()) for word in store.lexicon], np.uint64)
    is_plain = store.flags(str.isalpha)
    for passage in np.unique(corpus.passages):
        words = store.words[slice(*store.passage_starts[passage : passage + 2])]
        plain = codes[words[is_plain[words]]]
        shingles = np.convolve(plain, _WEIGHTS, "valid") if len(plain) >= SHINGLE else plain[:0]
        yield (
            crc32(codes[words].tobytes()),
            np.unique((shingles >> np.uint64(32)).astype(np.uint32)),
        )


def save(file: Path, rows: np.ndarray) -> None:
    with stored(file) as scratch, scratch.open("wb") as stream:
        np.savez_compressed(stream, sketches=np.asfortranarray(rows))


def load(file: Path) -> np.ndarray:
    with opened(file), np.load(file) as arrays:
        return np.ascontiguousarray(arrays["sketches"])
