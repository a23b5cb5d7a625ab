"""Executed notebooks as the report's chapters."""

import re
from pathlib import Path
from typing import Any

from rclib.config.cells import FOR_SYSTEMS
from rclib.config.settings import HYPERPARAMETERS, PARAMETERS, PATHS, Settings
from rclib.lab.launch import notebooks
from rclib.lab.report.markup import TEMPLATES, Prose
from rclib.lab.runs.run import SHIPPED

TITLE = re.compile(r"\s*# +(?:\d+\. +)?(.+)\n?")  # the page numbers the chapters itself
LEFT_OUT = "*Passages and questions are left out of this copy.*"


class Chapter:
    """One notebook, less the cells that have a `hidden` tag. Its `body` is empty if it has not been run."""

    def __init__(self, file: Path, is_executed: bool, show_text: bool, hidden: set[str]) -> None:
        notebook = notebooks.read(file)
        about, papermill = (
            notebook.metadata.get("rclib", {}),
            notebook.metadata.get("papermill", {}),
        )
        self.cells = [
            cell for cell in notebook.cells if hidden.isdisjoint(cell.metadata.get("tags", ()))
        ]
        self.number, self.title, self.about = file.name[:2], file.stem[3:], about
        if (
            self.cells
            and self.cells[0].cell_type == "markdown"
            and (title := TITLE.match(self.cells[0].source))
        ):
            self.title, self.cells[0].source = title[1].strip(), title.string[title.end() :]

        parameters = papermill.get("parameters", {}) if is_executed else {}
        parameters |= parameters.pop(FOR_SYSTEMS, {})
        self.dataset = Path(parameters.get("dataset", "")).name
        self.paths = [Path(value).expanduser() for value in parameters.values() if _is_path(value)]
        self.changes = by_base_name(
            {k: v for k, v in parameters.items() if k not in ("dataset", "article", "question")}
        )
        for cell in self.cells:
            if not show_text and "text" in cell.metadata.get("tags", ()):
                cell.update(
                    source=LEFT_OUT if cell.cell_type == "code" else "",
                    cell_type="markdown",
                    outputs=[],
                )
        self.data, self.finished = about.get("data"), papermill.get("end_time") or ""

        self.warnings = []
        given = [
            name
            for name, value in self.changes.items()
            if (name, value) != ("language_model", "none")
        ]
        if changed := [name for name in given if name in HYPERPARAMETERS or name not in PARAMETERS]:
            self.warnings.append(
                f"This chapter was run with other hyperparameters than the data set's recipe: {', '.join(changed)}."
            )
        if is_executed and papermill.get("exception"):
            self.warnings.append("This notebook stopped at an error, so the chapter is incomplete.")
        if not (show_text or about.get("tags_text")):
            self.cells = []
            self.warnings.append(
                "This chapter is left out, as its notebook does not tag the cells that show text."
            )
        self.prose, self.body = Prose(f"chapter-{self.number}"), ""
        if is_executed:
            template = TEMPLATES.get_template("chapter.html")
            self.body = template.render(cells=self.cells, prose=self.prose, show_text=show_text)


def read_chapters(settings: Settings, has_news: bool) -> list[Chapter]:
    """A chapter for each of the project's notebooks, whether or not it has been run."""
    executed = {file.name: file for file in settings.folder.glob(f"notebooks/{notebooks.NUMBERED}")}
    if (
        settings.source == "reference"
    ):  # the chapters that cannot be run without the text are shipped
        shipped = SHIPPED.glob(f"notebooks/{notebooks.NUMBERED}")
        executed = {
            file.name: file for file in shipped if notebooks.metadata(file).get("needs_text")
        } | executed
    files = {file.name: file for file in notebooks.chapters()} | executed
    hidden = {"lab-only", "injected-parameters"}  # the page lists the parameters itself
    if not has_news:
        hidden.add("news")
    if settings.source == "reference":  # which has none to show
        hidden.add("text")
    chapters = [
        Chapter(file, name in executed, settings.show_text, hidden)
        for name, file in sorted(files.items())
    ]
    known = sorted(
        (chapter for chapter in chapters if chapter.data), key=lambda chapter: chapter.finished
    )
    for chapter in known:
        if names := [
            name for name, value in known[-1].data.items() if chapter.data.get(name, value) != value
        ]:
            chapter.warnings.append(
                f"This chapter was run on other data than the present results: it differs in {', '.join(names)} "
                f"from chapter {int(known[-1].number)}, which was run last."
            )
    return chapters


def by_base_name(value: Any) -> Any:
    """A setting, or a mapping of them, with each path cut to its last part."""
    if isinstance(value, dict):
        return {
            k: Path(v).name if k in PATHS and isinstance(v, str) else by_base_name(v)
            for k, v in value.items()
        }
    return Path(value).name if _is_path(value) else value


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("/", "./", "../", "~/"))
