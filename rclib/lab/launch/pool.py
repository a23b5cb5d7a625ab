"""A sweep's tasks on this machine, several at a time. A thread waits for each one's kernel."""

import os
import sys
import traceback
from collections.abc import Sequence
from multiprocessing.pool import ThreadPool
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

from rclib.lab.launch.grids import Task
from rclib.lab.runs.provenance import gpus
from rclib.util import machine

MOST_CPU_JOBS = 4  # by default; each holds a corpus and a model in memory


class Outcome(NamedTuple):
    state: str
    log: Path | None = None


def threads(count: int) -> dict[str, str]:
    return dict.fromkeys(machine.THREAD_COUNTS, str(count))


def slots(tasks: Sequence[Task], jobs: int | None) -> list[dict[str, str]]:
    """The environment of each parallel job: its share of the cores, and perhaps a GPU."""
    cards = _cards_to_share(tasks)
    count = jobs or len(cards) or min(machine.cores(), MOST_CPU_JOBS)
    count = min(count, len(tasks))
    environments = []
    for n in range(count):
        environment = threads(max(1, machine.cores() // count))
        if cards:
            environment["CUDA_VISIBLE_DEVICES"] = cards[n % len(cards)]
        environments.append(environment)
    return environments


def _cards_to_share(tasks: Sequence[Task]) -> list[str]:
    """The visible GPUs, if some tasks want one and none names its own."""
    devices = {task.settings.device for task in tasks} - {"cpu"}
    count = len(gpus()) if devices and devices <= {"auto", "cuda"} else 0
    if count == 0:
        return []
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count))))
    return [card for card in visible.split(",") if card not in ("", "-1")]


def run_here(tasks: Sequence[Task], jobs: int | None, outcomes: dict[Path, Outcome]) -> None:
    """Run the tasks, keeping `outcomes` up to date. Their kernels end when this process does."""
    free = SimpleQueue[dict[str, str]]()
    for slot in slots(tasks, jobs):
        free.put(slot)

    def run(task: Task) -> None:
        slot = free.get()
        log = task.out.with_suffix(".log")
        print(f"started   {task.title}  {log}", file=sys.stderr)
        outcomes[task.out] = Outcome("interrupted", log)
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("a", encoding="utf-8") as file:
            try:
                task.execute(slot, file)
                state = "finished"
            except Exception as error:  # one failure does not stop the other tasks
                state = "failed"
                file.writelines(traceback.format_exception_only(error))
        outcomes[task.out] = Outcome(state, log)
        print(f"{state:9} {task.title}", file=sys.stderr)
        free.put(slot)

    with ThreadPool(free.qsize()) as pool:
        pool.map(run, tasks, chunksize=1)
