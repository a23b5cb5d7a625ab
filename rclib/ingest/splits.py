"""Dividing a corpus into train, dev and test, and keeping scored articles out of train and dev."""

import json
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path

import numpy as np

from rclib.data import articles
from rclib.data.corpus import Corpus, Store
from rclib.data.questions import ALL_SPLITS
from rclib.ingest import cache
from rclib.ingest.formats.lines import read_lines
from rclib.util.errors import RclibError
from rclib.util.storage import digest

TRAIN, DEV, TEST = range(3)
UNSPLIT = -1
ORDER = ("train", "dev", "test", "wide", "eval")  # in which a data set lists its splits

Splits = dict[str, Corpus]


def divide(corpus: Corpus, seed: int, notes: list[str], has_candidates: bool = False) -> Splits:
    """The source's own splits. One that is missing is made of a seeded tenth of the passages.

    Where questions list their candidates, one text may be stored as several passages, which stay
    together. The order of the questions plays no part.
    """
    store = corpus.store
    # A question that names no split follows the others on its passage.
    passage_splits = np.full(corpus.passages.max() + 1, UNSPLIT)
    np.maximum.at(passage_splits, corpus.passages, store.splits)
    split_of = np.where(store.splits == UNSPLIT, passage_splits[corpus.passages], store.splits)

    def draw(chosen: np.ndarray, splits: list[int]) -> None:
        """Give a tenth of the chosen questions' texts to each of the splits, and train the rest."""
        groups = defaultdict(list)
        for passage in np.unique(corpus.passages[chosen]):
            text = _unmarked(store, passage) if has_candidates else store.passage(passage)
            groups[digest(seed, text)].append(passage)
        shuffled = [groups[key] for key in sorted(groups)]
        tenth = max(1, len(shuffled) // 10)
        split_of[chosen] = TRAIN
        for i, split in enumerate(splits[: len(shuffled) - 1]):  # train keeps at least one
            passages = np.concatenate(shuffled[i * tenth : (i + 1) * tenth])
            split_of[chosen & np.isin(corpus.passages, passages)] = split

    is_unsplit = split_of == UNSPLIT
    if is_unsplit.any():
        notes.append(
            f"{is_unsplit.sum():,} questions name no split, "
            f"and were split by passage with seed {seed}."
        )
        draw(is_unsplit, [split for split in (DEV, TEST) if split not in split_of])
    if TRAIN in split_of and DEV not in split_of:
        notes.append(
            "There is no dev split, "
            f"so a tenth of the training passages serves as one (seed {seed})."
        )
        draw(split_of == TRAIN, [DEV])
        if DEV not in split_of:
            raise RclibError(
                "A data set needs at least two passages, one to train on and one for dev."
            )

    masks = {name: split_of == ALL_SPLITS.index(name) for name in ORDER}
    splits = {name: corpus.take(mask) for name, mask in masks.items() if mask.any()}
    if list(splits) == ["wide"]:
        raise RclibError("Every question is in the split wide. To score them alone, call it test.")
    return splits


def _unmarked(store: Store, passage: int) -> str:
    """A passage's letters and digits, whichever of its words are candidates."""
    names = json.loads(store.names[passage])
    tokens = store.passage(passage).split(" ")
    text = "".join(names.get(token) or names.get(f"@{token}", token) for token in tokens)
    return "".join(filter(str.isalnum, text.lower()))


def keep_apart(
    splits: Splits, extra: Corpus, drop: bool, notes: list[str], has_candidates: bool = False
) -> None:
    """Count the articles that train and dev share with `eval_path`, and perhaps drop them."""
    for split in _learned_from(splits):
        corpus = splits[split]
        is_shared = _is_in(corpus, extra, has_candidates)
        if not is_shared.any():
            continue
        count = len(set(corpus.passages[is_shared]))
        fate = "dropped from" if drop else "still in"
        notes.append(f"Articles in both {split} and eval: {count:,}, {fate} {split}.")
        if drop:
            if is_shared.all():
                raise RclibError(f"Every {split} article is also in eval_path, so none is left.")
            splits[split] = corpus.take(~is_shared)


def read_ids(path: Path) -> set[str]:
    """An id on each line, or the name of a story's file. A line that starts with # is a comment."""
    ids = {text.strip(' \t"').removesuffix(".story") for text in read_lines(path)}
    return {id for id in ids if id and not id.startswith("#")}


def hold_out(splits: Splits, ids: set[str], notes: list[str]) -> None:
    """Drop from train and dev the questions with these ids or places, or of these stories."""

    def listed(corpus: Corpus) -> list[bool]:
        return [
            id in ids or place in ids or place.rsplit("-", 2)[0] in ids
            for id, place in zip(corpus.ids, corpus.places, strict=True)
        ]

    for split in _learned_from(splits):
        corpus = splits[split]
        is_listed = _remembered_mask(corpus, ["held out", sorted(ids)], listed)
        if is_listed.all():
            raise RclibError(f"Every {split} question is listed in `held_out`.")
        if is_listed.any():
            count = is_listed.sum()
            notes.append(
                f"Questions dropped from {split} because `held_out` lists them: {count:,}."
            )
            splits[split] = corpus.take(~is_listed)


def set_aside_wide(
    splits: Splits, size: int, notes: list[str], has_candidates: bool = False
) -> None:
    """Move about `size` questions, but at most a tenth, from train to `wide`, by whole articles."""
    train = splits["train"]
    size = min(size, len(train) // 10)
    is_chosen = _remembered_mask(train, ["wide", size], lambda corpus: _choose(corpus, size))
    wide = train.take(is_chosen)
    rest = train.take(~is_chosen)

    wide = wide.take(~_is_in(wide, splits["dev"], has_candidates))  # models are chosen on dev
    rest = rest.take(~_is_in(rest, wide, has_candidates))
    if not len(wide) or not len(rest):
        return
    dropped = len(train) - len(rest) - len(wide)
    notes.append(f"Questions dropped as near-copies, to keep wide apart: {dropped:,}.")
    splits["train"] = rest
    splits["wide"] = wide
    if "eval" in splits:
        splits["eval"] = splits.pop("eval")  # it stays last


def _choose(corpus: Corpus, size: int) -> np.ndarray:
    """Passages are drawn by a hash, so a few stories more or fewer hardly change the choice."""
    passages, firsts, counts = np.unique(corpus.passages, return_index=True, return_counts=True)
    order = np.argsort([digest(place) for place in corpus.places[firsts]])
    fits = counts[order].cumsum() <= size
    return np.isin(corpus.passages, passages[order][fits])


def _learned_from(splits: Splits) -> list[str]:
    return [split for split in ("train", "dev") if split in splits]


def _is_in(corpus: Corpus, other: Corpus, has_candidates: bool) -> np.ndarray:
    """For each question, whether its article is also in `other`."""
    if not len(corpus) or not len(other):
        return np.zeros(len(corpus), bool)

    def is_shared(corpus: Corpus) -> np.ndarray:
        return articles.shared(corpus, other, by_name=has_candidates)[0]

    return _remembered_mask(corpus, ["shared", other.fingerprint, has_candidates], is_shared)


def _remembered_mask(
    corpus: Corpus, key: list[object], make: Callable[[Corpus], np.ndarray | list[bool]]
) -> np.ndarray:
    """A mask of questions that takes seconds to make, and so is cached."""
    code = cache.code_hash("splits.py", "../data/articles.py")
    name = digest(corpus.store.folder.name, corpus.fingerprint, key, code)
    positions = cache.remembered("splits", name, lambda: np.flatnonzero(make(corpus)).tolist())
    mask = np.zeros(len(corpus), bool)
    mask[positions] = True
    return mask
