"""Running a grid: skip the finished runs, run the rest here or on Slurm, and say how each task ended."""

import sys
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rclib.ingest.datasets import is_prepared
from rclib.lab.launch.grids import Task, read_grid
from rclib.lab.launch.pool import Outcome, run_here
from rclib.lab.launch.slurm import run_on_slurm
from rclib.lab.runs.study import Study
from rclib.util import machine


def sweep(
    grid: Path,
    *,
    slurm: bool = False,
    dry_run: bool = False,
    jobs: int | None = None,
    changes: Mapping[str, Any] = {},
) -> bool:
    """Run a grid, print each task's state, and say whether all succeeded."""
    tasks, options = read_grid(machine.locate(grid), changes)
    outcomes = {}
    for task in tasks:
        # A dry run does not prepare data only to learn that nothing has been run on it.
        is_checked = not dry_run or (
            (task.settings.folder / "runs").is_dir() and is_prepared(task.settings)
        )
        state = "already done" if is_checked and _is_done(task, dry_run) else "to run"
        outcomes[task.out] = Outcome(state)
    left = [task for task in tasks if outcomes[task.out].state == "to run" and not dry_run]
    try:
        for trains in (True, False):  # notebooks that analyse runs wait for those that make them
            wave = [task for task in left if task.trains == trains]
            if wave and slurm:
                run_on_slurm(wave, options, jobs, outcomes)
            elif wave:
                run_here(wave, jobs, outcomes)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command resumes from the last checkpoints.", file=sys.stderr)
    for task in tasks:
        state, log = outcomes[task.out]
        print(f"{state:13} {task.settings.name}  {task.title}  {log or ''}".rstrip())
    counts = Counter(outcome.state for outcome in outcomes.values())
    print("\n" + ", ".join(f"{count} {state}" for state, count in counts.items()))
    return dry_run or counts.keys() <= {"finished", "already done"}


def _is_done(task: Task, dry_run: bool) -> bool:
    """Whether its runs are stored. Asking prepares the data, so that the tasks find it in the cache."""
    study = Study(task.settings, device="cpu")  # a cluster's login node may have no GPU
    specs = [spec for spec in task.specs(study) if study.can_run(spec)]
    if not dry_run:
        study.check_ready(specs)
    # A user's function is always called again, as nothing else can show that it is unchanged.
    runs = [None if spec.entry.kind == "function" else study.stored(spec) for spec in specs]
    return bool(runs) and all(run and run.has_scores(study.data.scored) for run in runs)
