"""Plain hashes of the source that a run was made with. What no hash can see is left to `Run.replays`."""

import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import rclib
from rclib.lab.runs.spec import Spec
from rclib.util import machine, user_code
from rclib.util.errors import RclibError
from rclib.util.storage import source_hash


def source_of(spec: Spec) -> dict[str, str | None]:
    """A hash for each module of rclib that the spec is keyed on, and for each `NAME:file` of the user's."""
    hashes: dict[str, str | None] = {}
    for module in spec.entry.modules:
        if (
            module in sys.modules
            and rclib.IMPORTED_AT < _file_of(module).stat().st_mtime <= time.time()
        ):
            raise RclibError(
                f"{_file_of(module)} has changed since it was imported. Restart Python or the kernel."
            )
        hashes[module] = source_hash(_file_of(module))
    for name in spec.code:
        hashes |= {
            f"{user_code.short(name)}:{f}": user_code.hash_of(name, f)
            for f in user_code.source_files(name)
        }
    return hashes


def is_unchanged(record: Mapping[str, Any], code: Sequence[str]) -> bool:
    """Whether a run's source is still as it was. `code` names the user's functions and classes, wherever they are now.

    rclib's own source does not count for a run of another version, which is kept for as long as its answers replay.
    """
    available = {user_code.short(name): name for name in code if user_code.is_available(name)}
    for key, recorded in record.get("source", {}).items():
        name, _, file = key.partition(":")
        if file and name in available and user_code.hash_of(available[name], file) != recorded:
            return False
        if (
            not file
            and record["version"] == rclib.__version__
            and source_hash(_file_of(key)) != recorded
        ):
            return False
    return True


def _file_of(module: str) -> Path:
    return machine.PACKAGE.parent / f"{module.replace('.', '/')}.py"
