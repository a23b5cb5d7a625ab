"""Where a data set's runs are kept. The store opens runs and makes them, and knows nothing of what they are."""

import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np

from rclib import machine, user_code
from rclib.data.corpus import Corpus
from rclib.lab.runs.provenance import provenance
from rclib.lab.runs.run import FORMAT, Run, is_finished, prediction_table, write_predictions
from rclib.lab.systems.table import System
from rclib.storage import Damaged, atomic, clear_scraps, locked, remove, write_json

__all__ = ["Run", "Store", "fitting", "is_finished", "prediction_table"]


class Store:
    """`outputs/<dataset>/runs/` and, behind it, the reference runs that rclib ships."""

    def __init__(self, dataset: str, device: str = "auto") -> None:
        self.folder, self.device = machine.outputs_dir() / dataset / "runs", device
        self.reference = machine.shipped() / "outputs" / "reference" / dataset / "runs"

    def open(self, id: str) -> Run | None:
        if is_finished(self.folder / id):
            return Run(self.folder / id, self.device)
        return next((run for run in self.shipped(id.rpartition("-")[0]) if run.id == id), None)

    def own(self, name: str = "") -> Iterator[Run]:
        """The finished runs whose names start so. One whose record is damaged is passed over, and said to be."""
        for file in sorted(self.folder.glob(f"{name}*/run.json")):
            try:
                yield Run(file.parent, self.device)
            except Damaged as error:
                print(error, file=machine.notices())

    def shipped(self, name: str = "") -> Iterator[Run]:
        return (Run(file.parent, self.device) for file in sorted(self.reference.glob(f"{name}*/run.json")))

    def finished(self, name: str = "") -> list[Run]:
        return list(dict.fromkeys([*self.own(name), *self.shipped(name)]))

    def adopt(self, run: Run) -> Run:
        """The run as one of the user's own: a shipped one is copied, so that it can be added to."""
        if run.folder.parent == self.folder:
            return run
        for member in run.members:
            self.adopt(member)
        with locked(target := self.folder / run.id):
            if not is_finished(target):
                remove(target)
                with atomic(target) as scratch:
                    shutil.copytree(run.folder, scratch, copy_function=shutil.copyfile)
                    for folder in (scratch, scratch / "predictions"):
                        folder.chmod(0o755)  # the checkout may be read-only
        return Run(target, self.device)

    def make(self, id: str, record: dict[str, Any], fill: Callable[[Path], dict[str, Any]]) -> Run:
        """The run of that id. If there is none, `fill` writes its files, going on from any that an attempt left."""
        if not is_finished(folder := self.folder / id):
            with locked(folder):
                if not is_finished(folder):
                    folder.mkdir(exist_ok=True)
                    clear_scraps(folder)
                    try:
                        about = fill(folder) | {"finished": datetime.now(UTC).isoformat()}
                    except BaseException:
                        with suppress(OSError):
                            folder.rmdir()  # only if nothing was saved
                        raise
                    write_json(folder / "run.json", {"format": FORMAT, **record, **provenance(), **about})
                    remove(folder / "checkpoint.pt")
        return Run(folder, self.device)


def fitting(name: str, system: System, train: Corpus, scored: Mapping[str, Corpus], folder: Path) -> dict[str, Any]:
    """Fit, save and score a system, and say how that went."""
    with user_code.blamed(name):
        started = time.monotonic()
        history = system.fit(train, scored.get("dev", train), folder) or []
        seconds = max([time.monotonic() - started, *(point.get("seconds", 0) for point in history)])
        system.save(folder)
        for split, corpus in scored.items():
            scores = np.asarray(system.scores(corpus))
            if scores.shape != (corpus.offsets[-1],) or np.isnan(scores).any():
                raise ValueError(f"`scores` should give a number, not NaN, for each of {corpus.offsets[-1]} candidates")
            write_predictions(folder, split, corpus, scores)
    about = {"seconds": seconds, "train_questions": getattr(system, "questions_used", len(train))}
    about["device"] = str(getattr(system, "device", "cpu"))
    return about | ({"path": system.path} if hasattr(system, "path") else {}) | {"history": history}
