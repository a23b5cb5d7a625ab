"""Which folder of `outputs/` is a data set's.

A `dataset` is a name in `params/`, or the path of a YAML file.
"""

import os
from pathlib import Path

from rclib.util import machine
from rclib.util.storage import digest, is_writable, write_text

MARK = ".dataset"  # the file that says whose folder it is


def is_file_name(dataset: str) -> bool:
    return dataset.lower().endswith((".yaml", ".yml"))


def name_of(dataset: str) -> str:
    return Path(dataset).stem if is_file_name(dataset) else dataset


def folder_of(dataset: str) -> Path:
    """Of several data sets with one name, all but the first get a suffix."""
    identity = _identity(dataset)
    plain = machine.outputs_dir() / name_of(dataset)
    suffixed = plain.with_name(f"{plain.name}-{digest(identity)[:6]}")
    if suffixed.exists():
        return suffixed
    owner = _owner(plain)
    if owner is None or owner == identity:
        return plain
    has_moved = is_file_name(owner) and not (plain / owner).resolve().exists()
    return plain if has_moved else suffixed


def claim(dataset: str) -> Path:
    """Its folder, marked as its own."""
    folder = folder_of(dataset)
    if is_writable(folder) and _owner(folder) != _identity(dataset):
        write_text(folder / MARK, _identity(dataset))
    return folder


def _owner(folder: Path) -> str | None:
    return (folder / MARK).read_text(encoding="utf-8") if (folder / MARK).exists() else None


def _identity(dataset: str) -> str:
    """The name of a data set in params/, or else its path from its outputs.

    A project and its outputs can therefore move together.
    """
    if not is_file_name(dataset) or Path(dataset).parent == machine.project_root() / "params":
        return name_of(dataset)
    return os.path.relpath(dataset, machine.outputs_dir() / name_of(dataset))
