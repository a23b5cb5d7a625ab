"""ReCoRD (Zhang et al. 2018): SuperGLUE's row for each passage, or the Hub's for each query."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any

from rclib.data.questions import Fault, Question
from rclib.data.words import UNSPACED
from rclib.ingest.cloze.tokens import tokenise
from rclib.ingest.formats.cells import Row, cell, cells
from rclib.ingest.formats.choices import from_plain_text
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import MARKS, Invalid, tidy, with_answers, with_placeholder

BY_PASSAGE = ("passage", "qas")
BY_QUERY = ("passage", "query", "entities")

_INSIDE_WORD = rf"(?<=[\w{MARKS}])(?:[{MARKS}]|(?<![{UNSPACED}{MARKS}])[^\W{UNSPACED}])"
_BAD_ROW = (
    "a ReCoRD row needs passage.text, passage.entities (each with a start and an end) "
    "and qas.query."
)
_WRONG_OFFSETS = (
    "the start and end offsets do not fit the text. They count characters from 0 (not bytes or "
    "UTF-16 units). In SuperGLUE's layout `end` is a name's last character; in the Hub's it is "
    "one past that."
)


def by_query(rows: Iterable[Record | Fault], label: str) -> Iterator[Record | Fault]:
    """A table's rows, with each of SuperGLUE's turned into several of the Hub's."""
    for item in rows:
        if isinstance(item, Fault) or "qas" not in item[1]:
            yield item
            continue
        line, row = item
        try:
            for query in _queries(row):
                yield line, query
        except (KeyError, TypeError, AttributeError):
            yield Fault(label, line, _BAD_ROW)


def _queries(row: Row) -> Iterator[dict[str, Any]]:
    text = row["passage"]["text"]
    entities = row["passage"]["entities"]
    spans = {
        "start": [entity["start"] for entity in entities],
        "end": [entity["end"] + 1 for entity in entities],
    }
    for query in row["qas"]:
        yield {
            "id": query.get("id"),
            "idx": {"passage": row.get("idx"), "query": query.get("idx")},
            "split": row.get("split"),
            "passage": text,
            "entity_spans": spans,
            "query": query["query"],
            "answers": [answer["text"] for answer in query.get("answers") or ()],
        }


def question(row: Row, base: Question) -> Question:
    """Its id is like `dev-3-7`: the split, and the numbers of the passage and the query."""
    idx = row["idx"] if isinstance(row.get("idx"), dict) else {}
    numbers = [cell(idx, "passage"), cell(idx, "query")]
    if all(numbers) and not base.id:
        parts = [base.split, *numbers] if base.split else numbers
        base = replace(base, id="-".join(parts), place="")

    # The passage is not tidied, as the offsets count its spaces.
    text = str(row["passage"]) if cell(row, "passage") else ""
    plain = replace(
        base,
        passage=text,
        question=with_placeholder(cell(row, "query")),
        answer_texts=tuple(sorted(base.answers)),
        kind="record",
    )
    spans = _spans(row, text)
    candidates = [tidy(text[start:end]) for start, end in spans] or cells(row, "entities")
    found = from_plain_text(plain, candidates, spans)
    # The answer that is mentioned first is the one to train on.
    return with_answers(found, [marker for marker in found.names if marker in found.answers])


def _spans(row: Row, text: str) -> list[tuple[int, int]]:
    """Where the entities are. Offsets counted in another way give wrong names, and are refused."""
    given = row.get("entity_spans")
    if not isinstance(given, dict):
        return []  # an older copy, or a CSV file
    try:
        spans = list(zip(map(int, given["start"]), map(int, given["end"]), strict=True))
    except (KeyError, TypeError, ValueError) as error:
        raise Invalid(_WRONG_OFFSETS) from error
    # A tagger may cut a word now and then. Wrong offsets miss both ends of a name, or most names.
    wrong_edges = [_wrong_edges(text, start, end) for start, end in spans]
    wrong_names = len(spans) - wrong_edges.count(0)
    may_be_utf16 = wrong_names > 0 and max(text, default="") > "\uffff"
    if 2 in wrong_edges or wrong_names > len(spans) / 2 or may_be_utf16:
        raise Invalid(_WRONG_OFFSETS)
    return spans


def _wrong_edges(text: str, start: int, end: int) -> int:
    """How many of a span's two ends are not where a name could begin or end."""
    if not 0 <= start < end <= len(text):
        return 2
    tokens = tokenise(text[start:end])
    if not tokens:
        return 2
    inside_word = re.compile(_INSIDE_WORD).match
    wrong_start = text[start].isspace() or inside_word(text, start)
    wrong_end = text[end - 1].isspace() or inside_word(text, end) or tokens[-1] in ",.;:?，。、।"
    return bool(wrong_start) + bool(wrong_end)
