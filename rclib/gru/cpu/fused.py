"""A GRU or LSTM layer for the CPU, one-way or bidirectional, as one autograd function.

The arithmetic is in `kernels.py`. Each thread runs one direction of a share of the batch from start
to finish. Results are added in a fixed order, so a given number of threads always gives the same
bits.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from rclib.gru.cpu import kernels
from rclib.gru.cpu.buffers import arrays_of, borrow
from rclib.gru.cpu.kernels import Dropout, Weights
from rclib.gru.cpu.matrices import whole_vectors
from rclib.gru.cpu.order import Order, distinct, reading_order
from rclib.gru.cpu.threads import in_parallel
from rclib.gru.cpu.workspace import Sizes, sizes_of, workspace

Array = np.ndarray

PARAMETERS = ("weight_ih_l0", "bias_ih_l0", "weight_hh_l0", "bias_hh_l0")
# In a share of the batch: each share packs the weights, and has its own gradient of them.
FEWEST_TOKENS = 256


def fused_rnn(
    x: Tensor, lengths: Tensor, layers: Sequence[nn.RNNBase], bfloat16: bool = False
) -> Tensor:
    """The states [B, T, H or 2H] of one or two layers over x [B, T, D], zero beyond lengths [B]."""
    if x.dim() != 3:
        raise ValueError(
            f"expected inputs of shape [B, T, {layers[0].input_size}], not {list(x.shape)}"
        )
    B, T, _ = x.shape
    rows = np.arange(B * T).reshape(B, T)
    return _apply(x.flatten(0, 1), rows, lengths, layers, Dropout(0.0, 0), bfloat16)


def fused_rnn_over_words(
    table: nn.Embedding,
    ids: Tensor,
    lengths: Tensor,
    layers: Sequence[nn.RNNBase],
    dropout: float,
    bfloat16: bool,
) -> Tensor:
    """`fused_rnn` over the vectors of ids [B, T], after dropout. Each word is looked up once."""
    words, rows = distinct(ids.long().flatten().contiguous().numpy(), table.num_embeddings)
    seed = int(torch.randint(2**32, ())) if dropout else 0
    vectors = table(torch.from_numpy(words))
    rows = rows.reshape(ids.shape)
    return _apply(vectors, rows, lengths, layers, Dropout(float(dropout), seed), bfloat16)


class Job(NamedTuple):
    """One direction of a share of the batch."""

    direction: int  # 0 is left to right
    sequences: Array  # longest first


@dataclass
class Pass:
    """What a call's forward and backward passes share."""

    rows: Array  # [B, T], the row of x that each token reads
    lengths: Array  # [B]
    sizes: Sizes
    dropout: Dropout
    bfloat16: bool
    keeps_tape: bool
    jobs: list[Job]

    def run(self, work: Callable[[int], None]) -> None:
        """Call work(0), work(1) and so on, one for each job."""
        D, _, P, G = self.sizes
        in_parallel(work, len(self.jobs), operations=G * P * (D + P) * int(self.lengths.sum()))

    def new_tape(self, job: Job) -> Array:
        """Beside products in bfloat16 the tape is in float16, which is finer than they are."""
        tokens = int(self.lengths[job.sequences].sum()) if self.keeps_tape else 0
        width = (2 * self.sizes.G - 1) * self.sizes.P
        if self.bfloat16:
            return borrow(tokens, width // 2).view(np.uint16)
        return borrow(tokens, width)

    def new_projections(self, order: Order) -> Array:
        """Room for W_i x + b_i of each row that is read, if tokens share those."""
        are_shared = self.dropout.rate == 0 and len(order.rows) < len(order.slots)
        return borrow(len(order.rows) if are_shared else 0, self.sizes.G * self.sizes.P)


def _apply(
    x: Tensor,
    rows: Array,
    lengths: Tensor,
    layers: Sequence[nn.RNNBase],
    dropout: Dropout,
    bfloat16: bool,
) -> Tensor:
    """The kernels check no bounds, so nothing of the wrong shape may get past here."""
    B, T = rows.shape
    parameters = [getattr(layer, name).contiguous() for layer in layers for name in PARAMETERS]
    sizes = sizes_of(parameters[0], parameters[2])
    if x.shape[1] != sizes.D:
        raise ValueError(f"expected inputs of shape [B, T, {sizes.D}], not {[B, T, x.shape[1]]}")
    counts = lengths.numpy().astype(np.int64, casting="same_kind")
    if counts.shape != (B,) or counts.min() < 1 or counts.max() > T:
        raise ValueError(f"expected {B} lengths, each from 1 to {T}, not {counts.tolist()}")
    wants_gradients = any(tensor.requires_grad for tensor in (x, *parameters))
    keeps_tape = torch.is_grad_enabled() and wants_gradients
    call = Pass(rows, counts, sizes, dropout, bfloat16, keeps_tape, _jobs(counts, len(layers)))
    return _FusedRNN.apply(call, x.contiguous(), *parameters)


def _jobs(lengths: Array, directions: int) -> list[Job]:
    """A job for each direction of each share. Dealing out the longest first evens the load."""
    longest_first = np.argsort(-lengths, kind="stable")
    wanted = math.ceil(torch.get_num_threads() / directions)
    shares = min(wanted, len(lengths), math.ceil(lengths.sum() / FEWEST_TOKENS))
    jobs = []
    for share in range(shares):
        sequences = longest_first[share::shares].copy()
        jobs += [Job(direction, sequences) for direction in range(directions)]
    return jobs


class _FusedRNN(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, call: Pass, x: Tensor, *parameters: Tensor) -> Tensor:
        inputs = x.detach().numpy()
        weights = _by_direction(parameters)
        H = call.sizes.H
        states = borrow(call.rows.size, len(weights) * H)
        tapes = [call.new_tape(job) for job in call.jobs]
        orders: dict[int, Order] = {}

        def work(index: int) -> None:
            direction, sequences = call.jobs[index]
            orders[index] = reading_order(
                sequences, call.lengths, call.rows, len(inputs), direction == 1
            )
            kernels.forward(
                inputs,
                weights[direction],
                orders[index],
                call.dropout,
                workspace(call.sizes, len(sequences), call.bfloat16, is_backward=False),
                call.new_projections(orders[index]),
                states,
                direction * H,
                tapes[index],
            )

        call.run(work)
        ctx.call = call
        ctx.orders = [orders[index] for index in range(len(call.jobs))]
        tape_tensors = [torch.from_numpy(tape) for tape in tapes]
        ctx.save_for_backward(x, *parameters, *tape_tensors)  # which frees the tapes after use
        return torch.from_numpy(states.reshape(*call.rows.shape, -1))

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        call: Pass = ctx.call
        orders: list[Order] = ctx.orders
        x, *saved = ctx.saved_tensors
        tapes = saved[-len(call.jobs) :]
        weights = _by_direction(saved[: -len(call.jobs)])
        inputs = x.detach().numpy()
        d_states = gradient.contiguous().numpy().reshape(call.rows.size, -1)
        wants_x = ctx.needs_input_grad[1]
        width = whole_vectors(call.sizes.D)
        d_rows = [borrow(len(order.rows) if wants_x else 0, width) for order in orders]
        d_weights = [Weights(*map(np.empty_like, weights[0])) for _ in call.jobs]

        def work(index: int) -> None:
            direction, sequences = call.jobs[index]
            kernels.backward(
                inputs,
                weights[direction],
                orders[index],
                call.dropout,
                workspace(call.sizes, len(sequences), call.bfloat16, is_backward=True),
                call.new_projections(orders[index]),
                d_states,
                direction * call.sizes.H,
                tapes[index].numpy(),
                d_rows[index],
                d_weights[index],
            )

        call.run(work)
        directions = len(weights)
        totals = d_weights[:directions]  # the first share's, to which the others are added
        for job, share in zip(call.jobs[directions:], d_weights[directions:], strict=True):
            for total, part in zip(totals[job.direction], share, strict=True):
                total += part
        d_x = _sum_of_rows(d_rows, orders, inputs.shape) if wants_x else None
        d_parameters = [torch.from_numpy(part) for total in totals for part in total]
        return None, d_x, *d_parameters


def _by_direction(parameters: Sequence[Tensor]) -> list[Weights]:
    arrays = arrays_of(*parameters)
    return [
        Weights(*arrays[first : first + len(PARAMETERS)])
        for first in range(0, len(arrays), len(PARAMETERS))
    ]


def _sum_of_rows(d_rows: list[Array], orders: list[Order], shape: tuple[int, ...]) -> Tensor:
    """The gradient of x, from that of the rows which each job read."""
    d_x = torch.from_numpy(borrow(*shape)).zero_()
    for order, part in zip(orders, d_rows, strict=True):
        kernels.add_rows(part, order.rows, d_x.numpy())
    return d_x
