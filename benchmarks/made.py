"""Random text in the shape of the CNN corpus, and a fair way to time things on it."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from rclib.data.questions import PLACEHOLDER, Question

TOKENS, ENTITIES, MENTIONS, QUESTIONS, QUESTION_TOKENS, SENTENCE, WORDS = (
    760,
    26,
    64,
    4,
    13,
    24,
    120_000,
)
CNN_QUESTIONS = 380_298


def ragged_sizes(rng: np.random.Generator) -> tuple[int, np.ndarray]:
    """The tokens in a passage, and in each of its questions, with CNN's means and about its spread."""
    questions = 1 + rng.negative_binomial(6, 6 / (6 + QUESTIONS - 1))
    length = int(np.clip(rng.gamma(4.5, TOKENS / 4.5), 100, 2000))
    return length, rng.gamma(14, 12.5 / 14, questions).round().clip(3, 60).astype(int)


def cnn_like(passages: int, ragged: bool = False) -> Iterator[Question]:
    """Words follow Zipf's law. Unless `ragged`, all lengths are equal, so a padded baseline wastes nothing."""
    rng = np.random.default_rng(0)
    lexicon = np.array(
        ["the", ",", "to", "of", "and", "a", "in", *(f"w{n:x}" for n in range(WORDS))], dtype=object
    )
    for p in range(passages):
        length, asked_lengths = (
            ragged_sizes(rng) if ragged else (TOKENS, [QUESTION_TOKENS] * QUESTIONS)
        )
        tokens = lexicon[(WORDS ** rng.random(length)).astype(int) - 1]
        tokens[SENTENCE::SENTENCE] = "."
        markers = np.array(
            [f"@entity{n}" for n in rng.choice(150, ENTITIES, replace=False)], dtype=object
        )
        places = (
            rng.choice(length - QUESTION_TOKENS, MENTIONS, replace=False) + QUESTION_TOKENS // 2
        )
        tokens[places] = np.concatenate(
            [markers, markers[rng.geometric(0.25, MENTIONS - ENTITIES) % ENTITIES]]
        )
        passage, names = " ".join(tokens), {marker: f"Name Of{marker[7:]}" for marker in markers}
        for q, size in enumerate(asked_lengths):
            place = rng.choice(places)
            asked = tokens.take(np.arange(size) + place - size // 2, mode="wrap")
            reworded = rng.random(size) < 0.7
            asked[reworded] = rng.choice(tokens, reworded.sum())
            asked[size // 2] = PLACEHOLDER
            yield Question(f"{p}-{q}", passage, " ".join(asked), tokens[place], names=names)


def race(tasks: Mapping[str, Callable[[], int]], rounds: int) -> dict[str, float]:
    """Each task's median rate, in what it counts a second. They warm up once, then take turns."""
    rates: dict[str, list[float]] = {name: [] for name in tasks}
    for _ in range(rounds + 1):
        for name, task in tasks.items():
            started = time.perf_counter()
            count = task()
            rates[name].append(count / (time.perf_counter() - started))
    return {name: statistics.median(found[1:]) for name, found in rates.items()}
