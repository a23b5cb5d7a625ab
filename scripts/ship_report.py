"""Copy the executed notebooks to outputs/reference/cnn_full without their news text, and write its report from them.

    python scripts/ship_report.py

Chapters that need the text come from `rclib run cnn_full`, if that has been run. The others are run here on the shipped
predictions, so `rclib run reference` gives the same figures.
"""

import shutil
import tempfile
from pathlib import Path

import nbformat

from rclib import Study
from rclib.lab.launch import notebooks
from rclib.lab.launch.chapters import run_chapters
from rclib.lab.report import write_report
from rclib.lab.report.chapters import LEFT_OUT, by_base_name
from rclib.lab.runs.run import SHIPPED

HIDDEN = {"text", "lab-only", "injected-parameters"}  # the tags of cells
TABLES = (
    "table_1",
    "train_and_eval",
    "classifier",
    "probes",
    "probe_categories",
)  # those that need the text


def ship_notebook(file: Path) -> None:
    notebook = notebooks.read(file)
    for i, cell in enumerate(notebook.cells if notebook.metadata.rclib.get("needs_text") else ()):
        if cell.cell_type == "code" and "text" in cell.metadata.get("tags", ()):
            notebook.cells[i] = nbformat.v4.new_markdown_cell(LEFT_OUT, id=cell.id)
    notebook.cells = [
        cell for cell in notebook.cells if HIDDEN.isdisjoint(cell.metadata.get("tags", ()))
    ]
    for cell in notebook.cells:
        cell.metadata = {"tags": cell.metadata.get("tags", [])}
        if cell.cell_type == "code":  # progress bars, widgets and the figures' PDFs go
            shown = (each for each in cell.outputs if each.get("name") != "stderr")
            cell.outputs = [
                each for each in shown if not any("widget" in kind for kind in each.get("data", ()))
            ]
            for output in cell.outputs:
                output.get("metadata", {}).get("rclib", {}).pop("pdf", None)
    notebook.metadata.pop("widgets", None)
    notebook.metadata.rclib.pop("data")
    notebook.metadata.papermill = {
        "parameters": by_base_name(dict(notebook.metadata.papermill.parameters))
    }
    (SHIPPED / "notebooks").mkdir(exist_ok=True)
    nbformat.write(notebook, SHIPPED / "notebooks" / file.name)


def ship_report() -> None:
    full, reference = Study("cnn_full"), Study("reference", show_text=False)
    for file in full.folder.glob(f"notebooks/{notebooks.NUMBERED}"):
        if notebooks.metadata(file).get("needs_text"):
            ship_notebook(file)
    for file in (file for name in TABLES for file in full.folder.glob(f"tables/{name}.csv")):
        shutil.copy(file, SHIPPED / "tables")
    run_chapters(Study("reference"), [], dry_run=False)
    for file in reference.folder.glob(f"notebooks/{notebooks.NUMBERED}"):
        ship_notebook(file)
    with tempfile.TemporaryDirectory() as scratch:
        write_report(reference.settings, Path(scratch))
        shutil.rmtree(SHIPPED / "figures")
        shutil.copytree(
            scratch, SHIPPED, ignore=shutil.ignore_patterns("*.pdf"), dirs_exist_ok=True
        )


if __name__ == "__main__":
    ship_report()
