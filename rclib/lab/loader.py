"""Batches as plain tensors, a row for each question: for a training loop of your own, and for your own modules."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from rclib.data.batches import Batch, Batches
from rclib.data.vocabulary import PAD, Vocabulary
from rclib.errors import unknown
from rclib.ingest.datasets import load_dataset
from rclib.settings import load_settings


class Tensors(NamedTuple):
    passages: Tensor  # [B, T] ids, 0 in the padding
    questions: Tensor  # [B, L] ids
    candidates: Tensor  # [B, C] ids of the passage's entities, in order of first mention
    answers: Tensor  # [B] places among the candidates


TENSORS: dict[str, Callable[[Batch], Tensor]] = {  # what a module's `forward` may ask for
    "passages": lambda batch: batch.per_question(batch.p),
    "questions": lambda batch: batch.q,
    "candidates": lambda batch: batch.markers.where(batch.is_candidate, PAD),
    "passage_lengths": lambda batch: batch.per_question(batch.p_lengths),
    "question_lengths": lambda batch: batch.q_lengths,
    "gaps": lambda batch: batch.gaps,
    "mentions": lambda batch: batch.per_question(batch.p_entities)[:, None] == _numbers(batch.shape.C, batch)[:, None],
}


def sharing(batch: Batch) -> tuple[Tensor, Tensor]:
    """The questions on each passage [P, K], with question 0 in the spare places; and each one's place there [B]."""
    P, K = batch.shape.P, batch.shape.K
    places = batch.passage * K + batch.column
    return places.new_zeros(P * K).index_copy_(0, places, _numbers(len(places), batch)).view(P, K), places


def _numbers(count: int, batch: Batch) -> Tensor:
    return torch.arange(count, device=batch.q.device)


class Loader:
    """One split. Each pass gives every question once: training ones in a new order, the others in a fixed one."""

    def __init__(self, batches: Batches, vocabulary: Vocabulary, training: bool) -> None:
        self.vocabulary, self.vocabulary_size, self.outputs = vocabulary, len(vocabulary), vocabulary.first_word
        self._batches, self._training = batches, training
        self._cuts = batches.cut(batches.settings.batch_size, grouped=False)
        self._random = np.random.default_rng(batches.settings.seed)

    def __len__(self) -> int:
        return len(self._cuts)

    def __iter__(self) -> Iterator[Tensors]:
        for i in self._random.permutation(len(self)) if self._training else range(len(self)):
            batch = self._batches.assemble(self._cuts[i].places, self._cuts[i].shape, self._training)
            yield Tensors(*(TENSORS[name](batch) for name in Tensors._fields[:3]), batch.answers)  # type: ignore[call-arg]


def load_batches(dataset: str | Path = "demo", split: str = "train", **changes: Any) -> Loader:
    """A split of a data set, in the vocabulary of its training questions. The tensors are on the CPU."""
    settings = load_settings(dataset, **changes)
    data = load_dataset(settings)
    if split not in data.splits:
        raise unknown("split", split, data.splits)
    train = data.train.sample(settings.train_fraction, seed=0)
    vocabulary = Vocabulary.build(train, settings.vocabulary_size, settings.relabel or settings.shuffle_entities)
    corpus = train if split == "train" else data.splits[split]
    return Loader(Batches(corpus, vocabulary, settings, torch.device("cpu")), vocabulary, split == "train")
