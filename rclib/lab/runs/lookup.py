"""Which stored run a spec means. Nothing here trains, writes or downloads."""

import random
from collections.abc import Iterable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import rclib
from rclib.config.settings import PARAMETERS, Settings, in_words
from rclib.data.corpus import Corpus
from rclib.ingest.cache import content_digest
from rclib.ingest.prepare import corpus_of
from rclib.ingest.vectors import locate_vectors
from rclib.lab.runs import source
from rclib.lab.runs.run import Run, replay_sample
from rclib.lab.runs.spec import INPUTS, Spec, as_json, hyperparameter_changes
from rclib.lab.runs.store import RunStore
from rclib.lab.systems.table import NO_PARSE
from rclib.util import machine, user_code
from rclib.util.errors import RclibError

LOSS_TOLERANCE = 1e-3  # relative; another machine rounds differently


def inputs_of(spec: Spec) -> tuple[dict[str, Any], dict[str, Any]]:
    """What identifies the vectors, weights, parser or language model that a spec reads; and the settings that result.

    It fails if one of them cannot be had.
    """
    settings = spec.settings
    if spec.entry.neural and settings.init_from:
        return {"weights": content_digest(Path(settings.init_from) / "weights.pt")}, {}
    if spec.entry.neural and settings.embeddings != "random":
        return {
            "vectors": content_digest(locate_vectors(settings.embeddings, settings.embedding_dim))
        }, {}
    if spec.entry.neural or not {"parser", "language_model"} & set(spec.entry.uses):
        return {}, {}
    with user_code.reporting_errors():
        system: Any = spec.entry.make(settings)
    if (
        spec.system == "masked_lm"
    ):  # the default of `lm_words` depends on the device, and a run must not
        return system.identity, {"lm_words": system.identity["words"]}
    if parser := getattr(system, "parser", None):
        return {"parser": parser.identity}, {
            "parser": parser.name,
            "parser_model": settings.parser_model,
        }
    return {}, {"parser": "none"} if getattr(system, "lacks_parses", False) else {}


def runs_of(store: RunStore, spec: Spec, data_hash: str | None) -> list[Run]:
    """The runs of a spec's system, whatever their hyperparameters. Those whose code has moved are pointed to it."""
    found = []
    for run in store.runs(spec.name, data_hash):
        record = run.record
        if run.name.removesuffix(NO_PARSE) != spec.name:
            continue
        if run.code != spec.code:
            if [Path(name).name for name in run.code] != [Path(name).name for name in spec.code]:
                continue
            is_a_copy = "source" in record and source.is_unchanged(record, spec.code)
            if not is_a_copy and any(map(user_code.is_available, set(run.code) - set(spec.code))):
                continue
            moved = {
                name: spec.hyperparameters[name]
                for name in ("attention", "features")
                if spec.parts
                if name in record["settings"]
            }
            record |= {"system": spec.system, "settings": record["settings"] | moved}
        if (
            spec.entry.defaults and "defaults" not in record
        ):  # version 0.1 ignored them, and its title must show that
            record["defaults"] = spec.entry.defaults
            vars(run).pop("differences", None)
        if (
            record.get("arguments") == spec.arguments
        ):  # the record has only the names of any objects among them
            run.arguments = spec.settings.arguments
        found.append(run)
    return found


def matching(
    store: RunStore, spec: Spec, data_hash: str, inputs: dict[str, Any] | None
) -> list[Run]:
    """The runs that have a spec's hyperparameters and, unless those are unknown, its `inputs`. Newest first."""

    def matches(record: dict[str, Any]) -> bool:
        if "version" in record or not user_code.is_name(spec.system):
            return record["choices"] == spec.choices and inputs in (None, record["inputs"])
        # Version 0.1 recorded only some of the hyperparameters of a user's system.
        known = {*record["settings"], *spec.arguments} - INPUTS
        same_inputs = not record["inputs"] or inputs in (None, record["inputs"])
        return (
            record["choices"] == {k: v for k, v in spec.choices.items() if k in known}
            and same_inputs
        )

    runs = [
        run
        for run in runs_of(store, spec, data_hash)
        if "choices" in run.record and matches(run.record)
    ]
    return [
        run
        for run in runs
        if not any(file.endswith(".py") for file in run.record.get("edited", ()))
    ]


def offline_inputs(spec: Spec) -> dict[str, Any] | None:
    """`inputs_of`, or None if they are not on this machine."""
    try:
        with machine.staying_offline():
            return inputs_of(spec)[0]
    except RclibError:
        return None


