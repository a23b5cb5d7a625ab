"""Random text in the shape of the CNN corpus, and a fair way to time things on it."""

import statistics
import time
from collections.abc import Callable, Iterator, Mapping

import numpy as np

from rclib.data.questions import PLACEHOLDER, Question

# For each passage
TOKENS = 760
ENTITIES = 26
MENTIONS = 64
QUESTIONS = 4

QUESTION_TOKENS = 13
SENTENCE = 24  # tokens
WORDS = 120_000
CNN_QUESTIONS = 380_298


def ragged_sizes(rng: np.random.Generator) -> tuple[int, np.ndarray]:
    """The tokens in a passage and in each of its questions, with about CNN's means and spread."""
    questions = 1 + rng.negative_binomial(6, 6 / (6 + QUESTIONS - 1))
    length = int(np.clip(rng.gamma(4.5, TOKENS / 4.5), 100, 2000))
    question_lengths = rng.gamma(14, 12.5 / 14, questions).round().clip(3, 60).astype(int)
    return length, question_lengths


def cnn_like(passages: int, ragged: bool = False) -> Iterator[Question]:
    """Words follow Zipf's law. Unless `ragged`, lengths are equal, so padding wastes nothing."""
    rng = np.random.default_rng(0)
    words = ["the", ",", "to", "of", "and", "a", "in"] + [f"w{n:x}" for n in range(WORDS)]
    lexicon = np.array(words, dtype=object)
    for p in range(passages):
        length = TOKENS
        asked_lengths = np.full(QUESTIONS, QUESTION_TOKENS)
        if ragged:
            length, asked_lengths = ragged_sizes(rng)
        ranks = (WORDS ** rng.random(length)).astype(int)
        tokens = lexicon[ranks - 1]
        tokens[SENTENCE::SENTENCE] = "."

        numbers = rng.choice(150, ENTITIES, replace=False)
        markers = np.array([f"@entity{n}" for n in numbers], dtype=object)
        places = rng.choice(length - QUESTION_TOKENS, MENTIONS, replace=False)
        places += QUESTION_TOKENS // 2
        repeated = rng.geometric(0.25, MENTIONS - ENTITIES) % ENTITIES
        tokens[places] = np.concatenate([markers, markers[repeated]])
        passage = " ".join(tokens)
        names = {f"@entity{n}": f"Name Of{n}" for n in numbers}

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
