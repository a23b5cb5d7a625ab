"""Turning a stream of questions into a stored corpus, which is cached until the input or the code changes."""

import hashlib
import json
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np
import pandas as pd

from rclib.data import integrity
from rclib.data.corpus import Corpus
from rclib.data.questions import (
    ALL_SPLITS,
    FAULTS_SHOWN,
    PLACEHOLDER,
    Fault,
    LeftOut,
    Question,
    is_marker,
    left_out_notes,
    sentence_starts,
)
from rclib.ingest import cache
from rclib.ingest.sources.archives import passed_over_notes
from rclib.util import machine, storage
from rclib.util.errors import RclibError

_COLUMNS = "split rank id passage words gap answer category other_answers answer_texts"  # questions sort by these


class Prepared(NamedTuple):
    corpus: Corpus
    kinds: list[str]  # see `Question.kind`
    left_out: dict[str, int]  # valid records that cannot be scored, by split
    notes: list[str]


@dataclass(slots=True)
class _Passage:
    number: int
    offset: int  # in the scratch file
    length: int
    sentence_starts: np.ndarray
    names: str  # as JSON


def prepare(
    source: Any,
    read: Callable[[], Iterable[Question | Fault]],
    skip_bad: bool = False,
    passed_over: Sequence[str] = (),
) -> Prepared:
    """The corpus that `read` yields, with notes on what it left out and on the files that it adds to `passed_over`.

    `source` is any JSON value that changes when the questions would. A source that was seen before is not read again,
    unless what was stored of it is damaged.
    """
    key = storage.digest(source, skip_bad, cache.code_hash("prepare.py", "../data/questions.py"))
    entry = machine.cache_dir() / "sources" / f"{key}.json"
    with storage.locked(entry):
        with suppress(storage.Damaged):
            return _open(entry)
        storage.write_json(entry, _store(read(), skip_bad, passed_over))
        return _open(entry)


def corpus_of(questions: Iterable[Question]) -> Corpus:
    """A corpus of questions made in memory, in their order."""
    ranked = [replace(q, split=None, rank=("", i)) for i, q in enumerate(questions)]
    return prepare(repr(ranked), lambda: ranked).corpus


def _open(entry: Path) -> Prepared:
    fingerprint, *facts = storage.read_json(entry)
    return Prepared(_open_corpus(machine.cache_dir() / "corpora" / fingerprint), *facts)


def _open_corpus(folder: Path) -> Corpus:
    if not storage.has_checksum(folder / "words.npy"):
        raise storage.Damaged(f"{folder} has no checksums to show that it is whole.")
    return Corpus.open(folder)


def _store(
    records: Iterable[Question | Fault], skip_bad: bool, passed_over: Sequence[str]
) -> list[Any]:
    """Store the valid questions. The result is a cache entry: the fields of `Prepared`, with a fingerprint first."""
    kinds: set[str] = set()
    faults: list[Fault] = []
    left_out: list[LeftOut] = []

    def valid() -> Iterator[Question]:
        for record in machine.progress(records, desc="Reading", unit=" questions"):
            if isinstance(record, Question):
                kinds.add(record.kind)
                yield record
            elif isinstance(record, LeftOut):
                left_out.append(record)
            elif record.fatal:
                raise RclibError(str(record))
            else:
                faults.append(record)
                if len(faults) == FAULTS_SHOWN and not skip_bad:
                    break
        if faults and not (kinds and skip_bad):
            remedy = "`rclib check PATH` lists the faults; `skip_bad` leaves bad records out, if others are good."
            raise RclibError("\n".join([*map(str, faults[:FAULTS_SHOWN]), remedy]))
        if not kinds:
            raise RclibError(
                " ".join(["There are no questions to read.", *left_out_notes(left_out)])
            )

    with storage.scratch_beside(machine.cache_dir() / "corpora" / "draft") as draft:
        draft.mkdir()
        with tempfile.TemporaryFile(dir=draft) as scratch:
            folder = draft.with_name(_write(*_collect(valid(), scratch), scratch, draft))
        with storage.locked(folder):
            try:
                _open_corpus(
                    folder
                )  # other files may have given the same corpus, and it may be in use
            except storage.Damaged:
                storage.remove(folder)
                with storage.atomic(folder) as temporary:
                    draft.rename(temporary)
    skipped = [f"Bad records skipped: {len(faults):,}, the first at {faults[0]}"] if faults else []
    by_split = Counter(each.split or "" for each in left_out)
    return [
        folder.name,
        sorted(kinds),
        by_split,
        [*skipped, *passed_over_notes(passed_over), *left_out_notes(left_out)],
    ]


