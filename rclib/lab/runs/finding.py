"""Which stored runs a name means. Nothing here trains, writes, or calls a user's function.

A name and its settings mean the run with exactly that key, and no other run stands in for it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from rclib.config.settings import DATA, in_words
from rclib.lab.runs import source
from rclib.lab.runs.combinations import blend, ensemble
from rclib.lab.runs.inputs import inputs_at_hand
from rclib.lab.runs.record import NAME_INPUTS, is_finished
from rclib.lab.runs.result import Result
from rclib.lab.runs.run import Run, are_other_objects
from rclib.lab.runs.spec import Spec, spec_like
from rclib.lab.runs.titles import agrees
from rclib.lab.runs.transfer import find_transfer
from rclib.lab.systems.table import ENSEMBLE, NO_PARSE, is_ours, is_system
from rclib.lab.systems.variants import is_variant, owner
from rclib.util import user_code
from rclib.util.errors import RclibError
from rclib.util.storage import digest

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study

MOST_LISTED = 12  # runs, in a message


def runs_of(study: "Study", spec: Spec, any_seed: bool = False) -> list[Run]:
    """The runs with a spec's key. Those of today's code come first, and then the newest."""
    ignored = {"seed": None} if any_seed else {}
    runs = [
        run
        for run in study.store.runs(spec.name)
        if isinstance(run, Run)
        and run.name.removesuffix(NO_PARSE) == spec.name
        and run.record.choices | ignored == spec.choices | ignored
        and _has_code_of(run, spec)
    ]
    runs = [run for run in runs if is_on_data(run, study)]  # only now is the data opened
    if not runs:
        return []
    # What is not on this machine, as the shipped runs' vectors are not, is known by its name.
    inputs = None if study.is_reference else inputs_at_hand(spec)
    if inputs is None:
        runs = [run for run in runs if _names_inputs_of(run, spec)]
    else:
        runs = [run for run in runs if run.record.inputs == inputs.hashes]
    return sorted((run.with_code_of(spec) for run in runs), key=lambda run: run.is_outdated)


def find(study: "Study", spec: Spec) -> Result | None:
    """The run that a spec means. A blend is computed from its members, if all of them are there."""
    if spec.entry.learns and spec.settings.trained_on:
        trained = study.find_trained(spec)
        return find_transfer(study, trained) if trained else None
    if spec.entry.members:
        rows = [seeds(study, member) for member in spec.members()]
        members = [run for row in rows for run in row]
        return blend(members, lambda: study.data.dev, spec.name) if all(rows) else None
    return next(iter(runs_of(study, spec)), None)


def seeds(study: "Study", spec: Spec, further: bool = False) -> list[Result]:
    """A spec's runs for the seeds that it asks for and, if there is one, for `further` seeds."""
    if spec.entry.members or not spec.entry.neural:
        return list(filter(None, [find(study, spec)]))
    if spec.settings.trained_on:
        return list(filter(None, (find(study, each) for each in each_seed(spec))))
    runs = runs_of(study, spec, any_seed=True)
    asked = [run for run in runs if _seed(run) in spec.seeds]
    if not asked:
        return []
    return one_for_each_seed([*asked, *runs] if further else asked, spec.settings.reuse)


def seeds_to_compare(study: "Study", spec: Spec) -> list[Result]:
    """All the seeds that there are, unless the caller has set `seed` or `seeds`."""
    changes = spec.given.changes
    if "seed" in changes and "seeds" not in changes:
        return list(filter(None, [find(study, spec)]))
    return seeds(study, spec, further="seeds" not in changes)


def each_seed(spec: Spec) -> list[Spec]:
    """A spec for each seed that one asks for. A run's folder, as `trained_on`, has just its own."""
    trained_on = spec.settings.trained_on
    if not spec.entry.neural or (trained_on and is_finished(Path(trained_on))):
        return [spec]
    return [spec.with_seed(seed) for seed in spec.seeds]


def one_for_each_seed(runs: Sequence[Result], any_code: bool) -> list[Result]:
    """The first run of each seed, of those that had the code and the inputs of the very first."""
    first = runs[0]
    by_seed: dict[int, Result] = {}
    for run in runs:
        same_source = source.are_alike(run.record.source, first.record.source)
        other_objects = any(map(are_other_objects, run.record.code, first.record.code))
        same_code = same_source and not other_objects and run.is_outdated == first.is_outdated
        if (same_code or any_code) and run.record.inputs == first.record.inputs:
            by_seed.setdefault(_seed(run), run)
    return [by_seed[seed] for seed in sorted(by_seed)]


