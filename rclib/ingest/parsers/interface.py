"""What a parser is: dependency trees and named entities, for sentences that are already tokenised."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, NamedTuple

LONGEST_SENTENCE = 200  # tokens; longer ones are tagged in pieces, which limits a model's memory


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
    """Reads sentences that are already tokenised. Models load on first use, and are not pickled."""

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
        """One dependency tree for each sentence, with a word for each token. The caller cuts up very long ones."""
        return [
            _with_one_root(tree) for tree in self._parse([list(tokens) for tokens in sentences])
        ]

    def entities(self, sentences: Sequence[Sequence[str]]) -> list[list[Span]]:
        """The named entities of each sentence, in order."""
        found: list[list[Span]] = [[] for _ in sentences]
        starts = [
            (i, at)
            for i, tokens in enumerate(sentences)
            for at in range(0, len(tokens), LONGEST_SENTENCE)
        ]
        pieces = [list(sentences[i][at : at + LONGEST_SENTENCE]) for i, at in starts]
        for (i, at), spans in zip(starts, self._entities(pieces) if pieces else [], strict=True):
            found[i] += [Span(start + at, end + at, label) for start, end, label in spans]
        return found

    @abstractmethod
    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]: ...

    @abstractmethod
    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]: ...


def _with_one_root(words: list[Word]) -> list[Word]:
    first, *others = [i for i, word in enumerate(words) if word.head < 0] or [0]
    for i in others:
        words[i] = words[i]._replace(head=first, relation="dep")
    return words
