"""One direction of a GRU or an LSTM, forward and backward, as compiled loops that run on one thread each.

The equations are those of `nn.GRU`:

    r = sigmoid(W_ir x + b_ir + W_hr h + b_hr)      q = W_hn h + b_hn
    z = sigmoid(W_iz x + b_iz + W_hz h + b_hz)      n = tanh(W_in x + b_in + r q)      h' = n + z (h - n)

and of `nn.LSTM`, where i, f and o are sigmoids of the same kind of sum, and g a tanh:

    c' = f c + i g      h' = o tanh(c')

Sizes: D inputs, H units, P = H rounded up to whole vectors (the spare units have zero weights and stay zero), G gates
(3 for a GRU and 4 for an LSTM), and N real tokens. x and h each end in a constant 1, which makes a bias one more row of
its weight matrix.

Order: the sequences are sorted longest first, so those still running at any step are the first few. Step s reads the
rows tokens[starts[s] : starts[s + 1]] of the flattened batch x [B * T, D], and padding is never visited. Only the
product with h must be done step by step; the others are done for a chunk of steps at once, while it is in the cache.
Those products also fetch the next stretch of the tape from memory, so that nothing waits for it.

Flags are passed as np.bool_(True), since numba would compile a function afresh for each literal True or False.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numba import njit

from rclib.compiled import cached_jit
from rclib.gru.cpu.simd import LANES, SOURCE_HASH, TILE_ROWS, WIDEST, address_of, clip, load, multiply_tile, store
from rclib.storage import source_hash

Array = np.ndarray

GRU_GATES = 3
# How much of a product's right-hand matrix is worked on at a time. A wide tile reads it from the L1 cache, and a
# narrow one is content with the L2.
BLOCK_BYTES = (16 if WIDEST > 1 else 128) * 1024

# Nothing here allocates, so numba need not count references: each count is a locked instruction, which waits for every
# store before it. The kernels are called from Python. The rest compiles faster without Python wrappers.
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
INTERNAL: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel = cached_jit(SOURCE_HASH + source_hash(Path(__file__)), **OPTIONS)
routine = njit(**INTERNAL)
inlined = njit(**INTERNAL, forceinline=True)


class Scratch(NamedTuple):
    """A kernel's working memory: zeros, with a row for each token of a chunk. Going backward, they hold gradients."""

    inputs: Array  # [chunk, D + 1]: x
    hidden: Array  # [chunk, P + 1]: h
    from_input: Array  # [chunk, GP]: W_i x + b_i
    from_hidden: Array  # [chunk, GP]: W_h h + b_h
    cells: Array  # [chunk, P]: an LSTM's c


@inlined
def tanh(x: Any) -> Any:
    """A ratio of polynomials, fitted for the least worst error on [-9, 9]; in float32 that is under 1e-6."""
    x = clip(x, -9.0, 9.0)
    u = x * x
    above = 1.0 + u * (1.33803163e-01 + u * (3.49475676e-03 + u * (2.05960516e-05 + u * 1.33379995e-08)))
    below = 1.0 + u * (4.67136337e-01 + u * (2.58737862e-02 + u * (3.28430169e-04 + u * 7.76943740e-07)))
    return clip(x * above / below, -1.0, 1.0)


@inlined
def sigmoid(x: Any) -> Any:
    return 0.5 + 0.5 * tanh(0.5 * x)


