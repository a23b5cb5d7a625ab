"""Writing the files that `Store` describes. They do not depend on the order of arrival."""

import hashlib
import json
import re
import tempfile
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import count
from pathlib import Path
from typing import IO, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rclib.data import integrity
from rclib.data.corpus import ranges
from rclib.data.questions import (
    ALL_SPLITS,
    CLOSERS,
    PLACEHOLDER,
    SENTENCE_ENDS,
    Question,
    is_marker,
)
from rclib.util import storage

BATCH = 500  # texts that are written at a time
_PUBLISHED_KINDS = ("cnn", "dailymail", "cbt_ne", "cbt_cn", "record")
_STORY_ID = re.compile(r"[0-9a-f]{40}")


class _Passages:
    """The distinct passages, in order of arrival. Their words wait in a file, to spare memory."""

    def __init__(self, scratch: IO[bytes]) -> None:
        self.scratch = scratch
        self.lexicon: dict[str, int] = defaultdict(count().__next__)  # a word -> its number
        self.name_tables: list[list[str]] = []  # for each passage, its questions' names as JSON
        self.starts = [0]  # of each passage's words in the file
        self._numbers: dict[bytes, int] = {}  # a passage's hash -> its number
        self._unwritten: list[bytes] = []

    def add(self, passage: str, names: str) -> int:
        text = passage.encode()
        key = hashlib.sha1(text).digest()
        if key not in self._numbers:
            self._numbers[key] = len(self.name_tables)
            self.name_tables.append([])
            self._unwritten.append(text)
            if len(self._unwritten) == BATCH:
                self.flush()
        number = self._numbers[key]
        self.name_tables[number].append(names)
        return number

    def flush(self) -> None:
        """Arrow splits and numbers the words of a batch several times faster than Python does."""
        tokens = pc.split_pattern(pa.array(self._unwritten, pa.string()), " ")
        words = tokens.flatten().dictionary_encode()
        numbers = np.array([self.lexicon[word] for word in words.dictionary.to_pylist()], np.int32)
        self.scratch.write(numbers[words.indices.to_numpy()].tobytes())
        ends = self.starts[-1] + tokens.offsets.to_numpy()[1:].astype(np.int64)
        self.starts += ends.tolist()
        self._unwritten = []

    def read(self, numbers: np.ndarray) -> np.ndarray:
        """The words of some passages, end to end."""
        texts = []
        for number in numbers.tolist():
            start, end = self.starts[number : number + 2]
            self.scratch.seek(4 * start)
            texts.append(self.scratch.read(4 * (end - start)))
        return np.frombuffer(b"".join(texts), np.int32).astype(np.intp)


class _Row(NamedTuple):
    """One question. Questions are stored in the order of these fields."""

    split: int
    rank: tuple[str, int]
    place: str  # or its id, if it was given one
    passage: int
    words: bytes
    gap: int
    answer: str
    category: str
    other_answers: tuple[str, ...]
    answer_texts: tuple[str, ...]
    names: str  # as JSON
    default_id: str  # empty if it was given an id
    kind: str


def write_store(questions: Iterable[Question], folder: Path) -> str:
    """Write a store into an empty folder, and return the name that the folder should have.

    That is the fingerprint, followed by a hash of any ids and names that it does not cover.
    """
    with tempfile.TemporaryFile(dir=folder) as scratch:
        passages = _Passages(scratch)
        rows = _collect(questions, passages)
        # Passages are stored in the order of their first questions.
        passage_of, order = pd.factorize(np.array([row.passage for row in rows]))
        _write_arrays(folder, passages, order, rows, passage_of)

    merged = [_merged_names(passages.name_tables[number]) for number in order]
    passage_names = [names for names, _ in merged]
    own_names = []
    for row, passage in zip(rows, passage_of.tolist(), strict=True):
        _, is_disputed = merged[passage]
        own_names.append(row.names if is_disputed else "")

    table = {"id": [row.place for row in rows], "category": [row.category for row in rows]}
    if any(row.other_answers for row in rows):
        table["other_answers"] = [json.dumps(row.other_answers) for row in rows]
    if any(row.answer_texts for row in rows):
        table["answer_texts"] = [json.dumps(row.answer_texts) for row in rows]

    uncovered = {}  # columns that the fingerprint leaves out
    if any(row.default_id for row in rows):
        uncovered["id"] = _distinct_ids(rows)
        uncovered["place"] = [row.place if row.default_id else "" for row in rows]
    disputed = [row for row, names in zip(rows, own_names, strict=True) if names]
    if not all(map(_is_published, disputed)):
        table["names"] = own_names
    elif disputed:
        uncovered["names"] = own_names

    pd.DataFrame(table | uncovered).to_parquet(folder / "questions.parquet")
    pd.DataFrame({"names": passage_names}).to_parquet(folder / "names.parquet")
    fingerprint = integrity.fingerprint_of(folder, table, passage_names)
    manifest = {"format": integrity.FORMAT, "fingerprint": fingerprint}
    storage.write_json(folder / "manifest.json", manifest)
    integrity.add_checksums(folder)
    return f"{fingerprint}-{storage.digest(uncovered)}" if uncovered else fingerprint


