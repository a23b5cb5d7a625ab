"""Reading news stories: `.story` files, or tables with the columns `article` and `highlights`."""

import hashlib
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path, PurePosixPath
from typing import Any

from rclib.data.questions import Fault
from rclib.ingest.cloze.tokens import plain, sentence_texts
from rclib.ingest.cloze.wrapping import is_wrapped, unwrap
from rclib.ingest.formats.cells import cell, unpacked
from rclib.ingest.formats.lines import lines
from rclib.ingest.formats.records import TABLE_SUFFIXES, records
from rclib.ingest.formats.split_names import SPLIT_NAMES, file_split, folder_split, splits_in
from rclib.ingest.formats.validation import Invalid
from rclib.ingest.sources.archives import (
    ARCHIVE_SUFFIXES,
    Member,
    SourceError,
    is_single,
    members,
    read_errors,
)
from rclib.util import storage

HIGHLIGHT = "@highlight"
COLUMNS = ("article", "highlights")

_TAG = re.compile(
    r"</?(?:s|t|q|n|p|li|ul|sep|eos|br ?/?)>|@highlight|\\[rn]|\[(?:x_)?sep\]", re.IGNORECASE
)
_BETWEEN_HIGHLIGHTS = re.compile(r"(?<= [.!?])(?<! \. .)(?: (?![.\"')])|(?=[A-Z]))|[|•\t]")
_NUMBER = re.compile(r"(?:^| )[1-9][.)] ")
_WEAK_BREAK = re.compile(r"; *| {2,}")
_BULLET = re.compile(r"([-*–]) ")
_SURROGATE = re.compile("[\ud800-\udfff]")
_NO_PATH = PurePosixPath()


@dataclass(frozen=True)
class Story:
    paragraphs: tuple[str, ...]
    highlights: tuple[str, ...]
    name: str = field(default="", compare=False)  # of its .story file
    given_id: str = field(default="", compare=False)
    given_split: str | None = field(default=None, compare=False)

    @property
    def key(self) -> str:
        """A hash of the text, whatever file it came from."""
        return storage.digest(self.paragraphs, self.highlights)

    @property
    def is_caseless(self) -> bool:
        """Whether the article has no word like "Paris", or the highlights have no capital."""
        if not self.paragraphs:
            return False
        has_case = re.search("[A-Z][a-z]", " ".join(self.paragraphs))
        return not has_case or " ".join(self.highlights).islower()

    @property
    def split(self) -> str:
        """The input's split, or else 90/5/5 by a hash.

        The hash is of the article's letters, so copies stay together however they are tokenised.
        """
        if self.given_split:
            return self.given_split
        letters = re.sub(r"[\W_]+", "", plain(" ".join(self.paragraphs)).lower())
        bucket = int.from_bytes(hashlib.sha256(letters.encode()).digest()[:8]) % 20
        return {0: "dev", 1: "test"}.get(bucket, "train")


@dataclass(frozen=True)
class StoryFile:
    """A `.story` file that is not parsed yet, so that it can be skipped or sent to another core."""

    content: bytes
    label: str  # how messages name it
    name: str
    given_split: str | None


Entry = StoryFile | Story | Fault  # a table's rows are parsed as they are read


def read_stories(path: Path) -> Iterator[Story | Fault]:
    """The stories in a folder, an archive, a folder of archives or a file."""
    return read_several([path])


def read_several(paths: Sequence[Path]) -> Iterator[Story | Fault]:
    return map(parsed, read_entries(paths))


def read_entries(paths: Sequence[Path], passed_over: list[str] | None = None) -> Iterator[Entry]:
    """Each story file and table row. The names of other files are added to `passed_over`.

    Among several folders or archives, each one's name may give a split, as it would in a folder.
    """
    for path in paths:
        named = splits_in(path.name)
        split = None
        if len(paths) > 1 and len(named) == 1:
            split = _rebuilt_split(min(named))
        yield from _entries(path, split, [] if passed_over is None else passed_over)


def parsed(entry: Entry) -> Story | Fault:
    """A story file holds the article, then each highlight under a line that says `@highlight`."""
    if not isinstance(entry, StoryFile):
        return entry
    member = Member(_NO_PATH, entry.label, io.BufferedReader(io.BytesIO(entry.content)))
    blocks: list[list[str]] = [[]]
    try:
        for _, text in lines(member):
            if "@" in text and text.strip().lower() == HIGHLIGHT:
                blocks.append([])
            else:
                blocks[-1].append(text)
    except SourceError as error:
        return _skippable(error)
    paragraphs = _tidy([_unwrapped("\n".join(blocks[0]))])
    highlights = _tidy(" ".join(block) for block in blocks[1:])
    return Story(paragraphs, highlights, name=entry.name, given_split=entry.given_split)


