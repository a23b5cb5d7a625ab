"""Ways to weigh a passage's tokens against a question. Each maps p~ [P, T, h] and q [B, h] to relevances [B, T]."""

import torch
from torch import Tensor, nn

from rclib.systems.readers.base import small_linear
from rclib.training.batches import Batch


class Bilinear(nn.Module):
    """q^T W_s p~_i, the paper's choice."""

    def __init__(self, h: int) -> None:
        super().__init__()
        self.W_s = small_linear(h, h)

    def forward(self, p: Tensor, q: Tensor, batch: Batch) -> Tensor:
        return batch.matmul(q @ self.W_s.weight, p.mT)


class Tanh(nn.Module):
    """w^T tanh(W_ym p~_i + W_um q), as in the Attentive Reader. It starts as small as the bilinear one."""

    def __init__(self, h: int) -> None:
        super().__init__()
        self.W_ym, self.W_um, self.w = (
            small_linear(h, h // 2, bias=True),
            small_linear(h, h // 2),
            small_linear(h // 2, 1),
        )

    def forward(self, p: Tensor, q: Tensor, batch: Batch) -> Tensor:
        return self.w(torch.tanh(batch.per_question(self.W_ym(p)) + self.W_um(q)[:, None]))[:, :, 0]


class Dot(nn.Module):
    """q^T p~_i"""

    def __init__(self, h: int) -> None:
        super().__init__()

    def forward(self, p: Tensor, q: Tensor, batch: Batch) -> Tensor:
        return batch.matmul(q, p.mT)


class Uniform(Dot):
    """The same for every token, as in the Uniform Reader."""

    def forward(self, p: Tensor, q: Tensor, batch: Batch) -> Tensor:
        return q.new_zeros(batch.shape.B, batch.shape.T)


ATTENTIONS = {"bilinear": Bilinear, "tanh": Tanh, "dot": Dot, "uniform": Uniform}


def over_tokens(relevance: Tensor, batch: Batch) -> Tensor:
    """softmax_i, with no weight on the padding."""
    return relevance.masked_fill(~batch.is_token, -torch.inf).softmax(1)
