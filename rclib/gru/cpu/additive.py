"""w^T tanh(key + query) for every token and question, with no [B, T, m] tensor: going back, the tanh is redone."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rclib.gru.cpu.cells import tanh
from rclib.gru.cpu.jit import kernel
from rclib.gru.cpu.simd import LANES, load, store

Array = np.ndarray


class Additive(torch.autograd.Function):
    """The shapes are those of `ops.additive`, with m a multiple of LANES."""

    @staticmethod
    def forward(ctx: Any, keys: Tensor, queries: Tensor, w: Tensor, passage: Tensor) -> Tensor:
        (P, T, m), B = keys.shape, len(passage)
        if queries.shape != (B, m) or w.shape != (m,) or passage.min() < 0 or passage.max() >= P:
            raise ValueError("the keys, queries and passages do not fit each other")  # the kernels check no bounds
        ctx.save_for_backward(keys, queries, w, passage)
        relevances = keys.new_empty(B, T)
        _forward(*_matrices(keys, queries, w, relevances, keys.new_empty(LANES)), T * passage.numpy())
        return relevances

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        keys, queries, w, passage = ctx.saved_tensors
        d_keys, d_queries, d_w = (torch.zeros(x.shape) for x in (keys, queries, queries))  # d_w is by question
        given, results = _matrices(keys, queries, w, gradient), _matrices(d_keys, d_queries, d_w)
        _backward(*given, keys.shape[1] * passage.numpy(), *results)
        return d_keys, d_queries, d_w.sum(0), None


def _matrices(*tensors: Tensor) -> list[Array]:
    return [x.detach().contiguous().numpy().reshape(-1, x.shape[-1]) for x in tensors]


@kernel
def _forward(keys: Array, queries: Array, w: Array, relevances: Array, lanes: Array, firsts: Array) -> None:
    """Question b's keys begin at row firsts[b]. `lanes` is room for one vector."""
    for b in range(len(queries)):
        for t in range(relevances.shape[1]):
            total = load(w, 0, 0) * tanh(load(keys, firsts[b] + t, 0) + load(queries, b, 0))
            for j in range(LANES, w.shape[1], LANES):
                total = total + load(w, 0, j) * tanh(load(keys, firsts[b] + t, j) + load(queries, b, j))
            store(lanes, 0, 0, total)
            relevance = lanes[0, 0]
            for j in range(1, LANES):
                relevance += lanes[0, j]
            relevances[b, t] = relevance


@kernel
def _backward(
    keys: Array, queries: Array, w: Array, gradient: Array, firsts: Array, d_keys: Array, d_queries: Array, d_w: Array
) -> None:
    for b in range(len(queries)):
        for t in range(gradient.shape[1]):
            k, given = firsts[b] + t, gradient[b, t]
            if given == 0:  # as in the padding, and for a question that has ended
                continue
            for j in range(0, w.shape[1], LANES):
                y = tanh(load(keys, k, j) + load(queries, b, j))
                d_sum = given * load(w, 0, j) * (1.0 - y * y)
                store(d_keys, k, j, load(d_keys, k, j) + d_sum)
                store(d_queries, b, j, load(d_queries, b, j) + d_sum)
                store(d_w, b, j, load(d_w, b, j) + given * y)
