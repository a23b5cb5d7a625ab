"""The one list of the runs that each chapter shows, and making those that it lacks."""

import os
from typing import TYPE_CHECKING

from rclib.config.settings import lines_for
from rclib.lab.runs.finding import each_seed
from rclib.lab.runs.fitting import IN_SWEEP, with_every_split
from rclib.lab.runs.run import Run
from rclib.lab.runs.spec import Spec
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.lab.systems.table import BASELINES, BEYOND, PAPER, is_system
from rclib.lab.systems.variants import (
    QUICK_VARIANTS,
    READER_VARIANTS,
    classifier_variants,
    own_variant,
)
from rclib.util import machine

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study

READER = "stanford_reader"
COMMAND_BEGAN = "RCLIB_COMMAND_BEGAN"  # set by `rclib run`, in the environment of its notebooks


def chapter_specs(study: "Study", chapter: str) -> list[Spec]:
    """Each run once, in the order of the tables. A notebook that is no chapter has none."""
    settings = study.settings
    specs: list[Spec] = []

    def add_seeds(system: str, variant: str | None = None) -> None:
        specs.extend(each_seed(study.spec(system, variant)))

    if chapter == "02":
        specs += map(study.spec, BASELINES)
        if settings.with_frame_rules:
            specs.append(study.spec("frame_rules"))
        specs.append(study.spec("classifier", own_variant("classifier", settings.variant)))
    if chapter == "03":
        specs += [*study.chosen_seeds(), study.spec("exclusive_frequency")]
    if chapter in ("04", "05"):
        for system in PAPER:
            add_seeds(system)
        for variant in ("original_ids", "relabeled_ids", "papers_recipe"):
            add_seeds(READER, variant)
    if chapter == "05":
        specs += [study.spec("classifier", name) for name in classifier_variants(settings.features)]
        for name in READER_VARIANTS:
            if name not in QUICK_VARIANTS or has_walks(study):
                specs.append(study.spec(READER, name))
        add_seeds(READER, "papers_tanh")
    if chapter == "06":
        specs += map(study.spec, ("exclusive_frequency", "word_distance", "classifier"))
    if chapter in ("04", "06"):
        named = (settings.system, settings.baseline_system)
        specs += [study.spec(system) for system in named if is_system(system)]
    if chapter == "07":
        without = ("masked_lm", "best") if settings.language_model == "none" else ()
        for system in ("word_distance", "classifier", *BEYOND):
            if system not in without:
                add_seeds(system)

    distinct: dict[str, Spec] = {}
    for spec in specs:
        distinct.setdefault(repr((spec.name, sorted(spec.choices.items()))), spec)
    return list(distinct.values())


def has_walks(study: "Study") -> bool:
    """Whether the data set's file gives a budget to the walks between readers."""
    return bool(lines_for("quick", study.settings.file_lines))


def trains(study: "Study", chapter: str) -> bool:
    """Whether a chapter trains the runs that it lacks."""
    settings = study.settings
    if chapter == "07":
        return settings.train_beyond or settings.train_missing
    return chapter in ("02", "03") or (chapter in ("04", "05") and settings.train_missing)


def run_missing(study: "Study", chapter: str) -> None:
    """Make the runs that are missing, or of earlier code, as far as the chapter may."""
    for spec in chapter_specs(study, chapter):
        if spec.entry.members or not study.can_run(spec):  # a blend is computed when it is shown
            continue
        is_slow = spec.entry.learns or spec.system == "frame_rules"
        is_transfer = spec.entry.learns and bool(spec.settings.trained_on)
        stored = None if is_transfer else study.find(spec)
        try:
            if isinstance(stored, Run) and _is_fresh(stored, spec):
                study.announce(with_every_split(study, stored))
            elif is_transfer or not is_slow or trains(study, chapter):
                study.announce(study.make(spec))
        except NoModel as error:
            print(f"{spec.title} is left out. {error}", file=machine.notices())


def _is_fresh(run: Run, spec: Spec) -> bool:
    """A user's code is run again, unless an earlier chapter of this command has just run it."""
    if run.is_outdated:
        return False
    if not spec.code or IN_SWEEP in os.environ:
        return True
    return COMMAND_BEGAN in os.environ and run.record.finished >= os.environ[COMMAND_BEGAN]
