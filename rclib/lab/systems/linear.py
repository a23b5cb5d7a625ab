"""A softmax over each question's candidates, of a weighted sum of their features."""

import numpy as np
import scipy

from rclib.data.corpus import Corpus


def fit_weights(corpus: Corpus, features: np.ndarray, penalty: float | np.ndarray) -> np.ndarray:
    """The weights that make the answers likeliest, under a Gaussian prior of this precision."""
    starts = corpus.offsets[:-1]
    answers = starts + corpus.answers
    observed = features[answers].sum(0, dtype=np.float64)

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = (features @ weights.astype(features.dtype)).astype(np.float64)
        loss = np.logaddexp.reduceat(logits, starts).sum() - logits[answers].sum()
        loss += np.sum(penalty * weights**2) / 2
        expected = corpus.softmax(logits).astype(features.dtype) @ features
        gradient = expected - observed + penalty * weights
        return loss / len(corpus), gradient / len(corpus)

    zeros = np.zeros(features.shape[1])
    return scipy.optimize.minimize(loss_and_gradient, zeros, jac=True, method="L-BFGS-B").x


def log_loss(corpus: Corpus, scores: np.ndarray) -> float:
    """The mean of -log P(answer)."""
    of_answers = scores[corpus.offsets[:-1] + corpus.answers]
    return float(-np.log(of_answers + 1e-30).mean())
