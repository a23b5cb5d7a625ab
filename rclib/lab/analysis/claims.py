"""The paper's claims, each with its evidence and its verdict. Notebooks 04 to 06 state them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rclib.ingest.datasets import OFFICIAL_SIZES, Dataset
from rclib.lab.analysis import published, verdicts
from rclib.lab.analysis.evidence import Measured
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.plots import plain, say, show
from rclib.lab.analysis.rows import Row
from rclib.lab.analysis.tables import NOT_RUN
from rclib.lab.analysis.verdicts import (
    CONTRADICTED,
    NOT_YET_RUN,
    SUPPORTED,
    UNDECIDED,
    UNTESTABLE,
    Verdict,
)
from rclib.lab.runs.study import Study

OUR_RECIPE = "Our recipe"
FULL_SIZE = 0.9  # of the official number of training questions. A corpus rebuilt from all the stories has more.


@dataclass(frozen=True)
class Claim:
    conclusion: str  # a key of `verdicts.CONCLUSIONS`
    text: str
    paper: str  # the paper's figure, in words
    measure: str  # what our estimates are of
    evidence: Sequence[Measured] = ()  # from the paper's recipe: only these can decide
    decided_on: str = ""  # the name of the one that does
    rule: verdicts.Rule = verdicts.exceeds
    figure: Estimate = verdicts.ZERO  # what the rule compares it with
    withheld: Verdict | None = None  # why the evidence may not decide, if it may not
    findings: Mapping[str, Sequence[Measured]] = field(
        default_factory=dict
    )  # the same measure, of extensions
    is_main: bool = False  # whether its verdict is also that of its conclusion


def verdict_on(claim: Claim, data: Dataset) -> Verdict:
    if reason := why_untestable(data):
        return Verdict(UNTESTABLE, reason)
    if claim.withheld:
        return claim.withheld
    by_name = {each.name: claim.rule(each.estimate, claim.figure) for each in claim.evidence}
    if claim.decided_on not in by_name:
        return Verdict(NOT_YET_RUN, f"there is no score on {claim.decided_on}")
    verdict = by_name[claim.decided_on]
    for name, other in by_name.items():
        if {verdict.word, other.word} == {SUPPORTED, CONTRADICTED}:
            return Verdict(UNDECIDED, f"{name} says the opposite of {claim.decided_on}")
    return verdict


def why_untestable(data: Dataset) -> str:
    """Why systems that were trained on this data are no test of the paper, or "" if they are one."""
    if data.origin == "demo":
        return "this is generated text"
    if data.family is None or data.family not in published.TABLE_1:
        return "the paper is about CNN and Daily Mail"
    if not data.has_text:  # the shipped results, which are of the full size
        return ""
    if "train" not in data.splits:
        return "nothing is trained on this data"
    if len(data.train) < FULL_SIZE * OFFICIAL_SIZES[data.family]["train"]:
        return "this is only part of the training set"
    return ""


def missing(row: Row, seeds: int) -> Verdict | None:
    """The verdict `not yet run`, if a row of the paper's recipe has too few seeds."""
    if len(row.runs) < seeds:
        return Verdict(NOT_YET_RUN, f"{row.title}: {len(row.runs)} of {seeds} seeds")
    return None


def largest_split(data: Dataset) -> str:
    """Where a comparison of two of our runs is decided."""
    return "wide" if "wide" in data.splits else "test"


class Chapter:
    """The claims that one notebook judges."""

    def __init__(self, study: Study, number: str) -> None:
        self.study = study
        self.table_name = verdicts.TABLES[number]
        self.claims: dict[str, Claim] = {}

    def judge(self, claim: Claim) -> None:
        """Show a claim's estimates and its verdict, and keep it for `save`."""
        data = self.study.data
        self.claims[claim.text] = claim
        if any(_sources(claim).values()):
            show(_readable(claim, data), f"{claim.measure} [95% interval]. Data: {data.label}")
        verdict = verdict_on(claim, data)
        say(f"The paper: {plain(claim.paper)}. Verdict: **{plain(verdict)}**.")

    def table(self) -> pd.DataFrame:
        """A line for each claim, source and set of questions. A claim with no estimate has one line."""
        lines = [line for claim in self.claims.values() for line in _lines(claim, self.study.data)]
        return pd.DataFrame(lines, columns=COLUMNS).astype({"n": "Int64"}).set_index("conclusion")

    def save(self) -> None:
        self.study.save_table(self.table_name, self.table())


COLUMNS = [
    *("conclusion", "claim", "is_main", "paper", "verdict", "reason", "measure"),
    *("source", "split", "labels", "decides", "n", "value", "low", "high", "data"),
]


def _sources(claim: Claim) -> dict[str, Sequence[Measured]]:
    findings = {f"Finding: {name}": found for name, found in claim.findings.items() if found}
    return {verdicts.REPRODUCTION: claim.evidence, **findings}


def _lines(claim: Claim, data: Dataset) -> list[dict[str, Any]]:
    verdict = verdict_on(claim, data)
    about = {
        "conclusion": claim.conclusion,
        "claim": claim.text,
        "is_main": claim.is_main,
        "paper": claim.paper,
        "verdict": verdict.word,
        "reason": verdict.reason,
        "measure": claim.measure,
    }
    lines = []
    for source, found in _sources(claim).items():
        for each in found:
            decides = source == verdicts.REPRODUCTION and each.name == claim.decided_on
            where = {"split": each.split, "labels": each.labels, "data": data.label_of(each.split)}
            figures = {"n": each.n, **each.estimate._asdict()}
            lines.append({**about, "source": source, "decides": decides, **where, **figures})
    return lines or [{**about, "decides": False, "data": data.label}]


def _readable(claim: Claim, data: Dataset) -> pd.DataFrame:
    """A row for each set of questions, and a column for each source."""
    columns = {}
    for source, found in _sources(claim).items():
        cells = {}
        for each in found:
            kind = f"{data.eval_kind}: " if each.split == "eval" else ""
            role = " (decides)" if each.name == claim.decided_on else ""
            cells[f"{kind}{each.name}, n = {each.n:,}{role}"] = f"{each.estimate}"
        columns[source] = cells
    return pd.DataFrame(columns).astype(object).fillna(NOT_RUN)
