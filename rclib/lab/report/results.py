"""The verdict, the headline table and the provenance of its rows, from `results.csv` and the files beside it."""

import csv
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from rclib.ingest.datasets import TITLES
from rclib.ingest.formats.spreadsheets import as_typed
from rclib.lab.analysis import intervals, published
from rclib.lab.analysis.mistakes.categories import is_papers_task
from rclib.lab.analysis.tables import is_rising
from rclib.lab.systems import table as systems
from rclib.storage import opened, read_json

PAPERS = ("classifier", "stanford_reader")
AIDS = {
    "copy_init": "starts a reader out able to name the entity that it attends to",
    "attention_loss": "tells its attention, in training, where the answer is",
}
UNMOVED = {"copy_init": ("deep_lstm", "window_memnet_selfsup"), "attention_loss": ("uniform_reader",)}  # by that aid
TASKS = {
    "cbt_ne": "The Children's Book Test: named entities",
    "cbt_cn": "The Children's Book Test: common nouns",
    "record": "Reading comprehension on ReCoRD",
}
IN_WORDS = {"exact_match": "exact match", "f1": "F1"}  # columns of results.csv, where answers are scored as text

Line = dict[str, str]


@dataclass
class Claim:
    text: str
    verdict: str
    evidence: str
    on_test: "Claim | None" = None  # where it is judged on `eval`, and there is a test split too

    @property
    def kind(self) -> str:
        """Supported, contradicted or undecided, without the reason."""
        return self.verdict.partition(" ")[0]


@dataclass
class Row:
    system: str
    title: str
    run: str
    seed: str
    record: dict[str, Any]  # its run.json, or nothing if the run has been deleted
    parts: list[dict[str, Any]]  # the records of its members or, if it has none, its own
    published: dict[str, float | None]
    seeds: int = 1  # over which its figures are a mean
    ours: dict[str, intervals.Estimate] = field(default_factory=dict)
    in_words: dict[str, str] = field(default_factory=dict)

    @property
    def time(self) -> str:
        return str(timedelta(seconds=round(self.record["seconds"]))) if "seconds" in self.record else ""

    @property
    def is_papers(self) -> bool:
        return self.system.removesuffix(systems.NO_PARSE) in PAPERS

    @property
    def aids(self) -> list[str]:
        return [aid for aid in AIDS if self._has(aid, but_for=UNMOVED[aid])]

    @property
    def shortfalls(self) -> list[str]:
        """How it had less training than it could use, or less data than there is."""
        settings, found = self.record.get("settings", {}), []
        if "members" in self.record:
            return ["has a member that max_updates stopped"] * any(map(_is_stopped, self.parts))
        if _is_stopped(self.record):
            epochs = self.record["history"][-1]["epoch"]
            found.append(f"stopped by max_updates = {settings['max_updates']:,}, after {epochs:.2g} epochs")
        elif is_rising(self.record.get("history", [])):
            found.append("still rising")
        if (share := settings.get("train_fraction", 1)) < 1:
            found.append(f"fitted on {100 * share:g}% of the training passages")
        return found

    @property
    def remarks(self) -> list[str]:
        """What a reader should know before comparing its figures."""
        settings, remarks = self.record.get("settings", {}), []
        if "epochs" in settings and "members" not in self.record:
            remarks.append(f"mean of {self.seeds} seeds" if self.seeds > 1 else f"one seed ({self.seed})")
            remarks += [f"{settings['hidden_size']} units"] if "hidden_size" in settings else []
            if not _is_stopped(self.record):
                remarks.append(f"{settings['epochs']} epoch{'s' * (settings['epochs'] != 1)}")
        remarks += self.shortfalls
        if self.aids:
            remarks.append(f"aided by {' and '.join(self.aids)}")
        if self._has("language_model"):
            remarks.append("pretrained, on text that may include these passages")
        return remarks

    @property
    def caveat(self) -> str:
        if not self.record:
            return "its folder is gone"
        return "" if "code" in self.record else "made by an earlier version of rclib"

    def _has(self, setting: str, but_for: tuple[str, ...] = ()) -> bool:
        return any(part.get("settings", {}).get(setting) for part in self.parts if part.get("system") not in but_for)


@dataclass
class Results:
    title: str
    label: str | None
    description: str | None
    origin: str | None
    comparisons: list[Claim]  # notebook 05's
    ceiling: list[Claim]  # notebook 07's
    has_news: bool  # whether any of the questions are of the paper's task, or stand in for it
    reference: str | None = None  # the title of the corpus that the published figures are for, if any are shown
    splits: dict[str, Line] = field(default_factory=dict)  # a line of results.csv for each
    rows: list[Row] = field(default_factory=list)

    def is_best(self, row: Row, split: str) -> bool:
        return row.ours[split].value == max(other.ours[split].value for other in self.rows if split in other.ours)

    @property
    def claims(self) -> list[Claim]:
        return [*self.comparisons, *self.ceiling]

    @property
    def judged_on(self) -> str:
        """The questions on which the notebooks test the claims."""
        line = next((self.splits[split] for split in ("eval", "test", "dev") if split in self.splits), None)
        return line["data"].partition(", set ")[0] if line else ""

    @property
    def tally(self) -> dict[str, int]:
        return _tally(self.claims)

    @property
    def tally_on_test(self) -> dict[str, int]:
        claims = [claim.on_test for claim in self.claims if claim.on_test]
        return _tally(claims) if claims else {}

    def heading(self, line: Line) -> str:
        """The name of a column of scores, which says what its questions are."""
        kind = re.search(r"real \w+(?: Mail)?", line["data"]) if line["split"] == "eval" else None
        return kind[0] if kind else f"rebuilt {line['split']}" if self._is_rebuilt(line) else line["split"]

    def _is_rebuilt(self, line: Line) -> bool:
        return self.origin == "rebuilt" and line["split"] != "eval"

    @property
    def aids(self) -> dict[str, str]:
        return {aid: AIDS[aid] for row in self.rows for aid in row.aids}

    @property
    def undertrained(self) -> list[str]:
        return [row.title for row in self.rows if row.shortfalls and "members" not in row.record]

    @property
    def origins(self) -> dict[tuple[str, ...], list[Row]]:
        """The rows, grouped by the commit, versions and hardware that made them."""
        groups: dict[tuple[str, ...], list[Row]] = {}
        for row in self.rows:
            origin = tuple(row.record.get(key, "not recorded") for key in ("commit", "versions", "hardware"))
            groups.setdefault(origin, []).append(row)
        return groups


