"""The Children's Book Test (Hill et al. 2016), with its ten candidates as the entities."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats.cells import cell, cells
from rclib.ingest.formats.layouts import Found, Origin
from rclib.ingest.formats.lines import Line
from rclib.ingest.formats.validation import Invalid, Unanswerable, check, quoted, tidy, unglue

FILE_NAME = re.compile(r"cbtest_(NE|CN|V|P)(?![a-z])", re.IGNORECASE)
COLUMNS = ("sentences", "question", "options")  # of the Hub's tables, with `answer`
GAP = "XXXXX"
_CONTEXT_LINES = 20
_LAYOUT = f"An example is {_CONTEXT_LINES} lines, then question, answer and candidates (a|b|c) between tabs."


def kind_of(path: PurePosixPath) -> str:
    """NE, CN, V or P, from a name such as `cbtest_NE_train.txt`, the Hub's `NE/train-00000.parquet`, or `cbt-ne`."""
    words = (word for part in path.parts[:-4:-1] for word in re.split("[^A-Z]+", part.upper()))
    return next((word for word in words if word in ("NE", "CN") or (word in ("V", "P") and word in path.parts)), "")


def from_row(row: Mapping[str, Any], origin: Origin, record: int) -> Question:
    answer = cell(row, "answer") if origin.answers else ""
    context, options = cells(row, "sentences", None), cells(row, "options")
    found = _question(
        context, cell(row, "question"), answer, options, replace(origin, given=origin.split_of(row)), record
    )
    return replace(found, id=cell(row, "id") or found.id)


def is_query(text: str) -> bool:
    """Whether a line is the last of an example."""
    return "\t" in text and "|" in text.rpartition("\t")[2]


def cbt(source: Iterable[Line | Fault], origin: Origin) -> Iterator[Found | Fault]:
    for record, block in enumerate(_examples(source), 1):
        if faults := [item for item in block if isinstance(item, Fault)]:
            yield from faults
            continue
        rows = [item for item in block if not isinstance(item, Fault)]
        line = rows[-1][0]
        try:
            yield line, _from_lines([text for _, text in rows], origin, record)
        except Invalid as error:
            yield error.at(origin.label, line, origin.named)


def _examples(source: Iterable[Line | Fault]) -> Iterator[list[Line | Fault]]:
    block: list[Line | Fault] = []
    for item in source:
        text = "" if isinstance(item, Fault) else "\t".join(map(tidy, item[1].lstrip().split("\t")))
        if not text and not isinstance(item, Fault):
            continue
        if text.startswith("1 ") and block and not isinstance(block[0], Fault) and block[0][1].startswith("1 "):
            yield block
            block = []
        block.append(item if isinstance(item, Fault) else (item[0], text))
        if is_query(text) or len(block) > _CONTEXT_LINES:
            yield block
            block = []
    if block:
        yield block


def _from_lines(texts: list[str], origin: Origin, record: int) -> Question:
    if not is_query(texts[-1]):
        raise Invalid("question", f"the example has no candidates. {_LAYOUT}")
    *context, query = _unnumbered(texts)
    question, *between, listed = query.split("\t")
    return _question(context, question, tidy(" ".join(between)), listed.split("|"), origin, record)


def _question(
    context: Sequence[str], question: str, answer: str, options: Sequence[str], origin: Origin, record: int
) -> Question:
    spellings = {word.lower(): word for word in map(str.strip, reversed(options)) if word}
    words = " ".join(context).lower().split()
    # Numbered by first mention: the order of the list must not show through.
    mentioned = dict.fromkeys(filter(spellings.__contains__, words))
    markers = {word: f"@entity{i}" for i, word in enumerate(mentioned)}
    if origin.answers and answer and answer.lower() not in spellings:
        raise Invalid("answer", f"the answer {quoted(answer)} is not among the candidates.")
    if context and (not markers or (origin.answers and answer and answer.lower() not in markers)):
        raise Unanswerable(answer if origin.answers else None)
    asked = unglue(question.replace(GAP, PLACEHOLDER).lower()).split(" ")
    found = Question(
        id=origin.id(record),
        passage=" ".join(map(markers.get, words, words)),
        question=" ".join(map(markers.get, asked, asked)),
        answer=markers.get(answer.lower(), "") if origin.answers else None,
        split=origin.split,
        names={marker: spellings[word] for word, marker in markers.items()},  # from the list of candidates
        rank=(origin.name, record),
        kind=f"cbt_{origin.kind.lower()}" if origin.kind else "unnamed_cbt",
    )
    return check(found)


def _unnumbered(texts: list[str]) -> list[str]:
    """The lines without their numbers, which show whether any is missing."""
    numbers, _, rests = zip(*(text.partition(" ") for text in texts), strict=True)
    if 2 * sum(map(str.isdigit, numbers)) <= len(numbers):
        return texts
    if list(numbers) != [str(i + 1) for i in range(len(texts))]:
        raise Invalid("passage", f"the lines above are not numbered 1 to {len(texts)}. {_LAYOUT}")
    return list(rests)
