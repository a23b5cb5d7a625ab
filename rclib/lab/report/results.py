"""What has been saved for a data set: its description, its tables, and a row for each system."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from rclib.config.files import load_settings
from rclib.config.settings import Settings
from rclib.ingest.datasets import TITLES
from rclib.ingest.formats.spreadsheets import as_typed
from rclib.lab.analysis import published
from rclib.lab.analysis.intervals import Estimate, wilson
from rclib.lab.analysis.mistakes.categories import is_papers_task
from rclib.lab.analysis.rows import PAPERS_READER
from rclib.lab.analysis.tables import is_rising, training_notes
from rclib.lab.runs.record import Record
from rclib.lab.runs.result import Result
from rclib.lab.runs.run import PRETRAINED, Run
from rclib.lab.runs.store import RunStore
from rclib.lab.systems.table import ENSEMBLE, PAPER, is_ours
from rclib.util.storage import opened, read_json

Line = dict[str, Any]  # of a saved table. Its values are text.

# Training aids that the paper did not use, each with the systems on which it has no effect
AIDS = {
    "copy_init": ("deep_lstm", "window_memnet_selfsup"),
    "attention_loss": ("uniform_reader",),
}
# Relabeling is left out, as the paper has its reader both with and without.
RECIPE = {name: value for name, value in published.RECIPE.items() if name != "relabel"}


class Column(NamedTuple):
    """A set of questions."""

    split: str
    data: str  # its full label
    name: str  # its short one, such as `rebuilt test`
    n: int


class Score(NamedTuple):
    estimate: Estimate
    n: int
    line: Line


@dataclass
class ResultRow:
    """One run, the mean of several seeds, an ensemble or a blend."""

    title: str
    system: str
    ids: list[str]  # one for each seed. That of an ensemble or a blend joins its members' with +.
    records: list[Record]  # of its seeds or its members. There are none if a run is gone.
    warning: str = ""
    notes: str = ""
    is_shipped: bool = False  # it stands in for a run that is missing, and is on other questions
    is_users: bool = False  # it is none of rclib's systems, and did not come with rclib
    scores: dict[Column, Score] = field(default_factory=dict)

    @property
    def is_combination(self) -> bool:
        return "+" in self.ids[0]

    @property
    def settings(self) -> dict[str, Any]:
        return self.records[0].settings if self.records else {}

    @property
    def has_papers_recipe(self) -> bool:
        return self.title.startswith(PAPERS_READER)

    @property
    def is_papers_system(self) -> bool:
        return self.system in ("classifier", "stanford_reader")

    @property
    def is_neural(self) -> bool:
        return any("epochs" in record.settings for record in self.records)

    @property
    def has_our_recipe(self) -> bool:
        """Whether it is one of rclib's networks, and was not trained as its authors trained it."""
        if self.has_papers_recipe or not self.is_neural or not is_ours(self.system):
            return False
        if self.system.removesuffix(ENSEMBLE) != "stanford_reader" or self.additions:
            return True
        return any(self.settings.get(name, value) != value for name, value in RECIPE.items())

    @property
    def is_extension(self) -> bool:
        """Whether it is anything but a system of the paper's tables, trained as it was there."""
        return self.has_our_recipe or self.system.removesuffix(ENSEMBLE) not in PAPER

    @property
    def has_original_ids(self) -> bool:
        return self.system.startswith("stanford_reader") and not self.settings.get("relabel", True)

    @property
    def is_pretrained(self) -> bool:
        return PRETRAINED in self.warning

    @property
    def cautions(self) -> list[str]:
        """What stands beside its score, apart from pretraining, which a table notes once."""
        warning = self.warning.replace(PRETRAINED, "").strip()
        return [text for text in (warning, self.notes) if text]

    @property
    def additions(self) -> list[str]:
        """What its training had that no published recipe for it has."""
        found = []
        for record in self.records:
            found += training_notes(record)
            for aid, unaffected in AIDS.items():
                if record.settings.get(aid) and record.system not in unaffected:
                    found.append(aid)
        return list(dict.fromkeys(found))

    @property
    def budget(self) -> list[str]:
        """In words, how much training it had."""
        if not self.records:
            return [f"its run, {self.ids[0]}, is deleted or damaged"]
        stopped = [record for record in self.records if _is_stopped(record)]
        if self.is_combination:
            words = [f"{len(self.records)} members"]
            if stopped:
                words.append("has a member that max_updates stopped")
            return words

        settings = self.settings
        words = []
        if self.is_neural:
            words.append("one seed" if len(self.ids) == 1 else f"mean of {len(self.ids)} seeds")
            if "hidden_size" in settings:
                words.append(f"{settings['hidden_size']} units")
            if stopped:
                epochs = stopped[0].history[-1]["epoch"]
                most = settings["max_updates"]
                words.append(f"stopped by max_updates = {most:,}, after {epochs:.2g} epochs")
            else:
                words.append(_epochs(self.records))
            if not stopped and any(is_rising(record.history) for record in self.records):
                words.append("still rising")
        if settings.get("train_fraction", 1) < 1:
            percent = 100 * settings["train_fraction"]
            words.append(f"fitted on {percent:g}% of the training passages")
        return words

    def covers(self, column: Column) -> bool:
        """Whether it has a score on all of a column's questions."""
        return not self.is_shipped and column in self.scores and self.scores[column].n == column.n

    def accuracy(self, column: Column) -> float:
        return self.scores[column].estimate.value


