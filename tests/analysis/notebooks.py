"""The notebooks' own code: their functions alone, or their cells run as in JupyterLab."""

import ast
from contextlib import contextmanager
from types import SimpleNamespace

import matplotlib.pyplot as plt
import nbformat
from IPython.core.interactiveshell import InteractiveShell
from IPython.utils.capture import capture_output
from traitlets.config import Config

from rclib.util import machine


def code_cells(number):
    (path,) = (machine.shipped() / "notebooks").glob(f"{number}_*.ipynb")
    cells = nbformat.read(path, as_version=4).cells
    return [cell.source for cell in cells if cell.cell_type == "code"]


def functions(number, **names):
    """A notebook's imports and functions. `names` stand for what its other cells would set."""
    tree = ast.parse("\n".join(code_cells(number)))
    tree.body = [
        node
        for node in tree.body
        if isinstance(node, ast.Import | ast.ImportFrom | ast.FunctionDef)
    ]
    exec(compile(tree, number, "exec"), names)
    return SimpleNamespace(**names)


class Kernel:
    def __init__(self, shell):
        self.shell = shell
        self.names = shell.user_ns

    def run(self, cell):
        """What a cell shows, as text, and its error if it has one."""
        with capture_output() as captured:
            result = self.shell.run_cell(cell, store_history=True)
        shown = [
            each.data.get("text/html") or each.data.get("text/markdown") or ""
            for each in captured.outputs
        ]
        shown += [plt.figure(number).get_suptitle() for number in plt.get_fignums()]
        plt.close("all")
        return " ".join(shown).strip(), result.error_before_exec or result.error_in_exec

    def run_all(self, number, **parameters):
        """Each cell's (text, error), with some parameters added to the first."""
        first, *others = code_cells(number)
        first += "".join(f"\n{name} = {value!r}" for name, value in parameters.items())
        return [self.run(cell) for cell in (first, *others)]

    def text(self, number, **parameters):
        """All that a notebook shows. No cell may fail."""
        outputs = self.run_all(number, **parameters)
        for _, error in outputs:
            if error:
                raise error
        return " ".join(text for text, _ in outputs)


@contextmanager
def kernel():
    plt.switch_backend("agg")
    shell = InteractiveShell.instance(config=Config({"HistoryManager": {"enabled": False}}))
    shell.showtraceback = lambda *_, **__: None  # `run` returns the error
    try:
        yield Kernel(shell)
    finally:
        shell.restore_sys_module_state()
        InteractiveShell.clear_instance()
