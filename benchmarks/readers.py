"""Each reader's seconds an update, against those at an earlier commit. It needs a git checkout.

Both versions train with that commit's `cnn_full` recipes, on the same batches of CNN-like text, and
go through the whole curriculum. They take turns, each in a process of its own, on one thread. The
quickest round counts.
"""

import json
import math
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.made import cnn_like
from rclib.util import machine

BASELINE = "70bd21f"
ROUNDS = 2
UPDATES = {  # where there is a curriculum, one for each of its stages
    "stanford_reader": 10,
    "attentive_reader": 10,
    "uniform_reader": 3,
    "impatient_reader": 10,
    "deep_lstm": 10,
    "window_memnet": 8,  # its first is slow, as it makes the moments of ten tables
    "window_memnet_selfsup": 20,
    "attention_sum": 6,
    "gated_attention": 2,
    "match_reader": 4,
}
PASSAGES = {"large": 800, "small": 3}  # to fill the vocabulary, and to compile the kernels
RECIPE = """
extends: old/params/cnn_full.yaml
source: questions
wide_questions: 0
held_out: none
embeddings: random
device: cpu
deep_lstm.batch_size: 8   # its own 512 need a GPU
"""
# For each line that it reads, it trains a reader and prints the seconds that the updates took.
WORKER = """
import json, shutil, sys, rclib
for dataset, asked in map(json.loads, sys.stdin):
    run = rclib.Study(dataset).run(**asked)
    seconds = run.history.seconds.iloc[-1]
    shutil.rmtree(run.folder)
    print(seconds, flush=True)
"""


def readers() -> dict[str, Any]:
    root = machine.PACKAGE.parent
    archive = subprocess.run(
        ["git", "archive", BASELINE, "rclib", "params"], cwd=root, capture_output=True
    )
    if archive.returncode:
        return {"not measured": f"It needs a git checkout that has commit {BASELINE}."}
    rows = [["Seconds an update", f"At {BASELINE}", "Today", "Ratio"]]
    ratios = {}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rclib-")))
        (folder / "old").mkdir()
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder / "old", check=True)
        for name, passages in PASSAGES.items():
            _write_dataset(folder, name, passages)
        old = stack.enter_context(_worker(folder / "old", folder))
        new = stack.enter_context(_worker(root, folder))
        _warm_up([old, new])
        for system in UPDATES:
            before = math.inf
            today = math.inf
            for _ in range(ROUNDS):
                before = min(before, _seconds_an_update(old, system))
                today = min(today, _seconds_an_update(new, system))
            ratios[f"{system}_against_{BASELINE}"] = before / today
            rows.append([system, f"{before:.3f}", f"{today:.3f}", f"{before / today:.1f}"])
    return {"table": rows, "speedup": ratios}


def _write_dataset(folder: Path, name: str, passages: int) -> None:
    """It has next to no dev."""
    questions = list(cnn_like(passages, ragged=True))
    splits = {
        "train": [q for q in questions if q.passage != questions[0].passage],
        "dev": questions[:1],
    }
    (folder / f"{name}.yaml").write_text(f"{RECIPE}data_path: {name}\n")
    (folder / name).mkdir()
    for split, some in splits.items():
        with (folder / name / f"{split}.jsonl").open("w") as file:
            for q in some:
                row = {"id": q.id, "passage": q.passage, "question": q.question, "answer": q.answer}
                print(json.dumps(row), file=file)


def _worker(code: Path, folder: Path) -> subprocess.Popen[str]:
    variables = {"PYTHONPATH": str(code), "RCLIB_OUTPUTS": tempfile.mkdtemp(dir=folder)}
    environment = os.environ | variables | dict.fromkeys(machine.THREAD_COUNTS, "1")
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", WORKER], cwd=folder, env=environment, **pipes)


def _ask(worker: Any, dataset: str, system: str, updates: int) -> None:
    request = [dataset, {"system": system, "max_updates": updates}]
    print(json.dumps(request), file=worker.stdin, flush=True)


def _warm_up(workers: list[Any]) -> None:
    """Have them compile their kernels, both at once."""
    for worker in workers:
        for system in UPDATES:
            _ask(worker, "small.yaml", system, 1)
    for worker in workers:
        for _ in UPDATES:
            worker.stdout.readline()


def _seconds_an_update(worker: Any, system: str) -> float:
    _ask(worker, "large.yaml", system, UPDATES[system])
    return float(worker.stdout.readline()) / UPDATES[system]
