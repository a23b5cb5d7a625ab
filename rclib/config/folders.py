"""Which folder of `outputs/` is a data set's. A `dataset` is a name in `params/`, or the path of a YAML file."""

import os
from pathlib import Path

from rclib.util import machine
from rclib.util.storage import digest, is_writable, write_text


def is_file_name(dataset: str) -> bool:
    return dataset.lower().endswith((".yaml", ".yml"))


def name_of(dataset: str) -> str:
    return Path(dataset).stem if is_file_name(dataset) else dataset


def folder_of(dataset: str) -> Path:
    """Of several data sets with one name, all but the first get a suffix."""
    plain, identity = machine.outputs_dir() / name_of(dataset), _identity(dataset)
    suffixed, mark = (
        plain.with_name(f"{name_of(dataset)}-{digest(identity)[:6]}"),
        plain / ".dataset",
    )
    owner = mark.read_text(encoding="utf-8") if mark.exists() else identity
    has_moved = is_file_name(owner) and not (plain / owner).resolve().exists()
    return suffixed if suffixed.exists() or (owner != identity and not has_moved) else plain


def claim(dataset: str) -> Path:
    """Its folder, marked as its own."""
    folder, identity = folder_of(dataset), _identity(dataset)
    mark = folder / ".dataset"
    if is_writable(folder) and (not mark.exists() or mark.read_text(encoding="utf-8") != identity):
        write_text(mark, identity)
    return folder


def _identity(dataset: str) -> str:
    """The name of a data set in params/, or else its path from its outputs, so that the two can move together."""
    if not is_file_name(dataset) or Path(dataset).parent == machine.project_root() / "params":
        return name_of(dataset)
    return os.path.relpath(dataset, machine.outputs_dir() / name_of(dataset))
