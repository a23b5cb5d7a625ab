"""A user's function as a system, or as a feature."""

import json
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from rclib.config.settings import PARAMETERS, Settings
from rclib.data.corpus import Corpus
from rclib.data.questions import Question
from rclib.lab.replies import candidate_named
from rclib.lab.systems.rule import Rule
from rclib.util import machine, user_code
from rclib.util.errors import RclibError

REPEATED = 5  # saved answers that are asked for again, to see that the function is the same


class Reply(NamedTuple):
    probabilities: list[float]  # empty if it named no candidate, or several
    text: str | None = None  # as it was given, unless it was a marker or scores


class Function(Rule):
    """A function from a question to a marker, a reply in free text, or a dict of scores by marker."""

    def __init__(self, function: Callable[..., Any], settings: Settings) -> None:
        super().__init__(settings)
        offered = {name: getattr(settings, name) for name in PARAMETERS} | settings.arguments
        self.function = function
        self.arguments = {
            name: offered[name] for name in user_code.arguments(function, "", offered, skip=1)
        }

    def ask(self, question: Question) -> Reply:
        shown, candidates = (
            as_shown(question, bool(self.arguments.get("real_names"))),
            question.candidates,
        )
        result = self.function(shown, **self.arguments)
        text = None
        if isinstance(result, str):
            text = None if result in candidates else result
            marker = candidate_named(result, candidates, shown.names, question.answers)
            if marker is None:
                return Reply([], text)
            result = {marker: 1}
        try:
            return Reply(probabilities(result, candidates).tolist(), text)
        except Unusable as fault:
            raise RclibError(
                f"{user_code.place(self.function)}, on question {question.id}: {fault}"
            ) from None

    def scores(self, corpus: Corpus) -> np.ndarray:
        return flat_scores(corpus, dict(enumerate(map(self.ask, corpus))))

    def ask_all(self, questions: list[tuple[Corpus, int]], journal: Path) -> list[Reply]:
        """The replies, each added to `journal` as it comes. Those that are there already are not asked for again."""
        lines = (
            journal.read_text(encoding="utf-8").split("\n")[:-1] if journal.exists() else []
        )  # whole ones only
        replies = [Reply(*json.loads(line)) for line in lines]
        for n in (
            sorted({*np.linspace(0, len(replies) - 1, REPEATED).astype(int)}) if replies else []
        ):
            corpus, i = questions[n]
            if _choice(self.ask(corpus[i])) != _choice(replies[n]):
                print(
                    "The function's answers differ from the saved ones, so it starts again.",
                    file=machine.notices(),
                )
                lines, replies = [], []
                break
        if replies:
            print(
                f"Resuming after {len(replies):,} of {len(questions):,} questions",
                file=machine.notices(),
            )
        with journal.open("a", encoding="utf-8", buffering=1) as file:
            file.truncate(sum(len(line) + 1 for line in lines))
            for corpus, i in machine.progress(questions[len(replies) :], unit=" questions"):
                replies.append(self.ask(corpus[i]))
                file.write(json.dumps(replies[-1]) + "\n")
        return replies


def _choice(reply: Reply) -> int:
    return int(np.argmax(reply.probabilities)) if reply.probabilities else -1


def flat_scores(corpus: Corpus, replies: Mapping[int, Reply]) -> np.ndarray:
    """Replies by position, laid out as a corpus's scores. Where there is none, all candidates score the same."""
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
    """Scores by marker, as shares of their sum or, if any is negative, as a softmax. A candidate with none gets 0."""
    if not isinstance(scores, Mapping):
        raise Unusable(
            f"it should give a marker or a dict of scores by marker, not {repr(scores)[:40]}."
        )
    if strange := [marker for marker in scores if marker not in candidates]:
        raise Unusable(
            f"{repr(strange[0])[:40]} is not one of the candidates, {', '.join(candidates[:5])}..."
        )
    scores = {
        marker: value.item() if hasattr(value, "item") else value
        for marker, value in scores.items()
    }
    if bad := [
        value for value in scores.values() if not isinstance(value, Real) or not value < math.inf
    ]:
        raise Unusable(f"a score should be a finite number, not {repr(bad[0])[:40]}.")
    values = np.array([scores.get(marker, -math.inf) for marker in candidates], float)
    known = values[np.isfinite(values)]
    if not len(known):
        return np.full(len(candidates), 1 / len(candidates))
    weights = (
        values.clip(min=0) if known.min() >= 0 and known.any() else np.exp(values - known.max())
    )
    return weights / weights.sum()


def feature_column(name: str, corpus: Corpus, arguments: dict[str, Any]) -> np.ndarray:
    """A user's feature, a function of a question and one of its candidates, for every candidate of a corpus."""
    function, values = user_code.bound(name, arguments), []
    questions = machine.progress(
        map(as_shown, corpus), total=len(corpus), desc=user_code.short(name), unit=" questions"
    )
    for i, question in enumerate(questions):
        for entity in corpus.candidates(i):
            if not isinstance(value := function(question, entity), Real | np.bool_):
                raise RclibError(
                    f"{user_code.place(function)}: a feature should be a number, not {repr(value)[:40]}."
                )
            values.append(value)
    return np.array(values, np.float32)
