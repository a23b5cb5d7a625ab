"""Each reader's training speed, as a ratio to that of an earlier commit. It needs a git checkout.

The two versions take turns, each in a process of its own, on one thread. Both are driven through `rclib.Study`.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.made import cnn_like
from rclib import machine

BASELINE = "2d30b5d"
HIDDEN_SIZES = {  # those of `cnn_full` at that commit
    "stanford_reader": 128,
    "attentive_reader": 64,
    "impatient_reader": 64,
    "deep_lstm": 64,
    "match_reader": 32,
}
UPDATES, ROUNDS = 8, 3
RECIPE = """
source: questions
data_path: questions
embeddings: random
device: cpu
optimizer: adam
learning_rate: 0.003
batch_size: 64
group_by_passage: true
seeds: 1
match_reader.vocabulary_size: 30000
match_reader.train_embeddings: false
"""
# For each line that it reads, it trains a reader and prints the seconds that the updates took.
WORKER = """
import json, sys, rclib
study = rclib.Study("made.yaml")
for line in sys.stdin:
    print(study.run(**json.loads(line)).history.seconds.iloc[-1], flush=True)
"""


def readers() -> dict[str, Any]:
    root = machine.PACKAGE.parent
    archive = subprocess.run(["git", "archive", BASELINE, "rclib", "params"], cwd=root, capture_output=True)
    if archive.returncode:
        return {"not measured": f"It needs a git checkout that has commit {BASELINE}."}
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rclib-")))
        _write_data(folder)
        (folder / "old").mkdir()
        subprocess.run(["tar", "x"], input=archive.stdout, cwd=folder / "old", check=True)
        workers = [stack.enter_context(_worker(code, folder)) for code in (folder / "old", root)]
        rows, ratios = [["Reader", "Units", f"Seconds an update at {BASELINE}", "Now", "Ratio"]], {}
        for system, size in HIDDEN_SIZES.items():
            rounds = [[_seconds(each, system, size, seed) for each in workers] for seed in range(1 + ROUNDS)]
            old, new = (statistics.median(times) for times in zip(*rounds[1:], strict=True))  # the first compiles
            ratios[f"{system}_against_{BASELINE}"] = old / new
            rows.append([system, str(size), f"{old:.3f}", f"{new:.3f}", f"{old / new:.2f}"])
    return {"table": rows, "speedup": ratios}


def _write_data(folder: Path) -> None:
    """Enough text to fill the vocabulary, and next to no dev."""
    questions = list(cnn_like(800, ragged=True))
    (folder / "made.yaml").write_text(RECIPE)
    (folder / "questions").mkdir()
    for split, some in (("train", [q for q in questions if q.passage != questions[0].passage]), ("dev", questions[:1])):
        rows = ({"id": q.id, "passage": q.passage, "question": q.question, "answer": q.answer} for q in some)
        (folder / "questions" / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _worker(code: Path, folder: Path) -> subprocess.Popen[str]:
    variables = {"PYTHONPATH": str(code), "RCLIB_OUTPUTS": tempfile.mkdtemp(dir=folder)}
    environment = os.environ | variables | dict.fromkeys(machine.THREAD_COUNTS, "1")
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", WORKER], cwd=folder, env=environment, **pipes)


def _seconds(worker: Any, system: str, size: int, seed: int) -> float:
    """Of one update. A seed gives both versions the same batches."""
    asked = {"system": system, "hidden_size": size, "max_updates": UPDATES if seed else 1, "seed": seed}
    print(json.dumps(asked), file=worker.stdin, flush=True)
    return float(worker.stdout.readline()) / UPDATES
