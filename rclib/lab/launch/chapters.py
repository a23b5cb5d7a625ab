"""`rclib run`: check what can be checked at once, then run the notebooks in order."""

import sys
from pathlib import Path

from rclib.lab.analysis.mistakes.label_files import read_labels
from rclib.lab.chapters import chapter_specs
from rclib.lab.launch.forecast import forecast, warn_if_slow
from rclib.lab.launch.notebooks import choose, execute, metadata
from rclib.lab.runs.spec import hyperparameter_changes, refuse_unused
from rclib.lab.runs.study import Study
from rclib.util import machine


def run_chapters(study: Study, notebooks: list[str], dry_run: bool) -> None:
    """Run the notebooks of those numbers or, with none named, the report's. A dry run only prints the forecast."""
    machine.require_supported()
    chosen, settings = choose(notebooks), study.settings
    numbers = [notebook.name[:2] for notebook in chosen]
    if set(numbers) <= {"02", "03"}:  # a later chapter may look for a run of any system
        specs = [spec for number in numbers for spec in chapter_specs(study, number)]
        refuse_unused(
            specs, {k: v for k, v in hyperparameter_changes(settings).items() if v != "none"}
        )
    expected = forecast(study, numbers)
    if dry_run:
        return print(expected)
    if expected.downloads or sum(expected.work.values()) > 600:
        print(expected, file=sys.stderr)
        warn_if_slow(study, numbers)
    print(study.data.describe(), file=sys.stderr)
    for labels in filter(None, (settings.labels, settings.other_labels)):
        read_labels(
            Path(labels), {id for corpus in study.data.scored.values() for id in corpus.ids}
        )
    # Chapter 7 does without a language model that cannot be had.
    study.check_ready(
        [spec for spec in expected.specs if spec.system != "masked_lm" and not spec.is_ablation]
    )
    if study.is_reference:
        chosen = _without(chosen, "needs_text", "The shipped predictions come without the text")
    elif settings.trained_on or "train" not in study.data.splits:
        chosen = _without(chosen, "trains", "Nothing is trained here")
    for notebook in chosen:
        execute(notebook, settings)


def _without(notebooks: list[Path], flag: str, reason: str) -> list[Path]:
    """The notebooks whose metadata lacks a flag. If none is left, chapter 4 still scores what it can."""
    if left_out := [notebook.name[:2] for notebook in notebooks if metadata(notebook).get(flag)]:
        print(f"{reason}, so {', '.join(left_out)} will not run.", file=sys.stderr)
    return [notebook for notebook in notebooks if notebook.name[:2] not in left_out] or choose(
        ["04"]
    )
