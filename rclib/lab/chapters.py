"""The one list of the runs that each chapter shows."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from rclib.lab.runs.spec import Spec
from rclib.lab.systems.table import BASELINES, BEYOND, PAPER, VARIANTS, own_variant
from rclib.util import user_code

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study

READER = "stanford_reader"


def chapter_specs(study: "Study", chapter: str) -> list[Spec]:
    """Each run once, in the order of the tables. A notebook that is not one of rclib's chapters has none."""
    settings, specs = study.settings, list[Spec]()

    def every_seed(system: str, variant: str | None = None) -> list[Spec]:
        spec = study.spec(system, variant)
        return [spec.with_seed(seed) for seed in spec.seeds]

    if chapter == "02":
        specs += map(study.spec, (*BASELINES, "frame_rules"))
        specs.append(study.spec("classifier", own_variant("classifier", settings.variant)))
    if chapter == "03":
        specs += [study.chosen(), study.spec("exclusive_frequency")]
    if chapter in ("04", "05"):
        specs += [spec for system in PAPER for spec in every_seed(system)]
        specs += [
            spec
            for variant in ("original_ids", "relabeled_ids")
            for spec in every_seed(READER, variant)
        ]
        specs += every_seed(READER, "papers_recipe")
    if chapter == "04":
        specs.append(study.spec(settings.system))
    if chapter == "05":
        specs += [study.spec(system, variant) for variant, (system, _) in VARIANTS.items()]
        specs += every_seed(READER, "papers_tanh")
        added = [
            user_code.short(feature) for feature in settings.features if user_code.is_name(feature)
        ]
        specs += [
            study.spec("classifier", f"{kind}_{name}")
            for name in added
            for kind in ("without", "only")
        ]
    if chapter == "06":
        specs += map(study.spec, ("exclusive_frequency", "word_distance"))
    if chapter == "07":
        with_model = settings.language_model != "none"
        later = [system for system in BEYOND if with_model or system not in ("masked_lm", "best")]
        specs += [
            spec
            for system in ("word_distance", "classifier", *later)
            for spec in every_seed(system)
        ]
    distinct: dict[str, Spec] = {}
    for spec in specs:
        distinct.setdefault(repr((spec.name, sorted(spec.choices.items()))), spec)
    return list(distinct.values())


def trains(study: "Study", chapter: str) -> bool:
    """Whether a chapter trains the runs that it lacks."""
    settings = study.settings
    return (
        chapter in ("02", "03")
        or settings.train_missing
        or (chapter == "07" and settings.train_beyond)
    )


def specs_to_run(study: "Study", chapter: str) -> Iterator[Spec]:
    """What `Study.run_missing` runs. A stored run is among them, so that it is scored on any new split."""
    for spec in chapter_specs(study, chapter):
        if (
            spec.entry.members and not study.settings.trained_on
        ):  # a blend of finished runs is fitted in a moment
            is_wanted = trains(study, chapter) or all(
                all(study.seeds(name).values()) for name in spec.entry.members
            )
        elif spec.entry.learns or spec.system == "frame_rules":
            is_borrowed = study.settings.trained_on and spec.entry.learns
            is_wanted = bool(trains(study, chapter) or is_borrowed or study.stored(spec))
        else:
            is_wanted = True
        if is_wanted and study.can_run(spec):
            yield spec
