"""Whether to train in bfloat16 on this processor.

Having the instruction is not enough. AMD's cores multiply twice as fast with it, but Intel's are
not known to gain. So one small product is checked and timed in both precisions, once in a process.
"""

import time
from functools import cache

import numpy as np
from torch import nn, optim

from rclib.gru.birnn import Recurrent
from rclib.gru.cpu.jit import kernel
from rclib.gru.cpu.matrices import multiply, new_matrix, new_panels, pack, span
from rclib.gru.cpu.processor import HAS_BFLOAT16
from rclib.util.optimizers import Muon

Array = np.ndarray

LEAST_GAIN = 1.25
TOLERANCE = 0.01  # bfloat16 rounds by up to 0.4%

# The product fits the L1 cache, and a round is so short that some are never interrupted.
ROWS = 24
DEPTH = 64
COLUMNS = 64
REPEATS = 50
ROUNDS = 20


def use_bfloat16(module: nn.Module, optimizer: optim.Optimizer, is_wanted: bool) -> list[str]:
    """Turn bfloat16 on where it is wanted and pays, and off elsewhere. Returns what has it."""
    names = []
    layers = [layer for layer in module.modules() if isinstance(layer, Recurrent) and layer.fused]
    for layer in layers:
        layer.trains_in_bfloat16 = is_wanted and bfloat16_pays()
    if any(layer.trains_in_bfloat16 for layer in layers):
        names.append("the recurrent layers")
    # Muon uses torch's own product, which also has AMX.
    if is_wanted and HAS_BFLOAT16 and isinstance(optimizer, Muon):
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
