"""Turning a stream of questions into a store, once for each content."""

import hashlib
import json
import tempfile
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from rclib import machine
from rclib.data.corpus import FORMAT, Corpus
from rclib.data.questions import FAULTS_SHOWN, PLACEHOLDER, SPLITS, Fault, Question, is_marker, listed, sentence_starts
from rclib.errors import RclibError
from rclib.storage import atomic, digest, file_digest, locked, read_json, remove, write_json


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


class Prepared(NamedTuple):
    corpus: Corpus
    skipped: int  # bad records
    kinds: set[str]  # see `Question.kind`


def prepare(source: Any, read: Callable[[], Iterable[Question | Fault]], skip_bad: bool = False) -> Prepared:
    """The corpus that `read` yields.

    `source` is any JSON value that changes when the input does. A source seen before is not read again.
    """
    note = machine.cache_dir() / "sources" / f"{digest(FORMAT, skip_bad, source)}.json"
    corpora = machine.cache_dir() / "corpora"
    with locked(note):
        known = read_json(note) if note.exists() else None
        if known is None or not (corpora / known["fingerprint"] / "manifest.json").exists():
            faults, kinds = list[Fault](), set[str]()
            draft = note.with_suffix(".draft")
            remove(draft)  # left by a process that was killed
            draft.mkdir()
            try:
                fingerprint = _write_store(_sound(read(), faults, kinds, skip_bad), draft)
                with locked(corpora / fingerprint):
                    if not (corpora / fingerprint / "manifest.json").exists():
                        remove(corpora / fingerprint)
                        with atomic(corpora / fingerprint) as scratch:
                            draft.rename(scratch)
            finally:
                remove(draft)
            known = {"fingerprint": fingerprint, "skipped": len(faults), "kinds": sorted(kinds)}
            write_json(note, known)
    return Prepared(Corpus.open(corpora / known["fingerprint"]), known["skipped"], set(known["kinds"]))


def corpus_of(questions: Iterable[Question]) -> Corpus:
    """A corpus of questions made in memory, in their order."""
    ranked = [replace(q, split=None, rank=("", i)) for i, q in enumerate(questions)]
    return prepare(digest([repr(q) for q in ranked]), lambda: ranked).corpus


def _sound(
    records: Iterable[Question | Fault], faults: list[Fault], kinds: set[str], skip_bad: bool
) -> Iterator[Question]:
    for record in machine.progress(records, desc="Reading", unit=" questions"):
        if isinstance(record, Question):
            kinds.add(record.kind)
            yield record
        elif record.fatal:
            raise RclibError(str(record))
        else:
            faults.append(record)
            if not skip_bad and len(faults) == FAULTS_SHOWN:
                break
    if faults and (not kinds or not skip_bad):
        remedy = "`rclib check PATH` lists every fault" + ("." if not kinds else "; `skip_bad` leaves bad records out.")
        raise RclibError("\n".join([*listed(faults), remedy]))
    if not kinds:
        raise RclibError("There are no questions to read.")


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
    pd.DataFrame(table).to_parquet(folder / "questions.parquet")
    pd.DataFrame({"names": [names[p] for p in order]}).to_parquet(folder / "names.parquet")

    content = [file_digest(folder / name) for name in ("words.npy", "lexicon.json")]
    content += [hashlib.sha256(values.tobytes()).hexdigest() for values in arrays.values()]
    fingerprint = digest(FORMAT, content, table, [names[p] for p in order])
    write_json(folder / "manifest.json", {"format": FORMAT, "fingerprint": fingerprint})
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
        split = SPLITS.index(q.split) if q.split else -1
        answer = lexicon[q.answer] if q.answer else -1
        rows.append(_Question(split, q.rank, q.id, p, words, tokens.index(PLACEHOLDER), answer, q.category))
    return lexicon, passages, names, rows


def _starts(lengths: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *lengths], dtype=np.int64)


def _open_array(path: Path, dtype: str, length: int) -> IO[bytes]:
    """A .npy file to append to. Writing through a memory map would crash, not raise, on a full disk."""
    file = path.open("wb")
    np.lib.format.write_array_header_1_0(file, {"descr": dtype, "fortran_order": False, "shape": (int(length),)})
    return file
