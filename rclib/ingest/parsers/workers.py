"""Running a parser on all cores, with one loaded model in each process. The workers end with the work."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from itertools import chain, islice
from typing import TypeVar

from rclib import machine
from rclib.ingest.parsers.interface import Parser

Job = TypeVar("Job")
Result = TypeVar("Result")


def parallel_map(function: Callable[[Parser, Job], Result], parser: Parser, jobs: Iterable[Job]) -> Iterator[Result]:
    """`function(parser, job)` for each job, in order, on all cores. Only a few jobs are read ahead."""
    jobs = iter(jobs)
    first = list(islice(jobs, machine.cores()))
    if len(first) < 2 or parser.on_gpu:
        yield from (function(parser, job) for job in chain(first, jobs))
        return

    from loky import ProcessPoolExecutor  # unlike multiprocessing, it does not run the caller's script again

    _ = parser.identity  # finds or downloads the models here, once
    one_thread = dict.fromkeys([*machine.THREAD_COUNTS, "BLIS_NUM_THREADS"], "1")
    pool = ProcessPoolExecutor(len(first), initializer=_start_worker, initargs=(parser, os.getpid()), env=one_thread)
    pending: deque[Future[Result]] = deque()
    try:
        for job in chain(first, jobs):
            pending.append(pool.submit(_work, function, job))
            if len(pending) > 2 * len(first):
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(kill_workers=True)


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
