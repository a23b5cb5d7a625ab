"""Hermann et al.'s baselines, which learn nothing.

Their probabilities are shares of a score, and are not calibrated.
"""

import numpy as np

from rclib.data.corpus import Corpus
from rclib.data.examples import Examples, compiled, distance, example, examples_of, places_of
from rclib.features import feature_table
from rclib.lab.systems.rule import Rule


class MaxFrequency(Rule):
    """The entity that the passage mentions most."""

    def scores(self, corpus: Corpus) -> np.ndarray:
        counts = feature_table(corpus, None, ("frequency",))["frequency"]
        return corpus.normalise(counts.to_numpy(np.float64))


class ExclusiveFrequency(MaxFrequency):
    """The entity that the passage mentions most, of those that the question does not mention."""

    def scores(self, corpus: Corpus) -> np.ndarray:
        return outside_question(corpus, super().scores(corpus))


def outside_question(corpus: Corpus, scores: np.ndarray) -> np.ndarray:
    """The scores with the question's own entities ruled out, unless it mentions them all."""
    asked = feature_table(corpus, None, ("in_question",))["in_question"].to_numpy()
    return corpus.normalise(scores * np.where(asked, 1e-100, 1))


class WordDistance(Rule):
    """Lay the question over each mention, and choose the one where its words have least to move."""

    def scores(self, corpus: Corpus) -> np.ndarray:
        cap = self.settings.distance_cap
        costs = _alignment_costs(examples_of(corpus), cap)
        return corpus.softmax(-costs / cap)


@compiled
def _alignment_costs(examples: Examples, cap: int) -> np.ndarray:
    """For each candidate, the sum of the words' capped moves at its best mention."""
    costs = np.full(examples.offsets[-1], np.inf)
    for question in range(len(examples.questions)):
        x = example(examples, question)
        by_mention = np.zeros(len(x.mentions))
        for j, word in enumerate(x.q.words):
            if j == x.gap:
                continue
            places = places_of(word, x.p.words)
            for m, i in enumerate(x.mentions):
                if len(places):
                    by_mention[m] += min(cap, distance(places, i + j - x.gap))
                else:
                    by_mention[m] += cap
        for m, i in enumerate(x.mentions):
            candidate = examples.offsets[question] + x.p.entities[i]
            costs[candidate] = min(costs[candidate], by_mention[m])
    return costs
