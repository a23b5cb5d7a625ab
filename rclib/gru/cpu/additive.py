"""w^T tanh(key + query) for every token and question.

No [B, T, m] tensor is kept: going back, the tanh is redone. Each thread takes whole passages, with
all their questions, so no two add to the gradient of one key.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rclib.gru.cpu.buffers import arrays_of, borrow
from rclib.gru.cpu.cells import tanh
from rclib.gru.cpu.jit import kernel
from rclib.gru.cpu.matrices import clear
from rclib.gru.cpu.simd import LANES, load, store, sum_of_lanes, zeros
from rclib.gru.cpu.threads import in_slices

Array = np.ndarray

TANH_OPERATIONS = 16  # about what one costs, in multiplications


class Additive(torch.autograd.Function):
    """The shapes are those of `ops.additive`, with m a multiple of LANES."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, queries: Tensor, w: Tensor, passage: Tensor) -> Tensor:
        P, T, m = keys.shape
        B = len(passage)
        # The kernels check no bounds.
        if queries.shape != (B, m) or w.shape != (m,) or passage.min() < 0 or passage.max() >= P:
            raise ValueError("the keys, queries and passages do not fit each other")
        ctx.save_for_backward(keys, queries, w, passage)
        relevances = keys.new_empty(B, T)
        arrays = arrays_of(keys, queries, w[None], passage, relevances)
        operations = B * T * m * TANH_OPERATIONS
        in_slices(lambda some: _forward(some.start, some.stop, *arrays), P, operations)
        return relevances

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        keys, queries, w, passage = ctx.saved_tensors
        P, T, m = keys.shape
        d_keys = torch.from_numpy(borrow(P * T, m).reshape(P, T, m))
        d_queries = queries.new_zeros(queries.shape)
        d_w = queries.new_zeros(queries.shape)  # by question
        arrays = arrays_of(keys, queries, w[None], passage, gradient, d_keys, d_queries, d_w)
        operations = gradient.numel() * m * TANH_OPERATIONS
        in_slices(lambda some: _backward(some.start, some.stop, *arrays), P, operations)
        return d_keys, d_queries, d_w.sum(0), None


@kernel
def _forward(
    first: int, end: int, keys: Array, queries: Array, w: Array, passage: Array, relevances: Array
) -> None:
    """For the questions on passages first .. end - 1."""
    for b in range(len(queries)):
        if not first <= passage[b] < end:
            continue
        own_keys = keys[passage[b]]
        for t in range(len(own_keys)):
            total = zeros()
            for j in range(0, w.shape[1], LANES):
                total = total + load(w, 0, j) * tanh(load(own_keys, t, j) + load(queries, b, j))
            relevances[b, t] = sum_of_lanes(total)


@kernel
def _backward(
    first: int,
    end: int,
    keys: Array,
    queries: Array,
    w: Array,
    passage: Array,
    gradient: Array,
    d_keys: Array,
    d_queries: Array,
    d_w: Array,
) -> None:
    for number in range(first, end):
        clear(d_keys[number])
    for b in range(len(queries)):
        if not first <= passage[b] < end:
            continue
        own_keys = keys[passage[b]]
        d_own_keys = d_keys[passage[b]]
        for t in range(len(own_keys)):
            given = gradient[b, t]
            if given == 0:  # as in the padding, and for a question that has ended
                continue
            for j in range(0, w.shape[1], LANES):
                y = tanh(load(own_keys, t, j) + load(queries, b, j))
                d_sum = given * load(w, 0, j) * (1.0 - y * y)
                store(d_own_keys, t, j, load(d_own_keys, t, j) + d_sum)
                store(d_queries, b, j, load(d_queries, b, j) + d_sum)
                store(d_w, b, j, load(d_w, b, j) + given * y)
