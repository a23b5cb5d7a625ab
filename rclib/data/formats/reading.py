"""Questions from a file, a folder or an archive, in any of the supported formats."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from rclib.data.formats import cbt, layouts
from rclib.data.formats.layouts import SPLIT_NAMES, Found, Origin
from rclib.data.formats.lines import lines, text_of
from rclib.data.formats.records import TABLE_SUFFIXES, MissingColumns, records
from rclib.data.formats.validation import is_plain, quoted
from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.data.sources.archives import ARCHIVE_SUFFIXES, Member, SourceError, members

__all__ = ["file_split", "is_plain", "read_questions"]

_EXPECTED = (
    "Expected .question files; train.txt, dev.txt and test.txt; Children's Book Test files; "
    "or JSON Lines, CSV or Parquet with passage, question and answer."
)
_STORIES = "It holds stories: turn them into questions with `rclib build-cloze`."
_HEAD = 50  # lines that show what a text file holds


def read_questions(path: Path, *, answers: bool = True, only: str | None = None) -> Iterator[Question | Fault]:
    """Every valid question at `path`, and a Fault for everything else, in the order of the source.

    With `answers=False`, answers and names are not looked at. `only` picks a kind of Children's Book Test file.
    Whatever ends the reading early, or leaves it empty, is a fatal Fault: nothing is raised.
    """
    source = _Source(path, answers, only)
    last: Question | Fault | None = None
    try:
        for member in members(path):
            for last in source.read(member):
                yield last
    except SourceError as error:
        fault = Fault(error.file, None, error.cause, fatal=True)
        if not (isinstance(last, Fault) and last.cause == fault.cause):  # the cut fell within a file, which has said so
            yield fault
    else:
        if last is None:
            yield Fault(str(path), None, f"holds no questions. {source.hint or _EXPECTED}", fatal=True)


class _Source:
    """What has to be remembered from one file of a source to the next."""

    def __init__(self, path: Path, answers: bool, only: str | None) -> None:
        self.path, self.answers, self.only = path, answers, only and only.upper()
        self.single = not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES)
        self.hint = ""  # for when no questions turn up
        self.kind = self.only
        self.prefixes: set[str] = set()
        self.seen: dict[int, int] = {}  # hash of split and id -> hash of content

    def read(self, member: Member) -> Iterator[Question | Fault]:
        for item in self._parse(member):
            if isinstance(item, Fault):
                yield item
                continue
            line, found = item
            key, content = hash((found.split, found.id)), hash((found.passage, found.question, found.answer))
            if key not in self.seen:
                self.seen[key] = content
                yield replace(found, place=(member.label, line))
            elif self.seen[key] != content:
                yield Fault(member.label, line, f"duplicate id {quoted(found.id)}: a different question has it too.")

    def _parse(self, member: Member) -> Iterator[Found | Fault]:
        name, suffix = member.path.name, member.path.suffix.lower()
        if suffix == ".question":
            origin = Origin(member.label, name, member.path.stem, _folder_split(member.path), self.answers)
            return layouts.deepmind(lines(member), origin)
        if name == "unfinished.json":
            raise SourceError(str(self.path), "was left unfinished. Run `rclib build-cloze` again to complete it.")
        if suffix in TABLE_SUFFIXES or suffix == ".json":
            return self._table(member)
        if suffix == ".story":
            self.hint = _STORIES
        elif name.lower().endswith(ARCHIVE_SUFFIXES):
            self.hint = self.hint or f"Archives inside it are not opened: give the path of one, such as {name}."
        elif suffix == ".gz":
            self.hint = self.hint or f"Unpack {name} with gunzip."
        elif suffix in (".xlsx", ".xls", ".ods"):
            self.hint = self.hint or f"Save {name} as CSV in UTF-8."
        elif suffix == ".txt" or self.single:
            return self._text(member)
        return iter(())

    def _table(self, member: Member) -> Iterator[Found | Fault]:
        rows = records(member, ("passage", "question", "answer") if self.answers else ("passage", "question"))
        head = list(islice(rows, 1))
        if head and isinstance(head[0], Fault) and member.path.suffix.lower() == ".json" and not self.single:
            return  # most JSON files beside questions are not JSON Lines, and not questions
        if head and isinstance(head[0], MissingColumns) and not _meant_as_questions(head[0].found):
            if "article" in head[0].found:
                self.hint = _STORIES
                return
            if not self.single and member.path.stem.lower() not in SPLIT_NAMES:
                self.hint = self.hint or f"{member.path.name} has {head[0].cause}"
                return
        yield from layouts.table(chain(head, rows), self._origin(member))

    def _text(self, member: Member) -> Iterator[Found | Fault]:
        named = cbt.FILE_NAME.match(member.path.name)
        if named and not self._wanted(named[1].upper()):
            return
        source = lines(member)
        head = list(islice(source, _HEAD))
        texts = [text for text in map(text_of, head) if text]
        unreadable = any(isinstance(item, Fault) for item in head)
        expected = self.single or member.path.stem.lower() in SPLIT_NAMES
        if any(cbt.GAP in text and cbt.is_query(text) for text in texts) or (named and (expected or unreadable)):
            yield from cbt.cbt(chain(head, source), self._origin(member))
        elif _has_records(texts) or (expected and (unreadable or any("@entity" in text for text in texts))):
            yield from layouts.stanford(chain(head, source), self._origin(member))
        elif "@highlight" in texts:
            self.hint = _STORIES
        elif texts and (member.path.stem.lower() in SPLIT_NAMES or (named and texts[0].startswith("1 "))):
            yield Fault(member.label, 1, f"is named like a file of questions, but holds none. {_EXPECTED}", fatal=True)

    def _wanted(self, kind: str) -> bool:
        """Whether to read Children's Book Test files of this kind."""
        self.kind = self.kind or kind
        if kind != self.kind and not self.only:
            cause = f"mixes Children's Book Test files of kinds {self.kind} and {kind}."
            raise SourceError(str(self.path), f"{cause} Use the data set cbt_ne or cbt_cn, or `rclib check --only NE`.")
        if kind != self.kind:
            self.hint = f"It has Children's Book Test files, but none of kind {self.only}."
        return kind == self.kind

    def _origin(self, member: Member) -> Origin:
        """Ids start with the split or the file's stem; with its whole path, if another file has taken that."""
        path = member.path
        named = _name_split(path.stem)
        prefix = named or path.stem
        if prefix in self.prefixes:
            prefix = "-".join((*path.parts[-2:-1], path.stem))
        if prefix in self.prefixes:
            prefix = "-".join(path.parts)
        self.prefixes.add(prefix)
        return Origin(member.label, path.name, prefix, named or _folder_split(path), self.answers)


