"""Hashes of the source that a run was made with, without its comments.

rclib's own hash decides whether one of its systems is trained again. A hash of a user's code
decides nothing of the kind, as no hash sees all that code reads. It only marks a stored run as
earlier code, and keeps its seeds apart from newer ones.
"""

import inspect
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

import rclib
from rclib.util import machine, user_code
from rclib.util.errors import RclibError
from rclib.util.storage import digest, source_hash

Source = dict[str, str | None]  # "rclib", and `NAME:file` for each of the user's files

# These only start runs and show them. Everything else in rclib can affect one.
CANNOT_AFFECT_A_RUN = (
    *("cli.py", "notebook.py", "shipped"),
    *("lab/analysis", "lab/asking", "lab/launch", "lab/report"),
)


def source_of(code: Sequence[str], with_rclib: bool = True) -> Source:
    """Today's hashes of rclib, and of some of the user's functions and classes."""
    source: Source = {"rclib": rclib_hash()} if with_rclib else {}
    for name in code:
        for file in _files_of(name):
            source[f"{user_code.short(name)}:{file}"] = _hash_of(name, file)
    return source


def is_unchanged(source: Mapping[str, str | None], code: Sequence[str]) -> bool:
    """Whether some hashes still hold. The user's code that is no longer at hand is passed over."""
    available = {user_code.short(name): name for name in code if user_code.is_available(name)}
    for key, recorded in source.items():
        name, _, file = key.partition(":")
        if not file and recorded != rclib_hash():
            return False
        if file and name in available and recorded != _hash_of(available[name], file):
            return False
    return True


def are_alike(a: Source, b: Source) -> bool:
    """Whether two runs had the same code, in the files that both used."""
    return all(a[key] == b[key] for key in a.keys() & b.keys())


@cache
def rclib_hash() -> str:
    return source_hash(*_rclib_paths(machine.PACKAGE))


def _rclib_paths(folder: Path) -> list[Path]:
    paths = []
    for path in sorted(folder.glob("[!._]*")):
        name = path.relative_to(machine.PACKAGE).as_posix()
        if name == "lab":
            paths += _rclib_paths(path)
        elif name not in CANNOT_AFFECT_A_RUN and (path.is_dir() or path.suffix == ".py"):
            paths.append(path)
    return paths


def refuse_stale_imports() -> None:
    """Python goes on running a module as it was imported, whatever its file now says."""
    rclib_hash.cache_clear()
    paths = _rclib_paths(machine.PACKAGE)
    for name, module in sys.modules.copy().items():
        if not name.startswith("rclib.") or not module.__file__:
            continue
        file = Path(module.__file__)
        is_edited = rclib.IMPORTED_AT < file.stat().st_mtime <= time.time()
        if is_edited and any(file.is_relative_to(path) for path in paths):
            raise RclibError(
                f"{file} has changed since it was imported. Restart Python or the kernel."
            )


def _files_of(name: str) -> list[str]:
    """The files that some code has used so far, relative to its own folder."""
    if user_code.is_passed(name):
        return ["<here>"]
    file = user_code.file_of(name)
    beside = user_code.modules_under(file.parent).values()
    return [file.name, *sorted(str(path.relative_to(file.parent)) for path in beside)]


def _hash_of(name: str, file: str) -> str | None:
    if user_code.is_passed(name):
        return _hash_of_object(user_code.unwrapped(user_code.load(name)))
    try:
        return source_hash(user_code.file_of(name).parent / file)
    except OSError:
        return None


def _hash_of_object(code: object) -> str:
    """For a function or a class from a cell or a script, a hash of its own text."""
    functions = [inspect.unwrap(code)] if inspect.isfunction(code) else []
    for base in getattr(code, "__mro__", ()):
        functions += filter(inspect.isfunction, vars(base).values())
    texts = []
    for function in filter(user_code.is_users, functions):
        with suppress(OSError):  # code that was typed at a prompt has no source
            texts.append(inspect.getsource(function))
    return digest(texts)
