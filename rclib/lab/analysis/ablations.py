"""Differences between systems on the same questions, and verdicts on the paper's claims."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from scipy import stats

from rclib import user_code
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import Dataset
from rclib.lab.analysis.intervals import Estimate, paired
from rclib.lab.analysis.recipes import command
from rclib.lab.analysis.tables import NOT_RUN, Row, row_of
from rclib.lab.runs.study import Study
from rclib.lab.systems.table import CONTROL, VARIANTS, owner


def variant_row(study: Study, variant: str, train: bool = True) -> Row:
    """A variant's runs. One seed is asked for, and any more that have been run are used."""
    system = owner(variant)
    first = study.fill(system, variant, train=train)
    others = [run for run in study.seeds(system, variant, train=False).values() if run]
    runs = list(dict.fromkeys(filter(None, [first, *others])))
    is_missing = not runs and not study.changes_nothing(system, variant)
    return Row(variant, system, runs, [command(study, system, variant)] if is_missing else [])


def variant_rows(study: Study, system: str, listed: Mapping[str, Mapping[str, Any]]) -> dict[str, Row]:
    """A row for each named change of a system. One that is not among rclib's variants is trained now."""
    eager = Study(study.settings, train_missing=True)
    eager.data = study.data
    budget = study.settings.recipe(CONTROL) if system == owner(CONTROL) else {}
    return {
        name: variant_row(study, name)
        if VARIANTS.get(name) == (system, change)
        else Row(name, system, list(filter(None, [eager.fill(system, {**budget, **change})])))
        for name, change in listed.items()
    }


def on_controls_budget(study: Study, variant: str) -> Row:
    """The runs of a variant that has the reader's budget, where they have been made with the control's instead."""
    system, change = VARIANTS[variant]
    runs = study.seeds(system, {**study.settings.recipe(CONTROL), **change}, train=False).values()
    return Row(variant, system, list(filter(None, runs)))


def own_features(study: Study, plain: Row) -> dict[str, tuple[Row, Row, Row]]:
    """For each feature that a user has added: the classifier without it, with it, and with it alone."""
    found = {}
    for run in (run for run in study.extras() if run.record["system"] == "classifier" and "choices" in run.record):
        features = run.settings.features
        for name in (each for each in features if user_code.is_name(each)):
            short, without, alone = user_code.short(name), plain, Row(name, "classifier", [])
            if run.can_answer:
                own = Study(study.settings.model_copy(update={"changes": {}}), features=features)
                own.data = study.data
                without, alone = (variant_row(own, f"{kind}_{short}") for kind in ("without", "only"))
            if run.can_answer or set(features) == {*study.settings.features, name}:
                found[short] = without, row_of(run), alone
    return found


def difference(a: Row, b: Row, corpus: Corpus, like: Row | None = None) -> Estimate | None:
    """a less b, paired by question, and widened by how much a reader varies with its seed.

    A reader with one seed is taken to vary as whichever of a, b and `like` has most. If none has two, that is left out.
    """
    if not a.covers(corpus) or not b.covers(corpus):
        return None
    estimate = paired(a.correct(corpus), b.correct(corpus), corpus.passages)
    margin = max(estimate.high - estimate.value, estimate.value - estimate.low)  # one end may have been cut at 100
    gauge = max(like or a, a, b, key=lambda row: len(row.runs))
    readers = [(row, row if len(row.runs) > 1 else gauge) for row in (a, b) if row.is_reader]
    if readers and len(gauge.runs) > 1:
        error = math.sqrt(sum((own.spread(corpus) or 0) ** 2 / len(row.runs) for row, own in readers))
        freedom = sum(len(runs) - 1 for runs in {frozenset(own.runs) for _, own in readers})
        margin = math.hypot(margin, stats.t.ppf(0.975, freedom) * error)
    return Estimate(estimate.value, max(estimate.value - margin, -100), min(estimate.value + margin, 100))


def sound_difference(a: Row, b: Row, corpus: Corpus, like: Row) -> Estimate | None:
    """The same, but None where a reader is involved and nothing shows how much seeds matter."""
    unknown = (a.is_reader or b.is_reader) and all(len(row.runs) < 2 for row in (a, b, like))
    return None if unknown else difference(a, b, corpus, like)


def reversals(rows: Sequence[Row], data: Dataset, like: Row | None) -> dict[str, list[str]]:
    """For each system, those that beat it in the published table and that it beats here by more than the interval."""
    corpus, found = data.splits[data.headline], dict[str, list[str]]()
    ranked = sorted((score, i) for i, row in enumerate(rows) if row.runs and (score := row.published(data, "test")))
    for (low, worse), (high, better) in combinations(ranked, 2):
        gap = difference(rows[worse], rows[better], corpus, like)
        if low < high and gap and gap.low > 0:
            found.setdefault(rows[worse].title, []).append(rows[better].title)
    return found


def short_of_published(rows: Sequence[Row], data: Dataset) -> list[str]:
    """The systems whose whole interval is below their published test score. The demo's scores mean nothing by it."""
    corpus = data.splits[data.headline]
    ran = [row for row in rows if row.covers(corpus) and data.origin != "demo"]
    return [row.title for row in ran if row.accuracy(corpus).high < (row.published(data, "test") or 0)]


