"""The products of attention: a few questions [K] against the states [T, h] of their passage.

A matrix library spends most of its time rearranging so thin a product. These loops read each state
once. h is a multiple of LANES, and each thread takes whole passages.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rclib.gru.cpu.buffers import arrays_of, borrow
from rclib.gru.cpu.jit import kernel
from rclib.gru.cpu.matrices import clear
from rclib.gru.cpu.simd import LANES, load, store, sum_of_lanes, zeros
from rclib.gru.cpu.threads import in_slices

Array = np.ndarray


class DotProducts(torch.autograd.Function):
    """queries [P, K, h] @ states [P, T, h].mT -> [P, K, T]"""

    @staticmethod
    def forward(ctx: Any, queries: Tensor, states: Tensor) -> Tensor:
        ctx.save_for_backward(queries, states)
        products = _like(queries, states.shape[1])
        _by_passage((_dot_products, queries, states, products))
        return products

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        queries, states = ctx.saved_tensors
        d_queries = _like(queries, queries.shape[2])
        d_states = _like(states, states.shape[2])
        _by_passage(
            (_weighted_sums, gradient, states, d_queries),
            (_outer_products, gradient, queries, d_states),
        )
        return d_queries, d_states


class WeightedSums(torch.autograd.Function):
    """weights [P, K, T] @ states [P, T, h] -> [P, K, h]"""

    @staticmethod
    def forward(ctx: Any, weights: Tensor, states: Tensor) -> Tensor:
        ctx.save_for_backward(weights, states)
        sums = _like(weights, states.shape[2])
        _by_passage((_weighted_sums, weights, states, sums))
        return sums

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        weights, states = ctx.saved_tensors
        d_weights = _like(weights, weights.shape[2])
        d_states = _like(states, states.shape[2])
        _by_passage(
            (_dot_products, gradient, states, d_weights),
            (_outer_products, weights, gradient, d_states),
        )
        return d_weights, d_states


def _like(x: Tensor, width: int) -> Tensor:
    """An unset tensor with x's first two sizes.

    It is shaped in numpy, as autograd does not add in place to a view.
    """
    P, rows, _ = x.shape
    return torch.from_numpy(borrow(P * rows, width).reshape(P, rows, width))


def _by_passage(*calls: tuple[Callable[..., None], Tensor, Tensor, Tensor]) -> None:
    """Call each kernel on its two operands and its result."""
    prepared = [(loop, arrays_of(*tensors)) for loop, *tensors in calls]

    def work(passages: slice) -> None:
        for loop, arrays in prepared:
            loop(*(array[passages] for array in arrays))

    _, x, states, _ = calls[0]
    in_slices(work, len(x), operations=x.shape[1] * states.numel())


@kernel
def _dot_products(queries: Array, states: Array, products: Array) -> None:
    for passage in range(len(states)):
        q = queries[passage]
        p = states[passage]
        for t in range(len(p)):
            for k in range(len(q)):
                total = zeros()
                for j in range(0, p.shape[1], LANES):
                    total = total + load(q, k, j) * load(p, t, j)
                products[passage, k, t] = sum_of_lanes(total)


@kernel
def _weighted_sums(weights: Array, states: Array, sums: Array) -> None:
    for passage in range(len(states)):
        p = states[passage]
        totals = sums[passage]
        clear(totals)
        for t in range(len(p)):
            for k in range(len(totals)):
                weight = weights[passage, k, t]
                if weight != 0:  # it is zero in the padding
                    for j in range(0, p.shape[1], LANES):
                        store(totals, k, j, load(totals, k, j) + weight * load(p, t, j))


@kernel
def _outer_products(weights: Array, vectors: Array, sums: Array) -> None:
    """sums [P, T, h] = weights [P, K, T].mT @ vectors [P, K, h]"""
    for passage in range(len(sums)):
        v = vectors[passage]
        totals = sums[passage]
        for t in range(len(totals)):
            weight = weights[passage, 0, t]
            for j in range(0, v.shape[1], LANES):
                store(totals, t, j, weight * load(v, 0, j))
            for k in range(1, len(v)):
                weight = weights[passage, k, t]
                if weight != 0:
                    for j in range(0, v.shape[1], LANES):
                        store(totals, t, j, load(totals, t, j) + weight * load(v, k, j))
