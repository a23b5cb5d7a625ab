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
LIST_MARK = re.compile(
    r"^\s*(?:(?:Q|Question |\()?\d{1,4}[.):](?!\d)|[-*•] |Q:)", re.IGNORECASE
)  # 1.  (2)  Q3:  -


def article_text(article: str | Path) -> str:
    """The text, or that of a file, in whole paragraphs. One that is too long is refused before any work on it."""
    lines, words = [], 0
    for line in _file_lines(article) if isinstance(article, Path) else article.splitlines():
        if line.rstrip() == "@highlight":  # a story's highlights would give the answer away
            break
        lines.append(line)
        if (words := words + len(WORD.findall(line))) > MAX_PASSAGE_TOKENS:
            raise RclibError(
                f"The article is over the limit of {MAX_PASSAGE_TOKENS:,} words. Give a part of it."
            )
    return unwrap("\n".join(lines))


def question_list(questions: Sequence[str] | Path) -> list[str]:
    """The questions without their numbers or bullets. A file has one on each line."""
    if isinstance(questions, Path):  # a spreadsheet puts quotes around a line with a comma
        lines = filter(str.strip, _file_lines(questions))
        questions = [
            re.sub(r'^"((?:[^"]|"")*)"$', r"\1", line.strip()).replace('""', '"') for line in lines
        ]
    if not questions:
        raise RclibError(
            'There is no question. Give one such as "___ won the final" or "Who won the final?"'
        )
    return [LIST_MARK.sub("", question).strip() for question in questions]


def cloze_of(question: str, article: str) -> str:
    """The question as a sentence with one gap."""
    if len(WORD.findall(question)) > MAX_QUESTION_TOKENS:
        raise RclibError(f"The question is over the limit of {MAX_QUESTION_TOKENS:,} words.")
    # A word that the article never has in lower case gets the article's capitals, so that "okafor" is a name.
    words = set(WORD.findall(article))
    capitals = {
        word.lower(): word
        for word in sorted(words)
        if word.lower() not in words and is_content(word.lower())
    }
    cloze = WORD.sub(lambda found: capitals.get(found[0], found[0]), question)
    if (gaps := len(GAP.findall(cloze))) > 1:
        raise RclibError(f"'{question}' has {gaps} gaps. Mark exactly one with ___.")
    if not gaps and not (cloze := as_cloze(cloze, words) or ""):
        remedy = "Ask who, what, which or where, or write a sentence with ___ for the name."
        raise RclibError(
            f"'{question}' cannot be answered, as the answer is always a name in the article. {remedy}"
        )
    return cloze


def anonymised(
    article: str, clozes: list[str], settings: Settings
) -> tuple[list[Question], list[int]]:
    """The questions with markers, and where each sentence of their passage starts."""
    marked = anonymise(article, clozes, require_parser(settings, "Finding the names in an article"))
    if "@entity" not in marked.passage:
        hint = " To read a file, pass a pathlib.Path." if len(article.split()) == 1 else ""
        raise RclibError(
            f"No names were found in the article, so there is nothing to choose from.{hint}"
        )
    same = _surnames(marked.passage, marked.names)
    passage, *asked = (
        " ".join(same.get(t, t) for t in text.split())
        for text in (marked.passage, *marked.questions)
    )
    try:
        return [
            check(Question(str(i), passage, q, names=marked.names)) for i, q in enumerate(asked)
        ], marked.starts
    except Invalid as error:
        raise RclibError(f"This cannot be answered: {error}") from None


def _surnames(passage: str, names: dict[str, str]) -> dict[str, str]:
    """The full name's marker for each surname that the tagger left apart. What follows "in" is a place instead."""
    bare = {
        marker: re.sub(r"^(?:Mrs?|Ms|Miss|Dr)\.? | of .*", "", name)
        for marker, name in names.items()
    }
    people = [
        marker for marker in set(passage.split()) & bare.keys() if not PLACE.match(bare[marker])
    ]
    same = {}
    for marker, surname in bare.items():
        full = [other for other in people if bare[other].endswith(f" {surname}")]
        if len(full) == 1 and f" in {marker} " not in f"{passage} ":
            same[marker] = full[0]
    return same


def _file_lines(path: Path) -> Iterator[str]:
    if not (path := path.expanduser()).exists() or path.is_dir():
        raise RclibError(f"{path} is not a file. Give a text file.")
    return read_lines(path)
