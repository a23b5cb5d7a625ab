"""Batches as plain tensors, a row for each question, for a training loop of your own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rclib.config.files import load_settings
from rclib.data.batches import plan_batches
from rclib.ingest.datasets import load_dataset
from rclib.lab.systems.neural import build_vocabulary, make_batches
from rclib.util.errors import unknown


class Tensors(NamedTuple):
    passages: Tensor  # [B, T] ids, 0 in the padding
    questions: Tensor  # [B, L] ids
    candidates: Tensor  # [B, C] ids of the passage's entities, in order of first mention
    answers: Tensor  # [B] places among the candidates


class Loader:
    """A split of a data set, on the CPU, in the vocabulary of its training questions.

    Each pass gives every question once: training ones in a new order, the others in a fixed one.
    """

    def __init__(self, dataset: str | Path = "demo", split: str = "train", **changes: Any) -> None:
        if changes.get("shuffled_markers"):
            changes.setdefault("shuffle_entities", True)
        settings = load_settings(dataset, **changes)
        data = load_dataset(settings)
        if split not in data.splits:
            raise unknown("split", split, data.splits)
        train = data.train.sample(settings.train_fraction, seed=0)
        self.vocabulary = build_vocabulary(train, settings)
        self.vocabulary_size = len(self.vocabulary)
        self.outputs = self.vocabulary.first_word

        self._training = split == "train"
        corpus = train if self._training else data.splits[split]
        self._batches = make_batches(corpus, self.vocabulary, settings)
        self._plans = plan_batches(corpus, settings.batch_size, grouped=False)
        self._random = np.random.default_rng(settings.seed)

    def __len__(self) -> int:
        return len(self._plans)

    def __iter__(self) -> Iterator[Tensors]:
        order = np.arange(len(self))
        if self._training:
            order = self._random.permutation(order)
        for i in order:
            batch = self._batches.assemble(self._plans[i], self._training)
            yield Tensors(batch.passages, batch.questions, batch.candidates, batch.answers)


load_batches = Loader
