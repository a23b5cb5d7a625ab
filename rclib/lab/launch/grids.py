"""A sweep's YAML file, expanded into tasks and checked before any of them starts."""

import re
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple, TextIO

from pydantic import BaseModel, Field, ValidationError

from rclib.config.base import Count, Natural, Text
from rclib.config.files import load_settings
from rclib.config.settings import Settings, in_words, with_absolute_paths
from rclib.config.yaml_files import read_yaml
from rclib.lab.chapters import chapter_specs
from rclib.lab.launch import notebooks
from rclib.lab.runs.fitting import IN_SWEEP
from rclib.lab.runs.spec import Spec, refuse_unused
from rclib.lab.runs.study import Study
from rclib.util.errors import RclibError
from rclib.util.storage import digest


class SlurmOptions(BaseModel, extra="forbid"):
    """What each job asks for. `docs/sweeps.md` describes them."""

    minutes: int = Field(
        default=720, ge=3, strict=True
    )  # Slurm warns up to two minutes before the end
    requeues: Natural = 20
    cpus: Count = 4
    gpus: Natural = 0
    memory_gb: Count | None = None
    partition: Text | None = None
    account: Text | None = None
    setup: list[str] = []
    sbatch: dict[str, str | int | bool] = {}


class Grid(BaseModel, extra="forbid"):
    dataset: Text | None = None
    slurm: SlurmOptions = SlurmOptions()
    runs: list[dict[str, Any]] = Field(min_length=1)


class Task(NamedTuple):
    """One notebook with one set of settings."""

    notebook: Path
    settings: Settings
    title: str
    out: Path  # the executed notebook

    @property
    def trains(self) -> bool:
        return self.notebook.name.startswith(("02", "03"))

    def execute(self, env: Mapping[str, str], log: TextIO | None = None) -> None:
        """Run it. A run of it that was stopped is carried on."""
        notebooks.execute(self.notebook, self.settings, self.out, {**env, IN_SWEEP: "1"}, log)

    def specs(self, study: Study) -> list[Spec]:
        """The runs that it leaves on disk. A notebook that only analyses has none."""
        if self.notebook.name.startswith("03"):
            return [study.chosen()]
        return chapter_specs(study, "02") if self.trains else []


def read_grid(file: Path, changes: Mapping[str, Any]) -> tuple[list[Task], SlurmOptions]:
    """The tasks of a grid, each once. `changes` go to all of them, and win over its own values."""
    values = read_yaml(file)
    try:
        grid = Grid.model_validate(values)
        tasks = {}
        for block in grid.runs:
            for point in _crossed({"dataset": grid.dataset, **block}):
                task = _task(file, point, changes)
                tasks[task.out] = task
        return list(tasks.values()), grid.slurm
    except ValidationError as error:
        problem = error.errors()[0]
        raise RclibError(
            f"{file}: `{'.'.join(map(str, problem['loc']))}`: {problem['msg']}."
        ) from None
    except RclibError as error:
        raise RclibError(f"{file}: {error}") from None


def _crossed(block: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Every combination of a block's lists."""
    axes = {}
    for name, value in block.items():
        if value == []:
            raise RclibError(f"`{name}` is an empty list, which leaves its block with no runs.")
        axes[name] = value if _is_axis(name, value) else [value]
    for values in product(*axes.values()):
        yield dict(zip(axes, values, strict=True))


def _is_axis(name: str, value: Any) -> bool:
    """One value of `features` is a list already, so it takes a list of lists."""
    if not isinstance(value, list):
        return False
    return name != "features" or any(isinstance(item, list) for item in value)


def _task(file: Path, point: dict[str, Any], changes: Mapping[str, Any]) -> Task:
    if point["dataset"] is None or "notebook" not in point:
        raise RclibError("Every run needs a `notebook` and a `dataset`.")
    (notebook,) = notebooks.choose([str(point.pop("notebook"))])
    settings = load_settings(**{**with_absolute_paths(point, file.parent), **changes})

    shown = {name: in_words(value) for name, value in settings.changes.items() if name in point}
    title = " ".join([notebook.stem, *(f"{name}={word}" for name, word in shown.items())])
    stem = re.sub(r"[^\w.]+", "-", " ".join([notebook.name[:2], *shown.values()]))[:80]
    identity = {name: value for name, value in settings.changes.items() if name != "reuse"}
    name = f"{stem}-{digest(notebook.name, settings.dataset, identity)[:8]}.ipynb"
    task = Task(notebook, settings, title, settings.folder / "sweeps" / file.stem / name)

    study = Study(settings)
    if specs := task.specs(study):
        study.spec(specs[-1].system, settings.variant)  # which refuses another system's variant
        asked = settings.hyperparameter_changes
        refuse_unused(specs, {name: value for name, value in asked.items() if name in point})
    return task
