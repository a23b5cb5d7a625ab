"""What a system that learns nothing has in common with one that does."""

from abc import ABC, abstractmethod
from pathlib import Path

import numpy as np

from rclib.config.settings import Settings
from rclib.data.corpus import Corpus


class Rule(ABC):
    """A system with nothing to fit, save or load."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings

    @abstractmethod
    def scores(self, corpus: Corpus) -> np.ndarray: ...

    def fit(self, train: Corpus, dev: Corpus, folder: Path) -> list[dict[str, float]]:
        return []

    def save(self, folder: Path) -> None:
        return None

    def load(self, folder: Path) -> None:
        return None
