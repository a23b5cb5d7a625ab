"""The paper's Table 2, filled with whatever has been run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.ingest.datasets import TITLES, Dataset
from rclib.lab.analysis import published
from rclib.lab.analysis.intervals import Estimate, accuracy
from rclib.lab.analysis.recipes import command, departures
from rclib.lab.runs.run import Run
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import BASELINES, CONTROL, ENSEMBLE, PAPER

NOT_RUN = "not run"


@dataclass(frozen=True)
class Row:
    """A system's runs, one for each seed, and the commands that would make the missing ones."""

    title: str
    system: str
    runs: Sequence[Run]
    missing: Sequence[str] = ()
    relabel: bool = True

    @property
    def is_reader(self) -> bool:
        """Whether its runs vary with their seed."""
        return bool(self.runs) and "updates" in self.runs[0].history

    def covers(self, corpus: Corpus) -> bool:
        return bool(self.runs) and all(run.covers(corpus) for run in self.runs)

    def text_scores(self, corpus: Corpus) -> dict[str, float]:
        return pd.DataFrame([run.text_scores(corpus) for run in self.runs]).mean().to_dict()

    def correct(self, corpus: Corpus) -> np.ndarray:
        """For each question, the share of the runs that get it right."""
        return np.mean([run.correct(corpus) for run in self.runs], axis=0)

    def accuracy(self, corpus: Corpus) -> Estimate:
        return accuracy(self.correct(corpus))

    def spread(self, corpus: Corpus) -> float | None:
        """The standard deviation over seeds."""
        return float(np.std([run.accuracy(corpus) for run in self.runs], ddof=1)) if len(self.runs) > 1 else None

    def published(self, data: Dataset, split: str) -> float | None:
        name, corpus = self.runs[0].name if self.runs else self.system, published.beside(data)
        return published.accuracy(name, corpus, split, self.relabel) if corpus else None


def row_of(run: Run, title: str | None = None) -> Row:
    return Row(title or run.title, run.record["system"], [run], relabel=run.settings.relabel)


def find_row(study: Study, system: Any, variant: str | None = None, train: bool = True) -> Row:
    """A system's runs over its seeds."""
    plan, seeds = study.plan(system), study.seeds(system, variant, train)
    runs = [run for run in seeds.values() if run]
    can_be_made = "train" in study.data.splits or not plan.entry.learns
    missing = [command(study, plan.system, variant, seed) for seed, run in seeds.items() if not run and can_be_made]
    relabel = runs[0].settings.relabel if runs else variant != "original_ids"
    return Row(runs[0].title if runs else plan.title, plan.system, runs, missing, relabel)


def found_row(study: Study, system: Any) -> Row:
    """The same, but nothing is trained."""
    return find_row(study, system, train=False)


def table_2_rows(study: Study) -> dict[str, Row]:
    """Every row, in the paper's order, and then the user's own. Only what needs no training is run unasked."""
    rows, own = {}, study.plan(study.settings.system)
    for system in PAPER:
        if system in BASELINES:
            rows[system] = row_of(study.run(system))
        elif "train" not in study.data.splits or study.settings.trained_on:
            if study.can_run(system) and (run := study.run(system)).name == system:
                rows[system] = row_of(run)
        elif system == "stanford_reader":
            latest = study.fill(system)
            budget = "" if study.changes_nothing(system, CONTROL) else " (the ablations' budget)"
            for variant, remark in (("original_ids", f", original ids{budget}"), ("relabeled_ids", ", relabeling")):
                row = find_row(study, system, variant)
                rows[variant] = replace(row, title=row.title + remark)
                rows[variant + ENSEMBLE] = _ensemble(study, rows[variant], latest=latest in row.runs)
        else:
            rows[system] = find_row(study, system)
            if system == "window_memnet_selfsup":
                rows[system + ENSEMBLE] = _ensemble(study, rows[system], latest=True)
    if not own.entry.learns:
        study.run(own.system)
    shown = {run for row in rows.values() for run in row.runs}
    return rows | {run.name: row_of(run) for run in study.extras() if run not in shown}


def _ensemble(study: Study, members: Row, latest: bool) -> Row:
    runs = [study.ensemble(members.runs, latest)] if len(members.runs) > 1 else []
    name = f"{members.title}, ensemble" + (f" of {len(members.runs)}" if runs else "")
    variant = "original_ids" if members.system == "stanford_reader" and not members.relabel else None
    lone = members.runs[0] if len(members.runs) == 1 and not members.missing else None
    second = [command(study, members.system, variant, lone.settings.seed + 1)] if lone else []
    return Row(name, members.system + ENSEMBLE, runs, second, members.relabel)


def score_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """Ours with 95% intervals and, in columns of their own, any published scores for this task."""
    corpus, cells = published.beside(data), {}
    for row in rows:
        cells[row.title] = own = dict[tuple[str, str], Any]()
        for split, scored in data.scored.items():
            ours = f"Ours: {data.eval_kind if split == 'eval' else data.label}"
            own[ours, f"{split} (n = {len(scored):,})"] = f"{row.accuracy(scored)}" if row.covers(scored) else NOT_RUN
            if row.covers(scored):
                own |= {(ours, f"{split} {name}"): value for name, value in row.text_scores(scored).items()}
        if corpus:
            own |= {
                (f"Published: official {TITLES[corpus]}", each): row.published(data, each) for each in ("dev", "test")
            }
    return pd.DataFrame.from_dict(cells, orient="index")


def long_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """The same figures as numbers, a line for each row and split."""
    lines = [
        (row.title, split, len(corpus), len(row.runs), *row.accuracy(corpus), row.spread(corpus), ids)
        for row in rows
        for ids in [" ".join(run.id for run in row.runs)]
        for split, corpus in data.scored.items()
        if row.covers(corpus)
    ]
    columns = ["system", "split", "n", "runs", "value", "low", "high", "seed_sd", "run_names"]
    return pd.DataFrame(lines, columns=columns).set_index("system")


def run_table(rows: Sequence[Row], study: Study) -> pd.DataFrame:
    """What stands behind each learned row."""
    corpus, lines = study.data.splits[study.data.headline], {}
    for row in rows:
        if row.covers(corpus) and "train_questions" in row.runs[0].record and not row.runs[0].history.empty:
            run, spread = row.runs[0], row.spread(corpus)
            changed = {k: v for k, v in departures(study, run).items() if k != "relabel"}
            lines[row.title] = {
                "seeds": len(row.runs),
                "mean ± s.d. over seeds": f"{row.accuracy(corpus).value:.1f}" + (f" ± {spread:.1f}" if spread else ""),
                "training questions": f"{run.record['train_questions']:,}",
                "epochs": _epochs(run) if row.is_reader else "",
                "seconds a run": round(np.mean([run.record["seconds"] for run in row.runs])),
                "changed from the data set's file": ", ".join(f"{k} = {v}" for k, v in changed.items()),
            }
    return pd.DataFrame.from_dict(lines, orient="index")


def _epochs(run: Run) -> str:
    """How long a reader trained, and whether that is where its score ends."""
    curve = run.history
    is_cut = curve.epoch.iloc[-1] < run.settings.epochs
    remark = ", stopped by its budget" if is_cut else ", still rising" * is_rising(run.record["history"])
    return f"{curve.epoch.iloc[-1]:.3g}{remark}"


def is_rising(history: Sequence[dict[str, float]]) -> bool:
    """Whether a reader was at its best on dev when its training ended."""
    scores = [point["dev_accuracy"] for point in history if "updates" in point and "dev_accuracy" in point]
    return len(scores) > 1 and scores[-1] == max(scores)
