"""Putting markers into questions that came as plain text."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from rclib.data import cloze
from rclib.data.formats.validation import Invalid, check, is_plain, quoted
from rclib.data.parsers import Parser, choose_tagger
from rclib.data.questions import Fault, Question
from rclib.errors import RclibError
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
    marked = cloze.anonymise(passage, [q.question for q in questions], parser, [q.answer for q in questions])
    for q, asked, answer in zip(questions, marked.questions, marked.answers, strict=True):
        found = replace(q, passage=marked.passage, question=asked, answer=answer, names=marked.names)
        if is_plain(found):
            yield Fault(*q.place, "no names were found in the passage, so there is nothing to choose from.")
        elif q.answer is not None and answer is None:
            names = ", ".join(quoted(name) for name in list(marked.names.values())[:8])
            yield Fault(*q.place, f"the answer {quoted(q.answer)} is not exactly one of the names found: {names}.")
        else:
            try:
                yield check(found)
            except Invalid as error:
                yield Fault(*q.place, str(error))


def require_parser(settings: Settings, task: str) -> Parser:
    parser = choose_tagger(settings.tagger or settings.parser, settings.parser_model, settings.device)
    if parser is None:
        raise RclibError(f"{task} needs a tagger, and `parser` is none. Use `-p parser rules`, spacy or stanza.")
    return parser
