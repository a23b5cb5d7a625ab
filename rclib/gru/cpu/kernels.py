"""One direction of a GRU or an LSTM, forward and backward, as compiled loops for one thread.

Each token reads a row of the matrix x, such as its word's vector, and padding is never visited.
Only the product with h must be done step by step; the others are done for a chunk of steps at once.
While a step multiplies, it fetches the next stretch of the tape from memory, so that nothing waits
for it.

With no dropout, all the tokens that read one row have the same W_i x + b_i. Given room for those
*projections*, each is computed once, and its gradient is summed before it is multiplied. In text,
that spares three rows in four.

`workspace.py` names the sizes. d_v is the gradient of the loss with respect to v.
"""

from typing import NamedTuple

import numpy as np

from rclib.gru.cpu.cells import gru_step, gru_step_back, lstm_step, lstm_step_back
from rclib.gru.cpu.jit import inlined, kernel, routine
from rclib.gru.cpu.matrices import (
    add_outer_products,
    add_row,
    clear,
    copy_row,
    multiply,
    pack,
    span,
)
from rclib.gru.cpu.order import Order
from rclib.gru.cpu.simd import LANES, load, random_bits, store
from rclib.gru.cpu.workspace import GRU_GATES, Sizes, Workspace

Array = np.ndarray


class Weights(NamedTuple):
    """A direction's parameters, or their gradients, as torch keeps them."""

    w_input: Array  # [GH, D]
    b_input: Array  # [GH]
    w_hidden: Array  # [GH, H]
    b_hidden: Array  # [GH]


class Dropout(NamedTuple):
    """The mask depends only on the seed and the position, so every pass draws the same one."""

    rate: float
    seed: int


@kernel
def forward(
    x: Array,  # [rows, D]
    weights: Weights,
    order: Order,
    dropout: Dropout,
    s: Workspace,
    projections: Array,  # [U, GP] to work in; or no rows, to multiply for each token
    states: Array,  # [B * T, H or 2H]; H columns are written, beginning at `column`
    column: int,
    tape: Array,  # [N, (2G - 1) P], written; or no rows, to keep nothing
) -> None:
    """Run the layer over every token."""
    _, H, P, G = s.sizes
    starts = order.starts
    positions = order.positions
    capacity = len(s.inputs)
    _reset(s)
    _transpose_in(weights.w_input, weights.b_input, s.sizes, s.input_matrix)
    _transpose_in(weights.w_hidden, weights.b_hidden, s.sizes, s.hidden_matrix)
    pack(s.input_matrix[:, : G * P], s.w_input)
    pack(s.hidden_matrix[:, : G * P], s.w_hidden)
    for position in order.padding:
        copy_row(s.hidden, 0, 0, states, position, column, H)  # which is still zero

    for base in range(0, len(projections), capacity):
        count = _read_rows(x, order.rows[base : base + capacity], s)
        _project(s, projections[base : base + count, : G * P])

    first = 0
    while first < len(starts) - 1:  # the chunk is steps first .. last - 1
        base = starts[first]
        last = first + 1
        while last < len(starts) - 1 and starts[last + 1] - base <= capacity:
            last += 1
        count = starts[last] - base
        if len(projections):
            for k in range(count):
                copy_row(projections, order.slots[base + k], 0, s.from_input, k, 0, G * P)
        else:
            _read_tokens(x, order, base, count, dropout, s)
            _project(s, s.from_input[:count, : G * P])

        for step in range(first, last):
            top = starts[step] - base
            running = starts[step + 1] - starts[step]
            soon = span(tape[starts[step + 1] : starts[step + 1] + running])
            sums = s.from_hidden[:running, : G * P]
            multiply(s.hidden[:running, : P + 1], s.w_hidden, sums, np.bool_(False), s.spare, soon)
            if G == GRU_GATES:
                gru_step(s, P, top, running, tape[base : base + count])
            else:
                lstm_step(s, P, top, running, tape[base : base + count])
            for i in range(running):
                copy_row(s.hidden, i, 0, states, positions[starts[step] + i], column, H)
        first = last


