"""An article and questions as a person types, pastes or saves them."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from rclib.config.settings import Settings
from rclib.data.questions import MAX_PASSAGE_TOKENS, MAX_QUESTION_TOKENS, Question
from rclib.data.words import is_content
from rclib.ingest.cloze.markers import GAP, anonymise
from rclib.ingest.cloze.wrapping import unwrap
from rclib.ingest.formats.lines import read_lines
from rclib.ingest.formats.validation import Invalid, check
from rclib.ingest.plain_text import require_parser
from rclib.lab.asking.wh_questions import as_cloze
from rclib.util.errors import RclibError

WORD = re.compile(r"\w+")
PLACE = re.compile(r"(?:New|Port|San|St\.?|Latin|Central|(?:North|South|East|West)(?:ern)?) ")
AROUND_A_NAME = re.compile(r"^(?:Mrs?|Ms|Miss|Dr)\.? | of .*")  # as in "Dr Roe of Quenby"
# Such as "1.", "(2)", "Q3:" or "- "
LIST_MARK = re.compile(r"^\s*(?:(?:Q|Question |\()?\d{1,4}[.):](?!\d)|[-*•] |Q:)", re.IGNORECASE)
QUOTED_LINE = re.compile(r'^"((?:[^"]|"")*)"$')  # as a spreadsheet saves a line with a comma


def article_text(article: str | Path) -> str:
    """The text, or that of a file, in whole paragraphs. One that is too long is refused at once."""
    lines = _file_lines(article) if isinstance(article, Path) else article.splitlines()
    kept = []
    words = 0
    for line in lines:
        if line.rstrip() == "@highlight":  # a story's highlights would give the answer away
            break
        kept.append(line)
        words += len(WORD.findall(line))
        if words > MAX_PASSAGE_TOKENS:
            raise RclibError(
                f"The article is over the limit of {MAX_PASSAGE_TOKENS:,} words. Give a part of it."
            )
    return unwrap("\n".join(kept))


def question_list(questions: Sequence[str] | Path) -> list[str]:
    """The questions without their numbers or bullets. A file has one on each line."""
    if isinstance(questions, Path):
        lines = [line.strip() for line in _file_lines(questions) if line.strip()]
        questions = [QUOTED_LINE.sub(r"\1", line).replace('""', '"') for line in lines]
    if not questions:
        raise RclibError(
            'There is no question. Give one such as "___ won the final" or "Who won the final?"'
        )
    return [LIST_MARK.sub("", question).strip() for question in questions]


def cloze_of(question: str, article: str) -> str:
    """The question as a sentence with one gap."""
    if len(WORD.findall(question)) > MAX_QUESTION_TOKENS:
        raise RclibError(f"The question is over the limit of {MAX_QUESTION_TOKENS:,} words.")
    words = set(WORD.findall(article))
    capitalised = _with_capitals(question, words)
    gaps = len(GAP.findall(capitalised))
    if gaps > 1:
        raise RclibError(f"'{question}' has {gaps} gaps. Mark exactly one with ___.")
    if gaps == 1:
        return capitalised
    cloze = as_cloze(capitalised, words)
    if not cloze:
        raise RclibError(
            f"'{question}' cannot be answered, as the answer is always a name in the article. "
            "Ask who, what, which or where, or write a sentence with ___ for the name."
        )
    return cloze


def _with_capitals(question: str, article_words: set[str]) -> str:
    """A word that the article never has in lower case gets its capitals, so "okafor" is a name."""
    spellings = {}
    for word in sorted(article_words):
        lower = word.lower()
        if lower not in article_words and is_content(lower):
            spellings[lower] = word
    return WORD.sub(lambda found: spellings.get(found[0], found[0]), question)


def anonymised(
    article: str, clozes: list[str], settings: Settings
) -> tuple[list[Question], list[int]]:
    """The questions with markers, and where each sentence of their passage starts."""
    tagger = require_parser(settings, "Finding the names in an article")
    marked = anonymise(article, clozes, tagger)
    if "@entity" not in marked.passage:
        message = "No names were found in the article, so there is nothing to choose from."
        if len(article.split()) == 1:
            message += " To read a file, pass a pathlib.Path."
        raise RclibError(message)

    full_names = _full_names(marked.passage, marked.names)

    def joined(text: str) -> str:
        return " ".join(full_names.get(token, token) for token in text.split())

    passage = joined(marked.passage)
    questions = []
    for i, cloze in enumerate(marked.questions):
        try:
            questions.append(check(Question(str(i), passage, joined(cloze), names=marked.names)))
        except Invalid as error:
            raise RclibError(f"This cannot be answered: {error}") from None
    return questions, marked.starts


def _full_names(passage: str, names: dict[str, str]) -> dict[str, str]:
    """For the marker of each surname that the tagger left apart, that of the full name."""
    bare = {marker: AROUND_A_NAME.sub("", name) for marker, name in names.items()}
    mentioned = set(passage.split()) & bare.keys()
    people = [marker for marker in mentioned if not PLACE.match(bare[marker])]
    full_names = {}
    for marker, surname in bare.items():
        bearers = [person for person in people if bare[person].endswith(f" {surname}")]
        is_place = f" in {marker} " in f"{passage} "
        if len(bearers) == 1 and not is_place:
            full_names[marker] = bearers[0]
    return full_names


def _file_lines(path: Path) -> Iterator[str]:
    path = path.expanduser()
    if not path.exists() or path.is_dir():
        raise RclibError(f"{path} is not a file. Give a text file.")
    return read_lines(path)
