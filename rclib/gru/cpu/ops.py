"""Operations around the GRU that are slow on a CPU in their stock form. Elsewhere they are the stock ones."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rclib.gru.cpu.buffers import borrow

MOST_THIN_ROWS = 12  # an estimate of where torch's product catches up


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """Dropout from 16 random bits a value, several times quicker than a draw for each. torch's generator seeds it."""
    if not (training and rate and suits_cpu_kernels(x)):
        return F.dropout(x, rate, training)
    generator = np.random.PCG64(int(torch.randint(2**62, ())))
    bits = generator.random_raw(-(-x.numel() // 4)).view(np.uint16)[: x.numel()]
    mask = borrow(1, x.numel())
    np.multiply(bits >= int(rate * 2**16), np.float32(1 / (1 - rate)), out=mask[0])
    return x * torch.from_numpy(mask).view(x.shape)


def bmm(x: Tensor, y: Tensor) -> Tensor:
    """`torch.bmm`, quicker where x has few rows and y is a batch of states [P, T, h], or their transpose."""
    is_thin = x.dim() == y.dim() == 3 and 0 < x.shape[1] <= MOST_THIN_ROWS
    if (
        is_thin
        and suits_cpu_kernels(x)
        and suits_cpu_kernels(y)
        and len(x) == len(y)
        and x.shape[2] == y.shape[1]
    ):
        from rclib.gru.cpu.thin import (  # numba is loaded only where it is used
            LANES,
            DotProducts,
            WeightedSums,
        )

        if y.is_contiguous() and y.shape[2] % LANES == 0:
            return WeightedSums.apply(x, y)
        if y.mT.is_contiguous() and y.shape[1] % LANES == 0:
            return DotProducts.apply(x, y.mT)
    return torch.bmm(x, y)


def additive(keys: Tensor, queries: Tensor, w: Tensor, passage: Tensor | None = None) -> Tensor:
    """w^T tanh(key + query), for the keys [P, T, m] of each query's passage.

    Queries [P, K, m] give [P, K, T]. Queries [B, m], with the passage [B] of each, give [B, T].
    """
    if passage is None:
        P, K, _ = queries.shape
        return additive(
            keys, queries.flatten(0, 1), w, torch.arange(P * K, device=keys.device) // K
        ).view(P, K, -1)
    if all(map(suits_cpu_kernels, (keys, queries, w))):
        from rclib.gru.cpu.additive import LANES, Additive  # numba is loaded only where it is used

        if len(w) % LANES == 0:
            return Additive.apply(keys, queries, w, passage)
    return (keys.index_select(0, passage) + queries[:, None]).tanh_() @ w


def suits_cpu_kernels(x: Tensor) -> bool:
    """Whether numba may do the work, and sizes may depend on values. A CUDA graph allows neither."""
    return x.is_cpu and x.dtype == torch.float32
