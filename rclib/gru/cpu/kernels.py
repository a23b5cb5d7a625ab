"""One direction of a GRU, forward and backward, as compiled loops that run on one thread each.

The equations are those of `nn.GRU`:

    r = sigmoid(W_ir x + b_ir + W_hr h + b_hr)      q = W_hn h + b_hn
    z = sigmoid(W_iz x + b_iz + W_hz h + b_hz)      n = tanh(W_in x + b_in + r q)      h' = n + z (h - n)

Sizes: D inputs, H units, P = H rounded up to whole vectors (the spare units have zero weights and stay zero), and N
real tokens. x and h each end in a constant 1, which makes a bias one more row of its weight matrix.

Order: the sequences are sorted longest first, so those still running at any step are the first few. Step s reads the
rows tokens[starts[s] : starts[s + 1]] of the flattened batch x [B * T, D], and padding is never visited. Only the
product with h must be done step by step; the others are done for a chunk of steps at once, while it is in the cache.

Flags are passed as np.bool_(True), since numba would compile a function afresh for each literal True or False.
"""

from typing import Any

import numpy as np
from numba import njit

from rclib.gru.cpu.simd import LANES, TILE_ROWS, WIDEST, clip, flush_denormals, load, multiply_tile, restore_mode, store

Array = np.ndarray

CHUNK_TOKENS = 128
# How much of a product's right-hand matrix is worked on at a time. A wide tile reads it from the L1 cache, and a
# narrow one is content with the L2.
BLOCK_BYTES = (16 if WIDEST > 1 else 128) * 1024

