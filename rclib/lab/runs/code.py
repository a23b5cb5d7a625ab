"""Which of rclib's source a system depends on, and whether the user has changed it.

A run's name takes in only the files that differ from the release, so it is the same from one release to the next while
the user changes nothing. `python -m rclib.lab.runs.code` declares the present source to be the release's.
"""

import ast
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

from rclib import _loaded, machine, user_code
from rclib.errors import RclibError
from rclib.storage import digest, json_text, write_text

RELEASED = Path(__file__).with_name("released.json")
# What can change an answer. The fast paths behind `BiRNN` are left out, as they are tested to change none.
MATTER = (
    *("model", "features", "gru.birnn", "systems.", "training.batches", "training.steps", "training.loop"),
    *("training.loader", "data.examples", "data.overlap", "data.prose", "data.trees", "data.vocabulary", "data.words"),
)
SHARED = (
    "rclib.lab.systems.neural",
    "rclib.lab.systems.table",
    "rclib.lab.systems.functions",
)  # these import systems they do not run
READERS = ("rclib.lab.systems.neural", "rclib.data.batches", "rclib.training.steps", "rclib.training.loop")


def sources(modules: Iterable[str]) -> dict[str, str]:
    """The digest of each of these modules and of those that they import, by file."""
    found, waiting = {}, list[str]()
    while waiting:
        file = _loaded.file_of(module := waiting.pop())
        if (name := file.relative_to(machine.PACKAGE).as_posix()) in found:
            continue
        with user_code.blamed():
            found[name], imported = _read(file.read_bytes(), name)
        if module in _loaded.SOURCES and _read(_loaded.SOURCES[module], name)[0] != found[name]:
            raise RclibError(f"rclib/{name} has changed since it was imported. Restart the kernel, and run again.")
        waiting += [] if module in SHARED else [each for each in imported if _matters(each) and each not in SHARED]
    return dict(sorted(found.items()))


def edited(code: dict[str, str]) -> dict[str, str]:
    """Those of some digests that are not the release's."""
    return {name: value for name, value in code.items() if _released().get(name) != value}


def present() -> dict[str, str]:
    files = (file.relative_to(machine.PACKAGE.parent).with_suffix("") for file in machine.PACKAGE.rglob("*.py"))
    return sources(".".join(file.parts) for file in files)


def _matters(module: str) -> bool:
    name = module.removeprefix("rclib.")
    is_listed = name in MATTER or (name.startswith("systems.") and not name.endswith(("__init__", ".table", ".hub")))
    return name != module and is_listed and _loaded.file_of(module).is_file()


@cache
def _released() -> dict[str, str]:
    return json.loads(RELEASED.read_bytes())


@cache
def _read(source: bytes, name: str) -> tuple[str, list[str]]:
    tree, imported = ast.parse(source, name), []
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module:
            imported += [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
    imported += ["rclib.gru.birnn"] * ("rclib.gru.BiRNN" in imported)
    return digest(_shape(tree)), imported


def _shape(node: Any) -> Any:
    """A syntax tree without its docstrings, in a form that is the same in every version of Python."""
    if isinstance(node, list):
        return [_shape(each) for each in node if not _says_nothing(each)]
    if isinstance(node, ast.Constant):
        return repr(node.value)
    if isinstance(node, ast.AST):
        return [type(node).__name__, {name: _shape(value) for name, value in ast.iter_fields(node) if value}]
    return node


def _says_nothing(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


if __name__ == "__main__":
    write_text(RELEASED, json_text(present()))
