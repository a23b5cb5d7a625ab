"""The paper's eight feature templates, f_{p,q}(e).

A template takes one example x, and fills f, which has a row of zeros for each candidate e. To add
one, write it as those below are written, and give it a line in `TABLE`.

They are compiled loops. `tests/plain_features.py` says the same in plain Python, and is tested to
agree.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

import numpy as np

from rclib.data.examples import (
    Example,
    Examples,
    compiled,
    distance,
    example,
    examples_of,
    places_of,
    sentence_at,
)
from rclib.util import machine
from rclib.util.compiled import LazyJit

if TYPE_CHECKING:  # every command imports this file, and these are slow to load
    import pandas as pd

    from rclib.data.corpus import Corpus

NEAR, ALIGNED = 20, 8  # beyond this many tokens, a word is simply far
QUESTIONS_PER_TASK = 256


@compiled
def in_passage(x: Example, f: np.ndarray) -> None:
    """1. Whether e occurs in the passage.

    Every candidate does, which is why the paper's ablation finds nothing.
    """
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
    for i in x.mentions[::-1]:  # backwards, so that the first mention is written last
        f[x.p.entities[i], 0] = i


@compiled
def ngram_match(x: Example, f: np.ndarray) -> None:
    """5. Whether a mention of e has the placeholder's neighbours.

    There is a column for every mix of 0, 1 or 2 words on the left and on the right.
    """
    p, q, gap = x.p.words, x.q.words, x.gap
    for i in x.mentions:
        room_left = min(2, i, gap)
        same_left = 0
        while same_left < room_left and p[i - same_left - 1] == q[gap - same_left - 1]:
            same_left += 1

        room_right = min(2, len(p) - i - 1, len(q) - gap - 1)
        same_right = 0
        while same_right < room_right and p[i + same_right + 1] == q[gap + same_right + 1]:
            same_right += 1

        for left in range(same_left + 1):
            for right in range(same_right + 1):
                if left or right:
                    f[x.p.entities[i], 3 * left + right - 1] = 1


@compiled
def word_distance(x: Example, f: np.ndarray) -> None:
    """6. The mean distance from e to the question's non-stop words, of those in the passage.

    The paper's wording allows several readings, and each is a column:
      0  the distance from e's best mention
      1  that, capped
      2  the capped distance from where the word would be, if the question lay over that mention
      3  each word's capped distance from whichever mention of e is nearest to it
    """
    by_mention = np.zeros((len(x.mentions), 3))  # the sums for readings 0 to 2
    by_entity = np.zeros(x.candidates)  # the sums for reading 3
    nearest = np.empty(x.candidates)
    words_found = 0
    for j, word in enumerate(x.q.words):
        if not x.content[word]:
            continue
        places = places_of(word, x.p.words)
        if len(places) == 0:
            continue
        words_found += 1
        nearest[:] = NEAR
        for m, i in enumerate(x.mentions):
            e = x.p.entities[i]
            away = distance(places, i)
            by_mention[m, 0] += away
            by_mention[m, 1] += min(away, NEAR)
            by_mention[m, 2] += min(distance(places, i + j - x.gap), ALIGNED)
            nearest[e] = min(nearest[e], away)
        by_entity += nearest

    count = max(words_found, 1)
    f[:] = np.inf
    for m, i in enumerate(x.mentions):
        e = x.p.entities[i]
        for reading in range(3):
            f[e, reading] = min(f[e, reading], by_mention[m, reading] / count)
        f[e, 3] = by_entity[e] / count


@compiled
def cooccurrence(x: Example, f: np.ndarray) -> None:
    """7. Whether e shares a sentence with another entity of the question, and with a verb of it."""
    is_parsed = len(x.q.verbs) > 0
    for j, word in enumerate(x.q.words):
        if x.q.entities[j] >= 0:
            column = 0
        elif is_parsed and x.q.verbs[j] and j != x.gap:
            column = 1
        else:
            continue
        for place in places_of(word, x.p.words):
            sentence = sentence_at(x.sentences, place)
            for i in range(x.sentences[sentence], x.sentences[sentence + 1]):
                if x.p.entities[i] >= 0 and x.p.words[i] != word:
                    f[x.p.entities[i], column] = 1


@compiled
def dependency_match(x: Example, f: np.ndarray) -> None:
    """8. Whether e has an arc in the passage that the placeholder has in the question."""
    p, q, gap = x.p, x.q, x.gap

    # w -r-> @placeholder, and w -r-> e
    if q.heads[gap]:
        w = q.words[gap + q.heads[gap]]
        r = q.relations[gap]
        for i in x.mentions:
            if p.heads[i] and p.words[i + p.heads[i]] == w and p.relations[i] == r:
                f[p.entities[i], 0] = 1

    # @placeholder -r-> w, and e -r-> w
    for j, w in enumerate(q.words):
        if _depends_on_gap(x, j):
            r = q.relations[j]
            for i in places_of(w, p.words):
                e = p.entities[i + p.heads[i]]
                if p.heads[i] and e >= 0 and p.relations[i] == r:
                    f[e, 1] = 1


@compiled
def _depends_on_gap(x: Example, j: int) -> bool:
    return j != x.gap and j + x.q.heads[j] == x.gap


# Each template, with its columns and the way that each may move a candidate's score.
UP, DOWN, EITHER = 1, -1, 0
TABLE = {
    in_passage: {"in_passage": UP},
    in_question: {"in_question": DOWN},
    frequency: {"frequency": UP},
    position: {"first_position": DOWN},
    ngram_match: {
        "left0_right1": UP,
        "left0_right2": UP,
        "left1_right0": UP,
        "left1_right1": UP,
        "left1_right2": UP,
        "left2_right0": UP,
        "left2_right1": UP,
        "left2_right2": UP,
    },
    word_distance: {
        "distance": DOWN,
        "near_distance": DOWN,
        "aligned_distance": DOWN,
        "any_mention_distance": DOWN,
    },
    cooccurrence: {"with_entities": UP, "with_verbs": UP},
    dependency_match: {"same_head": UP, "same_dependent": UP},
}
# The columns that are read off a parse. Of a passage, only `sentences_that_can_match` are parsed.
PARSE_COLUMNS = ("with_verbs", "same_head", "same_dependent")

COLUMNS = {template.__name__: columns for template, columns in TABLE.items()}
TEMPLATES = tuple(COLUMNS)
DIRECTIONS = {column: sign for columns in TABLE.values() for column, sign in columns.items()}


def needs_parses(templates: Iterable[str]) -> bool:
    """Whether any of these templates reads a parse. Names of a user's features are passed over."""
    return any(column in PARSE_COLUMNS for name in templates for column in COLUMNS.get(name, ()))


