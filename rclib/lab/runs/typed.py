"""An article and questions as a person types, pastes or saves them."""

import os
import re
from collections.abc import Iterator, Sequence
from itertools import islice, pairwise
from pathlib import Path, PurePosixPath

from rclib.data.questions import MAX_PASSAGE_TOKENS, MAX_QUESTION_TOKENS, Fault
from rclib.data.words import is_content
from rclib.errors import RclibError
from rclib.ingest.cloze.markers import GAP
from rclib.ingest.formats.lines import lines
from rclib.ingest.sources.archives import Member
from rclib.lab.runs.wh_questions import as_cloze

NARROWEST = 50  # characters; a shorter line was not broken for want of room
WORD = re.compile(r"[^\W\d_]+")
FILE_NAME = re.compile(r"\S+\.(?:txt|csv)|/dev/\S+")
LIST_MARK = re.compile(r"^(?:\d{1,4}[.)]|[-*•])\s+")


def article_text(article: str | Path) -> str:
    """The text, or that of a file, in whole paragraphs. One that is too long is refused before any work on it."""
    kept, words = [], 0
    for line in (text for _, text in _lines(article, "article")) if isinstance(article, Path) else article.splitlines():
        if line.rstrip() == "@highlight":  # a story's highlights would give the answer away
            break
        kept.append(line.strip())
        if (words := words + _count(line, MAX_PASSAGE_TOKENS)) > MAX_PASSAGE_TOKENS:
            raise RclibError(f"The article is over the limit of {MAX_PASSAGE_TOKENS:,} words. Give a part of it.")
    return _unwrapped(kept)


def typed_or_file(words: list[str], file: Path | None) -> list[str] | Path:
    """The questions of a command line, where a lone one that names a file, or looks as if it should, is that file."""
    if file and words:
        raise RclibError("Give questions, or --questions FILE, but not both.")
    if len(words) == 1 and (os.path.isfile(words[0]) or FILE_NAME.fullmatch(words[0])):  # noqa: PTH113 (no error if long)
        return Path(words[0])
    return file or words


def clozes(questions: Sequence[str] | Path, article: str) -> list[tuple[str, str]]:
    """Each question as it was asked, and as a sentence with one gap. A file has a question on each line."""
    if isinstance(questions, Path):
        filled = [(number, text.strip()) for number, text in _lines(questions, "questions") if text.strip()]
        placed = [(f"{questions}, line {number}: ", _unquoted(LIST_MARK.sub("", text))) for number, text in filled]
    else:
        placed = [("", question.strip()) for question in questions]
    if not placed:
        raise RclibError('There is no question. Give one such as "___ won the final" or "Who won the final?"')
    words = set(WORD.findall(article))
    capitals = {word.lower(): word for word in sorted(words) if word.lower() not in words and is_content(word.lower())}
    pairs = []
    for place, question in placed:
        if _count(question, MAX_QUESTION_TOKENS) > MAX_QUESTION_TOKENS:
            raise RclibError(f"{place}The question is over the limit of {MAX_QUESTION_TOKENS:,} words.")
        # With the article's capitals on each word that it never has in lower case, so that "okafor" is a name.
        cloze = WORD.sub(lambda found: capitals.get(found[0], found[0]), question)
        if not GAP.search(cloze):
            cloze = as_cloze(cloze, words) or cloze
        if (gaps := len(GAP.findall(cloze))) != 1:
            other = "" if gaps else ", or ask who, what, which or where: the answer is always a name"
            raise RclibError(f"{place}'{question}' has {gaps} gaps. Mark exactly one with ___{other}.")
        pairs.append((question, cloze))
    return pairs


def _lines(path: Path, what: str) -> Iterator[tuple[int, str]]:
    path = path.expanduser()
    if not path.exists() or path.is_dir():
        raise RclibError(f"{path} is not a file. Give the {what} as a text file.")
    with path.open("rb") as stream:
        for line in lines(Member(PurePosixPath(path.name), str(path), stream)):
            if isinstance(line, Fault):
                raise RclibError(str(line))
            yield line


def _count(text: str, limit: int) -> int:
    """How many words there are, up to one more than the limit."""
    return len(list(islice(re.finditer(r"\w+", text), limit + 1)))


def _unquoted(line: str) -> str:
    """Without the quotes that a spreadsheet puts around a cell with a comma."""
    return found[1].replace('""', '"') if (found := re.fullmatch(r'"((?:[^"]|"")*)"', line)) else line


def _unwrapped(rows: list[str]) -> str:
    """Without the line breaks that were made to fit a width: after a full line, or before a word in lower case."""
    full, joined = max(0.9 * max(map(len, rows), default=0), NARROWEST), ""
    for line, following in pairwise([*rows, ""]):
        word = following.partition(" ")[0]
        joined += line + (" " if line and word and (word.islower() or len(f"{line} {word}") > full) else "\n")
    return joined
