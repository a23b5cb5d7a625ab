"""A user's own functions and classes: found by name, told apart by what they do, and blamed for their mistakes.

The name is `FILE.py:NAME` or, for an object that was handed over in this process, `<here>:NAME`.
"""

import ast
import dis
import inspect
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any

from rclib import machine
from rclib.errors import RclibError, unknown
from rclib.storage import digest

HERE = "<here>"
NAME = re.compile(rf"(?s)(.+\.py|{HERE}):(\w+)")
NOT_THE_USERS = (str(machine.PACKAGE), "<frozen", *map(sysconfig.get_path, ("stdlib", "purelib", "platlib")))
UNSEEN = re.compile(r"__(doc|module|qualname|firstlineno|static_attributes|annotat\w+|builtins)__")

_handed_over: dict[str, Any] = {}
_files: dict[Path, tuple[bytes, ModuleType]] = {}
_beside: dict[str, tuple[Path, int]] = {}  # the user's modules that those files import: the file, and its time


def is_name(text: Any) -> bool:
    return isinstance(text, str) and NAME.fullmatch(text) is not None


def short(name: str) -> str:
    """The name without its file."""
    return name.rpartition(":")[2]


def name_of(code: Any, folder: Path | None = None) -> Any:
    """The full name of a function, a class or a `FILE.py:NAME`, whose file starts at `folder`. Others pass through."""
    if callable(code):
        if not isinstance(code, type) and hasattr(code, "state_dict"):
            raise RclibError(f"Give the class {type(code).__name__}, not an instance: rclib makes one for each run.")
        inner = code.func if isinstance(code, partial) else code
        name = HERE + ":" + re.sub(r"\W", "", getattr(inner, "__name__", type(inner).__name__))
        _handed_over[name] = code
        return name
    if isinstance(code, str) and code.endswith(".py"):
        raise RclibError(f"Say which function or class of {code} to use, as in {code}:NAME.")
    if not is_name(code) or code.startswith(HERE):
        return code
    file = Path(code.rpartition(":")[0]).expanduser()
    return f"{(folder / file).resolve() if folder else machine.locate(file)}:{short(code)}"


def is_at_hand(name: str) -> bool:
    return name in _handed_over or Path(name.rpartition(":")[0]).is_file()


def load(name: str) -> Any:
    """The object of that name. Its file is run again whenever it, or a module of the user's beside it, has changed."""
    if name in _handed_over:
        return _handed_over[name]
    file = Path(name.rpartition(":")[0])
    if str(file) == HERE:
        raise RclibError(f"{short(name)} was defined in another notebook or script. Put it in a file: FILE.py:NAME.")
    if not file.is_file():
        raise RclibError(f"{file} does not exist.")
    source = file.read_bytes()
    _forget_if_edited(file.parent)
    if file not in _files or _files[file][0] != source:
        module = sys.modules[f"own_{digest(file)}"] = ModuleType(f"own_{digest(file)}")
        module.__file__ = str(file)
        sys.path += [] if str(file.parent) in sys.path else [str(file.parent)]  # for the files beside it
        linecache.checkcache(str(file))
        with blamed():
            exec(compile(source, str(file), "exec"), vars(module))
        _files[file] = source, module
        _forget_if_edited(file.parent)  # which notes the modules that it has just imported
    found = {key: value for key, value in vars(_files[file][1]).items() if callable(value)}
    if short(name) not in found:
        raise unknown(f"function or class of {file.name}:", short(name), found or ["(none)"])
    return found[short(name)]


def _forget_if_edited(folder: Path) -> None:
    """If one of the modules imported from beside a user's file has changed, they will all be imported afresh."""
    for name, module in list(sys.modules.items()):
        file = getattr(module, "__dict__", {}).get("__file__") or ""
        is_imported = name != "__main__" and not name.startswith("own_")
        if name not in _beside and is_imported and file.startswith(f"{folder}/") and _is_users(file):
            _beside[name] = Path(file), _time(Path(file))
    if any(_time(file) != time for file, time in _beside.values()):
        for name in _beside:
            sys.modules.pop(name, None)
        _beside.clear()
        _files.clear()


def _time(file: Path) -> int:
    return file.stat().st_mtime_ns if file.exists() else 0


