"""Whether two passages are the same article, however they were tokenised, tagged or updated.

Passages are compared by their shingles: hashes of their runs of six words (Broder 1997). Two are
the same article if they are identical, if nearly all of their shingles are shared, or if half of
the shorter one is shared and is not boilerplate. `_matches` is that rule.

Splitting has both texts, and calls `shared`. A run does not keep its training text, so it stores
`sketches` of it, and scoring calls `seen`.

A passage is read twice, and either reading can match. One leaves out the markers, so it holds
whatever names they hide. The other spells out the names, so it holds whichever of them were marked.
"""

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

import numpy as np

from rclib.data.corpus import Corpus, ranges
from rclib.data.words import UNSPACED
from rclib.util import machine
from rclib.util.storage import digest, opened, source_hash, stored

SHINGLE = 6  # words
MOST = 0.5  # of the shorter passage, boilerplate aside
NEARLY_ALL = 0.9  # of the longer passage, boilerplate included
FEWEST = 10  # shared shingles that count as evidence
COPIES = 4  # a shingle in more articles than this is boilerplate

SKETCH = 10  # shingles in a row of sketches
MOST_OF_SAMPLE = 7  # of them: MOST, with a margin for chance, where only one row is kept
SAMPLED_ABOVE = 200_000  # tokens of training text. Below that, every shingle is kept.
NONE = np.zeros((0, 1 + SKETCH), np.uint32)

_WEIGHTS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, SHINGLE + 1, dtype=np.uint64)
_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")


class Reading(NamedTuple):
    """One reading of a passage."""

    whole: int  # a hash of all of it
    shingles: np.ndarray  # sorted and distinct
    is_sample: bool = False  # only a few of its shingles, none of them boilerplate


def shared(train: Corpus, scored: Corpus, by_name: bool = True) -> tuple[np.ndarray, np.ndarray]:
    """For each of the two, a mask of the questions whose article is also in the other.

    `by_name=False` saves the second reading, for corpora in which every name is marked.
    """
    in_train, in_scored = _matches(_without_names(train), list(_without_names(scored)))
    if by_name:
        more_in_train, more_in_scored = _matches(_with_names(train), list(_with_names(scored)))
        in_train |= more_in_train
        in_scored |= more_in_scored
    return _by_question(train, in_train), _by_question(scored, in_scored)


def seen(corpus: Corpus, rows: np.ndarray) -> np.ndarray:
    """For each question, whether its passage is one of the articles that `rows` sketch."""
    if not len(rows) or not len(corpus):
        return np.zeros(len(corpus), bool)
    readings = [_shortened(each) for each in chain(_without_names(corpus), _with_names(corpus))]
    _, is_seen = _matches(_from_rows(rows, readings), readings)
    return _by_question(corpus, is_seen.reshape(2, -1).any(axis=0))


def sketches(train: Corpus, by_name: bool = True) -> np.ndarray:
    """Rows of a reading's hash and SKETCH of its shingles, padded with zeros. They are cached.

    A small corpus keeps every shingle, in as many rows as that takes. A large one keeps a row for
    each reading, with the smallest hashes that are not boilerplate (a MinHash sample).
    `by_name` is as in `shared`.
    """
    key = digest(train.fingerprint, by_name, source_hash(Path(__file__)))
    file = machine.cache_dir() / "articles" / f"{key}.npz"
    if file.exists():
        return load(file)
    readings: Iterable[Reading] = _without_names(train)
    if by_name:
        readings = chain(readings, _with_names(train))
    readings = map(_shortened, readings)
    tokens = np.diff(train.store.passage_starts)[np.unique(train.passages)].sum()
    rows = _sampled_rows(readings) if tokens > SAMPLED_ABOVE else _complete_rows(readings)
    save(file, rows)
    return rows


def save(file: Path, rows: np.ndarray) -> None:
    with stored(file) as scratch, scratch.open("wb") as stream:
        np.savez_compressed(stream, sketches=np.asfortranarray(rows))


def load(file: Path) -> np.ndarray:
    with opened(file), np.load(file) as arrays:
        return np.ascontiguousarray(arrays["sketches"])


# The rule


