"""What the processor offers, and the shape of tile that suits it."""

import numba
from numba.core.codegen import get_host_cpu_features

# numba compiles for this processor, unless NUMBA_CPU_FEATURES describes another.
_described = numba.config.CPU_FEATURES  # type: ignore[attr-defined]
FEATURES = (get_host_cpu_features() if _described is None else _described).split(",")
HAS_BFLOAT16 = "+avx512bf16" in FEATURES

# A tile is the part of a matrix product whose sums are held in registers. Its width is in vectors
# of 16 floats. BLOCK_BYTES is how much of the right-hand matrix is worked on at a time.
if "+avx512f" in FEATURES:
    # 32 registers of one vector. So wide a tile must read from the L1 cache.
    TILE_ROWS = 4
    TILE_WIDTH = 4
    BLOCK_BYTES = 16 * 1024
else:
    # AVX2 has 16 registers of half a vector: 12 for the sums, and just enough for the operands.
    TILE_ROWS = 6
    TILE_WIDTH = 1
    BLOCK_BYTES = 128 * 1024
