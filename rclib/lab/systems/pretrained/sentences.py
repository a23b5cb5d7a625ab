"""Which sentences a language model gets to read, when it has time for only some.

The weights were set on rebuilt training questions, so as to keep the answer's best sentence as
often as possible.
"""

import numpy as np

from rclib.lab.overlap import Overlap

LEAD = 0.4  # news puts the main facts first
BEFORE, AFTER = 0.3, 0.075  # a neighbour of a good sentence, which may say who "she" is
NEW_CANDIDATE = 0.8  # an entity that is not shown cannot be chosen
NO_CANDIDATE = 0.6  # what is left of the worth of a sentence that offers no answer
REPEATED = 0.7  # what is left of the worth of a question word each time that it is shown


def choose_sentences(x: Overlap, words: int) -> np.ndarray:
    """At least one sentence, and up to `words` in all, in the passage's order.

    They are chosen greedily, for the most worth for their length.
    """
    lengths = np.diff(x.bounds)
    if not words or lengths.sum() <= words:
        return np.arange(len(lengths))

    # What a sentence is worth for the question's words in it, and for where it stands.
    evidence = x.evidence  # [sentence, question word]
    evidence = evidence / max(evidence.sum(axis=1).max(), 1e-9)
    strength = np.pad(evidence.sum(axis=1), 1) ** 2
    lead = LEAD / (1 + np.arange(len(lengths)))
    context = BEFORE * strength[2:] + AFTER * strength[:-2] + lead

    # What it is worth for its candidates. Those that the question names do not count.
    mentioned = x.mentioned  # [sentence, candidate]
    is_asked = np.isin(np.arange(mentioned.shape[1]), x.asked)
    counts = np.bincount(x.entities[x.entities >= 0])
    counts[is_asked] = 0
    has_candidate = mentioned[:, counts > 0].any(axis=1)
    discount = np.where(has_candidate, 1, NO_CANDIDATE)

    # These two fall as candidates and words are shown.
    candidate_worth = np.sqrt(counts / counts.max(initial=1))
    word_worth = np.ones(evidence.shape[1])

    chosen = np.zeros(len(lengths), bool)
    allowed = mentioned.any(axis=1)
    while allowed.any():
        for_words = (evidence @ word_worth + context) * discount
        for_candidates = NEW_CANDIDATE * (mentioned * candidate_worth).max(axis=1)
        worth = (for_words + for_candidates) / lengths**0.4
        best = np.argmax(np.where(allowed, worth, -1))
        chosen[best] = True
        candidate_worth[mentioned[best]] = 0
        word_worth[x.shared[best]] *= REPEATED
        words_left = words - lengths[chosen].sum()
        allowed = ~chosen & (lengths <= words_left)
    return np.flatnonzero(chosen)
