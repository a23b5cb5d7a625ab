"""A sweep's tasks as a Slurm job array."""

import os
import re
import shutil
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from rclib.lab.launch.grids import SlurmOptions, Task
from rclib.lab.launch.notebooks import KernelDied
from rclib.lab.launch.pool import Outcome, threads
from rclib.util.errors import RclibError
from rclib.util.storage import digest

# The final states. A `lost` job left the queue before its end was seen.
ENDS = {"finished", "failed", "cancelled", "timeout", "deadline", "preempted", "lost"}
ENDS |= {"out_of_memory", "node_fail", "boot_fail"}
WARNING_SECONDS = 60  # before the time limit, when a job puts itself back in the queue
LONGEST_PAUSE = (
    30  # seconds between polls of the queue; Slurm lists an ended job for five minutes by default
)


class Job(submitit.helpers.Checkpointable):
    """What a node runs. A requeued job simply runs again, and training resumes from its checkpoint."""

    def __call__(self, task: Task, cpus: int) -> None:
        try:
            task.execute(threads(cpus))
        except KernelDied:
            time.sleep(
                WARNING_SECONDS
            )  # Slurm may be ending or requeueing the job, which an exit now would fail
            raise


def run_on_slurm(
    tasks: Sequence[Task], options: SlurmOptions, jobs: int | None, outcomes: dict[Path, Outcome]
) -> None:
    """Submit the tasks and wait for them, keeping `outcomes` up to date. Ctrl-C cancels them."""
    folder = tasks[0].out.parent
    texts = (options.partition, options.account, *options.sbatch, *options.sbatch.values())
    if re.search(r"[%\\]", str(folder)) or not all(
        str(text).isprintable() for text in (folder, *texts)
    ):
        raise RclibError(
            f"Slurm would misread a line break in an option, or a line break, % or backslash in {str(folder)!r}. "
            "Rename the data set, the grid or the folder, or put shell lines in `setup`."
        )
    name = re.sub(
        r"[^\w.]+", "-", f"rclib-{folder.name}-{digest(folder)[:6]}"
    )  # squeue would split it at a comma
    if not shutil.which("squeue") or (queued := _squeue(name)) is None:
        raise RclibError(
            "Slurm does not answer. Try `squeue` to see why, or leave out --slurm to run here."
        )
    if active := sorted(
        {job.partition("_")[0] for job, state in queued.items() if state not in ENDS}
    ):
        raise RclibError(
            f"This sweep is still in the queue. Wait for it, or end it: scancel {' '.join(active)}"
        )
    submitted = _submit(tasks, options, jobs, name, folder / "slurm")
    array = submitted[0].job_id.partition("_")[0]
    print(
        f"Submitted job {array}, logging to {folder / 'slurm'}. Ctrl-C cancels it.", file=sys.stderr
    )
    try:
        _follow(name, list(zip(tasks, submitted, strict=True)), outcomes)
    except KeyboardInterrupt:
        if subprocess.run(["scancel", array], check=False).returncode == 0:
            outcomes |= {
                task.out: Outcome("cancelled")
                for task in tasks
                if outcomes[task.out].state not in ENDS
            }
        raise


def _submit(
    tasks: Sequence[Task], options: SlurmOptions, jobs: int | None, name: str, folder: Path
) -> list[Any]:
    executor = submitit.SlurmExecutor(folder, max_num_timeout=options.requeues)
    executor.update_parameters(
        job_name=name,
        time=options.minutes,
        signal_delay_s=WARNING_SECONDS,
        cpus_per_task=options.cpus,
        gpus_per_node=options.gpus or None,
        mem=f"{options.memory_gb}G" if options.memory_gb else None,
        partition=options.partition,
        account=options.account,
        setup=options.setup,
        srun_args=[f"--cpus-per-task={options.cpus}"],  # some versions of srun do not inherit it
        array_parallelism=jobs or len(tasks),
        stderr_to_stdout=True,
        wckey=None,
        additional_parameters={
            k: v for k, v in {"requeue": True, **options.sbatch}.items() if v is not False
        },
    )
    try:
        return executor.map_array(Job(), tasks, [options.cpus] * len(tasks))
    except FailedJobError as error:
        raise RclibError(
            f"Slurm refused the jobs. See the grid's `slurm` options.\n{error}"
        ) from None


def _follow(name: str, jobs: Sequence[tuple[Task, Any]], outcomes: dict[Path, Outcome]) -> None:
    """Poll until every job has ended twice in a row: a pre-empted job looks ended for a moment."""
    started, ended = time.monotonic(), 0
    while ended < 2:
        time.sleep(min(LONGEST_PAUSE, 1 + (time.monotonic() - started) / 30))
        if (queued := _squeue(name)) is None:
            print("Slurm does not answer. Still waiting.", file=sys.stderr)
            continue
        for task, job in jobs:
            before, log = outcomes[task.out].state, job.paths.stdout
            unlisted = (
                before if before in ENDS else queued.get(job.job_id.partition("_")[0] + "_", "lost")
            )
            state = queued.get(job.job_id, unlisted)
            if state != before:
                print(f"{state:9} {task.title}", file=sys.stderr)
            outcomes[task.out] = Outcome(state, log if log.exists() else None)
        ended = ended + 1 if all(outcomes[task.out].state in ENDS for task, _ in jobs) else 0


def _squeue(name: str) -> dict[str, str] | None:
    """The state of each job of this name. submitit would ask sacct, which says nothing without an accounting store."""
    command = [
        "squeue",
        "--noheader",
        "--array",
        "--all",
        "--states=all",
        "--format=%i %T",
        f"--name={name}",
    ]
    variables = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    found = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    if found.returncode:
        return None
    # Jobs that were cancelled before they started share a line, as in 12_[3-5]. Its key is "12_".
    return dict(
        re.findall(r"(?m)^(\w+)\S* (\w+)$", found.stdout.lower().replace("completed", "finished"))
    )
