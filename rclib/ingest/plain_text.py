"""Putting markers into questions that came as plain text."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from rclib.config.settings import Settings
from rclib.data.questions import Fault, Question, Report
from rclib.ingest import cloze
from rclib.ingest.formats.validation import Invalid, check, is_plain, quoted, with_answers
from rclib.ingest.parsers import Parser, choose_tagger
from rclib.util.errors import RclibError


def anonymised(
    questions: Iterable[Question], settings: Settings, report: Report
) -> Iterator[Question]:
    """The questions, all with markers. The tagger never sees the answers, which would show."""
    plain = defaultdict(list)
    for question in questions:
        if is_plain(question):
            plain[question.passage].append(question)
        else:
            yield question
    if plain:
        parser = require_parser(settings, "Finding the entities in plain text")
        for passage, asked in plain.items():
            yield from _with_markers(passage, asked, parser, report)


def _with_markers(
    passage: str, questions: list[Question], parser: Parser, report: Report
) -> Iterator[Question]:
    texts: list[str] = []  # a question's text once for each of its answers
    answers: list[str] = []
    spans = []
    for question in questions:
        own = question.answers or [""]
        spans.append(slice(len(texts), len(texts) + len(own)))
        texts += [question.question] * len(own)
        answers += own
    marked = cloze.anonymise(passage, texts, parser, answers)

    for question, span in zip(questions, spans, strict=True):
        markers = [marker for marker in marked.answers[span] if marker]
        asked = marked.questions[span.start]
        try:
            if question.answer and not markers:
                names = list(marked.names.values())[:8]
                raise Invalid(
                    f"the answer {quoted(question.answer)} is not one of the names found: {names}. "
                    "A column `candidates` can say what there is to choose from."
                )
            found = replace(question, passage=marked.passage, question=asked, names=marked.names)
            yield check(with_answers(found, markers))
        except Invalid as error:
            file, line = question.location
            report(Fault(file, line, str(error)))


def require_parser(settings: Settings, task: str) -> Parser:
    name = settings.tagger or settings.parser
    parser = choose_tagger(name, settings.parser_model, settings.device)
    if parser is None:
        raise RclibError(
            f"{task} needs a tagger, and `parser` is none. Use `-p parser rules`, spacy or stanza."
        )
    return parser
