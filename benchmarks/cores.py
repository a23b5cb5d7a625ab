"""How training spreads over cores: measured on those that there are, and projected for more.

A projection divides the work as for that many threads, and runs the pieces in turn on one core. It
counts the longest of each set of pieces, and everything else in full, even what torch would spread.
It leaves out the waking of threads and their competing for memory, so compare it with the
measurement where there is one.
"""

import statistics
import time
from collections.abc import Callable
from typing import Any
from unittest.mock import patch

import torch

from benchmarks.made import race
from benchmarks.training import PAPER, Updates
from rclib.gru.cpu import threads
from rclib.util import machine

COUNTS = (1, 2, 4, 8, 16)
ROUNDS = 5
CASES = {
    "Batches of 32": (PAPER, 2),
    "Batches of 32, grouped": (PAPER.but(group_by_passage=True), 6),
    "Batches of 128, grouped": (PAPER.but(group_by_passage=True, batch_size=128), 2),
}


def measured(task: Updates, count: int) -> float:
    torch.set_num_threads(count)
    return race({"task": task}, ROUNDS)["task"]


def projected(task: Updates, count: int) -> float:
    saved = 0.0

    def in_turn(share: Callable[[int], None], pieces: int) -> None:
        nonlocal saved
        seconds = []
        for piece in range(pieces):
            started = time.perf_counter()
            share(piece)
            seconds.append(time.perf_counter() - started)
        saved += sum(seconds) - max(seconds)

    torch.set_num_threads(1)
    rates = []
    with (
        patch.object(torch, "get_num_threads", lambda: count),
        patch.object(threads, "_side_by_side", in_turn),
    ):
        for _ in range(ROUNDS):
            saved = 0.0
            started = time.perf_counter()
            questions = task()
            rates.append(questions / (time.perf_counter() - started - saved))
    return statistics.median(rates)


def cores() -> dict[str, Any]:
    """Each figure is a ratio to one core."""
    before = torch.get_num_threads()
    rows = [["Cores", "", *map(str, COUNTS)]]
    found = {}
    for name, (settings, steps) in CASES.items():
        task = Updates(settings, steps)
        rates = {count: measured(task, count) for count in COUNTS if count <= machine.cores()}
        found[name] = {
            "measured": rates,
            "projected": {count: projected(task, count) for count in COUNTS},
        }
        for kind, each in found[name].items():
            ratios = [f"{each[n] / each[1]:.1f}" if n in each else "" for n in COUNTS]
            rows.append([name, kind, *ratios])
    torch.set_num_threads(before)
    return found | {"table": rows}