def arguments(code: Any, method: str, offered: Collection[str], skip: int = 0) -> list[str]:
    """Which of the offered names a class's method, or a function, asks for. `**options` asks for its parent's too."""
    is_class, asked = isinstance(code, type), []
    for function in [vars(base)[method] for base in code.__mro__ if method in vars(base)] if is_class else [code]:
        listed = list(inspect.signature(function).parameters.values())[is_class + skip :]
        named = [each for each in listed if each.kind not in (each.VAR_KEYWORD, each.VAR_POSITIONAL)]
        for each in named:
            if each.name not in offered and each.default is each.empty:
                error = unknown("argument", each.name, offered)
                raise RclibError(f"{place(function)}: {error} Or give it a default.")
        asked += [each.name for each in named if each.name in offered]
        if not any(each.kind == each.VAR_KEYWORD for each in listed):
            break
    return list(dict.fromkeys(asked))


def bound(name: str, values: dict[str, Any]) -> Any:
    """The user's function or class of that name, given those of the values that it has an argument for."""
    code = load(name)
    taken = {key: value for key, value in values.items() if key in inspect.signature(code).parameters}
    return partial(code, **taken) if taken else code


def place(code: Any) -> str:
    """Where a function, or a class's first method, is written."""
    functions = vars(code).values() if isinstance(code, type) else [code]
    first = next((each.__code__ for each in functions if hasattr(each, "__code__")), None)
    where = f"{_file_name(first.co_filename)}, line {first.co_firstlineno}, in " if first else ""
    return where + getattr(code, "__qualname__", type(code).__name__)


@contextmanager
def blamed(system: str = "") -> Iterator[None]:
    """Report an error that came by way of a user's code as that code's line, and nothing else.

    Some come after it has returned, as in the backward pass. Those are laid to `system`, if that is the user's.
    """
    try:
        yield
    except (RclibError, MemoryError):
        raise
    except Exception as error:
        frames = [(f.filename, f.lineno, f.line) for f in traceback.extract_tb(error.__traceback__)]
        frames += [(error.filename or "", error.lineno, error.text)] if isinstance(error, SyntaxError) else []
        lines = [f"{_file_name(file)}, line {n}: {(text or '').strip()}" for file, n, text in frames if _is_users(file)]
        if not lines and is_name(system) and isinstance(error, ValueError | RuntimeError):
            lines = [f"{place(load(system))}:"]
        if not lines:
            raise
        raise RclibError("\n".join([*lines[-5:], f"{type(error).__name__}: {error}"])) from error


def _is_users(file: str) -> bool:
    return not file.startswith(NOT_THE_USERS) and "site-packages" not in file and not file.endswith((".pyx", ".pxi"))


def _file_name(file: str) -> str:
    return "Your cell" if "ipykernel" in file or "ipython-input" in file else Path(file).name


