"""The parameters that a running notebook's cells assign."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from rclib.util.errors import RclibError

HEADING = re.compile(r"\A# Parameters|^[ \t]*# Parameters(:|$)", re.MULTILINE)
SETS_DATASET = re.compile(r"^dataset *=", re.MULTILINE)
INJECTED = "# Parameters\n"  # how papermill starts its cell


def parameters(namespace: Mapping[str, Any], known: Collection[str]) -> dict[str, Any]:
    """papermill only warns about a name it does not know, so the cells' own text is read to catch a misspelt one."""
    names = {"dataset"} & namespace.keys()
    for cell in reversed(namespace["In"]):
        heading = HEADING.search(cell)
        if not heading and not SETS_DATASET.search(cell):
            continue
        # Under the heading, every name is a parameter. Elsewhere, only one that looks like a parameter is.
        first = cell.count("\n", 0, heading.start()) + 1 if heading else len(cell)
        for statement in _statements(cell):
            found = {
                n.id for n in _assigned(statement) if n.lineno > first or _is_near(n.id, known)
            }
            if found:
                _check_that_it_runs(statement, namespace)
            names |= found
        if heading and not cell.startswith(
            INJECTED
        ):  # the notebook's own cell, which papermill's follows
            break
    if missing := sorted(names - namespace.keys()):
        raise RclibError(
            f"The parameters cell stopped before it set `{missing[0]}`. Correct it, and run it again."
        )
    return {name: namespace[name] for name in sorted(names) if not name.startswith("PAPERMILL_")}


def _statements(cell: str) -> list[ast.stmt]:
    try:
        return ast.parse(cell).body
    except SyntaxError as error:
        raise RclibError(
            f"Line {error.lineno} of the parameters cell is not Python: {error.msg}."
        ) from None


def _check_that_it_runs(statement: ast.stmt, namespace: Mapping[str, Any]) -> None:
    """An assignment that failed has left the name with its old value."""
    try:
        exec(compile(ast.Module([statement], []), "<parameters>", "exec"), dict(namespace))
    except Exception as error:
        raise RclibError(
            f"Line {statement.lineno} of the parameters cell fails: {error}."
        ) from None


def _is_near(name: str, known: Collection[str]) -> bool:
    return bool(get_close_matches(name.lower(), known, cutoff=0.8))


def _assigned(node: ast.AST) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node
    elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)
