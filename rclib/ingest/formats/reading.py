"""Questions from a file, a folder or an archive.

Each format is read into rows, which get their ids and splits here.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path, PurePosixPath

from rclib.data.questions import Fault, LeftOut, PassedOver, Question, Report
from rclib.ingest.cloze.build import is_whole
from rclib.ingest.formats import cbt, layouts, record, table
from rclib.ingest.formats.cells import Row, cell, cells
from rclib.ingest.formats.records import TABLE_SUFFIXES, Record, has_header, records
from rclib.ingest.formats.split_names import (
    SPLIT_NAMES,
    file_split,
    plain_split,
    pooled_split,
    splits_in,
)
from rclib.ingest.formats.validation import Invalid, Unanswerable, quoted
from rclib.ingest.sources.archives import Member, SourceError, is_single, members
from rclib.util.storage import digest

_OTHER_FORMS = (("passage", "question", "answers"), record.BY_PASSAGE, record.BY_QUERY, cbt.COLUMNS)
_ANSWER_COLUMNS = ("answer", "answers", "answer_texts", "names")
_NOTHING = (
    "holds no questions. Expected .question files; train.txt, dev.txt and test.txt; Children's "
    "Book Test or ReCoRD files; or JSON, CSV or Parquet with passage, question and answer. Save a "
    "spreadsheet as CSV, give an archive by its own path, and turn stories into questions with "
    "`rclib build-cloze`."
)
_DAMAGED_BUILD = (
    "this folder is unfinished, or is not what `rclib build-cloze` wrote. Run that again to mend "
    "it. To use the questions as they are, delete this file."
)
_NO_SPLIT = (
    "its split cannot be told, though that of other files can. Put train, dev, test or eval in "
    "its name or its folder's, give its rows a `split`, or move it elsewhere."
)


def read_questions(
    path: Path,
    report: Report,
    *,
    answers: bool = True,
    only: str | None = None,
    pooled: bool = False,
) -> Iterator[Question]:
    """Every valid question at `path`. Everything else goes to `report`, unreadable files included.

    With `answers=False`, answers and names are not looked at. `only` picks a kind of Children's
    Book Test file. `pooled` is for questions that are all scored together.
    """
    return _Reader(path, report, answers, only, pooled).questions()


class _Reader:
    def __init__(
        self, path: Path, report: Report, answers: bool, only: str | None, pooled: bool
    ) -> None:
        self.path = path
        self.report = report
        self.answers = answers
        self.only = only
        self.needs_splits = answers and not pooled
        self.is_single = is_single(path)
        self.found = 0  # rows and faults so far
        self.prefixes: dict[PurePosixPath, str] = {}
        self.contents: dict[int, int] = {}  # hash of split and id -> hash of content

    def questions(self) -> Iterator[Question]:
        has_splits = False
        unsplit: dict[PurePosixPath, str] = {}  # a folder -> its first file that names no split
        try:
            for member in members(self.path):
                before = self.found
                splits = set()
                for question in self._file_questions(member):
                    splits.add(question.split)
                    if self._is_new(question):
                        yield question
                if splits == {None}:
                    unsplit.setdefault(member.path.parent, member.label)
                elif splits:
                    has_splits = True
                if self.found == before and member.path.name != "manifest.json":
                    self.report(PassedOver(member.name, None, "holds no questions."))
            if not self.found:
                raise SourceError(self.path, _NOTHING)
        except SourceError as error:
            self.report(error.fault)
        if has_splits and self.needs_splits:  # such a file may have been meant to be held out
            for file in unsplit.values():
                self.report(Fault(file, None, _NO_SPLIT, fatal=True))

    def _is_new(self, question: Question) -> bool:
        """A question that comes again under its id counts once. Another one under it is a fault."""
        id = question.place or question.id
        key = hash((question.split, id))
        content = hash((question.passage, question.question, question.answer))
        if key not in self.contents:
            self.contents[key] = content
            return True
        if self.contents[key] != content:
            file, line = question.location
            cause = f"duplicate id {quoted(id)}: a different question has it too."
            self.report(Fault(file, line, cause))
        return False

    def _file_questions(self, member: Member) -> Iterator[Question]:
        try:
            layout = self._layout(member)
            # A bad row takes a number too, so mending it changes no other row's place.
            for number, item in enumerate(self._rows(member, layout), 1):
                self.found += 1
                if isinstance(item, Fault):
                    self.report(item)
                    continue
                line, row = item
                split = None
                try:
                    split = self._split(member, row)
                    yield self._question(member, layout, item, number, split)
                except Unanswerable as error:
                    self.report(LeftOut(member.label, line, f"{error}.", split=split))
                except Invalid as error:
                    self.report(Fault(member.label, line, str(error)))
        except SourceError as error:
            self.found += 1
            self.report(error.fault)

    def _layout(self, member: Member) -> str | None:
        """A file's layout, by its suffix and its start. A README or a list of URLs has none."""
        name = member.path.name.lower()
        suffix = member.path.suffix.lower()
        if suffix == ".question":
            return "deepmind"
        if name == "unfinished.json" or (name == "manifest.json" and _is_damaged_build(member)):
            raise SourceError(member.label, _DAMAGED_BUILD)
        if self.only and cbt.kind_of(member.path) not in ("", self.only.upper()):
            return None
        if suffix in TABLE_SUFFIXES:
            return "table"
        if suffix == ".txt" and not name.startswith("readme"):
            return self._text_layout(member)
        if self.is_single and not suffix:
            return self._text_layout(member)
        return None

    def _text_layout(self, member: Member) -> str | None:
        start = member.start()
        if re.search(cbt.QUERY, start) and not has_header(start, "question"):
            return "cbt"
        if has_header(start, "passage", "question"):
            return "table"
        # A vocabulary has markers too, but does not begin with questions.
        has_early_gap = re.match(rb"(.*\n){0,4}.*@placeholder", start)
        is_likely = self.is_single or splits_in(member.path.stem) or has_early_gap
        if is_likely and re.search(rb"@entity|\0", start):  # reading it reports any zero bytes
            return "stanford"
        return None

    def _rows(self, member: Member, layout: str | None) -> Iterator[Record | Fault]:
        if layout == "deepmind":
            yield from layouts.deepmind(member)
        elif layout == "stanford":
            yield from layouts.stanford(member)
        elif layout == "cbt":
            yield from cbt.rows(member)
        elif layout == "table":
            columns = ("passage", "question", "answer") if self.answers else ("passage", "question")
            # A table of other things may lie beside the questions.
            optional = not self.is_single and member.path.stem.lower() not in SPLIT_NAMES
            rows = records(member, columns, *_OTHER_FORMS, optional=optional)
            yield from record.by_query(rows, member.label)

    def _split(self, member: Member, row: Row) -> str | None:
        name = cell(row, "split").lower()
        if name in ("eval", "wide"):
            return name
        if name in SPLIT_NAMES:
            return SPLIT_NAMES[name]
        if name and self.answers:
            raise Invalid(f"unknown split {quoted(name)}. Use train, dev or test.")
        if not self.needs_splits:
            return pooled_split(member)
        if member.path.name == "wide.jsonl" and not self.is_single:  # as `export` writes it
            return "wide"
        return file_split(member)

    def _question(
        self, member: Member, layout: str | None, item: Record, number: int, split: str | None
    ) -> Question:
        line, row = item
        if not self.answers:
            row = {name: value for name, value in row.items() if name not in _ANSWER_COLUMNS}
        id = cell(row, "id")
        place = "" if id else f"{self._prefix(member)}-{number:06d}"
        given = [cell(row, "answer"), *cells(row, "answers")]
        answers = [answer for answer in dict.fromkeys(given) if answer]
        if self.answers and not answers:
            if "question" not in row:
                raise Unanswerable("no answer is given, as in ReCoRD's test set")
            raise Invalid(
                "the answer is missing. (`rclib predict` and `check --no-answers` need none.)"
            )
        base = Question(
            id=id,
            passage="",
            question="",
            answer=answers[0] if answers else None,
            other_answers=tuple(answers[1:]),
            split=split,
            rank=(member.path.name, number),
            location=(member.label, line),
            place=place,
        )

        if "question" not in row:
            question = record.question(row, base)
        elif "passage" not in row:
            question = cbt.question(row, base, cbt.kind_of(member.path))
        elif layout == "table":
            question = table.question(row, base)
        else:
            question = layouts.question(row, base)
        if question.id:
            return question
        return replace(question, id=_default_id(question, row))

    def _prefix(self, member: Member) -> str:
        """A place starts with the file's split or name, or more of its path if that is taken.

        A file and its compressed copy have one path, so their questions count once.
        """
        path = member.path
        if path not in self.prefixes:
            short = plain_split(member) or path.stem
            with_folder = "-".join([*path.parts[-2:-1], path.stem])
            taken = self.prefixes.values()
            if short not in taken:
                self.prefixes[path] = short
            elif with_folder not in taken:
                self.prefixes[path] = with_folder
            else:
                self.prefixes[path] = "-".join(path.parts)
        return self.prefixes[path]


def _default_id(question: Question, row: Row) -> str:
    """A hash of the text. It leaves out the answer, so that `predict` finds the same ids.

    It begins with a letter, so that no spreadsheet takes it for a number.
    """
    # The passage as written has the names, and as read it shows which of them are candidates.
    written = cell(row, "passage") or " ".join(cells(row, "sentences"))
    return "q" + digest(written.lower(), question.passage, question.question)[:12]


def _is_damaged_build(manifest: Member) -> bool:
    file = Path(manifest.label)
    is_build = file.exists() and b'"origin": "rebuilt"' in manifest.start()
    return is_build and not is_whole(file.parent)
