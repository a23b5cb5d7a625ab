"""ReCoRD (Zhang et al. 2018): SuperGLUE's row for each passage, or the Hub's for each query. Both give the same."""

import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from rclib.data.questions import Fault, Question
from rclib.ingest.cloze.tokens import tokenise
from rclib.ingest.formats.cells import as_text, cell
from rclib.ingest.formats.choices import UNSPACED, Marked
from rclib.ingest.formats.records import Record
from rclib.ingest.formats.validation import MARKS, Invalid, quoted, with_placeholder

BY_PASSAGE = ("passage", "qas")
BY_QUERY = ("passage", "query", "entities")

_INSIDE_WORD = rf"(?<=[\w{MARKS}])(?:[{MARKS}]|(?<![{UNSPACED}{MARKS}])[^\W{UNSPACED}])"
_OFFSETS = (
    "The offsets count characters from 0 (not bytes or UTF-16 units). In SuperGLUE's layout `end` is the last "
    "character of a name; in the Hub's it is one past that."
)


def by_query(source: Iterable[Record | Fault], label: str) -> Iterator[Record | Fault]:
    """A table's rows, with each of SuperGLUE's turned into several of the Hub's."""
    for item in source:
        if isinstance(item, Fault) or "qas" not in item[1] or "question" in item[1]:
            yield item
            continue
        line, row = item
        try:
            text, entities = row["passage"]["text"], row["passage"]["entities"]
            spans = {"start": [each["start"] for each in entities], "end": [each["end"] + 1 for each in entities]}
            names = [text[start:end] for start, end in zip(*spans.values(), strict=True)]
            shared = {"passage": text, "entities": names, "entity_spans": spans, "split": row.get("split")}
            for qa in row["qas"]:
                idx = {"passage": row.get("idx"), "query": qa.get("idx")}
                yield (
                    line,
                    shared | {"id": qa.get("id"), "idx": idx, "query": qa["query"], "answers": qa.get("answers")},
                )
        except (KeyError, TypeError, AttributeError):
            cause = "a ReCoRD row needs passage.text, passage.entities (each with a start and an end) and qas.query."
            yield Fault(label, line, cause)


def index(row: Mapping[str, Any]) -> str | None:
    """The numbers of a row's passage and query, such as `3-7`, if it is ReCoRD's and has them."""
    if "question" in row or not isinstance(row.get("idx"), dict):
        return None
    numbers = [as_text(row["idx"].get(part), "idx") for part in ("passage", "query")]
    return "-".join(numbers) if all(numbers) else None


def question(row: Mapping[str, Any], base: Question, candidates: list[str]) -> Question:
    text = str(row["passage"]) if cell(row, "passage") else ""  # not tidied, as the offsets count its spaces
    marked = Marked(text, candidates, _spans(row, text, base.answers))
    answers = sorted(base.answers)
    asked = replace(base, question=with_placeholder(cell(row, "query")), answer_texts=tuple(answers), kind="record")
    return marked.ask(asked, marked.by_first_mention(answers))


def _spans(row: Mapping[str, Any], text: str, answers: list[str]) -> list[tuple[int, int]]:
    """Where the entities are. Offsets that were counted in another way are refused, as they give wrong names."""
    if not isinstance(given := row.get("entity_spans"), dict):
        return []  # an older copy, or a CSV file
    try:
        spans = [(int(start), int(end)) for start, end in zip(given["start"], given["end"], strict=True)]
    except (KeyError, TypeError, ValueError, OverflowError) as error:
        raise Invalid("passage", "each entity needs a start and an end, as numbers.") from error
    edges = {span: _wrong_edges(text, *span) for span in spans}
    wrong = [text[start:end] for (start, end), count in edges.items() if count]
    # A tagger may cut a word now and then. Offsets that are counted wrongly miss both ends of a name, or most names.
    if 2 in edges.values() or 2 * len(wrong) > len(edges) or (wrong and max(text) > "\uffff"):
        raise Invalid("passage", f"the start and end offsets do not fit the text: {quoted(wrong[0])}. {_OFFSETS}")
    names = {as_text(text[start:end], "passage").lower() for start, end in spans}
    if spans and answers and names.isdisjoint(map(str.lower, answers)):
        cause = f"no entity is the answer {quoted(answers[0])}, so perhaps the offsets do not fit the text."
        raise Invalid("answer", f"{cause} {_OFFSETS}")
    return spans


def _wrong_edges(text: str, start: int, end: int) -> int:
    """How many of a span's two ends are not where a name could begin or end."""
    if not 0 <= start < end <= len(text) or not (tokens := tokenise(text[start:end])):
        return 2
    wrong_start = text[start].isspace() or re.compile(_INSIDE_WORD).match(text, start)
    wrong_end = text[end - 1].isspace() or re.compile(_INSIDE_WORD).match(text, end) or tokens[-1] in ",.;:?，。、।"
    return bool(wrong_start) + bool(wrong_end)
