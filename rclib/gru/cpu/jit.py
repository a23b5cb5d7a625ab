"""How the kernels are compiled.

They do not allocate, so numba need not count references: each count is a locked instruction, which
waits for every store before it. They check no bounds. Flags are passed as np.bool_(True), since
numba would compile a function afresh for each literal True or False.
"""

from pathlib import Path
from typing import Any

from numba import njit

from rclib.util.compiled import cached_jit
from rclib.util.storage import source_hash

SOURCE_HASH = source_hash(Path(__file__).parent)  # a kernel is built from several of these files
OPTIONS: dict[str, Any] = {"error_model": "numpy", "_nrt": False}
INTERNAL: dict[str, Any] = OPTIONS | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}

kernel = cached_jit(SOURCE_HASH, **OPTIONS)  # is called from Python
routine = njit(**INTERNAL)  # is called by kernels
inlined = njit(**INTERNAL, forceinline=True)
allocating = cached_jit(SOURCE_HASH)  # is called from Python, and may make arrays
