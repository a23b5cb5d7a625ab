"""Updates of the Stanford reader and the plain one, and their questions a second on a GPU."""

import sys
import time
from contextlib import nullcontext
from functools import cache, partial
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch

from benchmarks.made import CNN_QUESTIONS, cnn_like, race
from benchmarks.plain_reader import PlainReader
from rclib.config.settings import Settings
from rclib.data.corpus import Corpus
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.neural import NeuralSystem
from rclib.model import StanfordReader
from rclib.train import Trainer
from rclib.util.checkpoints import copy_weights
from rclib.util.errors import RclibError
from tests.made import random_questions

PAPER = Settings(embeddings="random", device="cpu")
CUDA_VARIANTS: dict[str, dict[str, Any]] = {
    "default": {},
    "grouped": {"group_by_passage": True},
    "muon": {
        "group_by_passage": True,
        "optimizer": "muon",
        "learning_rate": 0.006,
        "trained_words": 1000,
    },
    "no_graphs": {"cuda_graphs": False},
    "no_kernel": {"cuda_kernel": False},
    "float32": {"tf32": False},
    "256": {"hidden_size": 256},
    "256_grouped": {"hidden_size": 256, "group_by_passage": True},
    "256_float32": {"hidden_size": 256, "tf32": False},
    "256_no_kernel": {"hidden_size": 256, "cuda_kernel": False},
}
CUDA_TARGETS = {"default": 3, "256": 5}  # times the baseline
CUDA_PASSAGES = 14_000  # which make enough batches for all 100 graphs
CUDA_STEPS = 100


@cache
def corpus(ragged: bool = False) -> Corpus:
    """Enough text to fill a vocabulary of 50,000."""
    return corpus_of(cnn_like(CUDA_PASSAGES if ragged else 800, ragged))


def started(settings: Settings, questions: Corpus) -> NeuralSystem:
    torch.manual_seed(0)
    system = NeuralSystem(StanfordReader, settings)
    system.start(questions)
    return system


class Updates:
    """A task that makes some updates. Ours assembles its batches; the baseline has them ready.

    On a card the corpus has CNN's spread of sizes, so that the graphs' padding counts against ours.
    """

    def __init__(
        self, settings: Settings, steps: int, baseline: bool = False, autocast: bool = False
    ) -> None:
        questions = corpus(ragged=settings.device != "cpu")
        self.steps = steps
        self.baseline = baseline
        self.system = started(settings, questions)
        self.trainer = self.system.trainer(questions)
        order = np.random.default_rng(0).permutation(len(self.trainer.plans))
        inputs: list[Any] = [self.trainer.plans[i] for i in order]
        self.step: Any = partial(self.trainer.update, learning_rate=settings.learning_rate)
        if baseline:
            inputs = [self.trainer.batches.assemble(plan) for plan in inputs]
            self.step = PlainReader(self.system.reader, autocast).to(self.system.device).update
        self.inputs = cycle(inputs)

    def __call__(self) -> int:
        count = 0
        with nullcontext() if self.baseline else self.system.on_device():
            for one in islice(self.inputs, self.steps):
                self.step(one)
                count += one.shape.B
        if self.system.device.type == "cuda":
            torch.cuda.synchronize()
        return count


def disagreement(questions: Corpus, settings: Settings) -> float:
    """How far the worst layer ends from the plain CPU path's, as a share of the way gone."""
    settings = settings.but(dropout=0, bfloat16=False)
    ours = moves(questions, settings, fast=True)
    plain = moves(questions, settings.but(device="cpu"), fast=False)
    errors = [(ours[name] - plain[name]).norm() / plain[name].norm() for name in plain]
    return float(np.max(errors))


