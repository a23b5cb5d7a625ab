"""Compiling with numba: its disk cache, made to notice edits to the other files that a function is
built from, and a way to put off loading it.
"""

from collections.abc import Callable
from functools import cached_property, update_wrapper
from typing import Any


class LazyJit:
    """`njit(function, **options)`, which loads numba only when it is first called."""

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        update_wrapper(self, function)
        self.function = function
        self.options = options

    @cached_property
    def dispatcher(self) -> Any:
        from numba import njit

        return njit(self.function, **self.options)

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        return self.dispatcher(*arguments, **keywords)

    @property
    def _numba_type_(self) -> Any:
        """What numba asks for when it compiles a function that calls this one."""
        return self.dispatcher._numba_type_


def cached_jit(source_hash: str, lazy: bool = False, **options: Any) -> Callable[[Any], Any]:
    """A decorator like `njit(cache=True, nogil=True)`.

    numba itself watches only the function's own file. `source_hash` stands for the others.
    """

    def decorate(function: Any) -> Any:
        function.__qualname__ += f"_{source_hash}"  # which names its cache files
        wrapped = LazyJit(function, cache=True, nogil=True, **options)
        return wrapped if lazy else wrapped.dispatcher

    return decorate
