"""One step of a GRU or an LSTM, forward and backward, once its matrix products are known.

The equations are those of `nn.GRU`:

    r = sigmoid(W_ir x + b_ir + W_hr h + b_hr)
    z = sigmoid(W_iz x + b_iz + W_hz h + b_hz)
    q = W_hn h + b_hn
    n = tanh(W_in x + b_in + r q)
    h' = n + z (h - n)

and of `nn.LSTM`, where i, f and o are sigmoids of the same kind of sum, and g a tanh:

    c' = f c + i g
    h' = o tanh(c')

A step has `running` tokens, which begin at row `top` of the chunk. The *tape* keeps what the
backward pass needs of each. `workspace.py` names the sizes.
"""

from typing import Any

import numpy as np

from rclib.gru.cpu.jit import inlined
from rclib.gru.cpu.simd import LANES, clip, load, store
from rclib.gru.cpu.workspace import Workspace

Array = np.ndarray


@inlined
def tanh(x: Any) -> Any:
    """A ratio of polynomials, fitted for the least worst error on [-9, 9]: under 1e-6."""
    x = clip(x, -9.0, 9.0)
    u = x * x
    above = 2.05960516e-05 + u * 1.33379995e-08
    above = 3.49475676e-03 + u * above
    above = 1.33803163e-01 + u * above
    above = 1.0 + u * above
    below = 3.28430169e-04 + u * 7.76943740e-07
    below = 2.58737862e-02 + u * below
    below = 4.67136337e-01 + u * below
    below = 1.0 + u * below
    return clip(x * above / below, -1.0, 1.0)


@inlined
def sigmoid(x: Any) -> Any:
    return 0.5 + 0.5 * tanh(0.5 * x)


@inlined
def store_each(matrix: Array, i: int, j: int, P: int, vectors: tuple) -> None:
    """Store the vectors in row i, at columns j, P + j, 2P + j and so on."""
    for gate, value in enumerate(vectors):
        store(matrix, i, gate * P + j, value)


@inlined
def gru_step(s: Workspace, P: int, top: int, running: int, tape: Array) -> None:
    """Advance the first rows of `hidden`. The tape is h, r, z, n, q."""
    for i in range(running):  # a pass of their own lets the processor work on many sigmoids at once
        for j in range(0, 2 * P, LANES):
            total = load(s.from_input, top + i, j) + load(s.from_hidden, i, j)
            store(s.from_hidden, i, j, sigmoid(total))
    for i in range(running):
        k = top + i
        for j in range(0, P, LANES):
            h = load(s.hidden, i, j)
            r = load(s.from_hidden, i, j)
            z = load(s.from_hidden, i, P + j)
            q = load(s.from_hidden, i, 2 * P + j)
            n = tanh(load(s.from_input, k, 2 * P + j) + r * q)
            store(s.hidden, i, j, n + z * (h - n))
            if len(tape):
                store_each(tape, k, j, P, (h, r, z, n, q))


@inlined
def gru_step_back(s: Workspace, P: int, top: int, running: int, tape: Array) -> None:
    """From the gradient of a step's new state, those of its sums.

    `d_hidden` is left with the part of the old state's gradient that skips the sums.
    """
    for i in range(running):
        k = top + i
        for j in range(0, P, LANES):
            h = load(tape, k, j)
            r = load(tape, k, P + j)
            z = load(tape, k, 2 * P + j)
            n = load(tape, k, 3 * P + j)
            q = load(tape, k, 4 * P + j)
            d_new = load(s.d_hidden, i, j) + load(s.hidden, k, j)
            # These three are taken before the tanh or sigmoid.
            d_n = d_new * (1.0 - z) * (1.0 - n * n)
            d_z = d_new * (h - n) * z * (1.0 - z)
            d_r = d_n * q * r * (1.0 - r)
            store_each(s.from_input, k, j, P, (d_r, d_z, d_n))
            store_each(s.from_hidden, k, j, P, (d_r, d_z, d_n * r))
            store(s.d_hidden, i, j, d_new * z)
            store(s.hidden, k, j, h)


@inlined
def lstm_step(s: Workspace, P: int, top: int, running: int, tape: Array) -> None:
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
def lstm_step_back(s: Workspace, P: int, top: int, running: int, tape: Array) -> None:
    """As `gru_step_back`. Both sums have one gradient, so `from_input` is `from_hidden`."""
    for row in range(running):
        k = top + row
        for j in range(0, P, LANES):
            c = load(tape, k, P + j)
            i = load(tape, k, 2 * P + j)
            f = load(tape, k, 3 * P + j)
            g = load(tape, k, 4 * P + j)
            o = load(tape, k, 5 * P + j)
            shown = load(tape, k, 6 * P + j)
            d_new = load(s.d_hidden, row, j) + load(s.hidden, k, j)
            d_c = load(s.cells, row, j) + d_new * o * (1.0 - shown * shown)
            d_i = d_c * g * i * (1.0 - i)
            d_f = d_c * c * f * (1.0 - f)
            d_g = d_c * i * (1.0 - g * g)
            d_o = d_new * shown * o * (1.0 - o)
            store_each(s.from_hidden, k, j, P, (d_i, d_f, d_g, d_o))
            store(s.cells, row, j, d_c * f)
            store(s.hidden, k, j, load(tape, k, j))
