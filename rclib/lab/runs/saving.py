"""Storing predictions that were made outside rclib as a run."""

import re
from collections.abc import Mapping, Sequence
from shutil import copytree
from typing import TYPE_CHECKING

from rclib.lab.runs.finding import on_data
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.record import Record
from rclib.lab.runs.run import Run
from rclib.lab.systems.table import is_ours
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import digest, locked

if TYPE_CHECKING:
    from rclib.lab.runs.study import Study

LONGEST_TITLE = 100  # bytes


def save_predictions(
    study: "Study", title: str, answers: Mapping[str, Predictions], notes: Sequence[str]
) -> Run:
    """Further splits under the same title join its run. Other answers to a split start afresh."""
    name = _file_name(title)
    title = title.strip()
    store = study.claim_store()
    record = Record(
        id="",
        kind="predictions",
        system=name,
        name=name,
        title=title,
        has_weights=False,
        pretrained=study.settings.pretrained,
        notes=list(notes),
        scored={split: _hash(each) for split, each in answers.items()},
        **study.about_data(),
    )
    with locked(store.folder / name):
        earlier = _earlier_run(study, record)
        if earlier:
            record.scored = earlier.record.scored | record.scored
            record.pretrained |= earlier.record.pretrained
            record.notes = list(dict.fromkeys([*earlier.notes, *notes]))
        record.id = f"{name}-{digest(title, record.scored, study.data_hash)}"
        folder = store.folder / record.id
        if earlier and earlier.folder != folder:
            copytree(earlier.folder / "predictions", folder / "predictions", dirs_exist_ok=True)
        for split, predictions in answers.items():
            predictions.write(folder, split)
        return store.finish(record)


def _earlier_run(study: "Study", record: Record) -> Run | None:
    """The run of that title which these predictions add to, if there is one."""
    runs = [run for run in on_data(study, f"{record.name}-") if run.name == record.name]
    if not runs:
        return None
    earlier = runs[0]
    is_scored = isinstance(earlier, Run) and earlier.record.kind == "predictions"
    if not is_scored or earlier.plain_title != record.title:
        raise RclibError(
            f"{earlier.plain_title} is already stored as {record.name}. Choose another --name."
        )
    assert isinstance(earlier, Run)
    before = earlier.record.scored
    if any(before[split] != record.scored[split] for split in before.keys() & record.scored.keys()):
        note = f"These predictions replace those of {earlier.id}, on {' and '.join(before)}."
        print(note, file=machine.notices())
        return None
    return earlier


def _hash(answers: Predictions) -> str:
    return digest(answers.corpus.fingerprint, answers.scores.tolist(), answers.answered.tolist())


def _file_name(title: str) -> str:
    """What stands for a title in the names of files, and in results.csv."""
    name = re.sub(r"[^\w-]+", "_", title).strip("_-")
    is_too_long = len(title.encode(errors="replace")) > LONGEST_TITLE
    if not name or is_too_long or not title.isprintable():
        raise RclibError(f"--name {title[:100]!r} should be a few words, such as my_model.")
    if is_ours(name.lower()):
        raise RclibError(f"{name} is the name of one of rclib's systems. Choose another --name.")
    return name
