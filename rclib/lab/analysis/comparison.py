"""One table of some systems, fit for a paper: accuracies with intervals, and paired differences from the first."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rclib import user_code
from rclib.errors import RclibError, unknown
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.lab.analysis.ablations import difference
from rclib.lab.analysis.intervals import accuracy
from rclib.lab.analysis.markup import STARTS, latex, markdown
from rclib.lab.analysis.recipes import command
from rclib.lab.analysis.tables import Row
from rclib.lab.runs import lookup
from rclib.lab.runs.run import Run, is_finished
from rclib.lab.runs.spec import Spec, hyperparameter_changes, refuse_unused, split_changes
from rclib.lab.runs.study import Study, left_out_notes
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS, VARIANTS, entry
from rclib.outputs import check_output
from rclib.settings import PARAMETERS, Settings
from rclib.storage import write_text


def compare(dataset: str | Path | Settings | Study, *systems: Any, out: Any = None, **changes: Any) -> pd.DataFrame:
    """The table, as text. `out` also writes it to a .tex, .md or .csv file.

    A system is a name, a user's code or a run. Runs that follow each other and differ only in their seeds share a row.
    """
    kind = Path(out).suffix.lower() if out else ".md"
    if kind not in STARTS:
        raise RclibError(f"{out} should end in .tex, .md or .csv.")
    if out:
        check_output(Path(out).expanduser(), STARTS[kind])
    listed = [each for system in systems for each in (system if isinstance(system, list | tuple) else [system])]
    if not listed:
        raise RclibError("Name the systems to compare. Differences are from the first.")
    parameters, arguments = split_changes(changes)
    study = dataset if isinstance(dataset, Study) else Study(dataset, **parameters)
    if isinstance(dataset, Study) and parameters:
        study = Study(dataset.settings, **parameters)
    study.forget_checks()
    _refuse_unused(
        study, listed, {k: v for k, v in hyperparameter_changes(study.settings).items() if k in changes}, arguments
    )
    rows = _grouped([_runs(study, system, arguments) for system in listed])
    numbers = _numbers(rows, study)
    table = _readable(numbers, study)
    notes = [f"{run.title}: {note}" for row in rows for run in row.runs[:1] for note in _notes(run, study)]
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
    return [*filter(None, [run.warning]), *left_out_notes(run, study.data), *(run.notes if run.code else [])]


def _spec(study: Study, system: Any, arguments: dict[str, Any]) -> Spec | None:
    """The spec of a system, a variant or a user's code, with those of the arguments that it takes."""
    if isinstance(system, str) and system in VARIANTS:
        return study.spec(VARIANTS[system][0], system)
    if isinstance(system, Run | Path) or not (
        user_code.is_name(system := user_code.name_of(system)) or system in SYSTEMS
    ):
        return None
    spec = study.spec(system)
    return study.spec(system, **{name: value for name, value in arguments.items() if spec.honours(name, value)})


def _refuse_unused(study: Study, systems: list[Any], changes: dict[str, Any], arguments: dict[str, Any]) -> None:
    """Refuse a change that none of the systems takes. A stored run that is named is checked when it is looked up."""
    names = [part.strip().removesuffix(ENSEMBLE) for s in systems if isinstance(s, str) for part in _blended(s)]
    specs = [_spec(study, system, {}) for system in (*names, *(s for s in systems if not isinstance(s, str)))]
    known = list(filter(None, specs))
    taken = [name for spec in known for name in spec.argument_names]
    taken += [name for run in study.extras() if run.name in names for name in run.record.get("arguments", ())]
    for name in arguments.keys() - taken:
        raise unknown("parameter", name, [*PARAMETERS, *taken])
    if changes and all(specs):
        refuse_unused(known, changes)


def _blended(name: str) -> list[str]:
    return name.split("+") if not Path(name.partition(":")[0]).exists() else [name]


def _runs(study: Study, system: Any, arguments: dict[str, Any]) -> list[Run]:
    """A system's runs, one for each seed. Nothing is trained: only a function, a baseline or a blend `a+b` is run."""
    if isinstance(system, Run):
        return [system]
    if isinstance(system, str | Path) and system not in SYSTEMS and is_finished(Path(system)):
        return [study.run(Path(system))]
    if isinstance(system, str) and len(parts := _blended(system)) > 1 and not study.find(system):
        return [study.blend([run for part in parts for run in _runs(study, part.strip(), arguments)])]
    if spec := _spec(study, system, arguments):
        return _runs_of(study, spec, may_stand_in=not (isinstance(system, str) and system in VARIANTS))
    if system.endswith(ENSEMBLE) and _spec(study, system.removesuffix(ENSEMBLE), {}):
        if len(seeds := _runs(study, system.removesuffix(ENSEMBLE), arguments)) < 2:
            raise RclibError(f"{system} needs runs with two seeds or more, and there is one.")
        return [study.ensemble(seeds)]
    return _stored_runs(study, system, arguments)


def _runs_of(study: Study, spec: Spec, may_stand_in: bool) -> list[Run]:
    if not spec.entry.learns or spec.settings.trained_on or ("train" not in study.data.splits and study.data.has_text):
        return [study.run(spec)]  # which trains nothing here, and says so if it would have to
    if spec.entry.members and all(all(study.seeds(member).values()) for member in spec.entry.members):
        return [study.run(spec)]
    if runs := [run for run in study.seeds(spec).values() if run]:
        return runs
    if may_stand_in and (run := study.find(spec)):
        return _with_other_seeds(study, run)
    raise RclibError(f"{spec.title} has not been run. `{command(study, spec)}` makes it.")


