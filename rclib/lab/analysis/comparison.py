"""One table of some systems, fit for a paper: accuracies with intervals, and paired differences from the first."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from rclib.config.settings import DATA, PARAMETERS, Settings
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.lab.analysis.markup import STARTS, latex, markdown
from rclib.lab.analysis.recipes import command
from rclib.lab.analysis.tables import Row, difference, exact_row, row_of
from rclib.lab.runs import lookup
from rclib.lab.runs.run import Run, is_finished
from rclib.lab.runs.spec import Spec, hyperparameter_changes, refuse_unused, split_changes
from rclib.lab.runs.study import Study, left_out_notes
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS, VARIANTS
from rclib.util import user_code
from rclib.util.errors import RclibError, unknown
from rclib.util.outputs import check_output
from rclib.util.storage import write_text


def compare(
    dataset: str | Path | Settings | Study, *systems: Any, out: Any = None, **changes: Any
) -> pd.DataFrame:
    """The table, as text. `out` also writes it to a .tex, .md or .csv file.

    A system is a name, a user's code, a spec or a run.
    """
    kind = Path(out).suffix.lower() if out else ".md"
    if kind not in STARTS:
        raise RclibError(f"{out} should end in .tex, .md or .csv.")
    if out:
        check_output(Path(out).expanduser(), STARTS[kind])
    listed = [
        each
        for system in systems
        for each in (system if isinstance(system, list | tuple) else [system])
    ]
    if not listed:
        raise RclibError("Name the systems to compare. Differences are from the first.")
    parameters, arguments = split_changes(changes)
    study = Study(dataset.settings if isinstance(dataset, Study) else dataset, **parameters)
    given = {
        "arguments": study.settings.arguments | arguments,
        "changes": study.settings.changes | arguments,
    }
    study.settings = study.settings.model_copy(
        update=given
    )  # each system takes those that its code has
    if isinstance(dataset, Study) and not parameters.keys() & {*DATA, "parser"}:
        study.data = dataset.data
    study.forget_checks()
    parts = [_parts(study, system) for system in listed]
    _refuse_unused(study, [part for each in parts for part in each], changes)
    rows = [_row(study, system, each) for system, each in zip(listed, parts, strict=True)]
    titles = [row.title for row in rows]
    for n, row in enumerate(rows):
        if titles.count(row.title) > 1:
            rows[n] = replace(row, title=f"{row.title} ({n + 1}: {row.runs[0].id[-16:-10]})")
    numbers = _numbers(rows, study)
    table = _readable(numbers, study)
    notes = [
        f"{run.title}: {note}"
        for row in rows
        for run in row.runs[:1]
        for note in _notes(run, study)
    ]
    table.attrs["caption"] = " ".join(
        [
            f"Accuracy in % [95% interval] on {study.data.label}"
            + (f"; eval is {study.data.label_of('eval')}." if "eval" in study.data.splits else "."),
            f"Differences are from {table.index[0]}, paired on the questions that both have.",
            "With several runs, the mean over seeds.",
            *notes,
        ]
    )
    if out and kind == ".csv":
        write_csv(Path(out).expanduser(), numbers.round(3))
    elif out:
        write_text(Path(out).expanduser(), latex(table) if kind == ".tex" else markdown(table))
    return table


def _notes(run: Run, study: Study) -> list[str]:
    return [
        *filter(None, [run.warning]),
        *left_out_notes(run, study.data),
        *(run.notes if run.code else []),
    ]


def _refuse_unused(study: Study, parts: list[Any], changes: dict[str, Any]) -> None:
    """Refuse a change that no spec honours, and that no stored run was made with. A folder is checked as it opens."""
    specs = [part for part in parts if isinstance(part, Spec)]
    runs = [
        study.find(part) if isinstance(part, str) else part
        for part in parts
        if isinstance(part, Run | str)
    ]
    had = [
        name
        for run in filter(None, runs)
        for name in (*run.record["settings"], *run.record.get("takes", ()))
    ]
    taken = [*had, *(name for spec in specs for name in spec.argument_names)]
    for name in changes.keys() - {*PARAMETERS, *taken}:
        raise unknown("parameter", name, [*PARAMETERS, *taken])
    for run in filter(None, runs):
        for name in changes.keys() & lookup.disagreements(run, study.settings):
            raise RclibError(f"{run.title} was made with another `{name}`.")
    if not any(isinstance(part, Path) for part in parts):
        asked = hyperparameter_changes(study.settings)
        refuse_unused(specs, {name: asked[name] for name in asked.keys() & changes.keys() - {*had}})


def _parts(study: Study, system: Any) -> list[Any]:
    """What a system is made of, which is several things for a blend `a+b`: specs, or else runs and their names."""
    if isinstance(system, Run | Spec | Path):
        return [system]
    name = user_code.name_of(system)
    if name in SYSTEMS or user_code.is_name(name):
        return [study.spec(name)]
    if name in VARIANTS:
        return [study.spec(VARIANTS[name][0], name)]
    if is_finished(Path(name)):
        return [Path(name)]
    if study.find(name) and name.removesuffix(ENSEMBLE) not in SYSTEMS:
        return [name]
    if "+" in name:
        return [part for each in name.split("+") for part in _parts(study, each.strip())]
    if name.endswith(ENSEMBLE):
        return _parts(study, name.removesuffix(ENSEMBLE))
    if any(name in (run.name, run.id) for run in study.store.runs()):
        raise RclibError(
            f"{name} was run on other questions, or with other values. Give the -p that it was made with."
        )
    raise unknown("system or run", name, [*SYSTEMS, *(run.name for run in study.extras())])


def _row(study: Study, system: Any, parts: list[Any]) -> Row:
    runs = [run for part in parts for run in _runs(study, part)]
    if len(parts) > 1:
        return row_of(study.blend(runs))
    if (
        isinstance(system, str)
        and system.endswith(ENSEMBLE)
        and not runs[0].name.endswith(ENSEMBLE)
    ):
        if len(runs) < 2:
            raise RclibError(f"{system} needs runs with two seeds or more, and there is one.")
        return row_of(study.ensemble(runs))
    return row_of(*runs)


def _runs(study: Study, part: Any) -> list[Run]:
    """A system's runs, one for each seed. Nothing is trained: only a function or a baseline is run."""
    if isinstance(part, Run):
        return [part]
    if isinstance(part, Path):
        return [study.run(part)]
    if isinstance(part, Spec):
        can_blend = part.entry.members and all(
            all(study.seeds(name).values()) for name in part.entry.members
        )
        is_test_only = "train" not in study.data.splits and study.data.has_text
        if not part.entry.learns or part.settings.trained_on or is_test_only or can_blend:
            return [study.run(part)]  # which trains nothing here, and says so if it would have to
    if not (run := study.find(part)):
        raise RclibError(f"{part.title} has not been run. `{command(study, part)}` makes it.")
    runs = [run] if part == run.id else _with_other_seeds(study, run)
    is_up_to_date = study.replay(run)
    return [each for each in runs if study.replay(each) == is_up_to_date]


