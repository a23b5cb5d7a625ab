"""Time and peak memory on corpora of CNN's size, a tenth of it, and Daily Mail's. Each stage has its own process."""

import hashlib
import io
import multiprocessing
import tarfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.made import QUESTIONS, cnn_like
from rclib.config.settings import Settings
from rclib.ingest.datasets import Dataset, load_dataset
from rclib.ingest.trees import Parses
from rclib.lab.systems.table import entry
from rclib.util import machine
from tests.made import ScriptedParser, question_file

SIZES = {38_000: 128, 380_000: 128, 880_000: 256}  # questions, and the reader's units
TREES = 20


def write_archive(path: Path, questions: int) -> None:
    """As in the official archive, a passage's questions are far apart. One passage in a hundred is dev."""
    made = list(cnn_like(questions // QUESTIONS, ragged=True))
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for i in np.random.default_rng(0).permutation(len(made)):
            content = question_file(made[i]).encode()
            split = "training" if int(made[i].id.partition("-")[0]) % 100 else "validation"
            info = tarfile.TarInfo(
                f"cnn/questions/{split}/{hashlib.sha1(content).hexdigest()}.question"
            )
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def open_only(data: Dataset, settings: Settings) -> None:
    """Loading the data set is all the work."""


def train(data: Dataset, settings: Settings) -> None:
    """All that precedes the first update, and then one batch in a thousand of the paper's, longest first."""
    system: Any = entry("stanford_reader").make(settings)
    system.start(data.train)
    trainer = system.trainer(data.train)
    for cut in trainer.cuts[::-1000]:
        trainer.update(cut, settings.learning_rate)
    system.scores(data.dev)


def rank(data: Dataset, settings: Settings) -> None:
    """Features and a few trees. Parses are given: made-up ones for every token, which take the most memory."""
    from rclib.lab.systems import ranker

    parses = Parses(Path(), len(data.train.store.words))
    parses.heads[:], parses.relations[:], parses.lemmas[:], parses.verbs[::8], parses.parsed[:] = (
        -1,
        1,
        1,
        True,
        True,
    )
    parses.heads[data.train.store.sentence_starts] = parses.heads[
        data.train.store.question_starts[:-1]
    ] = 0
    with patch.multiple(
        ranker, choose_parser=lambda *_: ScriptedParser(), needed_parses=lambda *_: parses
    ):
        ranker.Classifier(settings).fit(data.train, data.dev, Path())


def _measured(
    stage: Callable[[Dataset, Settings], None], archive: Path, units: int
) -> dict[str, float]:
    settings = Settings(
        source="cnn", data_path=str(archive), embeddings="random", device="cpu", trees=TREES
    )
    settings, started = settings.but(hidden_size=units), time.perf_counter()
    stage(load_dataset(settings), settings)
    seconds = time.perf_counter() - started
    peak = next(
        line
        for line in Path("/proc/self/status").read_text().splitlines()
        if line.startswith("VmHWM")
    )
    return {"seconds": seconds, "peak_gb": int(peak.split()[1]) * 1024 / 1e9}


def scale() -> dict[str, Any]:
    if not Path("/proc/self/status").exists():
        return {"note": "not measured: peak memory is read from Linux's /proc"}
    stages = {"prepare": open_only, "reopen": open_only, "train": train, "rank": rank}
    found: dict[str, Any] = {name: {} for name in stages}
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as fresh:
        for size, units in SIZES.items():
            archive = machine.outputs_dir() / f"{size}.tgz"
            fresh.submit(write_archive, archive, size).result()
            for name, stage in stages.items():
                found[name][size] = fresh.submit(_measured, stage, archive, units).result()
            archive.unlink()
    for by_size in found.values():
        small, large, _ = by_size.values()
        by_size["growth"] = {measure: large[measure] / small[measure] for measure in small}
    return found
