"""Turning a stream of questions into a store, once for each content."""

import hashlib
import json
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from rclib import machine, storage
from rclib.data import integrity
from rclib.data.corpus import Corpus
from rclib.data.integrity import FORMAT
from rclib.data.questions import (
    ALL_SPLITS,
    FAULTS_SHOWN,
    PLACEHOLDER,
    Fault,
    LeftOut,
    Question,
    is_marker,
    left_out_notes,
    listed,
    sentence_starts,
    too_many_skipped,
)
from rclib.errors import RclibError
from rclib.ingest import cache
from rclib.ingest.formats.remarks import Remarks
from rclib.storage import Damaged, digest, locked, write_json


class _Passage(NamedTuple):
    start: int  # in the scratch file
    length: int
    sentences: array


class _Question(NamedTuple):
    split: int
    rank: tuple[str, int]
    id: str
    passage: int
    words: array
    gap: int
    answer: int
    category: str
    other_answers: tuple[str, ...]
    answer_texts: tuple[str, ...]


class Prepared(NamedTuple):
    corpus: Corpus
    skipped: int  # bad records
    kinds: set[str]  # see `Question.kind`
    left_out: dict[str, int]  # sound records that cannot be scored, by split
    notes: list[str]


def prepare(
    source: Any, read: Callable[[], Iterable[Question | Fault]], skip_bad: bool = False, remarks: Remarks | None = None
) -> Prepared:
    """The corpus that `read` yields, and fills `remarks` about.

    `source` is any JSON value that changes when the input does. A source seen before is not read again, unless what
    was stored of it is damaged.
    """
    note = _notes(source, skip_bad)[0]
    with locked(note):
        if found := reopen(source, skip_bad):
            return found
        tally, corpora = _Tally(), machine.cache_dir() / "corpora"
        with storage.scratch_beside(note) as draft:
            draft.mkdir()
            folder = corpora / _write_store(tally.sound(read(), skip_bad), draft)
            with locked(folder):
                if not (corpus := _open(folder)):
                    storage.remove(folder)
                    with storage.atomic(folder) as scratch:
                        draft.rename(scratch)
                    corpus = Corpus.open(folder)
        known = {
            "fingerprint": folder.name,
            "skipped": tally.bad,
            "kinds": sorted(tally.kinds),
            "left_out": Counter(each.split or "" for each in tally.left_out),
            "notes": [*(remarks.notes() if remarks else []), *left_out_notes(tally.left_out)],
        }
        write_json(note, known)
        return _prepared(corpus, known)


def reopen(source: Any, skip_bad: bool) -> Prepared | None:
    """What `prepare` stored of a source, if that is there and sound."""
    for note in filter(storage.has_checksum, _notes(source, skip_bad)):
        with suppress(Damaged):
            known = storage.read_json(note)
            if corpus := _open(note.parent.with_name("corpora") / known["fingerprint"]):
                return _prepared(corpus, known)
    return None


def corpus_of(questions: Iterable[Question]) -> Corpus:
    """A corpus of questions made in memory, in their order."""
    ranked = [replace(q, split=None, rank=("", i)) for i, q in enumerate(questions)]
    return prepare(digest([repr(q) for q in ranked]), lambda: ranked).corpus


def _notes(source: Any, skip_bad: bool) -> list[Path]:
    return cache.places("sources", f"{digest(FORMAT, skip_bad, source)}.json")


def _prepared(corpus: Corpus, known: dict[str, Any]) -> Prepared:
    return Prepared(corpus, known["skipped"], set(known["kinds"]), known.get("left_out", {}), known.get("notes", []))


def _open(folder: Path) -> Corpus | None:
    """None for a corpus that is damaged, or that has no checksums to show that it is not."""
    with suppress(Damaged):
        return Corpus.open(folder) if storage.has_checksum(folder / "words.npy") else None
    return None


class _Tally:
    """What became of a source's records."""

    def __init__(self) -> None:
        self.good = self.bad = 0
        self.kinds: set[str] = set()
        self.left_out: list[LeftOut] = []

    def sound(self, records: Iterable[Question | Fault], skip_bad: bool) -> Iterator[Question]:
        faults: list[Fault] = []
        for record in machine.progress(records, desc="Reading", unit=" questions"):
            if isinstance(record, Question):
                self.good += 1
                self.kinds.add(record.kind)
                yield record
            elif isinstance(record, LeftOut):
                self.left_out.append(record)
            elif record.fatal:
                raise RclibError(str(record))
            else:
                self.bad += 1
                faults += [record] if self.bad <= FAULTS_SHOWN else []
                if not skip_bad and self.bad == FAULTS_SHOWN:
                    break
                if too_many_skipped(self.bad, self.good):
                    verdict = f"Stopped after {self.bad:,} faults, with only {self.good:,} good records."
                    raise RclibError("\n".join([*listed(faults), verdict]))
        if faults and (not self.good or not skip_bad):
            remedy = "`rclib check PATH` lists the faults" + (
                "; `skip_bad` leaves bad records out." if self.good else "."
            )
            raise RclibError("\n".join([*listed(faults), remedy]))
        if not self.good:
            raise RclibError(" ".join(["There are no questions to read.", *left_out_notes(self.left_out)]))