def _collect(questions: Iterable[Question], passages: _Passages) -> list[_Row]:
    """The sorted questions. Their passages and words are added to `passages`."""
    rows = []
    last: Question | None = None
    for question in questions:
        # The questions on one passage mostly come together.
        if not last or question.passage != last.passage or question.names != last.names:
            names = json.dumps(dict(question.names), sort_keys=True)
            number = passages.add(question.passage, names)
        last = question
        tokens = question.question.split(" ")
        row = _Row(
            split=ALL_SPLITS.index(question.split) if question.split else -1,
            rank=question.rank,
            place=question.place or question.id,
            passage=number,
            words=array("i", map(passages.lexicon.__getitem__, tokens)).tobytes(),
            gap=tokens.index(PLACEHOLDER),
            answer=question.answer or "",
            category=question.category,
            other_answers=question.other_answers,
            answer_texts=question.answer_texts,
            names=names,
            default_id=question.id if question.place else "",
            kind=question.kind,
        )
        rows.append(row)
    passages.flush()
    return sorted(rows)


def _merged_names(tables: list[str]) -> tuple[str, bool]:
    """One table of names for a passage, and whether its questions disagree about any of them."""
    if len(set(tables)) == 1:
        return tables[0], False
    pairs = {pair for table in set(tables) for pair in json.loads(table).items()}
    merged = dict(sorted(pairs))
    return json.dumps(merged), len(merged) < len(pairs)


def _is_published(row: _Row) -> bool:
    """Published corpora have a few stories twice, with a name respelt: "HARARE" and "Harare".

    Their fingerprints, by which everyone's runs are found, do not cover those spellings.
    """
    return row.kind in _PUBLISHED_KINDS or _STORY_ID.match(row.place) is not None


def _distinct_ids(rows: list[_Row]) -> list[str]:
    """Each row's id. Copies of a question get `_2`, `_3` and so on, whatever order they came in."""

    def content(i: int) -> tuple[object, ...]:
        row = rows[i]
        # Scored questions come first, so they keep their ids if their file is read on its own.
        return -row.split, row.answer, row.other_answers, row.answer_texts, row.names, row.category

    ids = [row.default_id or row.place for row in rows]
    totals = Counter(row.default_id for row in rows)
    copies = [i for i, row in enumerate(rows) if row.default_id and totals[row.default_id] > 1]
    so_far = Counter[str]()
    for i in sorted(copies, key=content):
        id = rows[i].default_id
        so_far[id] += 1
        if so_far[id] > 1:
            ids[i] = f"{id}_{so_far[id]}"
    return ids


