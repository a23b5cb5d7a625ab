"""Hill et al.'s (2016) window memory networks: one memory for each entity mention, made of the five words around it."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batch
from rclib.data.vocabulary import PAD, Vocabulary
from rclib.lab.systems.readers.base import Embedding, Reader, name_states, pointer_sum, small_linear
from rclib.settings import Settings

WIDTH = 5


class WindowEncoder(nn.Module):
    """sum_i E_i(x_i), with a table for each position in the window."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__()
        self.tables = nn.ModuleList(Embedding(vocabulary, settings) for _ in range(WIDTH))

    def forward(self, ids: Tensor, centres: Tensor) -> Tensor:
        """The windows of ids [n, T] around centres [n, M]: [n, M, d]."""
        padded = F.pad(ids, (WIDTH // 2, WIDTH // 2), value=PAD)
        # Tables that start from the same pretrained vectors are told apart by rotating their dimensions.
        words = [E(padded.gather(1, centres + i)).roll(i, 2) for i, E in enumerate(self.tables)]
        return torch.stack(words).sum(0) / words[0].shape[2] ** 0.25  # keeps c_i^T q near 1 at any width


class WindowMemory(Reader):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        self.A = WindowEncoder(vocabulary, settings)
        self.gamma = nn.Parameter(torch.zeros(()))  # the weight of a window's position in the passage

    def match(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """The question q [B, d], the windows' centres [P, M], their candidates [B, M] and their scores [B, M]."""
        centres = batch.mentions
        entities = batch.p_entities.gather(1, centres)[batch.passage]
        q = self.A(batch.q, batch.gaps[:, None])[:, 0]
        position = (centres / batch.p_lengths[:, None])[batch.passage]
        scores = batch.matmul(q, self.A(batch.p, centres).mT) + self.gamma * position
        return q, centres, entities, scores.masked_fill(entities < 0, -torch.inf)


class WindowMemNet(WindowMemory):
    """One hop: attend to the windows, read them through a second encoder, and predict from what was read."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        self.B = WindowEncoder(vocabulary, settings)
        self.H = small_linear(settings.embedding_dim, settings.embedding_dim)
        self.U = self.output(settings.embedding_dim)

    def forward(self, batch: Batch) -> Tensor:
        q, centres, _, scores = self.match(batch)
        return self.U(self.H(q) + batch.matmul(scores.softmax(1), self.B(batch.p, centres)))

    def start_as_copier(self, markers: Tensor) -> None:
        name_states(self.U, self.B(markers, torch.zeros_like(markers))[:, 0])


class SelfSupervisedMemNet(WindowMemory):
    """Learns to pick a window of the answer, and answers with the candidate whose windows weigh most."""

    def candidate_logits(self, batch: Batch) -> Tensor:
        _, _, entities, scores = self.match(batch)
        return pointer_sum(scores.softmax(1), entities, batch)

    def loss(self, batch: Batch) -> Tensor:
        """The target is the answer's best window. A question whose best window is already that one teaches nothing."""
        _, _, entities, scores = self.match(batch)
        target = scores.masked_fill(entities != batch.answers[:, None], -torch.inf).argmax(1)
        return (F.cross_entropy(scores, target, reduction="none") * (scores.argmax(1) != target)).mean()
