"""The paper's six conclusions, with the claims that chapters 4 to 6 have judged and saved."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from rclib.lab.analysis import published
from rclib.lab.analysis.intervals import Estimate, unpaired
from rclib.lab.analysis.verdicts import (
    CONCLUSIONS,
    NOT_YET_RUN,
    REPRODUCTION,
    TABLES,
    UNTESTABLE,
    WORDS,
    exactly,
)
from rclib.lab.report.charts import EXTENSION, OURS, PUBLISHED, DotPlot, DotRow, Mark, in_figures
from rclib.lab.report.results import Line, Results, estimate_of, is_shipped, marked

NOT_JUDGED = "not yet judged"  # in place of a verdict, until its chapter has been run
SYMBOLIC = ("max_frequency", "exclusive_frequency", "frame_rules", "word_distance")
SINGLE_SENTENCE = ("exact_match", "paraphrasing", "partial_clue")


@dataclass
class JudgedClaim:
    text: str
    is_main: bool
    paper: str  # the paper's figure, in words
    measure: str
    verdict: str
    reason: str
    evidence: list[Line] = field(default_factory=list)  # the estimates of the paper's recipe
    findings: dict[str, list[Line]] = field(default_factory=dict)  # those of each extension

    def add(self, line: Line) -> None:
        if line["source"] == REPRODUCTION:
            self.evidence.append(line)
        elif line["source"]:
            name = line["source"].removeprefix("Finding: ")
            self.findings.setdefault(name, []).append(line)

    @property
    def is_difference(self) -> bool:
        return "%" not in self.measure

    @property
    def is_shipped(self) -> bool:
        """Whether its verdict rests on the shipped predictions, and not on runs made here."""
        return any(map(is_shipped, self.evidence))

    @property
    def labels(self) -> str:
        """Such as `model-labelled`, if it is decided on the questions of some categories."""
        return next((line["labels"] for line in self.evidence if self.is_decided_by(line)), "")

    def figures(self, line: Line) -> str:
        return in_figures(estimate_of(line), self.is_difference, int(line["decimals"]))

    def is_decided_by(self, line: Line) -> bool:
        return line["decides"] == "True" and self.verdict not in (NOT_YET_RUN, UNTESTABLE)


@dataclass
class Conclusion:
    number: str
    text: str
    claims: list[JudgedClaim]

    @property
    def main(self) -> JudgedClaim | None:
        """The claim that gives it its verdict, if the chapter with that claim has been run."""
        return next((claim for claim in self.claims if claim.is_main), None)

    @property
    def verdict(self) -> str:
        return self.main.verdict if self.main else NOT_JUDGED

    def quoted(self, lines: Sequence[Line]) -> Line:
        """Of one system's estimates, the one that the text quotes. The picture has the others.

        Conclusions (i) and (ii) are about scores on test, and the rest about real questions.
        """
        splits = ("test", "eval") if self.number in ("i", "ii") else ("eval", "test")
        preferred = [line for line in lines if line["decides"] == "True"]
        for split in splits:
            preferred += [line for line in lines if line["split"] == split]
        return [*preferred, *lines][0]


class Verdicts:
    def __init__(self, results: Results, only_scores: bool) -> None:
        self.results = results
        self.chapters_to_run = []
        lines = []
        for chapter, name in TABLES.items():
            saved = results.table(name, "verdict", "decimals")
            if not saved:
                self.chapters_to_run.append(chapter)
            lines += saved
        self.conclusions = [
            Conclusion(number, text, _claims(lines, number)) for number, text in CONCLUSIONS.items()
        ]
        self.has_shipped = any(map(is_shipped, lines))
        self.has_labels = any(line["labels"] for line in lines)

        self.why_none = ""  # why no claim can be tested on this data
        reasons = {line["reason"] for line in lines}
        if not results.is_news:
            self.why_none = "they are about other data"
        elif results.origin == "demo":
            self.why_none = "this is generated text"
        elif only_scores:
            self.why_none = "nothing is trained on this data"
        elif {line["verdict"] for line in lines} == {UNTESTABLE} and len(reasons) == 1:
            self.why_none = reasons.pop()

    @staticmethod
    def tally(judged: Sequence[Conclusion | JudgedClaim]) -> dict[str, int]:
        """How many have each verdict."""
        counts = Counter(each.verdict for each in judged)
        return {word: counts[word] for word in (*WORDS, NOT_JUDGED) if counts[word]}

    def questions(self, line: Line) -> str:
        """Such as `real CNN, model-labelled`."""
        name = marked(self.results.name_of(line), line)
        return f"{name}, {line['labels']}" if line["labels"] else name

    def picture(self, conclusion: Conclusion) -> DotPlot | None:
        """The estimates of its main claim, under the figure that the paper gives."""
        claim = conclusion.main
        if claim is None or not (claim.evidence or claim.findings):
            return None
        rows = []
        reference = 0.0 if claim.is_difference else None
        if figure := _papers_figure(conclusion.number, self.results):
            label, estimate = figure
            rows.append(DotRow(label, [Mark(PUBLISHED, estimate)]))
            if not claim.is_difference:
                reference = estimate.value
        if claim.evidence:
            rows += self._rows(REPRODUCTION, OURS, claim.evidence)
        for name, lines in claim.findings.items():
            rows += self._rows(f"Finding: {name}", EXTENSION, lines)
        caption = f"{claim.measure}, with 95% intervals."
        return DotPlot(caption, rows, {}, claim.is_difference, reference)

    def _rows(self, heading: str, kind: str, lines: list[Line]) -> list[DotRow]:
        """Models are chosen on dev, so it is drawn only if it decides, or there is nothing else."""
        shown = [line for line in lines if line["split"] != "dev" or line["decides"] == "True"]
        rows = [DotRow(heading)]
        for line in shown or lines:
            rows.append(DotRow(self.questions(line), [Mark(kind, estimate_of(line))]))
        return rows


def _claims(lines: Sequence[Line], conclusion: str) -> list[JudgedClaim]:
    claims: dict[str, JudgedClaim] = {}
    for line in lines:
        if line["conclusion"] != conclusion:
            continue
        if line["claim"] not in claims:
            claims[line["claim"]] = JudgedClaim(
                text=line["claim"],
                is_main=line["is_main"] == "True",
                paper=line["paper"],
                measure=line["measure"],
                verdict=line["verdict"],
                reason=line["reason"],
            )
        claims[line["claim"]].add(line)
    return list(claims.values())


def _papers_figure(conclusion: str, results: Results) -> tuple[str, Estimate] | None:
    """What a conclusion's main claim is measured against, and its label."""

    def best_of(systems: Sequence[str]) -> Estimate:
        scores = [published.accuracy(system, results.corpus, "test") for system in systems]
        return exactly(max(filter(None, scores)))

    official = f"official {results.corpus_title} test"
    if conclusion == "i":
        earlier = [name for name, row in published.TABLE_2.items() if row.source != published.CHEN]
        return f"Best earlier system, {official}", best_of(earlier)
    if conclusion == "ii":
        return f"Best symbolic system, {official}", best_of(SYMBOLIC)
    if conclusion == "iii":
        reader = published.in_table_6("stanford_reader", ["paraphrasing"])
        classifier = published.in_table_6("classifier", ["paraphrasing"])
        return "The paper's Table 6", unpaired(reader, classifier)
    if conclusion == "v":
        return "The paper's Table 6", published.in_table_6("stanford_reader", SINGLE_SENTENCE)
    if conclusion == "vi":
        return "The paper's mark", exactly(100 - published.FINAL_PERCENT)
    return None