def first_losses(spec: Spec, dev: Corpus) -> list[float]:
    """A few numbers that show how today's code trains, from a trial on a few questions.

    For a reader they are its first losses. For the classifier they sum up its features; for a user's class, its scores.
    """
    if not spec.entry.learns or spec.system == "masked_lm":
        return []
    sample = replay_sample(dev)
    with user_code.reporting_errors(spec.system), TemporaryDirectory() as folder:
        system = new_system(spec)
        if spec.entry.neural:
            return system.first_losses(corpus_of(sample))
        if "rclib.lab.systems.ranker" in spec.entry.modules:
            values = system.features(sample).to_numpy()
        else:
            try:
                system.fit(sample, sample, Path(folder))
                values = system.scores(sample)
            except ValueError:  # it needs more questions than these
                return []
    values = np.nan_to_num(np.ravel(values), posinf=0, neginf=0)
    return (np.random.default_rng(0).normal(size=(8, len(values))) @ np.arcsinh(values)).tolist()


def new_system(spec: Spec) -> Any:
    """The system, not yet fitted. A user's code may draw from the global generators, so those are seeded too."""
    if spec.code:
        random.seed(spec.settings.seed)
        np.random.seed(spec.settings.seed)
    return spec.entry.make(spec.settings)


def same_losses(recorded: list[float], losses: list[float]) -> bool:
    return len(recorded) == len(losses) and np.allclose(
        recorded, losses, rtol=LOSS_TOLERANCE, atol=1e-5
    )


def is_up_to_date(run: Run, spec: Spec, dev: Corpus) -> bool:
    """Whether today's code would make this run: the same source, the same first updates, and the same answers."""
    if (
        run.has_replayed is None
        and not run.is_outdated
        and run.can_answer
        and spec.entry.kind != "function"
    ):
        run.has_replayed = _replays(run, spec, dev)
    return not run.is_outdated


def _replays(run: Run, spec: Spec, dev: Corpus) -> bool:
    is_this_version = run.record.get("version") == rclib.__version__
    if is_this_version and not same_losses(run.record["losses"], first_losses(spec, dev)):
        return False
    try:
        system = run.load(spec.entry, spec.settings)
    except RclibError:
        run.check_files()  # unless one is damaged, the weights no longer fit the code
        return False
    if replays := run.replays(system, dev):
        run.system = system
    return replays


def nearest(runs: Iterable[Run]) -> Run | None:
    """Of runs that are newest first, the one that differs least from the recipe."""
    return min(runs, key=lambda run: (len(run.differences), run.is_outdated), default=None)


def named(store: RunStore, system: Any, settings: Settings, data_hash: str | None) -> Run | None:
    """For reading: the `nearest` run of a system that has the values which the caller asked for.

    `system` may be a spec, or what a run is called: its id, its title, or the short name of a user's code.
    """
    if isinstance(system, Spec):
        runs = runs_of(store, system, data_hash)
        runs = [
            run
            for run in runs
            if not run.record.get("ablation") or run.record.get("choices") == system.choices
        ]
        return nearest(run for run in runs if not disagreements(run, system.settings))
    runs = [run for run in store.runs(data_hash=data_hash) if not disagreements(run, settings)]
    plain = [
        run
        for run in runs
        if system in (run.name, run.plain_title) and not run.record.get("ablation")
    ]
    runs = plain or [run for run in runs if system in (run.id, run.title)]
    if len(files := {run.record["system"] for run in runs}) > 1:
        raise RclibError(f"{system} may mean {' or '.join(sorted(files))}. Name one of those.")
    return nearest(runs)


def disagreements(run: Run, settings: Settings) -> list[str]:
    """The hyperparameters that the caller has set, and that a run had other values of."""
    if run.members:
        return [
            name
            for member in run.members
            for name in disagreements(member, settings)
            if name != "seed"
        ]
    had = (
        run.record["settings"]
        | dict.fromkeys(run.record.get("takes", ()))
        | run.record.get("arguments", {})
    )
    values = settings.model_dump(mode="json", include=set(PARAMETERS)) | as_json(settings.arguments)
    asked = list(hyperparameter_changes(settings))
    if settings.changes.get("parser") in ("spacy", "stanza", "none"):
        asked.append("parser")
    return [
        name for name in asked if name in had and in_words(had[name]) != in_words(values.get(name))
    ]
