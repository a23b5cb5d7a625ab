"""Which sentences a language model gets to read, when it has time for only some. The weights were set on rebuilt
training questions, so as to keep the answer's best sentence as often as possible."""

import numpy as np

from rclib.lab.overlap import Overlap

LEAD = 0.4  # news puts the main facts first
BEFORE, AFTER = 0.3, 0.075  # a neighbour of a good sentence, which may say who "she" is
NEW_CANDIDATE = 0.8  # an entity that is not shown cannot be chosen
NO_CANDIDATE = 0.6  # what is left of the worth of a sentence that offers no answer
REPEATED = 0.7  # what is left of the worth of a question word each time that it is shown


def choose_sentences(x: Overlap, words: int) -> np.ndarray:
    """Greedily, the most for each word, up to `words` in all and at least one sentence. In the passage's order."""
    lengths, mentioned, evidence = np.diff(x.bounds), x.mentioned, x.evidence
    if not words or lengths.sum() <= words:
        return np.arange(len(lengths))
    evidence = evidence / max(evidence.sum(axis=1).max(), 1e-9)
    strength = np.pad(evidence.sum(axis=1), 1) ** 2
    context = BEFORE * strength[2:] + AFTER * strength[:-2] + LEAD / (1 + np.arange(len(lengths)))
    counts = np.bincount(x.entities[x.entities >= 0]) * ~np.isin(
        np.arange(mentioned.shape[1]), x.asked
    )
    novelty, freshness = np.sqrt(counts / counts.max(initial=1)), np.ones(evidence.shape[1])
    offers = np.where(mentioned[:, counts > 0].any(axis=1), 1, NO_CANDIDATE)

    chosen, allowed = np.zeros(len(lengths), bool), mentioned.any(axis=1)
    while allowed.any():
        worth = (evidence @ freshness + context) * offers + NEW_CANDIDATE * (
            mentioned * novelty
        ).max(axis=1)
        best = np.argmax(np.where(allowed, worth / lengths**0.4, -1))
        chosen[best] = True
        novelty, freshness = (
            novelty * ~mentioned[best],
            freshness * np.where(x.shared[best], REPEATED, 1),
        )
        allowed = ~chosen & (lengths <= words - lengths[chosen].sum())
    return np.flatnonzero(chosen)
