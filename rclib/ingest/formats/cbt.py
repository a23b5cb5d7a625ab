"""The Children's Book Test (Hill et al. 2016), with its ten candidates as the entities."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats.cells import cell, cells
from rclib.ingest.formats.lines import Line, unchecked_lines
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import Invalid, Unanswerable, check, quoted, tidy, unglue
from rclib.ingest.sources.archives import Member

FILE_NAME = re.compile(r"cbtest_(NE|CN|V|P)(?![a-z])", re.IGNORECASE)
COLUMNS = ("sentences", "question", "options")  # of the Hub's tables, with `answer`
GAP = "XXXXX"
_CONTEXT_LINES = 20
_LAYOUT = f"An example is {_CONTEXT_LINES} lines, then question, answer and candidates (a|b|c) between tabs."


def kind_of(path: PurePosixPath) -> str:
    """NE, CN, V or P, from a name such as `cbtest_NE_train.txt`, the Hub's `NE/train-00000.parquet`, or `cbt-ne`."""
    words = (word for part in path.parts[:-4:-1] for word in re.split("[^A-Z]+", part.upper()))
    return next((word for word in words if word in ("NE", "CN") or (word in ("V", "P") and word in path.parts)), "")


def is_query(text: str) -> bool:
    """Whether a line is the last of an example."""
    return "\t" in text and "|" in text.rpartition("\t")[2]


def rows(member: Member) -> Iterator[Record | Fault]:
    """The examples of a text file, as rows of the Hub's tables."""
    for example in _examples(member):
        line, texts = example[-1][0], [text for _, text in example]
        numbers, _, rests = zip(*(text.partition(" ") for text in texts), strict=True)
        is_numbered = 2 * sum(map(str.isdigit, numbers)) > len(numbers)
        if not is_query(texts[-1]):
            yield Fault(member.label, line, f"the example has no candidates. {_LAYOUT}")
        elif is_numbered and list(numbers) != [str(i + 1) for i in range(len(texts))]:
            yield Fault(member.label, line, f"the lines above are not numbered 1 to {len(texts)}. {_LAYOUT}")
        else:
            *context, query = rests if is_numbered else texts
            asked, *answer, options = query.split("\t")
            passage = [" ".join(context)]
            yield line, {"sentences": passage, "question": asked, "answer": " ".join(answer), "options": options}


def _examples(member: Member) -> Iterator[list[Line]]:
    example: list[Line] = []
    for number, text in unchecked_lines(member):
        if not (text := "\t".join(map(tidy, text.lstrip().split("\t")))):
            continue
        if text.startswith("1 ") and example and example[0][1].startswith("1 "):  # the one before was cut short
            yield example
            example = []
        example.append((number, text))
        if is_query(text) or len(example) > _CONTEXT_LINES:
            yield example
            example = []
    if example:
        yield example


def question(row: Mapping[str, Any], base: Question, candidates: list[str]) -> Question:
    spellings = {word.lower(): word for word in reversed(candidates)}
    words = " ".join(cells(row, "sentences", None)).lower().split()
    # Numbered by first mention, so that the order of the list does not show.
    mentioned = dict.fromkeys(word for word in words if word in spellings)
    markers = {word: f"@entity{i}" for i, word in enumerate(mentioned)}
    answer = (base.answer or "").lower()
    if base.answer and answer not in spellings:
        raise Invalid("answer", f"the answer {quoted(base.answer)} is not among the candidates.")
    if words and (not markers or (answer and answer not in markers)):
        raise Unanswerable(base.answer)
    asked = unglue(cell(row, "question").replace(GAP, PLACEHOLDER).lower()).split(" ")
    found = replace(
        base,
        passage=" ".join(map(markers.get, words, words)),
        question=" ".join(map(markers.get, asked, asked)),
        answer=markers.get(answer),
        names={marker: spellings[word] for word, marker in markers.items()},
    )
    return check(found)
