"""Questions from a file, a folder or an archive, in any of the supported formats."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path, PurePosixPath

from rclib import storage
from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats import cbt, layouts, rows
from rclib.ingest.formats.layouts import Found, Origin
from rclib.ingest.formats.lines import lines, text_of
from rclib.ingest.formats.records import TABLE_SUFFIXES, MissingColumns, is_other_json, records
from rclib.ingest.formats.remarks import Remarks
from rclib.ingest.formats.split_names import SPLIT_NAMES, file_split, folder_split, plain_split, splits_in
from rclib.ingest.formats.validation import is_plain, quoted
from rclib.ingest.sources.archives import ARCHIVE_SUFFIXES, Member, SourceError, is_single, members, opening

__all__ = ["is_plain", "read_questions"]

READER = 2  # raise it whenever the same files would give other questions
SHARD = re.compile(r"questions/[0-9]{5}\.jsonl$")  # of a rebuilt corpus

_EXPECTED = (
    "Expected .question files; train.txt, dev.txt and test.txt; Children's Book Test or ReCoRD files; "
    "or JSON, CSV or Parquet with passage, question and answer."
)
_STORIES = "It holds stories: turn them into questions with `rclib build-cloze`."
_HEAD = 50  # lines that show what a text file holds


def read_questions(
    path: Path,
    *,
    answers: bool = True,
    only: str | None = None,
    remarks: Remarks | None = None,
    pooled: bool = False,
) -> Iterator[Question | Fault]:
    """Every valid question at `path`, and a Fault for everything else, in the order of the source.

    With `answers=False`, answers and names are not looked at. `only` picks a kind of Children's Book Test file.
    `remarks` is told of the files that were passed over. `pooled` is for questions that are all scored together.
    Whatever ends the reading early, or leaves it empty, is a fatal Fault: nothing is raised.
    """
    source = _Source(path, answers, only, remarks or Remarks(), pooled or not answers)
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
        if source.promised > source.in_shards:
            lost = f"{source.promised - source.in_shards:,} of the {source.promised:,} questions of its manifest"
            source.remarks.others.append(f"{path.name} lacks {lost}. `rclib build-cloze` makes them again.")
        if last is None:
            yield Fault(str(path), None, f"holds no questions. {source.hint or _EXPECTED}", fatal=True)


class _Source:
    """What has to be remembered from one file of a source to the next."""

    def __init__(self, path: Path, answers: bool, only: str | None, remarks: Remarks, pooled: bool) -> None:
        self.path, self.answers, self.only = path, answers, only and only.upper()
        self.remarks, self.pooled, self.single = remarks, pooled, is_single(path)
        self.hint = ""  # for when no questions turn up
        self.kind = self.only
        self.promised = self.in_shards = 0  # questions of a rebuilt corpus
        self.prefixes: set[str] = set()
        self.files: set[PurePosixPath] = set()
        self.seen: dict[int, int] = {}  # hash of split and id -> hash of content

    def read(self, member: Member) -> Iterator[Question | Fault]:
        if member.path.name == "manifest.json":
            self.promised += _promised(member)
            return
        item, is_shard = None, bool(SHARD.search(str(member.path)))
        for item in self._parse(member):
            self.in_shards += is_shard
            if isinstance(item, Fault):
                yield item
                continue
            line, found = item
            key, content = hash((found.split, found.id)), hash((found.passage, found.question, found.answer))
            if key not in self.seen:
                self.seen[key] = content
                if not self.pooled:
                    self.remarks.saw(member, found.split)
                yield replace(found, place=(member.label, line))
            elif self.seen[key] != content:
                yield Fault(member.label, line, f"duplicate id {quoted(found.id)}: a different question has it too.")
        if item is None:
            self.remarks.pass_over(member)

    def _parse(self, member: Member) -> Iterator[Found | Fault]:
        name, suffix = member.path.name, member.path.suffix.lower()
        if suffix == ".question":
            origin = Origin(member.label, name, member.path.stem, self._split(member), self.answers)
            return layouts.deepmind(lines(member), origin)
        if name == "unfinished.json":
            raise SourceError(str(self.path), "was left unfinished. Run `rclib build-cloze` again to complete it.")
        if suffix == ".story":
            self.hint = _STORIES
        elif name.lower().endswith(ARCHIVE_SUFFIXES):
            self.hint = self.hint or f"Archives inside it are not opened: give the path of one, such as {name}."
        elif suffix in (".xlsx", ".xls", ".ods"):
            self.hint = self.hint or f"Save {name} as CSV in UTF-8."
        elif member.path not in self.files:  # as it is if a file lies beside its compressed copy
            self.files.add(member.path)
            if suffix in TABLE_SUFFIXES:
                return self._table(member)
            if suffix == ".txt" or self.single:
                return self._text(member)
        return iter(())

    def _table(self, member: Member) -> Iterator[Found | Fault]:
        if member.on_disk and SHARD.search(str(member.path)) and not storage.is_intact(Path(member.label)):
            cause = (
                "is not what `rclib build-cloze` wrote. Run that again to mend it; to keep an edit, rename the file."
            )
            raise SourceError(member.label, cause)
        required = ("passage", "question", "answer") if self.answers else ("passage", "question")
        source = records(member, required, *rows.OTHER_FORMS)
        if not (head := list(islice(source, 1))):
            return
        first, expected = head[0], self.single or member.path.stem.lower() in SPLIT_NAMES
        if isinstance(first, MissingColumns) and not _meant_as_questions(first.found):
            if "article" in first.found:
                self.hint = _STORIES
                return
            if not expected:
                self.hint = self.hint or f"{member.path.name} has {first.cause}"
                return
        if not expected and is_other_json(member, first):
            return
        kind = cbt.kind_of(member.path) if isinstance(first, tuple) and "sentences" in first[1] else ""
        if not kind or self._wanted(kind):
            yield from rows.table(chain(head, source), self._origin(member, kind))

    def _text(self, member: Member) -> Iterator[Found | Fault]:
        named = cbt.FILE_NAME.match(member.path.name)
        kind = named[1].upper() if named else ""
        if kind and not self._wanted(kind):
            return
        source = lines(member)
        head = list(islice(source, _HEAD))
        texts = [text for text in map(text_of, head) if text]
        unreadable = any(isinstance(item, Fault) for item in head)
        expected = self.single or (not named and bool(splits_in(member.path.stem)))
        if any(cbt.GAP in text and cbt.is_query(text) for text in texts) or (named and (expected or unreadable)):
            yield from cbt.cbt(chain(head, source), self._origin(member, kind))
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

    def _origin(self, member: Member, kind: str = "") -> Origin:
        """Ids start with the split or the file's stem; with its whole path, if another file has taken that."""
        path = member.path
        prefix = plain_split(member) or path.stem
        if prefix in self.prefixes:
            prefix = "-".join((*path.parts[-2:-1], path.stem))
        if prefix in self.prefixes:
            prefix = "-".join(path.parts)
        self.prefixes.add(prefix)
        return Origin(member.label, path.name, prefix, self._split(member), self.answers, kind)

    def _split(self, member: Member) -> str | SourceError | None:
        is_one_question = member.path.suffix.lower() == ".question"
        if self.pooled:  # the split only orders them, and that order is part of the name of stored predictions
            folders = (SPLIT_NAMES.get(folder.lower()) for folder in member.path.parts[-2::-1])
            return (None if is_one_question else plain_split(member)) or next(filter(None, folders), None)
        try:
            return folder_split(member) if is_one_question else file_split(member)
        except SourceError as error:
            return error


def _promised(manifest: Member) -> int:
    """The questions that `rclib build-cloze` wrote, if this file is its record."""
    with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):
        record = json.loads(opening(manifest)[0])
        return sum(record["questions"].values()) if record["origin"] == "rebuilt" else 0
    return 0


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