def _meant_as_questions(columns: tuple[str, ...]) -> bool:
    """Whether a table that lacks columns should be an error, rather than passed over."""
    return not {"passage", "question", "context", "query"}.isdisjoint(columns)


def _has_records(texts: list[str]) -> bool:
    """Whether lines are in the Stanford layout. One record further down may just be a README's example."""
    starts = [
        i
        for i, text in enumerate(texts)
        if PLACEHOLDER in text.lower() and any("@entity" in below for below in texts[i + 1 : i + 3])
    ]
    return 0 in starts or len(starts) > max(1, len(texts) / 6)


def file_split(path: PurePosixPath) -> str | None:
    """The split that a file's name, or else the nearest folder above it, gives."""
    return _name_split(path.stem) or _folder_split(path)


def _folder_split(path: PurePosixPath) -> str | None:
    return next((SPLIT_NAMES[part] for part in map(str.lower, path.parts[-2::-1]) if part in SPLIT_NAMES), None)


def _name_split(stem: str) -> str | None:
    """The split in a name such as `dev`, `train-00000-of-00003` or `cbtest_NE_valid_2000ex`."""
    found = re.fullmatch(r"(?:cbtest_[a-z]+_)?([a-z]+)(?:[-_][0-9].*)?", stem.lower())
    return SPLIT_NAMES.get(found[1]) if found else None
