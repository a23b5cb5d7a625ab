"""ReCoRD (Zhang et al. 2018): SuperGLUE's row for each passage, or the Hub's for each query. Both give the same."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from rclib.data.questions import Question
from rclib.ingest.formats.cells import as_text, cell, cells
from rclib.ingest.formats.choices import Marked
from rclib.ingest.formats.layouts import Origin
from rclib.ingest.formats.validation import Invalid, Unanswerable, with_placeholder

BY_PASSAGE = ("passage", "qas")
BY_QUERY = ("passage", "query", "entities")


def queries(row: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """A row of SuperGLUE's as rows of the Hub's. SuperGLUE's spans include their end."""
    try:
        text, entities = row["passage"]["text"], row["passage"]["entities"]
        spans = {"start": [entity["start"] for entity in entities], "end": [entity["end"] + 1 for entity in entities]}
        names = [text[start:end] for start, end in zip(spans["start"], spans["end"], strict=True)]
        for qa in row["qas"]:
            place = {"id": qa.get("id"), "idx": {"passage": row.get("idx"), "query": qa.get("idx")}}
            asked = {"query": qa["query"], "answers": qa.get("answers"), "split": row.get("split")}
            yield {"passage": text, "entities": names, "entity_spans": spans, **asked, **place}
    except (KeyError, TypeError, AttributeError) as error:
        cause = "a ReCoRD row needs passage.text, passage.entities (each a start and an end) and qas (each a query)."
        raise Invalid("passage", cause) from error


def question(row: Mapping[str, Any], origin: Origin, record: int) -> Question:
    cell(row, "passage")  # is it text? The spans count its spaces as they are
    marked = Marked(str(row["passage"] or ""), cells(row, "entities", None), _spans(row))
    answers = sorted(set(cells(row, "answers", None))) if origin.answers else None
    if answers == []:
        raise Unanswerable(None, "no answer is given, as in ReCoRD's test set")
    split, place = origin.split_of(row), row.get("idx")
    numbers = [as_text(place.get(part), "idx") for part in ("passage", "query")] if isinstance(place, dict) else [""]
    id = cell(row, "id") or ("-".join(filter(None, [origin.named, *numbers])) if all(numbers) else origin.id(record))
    asked = Question(id, "", with_placeholder(cell(row, "query")), split=split, rank=(origin.name, record))
    found = marked.ask(asked, answers and marked.by_first_mention(answers))
    return replace(found, answer_texts=tuple(answers or ()), kind="record")


def _spans(row: Mapping[str, Any]) -> list[tuple[int, int]]:
    if not isinstance(spans := row.get("entity_spans"), dict):
        return []  # an older copy, or a CSV file
    try:
        pairs = [(int(start), int(end)) for start, end in zip(spans["start"], spans["end"], strict=True)]
        if all(0 <= start < end <= len(row["passage"]) for start, end in pairs):
            return pairs
    except (KeyError, TypeError, ValueError, OverflowError):
        pass
    raise Invalid("passage", "an entity's start and end are not a place in the passage.")
