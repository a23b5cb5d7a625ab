"""The DeepMind and Stanford layouts of text files, as rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import groupby
from typing import Any

from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats.cells import cell
from rclib.ingest.formats.lines import lines
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import check, lower, tidy, with_answers
from rclib.ingest.sources.archives import Member


def deepmind(member: Member) -> Iterator[Record | Fault]:
    """A file of one question: URL, passage, question, answer and `@entityN:name` lines, between blank lines."""
    texts = [text for _, text in lines(member) if text]
    if [i for i, text in enumerate(texts) if PLACEHOLDER in text.lower()][-1:] != [2]:
        cause = "a .question file has a line each for a URL, a passage, one question with @placeholder, and an answer."
        yield Fault(member.label, 1, cause)
    else:
        row = dict(zip(("url", "passage", "question", "answer"), texts, strict=False))
        names = re.findall(r"(?m)^\s*(@entity[0-9]+) *:(.*)", "\n".join(texts[4:]))
        yield (
            1,
            {
                **row,
                "id": member.path.stem,
                "names": {marker: tidy(name) for marker, name in names},
            },
        )


def stanford(member: Member) -> Iterator[Record | Fault]:
    """Records of question, answer and passage, a line each. A question to be predicted may have no answer."""
    for line, texts in blocks(member):
        if len(texts) in (2, 3):
            yield line, {"question": texts[0], "answer": "".join(texts[1:-1]), "passage": texts[-1]}
        else:
            yield Fault(
                member.label,
                line,
                "a record is three lines (question, answer, passage), then a blank one.",
            )


def blocks(member: Member) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each run of lines between blank ones, after the number of its first."""
    for is_filled, block in groupby(lines(member), key=lambda line: bool(line[1])):
        if is_filled:
            numbers, texts = zip(*block, strict=True)
            yield numbers[0], texts


def question(row: Mapping[str, Any], base: Question) -> Question:
    site = re.search(r"[/.](cnn|dailymail)\.co", row.get("url", ""))
    found = replace(
        base,
        passage=lower(cell(row, "passage")),
        question=lower(cell(row, "question")),
        names=row.get("names", {}),
        kind=site[1] if site else "unnamed_news",
    )
    return check(with_answers(found, map(lower, base.answers)))
