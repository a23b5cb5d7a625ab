"""The DeepMind and Stanford layouts of text files, as rows."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

from rclib.data.questions import MAX_ENTITIES, PLACEHOLDER, Fault, Question, is_marker
from rclib.ingest.formats.cells import as_text, cell
from rclib.ingest.formats.lines import Line, unchecked_lines
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import check, lower
from rclib.ingest.sources.archives import Member

LINES = "Lines"  # a row's entry for the line of each field; a table's columns are in lower case, so none has this name
_SITE = re.compile(r"[/.](cnn|dailymail)\.co")
_MAX_QUESTION_LINES = 2 * MAX_ENTITIES  # the names include entities that are not in the passage
_MAX_RECORD_LINES = 20  # a longer run of stray lines is several faults, so that it counts towards their limit


def deepmind(member: Member) -> Record | Fault:
    """A file of one question: URL, passage, question, answer and `@entityN:name` lines, between blank lines."""
    lines = list(islice((line for line in unchecked_lines(member) if line[1]), _MAX_QUESTION_LINES + 1))
    if len(lines) > _MAX_QUESTION_LINES:
        return Fault(member.label, None, f"over the limit of {_MAX_QUESTION_LINES:,} lines for one question.")
    url = lines.pop(0)[1] if lines and not re.search("@entity|@placeholder", lines[0][1]) else ""
    if len(lines) < 2:
        cause = "the file ends early. It needs a URL, a passage, a question and an answer, between blank lines."
        return Fault(member.label, lines[0][0] if lines else 1, cause)
    if PLACEHOLDER in lines[0][1] and PLACEHOLDER not in lines[1][1]:  # the passage is missing
        lines.insert(0, (max(lines[0][0] - 2, 1), ""))
    names = {}
    for number, text in lines[3:]:
        if PLACEHOLDER in text:
            return Fault(member.label, number, "a second question. A .question file holds one.")
        marker, colon, name = text.partition(":")
        if colon and "@entity" in marker:
            names[marker.strip()] = name
    answer = lines[2] if len(lines) > 2 else (lines[1][0] + 2, "")
    return _row(lines[1], answer, lines[0], names=names, url=url)


def stanford(member: Member) -> Iterator[Record | Fault]:
    """Records of question, answer and passage, a line each."""
    for lines in _stanford_records(member):
        start = lines[0][0]
        if len(lines) == 2:  # the answer or the passage is missing
            missing = 2 if is_marker(lines[1][1].strip()) else 1
            lines.insert(missing, (start + missing, ""))
        if len(lines) == 3:
            yield _row(*lines)
        else:
            yield Fault(member.label, start, "a record is three lines (question, answer, passage), then a blank one.")


def _stanford_records(member: Member) -> Iterator[list[Line]]:
    """A record starts at any two of: a blank line above, a full record above, a placeholder. So one fault stays one."""
    record: list[Line] = []
    for number, text in unchecked_lines(member):
        if not text:
            continue
        if record:
            signs = (number > record[-1][0] + 1, len(record) >= 3, PLACEHOLDER in text)
            if sum(signs) >= 2 or len(record) == _MAX_RECORD_LINES:
                yield record
                record = []
        record.append((number, text))
    if record:
        yield record


def _row(question: Line, answer: Line, passage: Line, **more: Any) -> Record:
    lines = {"passage": passage[0], "answer": answer[0]}
    return question[0], {"passage": passage[1], "question": question[1], "answer": answer[1], LINES: lines, **more}


def question(row: Mapping[str, Any], base: Question) -> Question:
    site = _SITE.search(row.get("url", ""))
    found = replace(
        base,
        passage=lower(cell(row, "passage")),
        question=lower(cell(row, "question")),
        answer=base.answer and lower(base.answer),
        names={marker: as_text(name, "name") for marker, name in row.get("names", {}).items()},
        kind=site[1] if site else "unnamed_news",
    )
    return check(found)
