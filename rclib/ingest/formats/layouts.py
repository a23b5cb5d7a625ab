"""The DeepMind and Stanford layouts of text files, as rows."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats.cells import Row, cell
from rclib.ingest.formats.lines import lines
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import check, lower, tidy, with_answers
from rclib.ingest.sources.archives import Member

_BAD_DEEPMIND = (
    "a .question file has a line each for a URL, a passage, one question with @placeholder, "
    "and an answer."
)
_BAD_STANFORD = "a record is three lines (question, answer, passage), then a blank one."


def deepmind(member: Member) -> Iterator[Record | Fault]:
    """A file of one question: URL, passage, question, answer and `@entityN:name` lines."""
    texts = [text for _, text in lines(member) if text]
    with_gap = [i for i, text in enumerate(texts) if PLACEHOLDER in text.lower()]
    if not with_gap or with_gap[-1] != 2:
        yield Fault(member.label, 1, _BAD_DEEPMIND)
        return
    row: dict[str, Any] = dict(zip(("url", "passage", "question", "answer"), texts, strict=False))
    names = re.findall(r"(?m)^\s*(@entity[0-9]+) *:(.*)", "\n".join(texts[4:]))
    row["id"] = member.path.stem
    row["names"] = {marker: tidy(name) for marker, name in names}
    yield 1, row


def stanford(member: Member) -> Iterator[Record | Fault]:
    """Records of question, answer and passage, a line each. One to be predicted has no answer."""
    for line, texts in blocks(member):
        if len(texts) == 3:
            yield line, {"question": texts[0], "answer": texts[1], "passage": texts[2]}
        elif len(texts) == 2:
            yield line, {"question": texts[0], "passage": texts[1]}
        else:
            yield Fault(member.label, line, _BAD_STANFORD)


def blocks(member: Member) -> Iterator[tuple[int, list[str]]]:
    """Each run of lines between blank ones, after the number of its first."""
    for is_filled, group in groupby(lines(member), key=lambda line: bool(line[1])):
        if is_filled:
            block = list(group)
            first, _ = block[0]
            yield first, [text for _, text in block]


def question(row: Row, base: Question) -> Question:
    site = re.search(r"[/.](cnn|dailymail)\.co", row.get("url", ""))
    found = replace(
        base,
        passage=lower(cell(row, "passage")),
        question=lower(cell(row, "question")),
        names=row.get("names", {}),
        kind=site[1] if site else "unnamed_news",
    )
    return check(with_answers(found, map(lower, base.answers)))