class Results:
    """`rows` has those of the saved Table 2 that still hold, and then the rest of `results.csv`."""

    def __init__(self, settings: Settings) -> None:
        self.folder = settings.folder
        self.is_reference = settings.source == "reference"
        self._own_runs = _runs_by_id(settings)

        about = _read_about(self.folder / "data.json")
        self.name = settings.name
        self.label: str = about.get("label") or settings.name
        self.description: str = about.get("description") or f"Data set: {settings.name}."
        self.origin: str | None = about.get("origin")
        self.family: str | None = about.get("family")
        self.has_train_split = "no train split" not in self.description
        self.is_news = is_papers_task(self.family, self.origin)
        self.corpus = ""  # the one whose published scores belong beside ours
        if self.is_news or self.family in published.CBT:
            self.corpus = published.reference(self.family)
        self.corpus_title = TITLES.get(self.corpus, "")

        self._lines = _read_table(self.folder / "results.csv", "run")
        self.has_news = self.is_news or any("real CNN" in line["data"] for line in self._lines)
        self._columns = self._find_columns()
        self.columns = list(self._columns.values())
        self.rows = self._rows_of_table_2()
        for line in self._lines:
            self._add(line)

    def table(self, name: str, *columns: str) -> list[Line]:
        """The lines of a table that a notebook saved. It is damaged if it lacks these columns."""
        return _read_table(self.folder / "tables" / f"{name}.csv", *columns)

    def name_of(self, line: Line) -> str:
        """The short name of the questions that a line is about."""
        if line["split"] != "eval":
            return f"rebuilt {line['split']}" if self.origin == "rebuilt" else line["split"]
        for name in ("real CNN", "real Daily Mail"):
            if name in line["data"]:
                return name
        return "eval"

    def column_of(self, line: Line) -> Column | None:
        """None if the line is about other data than the present results are."""
        for column in self.columns:
            if column.split == line["split"] and column.data.startswith(line["data"]):
                return column
        return None

    @property
    def main_column(self) -> Column | None:
        """The questions on which the summary compares systems."""
        for split in ("test", "eval", "dev"):
            for column in self.columns:
                if column.split == split and column.n:
                    return column
        return None

    def published(self, row: ResultRow, split: str) -> float | None:
        """The score on the official dev or test set, if the row's system is a published one."""
        has_users_code = any(record.code for record in row.records)
        lacks_parses = row.settings.get("parser") == "none"
        if not self.corpus or has_users_code or lacks_parses:
            return None
        return published.accuracy(row.system, self.corpus, split, not row.has_original_ids)

    @property
    def has_shipped_rows(self) -> bool:
        return any(row.is_shipped for row in self.rows)

    @property
    def has_published(self) -> bool:
        return any(self.published(row, "test") for row in self.rows)

    def ranked(self, column: Column) -> list[ResultRow]:
        """The rows that cover a column, from the highest score down."""
        rows = [row for row in self.rows if row.covers(column)]
        return sorted(rows, key=lambda row: -row.accuracy(column))

    def is_highest(self, row: ResultRow, column: Column) -> bool:
        if not row.covers(column):
            return False
        return row.accuracy(column) == self.ranked(column)[0].accuracy(column)

    @property
    def records(self) -> list[Record]:
        """Those of all the runs behind the rows."""
        by_id = {record.id: record for row in self.rows for record in row.records}
        return list(by_id.values())

    @property
    def records_by_maker(self) -> list[list[Record]]:
        """The same, grouped by the commit, versions and hardware that made them."""
        groups: dict[tuple[str, ...], list[Record]] = {}
        for record in self.records:
            groups.setdefault((record.commit, record.versions, record.hardware), []).append(record)
        return list(groups.values())

    @property
    def additions(self) -> list[str]:
        return list(dict.fromkeys(each for row in self.rows for each in row.additions))

    # Making the rows

    def _find_columns(self) -> dict[tuple[str, str], Column]:
        """By split and label. Each has as many questions as the run that answered most."""
        columns: dict[tuple[str, str], Column] = {}
        for line in self._lines:
            key = (line["split"], line["data"])
            if key not in columns or int(line["n"]) > columns[key].n:
                columns[key] = Column(*key, self.name_of(line), int(line["n"]))
        return columns

    @cached_property
    def _shipped_runs(self) -> dict[str, Result]:
        return _runs_by_id(load_settings("reference"))

    def _rows_of_table_2(self) -> list[ResultRow]:
        present_data: set[str] = set()
        for line in self._lines:
            present_data.update(run.record.corpus for run in _parts(line["run"], self._own_runs))

        rows = []
        for _, lines in groupby(self.table("table_2", "run_names"), itemgetter("system")):
            if row := self._saved_row(list(lines), present_data):
                rows.append(row)
        return rows

    def _saved_row(self, lines: list[Line], present_data: set[str]) -> ResultRow | None:
        """A row of Table 2, unless a run is gone, or it is of other data than `results.csv` is."""
        first = lines[0]
        stored = self._shipped_runs if is_shipped(first) else self._own_runs
        row = _new_row(first["system"], first.get("name", ""), first["run_names"].split(), stored)
        row.is_shipped = is_shipped(first)
        row.notes = first.get("notes", "")
        if not row.records:
            return None

        for line in lines:
            if column := self.column_of(line):
                row.scores[column] = _score(float(line["value"]), line)
        if row.is_shipped:
            return row if row.scores else None
        is_of_present_data = all(record.corpus in present_data for record in row.records)
        if not is_of_present_data or len(row.scores) < len(lines) or self._is_rescored(row):
            return None
        return row

    def _is_rescored(self, row: ResultRow) -> bool:
        """Whether `results.csv` has one of the row's runs on another number of questions."""
        for line in self._lines:
            saved = row.scores.get(self._columns[line["split"], line["data"]])
            if saved and line["run"] in row.ids and int(line["n"]) != saved.n:
                return True
        return False

    def _add(self, line: Line) -> None:
        """Take in a line of `results.csv`, which is newer than Table 2."""
        run = self._own_runs.get(line["run"])
        label = line.get("label") or (run.title if run else line["system"])
        new = _new_row(label, line["system"], [line["run"]], self._own_runs)
        own_rows = [row for row in self.rows if not row.is_shipped]
        row = next((row for row in own_rows if new.ids[0] in row.ids), new)
        if row is new:
            self.rows.append(row)

        # A run that differs from the recipe never passes under a title that does not say so.
        if run and len(row.ids) > 1:
            label = run.group_title
        differences = label.partition(" (")[2].removesuffix(")")
        if differences not in row.title and not row.has_papers_recipe:
            row.title = label
        row.warning = line.get("warning") or row.warning
        row.notes = row.notes or line.get("notes", "")

        n = int(line["n"])
        column = self._columns[line["split"], line["data"]]
        if n and len(row.ids) == 1:
            right = round(float(line["accuracy"]) * n / 100)  # so that it is not rounded twice
            row.scores[column] = _score(100 * (right / n), line)


