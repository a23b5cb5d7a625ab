"""A user's function or class as a system."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from rclib import machine, user_code
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.errors import RclibError
from rclib.lab.systems.rule import Rule
from rclib.settings import PARAMETERS, Settings


def as_shown(question: Question) -> Question:
    """A question as a system may see it."""
    return replace(question, answer=None, names={}, category="", other_answers=(), answer_texts=())


class Function(Rule):
    """A function from a question to a marker, or to a dict of scores. Its further arguments are settings, by name."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        super().__init__(settings)
        self.function = function

    def scores(self, corpus: Corpus) -> np.ndarray:
        given = {name: getattr(self.settings, name) for name in user_code.arguments(self.function, "", PARAMETERS, 1)}
        rows = []
        for i, question in enumerate(machine.progress(corpus, total=len(corpus), unit=" questions")):
            try:
                result = self.function(as_shown(question), **given)
                rows.append(probabilities({result: 1} if isinstance(result, str) else result, corpus.candidates(i)))
            except Unusable as fault:
                raise RclibError(f"{user_code.place(self.function)}, on question {question.id}: {fault}") from None
        return np.concatenate(rows)


class Unusable(ValueError):
    """What is wrong with a question's scores."""


def probabilities(scores: Any, candidates: list[str]) -> np.ndarray:
    """Scores by marker, as shares of their sum or, if any is negative, as a softmax. A candidate with none gets 0."""
    if not isinstance(scores, Mapping):
        raise Unusable(f"it should give a marker or a dict of scores by marker, not {repr(scores)[:40]}.")
    if strange := [marker for marker in scores if marker not in candidates]:
        raise Unusable(f"{repr(strange[0])[:40]} is not one of the candidates, {', '.join(candidates[:5])}...")
    scores = {marker: value.item() if hasattr(value, "item") else value for marker, value in scores.items()}
    if bad := [value for value in scores.values() if not isinstance(value, Real) or not value < math.inf]:
        raise Unusable(f"a score should be a finite number, not {repr(bad[0])[:40]}.")
    values = np.array([scores.get(marker, -math.inf) for marker in candidates], float)
    known = values[np.isfinite(values)]
    if not len(known):
        return np.full(len(candidates), 1 / len(candidates))
    weights = values.clip(min=0) if known.min() >= 0 and known.any() else np.exp(values - known.max())
    return weights / weights.sum()


def feature_column(name: str, corpus: Corpus) -> np.ndarray:
    """A user's feature, a function of a question and one of its candidates, for every candidate of a corpus."""
    function, values = user_code.load(name), []
    questions = machine.progress(
        map(as_shown, corpus), total=len(corpus), desc=user_code.short(name), unit=" questions"
    )
    for i, question in enumerate(questions):
        for entity in corpus.candidates(i):
            if not isinstance(value := function(question, entity), Real | np.bool_):
                raise RclibError(f"{user_code.place(function)}: a feature should be a number, not {repr(value)[:40]}.")
            values.append(value)
    return np.array(values, np.float32)