@kernel
def backward(
    x: Array,
    weights: Weights,
    order: Order,
    dropout: Dropout,
    s: Workspace,
    d_projections: Array,  # as `projections`
    d_states: Array,  # [B * T, H or 2H]; H columns are read, beginning at `column`
    column: int,
    tape: Array,  # as `forward` left it
    d_rows: Array,  # [U, D], written: the gradient of the rows read; or no rows, to skip it
    d_weights: Weights,  # written
) -> None:
    """Carry the gradient back from the last step to the first.

    A token's row of `hidden` holds the gradient of its output until its step, and then the state
    that it started from.
    """
    D, H, P, G = s.sizes
    starts = order.starts
    positions = order.positions
    capacity = len(s.inputs)
    is_gru = G == GRU_GATES
    _reset(s)
    _pack_upright(weights.w_input, s, s.w_input)
    _pack_upright(weights.w_hidden, s, s.w_hidden)
    clear(d_projections)
    clear(d_rows)

    last = len(starts) - 1
    while last > 0:  # the chunk is steps first .. last - 1
        first = last - 1
        while first > 0 and starts[last] - starts[first - 1] <= capacity:
            first -= 1
        base = starts[first]
        count = starts[last] - base
        for k in range(count):
            copy_row(d_states, positions[base + k], column, s.hidden, k, 0, H)

        for step in range(last - 1, first - 1, -1):
            top = starts[step] - base
            running = starts[step + 1] - starts[step]
            if is_gru:
                gru_step_back(s, P, top, running, tape[base : base + count])
            else:
                lstm_step_back(s, P, top, running, tape[base : base + count])
            soon = span(tape[starts[max(0, step - 1)] : starts[step]])
            d_sums = s.from_hidden[top : top + running, : G * P]
            multiply(d_sums, s.w_hidden, s.d_hidden[:running, :P], is_gru, s.spare, soon)

        d_sums = s.from_hidden[:count, : G * P]
        old_states = s.hidden[:count, : P + 1]
        add_outer_products(old_states, d_sums, s.hidden_matrix[:, : G * P], s.sums, s.spare)
        if len(d_projections):
            for k in range(count):
                add_row(s.from_input, k, d_projections, order.slots[base + k])
        else:
            _read_tokens(x, order, base, count, dropout, s)
            d_inputs = s.d_inputs[: count if len(d_rows) else 0, :D]
            _project_back(s, s.from_input[:count, : G * P], d_inputs)
            for k in range(len(d_inputs)):
                _drop(s.d_inputs, k, D, positions[base + k], dropout)
                add_row(s.d_inputs, k, d_rows, order.slots[base + k])
        last = first

    for base in range(0, len(d_projections), capacity):
        count = _read_rows(x, order.rows[base : base + capacity], s)
        d_sums = d_projections[base : base + count, : G * P]
        _project_back(s, d_sums, d_rows[base : base + count, :D])
    _transpose_out(s.input_matrix, s.sizes, d_weights.w_input, d_weights.b_input)
    _transpose_out(s.hidden_matrix, s.sizes, d_weights.w_hidden, d_weights.b_hidden)


@kernel
def add_rows(source: Array, rows: Array, target: Array) -> None:
    """target[rows] += source"""
    for i in range(len(rows)):
        add_row(source, i, target, rows[i])


@routine
def _reset(s: Workspace) -> None:
    """Forget the last call, and write the constants that multiply the biases."""
    for matrix in (s.inputs, s.hidden, s.cells, s.d_hidden, s.input_matrix, s.hidden_matrix):
        clear(matrix)
    for k in range(len(s.inputs)):
        s.inputs[k, s.sizes.D] = 1.0
        s.hidden[k, s.sizes.P] = 1.0


@routine
def _read_rows(x: Array, rows: Array, s: Workspace) -> int:
    for k in range(len(rows)):
        copy_row(x, rows[k], 0, s.inputs, k, 0, s.sizes.D)
    return len(rows)


@routine
def _read_tokens(
    x: Array, order: Order, base: int, count: int, dropout: Dropout, s: Workspace
) -> None:
    """Put the inputs of a chunk's tokens, after dropout, in `inputs`."""
    D = s.sizes.D
    for k in range(count):
        copy_row(x, order.rows[order.slots[base + k]], 0, s.inputs, k, 0, D)
    for k in range(count):
        _drop(s.inputs, k, D, order.positions[base + k], dropout)
        s.inputs[k, D] = 1.0  # which may have been dropped with its neighbours


@inlined
def _drop(matrix: Array, k: int, D: int, position: int, dropout: Dropout) -> None:
    """Multiply row k by the dropout mask of a position."""
    if dropout.rate > 0:
        scale = 1 / (1 - dropout.rate)
        for j in range(0, D, LANES):
            kept = random_bits(dropout.seed + position * D + j, dropout.rate)
            store(matrix, k, j, load(matrix, k, j) * kept * scale)


@routine
def _project(s: Workspace, sums: Array) -> None:
    """sums = W_i x + b_i, for the first rows of `inputs`."""
    inputs = s.inputs[: len(sums), : s.sizes.D + 1]
    multiply(inputs, s.w_input, sums, np.bool_(False), s.spare, span(sums[:0]))


@routine
def _project_back(s: Workspace, d_sums: Array, d_inputs: Array) -> None:
    """Add to the gradient of W_i and b_i, and write that of the inputs if there is room for it."""
    inputs = s.inputs[: len(d_sums), : s.sizes.D + 1]
    add_outer_products(inputs, d_sums, s.input_matrix[:, : d_sums.shape[1]], s.sums, s.spare)
    if len(d_inputs):
        multiply(d_sums, s.w_input, d_inputs, np.bool_(False), s.spare, span(d_sums[:0]))


@routine
def _transpose_in(weight: Array, bias: Array, sizes: Sizes, matrix: Array) -> None:
    """Write weight.T, with each gate's H columns at a multiple of P, and then a row of biases."""
    for gate in range(sizes.G):
        for unit in range(sizes.H):
            row = gate * sizes.H + unit
            column = gate * sizes.P + unit
            for k in range(weight.shape[1]):
                matrix[k, column] = weight[row, k]
            matrix[-1, column] = bias[row]


@routine
def _transpose_out(matrix: Array, sizes: Sizes, weight: Array, bias: Array) -> None:
    """The reverse of `_transpose_in`."""
    for gate in range(sizes.G):
        for unit in range(sizes.H):
            row = gate * sizes.H + unit
            column = gate * sizes.P + unit
            for k in range(weight.shape[1]):
                weight[row, k] = matrix[k, column]
            bias[row] = matrix[-1, column]


@routine
def _pack_upright(weight: Array, s: Workspace, panels: Array) -> None:
    """Pack a weight as it stands, with each gate's H rows at a multiple of P."""
    _, H, P, G = s.sizes
    clear(s.upright)
    for gate in range(G):
        for unit in range(H):
            copy_row(weight, gate * H + unit, 0, s.upright, gate * P + unit, 0, weight.shape[1])
    pack(s.upright[:, : weight.shape[1]], panels)
