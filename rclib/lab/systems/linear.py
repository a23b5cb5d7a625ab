"""A softmax over each question's candidates, of a weighted sum of their features."""

import numpy as np
import scipy

from rclib.data.corpus import Corpus


def fit_weights(corpus: Corpus, features: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """The weights that make the answers likeliest, under a Gaussian prior of precision `penalty` on each."""
    answers = corpus.offsets[:-1] + corpus.answers
    wanted = features[answers].sum(0, dtype=np.float64)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (features @ weights.astype(features.dtype)).astype(np.float64)
        p = corpus.softmax(logits)
        value = np.logaddexp.reduceat(logits, corpus.offsets[:-1]).sum() - logits[answers].sum()
        gradient = p.astype(features.dtype) @ features - wanted + penalty * weights
        return (value + np.sum(penalty * weights**2) / 2) / len(corpus), gradient / len(corpus)

    return scipy.optimize.minimize(loss, np.zeros(features.shape[1]), jac=True, method="L-BFGS-B").x


def log_loss(corpus: Corpus, scores: np.ndarray) -> float:
    """The mean of -log P(answer)."""
    return float(-np.log(scores[corpus.offsets[:-1] + corpus.answers] + 1e-30).mean())
