"""From a model's evidence to a choice among the candidates.

The model's own guess at the mask is swayed by which surname it likes. Its attention is not: some
heads point from the mask straight at the mention to copy. A linear readout learns from a thousand
questions which heads those are.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rclib.data.corpus import Corpus
from rclib.features import feature_table
from rclib.lab.systems.linear import fit_weights, log_loss

Evidence = Mapping[str, np.ndarray]  # see `Model.read`

# The first columns, with the weights that they have when nothing is fitted. Those were set on
# rebuilt dev questions.
UNFITTED = {
    "in_question": -2.0,
    "frequency": 0.4,
    "unread": -0.7,
    "logit": 0.1,
    "late_attention": 1.4,
}
FLOOR = 1e-4  # attention below this is as good as none
PENALTIES = (30, 100, 300, 1000)  # on the other columns; dev chooses


def features(corpus: Corpus, evidence: Sequence[Evidence], namings: int) -> np.ndarray:
    """A row for each candidate.

    The columns are those of UNFITTED, then one for each head and direction, and one for each layer.
    """
    in_question, frequency = feature_table(corpus, None, ("in_question", "frequency")).to_numpy().T
    rows = []
    for reading, candidates in zip(evidence, corpus.candidate_counts, strict=True):
        rows.append(_model_features(reading, candidates, namings))
    return np.column_stack([in_question, np.log(frequency), np.concatenate(rows)])


def _model_features(evidence: Evidence, candidates: int, namings: int) -> np.ndarray:
    """One question's columns from `unread` on.

    They are measured from the mean of the candidates that were read, which leaves the others at 0.
    """
    order = np.argsort(evidence["candidate"], kind="stable")
    read, starts, token_counts = np.unique(
        evidence["candidate"][order], return_index=True, return_counts=True
    )

    def by_candidate(operation: np.ufunc, name: str) -> np.ndarray:
        return operation.reduceat(evidence[name][order].astype(np.float32), starts)

    logit = by_candidate(np.add, "logit") / token_counts[:, None]
    attention_to = by_candidate(np.add, "to") / namings
    attention_back = by_candidate(np.maximum, "back")
    similarity = by_candidate(np.maximum, "alike")
    last_quarter = max(1, attention_to.shape[1] // 4)
    late_attention = attention_to[:, -last_quarter:].mean(axis=1, keepdims=True)
    values = np.hstack(
        [
            logit,
            np.log(late_attention + FLOOR),
            np.log(attention_to + FLOOR),
            np.log(attention_back + FLOOR),
            20 * similarity,  # which gives it about the spread of the others
        ]
    )

    rows = np.zeros((candidates, 1 + values.shape[1]), np.float32)
    rows[:, 0] = 1
    rows[read, 0] = 0
    rows[read, 1:] = values - values.mean(axis=0)
    return rows


def logits(rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    if weights is None:
        return rows[:, : len(UNFITTED)] @ list(UNFITTED.values())
    return rows @ weights


def fit(
    train: Corpus, rows: np.ndarray, dev: Corpus, dev_rows: np.ndarray
) -> tuple[np.ndarray, list[dict[str, float]]]:
    """The weights whose penalty does best on dev, and how each penalty did."""
    fitted = []
    curve = []
    for penalty in PENALTIES:
        penalties = np.full(rows.shape[1], penalty)
        penalties[: len(UNFITTED)] = 1
        weights = fit_weights(train, rows, penalties)
        scores = dev.softmax(logits(dev_rows, weights))
        loss = log_loss(dev, scores)
        fitted.append(weights)
        curve.append({"penalty": penalty, "dev_loss": loss, "dev_accuracy": dev.accuracy(scores)})
    best = int(np.argmin([point["dev_loss"] for point in curve]))
    return fitted[best], curve
