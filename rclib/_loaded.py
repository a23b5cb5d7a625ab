"""The text that each of rclib's modules had when it was imported. A notebook's kernel goes on running that."""

import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType

SOURCES: dict[str, bytes] = {}


def file_of(module: str) -> Path:
    return Path(__file__).parent.parent / f"{module.replace('.', '/')}.py"


class Witness:
    """Is asked about every import and reload, and leaves the finding to others."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        if name.startswith("rclib.") and file_of(name).is_file():
            SOURCES[name] = file_of(name).read_bytes()


sys.meta_path.insert(0, Witness())
