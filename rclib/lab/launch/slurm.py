"""A sweep's tasks as a Slurm job array."""

import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import submitit
from submitit.core.utils import FailedJobError

from rclib.errors import RclibError
from rclib.lab.launch.grids import SlurmOptions, Task
from rclib.lab.launch.pool import Outcome, start_worker, threads, worker_command
from rclib.storage import digest

ENDS = {
    "COMPLETED": "finished",
    "CANCELLED": "cancelled",
    "TIMEOUT": "timed out",
    "DEADLINE": "timed out",
    "OUT_OF_MEMORY": "out of memory",
    "PREEMPTED": "pre-empted",
    "FAILED": "failed",
    "NODE_FAIL": "node failed",
    "BOOT_FAIL": "node failed",
    "GONE": "lost",  # it left the queue before its end was seen
}
WARNING_SECONDS = 60  # before the time limit, when a job puts itself back in the queue
LONGEST_PAUSE = 30  # between looks at the queue; Slurm lists an ended job for five minutes by default


class Job(submitit.helpers.Checkpointable):
    """What a node runs. To be requeued it need only be called again, as training keeps its own checkpoints."""

    def __call__(self, command: list[str], cpus: int) -> None:
        worker = start_worker(command, threads(cpus))
        status = worker.wait()
        if status in (-signal.SIGUSR2, -signal.SIGTERM, 128 + signal.SIGTERM):
            time.sleep(WARNING_SECONDS)  # Slurm is ending or requeueing the job: an exit now would count as a failure
        if status:
            sys.exit(1)


def require_slurm() -> None:
    if not all(map(shutil.which, ("sbatch", "srun", "squeue", "scancel"))):
        raise RclibError("--slurm needs sbatch, srun, squeue and scancel on the PATH. Leave it out to run here.")


def run_on_slurm(tasks: Sequence[Task], options: SlurmOptions, jobs: int | None, outcomes: dict[Path, Outcome]) -> None:
    """Submit the tasks and wait for them, keeping `outcomes` up to date. Ctrl-C cancels them."""
    folder = tasks[0].out.parent
    _check_text(folder, options)
    name = re.sub(r"[^\w.]+", "-", f"rclib-{folder.name}-{digest(folder)[:6]}")  # squeue would split it at a comma
    queued = _squeue(name)
    if queued is None:
        raise RclibError("Slurm does not answer. Try `squeue` to see why.")
    if active := sorted({job.partition("_")[0] for job, state in queued.items() if state not in ENDS}):
        raise RclibError(f"This sweep is still in the queue. Wait for it, or end it: scancel {' '.join(active)}")
    submitted = _submit(tasks, options, jobs, name, folder / "slurm")
    array = submitted[0].job_id.partition("_")[0]
    states = {job.job_id: "PENDING" for job in submitted}
    try:
        print(f"Submitted job {array}, logging to {folder / 'slurm'}. Ctrl-C cancels it.", file=sys.stderr, flush=True)
        _follow(name, states, {job.job_id: task.title for job, task in zip(submitted, tasks, strict=True)})
    except KeyboardInterrupt:
        if subprocess.run(["scancel", array], check=False).returncode == 0:
            states = {job: state if state in ENDS else "CANCELLED" for job, state in states.items()}
        raise
    finally:
        for task, job in zip(tasks, submitted, strict=True):
            state, log = states[job.job_id], job.paths.stdout
            state = "COMPLETED" if state == "GONE" and _succeeded(job) else state
            outcomes[task.out] = Outcome(ENDS.get(state, state.lower()), log if log.exists() else None)


def _check_text(folder: Path, options: SlurmOptions) -> None:
    """Refuse what would not stay text in a job's script, where a line break starts a line of shell."""
    if found := next((letter for letter in str(folder) if letter in "%\\" or not letter.isprintable()), None):
        raise RclibError(
            f"Slurm cannot log to {str(folder)!r}, because {found!r} means something else in a job's script. "
            "Rename the data set, the grid or the folder that has it."
        )
    for text in (options.partition, options.account, *options.sbatch, *options.sbatch.values()):
        if not str(text).isprintable():
            raise RclibError(
                f"The Slurm option {text!r} has a line break or a control character. Shell goes in `setup`."
            )


def _submit(tasks: Sequence[Task], options: SlurmOptions, jobs: int | None, name: str, folder: Path) -> list[Any]:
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
        additional_parameters={k: v for k, v in {"requeue": True, **options.sbatch}.items() if v is not False},
    )
    try:
        return executor.map_array(Job(), [worker_command(task) for task in tasks], [options.cpus] * len(tasks))
    except FailedJobError as error:
        raise RclibError(f"Slurm refused the jobs. See the grid's `slurm` options.\n{error}") from None


def _follow(name: str, states: dict[str, str], titles: dict[str, str]) -> None:
    """Update `states` until two looks in a row find every job ended, as a pre-empted one seems to be for a moment."""
    started, ended = time.monotonic(), 0
    while ended < 2:
        time.sleep(min(LONGEST_PAUSE, 1 + (time.monotonic() - started) / 30))
        if (queued := _squeue(name)) is None:
            print("Slurm does not answer. Still waiting.", file=sys.stderr, flush=True)
            continue
        for job, before in states.items():
            states[job] = queued.get(job, before if before in ENDS else "GONE")
            if states[job] != before:
                print(f"{ENDS.get(states[job], states[job].lower()):9} {titles[job]}", file=sys.stderr, flush=True)
        ended = ended + 1 if all(state in ENDS for state in states.values()) else 0


def _squeue(name: str) -> dict[str, str] | None:
    """The state of each job of this name. submitit would ask sacct, which says nothing without an accounting store."""
    command = ["squeue", "--noheader", "--array", "--all", "--states=all", "--format=%i %T", f"--name={name}"]
    variables = {key: value for key, value in os.environ.items() if not key.startswith("SQUEUE_")}
    found = subprocess.run(command, capture_output=True, text=True, env=variables, check=False)
    if found.returncode:
        return None
    lines = (line.split() for line in found.stdout.splitlines())
    return {job: words[1] for words in lines if len(words) == 2 for job in _job_ids(words[0])}


def _job_ids(text: str) -> list[str]:
    """Jobs that were cancelled before they started stay folded together, as in 12_[3-5,8%2]."""
    array, _, indices = text.partition("_[")
    spans = [span.split("-") for span in indices.rstrip("]").partition("%")[0].split(",") if indices]
    return [f"{array}_{i}" for span in spans for i in range(int(span[0]), int(span[-1]) + 1)] or [text]


def _succeeded(job: Any) -> bool:
    result = job.paths.result_pickle
    return bool(result.exists() and submitit.core.utils.pickle_load(result)[0] == "success")
