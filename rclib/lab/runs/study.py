"""The experiments on one data set: run a system, or find what has been run."""

import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import pandas as pd

from rclib import machine
from rclib.errors import Interrupted, RclibError
from rclib.ingest.datasets import Dataset, load_dataset
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.ingest.parsers import choose_parser
from rclib.lab.runs import code
from rclib.lab.runs.latest import RESULT_COLUMNS, Latest, latest_run
from rclib.lab.runs.naming import OURS, Plan, resolve, same_files
from rclib.lab.runs.run import Run, combined, differences, is_finished
from rclib.lab.runs.store import Store, fitting
from rclib.lab.systems.table import ABLATIONS, CONTROL, ENSEMBLE, NO_PARSE, SYSTEMS, Variant, check_names
from rclib.settings import Settings, load_settings
from rclib.storage import Damaged, clear_scraps, digest, write_json

__all__ = ["RESULT_COLUMNS", "Study", "latest_run"]


class Study:
    """`Study("cnn", epochs=2).run("stanford_reader")` trains that reader, or opens it if it has been trained.

    The run of a system that was last asked for, variants aside, is its *latest*. It is the one that `results.csv`
    lists and `rclib predict` uses, and the one whose seeds and variants the tables look for.
    """

    def __init__(self, dataset: str | Path | Settings = "demo", **changes: Any) -> None:
        self.settings = dataset.but(**changes) if isinstance(dataset, Settings) else load_settings(dataset, **changes)
        check_names(self.settings)
        self.folder = machine.outputs_dir() / self.settings.name
        self.store, self.latest = Store(self.settings.name, self.settings.device), Latest(self.settings.name)
        self._used: set[str] = set()  # the runs that it has handed out, which its tables may show

    @cached_property
    def data(self) -> Dataset:
        for folder in (self.folder, machine.cache_dir()):
            clear_scraps(folder)
        with _interruptible():
            return load_dataset(self.settings)

    @cached_property
    def corpus(self) -> str:
        """What tells this data from any other that systems learn from, or are only tested on."""
        splits = self.data.splits
        return digest(*(splits[name].fingerprint for name in (("train", "dev") if "train" in splits else splits)))

    def plan(self, system: Any, variant: Variant = None, **changes: Any) -> Plan:
        return resolve(system, self.settings).but(variant, **changes)

    def settings_of(self, system: Any, variant: Variant = None, **changes: Any) -> Settings:
        return self.plan(system, variant, **changes).settings

    # Making runs

    def run(self, system: Any, variant: Variant = None, **changes: Any) -> Run:
        """The finished run of a system with this study's settings. A run's folder stands for a trained system."""
        if isinstance(system, str | Path) and system not in OURS and is_finished(machine.locate(system)):
            return self.mark(self._borrow(Run(machine.locate(system))))
        plan = self.plan(system, variant, **changes)
        if plan.entry.members and not self.settings.trained_on:
            self.check_ready([plan.system], **changes)
            members = [run for member in plan.entry.members for run in self._run_seeds(member, **changes)]
            return self.blend(members, plan.key)
        run = self._make(plan)
        return run if variant else self.mark(run)

    def fill(self, system: Any, variant: Variant = None, seed: int | None = None, train: bool = True) -> Run | None:
        """`find`, for a table: a missing run is made if `train_missing` allows it, and the results are updated."""
        plan = self.plan(system)
        if plan.entry.members:
            members = [run for member in plan.entry.members for run in self.seeds(member, train=train).values()]
            return self.blend(list(filter(None, members)), plan.key) if all(members) else None
        latest, run = self._latest(plan), self.find(system, variant, seed)
        is_lent = bool(self.settings.trained_on) and variant is None and seed in (None, plan.settings.seed)
        if run is None and train and (self.settings.train_missing or is_lent) and self.can_run(system, variant):
            run = self._make(self._like(latest, plan, variant, seed))
        if run is not None:
            run = self._keep(run)
        return self.mark(run) if run and variant is None and latest in (None, run) else run

    def seeds(self, system: Any, variant: Variant = None, train: bool = True) -> dict[int, Run | None]:
        """A system's run for each seed that the settings ask for, and for the latest run's, as `fill` gives them."""
        plan = self.plan(system)
        latest, numbers = self._latest(plan), plan.seeds
        if latest and plan.entry.learns and latest.settings.seed not in numbers:
            numbers.append(latest.settings.seed)
        return {seed: self.fill(system, variant, seed, train) for seed in numbers}

    def ensemble(self, members: Sequence[Run], latest: bool = True) -> Run:
        """The run that averages the members' probabilities."""
        name, ids = members[0].name + ENSEMBLE, sorted(member.id for member in members)
        about = {"title": f"{members[0].title}, ensemble", "settings": members[0].record["settings"], "members": ids}
        run = self._combine(members, name, about)
        return self.mark(run) if latest else run

    def blend(self, members: Sequence[Run], name: str | None = None) -> Run:
        """The run that multiplies the members' probabilities, each to a power fitted on dev."""
        if lacking := [member.id for member in members if not member.covers(self.data.dev)]:
            raise RclibError(f"A blend is fitted on dev, for which {lacking[0]} has no predictions.")
        about: dict[str, Any] = {"members": [member.id for member in members], "settings": {}}
        if name is None:
            name = "_plus_".join(dict.fromkeys(member.name for member in members))
            about["title"] = " + ".join(dict.fromkeys(member.title for member in members))
        return self.mark(self._combine(members, name, about))

    def mark(self, run: Run) -> Run:
        """Make a run its system's latest."""
        data, seed = self.data, None if run.members else run.record["settings"].get("seed")
        rows, further = [], []
        for split, corpus in ((split, corpus) for split, corpus in data.scored.items() if run.covers(corpus)):
            label = data.label_of(split) + (f", set {corpus.fingerprint[:6]}" if split == "eval" else "")
            rows.append((run.name, split, len(corpus), round(run.accuracy(corpus), 3), label, seed, run.id))
            further.append(run.text_scores(corpus))
        note = {"run": run.id, "corpus": self.corpus, "results": rows, "further": further}
        about = {"label": data.label, "description": data.describe(), "family": data.family, "origin": data.origin}
        self.latest.mark(run.name, note, about)
        return run

    # Finding them

    def find(self, system: Any, variant: Variant = None, seed: int | None = None, train: bool = False) -> Run | None:
        """The latest run, or its counterpart with another seed or variant. It trains nothing, and writes nothing."""
        if train:
            return self.fill(system, variant, seed)
        if isinstance(system, str) and system not in SYSTEMS and (named := self.extra(system)):
            return named
        plan = self.plan(system)
        if plan.entry.members:
            members = [self.find(name, seed=n) for name in plan.entry.members for n in self.plan(name).seeds]
            ids = sorted(member.id for member in members if member)
            return self.store.open(self._combined_id(plan.key, ids)) if all(members) else None
        latest = self._latest(plan)
        wanted = self._like(latest, plan, variant, seed)
        runs = [run for run in self.store.finished(wanted.key) if run.record["corpus"] == self.corpus]
        runs = [run for run in runs if wanted.is_of(run.record) and run.record.get("choices") == wanted.choices]
        has_files = partial(same_files, other=latest.record) if latest else wanted.has_asked_files
        run = max((run for run in runs if has_files(run.record)), key=lambda run: run.record["finished"], default=None)
        self._used |= {run.id} if run else set()
        return run

    def extras(self) -> list[Run]:
        """The latest runs that are not rclib's own: users' systems, scored files, and systems trained elsewhere."""
        keys = (key for key in self.latest.notes(self.corpus) if key.removesuffix(ENSEMBLE) not in OURS)
        return list(filter(None, map(self.extra, keys)))

    def extra(self, key: str) -> Run | None:
        """The one of the `extras` that has this name."""
        note = None if key in OURS or not re.fullmatch(r"[\w-]+", key) else self.latest.note(key)
        run = self.store.open(note["run"]) if note and note["corpus"] == self.corpus else None
        self._used |= {run.id} if run else set()
        return run

    def like_latest(self, system: Any, variant: Variant, seed: int | None) -> Settings:
        """The latest run's settings, under the user's changes, with another variant or seed."""
        plan = self.plan(system)
        return self._like(self._latest(plan), plan, variant, seed).settings

    def is_stored(self, plan: Plan) -> bool:
        """Whether a plan's run has been trained, though perhaps not yet scored on every split."""
        return self.store.open(plan.run_id(self.corpus)) is not None

    def has_run(self, system: Any, variant: Variant = None) -> bool:
        """Whether `run` would find its work done. It is not for blends."""
        corpus = self.corpus  # first, as missing data is the first thing to hear about
        run = self.store.open(self.plan(system, variant).run_id(corpus))
        return run is not None and (run.has_scores(self.data.scored) or not run.can_answer)

    def can_run(self, system: Any, variant: Variant = None) -> bool:
        """False for what must learn where there is nothing to learn from, and for what needs a missing parser."""
        plan = self.plan(system, variant)
        if plan.entry.learns and self.settings.trained_on:
            return variant is None and self._lender(plan) is not None
        if plan.entry.learns and "train" not in self.data.splits:
            return False
        settings = plan.settings
        only_parses = system == "frame_rules" or (system == "classifier" and settings.features == ("dependency_match",))
        return not only_parses or choose_parser(settings.parser, settings.parser_model, settings.device) is not None

    def check_ready(self, systems: Sequence[Any], **changes: Any) -> None:
        """Fail now, not after hours of other work, if the data or a system's vectors, parser or model cannot be had."""
        for system in systems if not self.settings.trained_on else ():
            for part in self.plan(system).entry.members or [system]:
                corpus = self.corpus
                self.plan(part, **changes).run_id(corpus)

    def changes_nothing(self, system: Any, variant: Variant) -> bool:
        """Whether the system, or the control if this is one of its ablations, is already as the variant would be."""
        plan = self.plan(system)
        plain = self._like(self._latest(plan), plan, None, None)
        is_ablation = isinstance(variant, str) and variant in ABLATIONS.keys() - {CONTROL}
        return plain.but(CONTROL if is_ablation else None).choices == plain.but(variant).choices

    def results(self) -> pd.DataFrame:
        """A row for each system's latest run on each split, as in `results.csv`."""
        return self.latest.results(self.corpus)

    def save_table(self, name: str, table: pd.DataFrame) -> None:
        """Write `tables/<name>.csv`, with the name of the data in every row. The split `eval` has a name of its own."""
        data, table = self.data, table.reset_index()
        if "data" not in table:
            table["data"] = data.label
            if "split" in table and "eval" in data.splits:
                table.loc[table["split"] == "eval", "data"] = data.label_of("eval")
        write_csv(self.folder / "tables" / f"{name}.csv", table)
        write_json(self.folder / "tables" / f".{name}.runs", sorted(self._used))

    def shipped_table(self, name: str, runs: Iterable[Run]) -> pd.DataFrame:
        """The rows of a reference table that were measured on these very runs: for what predictions cannot redo."""
        file = self.store.reference.parent / "tables" / f"{name}.csv"
        table = pd.read_csv(file, dtype={"questions": str}) if file.exists() else pd.DataFrame()
        return table[table["run"].isin([run.id for run in runs])] if "run" in table else pd.DataFrame()

    def _make(self, plan: Plan) -> Run:
        if plan.entry.learns and self.settings.trained_on:
            if lender := self._lender(plan):
                return self._borrow(lender)
            raise RclibError(f"`trained_on` is {self.settings.trained_on}, which has no finished run of {plan.key}.")
        if plan.entry.learns and "train" not in self.data.splits:
            raise RclibError(
                f"{plan.title} must be trained, and '{self.settings.name}' has no training questions. To score one "
                "that was trained elsewhere, set `trained_on` to that data set, or to the folder of its run."
            )
        corpus = self.corpus
        if run := self.store.open(id := plan.run_id(corpus)):
            if run.is_earlier and plan.entry.learns:
                print(f"Opened {id}, which an earlier version of rclib made.", file=machine.notices())
            return self._keep(run)
        self._say_why(plan)
        splits = self.data.splits
        train = splits["train"].sample(plan.settings.train_fraction, seed=0) if "train" in splits else None
        return self._fit(id, plan.record, plan.made, train, self.data.scored)

    def _combine(self, members: Sequence[Run], name: str, about: dict[str, Any]) -> Run:
        system = combined(name, members)
        scored = {k: corpus for k, corpus in self.data.scored.items() if all(run.covers(corpus) for run in members)}
        record = {"system": name, "name": name, **about, "code": code.sources([type(system).__module__])}
        fraction = max(self._keep(run).settings.train_fraction for run in members)
        train = self.data.train.sample(fraction, seed=0) if "train" in self.data.splits else None
        return self._fit(self._combined_id(name, sorted(about["members"])), record, system, train, scored)

    def _combined_id(self, name: str, members: list[str]) -> str:
        edits = code.edited(
            code.sources(["rclib.lab.systems.cascade" if name == "best" else "rclib.lab.systems.blends"])
        )
        own = {file: value for file, value in edits.items() if Path(file).stem in ("blends", "cascade", "linear")}
        return f"{name}-{digest(members, *filter(None, [own]))}"

    def _fit(self, id: str, record: dict[str, Any], system: Any, train: Any, scored: Any) -> Run:
        record = {**record, "corpus": self.corpus, "data": self.data.describe()}
        train = next(iter(scored.values())).take([]) if train is None else train
        with _interruptible():
            fill = partial(fitting, record["system"], system, train, scored)
            return self._keep(self.store.open(id) or self.store.make(id, record, fill))

    def _lender(self, plan: Plan) -> Run | None:
        if is_finished(folder := Path(source := self.settings.trained_on or "")):
            return run if (run := Run(folder, self.settings.device)).name.removesuffix(NO_PARSE) == plan.key else None
        return latest_run(load_settings(source, device=self.settings.device), plan.key)

    def _borrow(self, source: Run) -> Run:
        """A run that answers this data with a system that was trained on other data."""
        origin = source.record["data"].removeprefix("Data: ").partition(". Questions:")[0]
        own = {"name": f"{source.name}_from_elsewhere", "title": f"{source.title}, trained on {origin}"}
        kept = {key: source.record[key] for key in ("system", "settings", "history")}
        about = {"corpus": self.corpus, "data": self.data.describe(), "borrowed": str(source.folder), "code": {}}
        id = f"{own['name']}-{digest(source.id, self.corpus)}"
        return self._keep(self.store.make(id, own | kept | about, lambda _: {}))

    def _keep(self, run: Run) -> Run:
        self._used.add(run.id)
        run = self.store.adopt(run)
        with _interruptible():
            run.keep_scores(self.data.scored)
        return run

    def _run_seeds(self, system: str, **changes: Any) -> list[Run]:
        plan = self.plan(system, **changes)
        first, *others = (self._make(plan.but(seed=seed)) for seed in plan.seeds)
        return [self.mark(first), *others]

    def _say_why(self, plan: Plan) -> None:
        """Where only the code tells a new run from one that is there already."""
        alike = [run for run in self.store.finished(plan.key) if run.record.get("choices") == plan.choices]
        alike = [run for run in alike if (run.name, run.record["corpus"]) == (plan.record["name"], self.corpus)]
        last = max(alike, key=lambda run: run.record["finished"], default=None)
        if last and (changed := differences(plan.edited, last.record.get("edited", {}))):
            print(f"{changed} has changed since the run {last.id}, so this is a new run.", file=machine.notices())

    def _latest(self, plan: Plan) -> Run | None:
        """The latest run, unless it is of other data or code, or goes against a setting that the user has asked for."""
        run = None
        with suppress(Damaged):  # the note is made again
            run = latest_run(self.settings, plan.key)
        if run is None or run.members or run.record["corpus"] != self.corpus or not plan.is_of(run.record):
            return None
        theirs = run.record["choices"]
        is_asked = all(theirs.get(name) == plan.choices.get(name) for name in self.settings.changes)
        return run if is_asked and plan.has_asked_files(run.record) else None

    def _like(self, latest: Run | None, plan: Plan, variant: Variant, seed: int | None) -> Plan:
        kept = {*self.settings.changes, *("attention", "features") * bool(plan.parts)}
        theirs = {name: getattr(latest.settings, name) for name in plan.entry.uses if latest and name not in kept}
        return plan.but(variant, **theirs | ({} if seed is None else {"seed": seed}))


@contextmanager
def _interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted from None
