"""Copy the executed notebooks to outputs/reference/cnn_full, and write its report from them.

    python scripts/ship_report.py

The copies have no news text. Chapters that need the text come from `rclib run cnn_full`, if that
has been run. The others are run here on the shipped predictions, so `rclib run reference` gives
the same figures.
"""

import shutil
import tempfile
from pathlib import Path

import nbformat
from nbformat import NotebookNode

from rclib import Study
from rclib.lab.launch import notebooks
from rclib.lab.launch.chapters import run_chapters
from rclib.lab.report import write_report
from rclib.lab.report.chapters import LEFT_OUT, by_base_name, tags_of
from rclib.lab.runs.run import SHIPPED

HIDDEN_TAGS = {"text", "lab-only", "injected-parameters"}
TABLES_FROM_TEXT = ("table_1", "train_and_eval", "classifier", "probes", "probe_categories")


def is_worth_keeping(output: NotebookNode) -> bool:
    """Progress bars and widgets are not."""
    is_widget = any("widget" in kind for kind in output.get("data", ()))
    return output.get("name") != "stderr" and not is_widget


def trimmed(cell: NotebookNode) -> NotebookNode:
    """A cell without its timings, its passing outputs and its figures' PDFs."""
    cell.metadata = {"tags": tags_of(cell)}
    if cell.cell_type == "code":
        cell.outputs = list(filter(is_worth_keeping, cell.outputs))
        for output in cell.outputs:
            output.get("metadata", {}).get("rclib", {}).pop("pdf", None)
    return cell


def ship_notebook(file: Path) -> None:
    notebook = notebooks.read(file)
    metadata = notebook.metadata
    cells = []
    for cell in notebook.cells:
        shows_text = cell.cell_type == "code" and "text" in tags_of(cell)
        if shows_text and metadata.rclib.get("needs_text"):
            cells.append(trimmed(nbformat.v4.new_markdown_cell(LEFT_OUT, id=cell.id)))
        elif HIDDEN_TAGS.isdisjoint(tags_of(cell)):
            cells.append(trimmed(cell))
    notebook.cells = cells

    metadata.pop("widgets", None)
    metadata.rclib.pop("data")
    metadata.papermill = {"parameters": by_base_name(dict(metadata.papermill.parameters))}
    (SHIPPED / "notebooks").mkdir(exist_ok=True)
    nbformat.write(notebook, SHIPPED / "notebooks" / file.name)


def ship_report() -> None:
    pattern = f"notebooks/{notebooks.NUMBERED}"
    full = Study("cnn_full")
    for file in full.folder.glob(pattern):
        if notebooks.metadata(file).get("needs_text"):
            ship_notebook(file)
    for name in TABLES_FROM_TEXT:
        table = full.folder / "tables" / f"{name}.csv"
        if table.exists():
            shutil.copy(table, SHIPPED / "tables")

    run_chapters(Study("reference"), [], dry_run=False)
    reference = Study("reference", show_text=False)
    for file in reference.folder.glob(pattern):
        ship_notebook(file)
    with tempfile.TemporaryDirectory() as scratch:
        write_report(reference.settings, Path(scratch))
        shutil.rmtree(SHIPPED / "figures")
        without_pdfs = shutil.ignore_patterns("*.pdf", "wins_and_losses.csv")
        shutil.copytree(scratch, SHIPPED, ignore=without_pdfs, dirs_exist_ok=True)


if __name__ == "__main__":
    ship_report()