def changes(rows: Mapping[str, Row], base: Row, corpus: Corpus, like: Row | None = None) -> pd.DataFrame:
    """Each row's accuracy, and its change from the base as value, low and high. Empty where either was not run."""
    lines = {
        name: (len(row.runs), row.accuracy(corpus).value if row.runs else None, *(change or ()))
        for name, row in rows.items()
        for change in [difference(row, base, corpus, like)]
    }
    columns = ["runs", "accuracy", "value", "low", "high"]
    padded = {name: dict(zip(columns, line, strict=False)) for name, line in lines.items()}
    return pd.DataFrame.from_dict(padded, orient="index").reindex(columns=columns).astype(float)


def readable(table: pd.DataFrame) -> pd.DataFrame:
    """A table of `changes`, as text."""
    estimates = [Estimate(*line) for line in table[["value", "low", "high"]].to_numpy()]
    return pd.DataFrame(
        {
            "runs": table["runs"].astype(int),
            "accuracy": [NOT_RUN if math.isnan(value) else f"{value:.1f}" for value in table["accuracy"]],
            "change [95% interval]": ["" if math.isnan(e.value) else f"{e:+.1f}" for e in estimates],
        }
    )


def on_other_splits(rows: Mapping[str, Row], base: Row, data: Dataset, like: Row | None = None) -> pd.DataFrame:
    """The changes that have been run, as text, on each scored split but the headline one."""
    columns = {}
    for split, corpus in data.scored.items():
        if split != data.headline:
            found = {name: difference(row, base, corpus, like) for name, row in rows.items()}
            columns[data.label_of(split)] = {name: f"{change:+.1f}" for name, change in found.items() if change}
    return pd.DataFrame(columns).fillna("")


def ladder(rows: Mapping[str, Sequence[Row]], corpus: Corpus) -> pd.DataFrame:
    """Each system's accuracy at each size of training set that has been run."""
    lines = [
        (name, row.runs[0].record["train_questions"], *row.accuracy(corpus))
        for name, steps in rows.items()
        for row in steps
        if row.covers(corpus)
    ]
    sizes = pd.DataFrame(lines, columns=["system", "questions", "accuracy", "low", "high"])
    return sizes.drop_duplicates(["system", "questions"]).sort_values(["system", "questions"])


def crossing(sizes: pd.DataFrame, rising: str, flat: str) -> float | None:
    """The training size at which one curve passes the other, each drawn straight on a log scale and level beyond."""
    a, b = (sizes[sizes.system == name].sort_values("questions") for name in (rising, flat))
    if not len(a) or not len(b):
        return None
    x = np.log(np.unique([*a.questions, *b.questions[b.questions.between(a.questions.min(), a.questions.max())]]))
    lead = np.interp(x, np.log(a.questions), a.accuracy) - np.interp(x, np.log(b.questions), b.accuracy)
    if lead[-1] <= 0 or lead.min() > 0:
        return None
    last = np.flatnonzero(lead <= 0)[-1]
    return float(np.exp(np.interp(0, lead[last : last + 2], x[last : last + 2])))


def curves(rows: Mapping[str, Row]) -> pd.DataFrame:
    """The learning curves of every run of some readers."""
    found = [run.history.assign(variant=name) for name, row in rows.items() for run in row.runs]
    return pd.concat(found, ignore_index=True) if found else pd.DataFrame(columns=["epoch", "dev_accuracy", "variant"])


def head_start(a: Row, b: Row) -> Estimate | None:
    """How far a leads b on dev over the first third of training, with Welch's interval over seeds."""
    if min(len(a.runs), len(b.runs)) < 2:
        return None
    early = [
        [run.history["dev_accuracy"][: math.ceil(len(run.history) / 3)].mean() for run in row.runs] for row in (a, b)
    ]
    interval = stats.ttest_ind(*early, equal_var=False).confidence_interval()
    return Estimate(float(np.mean(early[0]) - np.mean(early[1])), interval.low, interval.high)


@dataclass(frozen=True)
class Claim:
    """That each of some differences is above a threshold, in points."""

    text: str
    differences: Sequence[Estimate | None]
    threshold: float = 0
    has_weak_rivals: bool = False  # beating a system that is short of its published score shows nothing about it

    @property
    def verdict(self) -> str:
        known = [estimate for estimate in self.differences if estimate]
        if any(estimate.high < self.threshold for estimate in known):
            return "contradicted"
        if len(known) < len(self.differences):
            return "undecided (runs or seeds missing)"
        if any(estimate.low <= self.threshold for estimate in known):
            return "undecided"
        return "undecided (our rivals are below their published scores)" if self.has_weak_rivals else "supported"


def verdicts(claims: Sequence[Claim]) -> pd.DataFrame:
    lines = {}
    for claim in claims:
        weakest = min(filter(None, claim.differences), default=None)
        lines[claim.text] = (claim.threshold, f"{weakest:+.1f}" if weakest else "", claim.verdict)
    return pd.DataFrame.from_dict(lines, orient="index", columns=["must exceed", "smallest difference", "verdict"])
