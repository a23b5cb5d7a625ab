"""`rclib run`: check what can be checked at once, then run the notebooks in order."""

import sys
from pathlib import Path

from rclib.lab.analysis.mistakes.label_files import read_labels
from rclib.lab.chapters import chapter_specs
from rclib.lab.launch.forecast import forecast, warn_if_slow
from rclib.lab.launch.notebooks import choose, execute, metadata
from rclib.lab.runs.spec import refuse_unused
from rclib.lab.runs.study import Study
from rclib.util import machine

WORTH_A_FORECAST = 300  # seconds


def run_chapters(study: Study, notebooks: list[str], dry_run: bool) -> None:
    """Run the notebooks of those numbers, or the report's. A dry run only prints the forecast."""
    machine.require_supported()
    settings = study.settings
    chosen = choose(notebooks)
    numbers = [notebook.name[:2] for notebook in chosen]
    if set(numbers) <= {"02", "03"}:  # a later chapter may look for a run of any system
        specs = [spec for number in numbers for spec in chapter_specs(study, number)]
        changes = settings.hyperparameter_changes
        refuse_unused(specs, {name: value for name, value in changes.items() if value != "none"})

    expected = forecast(study, numbers)
    if dry_run:
        print(expected)
        return
    if expected.downloads:
        print(expected, file=sys.stderr)
        warn_if_slow(study, numbers)
    print(study.data.describe(), file=sys.stderr)
    if not expected.downloads:
        expected = forecast(study, numbers)  # now that the questions are counted
        if expected.seconds > WORTH_A_FORECAST:
            print(expected, file=sys.stderr)
            warn_if_slow(study, numbers)
    for labels in filter(None, (settings.labels, settings.other_labels)):
        read_labels(Path(labels), {id for each in study.data.scored.values() for id in each.ids})
    # Chapter 7 does without a language model that cannot be had.
    needed = [spec for spec in expected.specs if spec.system != "masked_lm"]
    study.check_ready([spec for spec in needed if not spec.is_ablation])

    if study.is_reference:
        chosen = _without(chosen, "needs_text", "The shipped predictions come without the text")
    elif settings.trained_on or "train" not in study.data.splits:
        chosen = _without(chosen, "trains", "Nothing is trained here")
    for notebook in chosen:
        execute(notebook, settings)


def _without(notebooks: list[Path], flag: str, reason: str) -> list[Path]:
    """The notebooks whose metadata lacks a flag. If none is left, chapter 4 scores what it can."""
    left_out = [notebook for notebook in notebooks if metadata(notebook).get(flag)]
    if left_out:
        numbers = ", ".join(notebook.name[:2] for notebook in left_out)
        print(f"{reason}, so {numbers} will not run.", file=sys.stderr)
    return [notebook for notebook in notebooks if notebook not in left_out] or choose(["04"])
