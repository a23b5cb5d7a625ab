"""Finding a trained run to answer other questions: by its folder, or on the data set it had."""

import shlex
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rclib.config.files import load_settings
from rclib.config.settings import Settings, in_words
from rclib.lab.runs import finding
from rclib.lab.runs.record import is_finished
from rclib.lab.runs.result import Result
from rclib.lab.runs.run import SHIPPED, Run
from rclib.lab.runs.spec import Spec, as_json, make_spec
from rclib.lab.runs.store import open_folder
from rclib.lab.runs.titles import agrees
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, SYSTEMS, is_ours, notebook_of
from rclib.util import machine
from rclib.util.errors import RclibError, unknown

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study


def is_run_or_folder(system: Any) -> bool:
    if isinstance(system, str):
        return system not in SYSTEMS and is_finished(machine.locate(system))
    return isinstance(system, Result | Path)


def open_run(
    given: Result | Path | str, settings: Settings, changes: Mapping[str, Any] | None = None
) -> Result:
    """A run, or the one in a folder. It must have had the values that the caller has set."""
    run = given if isinstance(given, Result) else _open(machine.locate(given), settings)
    for name in disagreements(run, settings.changes if changes is None else changes):
        raise RclibError(
            f"The run {run.id} was made with another `{name}`, which cannot be changed now."
        )
    return run


def _open(folder: Path, settings: Settings) -> Result:
    if not is_finished(folder):
        raise RclibError(f"{folder} is not the folder of a finished run, which holds a run.json.")
    is_own = folder.parent == settings.folder / "runs"
    is_own |= settings.source == "reference" and folder.is_relative_to(SHIPPED)
    return _on_device(open_folder(folder, settings if is_own else None), settings.device)


def _on_device(run: Result, device: str) -> Result:
    for part in run.members or [run]:
        if isinstance(part, Run):
            part.device = device
    return run


def disagreements(run: Result, changes: Mapping[str, Any]) -> list[str]:
    """The hyperparameters that the caller has set, and that a run had other values of."""
    if run.members:
        names = [name for member in run.members for name in disagreements(member, changes)]
        return [name for name in names if name != "seed"]
    record = run.record
    had = record.settings | record.takes | record.arguments
    asked = as_json({k: v for k, v in changes.items() if k in had})
    return [name for name in asked if not agrees(name, *map(_as_words, (had[name], asked[name])))]


def _as_words(value: Any) -> str | None:
    return None if value is None else in_words(value)


def trained_run(study: "Study", system: Spec | str) -> Result:
    """`find_trained`, or an error that says how to make the run, and which runs exist."""
    if run := find_trained(study, system):
        return run
    settings = system.given if isinstance(system, Spec) else study.settings
    origin = settings.trained_on or settings.dataset
    name = system.name if isinstance(system, Spec) else system
    message = f"'{in_words(origin)}' has no finished run of {name}"
    if asked := settings.hyperparameter_changes:
        message += f" with this {' and '.join(asked)}"
    if is_finished(Path(origin)):
        raise RclibError(f"{message}.")
    existing = finding.what_exists(next(_studies(study, settings)), name.removesuffix(ENSEMBLE))
    if isinstance(system, Spec):
        raise RclibError(f"{message}. `{_command(origin, system)}` makes one.{existing}")
    if existing or is_ours(name):
        raise RclibError(f"{message}.{existing}")
    raise unknown("system", name, [*SYSTEMS, f"stanford_reader{ENSEMBLE}"])


def find_trained(study: "Study", system: Spec | str) -> Result | None:
    """The run that a spec or a name means on `trained_on`, or else on the study's own data set."""
    settings = system.given if isinstance(system, Spec) else study.settings
    if settings.trained_on and is_finished(folder := Path(settings.trained_on)):
        return _in_folder(folder, system, settings)
    for other in _studies(study, settings):
        if isinstance(system, Spec):
            given = _carried_over(settings, other.settings.dataset)
            run = finding.find(other, make_spec(given, system.system, system.variant))
        else:
            run = other.find(system)
        if run and not other.is_reference:
            return _on_device(run, settings.device)
        if isinstance(run, Run) and run.record.has_weights:
            return _on_device(Run(run.folder), settings.device)
    return None


def _in_folder(folder: Path, system: Spec | str, settings: Settings) -> Result | None:
    """The run in a folder stands for its own system, with its own seed."""
    run = _open(folder, settings)
    name = system.name if isinstance(system, Spec) else system
    if name not in (run.name, run.name.removesuffix(NO_PARSE)):
        return None
    if isinstance(system, Spec) and system.is_ablation:
        return None
    return open_run(run, settings)


def _studies(study: "Study", settings: Settings) -> Iterator["Study"]:
    """Where to look. The shipped runs are `cnn_full`'s too."""
    origin = study.other(_carried_over(settings, settings.trained_on or settings.dataset))
    yield origin
    if origin.settings.name == "cnn_full":
        yield study.other(_carried_over(settings, "reference"))


def _carried_over(settings: Settings, dataset: str) -> Settings:
    """Another data set's settings, with the caller's changes to the systems."""
    if dataset == settings.dataset and not settings.trained_on:
        return settings
    changes = {
        key: value
        for key, value in settings.changes.items()
        if key in ("parser", "seeds", *settings.hyperparameter_changes) or "." in key
    }
    changes.pop("sample", None)  # which says what to answer here
    return load_settings(dataset, device=settings.device, system=settings.system, **changes)


def _command(dataset: str, spec: Spec) -> str:
    notebook = notebook_of(spec.system)
    words = ["rclib", "run", dataset, notebook]
    if notebook == "03":
        words += ["-p", "system", spec.system]
    if spec.variant:
        words += ["-p", "variant", spec.variant]
    for name, value in spec.given.hyperparameter_changes.items():
        words += ["-p", name, in_words(value)]
    return shlex.join(words)
