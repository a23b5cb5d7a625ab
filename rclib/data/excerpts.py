"""Excerpts of training passages, for a curriculum: the sentences that bear on a batch's questions.

A reader learns nearly as much from these as from the whole passage, in a fraction of the time.
They are chosen with the help of the answer, so they are never used for scoring.
"""

from pathlib import Path

import numpy as np

from rclib.data.batches import BatchPlan
from rclib.data.corpus import Corpus
from rclib.data.examples import SOURCE_HASH, Example, Examples, example, examples_of, places_of
from rclib.gru.cpu.threads import in_slices
from rclib.util.compiled import cached_jit
from rclib.util.storage import source_hash

compiled = cached_jit(SOURCE_HASH + source_hash(Path(__file__)))

READING_COST = 50  # of choosing, in multiplications for each token of a question's passage


class Excerpts:
    def __init__(self, corpus: Corpus) -> None:
        self.corpus = corpus
        self.examples = examples_of(corpus)
        self.sentence_counts = np.diff(corpus.store.first_sentences)

    def shorten(self, plan: BatchPlan, tokens: int, rng: np.random.Generator) -> BatchPlan:
        """The same questions, on whole sentences that come to about `tokens` for each question."""
        shape = plan.shape
        # Each passage's first question, and then the end
        firsts = np.searchsorted(plan.passage, np.arange(shape.P + 1))
        answers = self.corpus.answers[plan.positions]
        most_sentences = self.sentence_counts[self.corpus.passages[plan.positions]].max()
        noise = rng.random((shape.P, most_sentences))  # so that each epoch sees other excerpts
        kept = np.empty((shape.P, shape.T), np.int64)
        sizes = np.empty((shape.P, 2), np.int64)

        def work(rows: slice) -> None:
            bounds = firsts[rows.start : rows.stop + 1]
            _choose(
                self.examples,
                plan.positions,
                answers,
                bounds,
                tokens,
                noise[rows],
                kept[rows],
                sizes[rows],
            )

        in_slices(work, shape.P, operations=shape.B * shape.T * READING_COST)
        longest, most_mentions = sizes.max(axis=0).tolist()
        shorter = shape._replace(T=longest, M=most_mentions)
        return plan._replace(kept=kept[:, :longest].copy(), shape=shorter)


@compiled
def _choose(
    examples: Examples,
    questions: np.ndarray,
    answers: np.ndarray,
    firsts: np.ndarray,
    tokens: int,
    noise: np.ndarray,
    kept: np.ndarray,
    sizes: np.ndarray,
) -> None:
    """Fill `kept` with places in the store, and `sizes` with the counts of tokens and mentions."""
    for row in range(len(kept)):
        asked = slice(firsts[row], firsts[row + 1])
        x = example(examples, questions[firsts[row]])
        scores = _sentence_scores(examples, x, questions[asked], answers[asked], noise[row])
        is_kept = _best_sentences(scores, np.diff(x.sentences), tokens * len(questions[asked]))

        passage = examples.questions[questions[firsts[row]], 3]
        start = examples.sentence_starts[examples.first_sentences[passage]]
        length = 0
        mentions = 0
        for sentence in np.flatnonzero(is_kept):
            for place in range(x.sentences[sentence], x.sentences[sentence + 1]):
                kept[row, length] = start + place
                length += 1
                mentions += x.p.entities[place] >= 0
        kept[row, length:] = -1
        sizes[row] = length, mentions


@compiled
def _sentence_scores(
    examples: Examples, x: Example, questions: np.ndarray, answers: np.ndarray, noise: np.ndarray
) -> np.ndarray:
    """How much each sentence bears on some questions. The best with an answer scores infinity."""
    scores = np.zeros(len(x.sentences) - 1)
    for i in range(len(questions)):
        start, end = examples.questions[questions[i], :2]
        overlap = _overlap(x, examples.text.words[start:end]) + noise[: len(scores)]
        answer_mentions = x.mentions[x.p.entities[x.mentions] == answers[i]]
        with_answer = _sentences_of(x, answer_mentions)
        best = with_answer[overlap[with_answer].argmax()]
        overlap[best] = np.inf
        scores = np.maximum(scores, overlap)
    for sentence in _sentences_of(x, x.mentions):  # one with an entity is a rival
        scores[sentence] += 1
    return scores


@compiled
def _best_sentences(scores: np.ndarray, lengths: np.ndarray, room: int) -> np.ndarray:
    """Those that score infinity, and then the best until they fill the room."""
    is_kept = np.zeros(len(scores), np.bool_)
    for sentence in np.argsort(-scores):
        if room <= 0 and scores[sentence] < np.inf:
            break
        is_kept[sentence] = True
        room -= lengths[sentence]
    return is_kept


@compiled
def _overlap(x: Example, question: np.ndarray) -> np.ndarray:
    """How many of a question's content words each sentence has. A frequent one counts for less."""
    scores = np.zeros(len(x.sentences) - 1)
    for word in question:
        if x.content[word]:
            places = places_of(word, x.p.words)
            for sentence in _sentences_of(x, places):
                scores[sentence] += 1 / np.sqrt(len(places))
    return scores


@compiled
def _sentences_of(x: Example, places: np.ndarray) -> np.ndarray:
    """The sentences that have any of these places, which are in order."""
    found = np.empty(len(places), np.int64)
    count = 0
    sentence = -1
    for place in places:
        if place >= x.sentences[sentence + 1]:
            while place >= x.sentences[sentence + 1]:
                sentence += 1
            found[count] = sentence
            count += 1
    return found[:count]
