"""What a parser is: dependency trees and named entities, for sentences that are already tokenised."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeVar

LONGEST_SENTENCE = 200  # longer ones are read in pieces: a parser's memory grows with the square of the length

Result = TypeVar("Result")


class Word(NamedTuple):
    lemma: str
    tag: str  # universal part of speech
    head: int  # index in the sentence; -1 for the root
    relation: str  # the back end's own label, in lower case


class Span(NamedTuple):
    """The tokens `start:end` of a sentence."""

    start: int
    end: int
    label: str


class Parser(ABC):
    """Reads sentences that are already tokenised. Models load on first use, and are left behind by pickling."""

    name: str

    def __init__(self) -> None:
        self._pipelines: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_pipelines": {}}

    @property
    @abstractmethod
    def identity(self) -> str:
        """The back end and its model, for cache keys. The same wherever the model is kept."""

    @property
    def is_on_disk(self) -> bool:
        """Whether it can work, and give its identity, with no download."""
        return True

    @property
    def on_gpu(self) -> bool:
        return False

    def parse(self, sentences: Sequence[Sequence[str]]) -> list[list[Word]]:
        """One dependency tree for each sentence, with a word for each token."""
        trees: list[list[Word]] = [[] for _ in sentences]
        for i, offset, words in _in_pieces(self._parse, sentences):
            trees[i] += [word._replace(head=word.head + offset) if word.head >= 0 else word for word in words]
        return [_with_one_root(tree) for tree in trees]

    def entities(self, sentences: Sequence[Sequence[str]]) -> list[list[Span]]:
        """The named entities of each sentence, in order."""
        found: list[list[Span]] = [[] for _ in sentences]
        for i, offset, spans in _in_pieces(self._entities, sentences):
            found[i] += [Span(start + offset, end + offset, label) for start, end, label in spans]
        return found

    @abstractmethod
    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]: ...

    @abstractmethod
    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]: ...


def _in_pieces(
    read: Callable[[list[list[str]]], list[Result]], sentences: Sequence[Sequence[str]]
) -> list[tuple[int, int, Result]]:
    """(sentence, offset, result) for each piece of each sentence. An empty sentence has no pieces."""
    places = [(i, at) for i, tokens in enumerate(sentences) for at in range(0, len(tokens), LONGEST_SENTENCE)]
    results = read([list(sentences[i][at : at + LONGEST_SENTENCE]) for i, at in places]) if places else []
    return [(i, at, result) for (i, at), result in zip(places, results, strict=True)]


def _with_one_root(words: list[Word]) -> list[Word]:
    first, *others = [i for i, word in enumerate(words) if word.head < 0] or [0]
    for i in others:
        words[i] = words[i]._replace(head=first, relation="dep")
    return words
