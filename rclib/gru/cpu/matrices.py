"""Matrix products and copies, for kernels. Rows are padded to whole vectors.

The right-hand matrix of a product is packed into *panels* [panels, K, PANEL]: upright strips, each
as wide as a tile. Panels of float32 hold its rows as they are. Panels of uint32 hold two rows in
one, as pairs of bfloat16; the left-hand matrix is then rounded to pairs too, in a `spare` matrix.
The sums are always float32.
"""

import math
from typing import Any

import numpy as np

from rclib.gru.cpu.bfloat16 import pair_lanes, pair_neighbours
from rclib.gru.cpu.buffers import new_block
from rclib.gru.cpu.jit import inlined, routine
from rclib.gru.cpu.processor import BLOCK_BYTES, TILE_ROWS, TILE_WIDTH
from rclib.gru.cpu.simd import LANES, address_of, load, store, zeros
from rclib.gru.cpu.tile import holds_pairs, multiply_tile

Array = np.ndarray

PANEL = TILE_WIDTH * LANES


def whole_vectors(size: int) -> int:
    return math.ceil(size / LANES) * LANES


def new_matrix(rows: int, columns: int) -> Array:
    """A matrix of zeros."""
    width = whole_vectors(columns)
    if width // LANES % 2 == 0:  # rows a power of two apart would compete for cache lines
        width += LANES
    matrix = new_block(rows * width).reshape(rows, width)
    matrix.fill(0.0)
    return matrix


def new_panels(rows: int, columns: int, bfloat16: bool) -> Array:
    """Room for a right-hand matrix of this size."""
    count = math.ceil(columns / PANEL)
    depth = math.ceil(rows / 2) if bfloat16 else rows
    panels = new_block(count * depth * PANEL).reshape(count, depth, PANEL)
    return panels.view(np.uint32) if bfloat16 else panels


@routine
def pack(b: Array, panels: Array) -> None:
    """Write a right-hand matrix into panels."""
    for j in range(0, b.shape[1], LANES):
        panel = panels[j // PANEL]
        for k in range(_depth(len(b), panels)):
            values = _two_rows(b, k, j) if holds_pairs(panels) else load(b, k, j)
            store(panel, k, j % PANEL, values)


@routine
def multiply(
    a: Array, panels: Array, c: Array, add: np.bool_, spare: Array, soon: tuple[int, int]
) -> None:
    """c = a @ b, or c += a @ b, where b is packed. Meanwhile the `span` soon is prefetched."""
    if holds_pairs(panels):
        for i in range(len(a)):
            for k in range(0, panels.shape[1], LANES):
                second = load(a, i, 2 * k + LANES) if 2 * k + LANES < a.shape[1] else zeros()
                store(spare, i, k, pair_neighbours(load(a, i, 2 * k), second))
        a = spare[: len(a), : panels.shape[1]]
    _by_tiles(a, panels, c, add, soon)


@routine
def add_outer_products(a: Array, b: Array, c: Array, panels: Array, spare: Array) -> None:
    """c += a.T @ b, as for the gradient of a weight. The panels are room for b."""
    pack(b, panels)
    if holds_pairs(panels):
        for k in range(_depth(len(a), panels)):
            for j in range(0, a.shape[1], LANES):
                store(spare, k, j, _two_rows(a, k, j))
        a = spare[: _depth(len(a), panels), : a.shape[1]]
    _by_tiles(a.T, panels, c, np.bool_(True), span(c[:0]))


@inlined
def span(matrix: Array) -> tuple[int, int]:
    """The address and the size in bytes of a matrix whose rows adjoin."""
    return address_of(matrix, 0, 0), matrix.size * matrix.itemsize


@inlined
def _depth(rows: int, panels: Array) -> int:
    return (rows + 1) // 2 if holds_pairs(panels) else rows


@inlined
def _two_rows(matrix: Array, k: int, j: int) -> Any:
    """A vector of rows 2k and 2k + 1, as pairs. An odd last row is paired with zeros."""
    second = load(matrix, 2 * k + 1, j) if 2 * k + 1 < len(matrix) else zeros()
    return pair_lanes(load(matrix, 2 * k, j), second)


@routine
def _by_tiles(a: Array, panels: Array, c: Array, add: np.bool_, soon: tuple[int, int]) -> None:
    """Every row of a meets one block of panels while that is in the cache, and then the next."""
    rows, depth = a.shape
    vectors = (c.shape[1] + LANES - 1) // LANES
    panel_count = (vectors + TILE_WIDTH - 1) // TILE_WIDTH
    tiles = (rows + TILE_ROWS - 1) // TILE_ROWS
    block = max(1, BLOCK_BYTES // (4 * PANEL * depth))
    fetched, size = soon
    pace = size // (tiles * depth * panel_count)
    if pace == 0:
        fetched = address_of(c, 0, 0)  # an address that is not in use would be slow to look up
    # The tiles get even heights, as a very low one would leave the processor idle.
    least_height = rows // tiles
    taller_tiles = rows % tiles
    for first in range(0, panel_count, block):
        top = 0
        for tile in range(tiles):
            height = least_height + (tile < taller_tiles)
            for panel in range(first, min(first + block, panel_count)):
                width = min(TILE_WIDTH, vectors - panel * TILE_WIDTH)
                place = (top, height, panel * PANEL, width)
                multiply_tile(a, panels[panel], c, place, add, (fetched, pace))
                fetched += pace * depth
            top += height


@inlined
def copy_row(
    source: Array, i: int, left: int, target: Array, k: int, start: int, width: int
) -> None:
    """target[k, start : start + width] = source[i, left : left + width]. Neither needs padding."""
    if width < LANES:
        for j in range(width):
            target[k, start + j] = source[i, left + j]
        return
    for j in range(0, width, LANES):
        j = min(j, width - LANES)  # the last vector overlaps the one before
        store(target, k, start + j, load(source, i, left + j))


@inlined
def add_row(source: Array, i: int, target: Array, k: int) -> None:
    """target[k] += source[i], over the whole width of the target."""
    whole = target.shape[1] - target.shape[1] % LANES
    for j in range(0, whole, LANES):
        store(target, k, j, load(target, k, j) + load(source, i, j))
    for j in range(whole, target.shape[1]):
        target[k, j] += source[i, j]


@routine
def clear(matrix: Array) -> None:
    for i in range(len(matrix)):
        for j in range(0, matrix.shape[1], LANES):
            store(matrix, i, j, zeros())
