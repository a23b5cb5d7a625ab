"""Ensembles and blends. They are not runs: each is computed from its members when it is shown."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from rclib.data.corpus import Corpus
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.record import Record
from rclib.lab.runs.result import Result
from rclib.lab.systems.blends import Blend, Cascade, Ensemble
from rclib.lab.systems.table import ENSEMBLE, SYSTEMS
from rclib.util.errors import RclibError

# The probabilities that a member must have kept. An ensemble averages, and a blend multiplies.
LEAST_AVERAGED = 0.02
LEAST_MULTIPLIED = 1e-4


class Combination(Result):
    """`fit` gives the way to combine the members. It is called when that is first needed."""

    def __init__(
        self, record: Record, members: Sequence[Result], fit: Callable[[], Ensemble]
    ) -> None:
        super().__init__(record, members)
        self._fit = fit
        self._answers: dict[str, Predictions] = {}

    def of(self, members: Sequence[Result], title: str) -> "Combination":
        """The same weights for other members: this one's, on other data."""
        record = _record(self.name, title, members)
        record.system = self.record.system
        record.settings = self.record.settings
        return Combination(record, members, lambda: replace(self.system, members=members))

    @property
    def differences(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for member in self.members:
            found |= member.differences
        found.pop("seed", None)
        return found

    @property
    def is_outdated(self) -> bool:
        return any(member.is_outdated for member in self.members)

    @property
    def warning(self) -> str:
        return next((member.warning for member in self.members if member.warning), "")

    @property
    def notes(self) -> list[str]:
        return [f"{each.plain_title}: {note}" for each in self.members for note in each.notes]

    @property
    def can_answer(self) -> bool:
        return all(member.can_answer for member in self.members)

    @cached_property
    def system(self) -> Ensemble:
        return self._fit()

    @property
    def articles(self) -> np.ndarray:
        return np.concatenate([member.articles for member in self.members])

    def lacks_probabilities(self, corpus: Corpus) -> bool:
        """Whether a member has lost too many of its probabilities to be combined."""
        needed = LEAST_AVERAGED if self.name.endswith(ENSEMBLE) else LEAST_MULTIPLIED
        for member in self.members:
            if isinstance(member, Combination) and member.lacks_probabilities(corpus):
                return True
            if member.least_kept(corpus) > needed:
                return True
        return False

    def stored(self, corpus: Corpus) -> Predictions | None:
        is_stored = all(member.stored(corpus) for member in self.members)
        if is_stored and not self.lacks_probabilities(corpus):
            return self.answers(corpus)
        return None

    def answers(self, corpus: Corpus) -> Predictions:
        if corpus.fingerprint not in self._answers:
            self._answers[corpus.fingerprint] = Predictions(
                corpus,
                self.system.scores(corpus),
                included=self.scored(corpus, with_own_code=True),
                left_out=max(member.left_out(corpus) for member in self.members),
            )
        return self._answers[corpus.fingerprint]

    def scored(self, corpus: Corpus, with_own_code: bool = False) -> np.ndarray:
        if self.lacks_probabilities(corpus):
            return np.zeros(len(corpus), bool)
        return np.all([member.scored(corpus, with_own_code) for member in self.members], axis=0)


def ensemble(members: Sequence[Result]) -> Combination:
    """The mean of the members' probabilities."""
    first = members[0]
    record = _record(first.name + ENSEMBLE, f"{first.plain_title}, ensemble", members)
    record.system = first.record.system + ENSEMBLE
    record.settings = first.record.settings
    record.ablation = first.record.ablation
    return Combination(record, members, lambda: unfitted(record.name, members))


def blend(members: Sequence[Result], dev: Callable[[], Corpus], name: str = "") -> Combination:
    """The product of the members' probabilities, each to a power that is fitted on dev."""
    if name:
        title = SYSTEMS[name].title
        system = unfitted(name, members)
    else:
        system = Blend(members, [member.group_title for member in members])
        parts = {member.group_title: member.plain_title for member in members}
        title = " + ".join(parts.values()) if len(parts) > 1 else f"{members[0].plain_title}, blend"
        name = "_plus_".join(member.name for member in members)

    def fit() -> Ensemble:
        questions = dev()
        for member in members:
            if not member.scored(questions).any():
                raise RclibError(f"A blend is fitted on dev, where {member.title} has no answers.")
            questions = questions.take(member.scored(questions))
        system.fit(questions)
        return system

    return Combination(_record(name, title, members), members, fit)


def unfitted(name: str, members: Sequence[Result]) -> Ensemble:
    names = [member.name for member in members]
    if name == names[0] + ENSEMBLE:
        return Ensemble(members, [member.record.system for member in members])
    return Cascade(members, names) if name == "best" else Blend(members, names)


def _record(name: str, title: str, members: Sequence[Result]) -> Record:
    ids = [member.id for member in members]
    return Record(
        id="+".join(ids),
        kind="blend",
        system=name,
        name=name,
        title=title,
        members=ids,
        corpus=members[0].record.corpus,
        data=members[0].record.data,
        data_label=members[0].record.data_label,
        data_changes=members[0].record.data_changes,
        train_questions=max(member.record.train_questions or 0 for member in members),
    )
