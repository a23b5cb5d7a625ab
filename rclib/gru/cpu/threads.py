"""Compiled loops on several cores. They release the GIL, so plain threads will do."""

import os
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from functools import cache
from itertools import pairwise

import torch

LEAST_THREADED_WORK = 1_000_000  # multiplications; with fewer, waking a thread does not pay


def in_parallel(
    work: Callable[[int], None], count: int, operations: int = LEAST_THREADED_WORK
) -> None:
    """Call work(0) .. work(count - 1), on as many threads as torch may use, this one among them.

    `operations` is about how many multiplications they make in all.
    """
    threads = _threads_for(count, operations)

    @no_denormals()
    def take_turns(first: int) -> None:
        for index in range(first, count, threads):
            work(index)

    _side_by_side(take_turns, threads)


def in_slices(
    work: Callable[[slice], None],
    count: int,
    operations: int = LEAST_THREADED_WORK,
    size: int | None = None,
) -> None:
    """Call `work` on slices that make up range(count).

    There is one for each thread, unless they are given a `size`. Short ones even out uneven work.
    """
    if size:
        edges = [*range(0, count, size), count]
    else:
        threads = _threads_for(count, operations)
        edges = [thread * count // threads for thread in range(threads + 1)]
    slices = [slice(start, stop) for start, stop in pairwise(edges)]
    in_parallel(lambda i: work(slices[i]), len(slices), operations)


def _threads_for(count: int, operations: int) -> int:
    if operations < LEAST_THREADED_WORK:
        return 1
    return max(1, min(count, torch.get_num_threads()))


def _side_by_side(share: Callable[[int], None], threads: int) -> None:
    pool = _pool(os.getpid(), torch.get_num_threads())
    others = [pool.submit(share, thread) for thread in range(1, threads)]
    try:
        share(0)
    finally:
        wait(others)  # even after an interrupt, as they are still writing
    for other in others:
        other.result()


@cache
def _pool(process: int, threads: int) -> ThreadPoolExecutor:
    """Threads do not survive a fork, so each process has its own."""
    return ThreadPoolExecutor(max(1, threads - 1), thread_name_prefix="rclib")


@contextmanager
def no_denormals() -> Iterator[None]:
    """Have this thread treat denormal numbers as zero.

    They are slow, and gradients that fade over 800 steps become so.
    """
    were_zero = sys.float_info.min / 2 == 0
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(were_zero)
