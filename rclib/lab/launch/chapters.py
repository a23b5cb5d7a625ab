"""`rclib run`: check what can be checked at once, then run the notebooks in order."""

import sys
from pathlib import Path

from rclib import machine
from rclib.lab.analysis.mistakes.label_files import read_labels
from rclib.lab.launch.forecast import forecast
from rclib.lab.launch.notebooks import choose, execute, needs_training
from rclib.lab.runs.study import Study


def run_chapters(study: Study, notebooks: list[str], dry_run: bool) -> None:
    """Run the notebooks of those numbers or, with none named, the report's. A dry run only prints the forecast."""
    machine.require_supported()
    chosen, settings = choose(notebooks), study.settings
    numbers = {notebook.name[:2] for notebook in chosen}
    ahead = forecast(study, numbers)
    if dry_run:
        return print(ahead)
    if ahead.is_long:
        print(ahead, file=sys.stderr)
    for labels in filter(None, (settings.labels, settings.other_labels)):
        read_labels(Path(labels), {id for corpus in study.data.scored.values() for id in corpus.ids})  # to fail early
    print(study.data.describe(), file=sys.stderr)
    if "train" not in study.data.splits or settings.trained_on:
        if left := [notebook for notebook in chosen if needs_training(notebook)]:
            print(f"Nothing is trained here, so {', '.join(n.name[:2] for n in left)} will not run.", file=sys.stderr)
        chosen = [notebook for notebook in chosen if notebook not in left] or choose(["04"])
    else:
        needs = {"02": "classifier", "03": settings.system}
        if settings.train_beyond:
            needs["07"] = "best_from_scratch"
        study.check_ready([system for number, system in needs.items() if number in numbers])
    for notebook in chosen:
        execute(notebook, settings)
