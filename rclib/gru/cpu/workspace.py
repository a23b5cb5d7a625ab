"""The working memory of one thread's pass over a recurrent layer. It is kept from call to call.

Sizes: D inputs, H units, P = H rounded up to whole vectors (the spare units have zero weights and
stay zero), and G gates (3 for a GRU and 4 for an LSTM). x and h each end in a constant 1, which
makes a bias one more row of its weight matrix. A *chunk* is some consecutive steps, whose tokens
are worked on together while they are in the cache.
"""

import threading
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from rclib.gru.cpu.matrices import new_matrix, new_panels, whole_vectors

Array = np.ndarray

GRU_GATES = 3
CHUNK_TOKENS = 128
MOST_KEPT = 8  # workspaces, by each thread


class Sizes(NamedTuple):
    D: int
    H: int
    P: int
    G: int


class Workspace(NamedTuple):
    """Going backward, the matrices that have a row for each token of a chunk hold gradients."""

    sizes: Sizes
    inputs: Array  # [chunk, D + 1]: x
    hidden: Array  # [chunk, P + 1]: h
    from_input: Array  # [chunk, GP]: W_i x + b_i
    from_hidden: Array  # [chunk, GP]: W_h h + b_h
    cells: Array  # [chunk, P]: an LSTM's c
    d_hidden: Array  # [chunk, P]: the gradient of the state
    d_inputs: Array  # [chunk, D]
    input_matrix: Array  # [D + 1, GP]: W_i and b_i on their way to panels, and later their gradient
    hidden_matrix: Array  # [P + 1, GP]: likewise W_h and b_h
    upright: Array  # [GP, D or P]: a weight on its way to panels, going backward
    w_input: Array  # panels: of `input_matrix` going forward, and of W_i going backward
    w_hidden: Array  # likewise
    sums: Array  # panels: of the gradient of `from_input` or `from_hidden`
    spare: Array  # [chunk, ...]: for the products


def workspace(sizes: Sizes, sequences: int, bfloat16: bool, is_backward: bool) -> Workspace:
    """This thread's. A chunk must have room for one step of all the sequences."""
    chunk = CHUNK_TOKENS
    while chunk < sequences:
        chunk *= 2
    return _THREAD.workspace(sizes, chunk, bfloat16, is_backward)


def _new_workspace(sizes: Sizes, chunk: int, bfloat16: bool, is_backward: bool) -> Workspace:
    D, _, P, G = sizes
    backward_rows = chunk if is_backward else 0
    from_hidden = new_matrix(chunk, G * P)
    if is_backward:
        w_input = new_panels(G * P, D, bfloat16)
        w_hidden = new_panels(G * P, P, bfloat16)
    else:
        w_input = new_panels(D + 1, G * P, bfloat16)
        w_hidden = new_panels(P + 1, G * P, bfloat16)
    has_one_gradient = is_backward and G != GRU_GATES  # an LSTM only adds its two sums
    return Workspace(
        sizes,
        inputs=new_matrix(chunk, D + 1),
        hidden=new_matrix(chunk, P + 1),
        from_input=from_hidden if has_one_gradient else new_matrix(chunk, G * P),
        from_hidden=from_hidden,
        cells=new_matrix(chunk, P),
        d_hidden=new_matrix(backward_rows, P),
        d_inputs=new_matrix(backward_rows, D),
        input_matrix=new_matrix(D + 1, G * P),
        hidden_matrix=new_matrix(P + 1, G * P),
        upright=new_matrix(G * P if is_backward else 0, max(D, P)),
        w_input=w_input,
        w_hidden=w_hidden,
        sums=new_panels(backward_rows, G * P, bfloat16),
        spare=new_matrix(chunk if bfloat16 else 0, max(D + 1, G * P)),
    )


class _ThreadCache(threading.local):
    def __init__(self) -> None:
        self.workspace = lru_cache(maxsize=MOST_KEPT)(_new_workspace)


_THREAD = _ThreadCache()


def sizes_of(w_input: Array, w_hidden: Array) -> Sizes:
    """From a layer's weights, as torch keeps them: [GH, D] and [GH, H]."""
    H = w_hidden.shape[1]
    return Sizes(D=w_input.shape[1], H=H, P=whole_vectors(H), G=len(w_hidden) // H)
