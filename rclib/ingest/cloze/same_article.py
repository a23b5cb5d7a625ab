"""Finding the same article in two corpora whose entities were tagged and numbered differently."""

from collections.abc import Iterable
from zlib import crc32

import numpy as np

SHINGLE = 6  # words
MOST = 0.5  # of the shorter passage: shared, and not boilerplate, it makes two passages one article
NEARLY_ALL = 0.9  # of the longer passage: shared, it does so too, however many copies there are
FEWEST = 10  # shingles that count as evidence
COPIES = 4  # a shingle in more articles than this is boilerplate

_WEIGHTS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, SHINGLE + 1, dtype=np.uint64)


def shingles(passage: str) -> np.ndarray:
    """Sorted hashes of runs of plain words. Taggers and tokenisers differ on markers, numbers and punctuation."""
    words = list(filter(str.isalpha, passage.lower().split())) or [passage]
    codes = np.fromiter(map(crc32, map(str.encode, words)), np.uint64, len(words))
    return np.unique(np.convolve(codes, _WEIGHTS[: len(words)], "valid"))


def article_overlap(train_passages: Iterable[str], eval_passages: Iterable[str]) -> list[bool]:
    """For each training passage, whether it is the article of some evaluation passage. The former are streamed."""
    articles = list(
        {hashes.tobytes(): hashes for hashes in map(shingles, set(eval_passages))}.values()
    )
    if not articles:
        return [False for _ in train_passages]
    sizes = np.array([len(hashes) for hashes in articles])
    pooled = np.concatenate(articles)
    holders = np.repeat(np.arange(len(articles)), sizes)[np.argsort(pooled)]
    known, copies = np.unique(pooled, return_counts=True)
    starts, held = (
        np.cumsum(copies) - copies,
        copies.copy(),
    )  # known[i] is in holders[starts[i]:][:held[i]]

    keys: list[int] = []
    # For each distinct passage: the shingles it shares with each likely article, and the two lengths.
    suspects: dict[int, list[tuple[np.ndarray, int, int]]] = {}
    for passage in train_passages:
        hashes = shingles(passage)
        keys.append(key := hash(hashes.tobytes()))
        if key in suspects:
            continue
        places = np.searchsorted(known, hashes).clip(max=len(known) - 1)
        places = places[known[places] == hashes]
        copies[places] += 1
        suspects[key] = []
        if len(places) < min(FEWEST, len(hashes)):
            continue
        rarest = places[np.argsort(held[places], kind="stable")[: 4 * FEWEST]]
        for article in np.unique(
            np.concatenate([holders[starts[i] :][: min(held[i], COPIES)] for i in rarest])
        ):
            shared = places[np.isin(known[places], articles[article], assume_unique=True)]
            shorter, longer = sorted([len(hashes), len(articles[article])])
            if len(shared) >= MOST * shorter:
                suspects[key].append((shared, shorter, longer))

    def same(shared: np.ndarray, shorter: int, longer: int) -> bool:
        own = int(np.count_nonzero(copies[shared] <= COPIES))
        return len(shared) >= NEARLY_ALL * longer or own >= max(
            FEWEST, MOST * (shorter - len(shared) + own)
        )

    return [any(same(*suspect) for suspect in suspects[key]) for key in keys]
