"""Short fits on an idle machine and on a half-busy one, under three ways for threads to wait.

The libraries read their settings as they load, so each way has a process of its own. To try other
values for rclib's, set them: `KMP_BLOCKTIME=0 GOMP_SPINCOUNT=1000 python -m benchmarks busy`.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count
from typing import Any

from rclib.util import machine

# The libraries' defaults
STOCK = {"GOMP_SPINCOUNT": "300000", "KMP_BLOCKTIME": "200", "OPENBLAS_THREAD_TIMEOUT": "26"}
FITS = {
    "classifier": {"trees": 60},
    "stanford_reader": {"epochs": 1},
    "attention_sum": {"epochs": 1},
}
PASSAGES = 600
ROUNDS = 5
SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


def busy() -> dict[str, Any]:
    if machine.cores() < 2:
        return {"not measured": "It needs two cores."}
    ours = {name: os.environ.get(name, value) for name, value in machine.SHORT_SPIN.items()}
    ways = {"stock": STOCK, "passive": {"OMP_WAIT_POLICY": "PASSIVE"}, "ours": ours}
    seconds = {}
    idle = {}
    loaded = {}
    for way, variables in ways.items():
        seconds[way] = _in_own_process(variables)
        idle[way] = sum(seconds[way]["idle"].values())
        loaded[way] = sum(seconds[way]["busy"].values())
    return {
        "settings": ours,
        "seconds": seconds,
        "busy_over_idle": {way: loaded[way] / idle[way] for way in ways},  # the aim: at most 2.5
        "speedup": {
            "idle_machine": idle["stock"] / idle["ours"],
            "busy_machine": loaded["stock"] / loaded["ours"],
        },
    }


def _in_own_process(variables: dict[str, str]) -> dict[str, dict[str, float]]:
    environment = dict(os.environ)
    for name in (*STOCK, "OMP_WAIT_POLICY"):
        environment.pop(name, None)
    with tempfile.TemporaryDirectory(prefix="rclib-") as outputs:
        environment |= variables | {"RCLIB_OUTPUTS": outputs}
        command = [sys.executable, "-m", "benchmarks.busy"]
        return json.loads(subprocess.check_output(command, env=environment))


@contextmanager
def _other_program() -> Iterator[None]:
    spinners = [subprocess.Popen([sys.executable, "-c", SPIN]) for _ in range(machine.cores() // 2)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def _measure() -> dict[str, dict[str, float]]:
    """The mean seconds of each fit. They warm up once, and then idle and busy take turns."""
    from rclib import Study

    study = Study("demo", demo_passages=PASSAGES, parser="none", device="cpu")
    seeds = count()  # a new one for each fit, or the run would be found finished
    seconds = {load: dict.fromkeys(FITS, 0.0) for load in ("warm-up", "idle", "busy")}

    def fit_all(load: str) -> None:
        for system, changes in FITS.items():
            started = time.perf_counter()
            study.run(system, seed=next(seeds), **changes)
            seconds[load][system] += (time.perf_counter() - started) / ROUNDS

    fit_all("warm-up")
    for _ in range(ROUNDS):
        fit_all("idle")
        with _other_program():
            fit_all("busy")
    return {load: seconds[load] for load in ("idle", "busy")}


if __name__ == "__main__":
    print(json.dumps(_measure()))
