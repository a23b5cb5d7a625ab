"""One table of some systems, fit for a paper: accuracies, and paired differences from the first."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.settings import DATA, PARAMETERS, Settings, in_words
from rclib.ingest.datasets import Dataset
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.lab.analysis import tables
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.markup import latex, markdown
from rclib.lab.analysis.recipes import command
from rclib.lab.analysis.rows import (
    Row,
    difference,
    exact_row,
    row_of,
    row_of_spec,
    with_distinct_titles,
)
from rclib.lab.runs import elsewhere, finding
from rclib.lab.runs.combinations import blend
from rclib.lab.runs.result import Result
from rclib.lab.runs.results import TEXT_SCORES, notes_on
from rclib.lab.runs.spec import Spec, refuse_unused, split_changes
from rclib.lab.runs.study import Study
from rclib.lab.runs.titles import label
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS
from rclib.util import user_code
from rclib.util.errors import RclibError, unknown
from rclib.util.outputs import check_output
from rclib.util.storage import write_text

Part = Spec | list[Result]  # a system that is still to be found or run, or its runs
DIFFERENCES = ["difference", "difference_low", "difference_high"]


def compare(
    dataset: str | Path | Settings | Study,
    *systems: Any,
    out: str | Path | None = None,
    force: bool = False,
    **changes: Any,
) -> pd.DataFrame:
    """The table, as text. `out` also writes it to a .tex, .md or .csv file.

    A system is a name, a user's code, a spec, a run or its folder. Nothing is trained.
    """
    user_code.forget_files()
    study = _study(dataset, changes)
    file = Path(out).expanduser() if out else None
    if file and file.suffix.lower() not in (".tex", ".md", ".csv"):
        raise RclibError(f"{out} should end in .tex, .md or .csv.")
    if file:
        check_output(file, force, study.settings.input_files)

    rows = rows_of(study, systems, changes)
    numbers = _numbers(rows, study)
    table = _readable(numbers, study.data)
    table.attrs["caption"] = _caption(rows, study.data)
    if file and file.suffix.lower() == ".csv":
        write_csv(file, _for_csv(numbers))
    elif file:
        write_text(file, latex(table) if file.suffix.lower() == ".tex" else markdown(table))
    return table


def _study(dataset: str | Path | Settings | Study, changes: dict[str, Any]) -> Study:
    parameters, arguments = split_changes(changes)
    study = Study(dataset.settings if isinstance(dataset, Study) else dataset, **parameters)
    # Each system takes the arguments that its code has.
    study.settings = study.settings.with_layers(changes=arguments, arguments=arguments)
    if isinstance(dataset, Study) and parameters.keys().isdisjoint([*DATA, "parser"]):
        study.data = dataset.data
    return study


# From what the caller names to runs


def rows_of(study: Study, systems: Any, changes: dict[str, Any]) -> list[Row]:
    """A row for each of the systems, however it is named. `changes` must all have an effect."""
    listed: list[Any] = []
    for system in systems:
        listed += system if isinstance(system, list | tuple) else [system]
    if not listed:
        raise RclibError("Name the systems to compare. Differences are from the first.")
    parts = [_parts(study, system, changes) for system in listed]
    all_parts = [part for each in parts for part in each]
    _refuse_unused(study, all_parts, changes)

    rows = []
    for each in parts:
        runs = [run for part in each for run in _runs(study, part)]
        if len(each) > 1:
            runs = [blend(runs, lambda: study.data.dev)]
        if len(each) == 1 and isinstance(each[0], Spec):
            rows.append(_with_swept_values(row_of_spec(each[0], runs), each[0], all_parts))
        else:
            rows.append(row_of(*runs))
    return with_distinct_titles(rows)


def _with_swept_values(row: Row, spec: Spec, parts: list[Part]) -> Row:
    """A value that the caller varies among a system's specs is in each title, even the default."""
    siblings = [part for part in parts if isinstance(part, Spec) and part.name == spec.name]
    defaults = {}
    for name, value in spec.given.changes.items():
        if name == "seed" or name in spec.differences or not spec.honours(name, value):
            continue
        if any(name in sibling.differences for sibling in siblings):
            defaults[name] = in_words(value)
    if not defaults:
        return row
    first = row.runs[0]
    differences = dict(first.differences)
    if len(row.runs) > 1:
        differences.pop("seed", None)
    remarks = ["earlier code"] if any(run.is_outdated for run in row.runs) else []
    return replace(row, title=label(first.plain_title, differences | defaults, remarks))


def _parts(study: Study, system: Any, changes: dict[str, Any]) -> list[Part]:
    """What a system is made of. A blend, `a+b`, has several parts."""
    if isinstance(system, Spec):
        return [system]
    if elsewhere.is_run_or_folder(system):
        run = elsewhere.open_run(system, study.settings, changes)
        is_ready = isinstance(system, Result) and finding.is_on_data(run, study)
        return [[run if is_ready else study.on_this_data(run)]]
    name = user_code.name_of(system)
    if spec := finding.spec_named(study, name):
        return [spec]
    if name.endswith(ENSEMBLE) and study.settings.trained_on:
        _runs(study, _parts(study, name.removesuffix(ENSEMBLE), changes)[0])  # its members answer
    if runs := finding.named(study, name):
        return [runs]
    if "+" in name and not finding.what_exists(study, name):
        return [part for each in name.split("+") for part in _parts(study, each.strip(), changes)]
    raise _not_found(study, name)


