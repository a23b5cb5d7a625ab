"""One question at a time as plain arrays, the form that the compiled feature templates read."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from rclib.data.words import is_content
from rclib.util.compiled import cached_jit
from rclib.util.storage import source_hash

if TYPE_CHECKING:  # it loads pandas, which importing `features` should not
    from rclib.data.corpus import Corpus

SOURCE_HASH = source_hash(Path(__file__))
# Also for the functions elsewhere that call these. `_nrt` lets them make arrays, whoever calls.
compiled = cached_jit(SOURCE_HASH, lazy=True, _nrt=True)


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
    candidates: int  # how many there are
    mentions: np.ndarray  # the positions of entities in p
    sentences: np.ndarray  # where each sentence of p starts, and where the last one ends
    content: np.ndarray  # for each word of the lexicon, whether it carries meaning


class Examples(NamedTuple):
    """A corpus, in a form that compiled code can take."""

    text: Text
    questions: np.ndarray  # [question, (start, end, gap, passage, candidates)]
    sentence_starts: np.ndarray
    first_sentences: np.ndarray
    content: np.ndarray
    offsets: np.ndarray


def examples_of(corpus: "Corpus", parses: Any = None) -> Examples:
    """`parses` has the arrays `heads`, `relations` and `verbs` of `Text`, for the whole store."""
    store = corpus.store
    if parses:
        text = Text(store.words, store.entities, parses.heads, parses.relations, parses.verbs)
    else:
        empty = np.zeros(0, np.int16)
        text = Text(store.words, store.entities, empty, empty, empty.astype(np.bool_))
    columns = [
        store.question_starts[corpus.rows],
        store.question_starts[corpus.rows + 1],
        store.gaps[corpus.rows],
        corpus.passages,
        corpus.candidate_counts,
    ]
    return Examples(
        text=text,
        questions=np.stack(columns, axis=1),
        sentence_starts=store.sentence_starts,
        first_sentences=store.first_sentences,
        content=store.flags(is_content),
        offsets=corpus.offsets,
    )


@compiled
def example(examples: Examples, i: int) -> Example:
    start, end, gap, passage, candidates = examples.questions[i]
    first_sentence = examples.first_sentences[passage]
    end_sentence = examples.first_sentences[passage + 1]
    bounds = examples.sentence_starts[first_sentence : end_sentence + 1]
    p = _slice(examples.text, bounds[0], bounds[-1])
    q = _slice(examples.text, start, end)
    mentions = np.flatnonzero(p.entities >= 0)
    return Example(p, q, gap, candidates, mentions, bounds - bounds[0], examples.content)


@compiled
def _slice(text: Text, start: int, end: int) -> Text:
    return Text(
        text.words[start:end],
        text.entities[start:end],
        text.heads[start:end],
        text.relations[start:end],
        text.verbs[start:end],
    )


@compiled
def sentence_at(starts: np.ndarray, position: int) -> Any:
    """Which sentence a position is in, given where the sentences start."""
    return np.searchsorted(starts, position, side="right") - 1


@compiled
def distance(places: np.ndarray, position: int) -> int:
    """From a position to the nearest of some places, of which there is at least one."""
    nearest = abs(places[0] - position)
    for place in places:
        nearest = min(nearest, abs(place - position))
    return nearest


@compiled
def places_of(word: int, words: np.ndarray) -> np.ndarray:
    """Where a word occurs. Counting first is quick, and spares the search for an absent word."""
    count = 0
    for i in range(len(words)):
        count += words[i] == word
    places = np.empty(count, np.int64)
    found = 0
    i = 0
    while found < count:
        if words[i] == word:
            places[found] = i
            found += 1
        i += 1
    return places
