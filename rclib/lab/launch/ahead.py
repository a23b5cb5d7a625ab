"""Training the demo's readers in a second process, ahead of the chapters that need them.

The demo's readers are too small to keep two cores busy. The number of threads moves a run's last digits, so the helper
has a fixed share of the runs, and a chapter waits for those: no figure depends on which process was quicker.
"""

import json
import subprocess
import sys
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from rclib import machine
from rclib.lab.launch.pool import as_argument, start_worker, stop_with_parent, threads
from rclib.lab.runs.naming import Plan
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import FROM_SCRATCH, VARIANTS, own_variant

READER = "stanford_reader"


class Job(NamedTuple):
    chapter: str  # the first that needs it
    system: str
    variant: str | None
    seed: int

    def plan(self, study: Study) -> Plan:
        return study.plan(self.system, self.variant, seed=self.seed)


def jobs_ahead(study: Study, chapters: Collection[str]) -> list[Job]:
    """The missing runs that the helper takes, in the order that they are needed. None if it would save no time."""
    settings = study.settings
    is_demo = study.data.origin == "demo" and settings.train_missing and not settings.trained_on
    if not (is_demo and {"03", "04"} <= set(chapters) and machine.cores() > 1):
        return []
    seeds = study.plan(READER).seeds
    wanted = [
        *(Job("04", READER, variant, seed) for variant in (None, "original_ids", "relabeled_ids") for seed in seeds),
        *(Job("05", READER, variant, seeds[0]) for variant, (system, _) in VARIANTS.items() if system == READER),
        *(Job("07", system, None, study.settings_of(system).seed) for system in FROM_SCRATCH),
    ]
    of_03 = study.plan(settings.system, own_variant(settings.system, settings.variant))
    taken, jobs = [(of_03.system, of_03.choices)], []
    for job in (job for job in wanted if job.chapter in chapters):
        plan = job.plan(study)
        if (run := (plan.system, plan.choices)) not in taken and not study.is_stored(plan):
            taken.append(run)
            jobs.append(job)
    return jobs


@contextmanager
def training_ahead(study: Study, chapters: Collection[str]) -> Iterator[Callable[[str], dict[str, str]]]:
    """Gives a function that waits for a chapter's runs, and returns the environment that leaves the helper its core.

    If the helper fails, the chapters train what is left, and so report the fault.
    """
    if not (jobs := jobs_ahead(study, chapters)):
        yield lambda chapter: {}
        return

    def wait_for(chapter: str) -> dict[str, str]:
        for plan in (job.plan(study) for job in jobs if job.chapter <= chapter):
            while helper.poll() is None and not study.is_stored(plan):
                time.sleep(0.5)
        return threads(machine.cores() - 1)

    print(f"Training {len(jobs)} of the later chapters' readers in the background", file=sys.stderr)
    command = [sys.executable, "-P", "-m", __name__, as_argument(study.settings), json.dumps(jobs)]
    with start_worker(command, threads(1), subprocess.DEVNULL) as helper:  # which stops as its input is closed
        yield wait_for


def _train(values: str, jobs: str) -> None:
    stop_with_parent()
    study = Study(**json.loads(values))
    for _, system, variant, seed in json.loads(jobs):
        study.run(system, variant or {"seed": seed}, seed=seed)  # as a variant, so that none becomes the latest


if __name__ == "__main__":
    _train(*sys.argv[1:])
