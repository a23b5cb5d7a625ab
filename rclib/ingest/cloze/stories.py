"""Reading news stories: `.story` files, or tables with the columns `article` and `highlights`."""

import hashlib
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from rclib.data.questions import Fault
from rclib.ingest.cloze.tokens import plain, sentence_texts
from rclib.ingest.cloze.wrapping import is_wrapped, unwrap
from rclib.ingest.formats.cells import cell, unpacked
from rclib.ingest.formats.lines import lines
from rclib.ingest.formats.records import TABLE_SUFFIXES, records
from rclib.ingest.formats.split_names import SPLIT_NAMES, file_split, folder_split, splits_in
from rclib.ingest.formats.validation import Invalid
from rclib.ingest.sources.archives import ARCHIVE_SUFFIXES, Member, SourceError, is_single, members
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


@dataclass(frozen=True, slots=True)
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
        """Whether the article has no capitalised word ("CNN" is none), or the highlights have no capital."""
        has_case = re.search("[A-Z][a-z]", " ".join(self.paragraphs))
        return bool(self.paragraphs) and (not has_case or " ".join(self.highlights).islower())

    @property
    def split(self) -> str:
        """The input's, or 90/5/5 by the article's letters, so that copies stay together however they are tokenised."""
        if self.given_split:
            return self.given_split
        letters = re.sub(r"[\W_]+", "", plain(" ".join(self.paragraphs)).lower())
        bucket = int.from_bytes(hashlib.sha256(letters.encode()).digest()[:8]) % 20
        return {0: "dev", 1: "test"}.get(bucket, "train")


def read_stories(
    path: Path, passed_over: list[str] | None = None, split: str | None = None
) -> Iterator[Story | Fault]:
    """The stories in a folder, an archive, a folder of archives or a file. Other files go in `passed_over`.

    `split` is for the stories that are given none.
    """
    for member in members(path):
        if member.path.name.lower().endswith(ARCHIVE_SUFFIXES) and path.is_dir():
            yield from read_stories(
                Path(member.label), passed_over, _held(file_split(member)) or split
            )
            continue
        story = None
        for story in _stories(member, is_single(path)):
            if isinstance(story, Story):
                story = replace(story, given_split=story.given_split or split) if split else story
            yield story
        if story is None and passed_over is not None:
            passed_over.append(member.name)


def read_several(
    paths: Sequence[Path], passed_over: list[str] | None = None
) -> Iterator[Story | Fault]:
    """Among several folders or archives, each one's name may give a split, as it would inside a folder."""
    for path in paths:
        named = splits_in(path.name) if len(paths) > 1 else ()
        yield from read_stories(path, passed_over, _held(min(named)) if len(named) == 1 else None)


def _stories(member: Member, expected: bool) -> Iterator[Story | Fault]:
    suffix = member.path.suffix.lower()
    if suffix == ".story":
        try:
            yield _story_file(member)
        except SourceError as error:  # the file is one record, so it can always be skipped
            yield replace(error.fault, fatal=False)
    elif suffix in TABLE_SUFFIXES:
        for record in records(member, COLUMNS, optional=not expected and suffix == ".json"):
            yield record if isinstance(record, Fault) else _row(member, *record)


def _tidy(texts: Iterable[str]) -> tuple[str, ...]:
    """The lines that are not blank, with single spaces and composed accents."""
    found = unicodedata.normalize("NFC", "\n".join(texts)).splitlines()
    return tuple(" ".join(words) for line in found if (words := line.split()))


def _story_file(member: Member) -> Story | Fault:
    """The article, then each highlight under a line that says `@highlight`."""
    blocks: list[list[str]] = [[]]
    for _, text in lines(member):
        if text.strip().lower() == HIGHLIGHT:
            blocks.append([])
        else:
            blocks[-1].append(text)
    highlights = _tidy(" ".join(block) for block in blocks[1:])
    split = _held(folder_split(member)) if member.path.parent.name != member.source else None
    return Story(
        _tidy([_article("\n".join(blocks[0]))]),
        highlights,
        name=member.path.stem.lower(),
        given_split=split,
    )


def _row(member: Member, line: int, row: dict[str, Any]) -> Story | Fault:
    """Each cell is text with a line for each paragraph or highlight, or a list of such lines."""
    parts = []
    for column in COLUMNS:
        value = "" if row[column] is None else unpacked(row[column])
        texts = value if isinstance(value, list) else [value]
        if not all(isinstance(text, str) for text in texts):
            return Fault(
                member.label,
                line,
                f"'{column}' must be text or a list of texts, not {repr(value)[:40]}.",
            )
        if any(re.search("[\ud800-\udfff]", text) for text in texts):
            return Fault(
                member.label,
                line,
                f"'{column}' holds half of a surrogate pair, which is not a character.",
            )
        if isinstance(value, str):
            texts = _highlights(value) if column == "highlights" else [_article(value)]
        parts.append(_tidy(texts))
    try:
        id, split = cell(row, "id"), cell(row, "split")
    except Invalid as error:
        return Fault(member.label, line, str(error))
    if split and split.lower() not in SPLIT_NAMES:
        return Fault(member.label, line, f"unknown split {split[:40]!r}. Use train, dev or test.")
    return Story(
        parts[0],
        parts[1],
        given_id=id,
        given_split=SPLIT_NAMES.get(split.lower()) or _held(file_split(member)),
    )


def _article(text: str) -> str:
    """Unless the text is hard-wrapped, each of its lines is a paragraph."""
    return unwrap(text) if is_wrapped(text) else text


def _held(split: str | None) -> str | None:
    """A rebuilt corpus has no eval split, and such stories must still not be trained on."""
    return "test" if split == "eval" else split


def _highlights(text: str) -> list[str]:
    """One to a line. Where a program has put them all on one, they end at its tags, or else with each sentence."""
    text = _TAG.sub("\n", text).strip()
    if len(text.splitlines()) > 1:
        return [text]
    if bullet := _BULLET.match(text):
        return f" {text}".split(f" {bullet[0]}")
    if _NUMBER.match(text) and len(parts := _NUMBER.split(text)) > 2:
        return parts
    if len(parts := _BETWEEN_HIGHLIGHTS.split(text)) > 1 or text.endswith(" ."):
        return parts
    if len(parts := _WEAK_BREAK.split(text)) > 2:  # one alone may well be within a highlight
        return parts
    return sentences if len(sentences := sentence_texts(text)) > 1 else [text]
