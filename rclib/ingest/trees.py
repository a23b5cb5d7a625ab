"""Dependency parses of a store's sentences: made when asked for, kept on disk and resumable."""

from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from rclib.data.corpus import Corpus, Store
from rclib.data.questions import PLACEHOLDER, is_marker
from rclib.ingest.cache import code_hash
from rclib.ingest.parsers import Parser, Word, parallel_map
from rclib.util import machine
from rclib.util.storage import Damaged, digest, locked, opened, stored

# After an edit of this code, sentences are parsed again.
RECIPE = code_hash(
    "trees.py", "parsers/interface.py", "parsers/with_spacy.py", "parsers/with_stanza.py"
)
NAME = "Morgan"  # taggers stumble on `@entity12`, so markers and the placeholder are shown as this
LONGEST = 120  # a longer run of tokens is a list or a table, so each piece of it gets a tree
CHUNK_TOKENS = 20_000

Piece = tuple[int, tuple[str, ...]]  # its place in the store, and its tokens


class Parses:
    """Arrays that run beside `store.words`. They are zero where `parsed` is false."""

    def __init__(self, folder: Path, tokens: int) -> None:
        self.folder = folder
        self.parsed = np.zeros(tokens, np.bool_)
        self.heads = np.zeros(tokens, np.int16)  # how far to the right the head is; 0 for a root
        self.relations = np.zeros(tokens, np.int16)  # a value of `relation_numbers`
        self.lemmas = np.zeros(tokens, np.int32)  # a value of `lemma_numbers`
        self.verbs = np.zeros(tokens, np.bool_)
        self.relation_numbers: dict[str, int] = {"": 0}
        self.lemma_numbers: dict[str, int] = {"": 0}
        self._loaded: set[Path] = set()

    def refresh(self) -> None:
        """Take in the chunks that this or another process has written."""
        for chunk in sorted(set(self.folder.glob("*.parquet")) - self._loaded):
            # The sentences of a damaged chunk are parsed again.
            with suppress(Damaged), opened(chunk):
                table = pq.read_table(chunk)
                at = table["token"].to_numpy()
                self.heads[at] = table["head"].to_numpy()
                self.relations[at] = _numbered(table["relation"], self.relation_numbers)
                self.lemmas[at] = _numbered(table["lemma"], self.lemma_numbers)
                self.verbs[at] = table["tag"].to_numpy() == "VERB"
                self.parsed[at] = True
                self._loaded.add(chunk)

    def reader(self) -> Callable[[int, int], list[Word]]:
        """A function from a sentence's start and end in the store to its tree.

        Only verbs keep their tag.
        """
        lemma_names = list(self.lemma_numbers)
        relation_names = list(self.relation_numbers)

        def tree(start: int, end: int) -> list[Word]:
            lemmas = self.lemmas[start:end].tolist()
            verbs = self.verbs[start:end].tolist()
            offsets = self.heads[start:end].tolist()
            relations = self.relations[start:end].tolist()
            words = []
            for i, offset in enumerate(offsets):
                tag = "VERB" if verbs[i] else ""
                head = i + offset if offset else -1
                words.append(Word(lemma_names[lemmas[i]], tag, head, relation_names[relations[i]]))
            return words

        return tree


def parse_questions(corpus: Corpus, parser: Parser) -> Parses:
    starts = corpus.store.question_starts
    return _parse(
        corpus.store, parser, starts[corpus.rows], starts[corpus.rows + 1], "Parsing questions"
    )


def parse_sentences(corpus: Corpus, parser: Parser, sentences: np.ndarray) -> Parses:
    """The store's parses, with at least these passage sentences among them."""
    starts = corpus.store.sentence_starts
    return _parse(
        corpus.store, parser, starts[sentences], starts[sentences + 1], "Parsing passages"
    )


def all_sentences(corpus: Corpus) -> np.ndarray:
    first = corpus.store.first_sentences
    return np.concatenate([np.arange(first[p], first[p + 1]) for p in np.unique(corpus.passages)])


def _parse(store: Store, parser: Parser, starts: np.ndarray, ends: np.ndarray, task: str) -> Parses:
    key = f"{store.fingerprint}-{digest(RECIPE, parser.identity)}"
    folder = machine.cache_dir() / "parses" / key
    parses = _open(folder, len(store.words))
    with locked(folder):
        parses.refresh()
        missing = ~parses.parsed[starts]
        chunks = _chunks(starts[missing], ends[missing])
        jobs = (_pieces(store, spans) for spans in chunks)
        tables = parallel_map(_parse_chunk, parser, jobs)
        for table in machine.progress(tables, total=len(chunks), desc=task, unit=" chunks"):
            first_token = table["token"][0].as_py()
            with stored(folder / f"{first_token:012}.parquet") as scratch:
                pq.write_table(table, scratch)
        parses.refresh()
    return parses


_open = lru_cache(maxsize=2)(Parses)


def _chunks(starts: np.ndarray, ends: np.ndarray) -> list[np.ndarray]:
    """The distinct sentences, as rows of a start and an end, in groups of about `CHUNK_TOKENS`."""
    spans = np.unique(np.stack([starts, ends], axis=1), axis=0)
    if not len(spans):
        return []
    chunk_numbers = np.cumsum(spans[:, 1] - spans[:, 0]) // CHUNK_TOKENS
    return np.split(spans, np.flatnonzero(np.diff(chunk_numbers)) + 1)


def _pieces(store: Store, spans: np.ndarray) -> list[Piece]:
    pieces = []
    for start, end in spans.tolist():
        for place in range(start, end, LONGEST):
            tokens = store.tokens(place, min(place + LONGEST, end))
            pieces.append((place, tuple(map(_shown, tokens))))
    return pieces


def _shown(token: str) -> str:
    return NAME if token == PLACEHOLDER or is_marker(token) else token


def _parse_chunk(parser: Parser, pieces: list[Piece]) -> pa.Table:
    # The questions of one highlight are all shown as the same sentence.
    distinct = list(dict.fromkeys(tokens for _, tokens in pieces))
    trees = dict(zip(distinct, parser.parse(distinct), strict=True))
    columns: dict[str, list] = {"token": [], "head": [], "relation": [], "lemma": [], "tag": []}
    for place, tokens in pieces:
        for i, word in enumerate(trees[tokens]):
            columns["token"].append(place + i)
            columns["head"].append(word.head - i if word.head >= 0 else 0)
            columns["relation"].append(word.relation)
            columns["lemma"].append(word.lemma.lower())
            columns["tag"].append(word.tag)
    return pa.table(columns)


def _numbered(column: pa.ChunkedArray, numbers: dict[str, int]) -> np.ndarray:
    """The number of each label in a column. New labels are added to `numbers`."""
    coded = column.combine_chunks().dictionary_encode()
    labels = coded.dictionary.to_pylist()
    label_numbers = np.array([numbers.setdefault(label, len(numbers)) for label in labels])
    return label_numbers[coded.indices.to_numpy()]
