"""One question at a time as plain arrays, the form that the compiled feature templates read."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.words import is_content
from rclib.util.compiled import cached_jit
from rclib.util.storage import source_hash

SOURCE_HASH = source_hash(Path(__file__))
compiled = cached_jit(SOURCE_HASH)  # also for the functions elsewhere that call these


class Text(NamedTuple):
    """A run of tokens. The last three arrays are empty where nothing was parsed."""

    words: np.ndarray
    entities: np.ndarray  # candidate number, or -1
    heads: np.ndarray  # how far to the right the head is; 0 for none
    relations: np.ndarray
    verbs: np.ndarray


class Example(NamedTuple):
    p: Text  # the passage
    q: Text  # the question
    gap: int  # the placeholder's position in q
    candidates: int
    mentions: np.ndarray  # the positions of entities in p
    sentences: np.ndarray  # where each sentence of p starts, and where the last one ends
    content: (
        np.ndarray
    )  # for each word of the lexicon: neither a stop word, punctuation nor the placeholder


class Examples(NamedTuple):
    """A corpus, in a form that compiled code can take."""

    text: Text
    questions: np.ndarray  # [question, (start, end, gap, passage, candidates)]
    sentence_starts: np.ndarray
    first_sentences: np.ndarray
    content: np.ndarray
    offsets: np.ndarray


def examples_of(corpus: Corpus, parses: Any = None) -> Examples:
    """`parses` has the arrays `heads`, `relations` and `verbs` of `Text`, for all the store's words."""
    store, rows, nothing = corpus.store, corpus.rows, np.zeros(0, np.int16)
    tree = (
        (parses.heads, parses.relations, parses.verbs)
        if parses
        else (nothing, nothing, nothing.astype(np.bool_))
    )
    starts = store.question_starts
    columns = [
        starts[rows],
        starts[rows + 1],
        store.gaps[rows],
        corpus.passages,
        corpus.candidate_counts,
    ]
    return Examples(
        Text(store.words, store.entities, *tree),
        np.stack(columns, axis=1),
        store.sentence_starts,
        store.first_sentences,
        store.flags(is_content),
        corpus.offsets,
    )


@compiled
def example(examples: Examples, i: int) -> Example:
    start, end, gap, passage, candidates = examples.questions[i]
    sentences = examples.sentence_starts[
        examples.first_sentences[passage] : examples.first_sentences[passage + 1] + 1
    ]
    p, q = _slice(examples.text, sentences[0], sentences[-1]), _slice(examples.text, start, end)
    return Example(
        p,
        q,
        gap,
        candidates,
        np.flatnonzero(p.entities >= 0),
        sentences - sentences[0],
        examples.content,
    )


@compiled
def _slice(text: Text, a: int, b: int) -> Text:
    return Text(
        text.words[a:b], text.entities[a:b], text.heads[a:b], text.relations[a:b], text.verbs[a:b]
    )


@compiled
def distance(places: np.ndarray, position: int) -> int:
    """From a position to the nearest of some places, of which there is at least one."""
    nearest = abs(places[0] - position)
    for place in places:
        nearest = min(nearest, abs(place - position))
    return nearest


@compiled
def places_of(word: int, words: np.ndarray) -> np.ndarray:
    """Where a word occurs. Counting first is vectorised, and spares the search for the many words that do not."""
    count = 0
    for i in range(len(words)):
        count += words[i] == word
    places, found, i = np.empty(count, np.int64), 0, 0
    while found < count:
        if words[i] == word:
            places[found] = i
            found += 1
        i += 1
    return places
