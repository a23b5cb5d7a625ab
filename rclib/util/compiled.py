"""numba's disk cache, made to notice edits to the other files that a compiled function is built from."""

from collections.abc import Callable
from typing import Any

from numba import njit


def cached_jit(source_hash: str, **options: Any) -> Callable[[Any], Any]:
    """A decorator like `njit(cache=True, nogil=True)`. numba itself watches only the function's own file."""

    def decorate(function: Any) -> Any:
        function.__qualname__ += f"_{source_hash}"  # which names its cache files
        return njit(function, cache=True, nogil=True, **options)

    return decorate
