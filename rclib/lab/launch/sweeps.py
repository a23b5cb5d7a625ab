"""Running a grid: skip what is on disk, run the rest here or on Slurm, and say how each task ended."""

import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rclib import machine
from rclib.errors import RclibError
from rclib.lab.launch.grids import Task, read_grid
from rclib.lab.launch.notebooks import data_settings
from rclib.lab.launch.pool import Outcome, run_here
from rclib.storage import digest

if TYPE_CHECKING:
    from rclib.ingest.datasets import Dataset
    from rclib.lab.runs.study import Study

GOOD = ("finished", "already done")


def sweep(
    grid: Path, *, slurm: bool = False, dry_run: bool = False, jobs: int | None = None, changes: Mapping[str, Any] = {}
) -> bool:
    """Run a grid, print a table of states, and say whether every task succeeded."""
    plan, disk = read_grid(machine.locate(grid), changes), Disk()
    if dry_run:
        states = {task.out: Outcome("already done" if disk.seems_to_have(task) else "to run") for task in plan.tasks}
        print(_table(plan.tasks, states))
        return True
    if slurm:
        from rclib.lab.launch.slurm import require_slurm, run_on_slurm

        require_slurm()
    outcomes = {task.out: Outcome("already done" if disk.has(task) else "not started") for task in plan.tasks}
    left = [task for task in plan.tasks if outcomes[task.out].state not in GOOD]
    try:
        for trains in (True, False):  # notebooks that analyse runs wait for those that make them
            wave = [task for task in left if bool(task.makes) == trains]
            if wave and slurm:
                run_on_slurm(wave, plan.slurm, jobs, outcomes)
            elif wave:
                run_here(wave, jobs, outcomes)
            if trains:
                disk.mark_latest([task for task in plan.tasks if outcomes[task.out].state in GOOD])
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from the last checkpoints.", file=sys.stderr)
    print(_table(plan.tasks, outcomes))
    return all(outcome.state in GOOD for outcome in outcomes.values())


class Disk:
    """Which tasks have left their runs on disk. Asking prepares the data, once for all the tasks that share it."""

    def __init__(self) -> None:
        self.data: dict[str, Dataset] = {}

    def has(self, task: Task) -> bool:
        study = self._study(task)
        # All of them are asked, so that missing vectors are an error now.
        found = [study.has_run(*run) for run in task.makes if run[1] or study.can_run(*run)]
        return bool(found) and all(found)

    def seems_to_have(self, task: Task) -> bool:
        """For a dry run, which should not download a corpus to learn that nothing has been run on it."""
        try:
            return (machine.outputs_dir() / task.settings.name / "runs").is_dir() and self.has(task)
        except RclibError:
            return False

    def mark_latest(self, tasks: Sequence[Task]) -> None:
        """Have `results.csv` list each system's first run in the grid, not whichever happened to end last."""
        plain = [(task, system) for task in tasks for system, variant in task.makes if variant is None]
        first = {(task.settings.name, system): task for task, system in reversed(plain)}
        for (_, system), task in first.items():
            study = self._study(task)
            if study.can_run(system) and study.has_run(system):
                study.run(system)

    def _study(self, task: Task) -> "Study":
        from rclib.lab.runs.study import Study

        settings = task.settings
        key = digest(settings.name, data_settings(settings), settings.parser, settings.parser_model)
        if key not in self.data:
            self.data[key] = Study(settings).data
        study = Study(settings, device="cpu")  # a cluster's login node may have no GPU
        study.data = self.data[key]
        return study


def _table(tasks: Sequence[Task], outcomes: Mapping[Path, Outcome]) -> str:
    rows = [("State", "Data set", "Run", "Log" if any(outcome.log for outcome in outcomes.values()) else "")]
    rows += [(outcomes[t.out].state, t.settings.name, t.title, str(outcomes[t.out].log or "")) for t in tasks]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    counts = Counter(outcome.state for outcome in outcomes.values())
    return "\n".join([*lines, "", ", ".join(f"{count} {state}" for state, count in counts.items())])
