"""The check before a command writes a file that the user has named."""

from collections.abc import Iterable
from pathlib import Path

from rclib.util.errors import RclibError


def check_output(out: Path, force: bool, inputs: Iterable[Path] = ()) -> None:
    """A command replaces a file only with `force`, and never one that it reads."""
    if out.is_dir():
        raise RclibError(f"{out} is a folder. Name a file.")
    if not out.exists():
        return
    for path in inputs:
        if out.resolve().is_relative_to(path.resolve()):
            raise RclibError(f"{out} is part of the input. Name another file.")
    if not force:
        raise RclibError(
            f"{out} exists. Name another file, or replace it with --force (force=True in Python)."
        )