def feature_names(templates: Iterable[str], parsed: bool) -> list[str]:
    """The templates' columns. Without parses, those that need them are left out."""
    names = [column for name in templates for column in COLUMNS[name]]
    if parsed:
        return names
    return [name for name in names if name not in PARSE_COLUMNS]


def feature_table(
    corpus: "Corpus", parses: Any, templates: tuple[str, ...] = TEMPLATES
) -> "pd.DataFrame":
    """A row for each candidate of each question, with the columns of `feature_names`."""
    import pandas as pd

    parsed = parses is not None
    examples = examples_of(corpus, parses)
    every_column = feature_names(TEMPLATES, parsed=True)
    features = np.zeros((corpus.offsets[-1], len(every_column)), np.float32)
    usable = [name for name in templates if feature_names([name], parsed)]
    is_wanted = np.array([name in usable for name in TEMPLATES])

    def fill_from(first: int) -> None:
        last = min(first + QUESTIONS_PER_TASK, len(corpus))
        _fill(examples, first, last, is_wanted, features)

    with ThreadPoolExecutor(machine.cores()) as pool:
        list(pool.map(fill_from, range(0, len(corpus), QUESTIONS_PER_TASK)))
    table = pd.DataFrame(features, columns=every_column, copy=False)
    return table[feature_names(templates, parsed)]


def _templates_from(number: int, first_column: int) -> Any:
    """One compiled function that applies the templates of `TABLE` from this one on.

    numba cannot loop over functions, so each template's turn ends by calling the next one's.
    """
    if number == len(TABLE):
        return LazyJit(lambda x, is_wanted, f: None)
    template = list(TABLE)[number]
    end_column = first_column + len(TABLE[template])
    apply_the_rest = _templates_from(number + 1, end_column)

    def apply(x: Example, is_wanted: np.ndarray, f: np.ndarray) -> None:
        if is_wanted[number]:
            template(x, f[:, first_column:end_column])
        apply_the_rest(x, is_wanted, f)

    # It makes no arrays, so numba is spared counting the references to all those of x.
    return LazyJit(apply, _nrt=False, no_cpython_wrapper=True, no_cfunc_wrapper=True)


_apply_templates = _templates_from(0, 0)


@compiled
def _fill(
    examples: Examples, first: int, last: int, is_wanted: np.ndarray, features: np.ndarray
) -> None:
    for i in range(first, last):
        rows = features[examples.offsets[i] : examples.offsets[i + 1]]
        _apply_templates(example(examples, i), is_wanted, rows)


@compiled
def sentences_that_can_match(examples: Examples) -> np.ndarray:
    """Those with an entity, and with the placeholder's head or one of its dependents.

    The parse of no other sentence can change a feature.
    """
    can_match = np.zeros(len(examples.sentence_starts), np.bool_)
    for i in range(len(examples.questions)):
        x = example(examples, i)
        _, _, _, passage, _ = examples.questions[i]
        first_sentence = examples.first_sentences[passage]
        for j, word in enumerate(x.q.words):
            is_head_of_gap = j != x.gap and j == x.gap + x.q.heads[x.gap]
            if not (is_head_of_gap or _depends_on_gap(x, j)):
                continue
            for place in places_of(word, x.p.words):
                sentence = sentence_at(x.sentences, place)
                entities = x.p.entities[x.sentences[sentence] : x.sentences[sentence + 1]]
                if entities.max() >= 0:
                    can_match[first_sentence + sentence] = True
    return np.flatnonzero(can_match)