def _with_other_seeds(study: Study, run: Run) -> list[Run]:
    """A reader's run, and those that differ only in their seed: as many as `seeds` asks for, or else all."""
    seeds, asked = {run.settings.seed: run}, study.settings.changes
    for other in (
        study.store.runs(f"{run.name}-", study.data_hash) if "updates" in run.history else []
    ):
        same = (other.group_title, other.code, other.record["inputs"]) == (
            run.group_title,
            run.code,
            run.record["inputs"],
        )
        if same and "seed" not in asked:
            seeds.setdefault(other.settings.seed, other)
    return [seeds[seed] for seed in sorted(seeds)][: asked.get("seeds")]


def _numbers(rows: list[Row], study: Study) -> pd.DataFrame:
    data, lines = study.data, []
    has_one_seed = any(row.is_reader and len(row.runs) < 2 for row in rows)
    like = (
        [exact_row(study, "stanford_reader")] if has_one_seed else []
    )  # whose spread stands in for theirs
    for row in rows:
        if not (parts := row.parts(data)):
            notes = left_out_notes(row.runs[0], data)
            raise RclibError(
                " ".join([f"{row.title} has no score on the questions of {data.label}.", *notes])
            )
        first = rows[0].parts(data)
        for split, part in parts.items():
            line = {"system": row.title, "split": split, "n": len(part), "runs": len(row.runs)}
            line |= dict(zip(("accuracy", "low", "high"), row.accuracy(part), strict=True))
            if (
                row is not rows[0]
                and split in first
                and (gap := difference(row, rows[0], part, *like))
            ):
                line |= dict(
                    zip(("difference", "difference_low", "difference_high"), gap, strict=True)
                )
            line |= pd.DataFrame([run.text_scores(part) for run in row.runs]).mean().to_dict()
            left_out = row.runs[0].left_out(data.splits[split])
            lines.append(
                line | {"data": data.label_of(split), "left_out": left_out, "warning": row.warning}
            )
    table = pd.DataFrame(lines)
    return table[sorted(table, key=lambda name: name in ("data", "left_out", "warning"))]


def _readable(numbers: pd.DataFrame, study: Study) -> pd.DataFrame:
    rows: dict[str, dict[str, str]] = {}
    for line in numbers.to_dict("records"):
        split, cells = line["split"], rows.setdefault(line["system"], {"runs": str(line["runs"])})
        size = len(study.data.splits[split])
        part = f" (n = {line['n']:,})" if line["n"] < size else ""
        cells[f"{split} (n = {size:,})"] = (
            f"{line['accuracy']:.1f} [{line['low']:.1f}, {line['high']:.1f}]{part}"
        )
        for name, title in (("exact_match", "EM"), ("f1", "F1")):
            cells |= {f"{split} {title}": f"{line[name]:.1f}"} if name in line else {}
        if pd.notna(gap := line.get("difference")):
            interval = f"[{line['difference_low']:+.1f}, {line['difference_high']:+.1f}]"
            cells[f"{split} difference"] = f"{gap:+.1f} {interval}"
        if line["warning"]:
            cells["warning"] = line["warning"]
    table, order = (
        pd.DataFrame(list(rows.values()), list(rows)).fillna(""),
        ["runs", "dev", "test", "wide", "eval", "warning"],
    )
    return table[sorted(table, key=lambda name: order.index(name.split()[0]))].rename_axis("system")