def _write_arrays(
    folder: Path, passages: _Passages, order: np.ndarray, rows: list[_Row], passage_of: np.ndarray
) -> None:
    """Words are numbered here as in `lexicon`, by arrival, and are stored in alphabetical order."""
    lexicon = passages.lexicon
    alphabet = sorted(lexicon)
    alphabetical = np.zeros(len(lexicon), "<i4")
    alphabetical[[lexicon[word] for word in alphabet]] = np.arange(len(lexicon))
    marks_entity = np.array([is_marker(word) for word in lexicon])
    punctuation = _punctuation(lexicon)

    passage_starts = _starts(np.diff(passages.starts)[order])
    question_starts = passage_starts[-1] + _starts([len(row.words) // 4 for row in rows])
    with (
        _open_array(folder / "words.npy", "<i4", question_starts[-1]) as word_file,
        _open_array(folder / "entities.npy", "<i2", question_starts[-1]) as entity_file,
    ):

        def write(words: np.ndarray, mentions: np.ndarray, numbers: np.ndarray) -> None:
            entities = np.full(len(words), -1, "<i2")
            entities[mentions] = numbers
            word_file.write(alphabetical[words].tobytes())
            entity_file.write(entities.tobytes())

        sentence_batches, candidate_batches, count_batches = [], [], []
        for first in range(0, len(order), BATCH):
            words = passages.read(order[first : first + BATCH])
            bounds = passage_starts[first : first + BATCH + 1] - passage_starts[first]
            mentions, owners = _mentions(marks_entity[words], bounds)
            numbers, markers, counts = _number_entities(owners, words[mentions], len(bounds) - 1)
            write(words, mentions, numbers)
            candidate_batches.append(markers)
            count_batches.append(counts)
            starts = _sentence_starts(punctuation[words], bounds)
            sentence_batches.append(passage_starts[first] + starts)
        sentence_starts = np.concatenate([*sentence_batches, passage_starts[-1:]])
        candidates = np.concatenate(candidate_batches)
        candidate_counts = np.concatenate(count_batches)
        candidate_starts = _starts(candidate_counts)

        answers = np.full(len(rows), -1, np.int16)
        for first in range(0, len(rows), BATCH):
            batch = rows[first : first + BATCH]
            words = np.frombuffer(b"".join(row.words for row in batch), np.int32)
            bounds = question_starts[first : first + BATCH + 1] - question_starts[first]
            mentions, owners = _mentions(marks_entity[words], bounds)

            # Each question's numbering starts with the candidates of its passage.
            asked = passage_of[first : first + BATCH]
            known = candidates[ranges(candidate_starts[asked], candidate_counts[asked])]
            known_owners = np.repeat(np.arange(len(batch)), candidate_counts[asked])
            owners = np.concatenate([known_owners, owners])
            markers = np.concatenate([known, words[mentions]])
            numbers, _, _ = _number_entities(owners, markers, len(batch))
            write(words, mentions, numbers[len(known) :])

            right = np.array([lexicon.get(row.answer, -1) if row.answer else -1 for row in batch])
            is_right = markers == right[owners]
            answers[first + owners[is_right]] = numbers[is_right]

    arrays = {
        "passage_starts": passage_starts,
        "question_starts": question_starts,
        "sentence_starts": sentence_starts,
        "first_sentences": np.searchsorted(sentence_starts, passage_starts),
        "candidates": alphabetical[candidates],
        "candidate_starts": candidate_starts,
        "passage_of": passage_of,
        "gaps": np.array([row.gap for row in rows], np.int64),
        "answers": answers,
        "splits": np.array([row.split for row in rows], np.int8),
    }
    for name, values in arrays.items():
        np.save(folder / f"{name}.npy", values)
    storage.write_json(folder / "lexicon.json", alphabet)


def _mentions(is_mention: np.ndarray, bounds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The position of each mention in some texts, and the number of the text that owns it."""
    mentions = np.flatnonzero(is_mention)
    counts = np.diff(np.searchsorted(mentions, bounds))
    return mentions, np.repeat(np.arange(len(counts)), counts)


def _number_entities(
    owners: np.ndarray, markers: np.ndarray, texts: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Number each text's entities from 0, by first mention.

    Returns each mention's number, the distinct markers of each text in turn, and their counts.
    """
    entity_of, entities = pd.factorize(owners << 32 | markers)
    entity_owners = entities >> 32
    by_owner = np.argsort(entity_owners, kind="stable")
    counts = np.bincount(entity_owners, minlength=texts)
    numbers = np.zeros(len(entities), np.int64)
    numbers[by_owner] = ranges(np.zeros_like(counts), counts)
    return numbers[entity_of], entities[by_owner] & 0xFFFFFFFF, counts


_WORD, _END, _CLOSER, _QUOTE = range(4)


def _punctuation(lexicon: Mapping[str, int]) -> np.ndarray:
    """What each word does to a sentence."""
    roles = dict.fromkeys(SENTENCE_ENDS, _END) | dict.fromkeys(CLOSERS, _CLOSER) | {'"': _QUOTE}
    return np.array([roles.get(word, _WORD) for word in lexicon], np.int8)


def _sentence_starts(roles: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    """`questions.sentence_starts`, for many passages at once."""
    quotes, owners = _mentions(roles == _QUOTE, bounds)
    quotes_before = np.arange(len(quotes)) - np.searchsorted(owners, owners)
    can_start = roles == _WORD
    can_start[quotes[quotes_before % 2 == 0]] = True  # the opening quotes
    can_start[bounds[:-1]] = True

    # A sentence starts at the first such token after each end.
    possible = np.append(np.flatnonzero(can_start), len(roles))
    ends = np.flatnonzero(roles == _END)
    is_start = np.zeros(len(roles) + 1, bool)
    is_start[possible[np.searchsorted(possible, ends, side="right")]] = True
    is_start[bounds] = True
    return np.flatnonzero(is_start[:-1])


def _starts(lengths: list[int] | np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)]).astype(np.int64)


def _open_array(path: Path, dtype: str, length: int) -> IO[bytes]:
    """A .npy file to append to. A memory map would crash, not raise, on a full disk."""
    file = path.open("wb")
    header = {"descr": dtype, "fortran_order": False, "shape": (int(length),)}
    np.lib.format.write_array_header_1_0(file, header)
    return file
