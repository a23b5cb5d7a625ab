"""The graphed step, on a stand-in for CUDA graphs.

Like them, it replays the captured operations on the same memory, with no Python in between. So
whatever a step wrongly takes from the host is stale in the replay.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.shapes import count_shapes
from rclib.data.batches import plan_batches
from rclib.gru.birnn import Recurrent
from rclib.gru.cpu import ops
from rclib.gru.cuda import graphs
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import SYSTEMS
from rclib.model import StanfordReader
from rclib.train import Progress, evaluate
from tests.made import random_questions
from tests.training.helpers import READERS, assert_same_training, started, trained

aten = torch.ops.aten
WAITS = {
    aten._local_scalar_dense.default,
    aten.nonzero.default,
    aten.masked_select.default,
    aten._unique2.default,
}


class Watch(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in WAITS:
            raise RuntimeError("called a synchronizing CUDA operation")
        return operation(*args, **kwargs or {})


def written_by(operation, args, kwargs):
    """The tensors that a call changes in place."""
    arguments = operation._schema.arguments
    given = dict(zip([each.name for each in arguments], args, strict=False)) | kwargs
    names = [each.name for each in arguments if each.alias_info and each.alias_info.is_write]
    return [each for each in tree_leaves([given.get(name) for name in names]) if each is not None]


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations = []
        self.overwritten = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in WAITS:
            raise RuntimeError("operation not permitted when stream is capturing\nand more")
        kwargs = kwargs or {}
        is_view = operation.is_view or torch.Tag.inplace_view in operation.tags
        if operation.namespace != "aten" or is_view:
            return operation(*args, **kwargs)
        for tensor in written_by(operation, args, kwargs):
            self.overwritten.append((tensor.data, tensor.clone()))
        result = operation(*args, **kwargs)
        call = (operation, args, kwargs, result)
        self.operations.append(tree_map_only(torch.Tensor, lambda tensor: tensor.data, call))
        return result

    def capture_begin(self):
        self.__enter__()

    def capture_end(self):
        """A capture does none of the work, so it is undone."""
        self.__exit__(None, None, None)
        for tensor, before in reversed(self.overwritten):
            tensor.copy_(before)

    def replay(self):
        for operation, args, kwargs, result in self.operations:
            results = tree_leaves(operation(*args, **kwargs))
            for old, new in zip(tree_leaves(result), results, strict=True):
                if old is not None:
                    old.copy_(new)


@pytest.fixture(autouse=True)
def card(monkeypatch):
    @contextmanager
    def capture(graph, pool, stream):
        graph.capture_begin()
        try:
            yield
        finally:
            graph.capture_end()

    watch = Watch()
    released = []

    def set_sync_debug_mode(mode):
        if mode:
            watch.__enter__()
        else:
            watch.__exit__(None, None, None)

    stand_ins = {
        "CUDAGraph": Graph,
        "graph": capture,
        "graph_pool_handle": object,
        "Stream": object,
        "stream": nullcontext,
        "synchronize": lambda: None,
        "empty_cache": lambda: released.append("cache"),
        "set_sync_debug_mode": set_sync_debug_mode,
    }
    monkeypatch.setattr(graphs, "cuda", SimpleNamespace(**stand_ins))
    monkeypatch.setattr(graphs, "gc", SimpleNamespace(collect=lambda: None))
    for name in ("_cuda_endAllocateToPool", "_cuda_releasePool"):
        monkeypatch.setattr(
            torch._C, name, lambda *_, name=name: released.append(name), raising=False
        )
    monkeypatch.setattr(Recurrent, "fused", False)  # numba's work cannot be recorded
    monkeypatch.setattr(ops, "suits_cpu_kernels", lambda _: False)
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)
    monkeypatch.setattr(graphs, "BATCHES_PER_GRAPH", 2)
    return released


def few(name="stanford_reader", passages=8, **changes):
    return started(name, corpus_of(random_questions(0, passages, longest=6)), **changes)


def compared(start):
    graphed = trained(start, start.plans, graphs=True)
    assert_same_training(graphed, trained(start, start.plans), start)
    return graphed


@pytest.mark.parametrize(("optimizer", "grouped"), [("sgd", False), ("adam", True)])
def test_replays_of_padded_batches_make_the_same_updates(optimizer, grouped):
    rate = 1.0 if optimizer == "sgd" else 0.002
    start = few(
        optimizer=optimizer, group_by_passage=grouped, learning_rate=rate, attention_loss=0.5
    )
    graphed = compared(start).fast_update.graphs
    sizes = [shape.P * shape.T + shape.B * shape.L for shape in graphed.captured]
    assert len(sizes) == len(start.plans) // 2 > 1 and sizes == sorted(sizes, reverse=True)
    assert not grouped or any(padded.B > shape.B for shape, padded in graphed.shapes.items())


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in READERS if name != "stanford_reader"])
def test_other_readers_can_be_captured(name):
    recipe = SYSTEMS[name].defaults | SYSTEMS[name].fixed | {"shuffle_entities": False}
    start = few(name, 4, **recipe, group_by_passage=True, hops=2)
    assert compared(start).fast_update.graphs.captured


def test_a_new_rate_needs_no_new_capture():
    start = few(passages=3)
    graphed = trained(start, start.plans, graphs=True)
    plain = trained(start, start.plans)
    before = dict(graphed.fast_update.graphs.captured)
    for trainer in (graphed, plain):
        trainer.update(start.plans[0], 5.0)
    assert_same_training(graphed, plain, start)
    after = graphed.fast_update.graphs.captured
    assert before and all(after[shape].graph is before[shape].graph for shape in before)


def assert_dropped(trainer, capsys, said):
    (line,) = capsys.readouterr().err.splitlines()
    assert "without CUDA graphs" in line and said in line
    assert not trainer.fast_update.graphs.captured


@pytest.mark.parametrize(
    ("loss", "said"),
    [
        (
            lambda scores, answers: F.cross_entropy(scores, answers) + 0 * answers.max().item(),
            "synchronizing",
        ),
        (
            lambda scores, answers: F.cross_entropy(scores, answers, reduction="sum"),
            "padding changes the loss",
        ),
        (
            lambda scores, answers: F.cross_entropy(
                scores, torch.from_numpy(answers.numpy().copy())
            ),
            "a replay gives",
        ),
        (lambda scores, answers: F.cross_entropy(scores, answers, label_smoothing=0.1), "padding"),
    ],
)
def test_a_reader_that_does_not_suit_graphs_trains_all_the_same(loss, said, monkeypatch, capsys):
    monkeypatch.setattr(StanfordReader, "loss", staticmethod(loss))
    assert_dropped(compared(few(group_by_passage=True)), capsys, said)


@pytest.mark.parametrize("failure", [RuntimeError, torch.OutOfMemoryError])
def test_a_failed_capture_drops_every_graph_and_releases_the_pool(
    failure, card, monkeypatch, capsys
):
    end = Graph.capture_end
    ended = []

    def failing(graph):
        ended.append(end(graph))
        if len(ended) == 2:
            raise failure("no room\nand more")

    monkeypatch.setattr(Graph, "capture_end", failing)
    assert_dropped(compared(few()), capsys, "no room")
    assert card == ["_cuda_endAllocateToPool", "_cuda_releasePool", "cache"]


def test_scoring_dev_gets_the_graphs_memory_if_it_runs_out(capsys):
    start = few(passages=3)
    trainer = trained(start, start.plans, graphs=True)
    progress = Progress(len(start.plans))
    predict = trainer.reader.predict

    def needing_room(*arguments):
        if trainer.fast_update.graphs.captured:
            raise torch.OutOfMemoryError("no room")
        return predict(*arguments)

    trainer.reader.predict = needing_room
    evaluate(trainer, start.batches, progress, None)
    assert_dropped(trainer, capsys, "no room")
    assert len(progress.history) == 1


@pytest.mark.parametrize("grouped", [False, True])
def test_a_few_shapes_hold_every_batch(grouped):
    corpus = corpus_of(random_questions(1, passages=80))
    shapes = [plan.shape for plan in plan_batches(corpus, 5, grouped)]
    for shape, padded in graphs.padded_shapes(shapes).items():
        assert all(size <= room for size, room in zip(shape, padded, strict=True))
        assert padded.K > 1 or padded.P == padded.B


@pytest.mark.slow
def test_a_whole_training_on_cnn_needs_few_captures_and_little_padding(monkeypatch):
    monkeypatch.setattr(graphs, "BATCHES_PER_GRAPH", 8)
    found = count_shapes("cnn_full")
    assert found["captures"] <= 100 and 1 < found["padding"] <= 1.25


def test_excerpts_run_between_replays_without_taking_the_graphs_gradients():
    start = few(passages=4, optimizer="adam", learning_rate=0.002, trained_words=2)
    plans = [
        start.plans[0],
        start.excerpts.shorten(start.plans[-1], 1, np.random.default_rng(0)),
        *start.plans,
    ]
    graphed = trained(start, plans, graphs=True)
    assert graphed.fast_update.graphs.captured
    assert_same_training(graphed, trained(start, plans), start)