def named(study: "Study", name: str) -> list[Result]:
    """The runs, one for each seed, that a text means.

    It is a system, a variant, an ensemble, a run's id or title, or the short name of a user's code.
    """
    if spec := spec_named(study, name):
        return seeds_to_compare(study, spec)
    runs = on_data(study)
    if by_id := [run for run in runs if run.id == name]:
        return by_id
    runs = [run for run in runs if not run.members]
    if called := [run for run in runs if name in (run.name, run.plain_title)]:
        return _by_short_name(study, name, called)
    if titled := [run for run in runs if run.title == name]:
        return titled[:1]
    if titled := [run for run in runs if run.group_title == name]:
        return one_for_each_seed(titled, study.settings.reuse)
    if name.endswith(ENSEMBLE):
        members = named(study, name.removesuffix(ENSEMBLE))
        return [ensemble(members)] if len(members) > 1 else []
    return []


def spec_named(study: "Study", name: str) -> Spec | None:
    """The spec of a system or, unless the user has a run of that name, of a variant."""
    if is_system(name):
        return study.spec(name)
    is_users = any(run.name == name for run in study.store.runs(f"{name}-"))
    if is_variant(name, study.settings.features) and not is_users:
        return study.spec(owner(name), name)
    return None


def _by_short_name(study: "Study", name: str, runs: list[Result]) -> list[Result]:
    """`runs` are those that are called so, newest first."""
    systems = {run.record.system for run in runs}
    files = sorted(each for each in systems if user_code.file_of(each).is_file())
    if len(files) > 1:
        raise RclibError(f"{name} may mean {' or '.join(files)}. Name one of those.")
    newest = runs[0]
    if newest.record.kind in ("predictions", "transfer"):
        return [newest]
    found = seeds_to_compare(study, spec_like(newest.record, study.settings))
    return [run for run in found if run.name == newest.name]


def extras(study: "Study") -> list[list[Result]]:
    """The users' systems, scored files and transfers, each as the seeds of its newest code."""
    runs = on_data(study)
    groups: dict[tuple, list[Result]] = {}
    for run in runs:
        if not is_ours(run.name) and not run.record.ablation:
            choices = digest(run.record.choices | {"seed": None})
            files = [name for name in run.record.code if user_code.file_of(name).is_file()]
            groups.setdefault(
                (run.name, run.plain_title, choices, _origin(run), *files), []
            ).append(run)
    rows = []
    for group in groups.values():
        group.sort(key=lambda run: run.is_outdated)
        rows.append(one_for_each_seed(group, study.settings.reuse))

    # A blend that was stored is shown only for as long as its members are.
    shown = {run for row in rows for run in row}
    rows = [
        row for row in rows if all(each in shown or is_ours(each.name) for each in row[0].members)
    ]
    return sorted(rows, key=lambda row: (row[0].name, len(row[0].differences), row[0].title))


def on_data(study: "Study", prefix: str = "") -> list[Result]:
    return [run for run in study.store.runs(prefix) if is_on_data(run, study)]


def is_on_data(run: Result, study: "Study") -> bool:
    if study.data_hash:
        return run.record.corpus == study.data_hash
    # The data is not on this machine, so it is known only by its parameters.
    asked = {k: in_words(v) for k, v in study.settings.changes.items() if k in DATA}
    return run.record.data_changes | {"eval_path": ""} == asked | {"eval_path": ""}


def what_exists(study: "Study", name: str) -> str:
    """For a message about a run that is missing: the runs of that system that there are."""
    names = (name, name + NO_PARSE)
    runs = [run for run in study.store.runs() if run.name in names or run.plain_title == name]
    if not runs:
        return ""
    lines = ["", "These runs exist. Name one by its id or folder, or give its settings with -p:"]
    for run in runs[:MOST_LISTED]:
        changes = ", ".join(f"{k}={v}" for k, v in run.record.data_changes.items())
        elsewhere = "" if is_on_data(run, study) else f", on other questions {changes}".rstrip()
        lines.append(f"  {run.id}  {run.title}{elsewhere}")
    if len(runs) > MOST_LISTED:
        lines.append(f"  and {len(runs) - MOST_LISTED} more, which `rclib runs` lists")
    if any(run.record.inputs for run in runs):
        lines.append("A run must also have had the same vectors, parser or model, by content.")
    return "\n".join(lines)


def _origin(run: Result) -> str:
    """The data that a transfer was trained on, as far as the caller had changed it."""
    return digest({k: v for k, v in run.differences.items() if k in DATA})


def _seed(run: Result) -> int:
    return run.record.settings.get("seed", 0)


def _has_code_of(run: Run, spec: Spec) -> bool:
    """Whether a run is of the user's code that a spec names. Its file may have been moved."""
    if len(run.record.code) != len(spec.code):
        return False
    for recorded, wanted in zip(run.record.code, spec.code, strict=True):
        if recorded == wanted or (user_code.is_passed(recorded) and user_code.is_passed(wanted)):
            continue
        if Path(recorded).name != Path(wanted).name or user_code.is_available(recorded):
            return False
    return True


def _names_inputs_of(run: Run, spec: Spec) -> bool:
    names = {"embeddings", *NAME_INPUTS} & spec.hyperparameters.keys() & run.record.settings.keys()
    return all(agrees(n, run.record.settings[n], spec.hyperparameters[n]) for n in names)
