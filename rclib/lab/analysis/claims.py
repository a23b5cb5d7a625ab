"""The paper's claims, each with its evidence and its verdict. Notebooks 04 to 06 state them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from rclib.ingest.datasets import Dataset
from rclib.lab.analysis import published, verdicts
from rclib.lab.analysis.evidence import Measured
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.plots import say, show
from rclib.lab.analysis.rows import SHIPPED, Row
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
COLUMNS = [
    *("conclusion", "claim", "is_main", "paper", "verdict", "reason", "measure"),
    *("source", "split", "labels", "decides", "n", "value", "low", "high", "decimals"),
    *("data", "shipped"),
]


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
    findings: Mapping[str, Sequence[Measured]] = field(default_factory=dict)  # of extensions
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
    deciding = next(each for each in claim.evidence if each.name == claim.decided_on)
    if deciding.labels and not verdict.reason:
        scope = f"on {deciding.labels} categories, which need not match the authors'"
        return Verdict(verdict.word, scope)
    return verdict


def why_untestable(data: Dataset) -> str:
    """Why systems trained on this data are no test of the paper, or "" if they are one."""
    if data.origin == "demo":
        return "this is generated text"
    if data.family is None or data.family not in published.TABLE_1:
        return "the paper is about CNN and Daily Mail"
    if not data.has_text:  # the shipped results, which are of the full size
        return ""
    if "train" not in data.splits:
        return "nothing is trained on this data"
    if not published.is_full_size(data):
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
        # A conclusion has one main claim, however often its wording is changed.
        self.claims[claim.conclusion if claim.is_main else claim.text] = claim
        verdict = verdict_on(claim, data)
        if _sources(claim):
            show(_readable(claim, data), f"{claim.measure} [95% interval]. Data: {data.label}")
        origin = ""
        if any(each.is_shipped for each in claim.evidence):
            origin = ", from the shipped predictions"
        say(f"{claim.text}. The paper: {claim.paper}.")
        say(f"Verdict{origin}: {verdict}.", bold=True)

    def table(self) -> pd.DataFrame:
        """A line for each claim, source and set of questions, or one for a claim that has none."""
        lines = [line for claim in self.claims.values() for line in _lines(claim, self.study.data)]
        table = pd.DataFrame(lines, columns=COLUMNS).set_index("conclusion")
        return table.astype({"n": "Int64", "decimals": "Int64"})

    def save(self) -> None:
        self.study.save_table(self.table_name, self.table())

    def summarise(self) -> None:
        """Say how many claims got each verdict."""
        words = [verdict_on(claim, self.study.data).word for claim in self.claims.values()]
        counts = [f"{word}, {words.count(word)}" for word in verdicts.WORDS if word in words]
        if counts:
            say(f"The verdicts on this chapter's {len(words)} claims: {'; '.join(counts)}.")


def _sources(claim: Claim) -> dict[str, Sequence[Measured]]:
    """The estimates that there are, by where they come from."""
    sources = {verdicts.REPRODUCTION: claim.evidence}
    sources |= {f"Finding: {name}": found for name, found in claim.findings.items()}
    return {source: found for source, found in sources.items() if found}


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
            line = {"source": source, "split": each.split, "labels": each.labels, "n": each.n}
            line["decides"] = source == verdicts.REPRODUCTION and each.name == claim.decided_on
            line["data"] = (each.data or data).label_of(each.split)
            line["shipped"] = each.is_shipped
            line["decimals"] = verdicts.decimals_needed(each.estimate, claim.figure)
            lines.append(about | line | each.estimate._asdict())
    return lines or [about | {"decides": False, "data": data.label, "shipped": False}]


def _readable(claim: Claim, data: Dataset) -> pd.DataFrame:
    """A row for each set of questions, and a column for each source."""
    may_decide = not claim.withheld and not why_untestable(data)
    columns = {}
    for source, found in _sources(claim).items():
        cells = {}
        for each in found:
            questions = f"{each.name}, n = {each.n:,}"
            if each.split == "eval":
                questions = f"{(each.data or data).eval_kind}: {questions}"
            text = verdicts.in_enough_digits(each.estimate, claim.figure)
            if may_decide and source == verdicts.REPRODUCTION and each.name == claim.decided_on:
                text += " (decides)"
            cells[questions] = text
        is_marked = source.endswith(SHIPPED)
        columns[source + SHIPPED if found[0].is_shipped and not is_marked else source] = cells
    return pd.DataFrame(columns)
