"""The kernels for processors other than this one."""

import os
import platform
import re
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

AVX512 = "+avx,+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512bf16"
ASSEMBLY = """
from numba import types
from rclib.gru.cpu import matrices
matrix = types.float32[:, :]
for kind in (types.float32, types.uint32):
    panels = kind[:, :, ::1]
    span = types.UniTuple(types.intp, 2)
    signature = (matrix, panels, matrix, types.boolean, types.float32[:, ::1], span)
    matrices.multiply.compile(signature)
    print(matrices.multiply.inspect_asm(signature))
"""
WIDE_TILES = """
import sys, pytest
from rclib.gru.cpu import processor
processor.TILE_ROWS, processor.TILE_WIDTH, processor.BLOCK_BYTES = 4, 4, 16 * 1024
files = [f"tests/gru/test_{name}.py" for name in ("birnn", "words", "bfloat16")]
names = "match or plain or product or percent"
sys.exit(pytest.main([*files, "-q", "-m", "not slow", "-k", names]))
"""


def python(code, **variables):
    done = subprocess.run(
        [sys.executable, "-c", code], env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.mark.skipif(platform.machine() != "x86_64", reason="compiles for x86-64")
def test_on_avx512_the_innermost_loops_keep_everything_in_registers():
    """Tuned for AMD, for which LLVM unrolls the most."""
    assembly = python(ASSEMBLY, NUMBA_CPU_NAME="znver3", NUMBA_CPU_FEATURES=AVX512)
    loops = [
        body
        for _, body in re.findall(
            r"^(\.LBB\w+):\n((?:\t.*\n)*?)\tj\w+\t\1\n", assembly, re.MULTILINE
        )
    ]
    for instruction in ("vfmadd231ps", "vdpbf16ps"):
        whole_tiles = [body for body in loops if body.count(instruction) >= 12]
        assert whole_tiles and not any("%rsp" in body for body in whole_tiles)
    assert "vcvtne2ps2bf16" in assembly


def test_the_wide_tiles_of_avx512_give_the_right_results_on_any_processor(tmp_path):
    assert "passed" in python(WIDE_TILES, NUMBA_CACHE_DIR=str(tmp_path))
