"""Running a parser on all cores, with one loaded model in each process."""

import os
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

from rclib.ingest.parsers.interface import Parser
from rclib.util import machine

Job = TypeVar("Job")
Result = TypeVar("Result")
IDLE_SECONDS = 20  # after this long with no job, a worker ends and frees its model


def parallel_map(
    function: Callable[[Parser, Job], Result], parser: Parser, jobs: Iterable[Job]
) -> Iterator[Result]:
    """`function(parser, job)` for each job, in order, on all cores. Jobs are read as workers need them."""
    jobs = iter(jobs)
    first = list(islice(jobs, machine.cores()))
    if len(first) < 2 or parser.on_gpu:
        return (function(parser, job) for job in chain(first, jobs))
    from joblib import Parallel, delayed, parallel_config

    _ = parser.identity  # finds or downloads the models here, once
    setup = {
        "initializer": _start_worker,
        "initargs": (parser, os.getpid()),
        "idle_worker_timeout": IDLE_SECONDS,
    }
    with parallel_config("loky", inner_max_num_threads=1, **setup):
        return Parallel(len(first), return_as="generator")(
            delayed(_work)(function, job) for job in chain(first, jobs)
        )


_worker_parser: Parser


def _start_worker(parser: Parser, parent: int) -> None:
    global _worker_parser
    _worker_parser = parser
    threading.Thread(target=_exit_after, args=(parent,), daemon=True).start()


def _exit_after(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.5)
    os._exit(1)


def _work(function: Callable[[Parser, Job], Result], job: Job) -> Result:
    return function(_worker_parser, job)