def _write_store(questions: Iterable[Question], folder: Path) -> str:
    """Two passes: passages go to a scratch file as they come, then everything is written in an order of its own."""
    with tempfile.TemporaryFile(dir=folder) as scratch:
        lexicon, passages, names, rows = _collect(questions, scratch)
        rows.sort()
        order = list(dict.fromkeys(row.passage for row in rows))
        place = {passage: i for i, passage in enumerate(order)}
        words = sorted(lexicon)
        renumber = np.empty(len(words), np.int32)
        renumber[[lexicon[word] for word in words]] = np.arange(len(words))
        marker = np.array([is_marker(word) for word in lexicon])

        passage_starts = _starts(passages[p].length for p in order)
        question_starts = passage_starts[-1] + _starts(len(row.words) for row in rows)
        candidates: list[array] = []
        answers = np.full(len(rows), -1, np.int16)
        with (
            _open_array(folder / "words.npy", "<i4", question_starts[-1]) as word_file,
            _open_array(folder / "entities.npy", "<i2", question_starts[-1]) as entity_file,
        ):

            def write(text: np.ndarray, known: Iterable[int] = ()) -> dict[int, int]:
                numbers = {word: i for i, word in enumerate(known)}
                mentions = np.flatnonzero(marker[text])
                entities = np.full(len(text), -1, "<i2")
                entities[mentions] = [numbers.setdefault(word, len(numbers)) for word in text[mentions].tolist()]
                word_file.write(renumber[text].astype("<i4").tobytes())
                entity_file.write(entities.tobytes())
                return numbers

            for p in order:
                scratch.seek(passages[p].start)
                candidates.append(array("i", write(np.frombuffer(scratch.read(4 * passages[p].length), np.int32))))
            for i, row in enumerate(rows):
                numbers = write(np.frombuffer(row.words, np.int32), candidates[place[row.passage]])
                answers[i] = numbers.get(row.answer, -1)

    sentences = [np.asarray(passages[p].sentences) + start for p, start in zip(order, passage_starts[:-1], strict=True)]
    arrays = {
        "passage_starts": passage_starts,
        "question_starts": question_starts,
        "sentence_starts": np.concatenate([*sentences, passage_starts[-1:]]),
        "first_sentences": _starts(map(len, sentences)),
        "candidates": renumber[np.concatenate(candidates)],
        "candidate_starts": _starts(map(len, candidates)),
        "passage_of": np.array([place[row.passage] for row in rows], np.int64),
        "gaps": np.array([row.gap for row in rows], np.int64),
        "answers": answers,
        "splits": np.array([row.split for row in rows], np.int8),
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    write_json(folder / "lexicon.json", words)
    table = {"id": [row.id for row in rows], "category": [row.category for row in rows]}
    for column in ("other_answers", "answer_texts"):
        if any(getattr(row, column) for row in rows):
            table[column] = [json.dumps(getattr(row, column)) for row in rows]
    pd.DataFrame(table).to_parquet(folder / "questions.parquet")
    pd.DataFrame({"names": [names[p] for p in order]}).to_parquet(folder / "names.parquet")

    fingerprint = integrity.fingerprint_of(folder, table, [names[p] for p in order])
    write_json(folder / "manifest.json", {"format": FORMAT, "fingerprint": fingerprint})
    integrity.add_checksums(folder)
    return fingerprint


def _collect(
    questions: Iterable[Question], scratch: IO[bytes]
) -> tuple[dict[str, int], list[_Passage], list[str], list[_Question]]:
    lexicon: dict[str, int] = defaultdict(count().__next__)
    seen: dict[bytes, int] = {}
    passages: list[_Passage] = []
    names: list[str] = []
    rows: list[_Question] = []
    for q in questions:
        p = seen.setdefault(hashlib.sha1(q.passage.encode()).digest(), len(seen))
        given = json.dumps(dict(q.names), sort_keys=True)
        if p == len(passages):
            tokens = q.passage.split(" ")
            passages.append(_Passage(scratch.tell(), len(tokens), array("q", sentence_starts(tokens))))
            scratch.write(array("i", map(lexicon.__getitem__, tokens)).tobytes())
            names.append(given)
        elif given != names[p]:
            names[p] = json.dumps(dict(sorted([*json.loads(names[p]).items(), *q.names.items()])))
        tokens = q.question.split(" ")
        words = array("i", map(lexicon.__getitem__, tokens))
        split = ALL_SPLITS.index(q.split) if q.split else -1
        answer = lexicon[q.answer] if q.answer else -1
        labels = (q.category, q.other_answers, q.answer_texts)
        rows.append(_Question(split, q.rank, q.id, p, words, tokens.index(PLACEHOLDER), answer, *labels))
    return lexicon, passages, names, rows


def _starts(lengths: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *lengths], dtype=np.int64)


def _open_array(path: Path, dtype: str, length: int) -> IO[bytes]:
    """A .npy file to append to. Writing through a memory map would crash, not raise, on a full disk."""
    file = path.open("wb")
    np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": (int(length),)})
    return file
