"""The settings that a running notebook's cells assign."""

import ast
import re
from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from typing import Any

from rclib.config.files import load_settings
from rclib.config.settings import PARAMETERS, Settings
from rclib.util.errors import RclibError

HEADING = re.compile(r"\A# Parameters|^[ \t]*# Parameters(:|$)", re.MULTILINE)
SETS_DATASET = re.compile(r"^dataset *=", re.MULTILINE)
INJECTED = "# Parameters\n"  # how papermill starts its cell
FOR_SYSTEMS = "for_systems"  # a dict of names such as `deep_lstm.epochs`, which no cell can assign


def notebook_settings(namespace: Mapping[str, Any], extra: Collection[str] = ()) -> Settings:
    """The settings in the notebook's parameters cell, and in papermill's.

    `extra` names are the notebook's own. In its own cell, None takes the data set's value.
    """
    own, injected = _parameter_names(namespace["In"])
    changes = {}
    for name in sorted((own | injected) - {*extra}):
        if name not in namespace:
            raise RclibError(
                f"The parameters cell stopped before it set `{name}`. Correct it, and run it again."
            )
        is_given = namespace[name] is not None or name in injected or name not in PARAMETERS
        if is_given and not name.startswith("PAPERMILL_"):
            changes[name] = namespace[name]
    changes |= changes.pop(FOR_SYSTEMS, None) or {}
    changes.pop("dataset", None)
    return load_settings(namespace.get("dataset") or "demo", **changes)


def _parameter_names(cells: list[str]) -> tuple[set[str], set[str]]:
    """The names in the last parameters cell that was run, and in papermill's after it.

    papermill only warns about a name that it does not know. Reading the cells catches a typo.
    """
    own: set[str] = set()
    injected: set[str] = set()
    for cell in reversed(cells):
        if cell.startswith(INJECTED):
            injected |= _names_in(cell)
        elif HEADING.search(cell):
            return own | _names_in(cell), injected
        elif SETS_DATASET.search(cell):
            own |= _names_in(cell)
    return own, injected


def _names_in(cell: str) -> set[str]:
    """Under the heading, every name is a parameter. Elsewhere, only one that looks like one is."""
    try:
        tree = ast.parse(cell)
    except SyntaxError as error:
        raise RclibError(
            f"Line {error.lineno} of the parameters cell is not Python: {error.msg}."
        ) from None
    heading = HEADING.search(cell)
    above = cell[: heading.start()] if heading else cell
    heading_line = above.count("\n") + 1
    return {
        name.id
        for name in _assigned(tree)
        if name.lineno > heading_line or get_close_matches(name.id.lower(), PARAMETERS, cutoff=0.8)
    }


def _assigned(node: ast.AST) -> Iterator[ast.Name]:
    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node
    elif not isinstance(node, ast.FunctionDef | ast.ClassDef | ast.Lambda | ast.comprehension):
        for child in ast.iter_child_nodes(node):
            yield from _assigned(child)
