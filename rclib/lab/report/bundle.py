"""A folder to publish: the report, its tables and figures, and the settings behind them."""

import shutil
import sys
from base64 import b64decode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rclib.config.settings import Settings
from rclib.lab.analysis.recipes import run_line
from rclib.lab.report.chapters import Chapter, by_base_name
from rclib.lab.report.results import Results
from rclib.util.errors import RclibError
from rclib.util.storage import atomic, json_text, locked

# The tables that are known to quote nothing
FIGURES_ONLY = {
    *("results", "table_1", "train_and_eval", "classifier", "table_2", "table_3"),
    *("reader_ablations", "longer_ablations", "doubling_gains", "recipes", "training_size"),
    *("claims_results", "claims_ablations", "claims_analysis"),
    *("rule_categories", "model_categories", "probes", "probe_categories"),
    *("beyond", "beyond_categories", "beyond_unanswerable", "costs", "ceiling", "unsolved"),
    *("real_names", "head_to_head", "wins_and_losses"),
    *("table_3_grid", "walk_to_attentive", "walk_to_our_recipe"),
}
# The fields of a run's record that are published
RECORDED = {
    *("settings", "arguments", "inputs", "train_questions", "seconds"),
    *("commit", "versions", "hardware", "path"),
}


def write_bundle(
    out: Path, page: str, results: Results, chapters: Sequence[Chapter], settings: Settings
) -> Path:
    """Fill a new or empty folder, whole or not at all."""
    out = out.expanduser().resolve()
    executed = [chapter for chapter in chapters if chapter.body]
    with locked(settings.folder / "results.csv"):
        if out == Path.cwd() or (out.exists() and any(out.iterdir())):
            raise RclibError(
                f"{out} is in use. Name a new or empty folder, other than the current one."
            )
        with atomic(out) as scratch:
            (scratch / "tables").mkdir(parents=True)
            (scratch / "figures").mkdir()
            (scratch / "report.html").write_text(page, encoding="utf-8")
            _copy_tables(settings, scratch / "tables")
            for chapter in executed:
                _write_figures(chapter, scratch / "figures")
            about = json_text(_settings_behind(results, executed))
            (scratch / "settings.json").write_text(about, encoding="utf-8")
    return out / "report.html"


def _copy_tables(settings: Settings, folder: Path) -> None:
    for table in [*settings.folder.glob("results.csv"), *settings.folder.glob("tables/*.csv")]:
        if settings.show_text or table.stem in FIGURES_ONLY:
            shutil.copy(table, folder)
        else:
            print(f"Left out tables/{table.name}, which may quote the data.", file=sys.stderr)


def _write_figures(chapter: Chapter, folder: Path) -> None:
    """Each as PNG and, if `plots.figure` drew it, as PDF."""
    outputs = [output for cell in chapter.cells for output in cell.get("outputs", ())]
    figures = [output for output in outputs if "image/png" in output.get("data", ())]
    for number, figure in enumerate(figures, 1):
        name = f"{chapter.number}-{number}"
        (folder / f"{name}.png").write_bytes(b64decode(figure.data["image/png"]))
        if pdf := figure.metadata.get("rclib", {}).get("pdf"):
            (folder / f"{name}.pdf").write_bytes(b64decode(pdf))


def _settings_behind(results: Results, chapters: Sequence[Chapter]) -> dict[str, Any]:
    runs = {record.id: record.model_dump(include=RECORDED) for record in results.records}
    return {
        "data": results.description,
        "commands": [run_line(each.dataset, each.number, each.changes) for each in chapters],
        "runs": by_base_name(runs),
    }
