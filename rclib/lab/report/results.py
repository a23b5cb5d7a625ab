"""What the report says before its chapters: the verdicts and the headline table, read from the saved tables."""

from itertools import groupby
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd

from rclib.config.settings import Settings
from rclib.ingest.datasets import TITLES
from rclib.ingest.formats.spreadsheets import as_typed
from rclib.lab.analysis import intervals, published
from rclib.lab.analysis.mistakes.categories import is_papers_task
from rclib.lab.analysis.rows import PAPERS_READER
from rclib.lab.analysis.tables import is_rising, training_notes
from rclib.lab.analysis.verdicts import TABLES, UNTESTABLE
from rclib.lab.report.verdicts import Line, conclusions
from rclib.lab.runs.combinations import blend, ensemble
from rclib.lab.runs.record import Record
from rclib.lab.runs.result import Result
from rclib.lab.runs.store import RunStore
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS
from rclib.util.storage import opened, read_json

# Training aids that the paper did not use, each with the systems on which it has no effect
AIDS = {"copy_init": ("deep_lstm", "window_memnet_selfsup"), "attention_loss": ("uniform_reader",)}


class ResultRow:
    """A row of the headline table: one run, or the mean of several seeds. `runs` is empty if the run is gone."""

    def __init__(
        self, title: str, system: str, ids: list[str], runs: list[Result], corpus: str | None
    ) -> None:
        run = runs[0] if runs else None
        self.title, self.ids = title, ids
        self.record = run.record.model_dump(exclude_defaults=True) if run else {}
        self.label, self.warning = (run.group_title, run.warning) if run else (title, "")
        self.system, self.settings = (
            self.record.get("system", system),
            self.record.get("settings", {}),
        )
        self.has_papers_recipe = title.startswith(PAPERS_READER)
        self.relabels = self.settings.get("relabel", True)
        self.published = [
            corpus and published.accuracy(self.system, corpus, s, self.relabels)
            for s in ("dev", "test")
        ]
        self.made_by = [
            self.record.get(key, "not recorded") for key in ("commit", "versions", "hardware")
        ]
        self.scores: dict[str, Line] = {}  # by column

        parts = [part.record for part in run.members or [run]] if run else []
        self.aids = [
            aid
            for aid in AIDS
            if any(p.settings.get(aid) and p.system not in AIDS[aid] for p in parts)
        ]
        self.training = list(dict.fromkeys(note for part in parts for note in training_notes(part)))
        self.is_stopped = any(map(_is_stopped, parts))
        self.is_rising = any(is_rising(each.record.history) for each in runs)

    def add(self, column: str, line: Line, accuracy: float) -> None:
        self.scores[column] = line | intervals.wilson(accuracy, int(line["n"]))._asdict()


class Results:
    """The rows of the saved Table 2 that still hold, and then the runs in `results.csv` that it lacks."""

    def __init__(self, settings: Settings) -> None:
        folder, self.about = settings.folder, dict[str, Any]()
        if (file := folder / "data.json").exists():
            with opened(file):
                self.about = {**read_json(file)}
        family = self.about.get("family")
        self.is_news = is_papers_task(family, self.about.get("origin"))
        self.corpus = (
            published.reference(family) if self.is_news or family in published.CBT else None
        )
        self.corpus_title = TITLES.get(self.corpus or "")
        judged = {
            number: _read(folder / "tables" / f"{name}.csv", "verdict")
            for number, name in TABLES.items()
        }
        self.unjudged = [number for number, lines in judged.items() if not lines]  # chapters
        self.claim_lines = [line for lines in judged.values() for line in lines]
        self.conclusions = conclusions(self.claim_lines)
        self.lines = _read(folder / "results.csv", "run")
        self.has_news = self.is_news or any("real CNN" in line["data"] for line in self.lines)
        self.store = RunStore(settings)

        # A column for each set of questions, described by the line that covers most of them
        self.columns: dict[str, Line] = {}
        for line in self.lines:
            column = line["column"] = f"{line['split']} {line['data']}"
            self.columns[column] = max(
                self.columns.get(column, line), line, key=lambda each: int(each["n"])
            )
        table = _read(folder / "tables" / "table_2.csv", "run_names")
        saved = (
            self._saved_row(list(lines)) for _, lines in groupby(table, lambda line: line["system"])
        )
        self.rows = list(filter(None, saved))
        for line in self.lines:
            self._add(line)

    @property
    def why_no_verdicts(self) -> str:
        """The reason, if every claim cannot be tested here for the same one."""
        reasons = {line["reason"] for line in self.claim_lines}
        words = {line["verdict"] for line in self.claim_lines}
        return reasons.pop() if words == {UNTESTABLE} and len(reasons) == 1 else ""

    def open(self, id: str, name: str) -> Result | None:
        """A run or, for ids that are joined by +, the ensemble or the blend of that name."""
        members = [run for run in map(self.store.open, id.split("+")) if run]
        if len(members) <= id.count("+"):
            return None
        if len(members) == 1:
            return members[0]
        if name.endswith(ENSEMBLE):
            return ensemble(members)
        return blend(members, _no_questions, name if name in SYSTEMS else "")

    def _saved_row(self, lines: list[Line]) -> ResultRow | None:
        """A row of Table 2, unless one of its runs is gone, or it is of other data than `results.csv` is."""
        ids = lines[0]["run_names"].split()
        data_hashes = {
            run.record.corpus
            for line in self.lines
            if (run := self.open(line["run"], line["system"]))
        }
        runs = [
            run
            for id in ids
            if (run := self.open(id, lines[0].get("name", ""))) and run.record.corpus in data_hashes
        ]
        if len(runs) < len(ids):
            return None
        row = ResultRow(lines[0]["system"], "", ids, runs, self.corpus)
        for line in lines:
            same = [
                new
                for new in self.lines
                if new["split"] == line["split"] and new["data"].startswith(line["data"])
            ]
            if not same or any(new["run"] in ids and new["n"] != line["n"] for new in same):
                return None
            row.add(same[0]["column"], line, float(line["value"]))
        return row

    def _add(self, line: Line) -> None:
        """A line of `results.csv`. One that an earlier version wrote has no label, so its run gives one."""
        id, n, run = line["run"], int(line["n"]), self.open(line["run"], line["system"])
        label = line.get("label") or (run.title if run else line["system"])
        if not (row := next((row for row in self.rows if id in row.ids), None)):
            self.rows.append(
                row := ResultRow(label, line["system"], [id], [run] if run else [], self.corpus)
            )
        if row.ids == [id]:
            row.label, row.warning = label, line.get("warning") or row.warning
            if n:  # from the count of right answers, so that the figure is not rounded twice
                row.add(line["column"], line, 100 * (round(float(line["accuracy"]) * n / 100) / n))


def _no_questions() -> NoReturn:
    raise AssertionError("The report takes a blend's scores from the saved tables.")


def _is_stopped(record: Record) -> bool:
    most = record.settings.get("max_updates")
    return bool(most) and any(point.get("updates", 0) >= most for point in record.history)


def _read(file: Path, column: str) -> list[Line]:
    """The lines of a table, as text, or none if there is no such file. It is damaged if it lacks `column`."""
    if not file.exists():
        return []
    with opened(file, "Delete it, and run the notebooks again."):
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        if column not in table:
            raise ValueError(file)
        return table.map(as_typed).to_dict("records")
