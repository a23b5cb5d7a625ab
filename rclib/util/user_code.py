"""A user's functions and classes: loading them by name, reading their arguments, reporting errors.

The name is `FILE.py:NAME` or, for an object that was passed in this process, `<here ID>:NAME`.
"""

import inspect
import linecache
import re
import sys
import sysconfig
import traceback
import uuid
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import rclib
from rclib.util import machine
from rclib.util.errors import RclibError, unknown
from rclib.util.storage import digest

NAME = re.compile(r"(?s)(.+\.py|<here[ \w]*>):(\w+)")
OWN_MODULE = re.compile(r"__|own_[0-9a-f]{16}$")  # a script, or a file that `load` has run
LIBRARIES = (
    f"{machine.PACKAGE}/",
    "<frozen",
    *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")),
)

_passed: dict[str, Any] = {}
_objects: dict[int, tuple[Any, str]] = {}  # see `described`
_imported: dict[Path, ModuleType] = {}
_there_before: set[str] = set()  # the modules that the user had imported


def is_name(text: Any) -> bool:
    return isinstance(text, str) and NAME.fullmatch(text) is not None


def is_passed(name: str) -> bool:
    """Whether it names an object from a cell or a script, and not a file."""
    return name.startswith("<here")


def short(name: str) -> str:
    """The name without its file."""
    return name.rpartition(":")[2]


def file_of(name: str) -> Path:
    return Path(name.rpartition(":")[0])


def name_of(code: Any, folder: Path | None = None) -> Any:
    """The full name of a function, a class, or a `FILE.py:NAME` relative to `folder`.

    Any other value is returned as it is.
    """
    if callable(code):
        return _register(code)
    if isinstance(code, str) and code.endswith(".py"):
        raise RclibError(f"Say which function or class of {code} to use, as in {code}:NAME.")
    if not is_name(code) or is_passed(code):
        return code
    file = file_of(code).expanduser()
    file = (folder / file).resolve() if folder else machine.locate(file)
    return f"{file}:{short(code)}"


def _register(code: Any) -> str:
    """Each object gets a name of its own, so that two closures of one function stay two."""
    if not isinstance(code, type) and hasattr(code, "state_dict"):
        raise RclibError(
            f"Give the class {type(code).__name__}, not an instance: rclib makes one for each run."
        )
    for name, known in _passed.items():
        if known is code:
            return name
    inner = unwrapped(code)
    own_name = re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))
    name = f"<here {uuid.uuid4().hex[:8]}>:{own_name}"
    _passed[name] = code
    return name


def described(value: Any) -> str:
    """An argument that is an object, in words that tell it from others."""
    text, addresses = re.subn(r" at 0x\w+", "", repr(value))
    is_named = inspect.isfunction(value) and "<" not in value.__qualname__
    if addresses == 0 or is_named:
        return text
    _, token = _objects.setdefault(id(value), (value, uuid.uuid4().hex[:6]))
    return f"{text} {token}"


def is_available(name: str) -> bool:
    return name in _passed or file_of(name).is_file()


def load(name: str) -> Any:
    """The object of that name. Its file is imported once, until `forget_files`."""
    if name in _passed:
        return _passed[name]
    if is_passed(name):
        raise RclibError(
            f"{short(name)} was defined in another notebook or script. "
            "Put it in a file, and name it as FILE.py:NAME."
        )
    file = file_of(name)
    if file not in _imported:
        _imported[file] = _import(file)
    found = {key: value for key, value in vars(_imported[file]).items() if callable(value)}
    if short(name) not in found:
        raise unknown(f"function or class of {file.name}:", short(name), found or ["(none)"])
    return found[short(name)]


def forget_files() -> None:
    """Have `load` import the user's files, and the modules beside them, as they are now.

    A module that the user had imported stays, unless it has been edited.
    """
    for file in _imported:
        for module, path in modules_under(file.parent).items():
            is_edited = not path.exists() or path.stat().st_mtime > rclib.IMPORTED_AT
            if is_edited or module not in _there_before:
                del sys.modules[module]
    _imported.clear()