def _runs_by_id(settings: Settings) -> dict[str, Result]:
    """Of two with one id, the newer is kept."""
    return {run.id: run for run in reversed(RunStore(settings).runs())}


def _parts(id: str, stored: Mapping[str, Result]) -> list[Result]:
    """The run of that id, or the members of an ensemble or a blend, unless one is gone."""
    runs = []
    for part in id.split("+"):
        if part not in stored:
            return []
        runs += stored[part].members or [stored[part]]
    return runs


def _new_row(title: str, name: str, ids: list[str], stored: Mapping[str, Result]) -> ResultRow:
    """A row with no scores yet. `name` is the system's, as the saved table has it."""
    seeds = [_parts(id, stored) for id in ids]
    if not all(seeds):
        return ResultRow(title, name, ids, [])
    runs = [run for parts in seeds for run in parts]
    if ids[0] in stored:
        system = stored[ids[0]].record.system
    elif name.endswith(ENSEMBLE):
        system = runs[0].record.system + ENSEMBLE
    else:
        system = name
    came_with_rclib = all(isinstance(run, Run) and run.is_shipped for run in runs)
    return ResultRow(
        title,
        system,
        ids=["+".join(run.id for run in parts) for parts in seeds],
        records=[run.record for run in runs],
        warning=next((run.warning for run in runs if run.warning), ""),
        is_users=not is_ours(system) and not came_with_rclib,
    )


