"""Running a parser on all cores, with one loaded model in each process."""

import gc
import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeVar

from rclib.ingest.parsers.interface import Parser
from rclib.util import machine

Job = TypeVar("Job")
Result = TypeVar("Result")
IDLE_SECONDS = 20  # after this long with no job, a worker ends and frees its model

_worker_parser: Parser | None = None


def parallel_map(
    function: Callable[[Any, Job], Result], parser: Parser | None, jobs: Iterable[Job]
) -> Iterator[Result]:
    """`function(parser, job)` for each job, in order, on all cores.

    Jobs are read as the workers need them.
    """
    jobs = iter(jobs)
    first_jobs = list(islice(jobs, machine.cores()))
    all_jobs = chain(first_jobs, jobs)
    if len(first_jobs) < 2 or (parser and parser.on_gpu):
        return (function(parser, job) for job in all_jobs)
    from joblib import Parallel, delayed, parallel_config

    if parser:
        _ = parser.identity  # finds or downloads the models here, once
    with parallel_config(
        "loky",
        inner_max_num_threads=1,
        initializer=_start_worker,
        initargs=(parser, os.getpid()),
        idle_worker_timeout=IDLE_SECONDS,
    ):
        workers = Parallel(len(first_jobs), return_as="generator")
        return workers(delayed(_work)(function, job) for job in all_jobs)


def batches(items: Iterable[Job], size: int) -> Iterator[list[Job]]:
    items = iter(items)
    while batch := list(islice(items, size)):
        yield batch


def _start_worker(parser: Parser | None, parent: int) -> None:
    global _worker_parser
    _worker_parser = parser
    gc.set_threshold(100_000)  # by default, the collector keeps walking the caches of words
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(function: Callable[[Any, Job], Result], job: Job) -> Result:
    return function(_worker_parser, job)
