"""Dividing a corpus into train, dev and test, and keeping scored questions out of train and dev."""

import json
from collections import defaultdict
from functools import partial
from pathlib import Path

import numpy as np

from rclib.data.corpus import Corpus, Store
from rclib.data.questions import ALL_SPLITS
from rclib.ingest import cloze
from rclib.ingest.cache import remembered
from rclib.ingest.formats.lines import read_lines
from rclib.util.errors import RclibError
from rclib.util.storage import digest

TRAIN, DEV, TEST = range(3)


def divide(
    corpus: Corpus, seed: int, notes: list[str], has_candidates: bool = False
) -> dict[str, Corpus]:
    """The source's own splits. Where it names none, or train and no dev, a seeded tenth of the passages makes each.

    Where questions list their candidates, one text may be stored as several passages, which stay together.
    """
    by_passage = np.full(corpus.passages.max() + 1, -1)
    np.maximum.at(by_passage, corpus.passages, corpus.store.splits)
    given = np.where(corpus.store.splits < 0, by_passage[corpus.passages], corpus.store.splits)
    text = partial(_unmarked, corpus.store) if has_candidates else corpus.store.passage

    def assign(which: np.ndarray, into: list[int]) -> None:
        groups = defaultdict(list)
        for passage in np.unique(corpus.passages[which]):
            groups[digest(seed, text(passage))].append(passage)
        shuffled = [groups[key] for key in sorted(groups)]
        tenth = max(1, len(shuffled) // 10)
        given[which] = TRAIN
        for i, split in enumerate(into[: len(shuffled) - 1]):
            given[
                which
                & np.isin(corpus.passages, np.concatenate(shuffled[i * tenth : (i + 1) * tenth]))
            ] = split

    if (given < 0).any():
        notes.append(
            f"{(given < 0).sum():,} questions name no split, and were split by passage with seed {seed}."
        )
        assign(given < 0, [split for split in (DEV, TEST) if split not in given])
    if DEV not in given and TRAIN in given:
        notes.append(
            f"There is no dev split, so a tenth of the training passages serves as one (seed {seed})."
        )
        assign(given == TRAIN, [DEV])
    if DEV not in given and TRAIN in given:
        raise RclibError("A data set needs at least two passages, one to train on and one for dev.")
    return {
        name: corpus.take(given == split) for split, name in enumerate(ALL_SPLITS) if split in given
    }


def _unmarked(store: Store, passage: int) -> str:
    """A passage's letters and digits, whichever of its words are candidates."""
    names = json.loads(store.names[passage])
    text = "".join(
        names.get(token) or names.get(f"@{token}", token)
        for token in store.passage(passage).split(" ")
    )
    return "".join(filter(str.isalnum, text.lower()))


def _shared_articles(corpus: Corpus, extra: Corpus) -> list[int]:
    passages = np.unique(corpus.passages)
    texts = (
        map(corpus.store.passage, passages),
        map(extra.store.passage, np.unique(extra.passages)),
    )
    return passages[cloze.article_overlap(*texts)].tolist()


def _is_copy(corpus: Corpus, extra: Corpus) -> np.ndarray:
    """For each question, whether its article is also in `extra`, or nearly so."""
    key = digest(corpus.fingerprint, extra.fingerprint, cloze.RECIPE)
    return np.isin(
        corpus.passages, remembered("overlaps", key, partial(_shared_articles, corpus, extra))
    )


def keep_apart(splits: dict[str, Corpus], extra: Corpus, drop: bool, notes: list[str]) -> None:
    """Find the articles that training or model choice shares with `eval_path`. A rebuilt corpus loses them."""
    for split in filter(splits.__contains__, ("train", "dev")):
        corpus = splits[split]
        if (shared := _is_copy(corpus, extra)).any():
            fate = "dropped from" if drop else "still in"
            notes.append(
                f"Articles in both {split} and eval: {len(set(corpus.passages[shared])):,}, {fate} {split}."
            )
            if drop:
                splits[split] = corpus.take(~shared)
            if not len(splits[split]):
                raise RclibError(f"Every {split} article is also in eval_path, so none is left.")


def read_ids(path: Path) -> set[str]:
    """An id on each line, or the name of a story's file. A line that starts with # is a comment."""
    ids = {text.strip(' \t"').removesuffix(".story") for text in read_lines(path)}
    return {id for id in ids if id and not id.startswith("#")}


def hold_out(splits: dict[str, Corpus], ids: set[str], notes: list[str]) -> None:
    """Drop from train and dev the questions of these ids, and the rebuilt questions of the stories of these ids."""
    for split in filter(splits.__contains__, ("train", "dev")):
        listed = np.array([id in ids or id.rsplit("-", 2)[0] in ids for id in splits[split].ids])
        if listed.all():
            raise RclibError(f"Every {split} question is listed in `held_out`.")
        if listed.any():
            notes.append(
                f"Questions dropped from {split} because `held_out` lists them: {listed.sum():,}."
            )
            splits[split] = splits[split].take(~listed)


def set_aside_wide(splits: dict[str, Corpus], size: int, notes: list[str]) -> None:
    """Move about `size` questions, but at most a tenth, from train to `wide`, whole articles at a time.

    A hash of their ids picks the articles, so that a few stories more or fewer leave the choice nearly the same.
    """
    train = splits["train"]
    passages, firsts, counts = np.unique(train.passages, return_index=True, return_counts=True)
    order = np.argsort([digest(id) for id in train.ids[firsts]])
    chosen = np.isin(
        train.passages, passages[order][counts[order].cumsum() <= min(size, len(train) // 10)]
    )
    wide, rest = train.take(chosen), train.take(~chosen)
    wide = wide.take(~_is_copy(wide, splits["dev"]))  # on which models are chosen
    if len(wide) and len(rest := rest.take(~_is_copy(rest, wide))):
        notes.append(
            f"Questions dropped as near-copies, to keep wide apart: {len(train) - len(rest) - len(wide):,}."
        )
        last = {"eval": splits.pop("eval")} if "eval" in splits else {}
        splits |= {"train": rest, "wide": wide, **last}
