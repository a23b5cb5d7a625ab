"""Training and prediction by the Stanford reader, against the plain one. Rates are questions a second."""

from collections.abc import Callable
from contextlib import nullcontext
from functools import cache
from itertools import cycle, islice
from typing import Any

import numpy as np
import torch

from benchmarks.made import CNN_QUESTIONS, QUESTION_TOKENS, TOKENS, cnn_like, race
from benchmarks.plain_reader import PlainReader
from rclib.data.corpus import Corpus
from rclib.data.prepare import corpus_of
from rclib.settings import Settings
from rclib.systems.neural import NeuralSystem
from rclib.systems.readers.stanford import StanfordReader
from rclib.training.steps import make_step

PAPER = Settings(embeddings="random", device="cpu")
CUDA_VARIANTS: dict[str, dict[str, bool]] = {
    "default": {},
    "grouped": {"group_by_passage": True},
    "overlap": {"overlap_directions": True},
    "graphs": {"cuda_graphs": True},
    "graphs_overlap": {"cuda_graphs": True, "overlap_directions": True},
    "mixed": {"mixed_precision": True},
    "graphs_overlap_mixed": {"cuda_graphs": True, "overlap_directions": True, "mixed_precision": True},
}


@cache
def corpus() -> Corpus:
    """Enough text to fill a vocabulary of 50,000."""
    return corpus_of(cnn_like(800))


def started(settings: Settings, questions: Corpus) -> NeuralSystem:
    torch.manual_seed(0)
    system = NeuralSystem(StanfordReader, settings)
    system.start(questions)
    return system


def trainer(settings: Settings, steps: int, baseline: str | None = None) -> Callable[[], int]:
    """A task that makes some updates. Ours assembles its batches as it goes; the baseline has them ready."""
    system = started(settings, corpus())
    batches = system.batches(corpus())
    cuts = batches.cut(settings.batch_size, settings.group_by_passage)
    update: Callable[[Any], None] = make_step(system.reader, batches, settings)
    inputs: Any = cycle(cuts)
    if baseline:
        update = PlainReader(system.reader, packed=baseline == "packed").to(system.device).update
        inputs = cycle([batches.assemble(cut.places, cut.shape) for cut in cuts])

    def task() -> int:
        with nullcontext() if baseline else system.on_device():
            for one in islice(inputs, steps):
                update(one)
        if system.device.type == "cuda":
            torch.cuda.synchronize()
        return steps * settings.batch_size

    return task


def matrix_rate() -> float:
    """The machine's rate on a large float32 product, in GFLOP/s."""
    a, b, out = (torch.randn(2048, 2048) for _ in range(3))
    return race({"product": lambda: 2 * len(torch.mm(a, b, out=out)) ** 3}, 7)["product"] / 1e9


def cpu_train() -> dict[str, Any]:
    found: dict[str, Any] = {"matrix_gflops": matrix_rate(), "speedup": {}}
    for h, suffix in ((128, ""), (256, "_256")):
        settings = PAPER.but(hidden_size=h)
        tasks = {"baseline": trainer(settings, 2, "padded"), "ours": trainer(settings, 4)}
        rates = race(tasks | {"grouped": trainer(settings.but(group_by_passage=True), 12)}, 5)
        # Two directions, three gates, two operations a weight, and twice as much again going backward.
        gflop = 2 * 3 * 2 * 3 * h * (settings.embedding_dim + h) * (TOKENS + QUESTION_TOKENS) / 1e9
        found[f"{h}_units"] = rates | {
            "share_of_matrix_rate": rates["ours"] * gflop / found["matrix_gflops"],
            "cnn_epoch_minutes": {name: CNN_QUESTIONS / rate / 60 for name, rate in rates.items()},
        }
        found["speedup"][f"cpu_train{suffix}"] = rates["ours"] / rates["baseline"]
        found["speedup"][f"cpu_train_grouped{suffix}"] = rates["grouped"] / rates["baseline"]
    found["128_units"] |= race({"packed": trainer(PAPER, 1, "packed")}, 1)
    return found


def cpu_predict() -> dict[str, Any]:
    system, asked, answers = started(PAPER, corpus()), corpus().take(slice(512)), {}
    torch.nn.init.normal_(system.reader.W_a.weight)  # so that the answers depend on what is read
    plain, batches = PlainReader(system.reader).eval(), system.batches(asked)
    ready = [batches.assemble(cut.places, cut.shape) for cut in batches.cut(PAPER.batch_size, grouped=False)]

    @torch.no_grad()
    def baseline() -> int:
        answers["baseline"] = torch.cat([plain(batch).argmax(1) for batch in ready]).numpy()
        return len(asked)

    def ours() -> int:
        answers["ours"] = asked.best(system.scores(asked))
        return len(asked)

    rates = race({"baseline": baseline, "ours": ours}, 3)
    np.testing.assert_array_equal(answers["ours"], answers["baseline"])
    return rates | {"speedup": {"cpu_predict": rates["ours"] / rates["baseline"]}}


def disagreement(questions: Corpus, settings: Settings) -> float:
    """How far nine updates end from those of the stock CPU path, as a share of the way gone, at the worst layer."""
    moves, reference = [], settings.but(dropout=0, device="cpu")
    for each in (settings.but(dropout=0), reference):
        system = started(each, questions)
        reader, batches = system.reader, system.batches(questions)
        reader.passage_rnn.fused = reader.question_rnn.fused = each is not reference
        random = torch.Generator().manual_seed(0)
        for layer in (reader.relevance.W_s, reader.W_a):  # from the paper's start, the encoders would hardly move
            layer.weight.data.copy_(torch.randn(layer.weight.shape, generator=random) / 10)
        before = {name: values.clone() for name, values in reader.state_dict().items()}
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
            step = make_step(reader, batches, each)
            for cut in batches.cut(each.batch_size, each.group_by_passage)[:3] * 3:  # warmed, captured, replayed
                step(cut)
        moves.append([(values - before[name]).cpu() for name, values in reader.state_dict().items()])
    return float(np.max([(ours - stock).norm() / stock.norm() for ours, stock in zip(*moves, strict=True)]))


def tolerance(settings: Settings) -> float:
    return 0.1 if settings.mixed_precision else 0.01


def gpu_train() -> dict[str, Any]:
    """Checks each variant against the CPU, then times it beside the baseline. A failure loses nothing before it."""
    if not torch.cuda.is_available():
        return {"note": "not measured: there is no CUDA device", "speedup": {"gpu_train": None}}
    cuda = PAPER.but(device="cuda")
    baseline = trainer(cuda, 50, "padded")
    found: dict[str, Any] = {**race({"packed": trainer(cuda, 10, "packed")}, 3), "speedup": {}}
    for name, changes in CUDA_VARIANTS.items():
        settings, ratio = cuda.but(**changes), None
        try:
            found[name] = {"disagreement_with_cpu": disagreement(corpus().take(slice(96)), settings)}
            if found[name]["disagreement_with_cpu"] < tolerance(settings):
                rates = race({"baseline": baseline, "ours": trainer(settings, 50)}, 5)
                found[name] |= rates | {"cnn_epoch_seconds_of_updates": CNN_QUESTIONS / rates["ours"]}
                ratio = rates["ours"] / rates["baseline"]
        except RuntimeError as error:
            found[name] = {"failed": str(error)}
        found["speedup"]["gpu_train" if name == "default" else f"gpu_train_{name}"] = ratio
    return found
