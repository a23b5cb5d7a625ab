"""A folder to publish: the report, its tables and figures as files, and the settings behind them."""

import shutil
import sys
from base64 import b64decode
from collections.abc import Iterator, Sequence
from pathlib import Path

from rclib.config.settings import Settings
from rclib.lab.analysis.recipes import run_line
from rclib.lab.report.chapters import Chapter, by_base_name
from rclib.lab.report.results import Results
from rclib.util.errors import RclibError
from rclib.util.storage import atomic, json_text, locked

# The tables that are known to quote nothing
FIGURES_ONLY = """results table_1 train_and_eval classifier table_2 table_3 reader_ablations training_size
    claims_results claims_ablations claims_analysis rule_categories probes probe_categories
    beyond costs beyond_categories unsolved real_names model_categories
    beyond_unanswerable ceiling recipes longer_ablations doubling_gains""".split()  # noqa: SIM905
RECORDED = "settings arguments inputs members train_questions seconds commit versions hardware path".split()  # noqa: SIM905


def write_bundle(
    out: Path, page: str, results: Results, chapters: Sequence[Chapter], settings: Settings
) -> Path:
    """Fill a new or empty folder, whole or not at all."""
    source, out = settings.folder, out.expanduser().resolve()
    tables = [*source.glob("results.csv"), *source.glob("tables/*.csv")]
    with locked(source / "results.csv"):
        if out == Path.cwd() or (out.exists() and any(out.iterdir())):
            raise RclibError(
                f"{out} is in use. Name a new or empty folder, other than the current one."
            )
        with atomic(out) as scratch:
            for name in ("tables", "figures"):
                (scratch / name).mkdir(parents=True)
            (scratch / "report.html").write_text(page, encoding="utf-8")
            for table in tables:
                if settings.show_text or table.stem in FIGURES_ONLY:
                    shutil.copy(table, scratch / "tables")
                else:
                    print(
                        f"Left out tables/{table.name}, which may quote the data.", file=sys.stderr
                    )
            commands = []
            for chapter in (chapter for chapter in chapters if chapter.body):
                commands.append(run_line(chapter.dataset, chapter.number, chapter.changes))
                for name, content in _figures(chapter):
                    (scratch / "figures" / name).write_bytes(b64decode(content))
            runs = {
                row.ids[0]: {k: row.record[k] for k in RECORDED if k in row.record}
                for row in results.rows
            }
            about = {
                "data": results.about.get("description"),
                "commands": commands,
                "runs": by_base_name(runs),
            }
            (scratch / "settings.json").write_text(json_text(about), encoding="utf-8")
    return out / "report.html"


def _figures(chapter: Chapter) -> Iterator[tuple[str, str]]:
    """Each figure's file name and base64 content: as PNG and, if `plots.figure` drew it, as PDF."""
    outputs = (output for cell in chapter.cells for output in cell.get("outputs", ()))
    for number, output in enumerate(
        (each for each in outputs if "image/png" in each.get("data", ())), 1
    ):
        yield f"{chapter.number}-{number}.png", output.data["image/png"]
        if pdf := output.metadata.get("rclib", {}).get("pdf"):
            yield f"{chapter.number}-{number}.pdf", pdf
