"""The Children's Book Test (Hill et al. 2016), with its ten candidates as the entities."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats.cells import cell, cells
from rclib.ingest.formats.choices import with_markers
from rclib.ingest.formats.layouts import blocks
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import unglue
from rclib.ingest.sources.archives import Member

COLUMNS = ("sentences", "question", "options")  # of the Hub's tables, with `answer`
QUERY = rb"XXXXX.*\t.*\|"  # the last line of an example


def kind_of(path: PurePosixPath) -> str:
    """NE, CN, V or P, from a name such as `cbtest_NE_train.txt` or the Hub's `NE/train-00000.parquet`."""
    found = re.findall(r"(?<![A-Za-z])((?i:NE|CN)|V|P)(?![A-Za-z0-9])", str(path))
    return found[-1].upper() if found else ""


def rows(member: Member) -> Iterator[Record | Fault]:
    """The examples of a text file, as rows of the Hub's tables."""
    for line, texts in blocks(member):
        *context, query = (text.removeprefix(f"{number} ") for number, text in enumerate(texts, 1))
        if query == texts[-1] or "\t" not in query:
            cause = "an example is lines numbered from 1, then a blank one. The last has a tab before the answer."
            yield Fault(member.label, line, cause)
        else:
            asked, *answer, options = query.split("\t")
            yield (
                line,
                {
                    "sentences": context,
                    "question": asked,
                    "answer": " ".join(answer),
                    "options": options,
                },
            )


def question(row: Mapping[str, Any], base: Question, kind: str) -> Question:
    """The text is tokenised already, and each candidate is one word."""
    names = {(word.lower(),): word for word in reversed(cells(row, "options"))}
    passage, asked = (
        [(word,) if (word,) in names else word for word in text.split()]
        for text in (
            " ".join(cells(row, "sentences")).lower(),
            unglue(cell(row, "question").replace("XXXXX", PLACEHOLDER).lower()),
        )
    )
    base = replace(base, kind=f"cbt_{kind.lower()}" if kind else "unnamed_cbt")
    return with_markers(base, passage, asked, names, [(answer.lower(),) for answer in base.answers])
