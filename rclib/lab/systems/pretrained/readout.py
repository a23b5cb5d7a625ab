"""From a model's evidence to a choice among the candidates.

The model's own guess at the mask is swayed by which surname it likes. Its attention is not: some heads point from the
mask straight at the mention to copy. A linear readout learns from a thousand questions which heads those are.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from rclib.data.corpus import Corpus
from rclib.features import feature_table
from rclib.lab.systems.linear import fit_weights, log_loss

Evidence = Mapping[str, np.ndarray]  # see `Model.read`

# The first columns, with the weights that they have when nothing is fitted. Those were set on rebuilt dev questions.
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
    """A row for each candidate: the columns of UNFITTED, then one for each head and direction, and for each layer."""
    counted = feature_table(corpus, None, ("in_question", "frequency")).to_numpy()
    rows = [
        _question(each, count, namings)
        for each, count in zip(evidence, corpus.candidate_counts, strict=True)
    ]
    return np.column_stack([counted[:, 0], np.log(counted[:, 1]), np.concatenate(rows)])


def _question(evidence: Evidence, candidates: int, namings: int) -> np.ndarray:
    """Measured from the mean of the candidates that were read, which leaves the others at zero."""
    order = np.argsort(evidence["candidate"], kind="stable")
    read, starts, tokens = np.unique(
        evidence["candidate"][order], return_index=True, return_counts=True
    )
    logit, to, back, alike = (
        evidence[name][order].astype(np.float32) for name in ("logit", "to", "back", "alike")
    )
    summed = np.add.reduceat(to, starts) / namings
    late = summed[:, -max(1, to.shape[1] // 4) :].mean(axis=1, keepdims=True)
    columns = [
        np.add.reduceat(logit, starts) / tokens[:, None],
        *(
            np.log(attention + FLOOR)
            for attention in (late, summed, np.maximum.reduceat(back, starts))
        ),
        20 * np.maximum.reduceat(alike, starts),  # which gives them about the spread of the others
    ]
    values = np.hstack(columns)
    rows = np.zeros((candidates, 1 + values.shape[1]), np.float32)
    rows[:, 0] = 1
    rows[read, 0], rows[read, 1:] = 0, values - values.mean(axis=0)
    return rows


def logits(rows: np.ndarray, weights: np.ndarray | None) -> np.ndarray:
    return rows[:, : len(UNFITTED)] @ list(UNFITTED.values()) if weights is None else rows @ weights


def fit(
    train: Corpus, rows: np.ndarray, dev: Corpus, dev_rows: np.ndarray
) -> tuple[np.ndarray, list[dict[str, float]]]:
    """The weights whose penalty does best on dev, and how each penalty did."""
    fitted, curve = [], []
    for penalty in PENALTIES:
        fitted.append(
            fit_weights(train, rows, np.where(np.arange(rows.shape[1]) < len(UNFITTED), 1, penalty))
        )
        scores = dev.softmax(logits(dev_rows, fitted[-1]))
        curve.append(
            {
                "penalty": penalty,
                "dev_loss": log_loss(dev, scores),
                "dev_accuracy": dev.accuracy(scores),
            }
        )
    return fitted[int(np.argmin([point["dev_loss"] for point in curve]))], curve
