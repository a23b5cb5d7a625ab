"""Time and peak memory at CNN's size, a tenth of it, and Daily Mail's, a process to each stage."""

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
    """As in the official archive, a passage's questions are far apart. A passage in 100 is dev."""
    made = list(cnn_like(questions // QUESTIONS, ragged=True))
    with tarfile.open(path, "w:gz", compresslevel=1) as archive:
        for i in np.random.default_rng(0).permutation(len(made)):
            content = question_file(made[i]).encode()
            passage = int(made[i].id.partition("-")[0])
            split = "training" if passage % 100 else "validation"
            name = hashlib.sha1(content).hexdigest()
            info = tarfile.TarInfo(f"cnn/questions/{split}/{name}.question")
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))


def open_only(data: Dataset, settings: Settings) -> None:
    """Loading the data set is all the work."""


def train(data: Dataset, settings: Settings) -> None:
    """All that precedes the first update, and then one batch in a thousand, longest first."""
    system: Any = entry("stanford_reader").make(settings)
    system.start(data.train)
    trainer = system.trainer(data.train)
    for plan in trainer.plans[::-1000]:
        trainer.update(plan, settings.learning_rate)
    system.scores(data.dev)


def rank(data: Dataset, settings: Settings) -> None:
    """Features and a few trees. Every token has a made-up parse, which takes the most memory."""
    from rclib.lab.systems import ranker

    store = data.train.store
    parses = Parses(Path(), len(store.words))
    parses.heads[:] = -1
    parses.heads[store.sentence_starts] = 0
    parses.heads[store.question_starts[:-1]] = 0
    parses.relations[:] = 1
    parses.lemmas[:] = 1
    parses.verbs[::8] = True
    parses.parsed[:] = True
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
    settings = settings.but(hidden_size=units)
    started = time.perf_counter()
    stage(load_dataset(settings), settings)
    seconds = time.perf_counter() - started
    status = Path("/proc/self/status").read_text()
    peak_kb = int(status.partition("VmHWM:")[2].split()[0])
    return {"seconds": seconds, "peak_gb": peak_kb * 1024 / 1e9}


def scale() -> dict[str, Any]:
    if not Path("/proc/self/status").exists():
        return {"note": "not measured: peak memory is read from Linux's /proc"}
    stages = {"prepare": open_only, "reopen": open_only, "train": train, "rank": rank}
    found: dict[str, Any] = {name: {} for name in stages}
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn, max_tasks_per_child=1) as fresh:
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
