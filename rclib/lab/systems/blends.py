"""Systems made of other runs. They read their members' predictions, and nothing else."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from rclib.data.corpus import Corpus
from rclib.lab.systems.linear import fit_weights
from rclib.lab.systems.rule import Rule
from rclib.util.storage import read_json, write_json

FLOOR = 1e-4  # added to a member's probabilities, so that no member has a veto
REMEDY = "Delete the folder of that run, and run it again."


class Member(Protocol):
    name: str

    def scores(self, corpus: Corpus) -> np.ndarray: ...


class Ensemble(Rule):
    """The mean of its members' probabilities. Hill et al.'s also rules out the entities in the question."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members

    def scores(self, corpus: Corpus) -> np.ndarray:
        from rclib.lab.systems.baselines import outside_question  # which loads numba

        mean = np.mean([member.scores(corpus) for member in self.members], axis=0)
        return (
            outside_question(corpus, mean)
            if self.members[0].name == "window_memnet_selfsup"
            else mean
        )


class Blend:
    """A product of experts: each system's log probability, averaged over its seeds, times a weight fitted on dev."""

    def __init__(self, members: Sequence[Member]) -> None:
        self.members = members
        self.weights: dict[str, float] = {}

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        """On dev, because the members know the training questions too well to show how far they can be trusted."""
        logs = self._logs([member.scores(dev) for member in self.members])
        weights = fit_weights(dev, np.stack(list(logs.values()), axis=1), penalty=1.0)
        self.weights = dict(zip(logs, weights.tolist(), strict=True))
        return []

    def scores(self, corpus: Corpus) -> np.ndarray:
        return self.combine(corpus, [member.scores(corpus) for member in self.members])

    def combine(self, corpus: Corpus, by_member: list[np.ndarray]) -> np.ndarray:
        return corpus.softmax(
            np.sum(
                [self.weights[name] * log for name, log in self._logs(by_member).items()], axis=0
            )
        )

    def save(self, folder: Path) -> None:
        write_json(folder / "blend.json", self.weights)

    def load(self, folder: Path) -> None:
        self.weights = read_json(folder / "blend.json", REMEDY)

    def _logs(self, by_member: list[np.ndarray]) -> dict[str, np.ndarray]:
        logs: dict[str, list[np.ndarray]] = {}
        for member, scores in zip(self.members, by_member, strict=True):
            logs.setdefault(member.name, []).append(np.log(scores + FLOOR))
        return {name: np.mean(seeds, axis=0) for name, seeds in logs.items()}
