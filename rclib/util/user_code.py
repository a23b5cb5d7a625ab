"""A user's functions and classes: loading them by name, reading their arguments, and reporting their errors.

The name is `FILE.py:NAME` or, for an object that was passed in this process, `<here>:NAME`.
"""

import inspect
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import rclib
from rclib.util import machine
from rclib.util.errors import RclibError, unknown
from rclib.util.storage import digest, source_hash

HERE = "<here>"
NAME = re.compile(rf"(?s)(.+\.py|{HERE}):(\w+)")
LIBRARIES = (
    f"{machine.PACKAGE}/",
    "<frozen",
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
)

_passed: dict[str, Any] = {}
_imported_before: set[str] = set()
_loaded: dict[Path, tuple[bytes, ModuleType]] = {}


def is_name(text: Any) -> bool:
    return isinstance(text, str) and NAME.fullmatch(text) is not None


def short(name: str) -> str:
    """The name without its file."""
    return name.rpartition(":")[2]


def file_of(name: str) -> Path:
    return Path(name.rpartition(":")[0])


def name_of(code: Any, folder: Path | None = None) -> Any:
    """The full name of a function, a class or a `FILE.py:NAME` relative to `folder`. Other values pass through."""
    if callable(code):
        if not isinstance(code, type) and hasattr(code, "state_dict"):
            raise RclibError(
                f"Give the class {type(code).__name__}, not an instance: rclib makes one for each run."
            )
        inner = unwrapped(code)
        name = HERE + ":" + re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))
        _passed[name] = code
        return name
    if isinstance(code, str) and code.endswith(".py"):
        raise RclibError(f"Say which function or class of {code} to use, as in {code}:NAME.")
    if not is_name(code) or code.startswith(HERE):
        return code
    file = file_of(code).expanduser()
    return f"{(folder / file).resolve() if folder else machine.locate(file)}:{short(code)}"


def is_available(name: str) -> bool:
    return name in _passed or file_of(name).is_file()


def load(name: str) -> Any:
    """The object of that name. Its file is run again if it has changed, or after `unload`."""
    if name in _passed:
        return _passed[name]
    if name.startswith(HERE):
        raise RclibError(
            f"{short(name)} was defined in another notebook or script. Put it in a file: FILE.py:NAME."
        )
    file = file_of(name)
    if not file.is_file():
        raise RclibError(f"{file} does not exist.")
    source = file.read_bytes()
    if file not in _loaded or _loaded[file][0] != source:
        _loaded[file] = source, _execute(file, source)
    found = {key: value for key, value in vars(_loaded[file][1]).items() if callable(value)}
    if short(name) not in found:
        raise unknown(f"function or class of {file.name}:", short(name), found or ["(none)"])
    return found[short(name)]


def unload() -> None:
    """Forget the users' files and the modules that they imported, so that `load` sees them as they are now.

    A module that the user had imported themselves stays, unless it has been edited since.
    """
    for file in _loaded:
        for module, path in _modules_under(file.parent).items():
            if (
                module not in _imported_before
                or not path.exists()
                or path.stat().st_mtime > rclib.IMPORTED_AT
            ):
                del sys.modules[module]
    _loaded.clear()


def _execute(file: Path, source: bytes) -> ModuleType:
    """Run a file as a module. Unlike with runpy, the module stays in `sys.modules`, so its objects can be pickled."""
    if any(other.parent != file.parent or other == file for other in _loaded):
        unload()  # two folders may each have a module of one name
    if not _loaded:
        _imported_before.clear()
        _imported_before.update(sys.modules)
    module = sys.modules[f"own_{digest(file)}"] = ModuleType(f"own_{digest(file)}")
    module.__file__ = str(file)
    sys.path[:] = [str(file.parent), *(folder for folder in sys.path if folder != str(file.parent))]
    linecache.checkcache(str(file))
    with reporting_errors():
        exec(compile(source, str(file), "exec"), vars(module))
    return module


def _modules_under(folder: Path) -> dict[str, Path]:
    """The user's modules that have been imported from a folder, and their files."""
    files = {
        name: getattr(module, "__dict__", {}).get("__file__") or ""
        for name, module in sys.modules.copy().items()
    }
    return {
        name: Path(file)
        for name, file in files.items()
        if file.startswith(f"{folder}/") and file.endswith(".py") and _is_users(file)
        if not name.startswith(("own_", "__"))
    }


def source_files(name: str) -> list[str]:
    """The files that some code has used so far, relative to its own folder."""
    file = file_of(name)
    imported = [] if name.startswith(HERE) else _modules_under(file.parent).values()
    return [file.name, *sorted(str(path.relative_to(file.parent)) for path in imported)]


