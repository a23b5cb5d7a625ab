"""Executed notebooks as the report's chapters."""

import html
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from nbconvert.filters import strip_ansi

from rclib.errors import RclibError
from rclib.lab.launch import notebooks
from rclib.lab.report import markup
from rclib.settings import PATHS, Settings, load_settings

TITLE = re.compile(r"\s*# +(?:\d+\. +)?(.+)\n?")  # the page numbers the chapters itself
LEFT_OUT = "*Passages and questions are left out of this copy.*"
UNTAGGED = "This chapter is left out, as its notebook does not say which of its cells show passages or questions."
WIDGET = "application/vnd.jupyter.widget-view+json"


@dataclass
class Chapter:
    number: str
    title: str
    trains: bool = False  # whether it needs training questions
    body: str = ""  # HTML; empty if the notebook has not been run
    sections: list[tuple[str, str]] = field(default_factory=list)
    changes: dict[str, Any] = field(default_factory=dict)
    paths: list[Path] = field(default_factory=list)
    data: dict[str, Any] = field(default_factory=dict)
    finished: str = ""
    warnings: list[str] = field(default_factory=list)
    pdfs: dict[str, bytes] = field(default_factory=dict)  # by the PNG in the body, as it is encoded there


def read_chapters(settings: Settings, has_news: bool = True) -> list[Chapter]:
    """A chapter for each of the project's notebooks, whether or not it has been run."""
    executed = {file.name: file for file in notebooks.executed_folder(settings).glob(notebooks.NUMBERED)}
    files = {file.name: file for file in notebooks.chapters()} | executed
    hidden = {"lab-only"} if has_news else {"lab-only", "news"}  # tags of cells
    chapters = [_chapter(file, name in executed, settings.show_text, hidden) for name, file in sorted(files.items())]
    known = [chapter for chapter in chapters if chapter.data]
    newest = max(known, key=lambda chapter: chapter.finished, default=None)
    for chapter in known:
        if newest and (names := [name for name, value in newest.data.items() if chapter.data.get(name) != value]):
            chapter.warnings.append(
                f"This chapter was run on other data than the present results: it differs in {', '.join(names)} "
                f"from chapter {int(newest.number)}, which was run last."
            )
    return chapters


def _chapter(file: Path, executed: bool, show_text: bool, hidden: set[str]) -> Chapter:
    notebook = notebooks.read(file)
    cells = [cell for cell in notebook.cells if hidden.isdisjoint(cell.metadata.get("tags", ()))]
    chapter = Chapter(file.name[:2], file.stem[3:].replace("_", " ").capitalize())
    chapter.trains = bool(notebook.metadata.get("rclib", {}).get("trains"))
    if cells and cells[0].cell_type == "markdown" and (title := TITLE.match(cells[0].source)):
        chapter.title, cells[0].source = title[1].strip(), cells[0].source[title.end() :]
    if not executed:
        return chapter
    papermill, own = notebook.metadata.get("papermill", {}), notebook.metadata.get("rclib", {})
    parameters = dict(papermill.get("parameters", {}))
    chapter.paths = [Path(value).expanduser() for value in parameters.values() if _is_path(value)]
    shown = by_base_name({name: value for name, value in parameters.items() if show_text or name != "question"})
    chapter.changes = {name: value for name, value in shown.items() if name != "dataset"}
    chapter.data = own.get("data") or _data_of(parameters)
    chapter.finished = own.get("finished") or papermill.get("end_time") or ""
    if papermill.get("exception"):
        chapter.warnings.append("This notebook stopped at an error, so the chapter is incomplete.")
    for cell in cells:
        if "injected-parameters" in cell.metadata.get("tags", ()):
            cell.source = "\n".join(["# Parameters", *(f"{name} = {value!r}" for name, value in shown.items())])
    if not show_text:
        cells = _without_text(cells) if own.get("tags_text") else []
        if not cells:
            chapter.warnings.append(UNTAGGED)
    prose = markup.Prose(f"chapter-{chapter.number}")
    chapter.body, chapter.sections = "\n".join(_blocks(cells, prose, chapter)) + "\n", prose.sections
    return chapter


def _without_text(cells: list[Any]) -> list[Any]:
    """The cells, with a note in place of each that is tagged `text`, and without errors, which may quote the data."""
    for cell in cells:
        if "text" in cell.metadata.get("tags", ()):
            cell.update(cell_type="markdown", source=LEFT_OUT)
        elif cell.cell_type == "code":
            cell.outputs = [output for output in cell.outputs if output.output_type != "error"]
    return cells


def by_base_name(value: Any) -> Any:
    """A setting, or a mapping of them, with each path cut to its last part."""
    if isinstance(value, dict):
        return {k: Path(v).name if k in PATHS and isinstance(v, str) else by_base_name(v) for k, v in value.items()}
    return Path(value).name if _is_path(value) else value


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and (Path(value).is_absolute() or value.startswith(("./", "../", "~/")))


def _data_of(parameters: dict[str, Any]) -> dict[str, Any]:
    """For a notebook that stock papermill ran, and that so carries its parameters only."""
    try:
        return notebooks.data_settings(load_settings(**parameters)) if parameters else {}
    except RclibError:
        return {}


def _blocks(cells: list[Any], prose: markup.Prose, chapter: Chapter) -> Iterator[str]:
    """The cells as HTML. Code with nothing to show between its cells shares one fold."""
    sources: list[str] = []

    def fold() -> str:
        folded = f'<details class="code"><summary>Code</summary>{"".join(map(markup.code, sources))}</details>'
        return folded if sources else ""

    for cell in cells:
        shown = ""
        if cell.cell_type == "markdown":
            shown = prose.html(cell.source, cell.get("attachments"))
        elif cell.cell_type == "code" and cell.source.strip():
            sources.append(cell.source)
            shown = "".join(_output(output, prose, chapter) for output in cell.outputs)
        if shown.strip():
            yield fold() + shown
            sources.clear()
    yield fold()


def _output(output: Any, prose: markup.Prose, chapter: Chapter) -> str:
    if output.output_type == "stream":
        return _text(output.text) if output.name == "stdout" else ""
    if output.output_type == "error":
        return _text(f"{output.ename}: {output.evalue}")
    data = output.data
    if WIDGET in data:
        return ""
    if "text/html" in data:
        return f'<div class="output">{markup.stackable(data["text/html"])}</div>'
    if "text/markdown" in data:
        return prose.html(data["text/markdown"])
    for kind in ("image/svg+xml", "image/png", "image/jpeg"):
        if kind in data:
            image = data[kind].encode() if "svg" in kind else b64decode(data[kind])
            encoded = b64encode(markup.smaller(image) if "png" in kind else image).decode()
            width = output.metadata.get(kind, {}).get("width")
            size = f' width="{int(width)}"' if width else ""
            about = output.metadata.get("rclib", {})  # from `plots.figure`
            if "pdf" in about:
                chapter.pdfs[encoded] = b64decode(about["pdf"])
            alt = about.get("alt") or f"A figure of the chapter {chapter.title}"
            return f'<figure><img alt="{html.escape(alt)}"{size} src="data:{kind};base64,{encoded}"></figure>'
    if "text/latex" in data:
        return prose.html(data["text/latex"])
    return _text(data.get("text/plain", ""))


def _text(text: str) -> str:
    """Text as a terminal would leave it: of a line that was redrawn, only its last state."""
    lines = (line.rstrip("\r").rpartition("\r")[2] for line in strip_ansi(text).split("\n"))
    left = "\n".join(lines).rstrip()
    return f'<pre class="output">{html.escape(left)}</pre>' if left else ""