def _import(file: Path) -> ModuleType:
    """Run a file as a module. It stays in `sys.modules`, so that its objects can be pickled."""
    if not file.is_file():
        raise RclibError(f"{file} does not exist.")
    if any(other.parent != file.parent for other in _imported):
        forget_files()  # two folders may each have a module of one name
    if not _imported:
        _there_before.clear()
        _there_before.update(sys.modules)
    module = ModuleType(f"own_{digest(file)}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    others = [folder for folder in sys.path if folder != str(file.parent)]
    sys.path[:] = [str(file.parent), *others]
    linecache.checkcache(str(file))
    with reporting_errors():
        exec(compile(file.read_bytes(), str(file), "exec"), vars(module))
    return module


def modules_under(folder: Path) -> dict[str, Path]:
    """The user's modules that have been imported from a folder, with their files."""
    found = {}
    for name, module in sys.modules.copy().items():
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        is_there = file.startswith(f"{folder}/") and file.endswith(".py")
        if is_there and _is_users_file(file) and not OWN_MODULE.match(name):
            found[name] = Path(file)
    return found


# Their arguments


def unwrapped(code: Any) -> Any:
    return code.func if isinstance(code, partial) else code


def presets(code: Any) -> dict[str, Any]:
    """The arguments that a `functools.partial` has been given, by name."""
    if not isinstance(code, partial):
        return {}
    names = inspect.signature(code.func).parameters
    return dict(zip(names, code.args, strict=False)) | code.keywords


def signature(
    code: Any, method: str = "__init__", skip: int = 0
) -> list[tuple[inspect.Parameter, Any]]:
    """The named arguments of a function or a class's method, each with its declaring function.

    A method that takes `**options` has its parent's arguments too.
    """
    functions = [code]
    if isinstance(code, type):
        functions = [vars(base)[method] for base in code.__mro__ if method in vars(base)]
        skip += 1  # self
    found: dict[str, tuple[inspect.Parameter, Any]] = {}
    for function in functions:
        listed = list(inspect.signature(function).parameters.values())[skip:]
        for each in listed:
            if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL):
                found.setdefault(each.name, (each, function))
        if not any(each.kind == each.VAR_KEYWORD for each in listed):
            break
    return list(found.values())


def arguments(code: Any, method: str, offered: Collection[str], skip: int = 0) -> list[str]:
    """Which of the offered names some code asks for. Any others must have defaults."""
    declared = signature(code, method, skip)
    for each, function in declared:
        if each.name not in offered and each.default is each.empty:
            problem = unknown("argument", each.name, offered)
            raise RclibError(f"{place(function)}: {problem} Or give it a default.")
    return [each.name for each, _ in declared if each.name in offered]


def bound(name: str, values: dict[str, Any]) -> Any:
    """The user's function or class, given those of the values that it has an argument for."""
    code = load(name)
    declared = inspect.signature(code).parameters
    taken = {key: value for key, value in values.items() if key in declared}
    return partial(code, **taken) if taken else code


# Their errors


def is_users(function: Any) -> bool:
    return not hasattr(function, "__code__") or _is_users_file(function.__code__.co_filename)


def place(code: Any) -> str:
    """Where a function, or a class's first method, is written."""
    code = unwrapped(code)
    name = getattr(code, "__qualname__", type(code).__name__)
    functions = vars(code).values() if isinstance(code, type) else [code]
    for function in functions:
        if hasattr(function, "__code__"):
            compiled = function.__code__
            return f"{_file_name(compiled.co_filename)}, line {compiled.co_firstlineno}, in {name}"
    return name


@contextmanager
def reporting_errors(system: str = "") -> Iterator[None]:
    """Report an error in a user's code by its own lines, without rclib's.

    Some errors come after that code has returned, as in the backward pass. Those name `system`,
    if it is the user's.
    """
    try:
        yield
    except (RclibError, MemoryError):
        raise
    except Exception as error:
        lines = _users_lines(error)
        if not lines and is_name(system) and isinstance(error, ValueError | RuntimeError):
            lines = [f"{place(load(system))}:"]
        if not lines:
            raise
        raise RclibError("\n".join([*lines[-5:], f"{type(error).__name__}: {error}"])) from error


def _users_lines(error: Exception) -> list[str]:
    stack = traceback.extract_tb(error.__traceback__)
    frames = [(frame.filename, frame.lineno, frame.line) for frame in stack]
    if isinstance(error, SyntaxError):
        frames.append((error.filename or "", error.lineno, error.text))
    return [
        f"{_file_name(file)}, line {number}: {(text or '').strip()}"
        for file, number, text in frames
        if _is_users_file(file)
    ]


def _is_users_file(file: str) -> bool:
    is_library = file.startswith(LIBRARIES) or "site-packages" in file
    return not is_library and not file.endswith((".pyx", ".pxi"))


def _file_name(file: str) -> str:
    if "ipykernel" in file or "ipython-input" in file:
        return "Your cell"
    return Path(file).name
