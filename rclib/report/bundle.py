"""A folder to publish: the report, its tables and figures as files, and the settings behind them."""

import re
import shlex
import sys
from base64 import b64decode
from collections.abc import Iterator, Sequence
from pathlib import Path

from rclib import machine
from rclib.errors import RclibError
from rclib.report.chapters import Chapter, by_base_name
from rclib.report.results import Results
from rclib.settings import Settings
from rclib.storage import atomic, locked, write_json

# The tables that are known to quote nothing
FIGURES_ONLY = """results table_1 train_and_eval classifier table_2 table_3 reader_ablations training_size
    claims rule_categories probes beyond costs beyond_categories unsolved real_names""".split()  # noqa: SIM905
RECORDED = ("settings", "inputs", "members", "train_questions", "seconds", "commit", "versions", "hardware")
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
            made_by = [_command(settings, chapter) for chapter in chapters if chapter.body]
            write_json(scratch / "settings.json", {"data": results.description, "commands": made_by, "runs": runs})
    return out / "report.html"


def _figures(chapters: Sequence[Chapter]) -> Iterator[tuple[str, bytes]]:
    for chapter in chapters:
        for number, encoded in enumerate(FIGURE.findall(chapter.body), 1):
            yield f"{chapter.number}-{number}.png", b64decode(encoded)


def _command(settings: Settings, chapter: Chapter) -> str:
    values = {name: ",".join(value) if isinstance(value, list) else value for name, value in chapter.changes.items()}
    changes = [word for name, value in values.items() for word in ("-p", name, str(value))]
    return shlex.join(["rclib", "run", Path(settings.dataset).name, chapter.number, *changes])
