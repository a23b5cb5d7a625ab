"""Dependency parses of a store's sentences: made when first asked for, kept on disk, resumed after a kill."""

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
NAME = "Morgan"  # taggers stumble on `@entity12`, so every marker and the placeholder are shown as this
LONGEST = 120  # a longer run of tokens is a list or a table, not a sentence, so each piece of it gets a tree
CHUNK_TOKENS = 20_000
COLUMNS = ("token", "head", "relation", "lemma", "tag")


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
            with (
                suppress(Damaged),
                opened(chunk),
            ):  # the sentences of a damaged chunk are parsed again
                table = pq.read_table(chunk)
                at = table["token"].to_numpy()
                self.heads[at] = table["head"].to_numpy()
                self.relations[at] = _numbered(table["relation"], self.relation_numbers)
                self.lemmas[at] = _numbered(table["lemma"], self.lemma_numbers)
                self.verbs[at] = table["tag"].to_numpy() == "VERB"
                self.parsed[at] = True
                self._loaded.add(chunk)

    def reader(self) -> Callable[[int, int], list[Word]]:
        """A function from a sentence's first and last place in the store to its tree. Only verbs keep their tag."""
        lemmas, relations = list(self.lemma_numbers), list(self.relation_numbers)

        def tree(start: int, end: int) -> list[Word]:
            columns = (
                array[start:end].tolist()
                for array in (self.lemmas, self.verbs, self.heads, self.relations)
            )
            return [
                Word(
                    lemmas[lemma],
                    "VERB" if verb else "",
                    i + head if head else -1,
                    relations[relation],
                )
                for i, (lemma, verb, head, relation) in enumerate(zip(*columns, strict=True))
            ]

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
    folder = (
        machine.cache_dir() / "parses" / f"{store.fingerprint}-{digest(RECIPE, parser.identity)}"
    )
    parses = _open(folder, len(store.words))
    with locked(folder):
        parses.refresh()
        missing = ~parses.parsed[starts]
        spans = np.unique(np.stack([starts[missing], ends[missing]], axis=1), axis=0)
        sizes = np.cumsum(spans[:, 1] - spans[:, 0])
        chunks = [
            c for c in np.split(spans, np.flatnonzero(np.diff(sizes // CHUNK_TOKENS)) + 1) if len(c)
        ]
        tables = parallel_map(_parse_chunk, parser, (_pieces(store, chunk) for chunk in chunks))
        for table in machine.progress(tables, total=len(chunks), desc=task, unit=" chunks"):
            with stored(folder / f"{table['token'][0].as_py():012}.parquet") as scratch:
                pq.write_table(table, scratch)
        parses.refresh()
    return parses


_open = lru_cache(maxsize=2)(Parses)


def _pieces(store: Store, spans: np.ndarray) -> list[tuple[int, list[str]]]:
    return [
        (
            at,
            [
                NAME if t == PLACEHOLDER or is_marker(t) else t
                for t in store.tokens(at, min(at + LONGEST, end))
            ],
        )
        for start, end in spans.tolist()
        for at in range(start, end, LONGEST)
    ]


def _parse_chunk(parser: Parser, pieces: list[tuple[int, list[str]]]) -> pa.Table:
    trees = parser.parse([tokens for _, tokens in pieces])
    rows = [
        (
            start + i,
            word.head - i if word.head >= 0 else 0,
            word.relation,
            word.lemma.lower(),
            word.tag,
        )
        for (start, _), tree in zip(pieces, trees, strict=True)
        for i, word in enumerate(tree)
    ]
    return pa.table(dict(zip(COLUMNS, zip(*rows, strict=True), strict=True)))


def _numbered(column: pa.ChunkedArray, numbers: dict[str, int]) -> np.ndarray:
    coded = column.combine_chunks().dictionary_encode()
    known = np.array(
        [numbers.setdefault(label, len(numbers)) for label in coded.dictionary.to_pylist()]
    )
    return known[coded.indices.to_numpy()]
