"""Putting markers into questions that came as plain text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice

from rclib.config.settings import Settings
from rclib.data.questions import Fault, Question
from rclib.ingest import cloze
from rclib.ingest.formats.validation import Invalid, check, is_plain, quoted, with_answers
from rclib.ingest.parsers import Parser, choose_tagger
from rclib.util.errors import RclibError


def anonymised(
    records: Iterable[Question | Fault], settings: Settings
) -> Iterator[Question | Fault]:
    """The records, all with markers. Entities are found without the answers, which would otherwise show in them."""
    plain = defaultdict(list)
    for record in records:
        if isinstance(record, Question) and is_plain(record):
            plain[record.passage].append(record)
        else:
            yield record
    if plain:
        parser = require_parser(settings, "Finding the entities in plain text")
        for passage, questions in plain.items():
            yield from _with_markers(passage, questions, parser)


def _with_markers(
    passage: str, questions: list[Question], parser: Parser
) -> Iterator[Question | Fault]:
    texts, answers = zip(
        *((q.question, answer) for q in questions for answer in q.answers or [""]), strict=True
    )
    marked = cloze.anonymise(passage, texts, parser, answers)
    results = zip(marked.questions, marked.answers, strict=True)
    for q in questions:
        asked, markers = zip(*islice(results, len(q.answers) or 1), strict=True)
        found = replace(q, passage=marked.passage, question=asked[0], names=marked.names)
        try:
            if q.answer and not any(markers):
                cause = f"the answer {quoted(q.answer)} is not one of the names found: {[*marked.names.values()][:8]}."
                raise Invalid(
                    f"{cause} A column `candidates` can say what there is to choose from."
                )
            yield check(with_answers(found, filter(None, markers)))
        except Invalid as error:
            yield Fault(*q.place, str(error))


def require_parser(settings: Settings, task: str) -> Parser:
    parser = choose_tagger(
        settings.tagger or settings.parser, settings.parser_model, settings.device
    )
    if parser is None:
        raise RclibError(
            f"{task} needs a tagger, and `parser` is none. Use `-p parser rules`, spacy or stanza."
        )
    return parser
