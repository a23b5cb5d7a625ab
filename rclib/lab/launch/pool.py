"""A sweep's tasks as processes: one worker, and a bounded pool of them on this machine."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, NamedTuple

from rclib import machine
from rclib.errors import RclibError
from rclib.lab.launch.grids import Task
from rclib.lab.launch.notebooks import execute
from rclib.lab.runs.provenance import gpus
from rclib.settings import Settings, load_settings

MOST_CPU_JOBS = 4  # by default; each holds a corpus and a model in memory


class Outcome(NamedTuple):
    state: str
    log: Path | None = None


def as_argument(settings: Settings) -> str:
    """The arguments of `load_settings`, as JSON for a worker."""
    return json.dumps({"dataset": settings.dataset, **settings.changes})


def worker_command(task: Task) -> list[str]:
    values = as_argument(task.settings)
    return [sys.executable, "-P", "-m", "rclib.lab.launch.pool", str(task.notebook), str(task.out), values]


def start_worker(command: list[str], variables: Mapping[str, str], log: IO | int | None = None) -> subprocess.Popen:
    """A worker stops when its standard input closes, so it ends with this process however that ends."""
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=log, stderr=log, env={**os.environ, **variables})


def threads(count: int) -> dict[str, str]:
    return dict.fromkeys(machine.THREAD_COUNTS, str(count))


def slots(tasks: Sequence[Task], jobs: int | None) -> list[dict[str, str]]:
    """The environment of each place in the pool: its share of the cores, and a GPU if there are any."""
    cards = [str(number) for number in range(len(gpus()))]
    if cards and "CUDA_VISIBLE_DEVICES" in os.environ:
        cards = [card for card in os.environ["CUDA_VISIBLE_DEVICES"].split(",") if card not in ("", "-1")]
    if not any(task.settings.device in ("auto", "cuda") for task in tasks):
        cards = []
    count = min(len(tasks), jobs or len(cards) or min(machine.cores(), MOST_CPU_JOBS))
    share = threads(max(1, machine.cores() // count))
    return [share | ({"CUDA_VISIBLE_DEVICES": cards[i % len(cards)]} if cards else {}) for i in range(count)]


def run_here(tasks: Sequence[Task], jobs: int | None, outcomes: dict[Path, Outcome]) -> None:
    """Run the tasks, and keep `outcomes` up to date so that it is true even after Ctrl-C."""
    waiting, free = list(tasks), slots(tasks, jobs)
    running: dict[subprocess.Popen, tuple[Task, dict[str, str]]] = {}
    try:
        while waiting or running:
            while waiting and free:
                task, slot = waiting.pop(0), free.pop(0)
                log = task.out.with_suffix(".log")
                log.parent.mkdir(parents=True, exist_ok=True)
                print(f"started   {task.title}  {log}", file=sys.stderr, flush=True)
                outcomes[task.out] = Outcome("interrupted", log)
                names_its_card = task.settings.device.startswith("cuda:")
                variables = {k: v for k, v in slot.items() if not (names_its_card and k == "CUDA_VISIBLE_DEVICES")}
                with log.open("ab") as file:
                    running[start_worker(worker_command(task), variables, file)] = task, slot
            time.sleep(0.2)
            for worker in [worker for worker in running if worker.poll() is not None]:
                task, slot = running.pop(worker)
                worker.communicate()
                state = "finished" if worker.returncode == 0 else "killed" if worker.returncode < 0 else "failed"
                outcomes[task.out] = outcomes[task.out]._replace(state=state)
                print(f"{state:9} {task.title}", file=sys.stderr, flush=True)
                free.append(slot)
    finally:
        for worker in running:
            worker.terminate()
        for worker in running:
            worker.communicate()


def stop_with_parent() -> None:
    """For a worker to call first."""

    def watch() -> None:
        os.read(sys.stdin.fileno(), 1)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()


def _work(notebook: str, out: str, values: str) -> None:
    stop_with_parent()
    try:
        execute(Path(notebook), load_settings(**json.loads(values)), Path(out))
    except RclibError as error:
        sys.exit(f"rclib: {error}")
    except KeyboardInterrupt:
        sys.exit("Interrupted.")


if __name__ == "__main__":
    _work(*sys.argv[1:])
