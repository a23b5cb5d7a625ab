"""Turning a stream of questions into a corpus, cached until the input or the code changes."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from rclib.data.corpus import Corpus
from rclib.data.questions import FAULTS_SHOWN, Fault, LeftOut, PassedOver, Question
from rclib.ingest import cache
from rclib.ingest.sources.archives import passed_over_notes
from rclib.ingest.store_writer import write_store
from rclib.util import machine, storage
from rclib.util.errors import RclibError


class Prepared(NamedTuple):
    corpus: Corpus
    kinds: list[str]  # see `Question.kind`
    left_out: dict[str, int]  # valid records that cannot be scored, by split
    notes: list[str]


class Log:
    """What a reader reports beside its questions."""

    def __init__(self, skip_bad: bool = False) -> None:
        self.skip_bad = skip_bad
        self.faults: list[Fault] = []
        self.left_out: list[LeftOut] = []
        self.passed_over: list[str] = []

    def report(self, fault: Fault) -> None:
        """Note a fault, and raise an error once there is no use in reading on."""
        if isinstance(fault, PassedOver):
            self.passed_over.append(fault.file)
        elif isinstance(fault, LeftOut):
            self.left_out.append(fault)
        elif fault.fatal:
            raise RclibError(str(fault))
        else:
            self.faults.append(fault)
            if len(self.faults) == FAULTS_SHOWN and not self.skip_bad:
                raise self._error()

    def finish(self, has_questions: bool) -> None:
        """Raise an error unless what was read can be used."""
        if self.faults and not (has_questions and self.skip_bad):
            raise self._error()
        if not has_questions:
            raise RclibError(" ".join(["There are no questions to read.", *self.notes()]))

    def notes(self) -> list[str]:
        notes = []
        if self.faults:
            first = self.faults[0]
            notes.append(f"Bad records skipped: {len(self.faults):,}, the first at {first}")
        notes += passed_over_notes(self.passed_over)
        counts = Counter((each.cause.removesuffix("."), each.split) for each in self.left_out)
        for (cause, split), count in counts.items():
            where = f" of {split}" if split else ""
            notes.append(f"Questions left out{where} because {cause}: {count:,}.")
        return notes

    def _error(self) -> RclibError:
        lines = [str(fault) for fault in self.faults[:FAULTS_SHOWN]]
        lines.append(
            "`rclib check PATH` lists the faults; "
            "`skip_bad` leaves bad records out, if others are good."
        )
        return RclibError("\n".join(lines))


def prepare(
    source: Any, read: Callable[[], Iterable[Question]], log: Log | None = None
) -> Prepared:
    """The corpus that `read` yields, with notes on what it reports to `log`.

    `source` is any JSON value that changes when the questions would. A source that was seen before
    is not read again, unless what was stored of it is damaged.
    """
    log = log or Log()
    code = cache.code_hash("prepare.py", "store_writer.py", "../data/questions.py")
    entry = machine.cache_dir() / "sources" / f"{storage.digest(source, log.skip_bad, code)}.json"
    with storage.locked(entry):
        with suppress(storage.Damaged):
            name, kinds, left_out, notes = storage.read_json(entry)
            return Prepared(_open(machine.cache_dir() / "corpora" / name), kinds, left_out, notes)
        found = _store(read(), log)
        name = found.corpus.store.folder.name
        storage.write_json(entry, [name, found.kinds, found.left_out, found.notes])
        return found


def corpus_of(questions: Iterable[Question]) -> Corpus:
    """A corpus of questions made in memory, in their order."""
    ranked = [replace(q, split=None, rank=("", i)) for i, q in enumerate(questions)]
    return prepare(repr(ranked), lambda: ranked).corpus


def _open(folder: Path) -> Corpus:
    if not storage.has_checksum(folder / "words.npy"):
        raise storage.Damaged(f"{folder} has no checksums to show that it is whole.")
    return Corpus.open(folder)


def _store(questions: Iterable[Question], log: Log) -> Prepared:
    kinds: set[str] = set()

    def watched() -> Iterator[Question]:
        for question in machine.progress(questions, desc="Reading", unit=" questions"):
            kinds.add(question.kind)
            yield question
        log.finish(has_questions=bool(kinds))

    with storage.scratch_beside(machine.cache_dir() / "corpora" / "draft") as draft:
        draft.mkdir()
        folder = draft.with_name(write_store(watched(), draft))
        with storage.locked(folder):
            try:  # other files may have given the same corpus, and it may be in use
                corpus = _open(folder)
            except storage.Damaged:
                storage.remove(folder)
                with storage.atomic(folder) as temporary:
                    draft.rename(temporary)
                corpus = _open(folder)
    left_out = Counter(each.split or "" for each in log.left_out)
    return Prepared(corpus, sorted(kinds), dict(left_out), log.notes())
