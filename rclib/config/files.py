"""Reading a data set's YAML file, with those that it extends, into `Settings`."""

from pathlib import Path
from typing import Any

from rclib.config.folders import is_file_name
from rclib.config.settings import (
    HYPERPARAMETERS,
    OPTIONAL,
    PARAMETERS,
    Settings,
    checked_value,
    with_absolute_paths,
)
from rclib.config.yaml_files import read_yaml
from rclib.util import machine
from rclib.util.errors import RclibError, unknown


def load_settings(dataset: str | Path = "demo", **changes: Any) -> Settings:
    """The settings of a data set in `params/`, or of a YAML file, with changes.

    A change of None unsets a hyperparameter that can be unset, such as `halve_after`. For any
    other parameter it changes nothing.
    """
    dataset = str(dataset)
    if is_file_name(dataset):
        dataset = str(machine.locate(dataset))
    lines = _read_lines(_find_file(dataset))
    settings = Settings(dataset=dataset, file_lines=lines).unchanged()

    skipped = [key for key, value in changes.items() if value is None and not _can_unset(key)]
    given = {key: value for key, value in changes.items() if key not in skipped}
    settings = settings.changed(**given)
    settings.check_arguments([key for key in skipped if key not in PARAMETERS])
    return settings


def _can_unset(key: str) -> bool:
    return "." in key or (key in OPTIONAL and key in HYPERPARAMETERS)


def _find_file(dataset: str, beside: Path = Path()) -> Path:
    if is_file_name(dataset):
        return (beside / dataset).resolve()
    folders = (machine.shipped() / "params", machine.project_root() / "params")
    files = {file.stem: file for folder in folders for file in folder.glob("*.y*ml")}
    if dataset in files:
        return files[dataset]
    if Path(dataset).exists() and Path(dataset).suffix:
        raise RclibError(
            f"{dataset} is not a data set. "
            f"Make one: a YAML file with the line `data_path: {dataset}`."
        )
    raise unknown("data set", dataset, files)


def _read_lines(file: Path, seen: tuple[Path, ...] = ()) -> dict[str, Any]:
    """The file's lines, after those of the file that it extends."""
    if file in seen:
        raise RclibError(f"{file} extends itself.")
    own = with_absolute_paths(_flattened(read_yaml(file)), file.parent)
    lines: dict[str, Any] = {}
    if base := own.pop("extends", None):
        lines = _read_lines(_find_file(str(base), file.parent), (*seen, file))
    try:
        return lines | {key: checked_value(key, value) for key, value in own.items()}
    except RclibError as error:
        raise RclibError(f"{file}: {error}") from None


def _flattened(values: dict[str, Any]) -> dict[str, Any]:
    """A block of lines under `deep_lstm:` means `deep_lstm.epochs` and so on."""
    lines: dict[str, Any] = {}
    for key, value in values.items():
        if isinstance(value, dict) and key not in PARAMETERS:
            lines |= {f"{key}.{name}": each for name, each in value.items()}
        else:
            lines[key] = value
    return lines
