"""Each reader's seconds an epoch, as a ratio to those at an earlier commit. It needs a git checkout.

Today's code is timed twice at the same size: with that commit's recipe, and with today's, which has excerpts.
The two versions take turns, each in a process of its own, on one thread. The quickest round counts.
"""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from benchmarks.made import cnn_like
from rclib import machine

BASELINE, ROUNDS = "2d30b5d", 3
HIDDEN_SIZES = {  # those of `cnn_full` at that commit
    "stanford_reader": 128,
    "attentive_reader": 64,
    "impatient_reader": 64,
    "deep_lstm": 64,
    "match_reader": 32,
}
DATA = """
source: questions
data_path: questions
embeddings: random
device: cpu
"""
OLD_RECIPE = """
optimizer: adam
learning_rate: 0.003
batch_size: 64
group_by_passage: true
seeds: 1
match_reader.vocabulary_size: 30000
match_reader.train_embeddings: false
"""
NEW_RECIPE = "extends: cnn_full\nwide_questions: 0\nheld_out: none\n"
# For each line that it reads, it trains a reader and prints the seconds that the updates took.
WORKER = """
import json, sys, rclib
for dataset, asked in map(json.loads, sys.stdin):
    print(rclib.Study(dataset).run(**asked).history.seconds.iloc[-1], flush=True)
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
        before, today = (stack.enter_context(_worker(code, folder)) for code in (folder / "old", root))
        rows, ratios = [["Reader", "Units", f"At {BASELINE}", "Same recipe", "Ratio", "Today's recipe", "Ratio"]], {}
        for system, size in HIDDEN_SIZES.items():
            cases = (before, "old.yaml"), (today, "old.yaml"), (today, "new.yaml")
            rounds = [[_seconds(*case, system, size, seed) for case in cases] for seed in range(ROUNDS)]
            old, same, new = map(min, zip(*rounds, strict=True))
            ratios |= {f"{system}_against_{BASELINE}": old / same, f"{system}_recipe_against_{BASELINE}": old / new}
            figures = (f"{each:.1f}" for each in (old, same, old / same, new, old / new))
            rows.append([system, str(size), *figures])
    return {"table": rows, "speedup": ratios}


def _write_data(folder: Path) -> None:
    """Enough text to fill the vocabulary, and next to no dev."""
    questions = list(cnn_like(800, ragged=True))
    (folder / "old.yaml").write_text(OLD_RECIPE + DATA)
    (folder / "new.yaml").write_text(NEW_RECIPE + DATA)
    (folder / "questions").mkdir()
    for split, some in (("train", [q for q in questions if q.passage != questions[0].passage]), ("dev", questions[:1])):
        rows = ({"id": q.id, "passage": q.passage, "question": q.question, "answer": q.answer} for q in some)
        (folder / "questions" / f"{split}.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))


def _worker(code: Path, folder: Path) -> subprocess.Popen[str]:
    variables = {"PYTHONPATH": str(code), "RCLIB_OUTPUTS": tempfile.mkdtemp(dir=folder)}
    environment = os.environ | variables | dict.fromkeys(machine.THREAD_COUNTS, "1")
    pipes: dict[str, Any] = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    return subprocess.Popen([sys.executable, "-c", WORKER], cwd=folder, env=environment, **pipes)


def _seconds(worker: Any, dataset: str, system: str, size: int, seed: int) -> float:
    """Of one epoch, after one update that compiles the kernels."""
    for budget in ({"max_updates": 1}, {"epochs": 1, "seed": seed}):
        print(json.dumps([dataset, {"system": system, "hidden_size": size, **budget}]), file=worker.stdin, flush=True)
        seconds = float(worker.stdout.readline())
    return seconds
