"""Batches as plain tensors, a row for each question, for a training loop of your own."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from rclib.config.files import load_settings
from rclib.data.batches import Batches, cut
from rclib.data.vocabulary import Vocabulary
from rclib.ingest.datasets import load_dataset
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
        settings = load_settings(dataset, **changes)
        data = load_dataset(settings)
        if split not in data.splits:
            raise unknown("split", split, data.splits)
        train, self._training = data.train.sample(settings.train_fraction, seed=0), split == "train"
        corpus = train if self._training else data.splits[split]
        relabel = settings.relabel or settings.shuffle_entities
        self.vocabulary = Vocabulary.build(train, settings.vocabulary_size, relabel)
        self.vocabulary_size, self.outputs = len(self.vocabulary), self.vocabulary.first_word
        self._batches = Batches(
            corpus, self.vocabulary, settings.relabel, settings.shuffle_entities
        )
        self._cuts, self._random = (
            cut(corpus, settings.batch_size, grouped=False),
            np.random.default_rng(settings.seed),
        )

    def __len__(self) -> int:
        return len(self._cuts)

    def __iter__(self) -> Iterator[Tensors]:
        for i in self._random.permutation(len(self)) if self._training else range(len(self)):
            batch = self._batches.assemble(self._cuts[i], self._training)
            yield Tensors(batch.passages, batch.questions, batch.candidates, batch.answers)


load_batches = Loader
