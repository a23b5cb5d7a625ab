"""The output layer and its loss, for readers that may choose any word of the vocabulary."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from rclib.gru.cpu import ops
from rclib.gru.cpu.buffers import borrow


def scores_of(layer: nn.Linear, x: Tensor, ids: Tensor) -> Tensor:
    """`layer(x).gather(1, ids)`, for x [B, h] and ids [B, C]."""
    are_few = ids.shape[1] * layer.in_features < layer.out_features
    if are_few:  # their rows take less room than all the scores would
        return torch.einsum("bch,bh->bc", layer.weight[ids], x) + layer.bias[ids]
    if ops.suits_cpu_kernels(x) and _are_all(ids, layer.out_features):
        return _Linear.apply(x, layer.weight, layer.bias)
    return layer(x).gather(1, ids)


def cross_entropy(scores: Tensor, answers: Tensor) -> Tensor:
    """`F.cross_entropy`, for scores [B, C] and answers [B]."""
    if ops.suits_cpu_kernels(scores):
        return _CrossEntropy.apply(scores, answers)
    return F.cross_entropy(scores, answers)


def _are_all(ids: Tensor, count: int) -> bool:
    """Whether the rows are views of one row, which is 0, 1, ..., count - 1."""
    return ids.stride(0) == 0 and torch.equal(ids[0], torch.arange(count))


# On a CPU, getting fresh memory for a [B, 50000] tensor takes longer than filling it. The two
# functions below reuse theirs.


class _Linear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        scores = torch.from_numpy(borrow(len(x), len(weight)))
        return torch.addmm(bias, x, weight.T, out=scores)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        x, weight = ctx.saved_tensors
        return gradient @ weight, gradient.T @ x, gradient.sum(0)


class _CrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, scores: Tensor, answers: Tensor) -> Tensor:
        log_p = torch.log_softmax(scores, 1, out=torch.from_numpy(borrow(*scores.shape)))
        ctx.save_for_backward(log_p, answers)
        return F.nll_loss(log_p, answers)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        log_p, answers = ctx.saved_tensors
        errors = torch.softmax(log_p, 1, out=torch.from_numpy(borrow(*log_p.shape)))
        errors[torch.arange(len(answers)), answers] -= 1
        return errors.mul_(gradient / len(answers)), None