def _stored_runs(study: Study, name: str, arguments: dict[str, Any]) -> list[Run]:
    """A run by its id or title, or a user's system by its short name. A function is not called again."""
    settings = study.settings.model_copy(update={"arguments": arguments})
    runs = study.store.runs(data_hash=study.data_hash)
    if run := study.find(name) if not arguments else None:
        if disagreements := lookup.disagreements(run, settings):
            raise RclibError(f"{name} was run with another `{disagreements[0]}`.")
        return [run] if name == run.id else _with_other_seeds(study, run)
    for run in (run for run in runs if run.name == name and not lookup.disagreements(run, settings)):
        return _with_other_seeds(study, run)
    if any(name in (run.name, run.id) for run in study.store.runs()):
        raise RclibError(f"{name} was run on other questions, or with other values. Give the -p that it was made with.")
    raise unknown("system or run", name, [*SYSTEMS, *(run.name for run in study.extras())])


def _with_other_seeds(study: Study, run: Run) -> list[Run]:
    """A stored run and those that differ only in their seed. One that no longer replays says so in its title."""
    seeds = {run.settings.seed: run}
    for other in study.store.runs(f"{run.name}-", study.data_hash) if "seed" in run.record["settings"] else []:
        if (other.group_title, other.code) == (run.group_title, run.code) and "seed" not in study.settings.changes:
            seeds.setdefault(other.settings.seed, other)
    for each in seeds.values():
        if each.record.get("kind") in ("reader", "fitted") and each.can_answer:
            spec = Spec(each.record["system"], entry(each.record["system"]), each.settings)
            lookup.is_up_to_date(each, spec, study.data.dev)
    return [each for each in seeds.values() if each.is_outdated == run.is_outdated]


def _grouped(systems: list[list[Run]]) -> list[Row]:
    """A row for each system. Neighbours that are single runs of one spec, with different seeds, share a row."""
    groups: list[list[Run]] = []
    for runs in systems:
        last = groups[-1] if groups else []
        is_alike = (
            last and len(runs) == 1 and (last[0].group_title, last[0].code) == (runs[0].group_title, runs[0].code)
        )
        if is_alike and runs[0].settings.seed not in [run.settings.seed for run in last]:
            last += runs
        else:
            groups.append(list(runs))
    titles = [runs[0].group_title if len(runs) > 1 else runs[0].title for runs in groups]
    return [
        Row(
            f"{title} ({n}: {runs[0].id[-16:-10]})" if titles.count(title) > 1 else title,
            runs[0].record["system"],
            runs,
        )
        for n, (title, runs) in enumerate(zip(titles, groups, strict=True), 1)
    ]


def _numbers(rows: list[Row], study: Study) -> pd.DataFrame:
    data, lines = study.data, []
    seeds = study.seeds("stanford_reader").values() if any(row.is_reader and len(row.runs) < 2 for row in rows) else ()
    reader = Row("", "stanford_reader", list(filter(None, seeds)))  # a reader with one seed is taken to vary as it does
    for row in rows:
        scored = {split: np.all([run.scored(c) for run in row.runs], axis=0) for split, c in data.scored.items()}
        if not any(mask.any() for mask in scored.values()):
            notes = left_out_notes(row.runs[0], data)
            raise RclibError(" ".join([f"{row.title} has no score on the questions of {data.label}.", *notes]))
        for split, corpus in ((split, corpus) for split, corpus in data.scored.items() if scored[split].any()):
            right = np.mean([run.correct(corpus) for run in row.runs], axis=0)[scored[split]]
            line = {"system": row.title, "split": split, "n": len(right), "runs": len(row.runs)}
            line |= dict(zip(("accuracy", "low", "high"), accuracy(right), strict=True))
            if row is not rows[0] and (gap := difference(row, rows[0], corpus, reader)):
                line |= dict(zip(("difference", "difference_low", "difference_high"), gap, strict=True))
            line |= pd.DataFrame([run.text_scores(corpus) for run in row.runs]).mean().to_dict()
            about = {"data": data.label_of(split), "left_out": row.runs[0].left_out(corpus)}
            lines.append(line | about | {"warning": row.runs[0].warning})
    table = pd.DataFrame(lines)
    return table[sorted(table, key=lambda name: name in ("data", "left_out", "warning"))]


def _readable(numbers: pd.DataFrame, study: Study) -> pd.DataFrame:
    rows: dict[str, dict[str, str]] = {}
    for line in numbers.to_dict("records"):
        split, cells = line["split"], rows.setdefault(line["system"], {"runs": str(line["runs"])})
        size = len(study.data.splits[split])
        part = f" (n = {line['n']:,})" if line["n"] < size else ""
        cells[f"{split} (n = {size:,})"] = f"{line['accuracy']:.1f} [{line['low']:.1f}, {line['high']:.1f}]{part}"
        for name, title in (("exact_match", "EM"), ("f1", "F1")):
            cells |= {f"{split} {title}": f"{line[name]:.1f}"} if name in line else {}
        if pd.notna(gap := line.get("difference")):
            interval = f"[{line['difference_low']:+.1f}, {line['difference_high']:+.1f}]"
            cells[f"{split} difference"] = f"{gap:+.1f} {interval}"
        if line["warning"]:
            cells["warning"] = line["warning"]
    table, order = pd.DataFrame(list(rows.values()), list(rows)).fillna(""), ["runs", "dev", "test", "eval", "warning"]
    return table[sorted(table, key=lambda name: order.index(name.split()[0]))].rename_axis("system")
