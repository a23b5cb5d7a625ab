"""Operations around the GRU that are slow on a CPU in their stock form. Elsewhere they are the stock ones."""

from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rclib.gru.cpu.buffers import borrow


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """Dropout from 16 random bits a value, several times quicker than a draw for each. torch's generator seeds it."""
    if not (training and rate and _is_plain(x)):
        return F.dropout(x, rate, training)
    generator = np.random.PCG64(int(torch.randint(2**62, ())))
    bits = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    mask = borrow(1, x.numel())
    np.multiply(bits >= int(rate * 2**16), np.float32(1 / (1 - rate)), out=mask[0])
    return x * torch.from_numpy(mask).view(x.shape)


def bmm(x: Tensor, y: Tensor) -> Tensor:
    """`torch.bmm` for a large y, whose gradient goes into reused memory, laid out as y is."""
    return _Product.apply(x, y) if _is_plain(x) and _is_plain(y) else torch.bmm(x, y)


def additive(keys: Tensor, queries: Tensor, w: Tensor, passage: Tensor | None = None) -> Tensor:
    """w^T tanh(key + query), for the keys [P, T, m] of each query's passage.

    Queries [P, K, m] give [P, K, T]. Queries [B, m], with the passage [B] of each, give [B, T].
    """
    if passage is None:
        P, K, _ = queries.shape
        return additive(keys, queries.flatten(0, 1), w, torch.arange(P * K, device=keys.device) // K).view(P, K, -1)
    if all(map(_is_plain, (keys, queries, w))):
        from rclib.gru.cpu.additive import LANES, Additive  # numba is loaded only where it is used

        if len(w) % LANES == 0:
            return Additive.apply(keys, queries, w, passage)
    return (keys.index_select(0, passage) + queries[:, None]).tanh_() @ w


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, y: Tensor) -> Tensor:
        ctx.save_for_backward(x, y)
        return torch.bmm(x, y)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        x, y = ctx.saved_tensors
        memory = borrow(1, y.numel())  # shaped in numpy, as autograd adds in place only to what is not a view
        if y.is_contiguous():
            d_y = torch.bmm(x.mT, gradient, out=torch.from_numpy(memory.reshape(y.shape)))
        else:
            d_y = torch.bmm(gradient.mT, x, out=torch.from_numpy(memory.reshape(y.mT.shape))).mT
        return torch.bmm(gradient, y.mT), d_y


def _is_plain(x: Tensor) -> bool:
    return x.is_cpu and x.dtype == torch.float32
