"""Questions from a file, a folder or an archive. Each format is read into rows, which get their ids and splits here."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from rclib.data.questions import Fault, LeftOut, Question
from rclib.ingest.cloze.build import is_whole
from rclib.ingest.formats import cbt, layouts, record, table
from rclib.ingest.formats.cells import cell, cells
from rclib.ingest.formats.records import TABLE_SUFFIXES, Record, records
from rclib.ingest.formats.split_names import (
    SPLIT_NAMES,
    file_split,
    plain_split,
    pooled_split,
    splits_in,
)
from rclib.ingest.formats.validation import Invalid, Unanswerable, quoted, with_answers
from rclib.ingest.sources.archives import Member, SourceError, is_single, members

_OTHER_FORMS = (("passage", "question", "answers"), record.BY_PASSAGE, record.BY_QUERY, cbt.COLUMNS)
_ANSWER_COLUMNS = ("answer", "answers", "answer_texts", "names")
_NOTHING = (
    "holds no questions. Expected .question files; train.txt, dev.txt and test.txt; Children's Book Test or ReCoRD "
    "files; or JSON, CSV or Parquet with passage, question and answer. Save a spreadsheet as CSV, give an archive by "
    "its own path, and turn stories into questions with `rclib build-cloze`."
)
_DAMAGED_BUILD = (
    "this folder is unfinished, or is not what `rclib build-cloze` wrote. Run that again to mend it. "
    "To use the questions as they are, delete this file."
)


def read_questions(
    path: Path,
    passed_over: list[str],
    *,
    answers: bool = True,
    only: str | None = None,
    pooled: bool = False,
) -> Iterator[Question | Fault]:
    """Every valid question at `path`, and a Fault for everything else. Files with neither are added to `passed_over`.

    With `answers=False`, answers and names are not looked at. `only` picks a kind of Children's Book Test file.
    `pooled` is for questions that are all scored together. An unreadable file gives a fatal Fault: nothing is raised.
    """
    prefixes: dict[PurePosixPath, str] = {}
    contents: dict[int, int] = {}  # hash of split and id -> hash of content
    single, item = is_single(path), None
    try:
        for member in members(path):
            before = item
            for item in _file_questions(
                member, _rows(member, single, answers, only), prefixes, answers, pooled
            ):
                if isinstance(item, Fault):
                    yield item
                    continue
                key, content = (
                    hash((item.split, item.id)),
                    hash((item.passage, item.question, item.answer)),
                )
                if key not in contents:
                    contents[key] = content
                    yield item
                elif contents[key] != content:
                    yield Fault(
                        *item.place,
                        f"duplicate id {quoted(item.id)}: a different question has it too.",
                    )
            if item is before and member.path.name != "manifest.json":
                passed_over.append(member.name)
        if item is None:
            raise SourceError(path, _NOTHING)
    except SourceError as error:
        yield error.fault


def _rows(
    member: Member, single: bool, answers: bool, only: str | None
) -> Iterator[Record | Fault]:
    """A file's rows, by its suffix and its start. A README, a list of URLs or a table of other things has none."""
    name, suffix = member.path.name.lower(), member.path.suffix.lower()
    if suffix == ".question":
        yield from layouts.deepmind(member)
    elif name == "unfinished.json" or (name == "manifest.json" and _is_damaged_build(member)):
        raise SourceError(member.label, _DAMAGED_BUILD)
    elif only and cbt.kind_of(member.path) not in ("", only.upper()):
        return
    elif suffix in TABLE_SUFFIXES:
        columns = ("passage", "question", "answer") if answers else ("passage", "question")
        optional = not single and member.path.stem.lower() not in SPLIT_NAMES
        yield from record.by_query(
            records(member, columns, *_OTHER_FORMS, optional=optional), member.label
        )
    elif (suffix == ".txt" and not name.startswith("readme")) or (single and not suffix):
        start = member.start()
        # A vocabulary has markers too, but does not begin with questions.
        is_likely = (
            single or splits_in(member.path.stem) or re.match(rb"(.*\n){0,4}.*@placeholder", start)
        )
        if re.search(cbt.QUERY, start):
            yield from cbt.rows(member)
        elif is_likely and re.search(
            rb"@entity|\0", start
        ):  # reading it will report the zero bytes
            yield from layouts.stanford(member)


def _is_damaged_build(manifest: Member) -> bool:
    file = Path(manifest.label)
    return (
        file.exists() and b'"origin": "rebuilt"' in manifest.start() and not is_whole(file.parent)
    )


def _file_questions(
    member: Member,
    rows: Iterable[Record | Fault],
    prefixes: dict[PurePosixPath, str],
    answers: bool,
    pooled: bool,
) -> Iterator[Question | Fault]:
    """A bad row takes a number too, so mending it changes no other row's id."""
    try:
        for number, item in enumerate(rows, 1):
            if isinstance(item, Fault):
                yield item
                continue
            line, row = item
            if not answers:
                row = {name: value for name, value in row.items() if name not in _ANSWER_COLUMNS}
            try:
                if not (split := _row_split(row, answers)):
                    split = pooled_split(member) if pooled or not answers else file_split(member)
                id = cell(row, "id") or f"{_prefix(member, prefixes)}-{number:06d}"
                base = Question(
                    id,
                    "",
                    "",
                    split=split,
                    rank=(member.path.name, number),
                    place=(member.label, line),
                )
                yield _question(member, row, base, answers)
            except Unanswerable as error:
                yield LeftOut(member.label, line, f"{error}.", reason=str(error), split=split)
            except Invalid as error:
                yield Fault(member.label, line, str(error))
    except SourceError as error:
        yield error.fault


def _question(member: Member, row: dict[str, Any], base: Question, answers: bool) -> Question:
    base = with_answers(base, filter(None, [cell(row, "answer"), *cells(row, "answers")]))
    if answers and not base.answer:
        if "question" not in row:
            raise Unanswerable("no answer is given, as in ReCoRD's test set")
        raise Invalid(
            "the answer is missing. (`rclib predict` and `check --no-answers` need none.)"
        )
    if "question" not in row:
        return record.question(row, base)
    if "passage" not in row:
        return cbt.question(row, base, cbt.kind_of(member.path))
    return (table if member.path.suffix.lower() in TABLE_SUFFIXES else layouts).question(row, base)


def _row_split(row: dict[str, Any], answers: bool) -> str | None:
    name = cell(row, "split").lower()
    split = name if name == "eval" else SPLIT_NAMES.get(name)
    if answers and name and not split:
        raise Invalid(f"unknown split {quoted(name)}. Use train, dev or test.")
    return split


def _prefix(member: Member, prefixes: dict[PurePosixPath, str]) -> str:
    """Ids start with the file's split or name, and with more of its path if another file has taken that.

    A file and its compressed copy have one path, so their questions have the same ids and count once.
    """
    if (path := member.path) not in prefixes:
        short = (plain_split(member) or path.stem, "-".join((*path.parts[-2:-1], path.stem)))
        prefixes[path] = next(
            (prefix for prefix in short if prefix not in prefixes.values()), "-".join(path.parts)
        )
    return prefixes[path]