def is_shipped(line: Line) -> bool:
    """Whether a chapter took a line from the shipped predictions, for want of a run."""
    return line.get("shipped") == "True"


def marked(name: str, line: Line) -> str:
    return f"{name} (shipped)" if is_shipped(line) else name


def estimate_of(line: Line, value: str = "value") -> Estimate:
    return Estimate(float(line[value]), float(line["low"]), float(line["high"]))


def _score(accuracy: float, line: Line) -> Score:
    n = int(line["n"])
    return Score(wilson(accuracy, n), n, line)


def _is_stopped(record: Record) -> bool:
    most = record.settings.get("max_updates")
    return bool(most) and any(point.get("updates", 0) >= most for point in record.history)


def _epochs(records: list[Record]) -> str:
    """How long some seeds were trained. They may end early, once dev stops gaining."""
    planned = records[0].settings["epochs"]
    ends = [record.history[-1].get("epoch", planned) for record in records if record.history]
    if ends and round(min(ends)) < planned:
        return f"ended after {sum(ends) / len(ends):.3g} of {planned} epochs"
    return "1 epoch" if planned == 1 else f"{planned} epochs"


def _read_about(file: Path) -> dict[str, Any]:
    if not file.exists():
        return {}
    with opened(file):
        return {**read_json(file)}


def _read_table(file: Path, *columns: str) -> list[Line]:
    if not file.exists():
        return []
    with opened(file, "Delete it, and run the notebooks again."):
        table = pd.read_csv(file, dtype=str, keep_default_na=False)
        if not set(columns) <= set(table):
            raise ValueError(file)
        return table.map(as_typed).to_dict("records")
