"""rclib's own source in a notebook, read from the package so that it is the code that runs."""

import ast
import textwrap
from typing import Any

from IPython.display import Markdown, display

from rclib import machine
from rclib.errors import unknown


def source_of(name: str) -> str:
    """A function, class or method, as in `model.StanfordReader.attend`, without its decorators."""
    module, *parts = name.split(".")
    text = (machine.PACKAGE / f"{module}.py").read_text(encoding="utf-8")
    node: Any = ast.parse(text)
    for part in parts:
        defined = {each.name: each for each in node.body if isinstance(each, ast.FunctionDef | ast.ClassDef)}
        if part not in defined:
            raise unknown(f"name in {module}.py", part, defined)
        node = defined[part]
    return textwrap.dedent("\n".join(text.splitlines()[node.lineno - 1 : node.end_lineno]))


def show_source(*names: str) -> None:
    display(Markdown("```python\n" + "\n\n".join(map(source_of, names)) + "\n```"))
