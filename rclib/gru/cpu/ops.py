"""Operations around the GRU whose stock form is slow on a CPU. Elsewhere the stock form is used."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from rclib.gru.cpu.buffers import borrow

MOST_THIN_ROWS = 12  # an estimate of where torch's product catches up


def dropout(x: Tensor, rate: float, training: bool = True) -> Tensor:
    """Dropout from 16 random bits a value, which is several times quicker. torch seeds it."""
    if not (training and rate and suits_cpu_kernels(x)):
        return F.dropout(x, rate, training)
    generator = np.random.PCG64(int(torch.randint(2**62, ())))
    draws = generator.random_raw(math.ceil(x.numel() / 4))  # of 64 bits each
    bits = draws.view(np.uint16)[: x.numel()]
    mask = borrow(1, x.numel())
    np.multiply(bits >= int(rate * 2**16), np.float32(1 / (1 - rate)), out=mask[0])
    return x * torch.from_numpy(mask).view(x.shape)


def bmm(x: Tensor, y: Tensor) -> Tensor:
    """`torch.bmm`, quicker where x has few rows and y is states [P, T, h] or their transpose."""
    if _is_thin_product(x, y):
        from rclib.gru.cpu.thin import LANES, DotProducts, WeightedSums  # which loads numba

        if y.is_contiguous() and y.shape[2] % LANES == 0:
            return WeightedSums.apply(x, y)
        if y.mT.is_contiguous() and y.shape[1] % LANES == 0:
            return DotProducts.apply(x, y.mT)
    return torch.bmm(x, y)


def _is_thin_product(x: Tensor, y: Tensor) -> bool:
    if x.dim() != 3 or y.dim() != 3:
        return False
    shapes_fit = len(x) == len(y) and x.shape[2] == y.shape[1]
    is_thin = 0 < x.shape[1] <= MOST_THIN_ROWS
    return shapes_fit and is_thin and suits_cpu_kernels(x) and suits_cpu_kernels(y)


def additive(keys: Tensor, queries: Tensor, w: Tensor, passage: Tensor | None = None) -> Tensor:
    """w^T tanh(key + query), for the keys [P, T, m] of each query's passage.

    Queries [P, K, m] give [P, K, T]. Queries [B, m], with the passage [B] of each, give [B, T].
    """
    if passage is None:
        P, K, _ = queries.shape
        passage = torch.arange(P * K, device=keys.device) // K
        return additive(keys, queries.flatten(0, 1), w, passage).view(P, K, -1)
    if all(map(suits_cpu_kernels, (keys, queries, w))):
        from rclib.gru.cpu.additive import LANES, Additive  # numba is loaded only where it is used

        if len(w) % LANES == 0:
            return Additive.apply(keys, queries, w, passage)
    return (keys.index_select(0, passage) + queries[:, None]).tanh_() @ w


def suits_cpu_kernels(x: Tensor) -> bool:
    """Whether numba may do the work, and sizes may depend on values. A CUDA graph bars both."""
    return x.is_cpu and x.dtype == torch.float32
