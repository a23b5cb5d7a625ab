"""Reading a data set's YAML file, with those that it extends, into `Settings`."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from rclib.config import cells
from rclib.config.folders import is_file_name
from rclib.config.settings import PARAMETERS, Settings, with_absolute_paths
from rclib.config.yaml_files import read_yaml
from rclib.util import machine, user_code
from rclib.util.errors import RclibError, unknown


def load_settings(dataset: str | Path = "demo", **changes: Any) -> Settings:
    """The settings of a data set in `params/`, or of a YAML file, with changes. A change of None changes nothing."""
    dataset = str(machine.locate(dataset) if is_file_name(str(dataset)) else dataset)
    file = _params_file(dataset)
    values, recipes = {}, dict[str, dict[str, Any]]()
    for key, value in _read_params(file).items():
        system, _, name = key.rpartition(".")
        try:
            Settings().but(**{name: value})
        except RclibError as error:
            raise RclibError(f"{file}: {error}") from None
        if system:
            recipes.setdefault(user_code.name_of(system, file.parent), {})[name] = value
        else:
            values[name] = value
    settings = Settings(dataset=dataset, file_values=values, recipes=recipes).unchanged()
    if changes.get("system") is None:  # a misspelt name is refused even if its value is None
        for name in (
            name for name, value in changes.items() if value is None and name not in PARAMETERS
        ):
            settings.check_arguments([name])
    return settings.changed(**{name: value for name, value in changes.items() if value is not None})


def notebook_settings(namespace: Mapping[str, Any], extra: Collection[str] = ()) -> Settings:
    """The settings that a running notebook's parameters cell, and papermill's, assign. `extra` names are its own."""
    values = {
        name: value
        for name, value in cells.parameters(namespace, PARAMETERS).items()
        if name not in extra
    }
    return load_settings(values.pop("dataset", None) or "demo", **values)


def _params_file(dataset: str, beside: Path = Path()) -> Path:
    if is_file_name(dataset):
        return (beside / dataset).resolve()
    folders = (machine.shipped() / "params", machine.project_root() / "params")
    files = {file.stem: file for folder in folders for file in folder.glob("*.y*ml")}
    if dataset not in files and Path(dataset).exists() and Path(dataset).suffix:
        raise RclibError(
            f"{dataset} is not a data set. Make one: a YAML file with the line `data_path: {dataset}`."
        )
    if dataset not in files:
        raise unknown("data set", dataset, files)
    return files[dataset]


def _read_params(file: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    if file in seen:
        raise RclibError(f"{file} extends itself.")
    values = with_absolute_paths(read_yaml(file), file.parent)
    base = values.pop("extends", None)
    inherited = _read_params(_params_file(str(base), file.parent), (*seen, file)) if base else {}
    return {**inherited, **values}