def _collect(
    questions: Iterable[Question], scratch: IO[bytes]
) -> tuple[list[str], list[_Passage], pd.DataFrame]:
    """The words, passages and sorted questions. The passages' text goes to `scratch`, as it may not fit in memory."""
    lexicon: dict[str, int] = defaultdict(count().__next__)
    passages: dict[bytes, _Passage] = {}
    rows = []
    for q in questions:
        key, names = (
            hashlib.sha1(q.passage.encode()).digest(),
            json.dumps(dict(q.names), sort_keys=True),
        )
        if key not in passages:
            tokens = q.passage.split(" ")
            starts = np.array(sentence_starts(tokens))
            passages[key] = _Passage(len(passages), scratch.tell(), len(tokens), starts, names)
            scratch.write(array("i", map(lexicon.__getitem__, tokens)))
        passage, tokens = passages[key], q.question.split(" ")
        if names != passage.names:
            passage.names = json.dumps(
                dict(sorted([*json.loads(passage.names).items(), *q.names.items()]))
            )
        words = array("i", map(lexicon.__getitem__, tokens)).tobytes()
        split = ALL_SPLITS.index(q.split) if q.split else -1
        labels = (
            lexicon[q.answer] if q.answer else -1,
            q.category,
            q.other_answers,
            q.answer_texts,
        )
        rows.append(
            (split, q.rank, q.id, passage.number, words, tokens.index(PLACEHOLDER), *labels)
        )
    return (
        list(lexicon),
        list(passages.values()),
        pd.DataFrame(sorted(rows), columns=_COLUMNS.split()),
    )


def _write(
    lexicon: list[str],
    passages: list[_Passage],
    rows: pd.DataFrame,
    scratch: IO[bytes],
    folder: Path,
) -> str:
    """Write the files that `Store` describes, whatever order the questions came in. Returns the fingerprint."""
    passage_of, order = pd.factorize(rows["passage"])
    passages = [passages[number] for number in order]
    words, alphabetical = np.unique(np.array(lexicon, object), return_inverse=True)
    renumber, marker = alphabetical.astype("<i4"), np.array(list(map(is_marker, lexicon)))
    passage_starts = _starts(passage.length for passage in passages)
    question_starts = passage_starts[-1] + _starts(rows["words"].map(len) // 4)
    with (
        _open_array(folder / "words.npy", "<i4", question_starts[-1]) as word_file,
        _open_array(folder / "entities.npy", "<i2", question_starts[-1]) as entity_file,
    ):

        def append(data: bytes, known: Iterable[int] = ()) -> dict[int, int]:
            """Write a text, and return the candidate number of each marker. The `known` ones come first."""
            text, numbers = np.frombuffer(data, np.int32), {word: i for i, word in enumerate(known)}
            mentions, entities = marker[text], np.full(len(text), -1, "<i2")
            entities[mentions] = [
                numbers.setdefault(word, len(numbers)) for word in text[mentions].tolist()
            ]
            word_file.write(renumber[text])
            entity_file.write(entities.tobytes())
            return numbers

        candidates = []
        for passage in passages:
            scratch.seek(passage.offset)
            candidates.append(array("i", append(scratch.read(4 * passage.length))))
        asked = zip(rows["words"], passage_of, rows["answer"], strict=True)
        answers = [
            append(text, candidates[number]).get(answer, -1) for text, number, answer in asked
        ]

    sentences = [
        passage.sentence_starts + start
        for passage, start in zip(passages, passage_starts, strict=False)
    ]
    arrays = {
        "passage_starts": passage_starts,
        "question_starts": question_starts,
        "sentence_starts": np.concatenate([*sentences, passage_starts[-1:]]),
        "first_sentences": _starts(map(len, sentences)),
        "candidates": renumber[np.concatenate(candidates)],
        "candidate_starts": _starts(map(len, candidates)),
        "passage_of": passage_of,
        "gaps": rows["gap"],
        "answers": np.array(answers, np.int16),
        "splits": rows["split"].astype(np.int8),
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    table = {"id": list(rows["id"]), "category": list(rows["category"])}
    table |= {
        name: list(map(json.dumps, rows[name]))
        for name in ("other_answers", "answer_texts")
        if any(rows[name])
    }
    names = [passage.names for passage in passages]
    storage.write_json(folder / "lexicon.json", list(words))
    pd.DataFrame(table).to_parquet(folder / "questions.parquet")
    pd.DataFrame({"names": names}).to_parquet(folder / "names.parquet")
    fingerprint = integrity.fingerprint_of(folder, table, names)
    storage.write_json(
        folder / "manifest.json", {"format": integrity.FORMAT, "fingerprint": fingerprint}
    )
    integrity.add_checksums(folder)
    return fingerprint


def _starts(lengths: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *lengths], dtype=np.int64)


def _open_array(path: Path, dtype: str, length: int) -> IO[bytes]:
    """A .npy file to append to. Writing through a memory map would crash, not raise, on a full disk."""
    file = path.open("wb")
    np.lib.format.write_array_header_1_0(
        file, {"descr": dtype, "fortran_order": False, "shape": (int(length),)}
    )
    return file