def _matches(train: Iterable[Reading], scored: list[Reading]) -> tuple[np.ndarray, np.ndarray]:
    """For each of the two, a mask of the readings that match one of the other's.

    The training readings are streamed, as they may not fit in memory.
    """
    index = _Index(scored)
    copies = index.holder_counts.copy()  # for each of its shingles, the articles that have it
    wholes, keys = [], []  # of each training reading. Those with the same shingles share a key.
    counted = set()
    suspects = []
    for reading in train:
        key = hash(reading.shingles.tobytes())
        wholes.append(reading.whole)
        keys.append(key)
        if key in counted:
            continue
        counted.add(key)
        hits = index.find(reading.shingles)
        copies[hits] += 1
        if len(hits) >= MOST_OF_SAMPLE:
            suspects.append((key, hits, len(reading.shingles), reading.is_sample))

    # Only now is it known what is boilerplate.
    matched_keys = []
    is_matched = np.zeros(len(index.sizes), bool)
    for key, hits, size, is_sample in suspects:
        if is_sample:
            is_same = index.count(hits) >= MOST_OF_SAMPLE
        else:
            is_same = _same_articles(index, hits, hits[copies[hits] <= COPIES], size)
        if is_same.any():
            matched_keys.append(key)
            is_matched |= is_same

    train_wholes = np.array(wholes, np.uint64)
    scored_wholes = np.array([reading.whole for reading in scored], np.uint64)
    in_train = np.isin(keys, matched_keys) | np.isin(train_wholes, scored_wholes)
    in_scored = is_matched[index.article_of] | np.isin(scored_wholes, train_wholes)
    return in_train, in_scored


def _same_articles(
    index: "_Index", hits: np.ndarray, rare_hits: np.ndarray, size: int
) -> np.ndarray:
    """A mask of the indexed articles that match a reading with `size` shingles and these hits."""
    if len(rare_hits) < FEWEST and len(hits) < NEARLY_ALL * size:
        return np.zeros(len(index.sizes), bool)
    common = index.count(hits)
    rare = index.count(rare_hits)
    boilerplate = common - rare
    shorter = np.minimum(index.sizes, size)
    longer = np.maximum(index.sizes, size)

    is_nearly_all = common >= NEARLY_ALL * longer
    is_most = (common >= MOST * shorter) & (rare >= MOST * (shorter - boilerplate))
    return (is_nearly_all & (common >= FEWEST)) | (is_most & (rare >= FEWEST))


class _Index:
    """Which articles hold each shingle. Readings with the same shingles are one article."""

    def __init__(self, readings: list[Reading]) -> None:
        articles = {reading.shingles.tobytes(): reading.shingles for reading in readings}
        numbers = {key: number for number, key in enumerate(articles)}
        self.article_of = np.array([numbers[each.shingles.tobytes()] for each in readings])
        self.sizes = np.array([len(shingles) for shingles in articles.values()])

        pooled = np.concatenate(list(articles.values()))
        order = np.argsort(pooled)
        self.holders = np.repeat(np.arange(len(articles)), self.sizes)[order]
        self.holder_starts = np.flatnonzero(_is_first(pooled[order]))
        self.holder_counts = np.diff(self.holder_starts, append=len(pooled))
        self.shingles = pooled[order[self.holder_starts]]

        # A Bloom filter with one hash spares most of the searching.
        slots = 16 << len(self.shingles).bit_length()
        self._low_bits = pooled.dtype.type(slots - 1)
        self._may_hold = np.zeros(slots, bool)
        self._may_hold[self.shingles & self._low_bits] = True

    def find(self, shingles: np.ndarray) -> np.ndarray:
        """The places in the index of those of the shingles that it has."""
        likely = shingles[self._may_hold[shingles & self._low_bits]]
        places = self.shingles.searchsorted(likely)
        return places[self.shingles.take(places, mode="clip") == likely]

    def count(self, places: np.ndarray) -> np.ndarray:
        """For each article, how many of the shingles at these places it holds."""
        holders = self.holders[ranges(self.holder_starts[places], self.holder_counts[places])]
        return np.bincount(holders, minlength=len(self.sizes))


def _by_question(corpus: Corpus, by_passage: np.ndarray) -> np.ndarray:
    return by_passage[np.unique_inverse(corpus.passages).inverse_indices]


# The two readings, of each distinct passage in turn


def _without_names(corpus: Corpus) -> Iterator[Reading]:
    """Plain words only, as taggers and tokenisers differ on markers, numbers and punctuation."""
    store = corpus.store
    codes = np.array([crc32(word.lower().encode()) for word in store.lexicon], np.uint64)
    is_plain = store.flags(str.isalpha)
    for passage in np.unique(corpus.passages):
        words = store.passage_words(passage).astype(np.intp)
        text = codes[words]
        yield _reading(text, text[is_plain[words]])


