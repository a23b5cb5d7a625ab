"""The processor's limit: a loop that only multiplies and adds, in registers, on every core."""

import time
from functools import cache
from typing import Any

import numpy as np
import torch
from numba import njit, types
from numba.core import cgutils

from benchmarks.made import race
from rclib.gru.cpu.bfloat16 import add_pair_products
from rclib.gru.cpu.processor import HAS_BFLOAT16, TILE_ROWS, TILE_WIDTH
from rclib.gru.cpu.simd import FLOATS, LANES, intrinsic, load, multiply_add, store, vector
from rclib.gru.cpu.threads import in_parallel

SUMS = TILE_ROWS * TILE_WIDTH  # independent ones, so that no instruction waits for the last
REPEATS = 4_000_000
ROUNDS = 15


@intrinsic
def _multiply_and_add(typing: Any, x: Any, in_pairs: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        x, in_pairs = values
        sums = [cgutils.alloca_once_value(builder, FLOATS([float(n)] * LANES)) for n in range(SUMS)]
        repeats = context.get_constant(types.intp, REPEATS)
        with builder.if_else(in_pairs) as (in_bfloat16, in_float32):
            with in_bfloat16, cgutils.for_range(builder, repeats):
                for total in sums:
                    builder.store(add_pair_products(builder, x, x, builder.load(total)), total)
            with in_float32, cgutils.for_range(builder, repeats):
                for total in sums:
                    builder.store(multiply_add(builder, x, x, builder.load(total)), total)
        for total in sums:
            x = builder.fadd(x, builder.load(total))
        return x

    return vector(vector, types.boolean), emit


@njit(nogil=True)
def _loop(numbers: np.ndarray, in_pairs: bool) -> None:
    store(numbers, 1, 0, _multiply_and_add(load(numbers, 0, 0), in_pairs))


@cache
def peak_rate(bfloat16: bool) -> float:
    """Operations a second, in the best round."""
    threads = torch.get_num_threads()
    seconds = []
    for _ in range(ROUNDS):
        started = time.perf_counter()
        in_parallel(lambda _: _loop(np.full((2, LANES), 0.01, np.float32), bfloat16), threads)
        seconds.append(time.perf_counter() - started)
    products = threads * REPEATS * SUMS * LANES * (2 if bfloat16 else 1)
    return 2 * products / min(seconds)


def torch_rate(bfloat16: bool, rows: int, depth: int, columns: int) -> float:
    """That of torch's own matrix product."""
    kind = torch.bfloat16 if bfloat16 else torch.float32
    a = torch.randn(rows, depth).to(kind)
    b = torch.randn(depth, columns).to(kind)
    return race({"product": lambda: 2 * depth * torch.mm(a, b).numel()}, 7)["product"]


def peak() -> dict[str, Any]:
    """The last column is a GRU's W_i x. Where it is above the first, torch has AMX or the like."""
    rows = [["GFLOP/s", "The limit", "torch, 2048 by 2048 by 2048", "torch, 24,320 by 100 by 384"]]
    found = {}
    precisions = ["float32", "bfloat16"] if HAS_BFLOAT16 else ["float32"]
    for name in precisions:
        bfloat16 = name == "bfloat16"
        found[name] = {
            "limit": peak_rate(bfloat16),
            "torch_square": torch_rate(bfloat16, 2048, 2048, 2048),
            "torch_inputs": torch_rate(bfloat16, 24_320, 100, 384),
        }
        rows.append([name] + [f"{rate / 1e9:.0f}" for rate in found[name].values()])
    return found | {"table": rows}
