"""Putting markers into questions that came as plain text."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby, islice

from rclib.data.questions import Fault, Question
from rclib.errors import RclibError
from rclib.ingest import cloze
from rclib.ingest.formats.validation import Invalid, answer_fields, check, is_plain, quoted
from rclib.ingest.parsers import Parser, choose_tagger
from rclib.settings import Settings


def anonymised(records: Iterable[Question | Fault], settings: Settings) -> Iterator[Question | Fault]:
    """The records, all with markers. Entities are found without the answers, which would otherwise show in them."""
    plain = []
    for record in records:
        if isinstance(record, Question) and is_plain(record):
            plain.append(record)
        else:
            yield record
    if plain:
        parser = require_parser(settings, "Finding the entities in plain text")
        for passage, group in groupby(sorted(plain, key=lambda q: q.passage), lambda q: q.passage):
            yield from _with_markers(passage, list(group), parser)


def _with_markers(passage: str, questions: list[Question], parser: Parser) -> Iterator[Question | Fault]:
    pairs = [(q.question, answer) for q in questions for answer in q.answers or [""]]
    marked = cloze.anonymise(passage, [asked for asked, _ in pairs], parser, [answer for _, answer in pairs])
    results = zip(marked.questions, marked.answers, strict=True)
    for q in questions:
        asked, markers = zip(*islice(results, len(q.answers) or 1), strict=True)
        right = answer_fields(dict.fromkeys(filter(None, markers)))
        found = replace(q, passage=marked.passage, question=asked[0], names=marked.names, **right)
        if is_plain(found):
            yield Fault(*q.place, "no names were found in the passage, so there is nothing to choose from.")
        elif q.answer and not found.answer:
            names = ", ".join(quoted(name) for name in list(marked.names.values())[:8])
            cause = f"the answer {quoted(q.answer)} is not exactly one of the names found: {names}."
            yield Fault(*q.place, f"{cause} A column `candidates` can say what there is to choose from.")
        else:
            try:
                yield check(found)
            except Invalid as error:
                yield error.at(*q.place)


def require_parser(settings: Settings, task: str) -> Parser:
    parser = choose_tagger(settings.tagger or settings.parser, settings.parser_model, settings.device)
    if parser is None:
        raise RclibError(f"{task} needs a tagger, and `parser` is none. Use `-p parser rules`, spacy or stanza.")
    return parser
