"""A transfer: this data's questions, answered by a run that was made on other data."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from rclib.config.settings import Settings
from rclib.data import articles
from rclib.data.corpus import Corpus
from rclib.lab.runs.combinations import Combination
from rclib.lab.runs.predictions import Predictions, file_of, matched_by_id
from rclib.lab.runs.record import Record, is_finished
from rclib.lab.runs.result import Result
from rclib.lab.runs.run import Run
from rclib.util.errors import RclibError
from rclib.util.storage import digest, locked

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study

SUFFIX = "_from_elsewhere"  # of its name, so that it never passes for this data's own run
UNCHECKED = "Its training articles are not recorded, so these questions may be on some of them."


class Transfer(Run):
    """`source_run` is the run that answered, unless that has been removed or replaced."""

    def __init__(
        self, folder: Path, study: Settings | None, record: Record, source_run: Result | None
    ) -> None:
        super().__init__(folder, study, record)
        is_replaced = source_run is not None and source_run.record.finished > record.finished
        self.source_run = None if is_replaced else source_run

    @cached_property
    def differences(self) -> dict[str, str]:
        return self.record.differences

    @property
    def is_outdated(self) -> bool:
        return self.source_run is None or self.source_run.is_outdated

    @property
    def can_answer(self) -> bool:
        has_text = self.study is None or self.study.source != "reference"
        return has_text and self.source_run is not None and self.source_run.can_answer

    @cached_property
    def system(self) -> Any:
        if self.source_run is None:
            raise RclibError(f"The run that answered for {self.id} is gone.")
        return self.source_run.system

    @property
    def articles(self) -> np.ndarray:
        return self.source_run.articles if self.source_run else articles.NONE


def find_transfer(study: "Study", source: Result) -> Result | None:
    """A run's stored answers to the study's questions."""
    if not isinstance(source, Combination):
        return study.store.open(_id(source, study))
    members = [find_transfer(study, member) for member in source.members]
    if not all(members):
        return None
    return source.of(list(filter(None, members)), _title(source, study))


def evaluate_transfer(study: "Study", source: Result) -> Result:
    """Have a run answer the study's questions, unless it has. Training articles do not count."""
    if isinstance(source, Combination):
        members = [evaluate_transfer(study, member) for member in source.members]
        return source.of(members, _title(source, study))
    assert isinstance(source, Run)
    id = _id(source, study)
    folder = study.claim_store().folder / id
    with locked(folder):
        if study.is_reference:
            _copy_answers(source, study, folder)
        else:
            _answer(source, study, folder)
        if is_finished(folder) and (run := study.store.open(id)):
            return run
        return study.store.finish(_record(source, study, id))


def _answer(source: Run, study: "Study", folder: Path) -> None:
    if source.record.kind == "function":
        raise RclibError(f"{source.id} answered other questions. Name its function instead.")
    if source.record.code and source.can_answer:
        _ = source.system  # which refuses if the user's code no longer gives that run's answers
    for split, corpus in study.data.reported.items():
        if not file_of(folder, corpus):
            sample = study.sample(corpus, None if source.record.pretrained else len(corpus))
            answers = source.stored(corpus) or _held_out_answers(source, corpus, sample)
            answers.write(folder, split)


def _held_out_answers(source: Run, corpus: Corpus, sample: np.ndarray) -> Predictions:
    seen = source.seen(corpus)
    answers = Predictions.of_sample(corpus, sample, source.scores)
    return replace(answers, included=sample & ~seen, left_out=int(seen.sum()))


def _copy_answers(source: Run, study: "Study", folder: Path) -> None:
    """`reference` has no text to answer, so a run brings its answers to the same questions."""
    found = {}
    for split, corpus in study.data.reported.items():
        if answers := source.stored(corpus) or matched_by_id(source.folder, corpus):
            found[split] = answers
    if not found:
        raise RclibError(
            f"The run {source.id} has answered none of the questions of `reference`. Make it on "
            "`cnn_full` or `cnn_quick`, or answer those that `rclib export reference` writes."
        )
    for split, answers in found.items():
        answers.write(folder, split)


def _id(source: Result, study: "Study") -> str:
    key: list[Any] = [source.id, source.record.finished, study.data_hash]
    if source.record.pretrained and study.settings.sample:
        key.append(study.settings.sample)
    return f"{source.name}{SUFFIX}-{digest(*key)}"


def _title(source: Result, study: "Study") -> str:
    if study.is_reference and isinstance(source, Run):
        return f"{source.plain_title}, from {source.folder.parent.parent.name}"
    return f"{source.plain_title}, trained on {source.record.data_label}"


def _record(source: Run, study: "Study", id: str) -> Record:
    differences = source.differences | source.record.data_changes
    differences.pop("eval_path", None)
    is_unchecked = bool(source.record.history) and not len(source.articles)
    warnings = [source.warning, UNCHECKED if is_unchecked else ""]
    return Record(
        id=id,
        kind="transfer",
        system=source.record.system,
        name=source.name + SUFFIX,
        title=_title(source, study),
        settings=source.record.settings,
        differences=differences,
        ablation=source.record.ablation and not study.is_reference,
        warning=" ".join(filter(None, warnings)),
        notes=source.notes if study.is_reference else [],
        history=source.record.history,
        source_run=str(source.folder),
        **study.about_data(),
    )
