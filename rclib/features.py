"""The paper's eight feature templates, f_{p,q}(e). Each takes one example and fills a row for every candidate e.

They are compiled loops. `tests/plain_features.py` says the same in plain Python, and is tested to agree.
"""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import pandas as pd

from rclib.data.corpus import Corpus
from rclib.data.examples import (
    Example,
    Examples,
    compiled,
    distance,
    example,
    examples_of,
    places_of,
)
from rclib.util import machine

# Each template's columns, with the way that each should move a candidate: up (1) or down (-1).
COLUMNS = {
    "in_passage": {"in_passage": 1},
    "in_question": {"in_question": -1},
    "frequency": {"frequency": 1},
    "position": {"first_position": -1},
    "ngram_match": {
        f"left{left}_right{right}": 1 for left in range(3) for right in range(3) if left or right
    },
    "word_distance": {
        "distance": -1,
        "near_distance": -1,
        "aligned_distance": -1,
        "any_mention_distance": -1,
    },
    "cooccurrence": {"with_entities": 1, "with_verbs": 1},
    "dependency_match": {"same_head": 1, "same_dependent": 1},
}
TEMPLATES = tuple(COLUMNS)
DIRECTIONS = {column: sign for columns in COLUMNS.values() for column, sign in columns.items()}
PARSE_COLUMNS = ("with_verbs", "same_head", "same_dependent")
NEAR, ALIGNED = 20, 8  # beyond this many tokens, a word is simply far


@compiled
def in_passage(x: Example, f: np.ndarray) -> None:
    """1. Whether e occurs in the passage. Every candidate does, which is why the paper's ablation finds nothing."""
    for i in x.mentions:
        f[x.p.entities[i], 0] = 1


@compiled
def in_question(x: Example, f: np.ndarray) -> None:
    """2. Whether e occurs in the question."""
    for e in x.q.entities:
        if 0 <= e < x.candidates:
            f[e, 0] = 1


@compiled
def frequency(x: Example, f: np.ndarray) -> None:
    """3. How often e occurs in the passage."""
    for i in x.mentions:
        f[x.p.entities[i], 0] += 1


@compiled
def position(x: Example, f: np.ndarray) -> None:
    """4. Where e first occurs in the passage."""
    for i in x.mentions[::-1]:
        f[x.p.entities[i], 0] = i


@compiled
def ngram_match(x: Example, f: np.ndarray) -> None:
    """5. Whether a mention of e has the placeholder's neighbours: every mix of 0, 1 or 2 words left and right."""
    p, q, gap = x.p.words, x.q.words, x.gap
    for i in x.mentions:
        left = right = 0
        while left < min(2, i, gap) and p[i - left - 1] == q[gap - left - 1]:
            left += 1
        while (
            right < min(2, len(p) - i - 1, len(q) - gap - 1)
            and p[i + right + 1] == q[gap + right + 1]
        ):
            right += 1
        for a in range(left + 1):
            for b in range(right + 1):
                if a or b:
                    f[x.p.entities[i], 3 * a + b - 1] = 1


@compiled
def word_distance(x: Example, f: np.ndarray) -> None:
    """6. The mean distance from e to the question's non-stop words, over those that the passage has.

    The paper's wording allows several readings, and each is a column. At e's best mention: the distance from the
    mention; that, capped; and the distance from where the word would be if the question lay over the passage,
    capped. Last, each word's capped distance from whichever mention is nearest to it.
    """
    totals, words = np.zeros((len(x.mentions), 3)), 0
    anywhere, nearest = np.zeros(x.candidates), np.empty(x.candidates)
    for j, word in enumerate(x.q.words):
        places = places_of(word, x.p.words if x.content[word] else x.p.words[:0])
        if len(places):
            words += 1
            nearest[:] = NEAR
            for m, i in enumerate(x.mentions):
                away, e = distance(places, i), x.p.entities[i]
                totals[m, 0] += away
                totals[m, 1] += min(away, NEAR)
                totals[m, 2] += min(distance(places, i + j - x.gap), ALIGNED)
                nearest[e] = min(nearest[e], away)
            anywhere += nearest
    f[:] = np.inf
    for m, i in enumerate(x.mentions):
        e = x.p.entities[i]
        for reading in range(3):
            f[e, reading] = min(f[e, reading], totals[m, reading] / max(words, 1))
        f[e, 3] = anywhere[e] / max(words, 1)


