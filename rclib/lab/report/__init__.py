"""The report: one self-contained page, made from what has been run.

It needs neither the data nor torch.
"""

import re
import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from pathlib import Path

from rclib.config.settings import Settings
from rclib.lab.analysis.recipes import short_path
from rclib.lab.report import findings, opening
from rclib.lab.report.bundle import write_bundle
from rclib.lab.report.chapters import read_chapters
from rclib.lab.report.markup import TEMPLATES
from rclib.lab.report.results import Results
from rclib.lab.report.verdicts import Verdicts
from rclib.lab.runs.provenance import provenance
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import write_text


def write_report(settings: Settings, out: Path | None = None) -> Path:
    """Write `report.html` in the data set's folder or, with its tables and figures, in `out`."""
    results = Results(settings)
    chapters = read_chapters(settings, results.has_news)
    if not results.rows and not any(chapter.body for chapter in chapters):
        raise RclibError(
            f"Nothing has been run on '{settings.name}': {settings.folder} holds no results. "
            f"Start with `rclib run {shlex.quote(settings.dataset)}`."
        )
    is_transfer = bool(settings.trained_on) or any(
        "trained_on" in chapter.changes for chapter in chapters
    )
    only_scores = is_transfer or not results.has_train_split
    verdicts = Verdicts(results, only_scores)
    page = TEMPLATES.get_template("page.html").render(
        results=results,
        only_scores=only_scores,
        title=opening.title(results),
        abstract=opening.abstract(results, verdicts, only_scores),
        overview=opening.overview(results),
        example=opening.example(),
        verdicts=verdicts,
        findings=findings.findings(results),
        chapters=chapters,
        command=shlex.join(["rclib", "run", Path(settings.dataset).name]),
        present=provenance(),
        written=f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC",
    )
    paths = [machine.outputs_dir(), machine.data_dir(), machine.project_root(), Path.home()]
    for chapter in chapters:
        paths += chapter.paths
    page = _with_base_names(page, paths)
    if out:
        return write_bundle(out, page, results, chapters, settings)
    write_text(settings.folder / "report.html", page)
    return settings.folder / "report.html"


def _with_base_names(page: str, paths: Iterable[Path]) -> str:
    """A report gets passed around, so it does not say where things are on this machine."""
    names = {}
    for path in paths:
        if not path.name:
            continue
        name = "~" if path == Path.home() else path.name
        names[str(path)] = name
        relative = short_path(str(path))
        if relative.startswith("../"):
            names[relative] = name
    longest_first = "|".join(map(re.escape, sorted(names, key=len, reverse=True)))
    whole_path = rf"(?<![\w/+<.])(?:{longest_first})(?![\w-])"
    return re.sub(whole_path, lambda found: names[found[0]], page)
