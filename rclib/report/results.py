"""The headline table and the provenance of its rows, from `results.csv` and the records beside it."""

import csv
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

from rclib.analysis import intervals, published
from rclib.data.datasets import TITLES
from rclib.storage import read_json
from rclib.systems import table as systems


@dataclass
class Row:
    title: str
    run: str
    seed: str
    record: dict[str, Any]  # its run.json, or nothing if the run has been deleted
    published: list[float | None]  # dev, test
    ours: dict[str, intervals.Estimate] = field(default_factory=dict)

    @property
    def time(self) -> str:
        return str(timedelta(seconds=round(self.record["seconds"]))) if "seconds" in self.record else ""


@dataclass
class Results:
    label: str | None
    description: str | None
    reference: str  # the title of the corpus that the published figures are for
    splits: dict[str, dict[str, str]] = field(default_factory=dict)  # a line of results.csv for each
    rows: list[Row] = field(default_factory=list)

    def is_best(self, row: Row, split: str) -> bool:
        return row.ours[split].value == max(other.ours[split].value for other in self.rows if split in other.ours)

    @property
    def uses_pretraining(self) -> bool:
        return any(row.record.get("system") == "masked_lm" for row in self.rows)

    @property
    def origins(self) -> dict[tuple[str, ...], list[Row]]:
        """The rows, grouped by the commit, versions and hardware that made them."""
        groups: dict[tuple[str, ...], list[Row]] = {}
        for row in self.rows:
            origin = tuple(row.record.get(key, "not recorded") for key in ("commit", "versions", "hardware"))
            groups.setdefault(origin, []).append(row)
        return groups


def read_results(folder: Path) -> Results:
    about, table = _record(folder / "data.json"), folder / "results.csv"
    family = about.get("family")
    results = Results(about.get("label"), about.get("description"), TITLES[published.reference(family)])
    rows: dict[str, Row] = {}
    for line in csv.DictReader(table.read_text(encoding="utf-8").splitlines() if table.exists() else []):
        system, split = line["system"], line["split"]
        if system not in rows:
            record = _record(folder / "runs" / line["run"] / "run.json")
            relabel = record.get("settings", {}).get("relabel", True)
            theirs = [published.accuracy(system, family, name, relabel) for name in ("dev", "test")]
            title = systems.title(system) + (" (original ids)" if "stanford" in system and not relabel else "")
            rows[system] = Row(title, line["run"], line["seed"], record, theirs)
        rows[system].ours[split] = intervals.wilson(float(line["accuracy"]), int(line["n"]))
        # Systems may have been scored on different sets of further questions. Each set gets a column of its own.
        first = results.splits.setdefault(split, line)
        if (first["n"], first["data"]) != (line["n"], line["data"]):
            other = f"{split} {line['n']} {line['data']}"
            results.splits.setdefault(other, line)
            rows[system].ours[other] = rows[system].ours.pop(split)
    results.rows = list(rows.values())
    return results


def _record(file: Path) -> dict[str, Any]:
    return read_json(file) if file.exists() else {}
