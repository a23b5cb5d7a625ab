"""Which CUDA source serves a size and a precision, and where its weights go on a given card."""

import math
from dataclasses import dataclass
from pathlib import Path

SIZES = range(16, 257, 16)
LARGEST_UNTILED = 128  # up to here, a direction's float32 weights fit in one block's registers
WARP = 32
TILE_BYTES = 32  # for each thread
SPARE_BYTES = 1024  # of shared memory, for what the compiler may add

# A thread has 255 registers, and a tile takes 8. The rest hold sums, addresses and passing tiles.
REGISTER_TILES_HALF = 20
REGISTER_TILES_FLOAT = 16


@dataclass(frozen=True)
class Plan:
    """How to compile and launch the kernels."""

    source: Path
    macros: dict[str, int]
    threads: int  # in a block
    tiles: int = 0  # of one warp's weights; 0 if the source reads them as torch holds them
    shared_bytes: int = 0  # for tiles, beyond what the source itself declares

    @property
    def names(self) -> list[str]:
        names = ["gru_forward", "gru_backward"]
        if self.tiles:
            names.append("gru_pack")
        return names


def make_plan(H: int, half: bool, shared_limit: int) -> Plan:
    """For H units, in float16 or float32, on a card that allows a block `shared_limit` bytes."""
    if H <= LARGEST_UNTILED and not half:
        return Plan(Path(__file__).with_name("gru.cu"), {"H": H}, threads=2 * H)

    warps = math.ceil(H / WARP)
    threads = WARP * warps
    tile_width = 16 if half else 8
    tiles = 3 * threads // tile_width
    in_registers = min(tiles, REGISTER_TILES_HALF if half else REGISTER_TILES_FLOAT)

    operand_bytes = 2 if half else 4
    # For `gradients` and `shares` in gru_backward
    declared_bytes = (3 * operand_bytes + 2 * warps * 4) * threads
    room = (shared_limit - declared_bytes - SPARE_BYTES) // (TILE_BYTES * threads)
    in_shared = min(tiles - in_registers, room)

    macros = {"H": H, "HALF": int(half), "IN_REGISTERS": in_registers, "IN_SHARED": in_shared}
    shared_bytes = in_shared * TILE_BYTES * threads
    return Plan(Path(__file__).with_name("tiled.cu"), macros, threads, tiles, shared_bytes)
