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
LONGEST_PAUSE = 30  # seconds between polls. By default, Slurm lists an ended job for five minutes.


class Job(submitit.helpers.Checkpointable):
    """What a node runs. A requeued job runs again, and training carries on from its checkpoint."""

    def __call__(self, task: Task, cpus: int) -> None:
        try:
            task.execute(threads(cpus))
        except KernelDied:
            # Slurm may be ending or requeueing the job, which an exit now would fail.
            time.sleep(WARNING_SECONDS)
            raise


def run_on_slurm(
    tasks: Sequence[Task], options: SlurmOptions, jobs: int | None, outcomes: dict[Path, Outcome]
) -> None:
    """Submit the tasks and wait for them, keeping `outcomes` up to date. Ctrl-C cancels them."""
    folder = tasks[0].out.parent
    _refuse_unsafe_text(folder, options)
    # squeue would split a name at a comma.
    name = re.sub(r"[^\w.]+", "-", f"rclib-{folder.name}-{digest(folder)[:6]}")
    _refuse_if_queued(name)

    submitted = _submit(tasks, options, jobs, name, folder / "slurm")
    array = submitted[0].job_id.partition("_")[0]
    logs = folder / "slurm"
    print(f"Submitted job {array}, logging to {logs}. Ctrl-C cancels it.", file=sys.stderr)
    try:
        _follow(name, list(zip(tasks, submitted, strict=True)), outcomes)
    except KeyboardInterrupt:
        is_cancelled = subprocess.run(["scancel", array], check=False).returncode == 0
        for task in tasks:
            if is_cancelled and outcomes[task.out].state not in ENDS:
                outcomes[task.out] = Outcome("cancelled")
        raise


def _refuse_unsafe_text(folder: Path, options: SlurmOptions) -> None:
    texts = [folder, options.partition, options.account, *options.sbatch, *options.sbatch.values()]
    is_printable = all(str(text).isprintable() for text in texts)
    if not is_printable or re.search(r"[%\\]", str(folder)):
        raise RclibError(
            "Slurm would misread a line break in an option, or a line break, % or backslash in "
            f"{str(folder)!r}. Rename the data set, the grid or the folder, or put shell lines in "
            "`setup`."
        )


def _refuse_if_queued(name: str) -> None:
    queued = _squeue(name) if shutil.which("squeue") else None
    if queued is None:
        raise RclibError(
            "Slurm does not answer. Try `squeue` to see why, or leave out --slurm to run here."
        )
    active = {job.partition("_")[0] for job, state in queued.items() if state not in ENDS}
    if active:
        command = " ".join(["scancel", *sorted(active)])
        raise RclibError(f"This sweep is still in the queue. Wait for it, or end it: {command}")


def _submit(
    tasks: Sequence[Task], options: SlurmOptions, jobs: int | None, name: str, folder: Path
) -> list[Any]:
    flags = {"requeue": True, **options.sbatch}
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
        additional_parameters={flag: value for flag, value in flags.items() if value is not False},
    )
    try:
        return executor.map_array(Job(), tasks, [options.cpus] * len(tasks))
    except FailedJobError as error:
        message = f"Slurm refused the jobs. See the grid's `slurm` options.\n{error}"
        raise RclibError(message) from None


def _follow(name: str, jobs: Sequence[tuple[Task, Any]], outcomes: dict[Path, Outcome]) -> None:
    """Poll until every job has ended twice in a row: a pre-empted job looks ended for a moment."""
    started = time.monotonic()
    polls_ended = 0
    while polls_ended < 2:
        time.sleep(min(LONGEST_PAUSE, 1 + (time.monotonic() - started) / 30))
        queued = _squeue(name)
        if queued is None:
            print("Slurm does not answer. Still waiting.", file=sys.stderr)
            continue
        for task, job in jobs:
            before = outcomes[task.out].state
            state = _state_of(job.job_id, queued, before)
            if state != before:
                print(f"{state:9} {task.title}", file=sys.stderr)
            log = job.paths.stdout
            outcomes[task.out] = Outcome(state, log if log.exists() else None)
        have_ended = all(outcomes[task.out].state in ENDS for task, _ in jobs)
        polls_ended = polls_ended + 1 if have_ended else 0


def _state_of(job_id: str, queued: dict[str, str], before: str) -> str:
    if job_id in queued:
        return queued[job_id]
    if before in ENDS:
        return before
    # Jobs that were cancelled before they started share a line, as in 12_[3-5]. Its key is "12_".
    return queued.get(job_id.partition("_")[0] + "_", "lost")


def _squeue(name: str) -> dict[str, str] | None:
    """The state of each job of this name.

    submitit would ask sacct, which says nothing on a cluster with no accounting store.
    """
    command = ["squeue", "--noheader", "--array", "--all", "--states=all", "--format=%i %T"]
    variables = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    found = subprocess.run(
        [*command, f"--name={name}"], capture_output=True, text=True, env=variables, check=False
    )
    if found.returncode:
        return None
    lines = found.stdout.lower().replace("completed", "finished")
    return dict(re.findall(r"(?m)^(\w+)\S* (\w+)$", lines))
