"""The Children's Book Test (Hill et al. 2016), with its ten candidates as the entities."""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath

from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats.cells import Row, cell, cells
from rclib.ingest.formats.choices import Key, Piece, with_markers
from rclib.ingest.formats.layouts import blocks
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import unglue
from rclib.ingest.sources.archives import Member

COLUMNS = ("sentences", "question", "options")  # of the Hub's tables, with `answer`
QUERY = rb"XXXXX.*\t.*\|"  # the last line of an example
_BAD_EXAMPLE = (
    "an example is lines numbered from 1, then a blank one. The last has a tab before the answer."
)


def kind_of(path: PurePosixPath) -> str:
    """NE, CN, V or P, from a name such as `cbtest_NE_train.txt` or `NE/train-00000.parquet`."""
    found = re.findall(r"(?<![A-Za-z])((?i:NE|CN)|V|P)(?![A-Za-z0-9])", str(path))
    return found[-1].upper() if found else ""


def rows(member: Member) -> Iterator[Record | Fault]:
    """The examples of a text file, as rows of the Hub's tables."""
    for line, numbered in blocks(member):
        texts = [text.removeprefix(f"{number} ") for number, text in enumerate(numbered, 1)]
        query = texts[-1]
        if query == numbered[-1] or "\t" not in query:
            yield Fault(member.label, line, _BAD_EXAMPLE)
            continue
        fields = query.split("\t")
        row = {
            "sentences": texts[:-1],
            "question": fields[0],
            "answer": " ".join(fields[1:-1]),
            "options": fields[-1],
        }
        yield line, row


def question(row: Row, base: Question, kind: str) -> Question:
    """The text is tokenised already, and each candidate is one word."""
    names: dict[Key, str] = {}
    for option in cells(row, "options"):
        names.setdefault((option.lower(),), option)

    def pieces(text: str) -> list[Piece]:
        return [(word,) if (word,) in names else word for word in text.split()]

    passage = " ".join(cells(row, "sentences")).lower()
    asked = unglue(cell(row, "question").replace("XXXXX", PLACEHOLDER).lower())
    answers = [(answer.lower(),) for answer in base.answers]
    base = replace(base, kind=f"cbt_{kind.lower()}" if kind else "unnamed_cbt")
    return with_markers(base, pieces(passage), pieces(asked), names, answers)
