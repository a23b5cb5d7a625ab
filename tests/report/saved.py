"""Outputs as the notebooks would save them, and the report that is made from them."""

import nbformat
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from rclib.config.files import load_settings
from rclib.lab.report import write_report
from rclib.lab.runs.record import Record
from rclib.util import machine
from rclib.util.storage import write_json, write_text

RESULTS_COLUMNS = "system,split,n,accuracy,data,run,label,warning,notes"


def folder():
    return machine.outputs_dir() / "demo"


def store_results(*lines, columns=RESULTS_COLUMNS, **about):
    """Write `results.csv`, and give the run `r` the first line's system."""
    write_text(folder() / "results.csv", "\n".join([columns, *lines]))
    write_json(folder() / "data.json", {"label": "d", "description": "A <program>."} | about)
    store_run("r", lines[0].partition(",")[0])


def store_run(id, system=None, record=None, **settings):
    system = system or id
    values = {"kind": "rule", "system": system, "name": system, "title": system, "corpus": "c"}
    stored = Record(id=id, settings=settings, **values | (record or {}))
    write_json(folder() / "runs" / id / "run.json", stored.model_dump(mode="json"))


def store_table(name, *lines):
    write_text(folder() / "tables" / f"{name}.csv", "\n".join(lines))


def store_chapter(*cells, name="01_data", **metadata):
    opening = new_markdown_cell("# The data\nOpening.")
    notebook = new_notebook(cells=[opening, *cells], metadata=metadata)
    write_text(folder() / "notebooks" / f"{name}.ipynb", nbformat.writes(notebook))


def start_project(root):
    """A project with two chapters, neither of them run."""
    (root / "params").mkdir()
    for name, title in (("01_data", "The data"), ("02_train", "2. The classifier")):
        notebook = new_notebook(cells=[new_markdown_cell(f"# {title}")])
        write_text(root / "notebooks" / f"{name}.ipynb", nbformat.writes(notebook))


def showing(data, **metadata):
    return new_code_cell("show()", outputs=[new_output("display_data", data)], metadata=metadata)


def page(settings=None):
    file = write_report(settings or load_settings())
    return BeautifulSoup(file.read_text(encoding="utf-8"), "html.parser")


def words_of(element, selector):
    """The text of each element that matches, as a browser spaces it."""
    return [" ".join(each.text.split()) for each in element.select(selector)]


def text_of(element, selector):
    return " ".join(words_of(element, selector))


def results_rows(report):
    return [words_of(row, "th, td") for row in report.select("#results tbody tr")]
