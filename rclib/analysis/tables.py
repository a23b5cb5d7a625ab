"""The paper's Table 2, filled with whatever has been run."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from rclib.analysis import published
from rclib.analysis.intervals import Estimate, wilson
from rclib.analysis.recipes import command, departures
from rclib.data.corpus import Corpus
from rclib.data.datasets import TITLES, Dataset
from rclib.runs.store import Run
from rclib.runs.study import Study
from rclib.systems.table import BASELINES, ENSEMBLE, PAPER, SYSTEMS, title

NOT_RUN = "not run"


@dataclass(frozen=True)
class Row:
    """A system's runs, one for each seed, and the commands that would make the missing ones."""

    title: str
    system: str
    runs: Sequence[Run]
    missing: Sequence[str] = ()
    relabel: bool = True

    def correct(self, corpus: Corpus) -> np.ndarray:
        """For each question, the share of the runs that get it right."""
        return np.mean([run.correct(corpus) for run in self.runs], axis=0)

    def accuracy(self, corpus: Corpus) -> Estimate:
        return wilson(100 * float(self.correct(corpus).mean()), len(corpus))

    def spread(self, corpus: Corpus) -> float | None:
        """The standard deviation over seeds."""
        return float(np.std([run.accuracy(corpus) for run in self.runs], ddof=1)) if len(self.runs) > 1 else None

    def published(self, data: Dataset, split: str) -> float | None:
        return published.accuracy(self.runs[0].name if self.runs else self.system, data.family, split, self.relabel)


def row_of(run: Run) -> Row:
    return Row(title(run.name), run.record["system"], [run], relabel=run.settings.relabel)


def find_row(study: Study, system: str, variant: str | None = None) -> Row:
    """A system's runs over its seeds."""
    seeds = study.seeds(system, variant)
    runs = [run for run in seeds.values() if run]
    missing = [command(study, system, variant, seed) for seed, run in seeds.items() if run is None]
    return Row(title(runs[0].name if runs else system), system, runs, missing, variant != "original_ids")


def table_2_rows(study: Study) -> dict[str, Row]:
    """Every row, in the paper's order. Only the baselines, which take seconds, are run unasked."""
    rows = {}
    for system in PAPER:
        if system in BASELINES:
            rows[system] = row_of(study.run(system))
        elif system == "stanford_reader":
            own = study.find(system)
            for variant, remark in (("original_ids", ""), ("relabeled_ids", ", relabeling")):
                row = find_row(study, system, variant)
                rows[variant] = replace(row, title=row.title + remark)
                rows[variant + ENSEMBLE] = _ensemble(study, rows[variant], latest=own in row.runs)
        else:
            rows[system] = find_row(study, system)
            if system == "window_memnet_selfsup":
                rows[system + ENSEMBLE] = _ensemble(study, rows[system], latest=True)
    return rows


def _ensemble(study: Study, members: Row, latest: bool) -> Row:
    runs = [study.ensemble(members.runs, latest)] if len(members.runs) > 1 else []
    name = f"{members.title}, ensemble" + (f" of {len(members.runs)}" if runs else "")
    variant = "original_ids" if members.system == "stanford_reader" and not members.relabel else None
    lone = members.runs[0] if len(members.runs) == 1 and not members.missing else None
    second = [command(study, members.system, variant, lone.settings.seed + 1)] if lone else []
    return Row(name, members.system + ENSEMBLE, runs, second, members.relabel)


def score_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """Ours with 95% intervals and, in columns of their own, the published scores."""
    paper = f"Published: official {TITLES[published.reference(data.family)]}"
    heads = {
        split: (f"Ours: {data.eval_kind if split == 'eval' else data.label}", f"{split} (n = {len(corpus):,})")
        for split, corpus in data.scored.items()
    }
    cells = {}
    for row in rows:
        ours = {
            heads[split]: f"{row.accuracy(corpus)}" if row.runs else NOT_RUN for split, corpus in data.scored.items()
        }
        cells[row.title] = ours | {(paper, split): row.published(data, split) for split in ("dev", "test")}
    return pd.DataFrame.from_dict(cells, orient="index")


def long_table(rows: Sequence[Row], data: Dataset) -> pd.DataFrame:
    """The same figures as numbers, a line for each row and split."""
    lines = [
        (row.title, split, len(corpus), len(row.runs), *row.accuracy(corpus), row.spread(corpus))
        for row in rows
        for split, corpus in data.scored.items()
        if row.runs
    ]
    columns = ["system", "split", "n", "runs", "value", "low", "high", "seed_sd"]
    return pd.DataFrame(lines, columns=columns).set_index("system")


def run_table(rows: Sequence[Row], study: Study) -> pd.DataFrame:
    """What stands behind each learned row."""
    corpus, lines = study.data.splits[study.data.headline], {}
    for row in rows:
        if row.runs and not row.runs[0].history.empty:
            run, spread = row.runs[0], row.spread(corpus)
            changed = {k: v for k, v in departures(study, run).items() if k != "relabel"}
            lines[row.title] = {
                "seeds": len(row.runs),
                "mean ± s.d. over seeds": f"{row.accuracy(corpus).value:.1f}" + (f" ± {spread:.1f}" if spread else ""),
                "epochs": str(run.settings.epochs) if SYSTEMS[row.system].neural else "",
                "seconds a run": round(np.mean([run.record["seconds"] for run in row.runs])),
                "changed from the data set's file": ", ".join(f"{k} = {v}" for k, v in changed.items()),
            }
    return pd.DataFrame.from_dict(lines, orient="index")
