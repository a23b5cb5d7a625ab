"""Running a grid: skip what is finished, run the rest here or on Slurm, and say how each ended."""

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

DONE, TO_RUN = "already done", "to run"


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
    outcomes = {task.out: Outcome(DONE if _is_done(task, dry_run) else TO_RUN) for task in tasks}
    left = [task for task in tasks if outcomes[task.out].state == TO_RUN and not dry_run]
    try:
        for trains in (True, False):  # notebooks that analyse runs wait for those that make them
            wave = [task for task in left if task.trains == trains]
            if wave and slurm:
                run_on_slurm(wave, options, jobs, outcomes)
            elif wave:
                run_here(wave, jobs, outcomes)
    except KeyboardInterrupt:
        print("\nInterrupted. The same command carries on from there.", file=sys.stderr)

    for task in tasks:
        state, log = outcomes[task.out]
        print(f"{state:13} {task.settings.name}  {task.title}  {log or ''}".rstrip())
    counts = Counter(outcome.state for outcome in outcomes.values())
    print("\n" + ", ".join(f"{count} {state}" for state, count in counts.items()))
    if DONE in counts:
        advice = "Finished runs were kept. `-p reuse false` runs your own code afresh."
        print(advice, file=sys.stderr)
    return dry_run or counts.keys() <= {"finished", DONE}


def _is_done(task: Task, dry_run: bool) -> bool:
    """Whether its runs are stored. Asking prepares the data, which the tasks then find cached."""
    has_runs = (task.settings.folder / "runs").is_dir()
    if dry_run and not (has_runs and is_prepared(task.settings)):
        return False  # a dry run does not prepare data only to learn that nothing has been run
    study = Study(task.settings, device="cpu")  # a cluster's login node may have no GPU
    specs = [spec for spec in task.specs(study) if study.can_run(spec)]
    if not dry_run:
        study.check_ready(specs)

    reuse = task.settings.changes.get("reuse")  # None, unless the caller has said either way
    for spec in specs:
        run = study.find(spec)
        if run is None or not all(map(run.stored, study.data.scored.values())):
            return False
        # A user's code counts only if this very sweep has run it.
        is_own_work = task.out.exists() and reuse is None
        is_good = not run.is_outdated and (not spec.code or is_own_work)
        if not (reuse or is_good):
            return False
    return bool(specs)
