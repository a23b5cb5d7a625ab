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
NOT_LISTED = ("dataset", "article", "question")  # among the parameters that a chapter was run with


class Chapter:
    """One notebook, less the cells that have a `hidden` tag. If it is not run, it has no `body`."""

    def __init__(self, file: Path, is_executed: bool, show_text: bool, hidden: set[str]) -> None:
        notebook = notebooks.read(file)
        about = notebook.metadata.get("rclib", {})
        execution = notebook.metadata.get("papermill", {}) if is_executed else {}
        self.number = file.name[:2]
        self.trains = about.get("trains", False)
        self.data = about.get("data")
        self.finished = execution.get("end_time") or ""

        self.cells = [cell for cell in notebook.cells if hidden.isdisjoint(tags_of(cell))]
        self.title = self._take_title() or file.stem[3:]
        if not show_text:
            self._leave_out_text()

        parameters = dict(execution.get("parameters", {}))
        parameters |= parameters.pop(FOR_SYSTEMS, {})
        self.dataset = Path(parameters.get("dataset", "")).name
        self.paths = [Path(value).expanduser() for value in parameters.values() if _is_path(value)]
        listed = {name: value for name, value in parameters.items() if name not in NOT_LISTED}
        self.changes = by_base_name(listed)

        self.warnings = []
        if changed := self._changed_hyperparameters():
            self.warnings.append(
                "This chapter was run with other hyperparameters than the data set's recipe: "
                f"{', '.join(changed)}."
            )
        if execution.get("exception"):
            self.warnings.append("This notebook stopped at an error, so the chapter is incomplete.")
        if not show_text and not about.get("tags_text"):
            self.cells = []
            self.warnings.append(
                "This chapter is left out, as its notebook does not tag the cells that show text."
            )

        self.prose = Prose(f"chapter-{self.number}")
        self.body = ""
        if is_executed:
            template = TEMPLATES.get_template("chapter.html")
            self.body = template.render(cells=self.cells, prose=self.prose, show_text=show_text)

    def _take_title(self) -> str:
        """Cut the heading off the first cell, if it has one."""
        if not self.cells or self.cells[0].cell_type != "markdown":
            return ""
        heading = TITLE.match(self.cells[0].source)
        if heading is None:
            return ""
        self.cells[0].source = self.cells[0].source[heading.end() :]
        return heading[1].strip()

    def _leave_out_text(self) -> None:
        for cell in self.cells:
            if "text" in tags_of(cell):
                source = LEFT_OUT if cell.cell_type == "code" else ""
                cell.update(source=source, cell_type="markdown", outputs=[])

    def _changed_hyperparameters(self) -> list[str]:
        """Doing without a language model changes no other system, so it does not count."""
        changed = []
        for name, value in self.changes.items():
            is_hyperparameter = name in HYPERPARAMETERS or name not in PARAMETERS
            if is_hyperparameter and (name, value) != ("language_model", "none"):
                changed.append(name)
        return changed


def read_chapters(settings: Settings, has_news: bool) -> list[Chapter]:
    """A chapter for each of the project's notebooks, whether or not it has been run."""
    pattern = f"notebooks/{notebooks.NUMBERED}"
    executed = {file.name: file for file in settings.folder.glob(pattern)}
    hidden = {"lab-only", "injected-parameters"}  # the page lists the parameters itself
    if not has_news:
        hidden.add("news")
    if settings.source == "reference":  # it has no text, so the chapters that need it are shipped
        hidden.add("text")
        for file in SHIPPED.glob(pattern):
            if notebooks.metadata(file).get("needs_text"):
                executed.setdefault(file.name, file)

    files = {file.name: file for file in notebooks.chapters()} | executed
    chapters = [
        Chapter(file, name in executed, settings.show_text, hidden)
        for name, file in sorted(files.items())
    ]
    _warn_of_other_data([chapter for chapter in chapters if chapter.data])
    return chapters


def _warn_of_other_data(chapters: list[Chapter]) -> None:
    if not chapters:
        return
    last = max(reversed(chapters), key=lambda chapter: chapter.finished)
    for chapter in chapters:
        names = [
            name for name, value in last.data.items() if chapter.data.get(name, value) != value
        ]
        if names:
            chapter.warnings.append(
                "This chapter was run on other data than the present results: it differs in "
                f"{', '.join(names)} from chapter {int(last.number)}, which was run last."
            )


def tags_of(cell: Any) -> list[str]:
    return cell.metadata.get("tags", [])


def by_base_name(value: Any, name: str = "") -> Any:
    """A setting, or a mapping of them, with each path cut to its last part."""
    if isinstance(value, dict):
        return {key: by_base_name(item, key) for key, item in value.items()}
    if _is_path(value) or (name in PATHS and isinstance(value, str)):
        return Path(value).name
    return value


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and value.startswith(("/", "./", "../", "~/"))
