"""Excerpts of training passages, for a curriculum: the sentences that bear on a batch's questions.

A reader learns nearly as much from these as from the whole passage, in a fraction of the time. They are chosen with the
help of the answer, so they are never used for scoring.
"""

from pathlib import Path

import numpy as np

from rclib.compiled import cached_jit
from rclib.data.batches import Cut
from rclib.data.corpus import Corpus
from rclib.data.examples import SOURCE_HASH, Example, Examples, example, examples_of, places_of
from rclib.storage import source_hash

compiled = cached_jit(SOURCE_HASH + source_hash(Path(__file__)))


class Excerpts:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus, self.examples = corpus, examples_of(corpus)

    def shorten(self, cut: Cut, tokens: int, rng: np.random.Generator) -> Cut:
        """The same questions, on whole sentences that come to about `tokens` for each question on a passage."""
        kept, firsts = np.full((cut.shape.P, cut.shape.T), -1), np.searchsorted(cut.passage, np.arange(cut.shape.P + 1))
        T = _choose(self.examples, cut.positions, self.corpus.answers[cut.positions], firsts, tokens, rng, kept)
        kept = kept[:, :T].copy()
        mentions = np.count_nonzero((kept >= 0) & (self.corpus.store.entities[kept] >= 0), axis=1)
        return cut._replace(kept=kept, shape=cut.shape._replace(T=T, M=int(mentions.max())))


@compiled
def _choose(
    examples: Examples,
    questions: np.ndarray,
    answers: np.ndarray,
    firsts: np.ndarray,  # each passage's first question, and then the end
    tokens: int,
    rng: np.random.Generator,
    kept: np.ndarray,
) -> int:
    """Fill `kept` with the best sentence that has each answer, and then its strongest rivals. Returns the width."""
    longest = 0
    for row in range(len(kept)):
        x = example(examples, questions[firsts[row]])
        scores, lengths = np.zeros(len(x.sentences) - 1), x.sentences[1:] - x.sentences[:-1]
        noise = rng.random(len(scores))  # so that each epoch sees other excerpts
        for i in range(firsts[row], firsts[row + 1]):
            overlap = _overlap(example(examples, questions[i])) + noise
            with_answer = _sentences_of(x, places_of(answers[i], x.p.entities))
            overlap[with_answer[overlap[with_answer].argmax()]] = np.inf
            scores = np.maximum(scores, overlap)
        for sentence in _sentences_of(x, x.mentions):
            scores[sentence] += 1

        is_kept, room = scores == np.inf, min(tokens * (firsts[row + 1] - firsts[row]), x.sentences[-1])
        while (lengths * is_kept).sum() < room:
            is_kept[np.where(is_kept, -1.0, scores).argmax()] = True
        passage = examples.questions[questions[firsts[row]], 3]
        start, length = examples.sentence_starts[examples.first_sentences[passage]], 0
        for sentence in np.flatnonzero(is_kept):
            for place in range(x.sentences[sentence], x.sentences[sentence + 1]):
                kept[row, length] = start + place
                length += 1
        longest = max(longest, length)
    return longest


@compiled
def _overlap(x: Example) -> np.ndarray:
    """For each sentence, how many of the question's content words it has. A word in many sentences counts for less."""
    scores = np.zeros(len(x.sentences) - 1)
    for word in x.q.words:
        if x.content[word]:
            places = places_of(word, x.p.words)
            for sentence in _sentences_of(x, places):
                scores[sentence] += 1 / np.sqrt(len(places))
    return scores


@compiled
def _sentences_of(x: Example, places: np.ndarray) -> np.ndarray:
    """The sentences that have any of these places."""
    has = np.zeros(len(x.sentences), np.bool_)
    has[np.searchsorted(x.sentences, places, side="right") - 1] = True
    return np.flatnonzero(has)