# The kernels are called from Python. The rest is called only by them, and compiles faster without Python wrappers.
INTERNAL: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
kernel = njit(cache=True, nogil=True, error_model="numpy")
routine = njit(**INTERNAL)
inlined = njit(**INTERNAL, forceinline=True)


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
def matmul(a: Array, panels: Array, c: Array, add: bool) -> None:
    """c = a @ b, or c += a @ b, where a is [M, K] and b comes as panels [columns / LANES, K, LANES]."""
    rows, depth = a.shape
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    block = WIDEST * max(1, BLOCK_BYTES // (4 * LANES * WIDEST * depth))
    for first in range(0, len(panels), block):
        top = 0
        for tile in range(tiles):
            height = (rows - top) // (tiles - tile)  # even heights, as a very low tile would leave the processor idle
            panel, end = first, min(first + block, len(panels))
            while panel < end:
                width = min(WIDEST, end - panel)
                width = 1 if width == 2 else width
                multiply_tile(a, panels, c, top, height, panel, width, add)
                panel += width
            top += height


@routine
def add_outer_products(a: Array, width: int, b: Array, count: int, panels: Array, c: Array) -> None:
    """c += a[:count, :width].T @ b[:count], the gradient of a weight matrix. `panels` is scratch space."""
    for panel in range(len(panels)):
        target = panels[panel]
        for i in range(count):
            store(target, i, 0, load(b, i, panel * LANES))
    matmul(a[:count, :width].T, panels, c, np.bool_(True))


@inlined
def copy_row(source: Array, i: int, left: int, target: Array, k: int, start: int, width: int) -> None:
    """target[k, start : start + width] = source[i, left : left + width]"""
    whole = width - width % LANES
    for j in range(0, whole, LANES):
        store(target, k, start + j, load(source, i, left + j))
    for j in range(whole, width):
        target[k, start + j] = source[i, left + j]


@routine
def scratch(rows: int, columns: int) -> Array:
    """Zeros, with a spare vector on each row: rows a power of two apart would compete for the same cache lines."""
    return np.zeros((rows, columns + LANES), np.float32)


@kernel
def forward(
    x: Array,  # [B * T, D]
    w_input: Array,  # [D + 1, 3P], as panels
    w_hidden: Array,  # [P + 1, 3P], as panels
    tokens: Array,  # [N]
    starts: Array,  # [steps + 1]
    states: Array,  # [B * T, 2H]; this direction's H columns are written, beginning at `column`
    column: int,
    tape: Array,  # [N, 5P], written: h, r, z, n and q for each token; or no rows, to keep nothing
) -> None:
    """Run the GRU over every token."""
    D, H, P = x.shape[1], states.shape[1] // 2, w_hidden.shape[1] - 1
    steps, batch = len(starts) - 1, starts[1]
    capacity = min(len(tokens), max(batch, CHUNK_TOKENS))
    inputs, from_input = scratch(capacity, D), scratch(capacity, 3 * P)
    hidden, from_hidden = scratch(batch, P), scratch(batch, 3 * P)
    for i in range(capacity):
        inputs[i, D] = 1.0
    for i in range(batch):
        hidden[i, P] = 1.0
    mode = flush_denormals()

    first = 0
    while first < steps:  # the chunk is steps first .. last - 1
        last, base = first + 1, starts[first]
        while last < steps and starts[last + 1] - base <= capacity:
            last += 1
        count = starts[last] - base
        for k in range(count):
            copy_row(x, tokens[base + k], 0, inputs, k, 0, D)
        matmul(inputs[:count, : D + 1], w_input, from_input, np.bool_(False))

        for step in range(first, last):
            running = starts[step + 1] - starts[step]
            matmul(hidden[:running, : P + 1], w_hidden, from_hidden, np.bool_(False))
            for i in range(running):
                token = starts[step] + i
                k = token - base
                for j in range(0, P, LANES):
                    h = load(hidden, i, j)
                    r = sigmoid(load(from_input, k, j) + load(from_hidden, i, j))
                    z = sigmoid(load(from_input, k, P + j) + load(from_hidden, i, P + j))
                    q = load(from_hidden, i, 2 * P + j)
                    n = tanh(load(from_input, k, 2 * P + j) + r * q)
                    store(hidden, i, j, n + z * (h - n))
                    if len(tape):
                        store(tape, token, j, h)
                        store(tape, token, P + j, r)
                        store(tape, token, 2 * P + j, z)
                        store(tape, token, 3 * P + j, n)
                        store(tape, token, 4 * P + j, q)
            for i in range(running):
                copy_row(hidden, i, 0, states, tokens[starts[step] + i], column, H)
        first = last
    restore_mode(mode)


@kernel
def backward(
    x: Array,  # [B * T, D]
    w_input: Array,  # [3P, D], as panels
    w_hidden: Array,  # [3P, P], as panels
    tokens: Array,  # [N]
    starts: Array,  # [steps + 1]
    d_states: Array,  # [B * T, 2H]; this direction's H columns are read, beginning at `column`
    column: int,
    tape: Array,  # as `forward` left it
    d_x: Array,  # [B * T, D], written at the real tokens; or no rows, to skip it
    d_w_input: Array,  # [D + 1, 3P], added to
    d_w_hidden: Array,  # [P + 1, 3P], added to
) -> None:
    """Carry the gradient back from the last step to the first. d_v is the gradient of the loss with respect to v."""
    D, H, P = x.shape[1], d_states.shape[1] // 2, len(w_hidden) * LANES
    steps, batch = len(starts) - 1, starts[1]
    capacity = min(len(tokens), max(batch, CHUNK_TOKENS))
    inputs, d_inputs = scratch(capacity, D), scratch(capacity, D)
    hidden, d_outputs, d_hidden = scratch(capacity, P), scratch(capacity, P), scratch(batch, P)
    d_from_input, d_from_hidden = scratch(capacity, 3 * P), scratch(capacity, 3 * P)
    panels = np.empty((3 * P // LANES, capacity, LANES), np.float32)
    for k in range(capacity):
        inputs[k, D] = hidden[k, P] = 1.0
    mode = flush_denormals()

    last = steps
    while last > 0:  # the chunk is steps first .. last - 1
        first = last - 1
        while first > 0 and starts[last] - starts[first - 1] <= capacity:
            first -= 1
        base, count = starts[first], starts[last] - starts[first]
        for k in range(count):
            copy_row(x, tokens[base + k], 0, inputs, k, 0, D)
            copy_row(d_states, tokens[base + k], column, d_outputs, k, 0, H)

        for step in range(last - 1, first - 1, -1):
            top, running = starts[step] - base, starts[step + 1] - starts[step]
            for i in range(running):
                k = top + i
                token = base + k
                for j in range(0, P, LANES):
                    h, r, z = load(tape, token, j), load(tape, token, P + j), load(tape, token, 2 * P + j)
                    n, q = load(tape, token, 3 * P + j), load(tape, token, 4 * P + j)
                    d_new = load(d_hidden, i, j) + load(d_outputs, k, j)
                    d_n = d_new * (1.0 - z) * (1.0 - n * n)  # these three are taken before the tanh or sigmoid
                    d_z = d_new * (h - n) * z * (1.0 - z)
                    d_r = d_n * q * r * (1.0 - r)
                    store(d_from_input, k, j, d_r)
                    store(d_from_input, k, P + j, d_z)
                    store(d_from_input, k, 2 * P + j, d_n)
                    store(d_from_hidden, k, j, d_r)
                    store(d_from_hidden, k, P + j, d_z)
                    store(d_from_hidden, k, 2 * P + j, d_n * r)
                    store(d_hidden, i, j, d_new * z)
                    store(hidden, k, j, h)
            matmul(d_from_hidden[top : top + running, : 3 * P], w_hidden, d_hidden, np.bool_(True))

        add_outer_products(hidden, P + 1, d_from_hidden, count, panels, d_w_hidden)
        add_outer_products(inputs, D + 1, d_from_input, count, panels, d_w_input)
        if len(d_x):
            matmul(d_from_input[:count, : 3 * P], w_input, d_inputs, np.bool_(False))
            for k in range(count):
                copy_row(d_inputs, k, 0, d_x, tokens[base + k], 0, D)
        last = first
    restore_mode(mode)