def _with_names(corpus: Corpus) -> Iterator[Reading]:
    """Words and numbers, with each marker replaced by its name where that is known."""
    store = corpus.store
    spellings = np.array([_spelling(word) for word in store.lexicon], object)
    is_entity = store.flags(_is_entity)
    passages = np.unique(corpus.passages)
    for passage, names in zip(passages, store.names.iloc[passages].tolist(), strict=True):
        words = store.passage_words(passage).astype(np.intp)
        pieces = spellings[words]
        mentions = is_entity[words].nonzero()[0]
        named = {marker[1:]: _spelling(name) for marker, name in json.loads(names).items()}
        pieces[mentions] = [
            named.get(marker.removeprefix("@")) or _spelling(marker)
            for marker in store.lexicon[words[mentions]]
        ]
        text = np.frombuffer(b"".join(pieces.tolist()), "<u8")
        yield _reading(text, text)


def _is_entity(word: str) -> bool:
    """A marker, or one that has lost its @ because it is not among a question's candidates."""
    return re.fullmatch("@?entity[0-9]+", word) is not None


@lru_cache(maxsize=500_000)
def _spelling(text: str) -> bytes:
    """Eight bytes for each word. They differ from the other reading's, so both fit one index."""
    codes = [crc32(b"named " + word.encode()) for word in _WORD.findall(text.lower())]
    return b"".join(code.to_bytes(8, "little") for code in codes)


def _reading(text: np.ndarray, words: np.ndarray) -> Reading:
    whole = len(text) << 32 | crc32(text.tobytes())
    if len(words) < SHINGLE:
        return Reading(whole, words[:0])
    shingles = np.convolve(words, _WEIGHTS, "valid")
    shingles.sort()
    return Reading(whole, shingles[_is_first(shingles)])


def _is_first(ordered: np.ndarray) -> np.ndarray:
    """A mask of the first of each run of equal values."""
    is_first = np.ones(len(ordered), bool)
    is_first[1:] = ordered[1:] != ordered[:-1]
    return is_first


# Readings as stored rows


def _shortened(reading: Reading) -> Reading:
    """With hashes of 32 bits, as they are stored."""
    shingles = (reading.shingles >> np.uint64(32)).astype(np.uint32)
    return Reading(reading.whole & 0xFFFFFFFF, shingles)


def _complete_rows(readings: Iterable[Reading]) -> np.ndarray:
    blocks = {}
    for whole, shingles, _ in readings:
        count = len(shingles) // SKETCH + 1  # so the last row has padding, which a sample has not
        padded = np.zeros(count * SKETCH, np.uint32)
        padded[: len(shingles)] = shingles
        wholes = np.full(count, whole, np.uint32)
        blocks[whole] = np.column_stack([wholes, padded.reshape(count, SKETCH)])
    return np.concatenate(list(blocks.values()))


def _sampled_rows(readings: Iterable[Reading]) -> np.ndarray:
    smallest = {reading.whole: reading.shingles[: 4 * SKETCH].copy() for reading in readings}
    articles = {shingles.tobytes(): shingles for shingles in smallest.values()}
    values, copies = np.unique_counts(np.concatenate(list(articles.values())))
    boilerplate = set(values[copies > COPIES].tolist())

    rows = np.zeros((len(smallest), 1 + SKETCH), np.uint32)
    rows[:, 0] = list(smallest)
    for row, shingles in zip(rows, smallest.values(), strict=True):
        rare = [shingle for shingle in shingles.tolist() if shingle not in boilerplate]
        if len(rare) >= SKETCH:
            row[1:] = rare[:SKETCH]
    return rows


def _from_rows(rows: np.ndarray, scored: list[Reading]) -> Iterator[Reading]:
    """The stored readings, less those that have no hash in common with the scored ones."""
    hashes = [np.array([each.whole for each in scored], np.uint32)]
    hashes += [each.shingles for each in scored]
    known = np.sort(np.concatenate(hashes))
    is_known = known.take(known.searchsorted(rows), mode="clip") == rows

    starts = np.flatnonzero(_is_first(rows[:, 0]))
    ends = np.append(starts[1:], len(rows))
    is_wanted = np.logical_or.reduceat(is_known.any(axis=1), starts)
    for start, end in zip(starts[is_wanted], ends[is_wanted], strict=True):
        shingles = rows[start:end, 1:]
        is_sample = len(shingles) == 1 and 0 not in shingles
        yield Reading(int(rows[start, 0]), np.unique(shingles[shingles > 0]), is_sample)