@routine
def matmul(a: Array, panels: Array, c: Array, add: np.bool_, soon: Array) -> None:
    """c = a @ b, or c += a @ b, where a is [M, K] and b comes as panels [columns / LANES, K, LANES].

    Meanwhile the matrix `soon` is fetched into the cache, at an even pace.
    """
    rows, depth = a.shape
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    block = WIDEST * max(1, BLOCK_BYTES // (4 * LANES * WIDEST * depth))
    fetched, pace = address_of(soon, 0, 0), 4 * soon.size // (tiles * depth * ((len(panels) + WIDEST - 1) // WIDEST))
    fetched = fetched if pace else address_of(c, 0, 0)  # an address that is not in use would be slow to look up
    for first in range(0, len(panels), block):
        top = 0
        for tile in range(tiles):
            height = (rows - top) // (tiles - tile)  # even heights, as a very low tile would leave the processor idle
            panel, end = first, min(first + block, len(panels))
            while panel < end:
                width = min(WIDEST, end - panel)
                width = 1 if width == 2 else width
                multiply_tile(a, panels, c, (top, height, panel, width), add, (fetched, pace))
                panel += width
                fetched += pace * depth
            top += height


@inlined
def copy_row(source: Array, i: int, left: int, target: Array, k: int, start: int, width: int) -> None:
    """target[k, start : start + width] = source[i, left : left + width]"""
    whole = width - width % LANES
    for j in range(0, whole, LANES):
        store(target, k, start + j, load(source, i, left + j))
    for j in range(whole, width):
        target[k, start + j] = source[i, left + j]


@inlined
def store_each(matrix: Array, i: int, j: int, P: int, vectors: tuple) -> None:
    """Store the vectors in row i, at columns j, P + j, 2P + j and so on."""
    for gate, value in enumerate(vectors):
        store(matrix, i, gate * P + j, value)


@inlined
def gru_step(s: Scratch, P: int, top: int, running: int, tape: Array) -> None:
    """Advance the first rows of `hidden`, whose tokens begin at row `top` of the chunk. The tape is h, r, z, n, q."""
    for i in range(running):  # a pass of their own lets the processor work on many sigmoids at once
        for j in range(0, 2 * P, LANES):
            store(s.from_hidden, i, j, sigmoid(load(s.from_input, top + i, j) + load(s.from_hidden, i, j)))
    for i in range(running):
        k = top + i
        for j in range(0, P, LANES):
            h, r = load(s.hidden, i, j), load(s.from_hidden, i, j)
            z, q = load(s.from_hidden, i, P + j), load(s.from_hidden, i, 2 * P + j)
            n = tanh(load(s.from_input, k, 2 * P + j) + r * q)
            store(s.hidden, i, j, n + z * (h - n))
            if len(tape):
                store_each(tape, k, j, P, (h, r, z, n, q))


@inlined
def gru_step_back(s: Scratch, d_hidden: Array, P: int, top: int, running: int, tape: Array) -> None:
    """From the gradient of a step's new state, those of its sums, and the part of the old state's that skips them."""
    for i in range(running):
        k = top + i
        for j in range(0, P, LANES):
            h, r, z = load(tape, k, j), load(tape, k, P + j), load(tape, k, 2 * P + j)
            n, q = load(tape, k, 3 * P + j), load(tape, k, 4 * P + j)
            d_new = load(d_hidden, i, j) + load(s.hidden, k, j)
            d_n = d_new * (1.0 - z) * (1.0 - n * n)  # these three are taken before the tanh or sigmoid
            d_z = d_new * (h - n) * z * (1.0 - z)
            d_r = d_n * q * r * (1.0 - r)
            store_each(s.from_input, k, j, P, (d_r, d_z, d_n))
            store_each(s.from_hidden, k, j, P, (d_r, d_z, d_n * r))
            store(d_hidden, i, j, d_new * z)
            store(s.hidden, k, j, h)


@inlined
def lstm_step(s: Scratch, P: int, top: int, running: int, tape: Array) -> None:
    """As `gru_step`. The tape is h, c, i, f, g, o, tanh(c')."""
    for row in range(running):
        k = top + row
        for j in range(0, P, LANES):
            i = sigmoid(load(s.from_input, k, j) + load(s.from_hidden, row, j))
            f = sigmoid(load(s.from_input, k, P + j) + load(s.from_hidden, row, P + j))
            g = tanh(load(s.from_input, k, 2 * P + j) + load(s.from_hidden, row, 2 * P + j))
            c = load(s.cells, row, j)
            store(s.cells, row, j, f * c + i * g)
            if len(tape):
                store_each(tape, k, j, P, (load(s.hidden, row, j), c, i, f, g))
    for row in range(running):
        k = top + row
        for j in range(0, P, LANES):
            o = sigmoid(load(s.from_input, k, 3 * P + j) + load(s.from_hidden, row, 3 * P + j))
            shown = tanh(load(s.cells, row, j))
            store(s.hidden, row, j, o * shown)
            if len(tape):
                store_each(tape, k, 5 * P + j, P, (o, shown))


@inlined
def lstm_step_back(s: Scratch, d_hidden: Array, P: int, top: int, running: int, tape: Array) -> None:
    """As `gru_step_back`. An LSTM's two sums have one gradient, so `from_input` and `from_hidden` are one array."""
    for row in range(running):
        k = top + row
        for j in range(0, P, LANES):
            c, i, f = load(tape, k, P + j), load(tape, k, 2 * P + j), load(tape, k, 3 * P + j)
            g, o, shown = load(tape, k, 4 * P + j), load(tape, k, 5 * P + j), load(tape, k, 6 * P + j)
            d_new = load(d_hidden, row, j) + load(s.hidden, k, j)
            d_c = load(s.cells, row, j) + d_new * o * (1.0 - shown * shown)
            d_i, d_f, d_g = d_c * g * i * (1.0 - i), d_c * c * f * (1.0 - f), d_c * i * (1.0 - g * g)
            store_each(s.from_hidden, k, j, P, (d_i, d_f, d_g, d_new * shown * o * (1.0 - o)))
            store(s.cells, row, j, d_c * f)
            store(s.hidden, k, j, load(tape, k, j))


@kernel
def forward(
    x: Array,  # [B * T, D]
    w_input: Array,  # [D + 1, GP], as panels
    w_hidden: Array,  # [P + 1, GP], as panels
    tokens: Array,  # [N]
    starts: Array,  # [steps + 1]
    states: Array,  # [B * T, H or 2H]; this direction's H columns are written, beginning at `column`
    column: int,
    H: int,
    s: Scratch,
    tape: Array,  # [N, (2G - 1) P], written; or no rows, to keep nothing
) -> None:
    """Run the layer over every token."""
    D, P = x.shape[1], w_hidden.shape[1] - 1
    steps, capacity, is_gru = len(starts) - 1, len(s.inputs), len(w_hidden) * LANES == GRU_GATES * P
    for k in range(capacity):
        s.inputs[k, D] = s.hidden[k, P] = 1.0

    first = 0
    while first < steps:  # the chunk is steps first .. last - 1
        last, base = first + 1, starts[first]
        while last < steps and starts[last + 1] - base <= capacity:
            last += 1
        count = starts[last] - base
        kept = tape[base : base + count]
        for k in range(count):
            copy_row(x, tokens[base + k], 0, s.inputs, k, 0, D)
        matmul(s.inputs[:count, : D + 1], w_input, s.from_input, np.bool_(False), kept)

        for step in range(first, last):
            top, running = starts[step] - base, starts[step + 1] - starts[step]
            matmul(s.hidden[:running, : P + 1], w_hidden, s.from_hidden, np.bool_(False), tape[:0])
            if is_gru:
                gru_step(s, P, top, running, kept)
            else:
                lstm_step(s, P, top, running, kept)
            for i in range(running):
                copy_row(s.hidden, i, 0, states, tokens[starts[step] + i], column, H)
        first = last


@kernel
def backward(
    x: Array,  # [B * T, D]
    w_input: Array,  # [GP, D], as panels
    w_hidden: Array,  # [GP, P], as panels
    tokens: Array,  # [N]
    starts: Array,  # [steps + 1]
    d_states: Array,  # [B * T, H or 2H]; this direction's H columns are read, beginning at `column`
    column: int,
    H: int,
    s: Scratch,
    input_panels: Array,  # `from_input` itself, seen as panels
    hidden_panels: Array,  # and `from_hidden`
    d_hidden: Array,  # [chunk, P], zeros to work in
    d_inputs: Array,  # [chunk, D], the same
    tape: Array,  # as `forward` left it
    d_x: Array,  # [B * T, D], written at the real tokens; or no rows, to skip it
    d_w_input: Array,  # [D + 1, GP], added to
    d_w_hidden: Array,  # [P + 1, GP], added to
) -> None:
    """Carry the gradient back from the last step to the first. d_v is the gradient of the loss with respect to v.

    A token's row of `hidden` holds the gradient of its output until its step, and then the state that it started from.
    """
    D, P, GP = x.shape[1], len(w_hidden) * LANES, w_hidden.shape[1]
    steps, capacity, is_gru = len(starts) - 1, len(s.inputs), GP == GRU_GATES * P
    for k in range(capacity):
        s.inputs[k, D] = s.hidden[k, P] = 1.0

    last = steps
    while last > 0:  # the chunk is steps first .. last - 1
        first = last - 1
        while first > 0 and starts[last] - starts[first - 1] <= capacity:
            first -= 1
        base, count = starts[first], starts[last] - starts[first]
        kept, soon = tape[base : base + count], tape[max(0, base - count) : base]
        for k in range(count):
            copy_row(x, tokens[base + k], 0, s.inputs, k, 0, D)
            copy_row(d_states, tokens[base + k], column, s.hidden, k, 0, H)

        for step in range(last - 1, first - 1, -1):
            top, running = starts[step] - base, starts[step + 1] - starts[step]
            if is_gru:
                gru_step_back(s, d_hidden, P, top, running, kept)
            else:
                lstm_step_back(s, d_hidden, P, top, running, kept)
            matmul(s.from_hidden[top : top + running, :GP], w_hidden, d_hidden, is_gru, tape[:0])

        half = len(soon) // 2
        matmul(s.hidden[:count, : P + 1].T, hidden_panels, d_w_hidden, np.bool_(True), soon[:half])
        matmul(s.inputs[:count, : D + 1].T, input_panels, d_w_input, np.bool_(True), soon[half:])
        if len(d_x):
            matmul(s.from_input[:count, :GP], w_input, d_inputs, np.bool_(False), tape[:0])
            for k in range(count):
                copy_row(d_inputs, k, 0, d_x, tokens[base + k], 0, D)
        last = first
