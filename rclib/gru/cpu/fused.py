"""A GRU or LSTM layer for the CPU, one-way or bidirectional, as one autograd function that hands work to threads.

The arithmetic, and the meaning of the sizes, are in `kernels.py`. Each thread runs one direction of a share of the
batch from start to finish. Results are added in a fixed order, so a given number of threads always gives the same bits.
"""

import math
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, reduce
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from rclib.gru.cpu import kernels
from rclib.gru.cpu.buffers import borrow
from rclib.gru.cpu.ops import no_denormals
from rclib.gru.cpu.simd import LANES

Array = np.ndarray

PARAMETERS = ("weight_ih_l0", "bias_ih_l0", "weight_hh_l0", "bias_hh_l0")
CHUNK_TOKENS = 64
FEWEST_ROWS = 4  # a thinner share of the batch makes poor use of the matrix product
LEAST_THREADED_WORK = 4_000_000  # multiplications in a forward pass; with fewer, waking a thread does not pay


def fused_rnn(x: Tensor, lengths: Tensor, left_to_right: nn.RNNBase, *right_to_left: nn.RNNBase) -> Tensor:
    """The states [B, T, H or 2H] of one or two one-way layers over x [B, T, D], zero beyond lengths [B]."""
    parameters = [getattr(layer, name) for layer in (left_to_right, *right_to_left) for name in PARAMETERS]
    # The kernels check no bounds, so nothing of the wrong shape may reach them.
    if x.dim() != 3 or x.shape[2] != left_to_right.input_size:
        raise ValueError(f"expected inputs of shape [B, T, {left_to_right.input_size}], not {list(x.shape)}")
    sizes = lengths.numpy().astype(np.int64, casting="same_kind")
    if sizes.shape != (len(x),) or (sizes < 1).any() or (sizes > x.shape[1]).any():
        raise ValueError(f"expected {len(x)} lengths, each from 1 to {x.shape[1]}, not {sizes.tolist()}")
    training = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in (x, *parameters))
    return _FusedRNN.apply(x.contiguous(), sizes, training, *parameters)


class Job(NamedTuple):
    """One direction of a share of the batch."""

    direction: int  # 0 is left to right
    tokens: Array  # [N], rows of the flattened batch in the order of reading
    starts: Array  # [steps + 1], where each step begins in `tokens`


class _FusedRNN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, lengths: Array, training: bool, *parameters: Tensor) -> Tensor:
        (B, T, D), (ways, G, H, P) = x.shape, _sizes(parameters)
        jobs = _plan(lengths, T, ways)
        inputs = x.detach().numpy().reshape(B * T, D)
        states = _zero_padded(lengths, T, ways * H)
        tapes = [borrow(len(job.tokens) if training else 0, (2 * G - 1) * P) for job in jobs]

        def work(index: int) -> None:
            direction, tokens, starts = job = jobs[index]
            w_input, w_hidden = (_panels(matrix.T) for matrix in _weights(parameters, direction))
            s = kernels.Scratch(*_scratch(job, D, P, G * P, G * P, P))
            kernels.forward(inputs, w_input, w_hidden, tokens, starts, states, direction * H, H, s, tapes[index])

        threaded = ways * G * P * (D + P) * int(lengths.sum()) >= LEAST_THREADED_WORK
        _run(work, len(jobs), threaded)
        if training:
            ctx.jobs, ctx.lengths, ctx.threaded = jobs, lengths, threaded
            ctx.save_for_backward(x, *parameters, *map(torch.from_numpy, tapes))
        return torch.from_numpy(states.reshape(B, T, ways * H))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        (x, *saved), jobs, wants_x = ctx.saved_tensors, ctx.jobs, ctx.needs_input_grad[0]
        parameters, tapes = saved[: -len(jobs)], saved[-len(jobs) :]
        (B, T, D), (ways, G, H, P) = x.shape, _sizes(parameters)
        inputs = x.detach().numpy().reshape(B * T, D)
        d_states = gradient.contiguous().numpy().reshape(B * T, ways * H)
        d_x = [_zero_padded(ctx.lengths, T if wants_x else 0, D) for _ in range(ways)]
        d_w_input, d_w_hidden = ([_zeros(rows + 1, G * P) for _ in jobs] for rows in (D, P))

        def work(index: int) -> None:
            direction, tokens, starts = job = jobs[index]
            w_input, w_hidden = (_panels(matrix[:, :-1]) for matrix in _weights(parameters, direction))
            d_hidden, d_inputs, *rest = _scratch(job, P, D, D, P, G * P, G * P, P)
            s = kernels.Scratch(*rest)
            if G != kernels.GRU_GATES:
                s = s._replace(from_input=s.from_hidden)
            panels = (d.reshape(len(d), -1, LANES).transpose(1, 0, 2)[:-1] for d in (s.from_input, s.from_hidden))
            given = inputs, w_input, w_hidden, tokens, starts, d_states, direction * H, H
            results = d_x[direction], d_w_input[index], d_w_hidden[index]
            kernels.backward(*given, s, *panels, d_hidden, d_inputs, tapes[index].numpy(), *results)

        _run(work, len(jobs), ctx.threaded)
        d_parameters = [
            part
            for direction in range(ways)
            for shares, width in ((d_w_input, D), (d_w_hidden, H))
            for part in _split(reduce(np.add, shares[direction::ways]).T, G, H, width)
        ]
        total = reduce(Tensor.add_, map(torch.from_numpy, d_x)).view(B, T, D) if wants_x else None
        return total, None, None, *d_parameters


