"""Whether to train in bfloat16 on this processor.

Having the instruction is not enough. AMD's cores multiply twice as fast with it, but Intel's are not known to gain. So
one small product is checked and timed in both precisions, once in a process.
"""

import time
from functools import cache
from typing import Any

import numpy as np
from torch import nn

from rclib.gru.birnn import Recurrent
from rclib.gru.cpu.jit import kernel
from rclib.gru.cpu.matrices import multiply, new_matrix, new_panels, pack, span
from rclib.gru.cpu.processor import HAS_BFLOAT16

Array = np.ndarray

LEAST_GAIN = 1.25
TOLERANCE = 0.01  # bfloat16 rounds by up to 0.4%
ROWS, DEPTH, COLUMNS = 24, 64, 64  # which fit the L1 cache
REPEATS, ROUNDS = 50, 20  # a round is so short that some are never interrupted


def use_bfloat16(module: nn.Module, optimizer: Any, is_wanted: bool) -> list[str]:
    """Turn bfloat16 on wherever it is wanted and pays, and off elsewhere. Returns the names of what has it."""
    names = []
    layers = [layer for layer in module.modules() if isinstance(layer, Recurrent) and layer.fused]
    for layer in layers:
        layer.trains_in_bfloat16 = is_wanted and bfloat16_pays()
    if any(layer.trains_in_bfloat16 for layer in layers):
        names.append("the recurrent layers")
    if (
        is_wanted and HAS_BFLOAT16 and hasattr(optimizer, "bfloat16")
    ):  # torch's own product, which also has AMX
        optimizer.bfloat16 = True
        names.append("Muon")
    return names


@cache
def bfloat16_pays() -> bool:
    return HAS_BFLOAT16 and product_rate(bfloat16=True) > LEAST_GAIN * product_rate(bfloat16=False)


def product_rate(bfloat16: bool) -> float:
    """Operations a second on one core. Fails if the product is wrong."""
    rng = np.random.default_rng(0)
    a = new_matrix(ROWS, DEPTH)[:, :DEPTH]
    b = new_matrix(DEPTH, COLUMNS)[:, :COLUMNS]
    c = new_matrix(ROWS, COLUMNS)[:, :COLUMNS]
    a[:] = rng.normal(size=a.shape)
    b[:] = rng.normal(size=b.shape)
    panels = new_panels(DEPTH, COLUMNS, bfloat16)
    spare = new_matrix(ROWS, DEPTH)
    seconds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        _repeat_product(a, b, c, panels, spare)
        seconds.append(time.perf_counter() - started)
    if not np.linalg.norm(c - a @ b) < TOLERANCE * np.linalg.norm(a @ b):
        raise RuntimeError(
            "rclib's matrix product is wrong on this processor. Try `-p bfloat16 false`."
        )
    return 2 * ROWS * DEPTH * COLUMNS * REPEATS / min(seconds)


@kernel
def _repeat_product(a: Array, b: Array, c: Array, panels: Array, spare: Array) -> None:
    pack(b, panels)
    for _ in range(REPEATS):
        multiply(a, panels, c, np.bool_(False), spare, span(c[:0]))
