"""A user's function as a system, or as a feature."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rclib.config.settings import PARAMETERS, Settings
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.lab.replies import CutOff, Refused, Shortened, candidate_named, without_thoughts
from rclib.lab.systems.rule import Rule
from rclib.util import machine, user_code
from rclib.util.errors import RclibError


class Reply(NamedTuple):
    """What a function made of one question."""

    probabilities: list[float]  # one for each candidate; empty if it gave no answer
    text: str | None = None  # a reply in free text, without its thoughts
    mishap: str = ""  # cut_off, refused or shortened
    reason: str = ""  # why it was refused


class Function(Rule):
    """A function from a question to a marker, a reply in free text, or scores by marker."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        super().__init__(settings)
        offered = {name: getattr(settings, name) for name in PARAMETERS} | settings.arguments
        wanted = user_code.arguments(function, "", offered, skip=1)
        self.function = function
        self.arguments = {name: offered[name] for name in wanted}
        self.real_names = bool(self.arguments.get("real_names"))

    def ask(self, question: Question) -> Reply:
        try:
            result = self.function(as_shown(question, self.real_names), **self.arguments)
        except CutOff:
            return Reply([], "", "cut_off")
        except Refused as refusal:
            return Reply([], "", "refused", str(refusal))
        if isinstance(result, str):
            return self.read(question, result)

        try:
            shares = probabilities(result, question.candidates).tolist()
        except Unusable as fault:
            place = user_code.place(self.function)
            raise RclibError(f"{place}, on question {question.id}: {fault}") from None
        return Reply(shares, mishap="shortened" if isinstance(result, Shortened) else "")

    def read(self, question: Question, text: str) -> Reply:
        """What a marker, or a reply in free text, amounts to."""
        try:
            text = without_thoughts(text)
        except CutOff:
            return Reply([], "", "cut_off")
        candidates = question.candidates
        names = question.names if self.real_names else {}
        marker = candidate_named(text, candidates, names, question.answers)
        if marker is None:
            return Reply([], text)
        shares = [float(candidate == marker) for candidate in candidates]
        return Reply(shares, None if text == marker else text)

    def scores(self, corpus: Corpus) -> np.ndarray:
        replies = {i: self.ask(question) for i, question in enumerate(corpus)}
        return flat_scores(corpus, replies)


def flat_scores(corpus: Corpus, replies: Mapping[int, Reply]) -> np.ndarray:
    """Replies by position, laid out as a corpus's scores. With no answer, all candidates tie."""
    scores = corpus.normalise(np.ones(corpus.offsets[-1]))
    for i, reply in replies.items():
        if reply.probabilities:
            scores[corpus.offsets[i] : corpus.offsets[i + 1]] = reply.probabilities
    return scores


def as_shown(question: Question, real_names: bool = False) -> Question:
    """A question as a system may see it."""
    names = question.names if real_names else {}
    return replace(
        question, answer=None, names=names, category="", other_answers=(), answer_texts=()
    )


class Unusable(ValueError):
    """What is wrong with a question's scores."""


def probabilities(scores: Any, candidates: list[str]) -> np.ndarray:
    """Scores by marker, as shares of their sum or, if any is negative, as a softmax.

    A candidate with no score gets 0.
    """
    if not isinstance(scores, Mapping):
        raise Unusable(
            f"it should give a marker or a dict of scores by marker, not {scores!r:.40}."
        )
    values = np.full(len(candidates), -math.inf)
    for marker, score in scores.items():
        if marker not in candidates:
            some = ", ".join(candidates[:5])
            raise Unusable(f"{marker!r:.40} is not one of the candidates, {some}...")
        if hasattr(score, "item"):  # a number of NumPy's or torch's
            score = score.item()
        if not isinstance(score, Real) or math.isnan(score) or score == math.inf:
            raise Unusable(f"a score should be a finite number, not {score!r:.40}.")
        values[candidates.index(marker)] = score

    given = values[np.isfinite(values)]
    if not len(given):
        weights = np.ones(len(candidates))
    elif given.min() >= 0 and given.any():
        weights = values.clip(min=0)
    else:
        weights = np.exp(values - given.max())
    return weights / weights.sum()


def feature_column(name: str, corpus: Corpus, arguments: dict[str, Any]) -> np.ndarray:
    """A user's feature, a function of a question and a candidate, for a corpus's candidates."""
    function = user_code.bound(name, arguments)
    questions = machine.progress(
        map(as_shown, corpus), total=len(corpus), desc=user_code.short(name), unit=" questions"
    )
    values = []
    for i, question in enumerate(questions):
        for entity in corpus.candidates(i):
            value = function(question, entity)
            if not isinstance(value, Real | np.bool_):
                place = user_code.place(function)
                raise RclibError(f"{place}: a feature should be a number, not {value!r:.40}.")
            values.append(value)
    return np.array(values, np.float32)
