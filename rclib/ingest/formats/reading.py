"""Questions from a file, a folder or an archive: which files hold them, and in which format."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePosixPath

from rclib import storage
from rclib.data.questions import PLACEHOLDER, Fault, Question
from rclib.ingest.formats import cbt, layouts
from rclib.ingest.formats.lines import until_error
from rclib.ingest.formats.records import TABLE_SUFFIXES, MissingColumns, Record, is_other_json, records
from rclib.ingest.formats.remarks import Remarks
from rclib.ingest.formats.rows import OTHER_FORMS, QuestionFile
from rclib.ingest.formats.split_names import SPLIT_NAMES, plain_split, splits_in
from rclib.ingest.formats.validation import quoted
from rclib.ingest.sources.archives import Member, SourceError, is_single, members

SHARD = re.compile(r"questions/[0-9]{5}\.jsonl$")  # of a rebuilt corpus

_EXPECTED = (
    "Expected .question files; train.txt, dev.txt and test.txt; Children's Book Test or ReCoRD files; or JSON, CSV or "
    "Parquet with passage, question and answer. Save a spreadsheet as CSV, give an archive by its own path, and turn "
    "stories into questions with `rclib build-cloze`."
)


def read_questions(
    path: Path, *, answers: bool = True, only: str | None = None, remarks: Remarks | None = None, pooled: bool = False
) -> Iterator[Question | Fault]:
    """Every valid question at `path`, and a Fault for everything else, in the order of the source.

    With `answers=False`, answers and names are not looked at. `only` picks a kind of Children's Book Test file.
    `remarks` is told of the files that were passed over. `pooled` is for questions that are all scored together.
    Whatever ends the reading early, or leaves it empty, is a fatal Fault: nothing is raised.
    """
    remarks, pooled = remarks or Remarks(), pooled or not answers
    source = _Source(is_single(path), answers, pooled, remarks, only and only.upper())
    contents: dict[int, int] = {}  # hash of split and id -> hash of content
    item = None
    try:
        for member in members(path):
            before = item
            for item in until_error(member, source.read(member)):
                if isinstance(item, Fault):
                    yield item
                    continue
                key, content = hash((item.split, item.id)), hash((item.passage, item.question, item.answer))
                if key not in contents:
                    contents[key] = content
                    if not pooled:
                        remarks.saw(member, item.split)
                    yield item
                elif contents[key] != content:
                    yield Fault(*item.place, f"duplicate id {quoted(item.id)}: a different question has it too.")
            if item is before and member.path.name != "manifest.json":
                remarks.pass_over(member)
    except SourceError as error:
        if not (isinstance(item, Fault) and item.fatal):  # a cut within a file has been reported already
            yield error.fault
        return
    if (lost := source.promised - len(contents)) > 0:
        remarks.others.append(f"{path.name} lacks {lost:,} questions of its manifest. `rclib build-cloze` mends that.")
    if item is None:
        nothing = f"holds no questions of kind {only}." if only else "holds no questions."
        yield Fault(str(path), None, " ".join([nothing, *remarks.notes(), _EXPECTED]), fatal=True)


@dataclass
class _Source:
    """What has to be remembered from one file of a source to the next."""

    single: bool
    answers: bool
    pooled: bool
    remarks: Remarks
    only: str | None
    cbt_kind: str = ""  # of the first Children's Book Test file
    promised: int = 0  # questions, by the manifest of a rebuilt corpus
    prefixes: set[str] = field(default_factory=set)
    files: set[PurePosixPath] = field(default_factory=set)

    def read(self, member: Member) -> Iterator[Question | Fault]:
        suffix = member.path.suffix.lower()
        if suffix == ".question":
            yield from QuestionFile(member, self.answers, self.pooled, self.remarks).questions(
                [layouts.deepmind(member)]
            )
        elif member.path.name == "unfinished.json":
            raise SourceError(member.label, "this folder is unfinished. Run `rclib build-cloze` again to complete it.")
        elif member.path.name == "manifest.json":
            with suppress(ValueError, LookupError, TypeError, AttributeError, RecursionError):  # another program's
                self.promised += sum(json.load(member.stream)["questions"].values())
        elif member.on_disk and SHARD.search(member.label) and not storage.is_intact(Path(member.label)):
            cause = "is not what `rclib build-cloze` wrote. Run that again to mend it. To keep an edit, rename it."
            raise SourceError(member.label, cause)
        elif member.path not in self.files:
            self.files.add(member.path)  # a file may lie beside its compressed copy
            must_hold_questions = self.single or member.path.stem.lower() in SPLIT_NAMES
            if suffix in TABLE_SUFFIXES:
                yield from self._table(member, must_hold_questions)
            elif suffix == ".txt" or self.single:
                yield from self._text(member, must_hold_questions)

    def _table(self, member: Member, must_hold_questions: bool) -> Iterable[Question | Fault]:
        """A table of stories, or one with no column that a table of questions might have, is passed over."""
        columns = ("passage", "question", "answer") if self.answers else ("passage", "question")
        rows = records(member, columns, *OTHER_FORMS)
        if not (first := next(rows, None)) or (is_other_json(member, first) and not must_hold_questions):
            return ()
        is_foreign = isinstance(first, MissingColumns) and not {"passage", "question", "context", "query"} & {
            *first.found
        }
        if is_foreign and ("article" in first.found or not must_hold_questions):
            return ()
        is_cbt = isinstance(first, tuple) and "sentences" in first[1]
        return self._questions(member, chain([first], rows), cbt.kind_of(member.path) if is_cbt else "")

    def _text(self, member: Member, must_hold_questions: bool) -> Iterable[Question | Fault]:
        """The start of a text file shows its layout. A README, or a list of URLs, is passed over."""
        start = member.start().decode("utf-8-sig", "replace")
        lines = [line for line in start.splitlines() if line.strip()]
        named = cbt.FILE_NAME.match(member.path.name)
        if any(cbt.GAP in line and cbt.is_query(line) for line in lines[:50]) or (named and start.startswith("1 ")):
            return self._questions(member, cbt.rows(member), named[1].upper() if named else "")
        is_likely = self.single or splits_in(member.path.stem) or PLACEHOLDER in "".join(lines[0:4:3]).lower()
        if is_likely and ("@entity" in start or "\0" in start):  # reading it will report the zero bytes
            return self._questions(member, layouts.stanford(member))
        if lines and must_hold_questions:
            raise SourceError(member.label, f"holds no questions. {_EXPECTED}")
        return ()

    def _questions(self, member: Member, rows: Iterable[Record | Fault], kind: str = "") -> Iterable[Question | Fault]:
        """Ids start with the file's split or name, and with more of its path if another file has taken that."""
        self.cbt_kind = self.only or self.cbt_kind or kind
        if kind and kind != self.cbt_kind:
            if self.only:
                return ()
            cause = f"the source mixes Children's Book Test files of kinds {self.cbt_kind} and {kind}."
            raise SourceError(member.label, f"{cause} Use the data set cbt_ne or cbt_cn, or `rclib check --only NE`.")
        path = member.path
        short = (plain_split(member) or path.stem, "-".join((*path.parts[-2:-1], path.stem)))
        prefix = next((prefix for prefix in short if prefix not in self.prefixes), "-".join(path.parts))
        self.prefixes.add(prefix)
        return QuestionFile(member, self.answers, self.pooled, self.remarks, prefix, kind).questions(rows)