def _not_found(study: Study, name: str) -> RclibError:
    if name.endswith(ENSEMBLE):
        existing = finding.what_exists(study, name.removesuffix(ENSEMBLE))
        return RclibError(f"{name} needs runs with two seeds or more.{existing}")
    if existing := finding.what_exists(study, name):
        return RclibError(f"{name} has no run on these questions with these settings.{existing}")
    if study.store.open(name):
        return RclibError(f"{name} was run on other questions. Give the -p that it was made with.")
    if "/" in name:
        return RclibError(f"{name} is not the folder of a finished run, which holds a run.json.")
    return unknown("system or run", name, [*SYSTEMS, *(row[0].name for row in study.extras())])


def _refuse_unused(study: Study, parts: list[Part], changes: dict[str, Any]) -> None:
    """Refuse a change that no spec honours, and that no stored run was made with."""
    specs = [part for part in parts if isinstance(part, Spec)]
    runs = [run for part in parts if isinstance(part, list) for run in part]
    records = [each.record for run in runs for each in run.members or [run]]
    had = {name for record in records for name in record.settings | record.takes}
    known = {*PARAMETERS, *had, *(name for spec in specs for name in spec.takes)}
    for name in split_changes(changes)[1].keys() - known:
        raise unknown("parameter", name, known)
    asked = study.settings.hyperparameter_changes
    refuse_unused(specs, {name: asked[name] for name in asked.keys() & changes.keys() - had})


def _runs(study: Study, part: Part) -> list[Result]:
    """A part's runs, one for each seed. Only a baseline, a function or a transfer is run."""
    if isinstance(part, list):
        return part
    spec = part
    if not spec.entry.learns:
        stored = None if spec.code else study.find(spec)
        return [
            stored if stored and stored.can_answer and not stored.is_outdated else study.run(spec)
        ]
    if spec.settings.trained_on or ("train" not in study.data.splits and study.data.has_text):
        first, *others = finding.each_seed(spec)  # `run` says so if there is none to answer
        return [study.run(first), *(study.run(each) for each in others if study.can_run(each))]
    if runs := finding.seeds_to_compare(study, spec):
        return runs
    advice = "" if study.is_reference else f" `{command(study, spec)}` makes it."
    existing = finding.what_exists(study, spec.name)
    raise RclibError(f"{spec.title} has not been run.{advice}{existing}")


# From runs to the table


def _numbers(rows: list[Row], study: Study) -> pd.DataFrame:
    """`tables.long_table`, with the differences from the first row."""
    data = study.data
    like = []  # rows whose spread over seeds stands in for that of a reader with one seed
    if any(row.is_reader and len(row.runs) == 1 for row in rows):
        like.append(exact_row(study, "stanford_reader"))
    parts: list[pd.DataFrame] = []
    for row in rows:
        table = tables.long_table([row], data).reset_index()
        if table.empty:
            problem = f"{row.title} has no score on the questions of {data.label}."
            raise RclibError(" ".join([problem, *notes_on(row.runs[0], data)]))
        table["left_out"] = [row.runs[0].left_out(data.splits[split]) for split in table.split]
        table["data"] = table.split.map(data.label_of)
        for n, split in table.split.items():
            if parts and split in parts[0].split.values:
                gain = difference(row, rows[0], data.splits[split], *like)
                table.loc[n, DIFFERENCES] = list(gain) if gain else None
        parts.append(table)
    return pd.concat(parts, ignore_index=True)


def _for_csv(numbers: pd.DataFrame) -> pd.DataFrame:
    table = numbers.rename(columns={"value": "accuracy"})
    columns = ["system", "split", "n", "runs", "accuracy", "low", "high", *DIFFERENCES]
    columns += [*TEXT_SCORES, "data", "left_out", "warning", "notes"]
    return table.filter(columns).round(3)


def _readable(numbers: pd.DataFrame, data: Dataset) -> pd.DataFrame:
    rows: dict[str, dict[str, str]] = {}
    for line in numbers.itertuples():
        cells = rows.setdefault(line.system, {"runs": str(line.runs)})
        cells |= tables.cells(line, data)
        if pd.notna(getattr(line, "difference", None)):
            gain = Estimate(line.difference, line.difference_low, line.difference_high)
            cells[f"{line.split} difference"] = f"{gain:+.1f}"
        if line.warning:
            cells["warning"] = line.warning
    table = pd.DataFrame(list(rows.values()), list(rows)).fillna("")
    order = ["runs", "dev", "test", "wide", "eval", "warning"]
    columns = sorted(table, key=lambda name: order.index(name.split()[0]))
    return table[columns].rename_axis("system")


def _caption(rows: list[Row], data: Dataset) -> str:
    where = data.label
    if "eval" in data.splits:
        where += f"; eval is {data.label_of('eval')}"
    sentences = [
        f"Accuracy in % [95% interval] on {where}.",
        f"Differences are from {rows[0].title}, paired on the questions that both have.",
        "With several runs, the mean over seeds.",
    ]
    for row in rows:
        notes = [row.warning, *notes_on(row.runs[0], data)]
        if row.system.endswith(ENSEMBLE):
            notes.append(f"Of {len(row.runs[0].members)} seeds.")
        sentences += [f"{row.title}: {note}" for note in notes if note]
    return " ".join(sentences)
