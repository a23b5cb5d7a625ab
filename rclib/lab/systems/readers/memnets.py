"""Hill et al.'s (2016) window memory networks. A memory is the five words around a mention."""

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
            x = E(padded.gather(1, centres + i))
            x = dropout(x, self.dropout, self.training)
            # Rolling tells apart tables that start from the same pretrained vectors.
            words.append(x.roll(i, 2))
        d = words[0].shape[2]
        return torch.stack(words).sum(0) / d**0.25  # which keeps c_i^T q near 1 at any width


class WindowMemory(nn.Module):
    def __init__(
        self, vocabulary_size: int, embedding_dim: int, embedding_init: str, dropout: float
    ) -> None:
        super().__init__()
        self.A = WindowEncoder(vocabulary_size, embedding_dim, embedding_init, dropout)
        self.gamma = nn.Parameter(torch.zeros(()))  # the weight of a window's position

    def forward(
        self,
        passages: Tensor,
        questions: Tensor,
        gaps: Tensor,
        entities: Tensor,
        positions: Tensor,
        sharing: Sharing,
    ) -> Any:
        """The question q [B, d], its attention on the windows [B, M], and their entities [B, M]."""
        q = self.A(questions, gaps[:, None])[:, 0]
        memories = self.A(passages, positions)  # [P, M, d]
        window_entities = sharing.per_question(entities.gather(1, positions))
        lengths = (passages != PAD).sum(1, keepdim=True)
        how_late = sharing.per_question(positions / lengths)
        scores = sharing.matmul(q, memories.mT) + self.gamma * how_late
        return q, masked_softmax(scores, window_entities < 0), window_entities


class WindowMemNet(WindowMemory):
    """One hop: attend to the windows, read them through a second encoder, and predict from that."""

    def __init__(self, outputs: int, first_word: int, **options: Any) -> None:
        super().__init__(**options)
        d = options["embedding_dim"]
        self.B = WindowEncoder(**options)
        self.H = small_linear(d, d)
        self.U = output_layer(d, outputs, first_word)

    def forward(self, candidates: Tensor, **tensors: Any) -> Tensor:  # type: ignore[override]
        q, alpha, _ = super().forward(**tensors)
        contents = self.B(tensors["passages"], tensors["positions"])  # [P, M, d]
        read = tensors["sharing"].matmul(alpha, contents)
        return scores_of(self.U, self.H(q) + read, candidates)

    def loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        return cross_entropy(scores, answers)

    def init_output(self, markers: Tensor) -> None:
        windows = self.B(markers, centres=torch.zeros_like(markers))[:, 0]
        copy_init(self.U, windows)


class SelfSupervisedMemNet(WindowMemory):
    """Learns to pick the answer's best window. To answer, it adds up each candidate's windows."""

    def forward(self, candidates: Tensor, **tensors: Any) -> Tensor:  # type: ignore[override]
        _, alpha, entities = super().forward(**tensors)
        return pointer_sum(alpha, entities, candidates, "amax" if self.training else "sum")

    def loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        """A question whose best window is already one of the answer's teaches nothing."""
        losses = F.nll_loss(scores, answers, reduction="none")
        is_wrong = scores.argmax(1) != answers
        return (losses * is_wrong).mean()