def read_results(folder: Path) -> Results:
    about = _record(folder / "data.json")
    family, origin = about.get("family"), about.get("origin")
    is_news = is_papers_task(family, origin)
    other_task = TASKS.get(family or "", f"Reading comprehension on {folder.name}")
    title = "The CNN/Daily Mail reading comprehension task" if is_news else other_task
    with _lines(folder / "tables" / "claims.csv") as lines:
        comparisons = [_claim(line) for line in lines]
    with _lines(folder / "tables" / "ceiling.csv") as lines:
        ceiling = [Claim(line["claim"], line["verdict"], line["evidence"]) for line in lines]
    results = Results(title, about.get("label"), about.get("description"), origin, comparisons, ceiling, is_news)

    rows: dict[str, Row] = {}
    with _lines(folder / "results.csv") as lines:
        for line in lines:
            if line["system"] not in rows:
                rows[line["system"]] = _row(folder, line, family, is_news or family in published.CBT)
            # Systems may have been scored on different sets of further questions. Each set gets a column of its own.
            row, column, n = rows[line["system"]], line["split"], int(line["n"])
            first = results.splits.setdefault(column, line)
            if (first["n"], first["data"]) != (line["n"], line["data"]):
                results.splits.setdefault(column := f"{column} {n} {line['data']}", line)
            right = round(float(line["accuracy"]) * n / 100)  # the file's figure is rounded, and must not be twice
            row.ours[column] = intervals.wilson(100 * (right / n), n)
            row.in_words[column] = ", ".join(f"{v} {float(line[k]):.1f}" for k, v in IN_WORDS.items() if line.get(k))
    results.rows = list(rows.values())
    results.has_news |= any("real CNN" in line["data"] for line in results.splits.values())
    _follow_table_2(folder, results)
    if any(score for row in results.rows for score in row.published.values()):
        results.reference = TITLES[published.reference(family)]
    return results


def _row(folder: Path, line: Line, family: str | None, has_published: bool) -> Row:
    system, record = line["system"], _record(folder / "runs" / line["run"] / "run.json")
    parts = [_record(folder / "runs" / name / "run.json") for name in record.get("members", [])] or [record]
    relabel = record.get("settings", {}).get("relabel", True)
    theirs = {s: published.accuracy(system, family, s, relabel) if has_published else None for s in ("dev", "test")}
    title = systems.title(system) + (", original ids" if system.startswith("stanford_reader") and not relabel else "")
    return Row(system, record.get("title") or title, line["run"], line["seed"], record, parts, theirs)


def _is_stopped(record: dict[str, Any]) -> bool:
    most, history = record.get("settings", {}).get("max_updates"), record.get("history") or [{}]
    return bool(most) and history[-1].get("updates", 0) >= most


def _follow_table_2(folder: Path, results: Results) -> None:
    """A run that is in a row of Table 2 takes that row's name and figures, if it has them for the same questions."""
    with _lines(folder / "tables" / "table_2.csv") as lines:
        for row in results.rows:
            own = {line["split"]: line for line in lines if row.run in line.get("run_names", "").split()}
            names = {name for line in own.values() for name in line["run_names"].split()}
            is_whole = all(split in own and own[split]["n"] == results.splits[split]["n"] for split in row.ours)
            if is_whole and all((folder / "runs" / name).exists() for name in names):
                row.title, row.seeds = next(iter(own.values()))["system"], len(names)
                if row.seeds > 1:
                    row.ours = {s: intervals.wilson(float(own[s]["value"]), int(own[s]["n"])) for s in row.ours}
                    row.in_words = {s: text and f"seed {row.seed}: {text}" for s, text in row.in_words.items()}


def _claim(line: Line, on: str = "") -> Claim:
    found, mark = line[f"smallest difference{on}"].replace(" ", "\N{NO-BREAK SPACE}"), float(line["must exceed"])
    evidence = found and f"{found} points" + f"; it must exceed {mark:g}" * bool(mark)
    on_test = _claim(line, " on test") if not on and "verdict on test" in line else None
    return Claim(line["claim"], line[f"verdict{on}"], evidence, on_test)


def _tally(claims: list[Claim]) -> dict[str, int]:
    counts = Counter(claim.kind for claim in claims)
    return {kind: counts[kind] for kind in ("supported", "contradicted", "undecided")}


@contextmanager
def _lines(file: Path) -> Iterator[list[Line]]:
    """A table's lines, if it is there. If the block cannot make sense of them, it is damaged."""
    if not file.exists():
        yield []
        return
    with opened(file, "Delete it, and run the notebooks again."), file.open(encoding="utf-8-sig", newline="") as text:
        yield [{name: as_typed(cell) for name, cell in line.items()} for line in csv.DictReader(text)]


def _record(file: Path) -> dict[str, Any]:
    if not file.exists():
        return {}
    with opened(file):
        return {**read_json(file)}