@compiled
def cooccurrence(x: Example, f: np.ndarray) -> None:
    """7. Whether e shares a sentence with another entity of the question, and whether with one of its verbs."""
    for j, word in enumerate(x.q.words):
        is_entity = x.q.entities[j] >= 0
        if is_entity or (len(x.q.verbs) and x.q.verbs[j] and j != x.gap):
            for place in places_of(word, x.p.words):
                s = np.searchsorted(x.sentences, place, side="right")
                for i in range(x.sentences[s - 1], x.sentences[s]):
                    if x.p.entities[i] >= 0 and x.p.words[i] != word:
                        f[x.p.entities[i], 0 if is_entity else 1] = 1


@compiled
def dependency_match(x: Example, f: np.ndarray) -> None:
    """8. Whether w -r-> @placeholder and w -r-> e are both found; and likewise @placeholder -r-> w and e -r-> w."""
    p, q, gap = x.p, x.q, x.gap
    if q.heads[gap]:
        w, r = q.words[gap + q.heads[gap]], q.relations[gap]
        for i in x.mentions:
            if p.heads[i] and p.words[i + p.heads[i]] == w and p.relations[i] == r:
                f[p.entities[i], 0] = 1
    for j in range(len(q.words)):
        if _depends_on_gap(x, j):
            for i in places_of(q.words[j], p.words):
                if (
                    p.heads[i]
                    and p.entities[i + p.heads[i]] >= 0
                    and p.relations[i] == q.relations[j]
                ):
                    f[p.entities[i + p.heads[i]], 1] = 1


@compiled
def _depends_on_gap(x: Example, j: int) -> bool:
    return j != x.gap and j + x.q.heads[j] == x.gap


@compiled
def _fill(examples: Examples, first: int, last: int, features: np.ndarray) -> None:
    for i in range(first, last):
        x, f = example(examples, i), features[examples.offsets[i] : examples.offsets[i + 1]]
        in_passage(x, f[:, 0:1])
        in_question(x, f[:, 1:2])
        frequency(x, f[:, 2:3])
        position(x, f[:, 3:4])
        ngram_match(x, f[:, 4:12])
        word_distance(x, f[:, 12:16])
        cooccurrence(x, f[:, 16:18])
        if len(x.q.heads):
            dependency_match(x, f[:, 18:20])


@compiled
def sentences_that_can_match(examples: Examples) -> np.ndarray:
    """Those with an entity and with a word that is tied to the placeholder. No other parse can change a feature."""
    wanted = np.zeros(len(examples.sentence_starts), np.bool_)
    for i in range(len(examples.questions)):
        x, first = example(examples, i), examples.first_sentences[examples.questions[i, 3]]
        for j, word in enumerate(x.q.words):
            if _depends_on_gap(x, j) or (j != x.gap and j == x.gap + x.q.heads[x.gap]):
                for place in places_of(word, x.p.words):
                    s = np.searchsorted(x.sentences, place, side="right") - 1
                    wanted[first + s] |= (
                        x.p.entities[x.sentences[s] : x.sentences[s + 1]].max() >= 0
                    )
    return np.flatnonzero(wanted)


def feature_names(templates: tuple[str, ...], parsed: bool) -> list[str]:
    return [
        name
        for template in templates
        for name in COLUMNS[template]
        if parsed or name not in PARSE_COLUMNS
    ]


def feature_table(
    corpus: Corpus, parses: Any, templates: tuple[str, ...] = TEMPLATES
) -> pd.DataFrame:
    """A row for each candidate of each question. Without parses, the columns that need them are left out."""
    examples = examples_of(corpus, parses)
    features = np.zeros((corpus.offsets[-1], len(DIRECTIONS)), np.float32)
    with ThreadPoolExecutor(machine.cores()) as pool:
        list(
            pool.map(
                lambda i: _fill(examples, i, min(i + 256, len(corpus)), features),
                range(0, len(corpus), 256),
            )
        )
    table = pd.DataFrame(features, columns=list(DIRECTIONS), copy=False)
    return table[feature_names(templates, parses is not None)]
