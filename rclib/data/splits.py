"""Dividing a corpus into train, dev and test, and finding what they have in common."""

import numpy as np

from rclib import machine
from rclib.data import cloze
from rclib.data.corpus import Corpus
from rclib.data.questions import SPLITS
from rclib.errors import RclibError
from rclib.storage import digest, read_json, write_json

TRAIN, DEV, TEST = range(3)


def divide(corpus: Corpus, seed: int, notes: list[str]) -> dict[str, Corpus]:
    """The source's own splits. Where it names none, or no dev, a seeded tenth of the passages makes each."""
    by_passage = np.full(corpus.passages.max() + 1, -1)
    np.maximum.at(by_passage, corpus.passages, corpus.store.splits)
    given = np.where(corpus.store.splits < 0, by_passage[corpus.passages], corpus.store.splits)

    def deal(which: np.ndarray, into: list[int]) -> None:
        mixed = sorted(np.unique(corpus.passages[which]), key=lambda p: digest(seed, corpus.store.passage(p)))
        tenth = max(1, len(mixed) // 10)
        given[which] = TRAIN
        for i, split in enumerate(into[: len(mixed) - 1]):
            given[which & np.isin(corpus.passages, mixed[i * tenth : (i + 1) * tenth])] = split

    if (given < 0).any():
        notes.append(f"{(given < 0).sum():,} questions name no split, and were split by passage with seed {seed}.")
        deal(given < 0, [split for split in (DEV, TEST) if split not in given])
    if DEV not in given and TRAIN in given:
        notes.append(f"There is no dev split, so a tenth of the training passages serves as one (seed {seed}).")
        deal(given == TRAIN, [DEV])
    splits = {name: corpus.take(given == split) for split, name in enumerate(SPLITS) if split in given}
    if "train" not in splits:
        raise RclibError(
            f"There is nothing to train on: by its `split`, or the name of its file or folder, every question is "
            f"{' or '.join(splits)}. To score questions without training on them, pass them as `eval_path`."
        )
    if "dev" not in splits:
        raise RclibError("A data set needs at least two passages, one to train on and one for dev.")
    for name in list(splits)[1:]:
        if shared := len(np.intersect1d(splits[name].passages, splits["train"].passages)):
            notes.append(f"Passages in both train and {name}: {shared:,}.")
    return splits


def keep_apart(splits: dict[str, Corpus], extra: Corpus, drop: bool, notes: list[str]) -> None:
    """Find the articles that training or model choice shares with `eval_path`. A rebuilt corpus loses them."""
    for split in ("train", "dev"):
        corpus = splits[split]
        note = machine.cache_dir() / "overlaps" / f"{digest(corpus.fingerprint, extra.fingerprint, cloze.RECIPE)}.json"
        if not note.exists():
            passages = np.unique(corpus.passages)
            texts = (map(corpus.store.passage, passages), map(extra.store.passage, np.unique(extra.passages)))
            write_json(note, passages[cloze.article_overlap(*texts)].tolist())
        if shared := read_json(note):
            fate = f"dropped from {split}" if drop else "so the eval figures are not held out"
            notes.append(f"Articles in both {split} and eval: {len(shared):,}, {fate}.")
            if drop:
                splits[split] = corpus.take(~np.isin(corpus.passages, shared))
            if not len(splits[split]):
                raise RclibError(f"Every {split} article is also in eval_path, so none is left.")
