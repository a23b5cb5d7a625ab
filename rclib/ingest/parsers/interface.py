"""What a parser is: dependency trees and named entities, for tokenised sentences."""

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
        """A dependency tree for each sentence, with a word for each token.

        The caller cuts up very long sentences.
        """
        trees = self._parse([list(tokens) for tokens in sentences])
        return [_with_one_root(tree) for tree in trees]

    def entities(self, sentences: Sequence[Sequence[str]]) -> list[list[Span]]:
        """The named entities of each sentence, in order."""
        pieces = []
        origins = []  # each piece's sentence, and its offset there
        for number, tokens in enumerate(sentences):
            for offset in range(0, len(tokens), LONGEST_SENTENCE):
                pieces.append(list(tokens[offset : offset + LONGEST_SENTENCE]))
                origins.append((number, offset))
        found: list[list[Span]] = [[] for _ in sentences]
        if not pieces:
            return found
        for (number, offset), spans in zip(origins, self._entities(pieces), strict=True):
            if offset:
                spans = [Span(start + offset, end + offset, label) for start, end, label in spans]
            found[number] += spans
        return found

    @abstractmethod
    def _parse(self, sentences: list[list[str]]) -> list[list[Word]]: ...

    @abstractmethod
    def _entities(self, sentences: list[list[str]]) -> list[list[Span]]: ...


def _with_one_root(words: list[Word]) -> list[Word]:
    roots = [i for i, word in enumerate(words) if word.head < 0]
    for i in roots[1:]:
        words[i] = words[i]._replace(head=roots[0], relation="dep")
    return words