def _entries(path: Path, split: str | None, passed_over: list[str]) -> Iterator[Entry]:
    """`split` is for the stories that are given none."""
    for member in members(path):
        suffix = member.path.suffix.lower()
        if suffix == ".story":
            yield _story_file(member, split)
        elif member.path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_dir():
            archive_split = _rebuilt_split(file_split(member)) or split
            yield from _entries(Path(member.label), archive_split, passed_over)
        elif suffix in TABLE_SUFFIXES:
            may_be_other = suffix == ".json" and not is_single(path)
            is_empty = True
            for record in records(member, COLUMNS, optional=may_be_other):
                is_empty = False
                yield record if isinstance(record, Fault) else _row(member, split, *record)
            if is_empty:
                passed_over.append(member.name)
        else:
            passed_over.append(member.name)


def _story_file(member: Member, split: str | None) -> StoryFile | Fault:
    try:
        with read_errors(member.label):
            content = member.stream.read()
    except SourceError as error:
        return _skippable(error)
    folders = member.path.parts[:-1]
    if folders[-1:] != (member.source,):
        split = _rebuilt_split(folder_split(member)) or split
    return StoryFile(content, member.label, member.path.stem.lower(), split)


def _skippable(error: SourceError) -> Fault:
    """A story file is one record, so no other is lost with it."""
    return replace(error.fault, fatal=False)


def _row(member: Member, split: str | None, line: int, row: dict[str, Any]) -> Story | Fault:
    try:
        paragraphs = _cell_lines(row, "article")
        highlights = _cell_lines(row, "highlights")
        given_id = cell(row, "id")
        split_name = cell(row, "split")
        if split_name and split_name.lower() not in SPLIT_NAMES:
            raise Invalid(f"unknown split {split_name[:40]!r}. Use train, dev or test.")
    except Invalid as error:
        return Fault(member.label, line, str(error))
    split = SPLIT_NAMES.get(split_name.lower()) or _rebuilt_split(file_split(member)) or split
    return Story(paragraphs, highlights, given_id=given_id, given_split=split)


def _cell_lines(row: dict[str, Any], column: str) -> tuple[str, ...]:
    """A cell is text with a line for each paragraph or highlight, or a list of such lines."""
    value = "" if row[column] is None else unpacked(row[column])
    texts = value if isinstance(value, list) else [value]
    if not all(isinstance(text, str) for text in texts):
        raise Invalid(f"'{column}' must be text or a list of texts, not {repr(value)[:40]}.")
    if any(_SURROGATE.search(text) for text in texts):
        raise Invalid(f"'{column}' holds half of a surrogate pair, which is not a character.")
    if isinstance(value, list):
        return _tidy(value)
    if column == "highlights":
        return _tidy(_highlights(value))
    return _tidy([_unwrapped(value)])


def _tidy(texts: Iterable[str]) -> tuple[str, ...]:
    """The lines that are not blank, with single spaces and composed accents."""
    text = unicodedata.normalize("NFC", "\n".join(texts))
    spaced = [" ".join(line.split()) for line in text.splitlines() if line]
    return tuple(filter(None, spaced))


def _unwrapped(article: str) -> str:
    """Unless an article is hard-wrapped, each of its lines is a paragraph."""
    return unwrap(article) if is_wrapped(article) else article


def _rebuilt_split(split: str | None) -> str | None:
    """A rebuilt corpus has no eval split, and such stories must still not be trained on."""
    return "test" if split == "eval" else split


def _highlights(text: str) -> list[str]:
    """One to a line. Where a program has put all on one, they end at its marks, or as sentences."""
    text = _TAG.sub("\n", text).strip()
    if len(text.splitlines()) > 1:
        return [text]
    bullet = _BULLET.match(text)
    if bullet:
        return f" {text}".split(f" {bullet[0]}")
    parts = _NUMBER.split(text)
    if _NUMBER.match(text) and len(parts) > 2:
        return parts
    parts = _BETWEEN_HIGHLIGHTS.split(text)
    if len(parts) > 1 or text.endswith(" ."):
        return parts
    parts = _WEAK_BREAK.split(text)
    if len(parts) > 2:  # one break alone may well be within a highlight
        return parts
    parts = sentence_texts(text)
    return parts if len(parts) > 1 else [text]
