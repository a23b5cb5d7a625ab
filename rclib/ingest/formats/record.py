"""ReCoRD (Zhang et al. 2018): SuperGLUE's row for each passage, or the Hub's for each query. Both give the same."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rclib.data.questions import Fault, Question
from rclib.ingest.cloze.tokens import tokenise
from rclib.ingest.formats.cells import cell, cells
from rclib.ingest.formats.choices import UNSPACED, from_plain_text
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import MARKS, Invalid, tidy, with_answers, with_placeholder

BY_PASSAGE = ("passage", "qas")
BY_QUERY = ("passage", "query", "entities")

_INSIDE_WORD = rf"(?<=[\w{MARKS}])(?:[{MARKS}]|(?<![{UNSPACED}{MARKS}])[^\W{UNSPACED}])"
_WRONG_OFFSETS = (
    "the start and end offsets do not fit the text. They count characters from 0 (not "
    "bytes or UTF-16 units). In SuperGLUE's layout `end` is a name's last character; in the Hub's it is one past that."
)


def by_query(rows: Iterable[Record | Fault], label: str) -> Iterator[Record | Fault]:
    """A table's rows, with each of SuperGLUE's turned into several of the Hub's."""
    for item in rows:
        if isinstance(item, Fault) or "qas" not in item[1]:
            yield item
            continue
        line, row = item
        try:
            text, entities = row["passage"]["text"], row["passage"]["entities"]
            spans = {
                "start": [each["start"] for each in entities],
                "end": [each["end"] + 1 for each in entities],
            }
            shared = {"passage": text, "entity_spans": spans, "split": row.get("split")}
            for qa in row["qas"]:
                idx = {"passage": row.get("idx"), "query": qa.get("idx")}
                answers = [answer["text"] for answer in qa.get("answers") or ()]
                yield (
                    line,
                    shared
                    | {"id": qa.get("id"), "idx": idx, "query": qa["query"], "answers": answers},
                )
        except (KeyError, TypeError, AttributeError):
            cause = "a ReCoRD row needs passage.text, passage.entities (each with a start and an end) and qas.query."
            yield Fault(label, line, cause)


def question(row: Mapping[str, Any], base: Question) -> Question:
    """Its id is like `dev-3-7`: the split, and the numbers of the passage and the query."""
    text = (
        str(row["passage"]) if cell(row, "passage") else ""
    )  # not tidied, as the offsets count its spaces
    idx = row["idx"] if isinstance(row.get("idx"), dict) else {}
    if all(numbers := [cell(idx, "passage"), cell(idx, "query")]):
        base = replace(base, id=cell(row, "id") or "-".join(filter(None, [base.split, *numbers])))
    asked, answers = with_placeholder(cell(row, "query")), tuple(sorted(base.answers))
    plain = replace(base, passage=text, question=asked, answer_texts=answers, kind="record")
    spans = _spans(row, text)
    found = from_plain_text(
        plain, [tidy(text[start:end]) for start, end in spans] or cells(row, "entities"), spans
    )
    return with_answers(
        found, filter(found.answers.__contains__, found.names)
    )  # the first mentioned is trained on


def _spans(row: Mapping[str, Any], text: str) -> list[tuple[int, int]]:
    """Where the entities are. Offsets that were counted in another way are refused, as they give wrong names."""
    if not isinstance(given := row.get("entity_spans"), dict):
        return []  # an older copy, or a CSV file
    try:
        spans = list(zip(map(int, given["start"]), map(int, given["end"]), strict=True))
    except (KeyError, TypeError, ValueError) as error:
        raise Invalid(_WRONG_OFFSETS) from error
    wrong = [count for span in spans if (count := _wrong_edges(text, *span))]
    # A tagger may cut a word now and then. Offsets that are counted wrongly miss both ends of a name, or most names.
    if 2 in wrong or 2 * len(wrong) > len(spans) or (wrong and max(text) > "\uffff"):
        raise Invalid(_WRONG_OFFSETS)
    return spans


def _wrong_edges(text: str, start: int, end: int) -> int:
    """How many of a span's two ends are not where a name could begin or end."""
    if not 0 <= start < end <= len(text) or not (tokens := tokenise(text[start:end])):
        return 2
    inside_word = re.compile(_INSIDE_WORD).match
    wrong_start = text[start].isspace() or inside_word(text, start)
    wrong_end = text[end - 1].isspace() or inside_word(text, end) or tokens[-1] in ",.;:?，。、।"
    return bool(wrong_start) + bool(wrong_end)
