"""Which system answers a typed question. A user's run does only if they name it or its data set."""

import math
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from rclib.config.settings import Settings
from rclib.lab.runs import elsewhere
from rclib.lab.runs.predict import choose, describe
from rclib.lab.runs.result import Result
from rclib.lab.runs.run import Run
from rclib.lab.runs.spec import Spec
from rclib.lab.runs.study import Study
from rclib.lab.systems.blends import Cascade
from rclib.lab.systems.pretrained.hub import NoModel
from rclib.lab.systems.table import SYSTEMS, is_system
from rclib.util.errors import RclibError

# A typed question is often so short that the model takes it for the article's next sentence, and
# picks the last name.
CUE = "Highlights:"
READING = ("lm_words", "lm_cue", "lm_namings", "lm_int8")  # a fitted readout does not fix these


class Answerer(NamedTuple):
    name: str
    note: str  # what it was trained on, or why it is used
    system: Any


def choose_system(system: Any, dataset: str | Path | None, changes: dict[str, Any]) -> Answerer:
    reading = {name: value for name, value in changes.items() if name in READING}
    others = {name: value for name, value in changes.items() if name not in READING}
    if system and not _may_use_a_language_model(system):
        others.pop("language_model", None)
    study = Study(dataset or "reference", **others)
    if system:
        return _named(study, system, reading)
    if dataset:
        for run in _best_runs(study):
            with suppress(NoModel):
                return _loaded(run, reading)
    try:
        # On typed questions the shipped readout did no better than none: see
        # benchmarks/typed_questions.py.
        return _unfitted(Study("reference", **others).settings, reading)
    except NoModel as error:
        reader = Study("reference", device=study.settings.device).find_trained("match_reader")
        found = _loaded(reader, {}) if reader else _named(study, "word_distance", {})
        return found._replace(note=f"{found.note} The language model would do better. {error}")


def _may_use_a_language_model(system: Any) -> bool:
    """Only of rclib's own systems is it known that they do not."""
    if not isinstance(system, str) or system not in SYSTEMS:
        return True
    return "masked_lm" in (system, *SYSTEMS[system].members)


def _named(study: Study, system: Any, reading: dict[str, Any]) -> Answerer:
    if system == "masked_lm" and not study.find_trained(study.spec(system)):
        return _unfitted(study.settings, reading)
    if study.is_reference and is_system(system):
        spec = study.spec(system)
        if spec.entry.learns and not study.find_trained(spec):
            raise RclibError(
                f"rclib ships no weights for {spec.title}. "
                "Name the --dataset of your run, or its folder."
            )
    chosen = choose(study, system, {})
    if isinstance(chosen, Spec):
        note = "It needs no training, and its probabilities are only shares of a score."
        return Answerer(chosen.name, note, chosen.entry.make(chosen.settings))
    return _loaded(chosen, reading)


def _best_runs(study: Study) -> list[Result]:
    """The data set's runs that can answer and beat word distance, best on dev first."""
    file = study.folder / "results.csv"
    if not file.exists():
        return []
    dev = pd.read_csv(file).query("split == 'dev'")
    baseline = max(dev.accuracy[dev.system == "word_distance"], default=-math.inf)
    dev = dev[dev.accuracy > baseline].sort_values("accuracy", ascending=False, kind="stable")
    runs = []
    for line in dev.itertuples():
        is_computed = "+" in line.run  # from its members, as an ensemble or a blend is
        run = study.find_trained(line.system) if is_computed else study.store.open(line.run)
        if run and run.can_answer and not elsewhere.disagreements(run, study.settings.changes):
            runs.append(run)
    return runs


def _unfitted(settings: Settings, reading: dict[str, Any]) -> Answerer:
    changes = {"lm_cue": CUE} | reading
    system = SYSTEMS["masked_lm"].make(settings.but(**changes))
    model = Path(settings.language_model).name
    return Answerer("masked_lm", f"It is {model} as pretrained, with no readout fitted.", system)


def _loaded(run: Result, reading: dict[str, Any]) -> Answerer:
    for part in run.members or [run]:
        if isinstance(part, Run) and part.name == "masked_lm":
            changes = {"lm_cue": part.settings.lm_cue or CUE} | reading
            part.system = part.load(part.settings.but(**changes))
    if isinstance(run.system, Cascade):
        # Dev does not say how far the readers can be trusted on a typed question.
        run.system.threshold = math.inf
    return Answerer(run.name, describe(run), run.system)
