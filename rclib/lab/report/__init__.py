"""The report: one self-contained page, made from what has been run. It needs neither the data nor torch."""

import os
import re
import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from rclib import machine
from rclib.errors import RclibError
from rclib.lab.analysis.recipes import short_path
from rclib.lab.report.bundle import write_bundle
from rclib.lab.report.chapters import read_chapters
from rclib.lab.report.results import read_results
from rclib.lab.runs.provenance import provenance
from rclib.settings import Settings
from rclib.storage import write_text

REAL_REPORT = "outputs/reference/cnn_full/report.html"


def write_report(settings: Settings, out: Path | None = None) -> Path:
    """Write `report.html` in the data set's folder of outputs or, with its tables and figures, in the folder `out`."""
    folder = machine.outputs_dir() / settings.name
    results = read_results(folder)
    chapters = read_chapters(settings, results.has_news)
    command = shlex.join(["rclib", "run", Path(settings.dataset).name])
    if not results.rows and not any(chapter.body for chapter in chapters):
        raise RclibError(
            f"Nothing has been run on '{settings.name}': {folder} holds no results. "
            f"Start with `rclib run {shlex.quote(settings.dataset)}`."
        )
    is_lent = settings.trained_on or any(chapter.changes.get("trained_on") for chapter in chapters)
    templates = Environment(
        loader=FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    page = templates.get_template("page.html").render(
        name=settings.name,
        results=results,
        chapters=chapters,
        command=command,
        only_scores=is_lent or "no train split" in (results.description or ""),
        real_report=REAL_REPORT,
        real_link=_link_to_real_report(out or folder),
        present=provenance(),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )
    places = [machine.outputs_dir(), machine.data_dir(), machine.project_root(), Path.home()]
    page = _with_base_names(page, [*places, *(path for chapter in chapters for path in chapter.paths)])
    if out:
        return write_bundle(out, page, results, chapters, settings)
    write_text(folder / "report.html", page)
    return folder / "report.html"


def _link_to_real_report(folder: Path) -> str | None:
    """From a page in the same checkout. From anywhere else, a link would say where things are."""
    real, folder = machine.shipped().resolve() / REAL_REPORT, folder.expanduser().resolve()
    is_near = real.exists() and folder.is_relative_to(machine.shipped().resolve())
    return Path(os.path.relpath(real, folder)).as_posix() if is_near else None


def _with_base_names(page: str, paths: Iterable[Path]) -> str:
    """A report gets passed around, so it does not say where things are on this machine."""
    names = {str(path): "~" if path == Path.home() else path.name for path in paths if path.name}
    names |= {near: name for path, name in names.items() if (near := short_path(path)).startswith("../")}
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    return re.sub(rf"(?<![\w/+<.])(?:{longest_first})(?![\w-])", lambda found: names[found[0]], page)
