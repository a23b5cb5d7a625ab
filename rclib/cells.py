"""What a running notebook's cells say about its parameters, and what keeps it from showing results for other ones."""

import ast
import os
import re
import subprocess
import sys
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import pairwise
from pathlib import Path
from types import ModuleType
from typing import Any

import yaml

from rclib.errors import Interrupted, RclibError

HEADING = re.compile(r"\A# Parameters|^[ \t]*# Parameters(:|$)", re.MULTILINE)
SETS_DATASET = re.compile(r"^dataset *=", re.MULTILINE)
INJECTED = "# Parameters\n"  # how papermill starts its cell
SET_UP = "notebook_settings("
OF_A_DATA_SET = re.compile(r"source|extends|data_path|\w+\.\w+")


def parameters(namespace: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """papermill only warns about a name it does not know, so the cells' own text is read to catch a misspelt one."""
    if (guard := _guard()) and guard.broken:  # the names that it did not reach still have their old values
        raise RclibError(f"The parameters cell failed ({guard.broken}). Correct it, and run it again.")
    names = {"dataset"} & namespace.keys()
    cells = [cell for cell in reversed(namespace["In"]) if HEADING.search(cell)]
    setting = [cell for cell in reversed(namespace["In"]) if _sets_parameters(cell)]
    if cells and setting[0] != cells[0]:  # the heading has been deleted since, or a later cell changes the data set
        with suppress(SyntaxError):
            names |= {each.id for each in _assigned(ast.parse(setting[0])) if _is_near(each.id, known)}
    for cell in cells or setting:
        heading = HEADING.search(cell)
        first = cell.count("\n", 0, heading.start()) + 1 if heading else 0
        try:
            assigned = list(_assigned(ast.parse(cell)))
        except SyntaxError as error:
            raise RclibError(f"Line {error.lineno} of the parameters cell is not Python: {error.msg}.") from None
        # Above the heading may stand variables of the user's own, but not a name that is nearly a parameter's.
        names |= {each.id for each in assigned if each.lineno > first or _is_near(each.id, known)}
        if not cell.startswith(INJECTED):  # the notebook's own cell, which papermill's follows
            break
    if missing := sorted(names - namespace.keys()):
        raise RclibError(f"The parameters cell stopped before it set `{missing[0]}`. Correct it, and run it again.")
    return {name: namespace[name] for name in sorted(names) if not name.startswith("PAPERMILL_")}


def _sets_parameters(cell: str) -> bool:
    return bool(HEADING.search(cell) or SETS_DATASET.search(cell))


def _is_near(name: str, known: Collection[str]) -> bool:
    return bool(get_close_matches(name, known, cutoff=0.8))


def _assigned(node: ast.AST) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node
    elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)


def _guard() -> "Guard | None":
    """This kernel's guard, which is set up at the first call. Outside IPython there is none."""
    shell = getattr(sys.modules.get("IPython"), "get_ipython", lambda: None)()
    if shell is None:
        return None
    if guard := next((each for each in shell.ast_transformers if isinstance(each, Guard)), None):
        return guard
    _refuse_a_data_set_as_parameters()
    guard = Guard(shell.user_ns)
    shell.events.register("pre_run_cell", guard.before)
    shell.events.register("post_run_cell", guard.after)
    shell.ast_transformers.append(guard)
    shell.set_custom_exc((KeyboardInterrupt,), lambda *_, **__: shell.showtraceback((Interrupted, Interrupted(), None)))
    return guard


def _refuse_a_data_set_as_parameters() -> None:
    """With `papermill -f mine.yaml`, its values would be taken for changes to `demo`, and replace those results."""
    words = []
    with suppress(OSError):
        command = ["ps", "-ww", "-o", "args=", "-p", str(os.getppid())]
        given = Path(f"/proc/{os.getppid()}/cmdline")
        words = given.read_text().split("\0") if given.exists() else subprocess.check_output(command, text=True).split()
    if not any("papermill" in word for word in words[:3]):
        return
    words = [part for word in words for part in (word.split("=", 1) if word.startswith("--") else [word])]
    for flag, file in pairwise(words):
        if flag in ("-f", "--parameters_file") and Path(file).is_file():
            names = list(map(str, yaml.load(Path(file).read_bytes(), yaml.BaseLoader) or ()))
            if any(map(OF_A_DATA_SET.fullmatch, names)) and "dataset" not in (*names, *words):
                raise RclibError(f"{file} is a data set, not a file of changes. Use `-p dataset {file}`, not `{flag}`.")


class Guard:
    """While the cell that reads the parameters has failed, no cell may use what an earlier run left in the kernel."""

    def __init__(self, namespace: Mapping[str, Any]) -> None:
        self.namespace, self.cell = namespace, ""
        self.failure: BaseException | None = None
        self.broken: BaseException | None = None  # the error of the parameters cell itself

    def before(self, info: Any) -> None:
        self.cell = info.raw_cell

    def after(self, result: Any) -> None:
        cell = result.info.raw_cell if result else ""
        error = result and (result.error_before_exec or result.error_in_exec)
        if SET_UP in cell:
            self.failure = error
        elif _sets_parameters(cell):
            self.broken, self.failure = error, error or self.failure

    def visit(self, tree: ast.AST) -> ast.AST:
        if self.failure is None or SET_UP in self.cell or _sets_parameters(self.cell):
            return tree
        used = {node.id for node in ast.walk(tree) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}
        values = [self.namespace[name] for name in used & self.namespace.keys()]
        if all(callable(value) or isinstance(value, ModuleType) for value in values):
            return tree
        from IPython.core.error import InputRejected

        raise type("RclibError", (RclibError, InputRejected), {})(
            f"Not run, as it would show results for other parameters. These were refused: {self.failure} "
            "Correct them, and run the parameters cell and the one after it."
        )
