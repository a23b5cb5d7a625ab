"""The check before a command writes a file that the user has named."""

from collections.abc import Iterable
from pathlib import Path

from rclib.util.errors import RclibError


def check_output(out: Path, start: str, inputs: Iterable[Path] = ()) -> None:
    """A command replaces only a file like its own, which begins with `start`, and never one that it reads."""
    if out.is_dir():
        raise RclibError(f"{out} is a folder. Name a file.")
    if not out.is_file():
        return
    if any(out.resolve().is_relative_to(path.resolve()) for path in inputs):
        raise RclibError(f"{out} is part of the input. Name another file.")
    with out.open(encoding="utf-8-sig", errors="replace") as file:
        beginning = file.read(len(start))
    if beginning not in ("", start):
        raise RclibError(
            f"{out} exists, and this command did not write it. Name another file, or delete it."
        )
