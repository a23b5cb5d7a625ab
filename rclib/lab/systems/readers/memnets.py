"""Hill et al.'s (2016) window memory networks: one memory for each entity mention, made of the five words around it."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Sharing
from rclib.data.vocabulary import PAD
from rclib.gru import dropout
from rclib.lab.systems.readers.layers import copy_init, masked_softmax, output_layer, pointer_sum
from rclib.lab.systems.readers.output import cross_entropy, scores_of
from rclib.model import embedding, small_linear

WIDTH = 5


class WindowEncoder(nn.Module):
    """sum_i E_i(x_i), with a table for each position in the window."""

    def __init__(
        self, vocabulary_size: int, embedding_dim: int, embedding_init: str, dropout: float
    ) -> None:
        super().__init__()
        self.tables = nn.ModuleList(
            embedding(vocabulary_size, embedding_dim, embedding_init) for _ in range(WIDTH)
        )
        self.dropout = dropout

    def forward(self, ids: Tensor, centres: Tensor) -> Tensor:
        """The windows of ids [n, T] around centres [n, M]: [n, M, d]."""
        padded = F.pad(ids, (WIDTH // 2, WIDTH // 2), value=PAD)
        words = []
        for i, E in enumerate(self.tables):
            x = dropout(E(padded.gather(1, centres + i)), self.dropout, self.training)
            words.append(
                x.roll(i, 2)
            )  # which tells apart tables that start from the same pretrained vectors
        return (
            torch.stack(words).sum(0) / words[0].shape[2] ** 0.25
        )  # keeps c_i^T q near 1 at any width


class WindowMemory(nn.Module):
    def __init__(
        self, vocabulary_size: int, embedding_dim: int, embedding_init: str, dropout: float
    ) -> None:
        super().__init__()
        self.A = WindowEncoder(vocabulary_size, embedding_dim, embedding_init, dropout)
        self.gamma = nn.Parameter(
            torch.zeros(())
        )  # the weight of a window's position in the passage

    def forward(
        self,
        passages: Tensor,
        questions: Tensor,
        gaps: Tensor,
        entities: Tensor,
        positions: Tensor,
        sharing: Sharing,
    ) -> Any:
        """The question q [B, d], its attention on the windows [B, M], and their candidate numbers [B, M]."""
        q, entities = (
            self.A(questions, gaps[:, None])[:, 0],
            sharing.per_question(entities.gather(1, positions)),
        )
        how_late = sharing.per_question(positions / (passages != PAD).sum(1, keepdim=True))
        scores = sharing.matmul(q, self.A(passages, positions).mT) + self.gamma * how_late
        return q, masked_softmax(scores, entities < 0), entities


class WindowMemNet(WindowMemory):
    """One hop: attend to the windows, read them through a second encoder, and predict from what was read."""

    def __init__(self, outputs: int, first_word: int, **options: Any) -> None:
        super().__init__(**options)
        d = options["embedding_dim"]
        self.B, self.H, self.U = (
            WindowEncoder(**options),
            small_linear(d, d),
            output_layer(d, outputs, first_word),
        )

    def forward(self, candidates: Tensor, **tensors: Any) -> Tensor:  # type: ignore[override]
        q, alpha, _ = super().forward(**tensors)
        read = tensors["sharing"].matmul(alpha, self.B(tensors["passages"], tensors["positions"]))
        return scores_of(self.U, self.H(q) + read, candidates)

    def loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        return cross_entropy(scores, answers)

    def init_output(self, markers: Tensor) -> None:
        copy_init(self.U, self.B(markers, torch.zeros_like(markers))[:, 0])


class SelfSupervisedMemNet(WindowMemory):
    """Learns to pick the answer's best window, and answers with the candidate whose windows weigh most together."""

    def forward(self, candidates: Tensor, **tensors: Any) -> Tensor:  # type: ignore[override]
        _, alpha, entities = super().forward(**tensors)
        return pointer_sum(alpha, entities, candidates, "amax" if self.training else "sum")

    def loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        """A question whose best window is already one of the answer's teaches nothing."""
        return (
            F.nll_loss(scores, answers, reduction="none") * (scores.argmax(1) != answers)
        ).mean()