class Fingerprint:
    """What an object does: its instructions, and those of whatever else of the user's it names, with their values.

    It reads the compiled code, which has no comments or layout, and is what will run even if the file has changed.
    """

    def __init__(self, code: Any) -> None:
        self.modules: set[str] = set()  # of rclib, that it builds on
        self.attributes: set[str] = set()  # that it reads, of anything
        self._seen: set[int] = set()
        self.digest = digest(self._value(code))

    def _value(self, value: Any) -> Any:
        if isinstance(value, str | bytes | int | float | complex | Path | re.Pattern | range | None):
            return repr(value)
        if isinstance(value, set | frozenset):
            return sorted(map(repr, map(self._value, value)))
        if isinstance(value, tuple):
            return list(map(self._value, value))
        if id(value) in self._seen:
            return getattr(value, "__name__", "")
        self._seen.add(id(value))
        if isinstance(value, list | dict):
            return self._value(tuple(value.items() if isinstance(value, dict) else value))
        if hasattr(value, "tolist") and not isinstance(value, type):  # an array or a tensor
            return digest(value.tolist())
        if hasattr(value, "to_csv") and not isinstance(value, type):  # a table
            return digest(value.to_csv())
        if isinstance(value, SimpleNamespace):
            return self._value(vars(value))
        if isinstance(value, partial):
            return self._value((value.func, value.args, tuple(value.keywords.items())))
        for inner in ("__wrapped__", "__func__", "fget", "func"):  # a decorated function, a method or a property
            if not isinstance(value, type | ModuleType | FunctionType) and callable(getattr(value, inner, None)):
                return self._value((getattr(value, inner), getattr(value, "__self__", None)))
        return self._definition(value)

    def _definition(self, value: Any) -> Any:
        is_instance = not isinstance(value, type | ModuleType | FunctionType)
        home = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None) or "builtins"
        file = value.__code__.co_filename if isinstance(value, FunctionType) else _file_of(home)
        if not _is_users(file):
            if isinstance(value, type) and home.startswith("rclib."):
                self.modules |= {base.__module__ for base in value.__mro__}
            self.modules.add(home)
            cells = getattr(value, "__closure__", None) or () if not is_instance else ()  # a library's decorator
            inner = [cell.cell_contents for cell in cells if isinstance(cell.cell_contents, FunctionType)]
            shown = re.sub(r"0x[0-9a-fA-F]+", "", repr(value)) if is_instance else ""  # such as Dropout(p=0.2)
            return [home, getattr(value, "__qualname__", type(value).__name__), shown, *map(self._value, inner)]
        if isinstance(value, FunctionType):
            names, instructions = set[str](), self._instructions(_laid_out(value.__code__))
            for each in _blocks(value.__code__):
                names |= set(each.co_names)
            used = [(name, value.__globals__[name]) for name in sorted(names & value.__globals__.keys())]
            cells = [cell.cell_contents for cell in value.__closure__ or ()]
            return [instructions, self._value((value.__defaults__, value.__kwdefaults__, *cells, *used))]
        own = {k: v for k, v in getattr(value, "__dict__", {}).items() if not UNSEEN.fullmatch(k)}
        own = {k: v for k, v in own.items() if not (isinstance(value, ModuleType) and k.startswith("__"))}
        slots = inspect.getmembers(type(value), inspect.ismemberdescriptor) if is_instance else []
        own |= {k: getattr(value, k, None) for k, _ in slots}
        parents = value.__bases__ if isinstance(value, type) else (type(value),) * is_instance
        return self._value((*parents, *sorted(own.items(), key=lambda item: item[0])))

    def _instructions(self, code: CodeType) -> list[Any]:
        steps = [step for step in dis.get_instructions(code) if step.opname not in ("NOP", "EXTENDED_ARG")]
        listed: list[Any] = [code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]]
        for step in steps:
            value = step.argval
            if step.opcode in dis.hasjrel:
                value = sum(other.offset < value for other in steps)
            elif step.opcode in dis.hasconst:
                value = code.co_consts[step.arg or 0]
            elif step.opname == "LOAD_ATTR":
                self.attributes.add(value)
            elif step.opname == "IMPORT_NAME" and _is_users_module(value):
                with blamed():
                    value = import_module(value)
            listed.append(
                [step.opname, self._instructions(value) if isinstance(value, CodeType) else self._value(value)]
            )
        return listed


def _laid_out(code: CodeType) -> CodeType:
    """The code as compiled from one standard layout, if its text is at hand: line breaks sway Python's optimiser."""
    return _layouts("".join(linecache.getlines(code.co_filename))).get(code, code)


@cache
def _layouts(text: str) -> dict[CodeType, CodeType]:
    try:
        written, standard = (_blocks(compile(each, "", "exec")) for each in (text, ast.unparse(ast.parse(text))))
        return dict(zip(written, standard, strict=True))
    except (SyntaxError, ValueError):  # the file has been edited since, or the cell is not plain Python
        return {}


def _is_users_module(name: str) -> bool:
    spec = find_spec(top) if (top := name.partition(".")[0]) and top != "__main__" else None
    return spec is not None and spec.has_location and _is_users(spec.origin or "")


def _blocks(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _blocks(constant)


def _file_of(module: str) -> str:
    """A module with no file is the user's if it is the main one or was never imported, and is otherwise built in."""
    is_main = module == "__main__" or module not in sys.modules
    return "" if is_main else getattr(sys.modules[module], "__file__", None) or "<frozen>"
