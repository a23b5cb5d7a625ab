"""The verdicts that the report opens with, read from the tables that chapters 4 to 6 saved."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from rclib.lab.analysis.verdicts import CONCLUSIONS, REPRODUCTION

Line = dict[str, Any]  # of a CSV file


@dataclass
class JudgedClaim:
    about: Line  # its first line, which has its text and its verdict
    evidence: list[Line] = field(default_factory=list)  # the estimates of the paper's recipe
    findings: dict[str, list[Line]] = field(default_factory=dict)  # those of each extension

    def add(self, line: Line) -> None:
        if line["source"] == REPRODUCTION:
            self.evidence.append(line)
        elif line["source"]:
            name = line["source"].removeprefix("Finding: ")
            self.findings.setdefault(name, []).append(line)


@dataclass
class Conclusion:
    number: str
    text: str
    claims: list[JudgedClaim]

    @property
    def main(self) -> JudgedClaim | None:
        """The claim that gives it its verdict, if the chapter with that claim has been run."""
        return next((claim for claim in self.claims if claim.about["is_main"] == "True"), None)


def conclusions(lines: Sequence[Line]) -> list[Conclusion]:
    """All six, each with those of its claims that have been judged."""
    claims: dict[str, JudgedClaim] = {}
    for line in lines:
        claims.setdefault(line["claim"], JudgedClaim(line)).add(line)
    return [
        Conclusion(
            number,
            text,
            [claim for claim in claims.values() if claim.about["conclusion"] == number],
        )
        for number, text in CONCLUSIONS.items()
    ]
