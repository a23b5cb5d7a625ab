"""Runs whose answers a test chooses."""

import numpy as np

from rclib.lab.analysis.rows import Row
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.record import Record
from rclib.lab.runs.result import Result


def scores_with(corpus, is_right):
    """Scores that are right on just the questions of a mask."""
    wrong = (corpus.answers + 1) % corpus.candidate_counts
    chosen = np.where(is_right, corpus.answers, wrong)
    return corpus.normalise(0.001 + (corpus.candidate_numbers() == corpus.spread(chosen)))


class MadeUp(Result):
    """`predict` gives its predictions for a corpus, or None."""

    differences = property(lambda _: {})
    is_outdated = False
    can_answer = False
    system = None
    articles = None

    def __init__(self, name, predict, **record):
        defaults = {"id": name, "kind": "predictions", "system": name, "name": name, "title": name}
        super().__init__(Record(**defaults | record))
        self.predict = predict

    @property
    def warning(self):
        return self.record.warning

    def stored(self, corpus):
        return self.predict(corpus)

    def answers(self, corpus):
        return self.predict(corpus)

    def scored(self, corpus, with_own_code=False):
        found = self.predict(corpus)
        return found.included if found else np.zeros(len(corpus), bool)


def row(system, *shares, part=100, warning=""):
    """Runs that are right on the first so many percent of a split, and score the first `part`."""

    def first(corpus, percent):
        return np.arange(len(corpus)) < round(percent * len(corpus) / 100)

    runs = []
    for share in shares:

        def predict(corpus, share=share):
            scores = scores_with(corpus, first(corpus, share))
            return Predictions(corpus, scores, included=first(corpus, part))

        history = []
        if system == "stanford_reader":
            for epoch, accuracy in enumerate([share / 2, share, share], 1):
                history.append({"updates": epoch, "epoch": epoch, "dev_accuracy": accuracy})
        about = {"id": f"{system}-{share}", "history": history, "settings": {"epochs": 3}}
        runs.append(MadeUp(system, predict, warning=warning, **about))
    return Row(system, system, runs)