def _sizes(parameters: Sequence[Tensor]) -> tuple[int, int, int, int]:
    """The number of directions, and G, H and P."""
    rows, H = parameters[2].shape
    return len(parameters) // len(PARAMETERS), rows // H, H, _whole_vectors(H)


def _plan(lengths: Array, width: int, ways: int) -> list[Job]:
    """A job for each direction of each share of the batch. Rows are dealt out longest first, to even the load."""
    longest_first = np.argsort(-lengths, kind="stable")
    shares = min(math.ceil(torch.get_num_threads() / ways), math.ceil(len(lengths) / FEWEST_ROWS))
    jobs = []
    for share in range(shares):
        rows = longest_first[share::shares]
        step = np.arange(lengths[rows[0]])[:, None]
        running = step < lengths[rows]  # [steps, rows]
        starts = np.concatenate([[0], running.sum(axis=1).cumsum()])
        places = step, lengths[rows] - 1 - step
        jobs += [Job(direction, (rows * width + places[direction])[running], starts) for direction in range(ways)]
    return jobs


def _scratch(job: Job, *widths: int) -> list[Array]:
    """Zeros for a chunk, with a spare vector on each row: rows a power of two apart would compete for cache lines."""
    rows = max(2, min(len(job.tokens), max(job.starts[1], CHUNK_TOKENS)))  # numba would compile afresh for one row
    return [_zeros(rows, _whole_vectors(width) + LANES) for width in widths]


def _zeros(rows: int, columns: int) -> Array:
    matrix = borrow(rows, columns)
    matrix.fill(0.0)
    return matrix


def _run(work: Callable[[int], None], count: int, threaded: bool) -> None:
    """Call work(0) .. work(count - 1), on as many threads as torch may use, this one among them."""
    threads = min(count, torch.get_num_threads()) if threaded else 1

    @no_denormals()
    def take_turns(first: int) -> None:
        for index in range(first, count, threads):
            work(index)

    others = [_workers(os.getpid(), threads - 1).submit(take_turns, first) for first in range(1, threads)]
    take_turns(0)
    for other in others:
        other.result()


@cache
def _workers(process: int, count: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(count, thread_name_prefix="rclib-gru")


def _whole_vectors(size: int) -> int:
    return -(-size // LANES) * LANES


def _weights(parameters: Sequence[Tensor], direction: int) -> Iterator[Array]:
    """One direction's matrices, [GP, D + 1] and [GP, P + 1], filled out with zeros. The last column is the bias."""
    w_input, b_input, w_hidden, b_hidden = (p.detach().numpy() for p in parameters[4 * direction : 4 * direction + 4])
    _, G, H, P = _sizes(parameters)
    for weight, bias, columns in ((w_input, b_input, w_input.shape[1]), (w_hidden, b_hidden, P)):
        gates = np.zeros((G, P, columns + 1), np.float32)
        gates[:, :H, : weight.shape[1]], gates[:, :H, -1] = weight.reshape(G, H, -1), bias.reshape(G, H)
        yield gates.reshape(G * P, -1)


def _split(matrix: Array, G: int, H: int, width: int) -> tuple[Tensor, Tensor]:
    """A weight [GH, width] and its bias [GH], from a matrix laid out as those of `_weights`."""
    gates = matrix.reshape(G, -1, matrix.shape[1])[:, :H]
    return torch.from_numpy(gates[:, :, :width].copy()).view(-1, width), torch.from_numpy(gates[:, :, -1].flatten())


def _panels(matrix: Array) -> Array:
    """A matrix [K, columns] cut into upright strips [columns / LANES, K, LANES], which a product reads in order."""
    depth, columns = matrix.shape
    whole, rest = divmod(columns, LANES)
    panels = borrow(depth, _whole_vectors(columns)).reshape(-1, depth, LANES)
    panels[:whole] = matrix[:, : whole * LANES].reshape(depth, whole, LANES).transpose(1, 0, 2)
    panels[whole:, :, :rest] = matrix[:, whole * LANES :]
    panels[whole:, :, rest:] = 0.0
    return panels


def _zero_padded(lengths: Array, width: int, features: int) -> Array:
    """A flattened batch [B * T, features], zero in the padding and unset elsewhere."""
    batch = borrow(len(lengths) * width, features)
    batch[np.flatnonzero(np.arange(width) >= lengths[:, None])] = 0.0
    return batch