def hash_of(name: str, file: str) -> str | None:
    """The hash of one of the `source_files`. For an object from a cell or a script, that of its own source."""
    if not name.startswith(HERE):
        try:
            return source_hash(file_of(name).parent / file)
        except (OSError, SyntaxError, ValueError):
            return None
    code, texts = unwrapped(_passed[name]), []
    for function in (
        [f for base in code.__mro__ for f in vars(base).values()]
        if isinstance(code, type)
        else [inspect.unwrap(code)]
    ):
        if inspect.isfunction(function) and _is_users(function.__code__.co_filename):
            with suppress(OSError):  # code typed at a prompt has no source
                texts.append(inspect.getsource(function))
    return digest(texts)


def unwrapped(code: Any) -> Any:
    return code.func if isinstance(code, partial) else code


def presets(code: Any) -> dict[str, Any]:
    """The arguments that a `functools.partial` has been given, by name."""
    if not isinstance(code, partial):
        return {}
    return (
        dict(zip(inspect.signature(code.func).parameters, code.args, strict=False)) | code.keywords
    )


def signature(
    code: Any, method: str = "__init__", skip: int = 0
) -> list[tuple[inspect.Parameter, Any]]:
    """The named arguments of a function or of a class's method, each with the function that declares it.

    A method that takes `**options` has its parent's arguments too.
    """
    is_class, found = isinstance(code, type), dict[str, tuple[inspect.Parameter, Any]]()
    for function in (
        [vars(base)[method] for base in code.__mro__ if method in vars(base)]
        if is_class
        else [code]
    ):
        listed = list(inspect.signature(function).parameters.values())[is_class + skip :]
        for each in listed:
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
                found.setdefault(each.name, (each, function))
        if not any(each.kind == each.VAR_KEYWORD for each in listed):
            break
    return list(found.values())


def arguments(code: Any, method: str, offered: Collection[str], skip: int = 0) -> list[str]:
    """Which of the offered names some code asks for. It may ask for others only if they have defaults."""
    declared = signature(code, method, skip)
    for each, function in declared:
        if each.name not in offered and each.default is each.empty:
            raise RclibError(
                f"{place(function)}: {unknown('argument', each.name, offered)} Or give it a default."
            )
    return [each.name for each, _ in declared if each.name in offered]


def bound(name: str, values: dict[str, Any]) -> Any:
    """The user's function or class of that name, given those of the values that it has an argument for."""
    code = load(name)
    taken = {
        key: value for key, value in values.items() if key in inspect.signature(code).parameters
    }
    return partial(code, **taken) if taken else code


def is_users(function: Any) -> bool:
    return not hasattr(function, "__code__") or _is_users(function.__code__.co_filename)


def place(code: Any) -> str:
    """Where a function, or a class's first method, is written."""
    code = unwrapped(code)
    functions = vars(code).values() if isinstance(code, type) else [code]
    first = next((each.__code__ for each in functions if hasattr(each, "__code__")), None)
    where = f"{_file_name(first.co_filename)}, line {first.co_firstlineno}, in " if first else ""
    return where + getattr(code, "__qualname__", type(code).__name__)


@contextmanager
def reporting_errors(system: str = "") -> Iterator[None]:
    """Report an error in a user's code by its own lines, without rclib's.

    Some errors come after that code has returned, as in the backward pass. Those name `system`, if it is the user's.
    """
    try:
        yield
    except (RclibError, MemoryError):
        raise
    except Exception as error:
        frames = [(f.filename, f.lineno, f.line) for f in traceback.extract_tb(error.__traceback__)]
        if isinstance(error, SyntaxError):
            frames.append((error.filename or "", error.lineno, error.text))
        lines = [
            f"{_file_name(file)}, line {n}: {(text or '').strip()}"
            for file, n, text in frames
            if _is_users(file)
        ]
        if not lines and is_name(system) and isinstance(error, ValueError | RuntimeError):
            lines = [f"{place(load(system))}:"]
        if not lines:
            raise
        raise RclibError("\n".join([*lines[-5:], f"{type(error).__name__}: {error}"])) from error


def _is_users(file: str) -> bool:
    return (
        not file.startswith(LIBRARIES)
        and "site-packages" not in file
        and not file.endswith((".pyx", ".pxi"))
    )


def _file_name(file: str) -> str:
    return "Your cell" if "ipykernel" in file or "ipython-input" in file else Path(file).name
