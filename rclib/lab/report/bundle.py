"""A folder to publish: the report, its tables and figures as files, and the settings behind them."""

import re
import sys
from base64 import b64decode
from collections.abc import Iterator, Sequence
from pathlib import Path

from rclib import machine
from rclib.errors import RclibError
from rclib.lab.analysis.recipes import run_line
from rclib.lab.report.chapters import Chapter, by_base_name
from rclib.lab.report.results import Results
from rclib.settings import Settings
from rclib.storage import atomic, json_text, locked

# The tables that are known to quote nothing
FIGURES_ONLY = """results table_1 train_and_eval classifier table_2 table_3 reader_ablations training_size
    claims rule_categories probes beyond costs beyond_categories unsolved real_names model_categories
    unanswerable beyond_unanswerable ceiling recipes""".split()  # noqa: SIM905
RECORDED = ("settings", "inputs", "members", "train_questions", "seconds", "commit", "versions", "hardware", "path")
FIGURE = re.compile(r'src="data:image/png;base64,([^"]+)"')


def write_bundle(out: Path, page: str, results: Results, chapters: Sequence[Chapter], settings: Settings) -> Path:
    """Fill a new or empty folder, whole or not at all."""
    source, out = machine.outputs_dir() / settings.name, out.expanduser().resolve()
    tables = [*source.glob("results.csv"), *source.glob("tables/*.csv")]
    with locked(source / "results.csv"):
        if out.exists() and (not out.is_dir() or any(out.iterdir())):
            raise RclibError(f"{out} is in use. Name a new or empty folder.")
        if out == Path.cwd():  # which the rename would take from under the shell
            raise RclibError("The folder cannot be the current one. Name a new folder inside it.")
        with atomic(out) as scratch:
            for name in ("tables", "figures"):
                (scratch / name).mkdir(parents=True)
            (scratch / "report.html").write_text(page, encoding="utf-8")
            for table in tables:
                if settings.show_text or table.stem in FIGURES_ONLY:
                    (scratch / "tables" / table.name).write_bytes(table.read_bytes())
                else:
                    print(f"Left out tables/{table.name}, which may quote the data.", file=sys.stderr)
            for name, image in _figures(chapters):
                (scratch / "figures" / name).write_bytes(image)
            runs = {
                row.run: {k: by_base_name(row.record[k]) for k in RECORDED if k in row.record} for row in results.rows
            }
            dataset = Path(settings.dataset).name
            made_by = [run_line(dataset, chapter.number, chapter.changes) for chapter in chapters if chapter.body]
            about = {"data": results.description, "commands": made_by, "runs": runs}
            (scratch / "settings.json").write_text(json_text(about), encoding="utf-8")
    return out / "report.html"


def _figures(chapters: Sequence[Chapter]) -> Iterator[tuple[str, bytes]]:
    for chapter in chapters:
        for number, encoded in enumerate(FIGURE.findall(chapter.body), 1):
            yield f"{chapter.number}-{number}.png", b64decode(encoded)
            if encoded in chapter.pdfs:
                yield f"{chapter.number}-{number}.pdf", chapter.pdfs[encoded]
