"""Sweeps on the real one-node Slurm that `.ci/with-slurm` starts. No other cluster is ever used."""

import os
import signal
import subprocess
from contextlib import contextmanager
from pathlib import Path

import pytest

from rclib.lab.launch.sweeps import sweep
from rclib.util.errors import RclibError
from tests.launch.test_notebook_runner import is_running, project, wait_until  # noqa: F401
from tests.launch.test_sweeps import notebooks, start_sweep, starts, steps, write_grid  # noqa: F401

pytestmark = pytest.mark.slow
OPTIONS = {"minutes": 5, "cpus": 1}


@pytest.fixture(autouse=True)
def cluster():
    if (
        not os.environ.get("RCLIB_TEST_SLURM")
        or subprocess.run(["sinfo"], capture_output=True).returncode
    ):
        pytest.skip("no test cluster answers; run pytest under .ci/with-slurm")
    yield
    subprocess.run(["scancel", "--partition=test"], check=True)
    wait_until(lambda: not queue())


def queue(*options):
    return subprocess.check_output(
        ["squeue", "--noheader", "--format=%i", *options], text=True
    ).split()


@contextmanager
def waiting_at_seed_2(*seeds):
    """A sweep of one job at a time, and the id of the job that is running."""
    with start_sweep(write_grid(steps(*seeds), slurm=OPTIONS), "--slurm", "--jobs", "1") as process:
        try:
            wait_until(lambda: starts(2), 180)
            yield process, queue("--states=running")[0]
        finally:
            process.kill()


def states(process):
    return [line.split()[0] for line in process.communicate(timeout=180)[0].splitlines()[:-2]]


def test_a_cancelled_or_failed_job_does_not_stop_the_rest():
    with waiting_at_seed_2(2, 1, 0) as (process, job):
        subprocess.run(["scancel", job], check=True)
        assert states(process) == ["cancelled", "failed", "finished"]
        assert process.returncode == 1
    assert not is_running(starts(2)[0])


@pytest.mark.parametrize(
    "command",
    [("scancel", "--signal=USR2"), ("scontrol", "requeue")],
    ids=["time limit", "pre-emption"],
)
def test_a_job_is_requeued(command):
    with waiting_at_seed_2(2) as (process, job):
        subprocess.run([*command, job], check=True)
        wait_until(lambda: len(starts(2)) == 2, 180)
        assert not is_running(starts(2)[0])
        Path("go").touch()
        assert states(process) == ["finished"]
        assert process.returncode == 0


def test_a_sweep_is_not_submitted_twice_and_ctrl_c_cancels_it():
    with waiting_at_seed_2(2, 0, 3) as (process, _):
        with pytest.raises(RclibError, match="still in the queue"):
            sweep(Path("params/grid.yaml"), slurm=True)
        process.send_signal(signal.SIGINT)
        assert states(process) == ["cancelled"] * 3
    wait_until(lambda: not queue())


def test_jobs_cancelled_before_they_start_are_reported():
    with start_sweep(
        write_grid(steps(0, 3, 4), slurm=OPTIONS | {"sbatch": {"hold": True}}), "--slurm"
    ) as process:
        try:
            wait_until(queue)
            subprocess.run(["scancel", queue()[0].partition("_")[0]], check=True)
            assert states(process) == ["cancelled"] * 3
        finally:
            process.kill()


def test_a_refusal_is_explained():
    with pytest.raises(RclibError, match=r"(?s)Slurm refused.*partition"):
        sweep(write_grid(steps(0), slurm=OPTIONS | {"partition": "none"}), slurm=True)