def moves(questions: Corpus, settings: Settings, fast: bool) -> dict[str, torch.Tensor]:
    """What nine updates add to each weight."""
    system = started(settings, questions)
    reader = system.reader
    if not fast:
        reader.passage_rnn.fused = False
        reader.question_rnn.fused = False
    # From the paper's start, the encoders would hardly move.
    random = torch.Generator().manual_seed(0)
    for layer in (reader.relevance.W_s, reader.W_a):
        layer.weight.data.copy_(torch.randn(layer.weight.shape, generator=random) / 10)
    before = copy_weights(reader)
    with system.on_device():
        trainer = Trainer(system.wrapped, system.batches(questions), settings, fast)
        for plan in trainer.plans[:3] * 3:
            trainer.update(plan, settings.learning_rate)
    after = copy_weights(reader)
    return {name: after[name] - before[name] for name in before}


def tolerance(settings: Settings) -> float:
    """TF32 rounds to 10 bits."""
    if settings.device != "cpu" and settings.tf32:
        return 0.1
    return 0.01


def cuda_disagreement(settings: Settings) -> float:
    """On a few short passages of mixed lengths, as the CPU has to follow."""
    questions = corpus_of(random_questions(0, passages=20, longest=150))
    return disagreement(questions, settings.but(batch_size=8))


def gpu_variant(settings: Settings) -> dict[str, Any]:
    """Check it against the CPU, then time it. All its captures count against one CNN epoch."""
    error = cuda_disagreement(settings)
    if not error < tolerance(settings):
        raise RuntimeError(f"its updates differ from the CPU's by {error:.1e}")
    ours = Updates(settings, CUDA_STEPS)
    assert ours.trainer.fast_update is not None
    graphs = ours.trainer.fast_update.graphs
    begun = time.perf_counter()
    with ours.system.on_device():
        graphs.ready()
    capturing = time.perf_counter() - begun
    baseline = Updates(settings.but(group_by_passage=False), CUDA_STEPS, baseline=True)
    rates = race({"baseline": baseline, "ours": ours}, 3)
    return rates | {
        "ours": CNN_QUESTIONS / (CNN_QUESTIONS / rates["ours"] + capturing),
        "captures": len(graphs.captured),
        "capture_seconds": capturing,
        "disagreement_with_cpu": error,
        "path": ours.system.describe(ours.trainer),
    }


def gpu_train() -> dict[str, Any]:
    """A variant that fails loses none of the others."""
    if not torch.cuda.is_available():
        return {"note": "not measured: there is no CUDA device", "speedup": {"gpu_train": None}}
    found: dict[str, Any] = {"speedup": {}}
    rows = [["Variant", "Stock", "Ours", "Ratio", "Target", "CNN epoch (s)", "What ran"]]
    for name, changes in CUDA_VARIANTS.items():
        ratio = None
        target = str(CUDA_TARGETS.get(name, ""))
        try:
            one = gpu_variant(PAPER.but(device="cuda", **changes))
            found[name] = one
            ratio = one["ours"] / one["baseline"]
            seconds = CNN_QUESTIONS / one["ours"]
            rates = f"{one['baseline']:,.0f}", f"{one['ours']:,.0f}"
            rows.append([name, *rates, f"{ratio:.2f}", target, f"{seconds:.0f}", one["path"]])
        except (RuntimeError, RclibError) as error:
            found[name] = {"failed": str(error)}
            rows.append([name, "", "", "", target, "", "Failed: " + str(error).partition("\n")[0]])
        print(*rows[-1], sep=" | ", file=sys.stderr)  # now, as all of them take minutes
        key = "gpu_train" if name == "default" else f"gpu_train_{name}"
        found["speedup"][key] = ratio
    return found | {"table": rows}


def gpu_launches() -> dict[str, Any]:
    """How many kernels and copies one step puts on the card. A graph launches them all at once."""
    if not torch.cuda.is_available():
        return {"note": "not measured: there is no CUDA device"}
    found = {}
    for name in ("baseline", "ours"):
        task = Updates(PAPER.but(device="cuda", cuda_graphs=False), 1, baseline=name == "baseline")
        task()
        with torch.profiler.profile() as profile:
            task()
        found[name] = sum(
            event.device_type == torch.autograd.DeviceType.CUDA for event in profile.events()
        )
    return found
