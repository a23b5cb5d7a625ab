"""Training the demo's variants of the reader while the chapters before the ablations run.

The demo's readers are too small to keep two cores busy. The number of threads moves a run's last digits, so the helper
has a fixed share of the runs, and the ablations wait for it: no figure depends on which process was quicker.
"""

import json
import subprocess
import sys
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from rclib import machine
from rclib.launch.pool import start_worker, stop_with_parent, threads
from rclib.runs.study import Study
from rclib.systems.table import VARIANTS

READER, ABLATIONS = "stanford_reader", "05"
IN_TABLE_2 = (None, "original_ids", "relabeled_ids")  # which the earlier chapters train


def variants_ahead(study: Study, chapters: Collection[str]) -> list[str]:
    """The missing runs that only the ablations need, if a helper would save time."""
    settings = study.settings
    is_demo = study.data.origin == "demo" and settings.train_missing and not settings.trained_on
    if not (is_demo and {"03", "04", ABLATIONS} <= set(chapters) and machine.cores() > 1):
        return []
    earlier = [study.plan(READER, variant).choices for variant in IN_TABLE_2]
    own = (variant for variant, (system, _) in VARIANTS.items() if system == READER)
    return [v for v in own if study.plan(READER, v).choices not in earlier and not study.has_run(READER, v)]


@contextmanager
def training_ahead(study: Study, chapters: Collection[str]) -> Iterator[Callable[[str], object]]:
    """Gives what to call with each chapter's number before it runs. What the helper fails at, the chapter trains."""
    if not (variants := variants_ahead(study, chapters)):
        yield lambda chapter: None
        return
    print(f"Training {len(variants)} variants of the reader for {ABLATIONS} in the background", file=sys.stderr)
    values = json.dumps({"dataset": study.settings.dataset, **study.settings.changes})
    command = [sys.executable, "-P", "-m", __name__, values, *variants]
    with start_worker(command, threads(1), subprocess.DEVNULL) as helper:  # which stops as its input is closed
        yield lambda chapter: chapter == ABLATIONS and helper.wait()


def _train(values: str, *variants: str) -> None:
    stop_with_parent()
    study = Study(**json.loads(values))
    for variant in variants:
        study.run(READER, variant)


if __name__ == "__main__":
    _train(*sys.argv[1:])
