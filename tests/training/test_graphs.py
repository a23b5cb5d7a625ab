"""The graphed step, on a stand-in for CUDA graphs. Like them, it replays the captured operations on the same memory,
with no Python in between, so whatever a step wrongly takes from the host is stale in the replay."""

import warnings
from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

from benchmarks.made import cnn_like
from rclib.gru.birnn import Recurrent
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import SYSTEMS
from rclib.training import graphs
from rclib.training.steps import GraphedStep, Step
from tests.training.test_batches import batches_of
from tests.training.test_steps import assert_same_training, started, trained

aten = torch.ops.aten
WAITS = {aten._local_scalar_dense.default, aten.nonzero.default, aten.masked_select.default, aten._unique2.default}


class Watch(TorchDispatchMode):
    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in WAITS:
            warnings.warn(graphs.READ_BACK, stacklevel=1)
        return operation(*args, **kwargs or {})


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.overwritten = [], []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if operation in WAITS:
            raise RuntimeError("operation not permitted when stream is capturing\nand more")
        kwargs = kwargs or {}
        if operation.namespace != "aten" or operation.is_view or torch.Tag.inplace_view in operation.tags:
            return operation(*args, **kwargs)
        given = dict(zip((each.name for each in operation._schema.arguments), args, strict=False)) | kwargs
        written = [given.get(a.name) for a in operation._schema.arguments if a.alias_info and a.alias_info.is_write]
        self.overwritten += [(t.data, t.clone()) for t in tree_leaves(written) if t is not None]
        result = operation(*args, **kwargs)
        self.operations.append((operation, *tree_map_only(torch.Tensor, lambda t: t.data, (args, kwargs, result))))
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
            for old, new in zip(tree_leaves(result), tree_leaves(operation(*args, **kwargs)), strict=True):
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

    watch, stream = Watch(), SimpleNamespace(wait_stream=lambda other: None)
    stand_ins = {
        "CUDAGraph": Graph,
        "graph": capture,
        "graph_pool_handle": object,
        "Stream": lambda device: stream,
        "current_stream": lambda device: stream,
        "stream": nullcontext,
        "get_sync_debug_mode": lambda: 0,
        "set_sync_debug_mode": lambda mode: watch.__enter__() if mode else watch.__exit__(None, None, None),
    }
    monkeypatch.setattr(graphs, "torch", SimpleNamespace(cuda=SimpleNamespace(**stand_ins), zeros=torch.zeros))
    monkeypatch.setattr(Recurrent, "fused", False)  # numba's work cannot be recorded
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


def alike(cuts, count=5):
    """Different batches that share the commonest bucket."""
    buckets = [cut.shape.bucket() for cut in cuts]
    found = [cut for cut in cuts if cut.shape.bucket() == max(buckets, key=buckets.count)]
    assert len(found) > 2
    return (found * 2)[:count]


def compared(system, batches, cuts):
    graphed = trained(GraphedStep, system, batches, cuts)
    assert_same_training(graphed, trained(Step, system, batches, cuts), system.reader)
    return graphed


@pytest.mark.parametrize(
    ("optimizer", "grouped"), [("sgd", False), ("adam", True), pytest.param("rmsprop", True, marks=pytest.mark.slow)]
)
def test_replays_make_the_same_updates(optimizer, grouped):
    rate = 1.0 if optimizer == "sgd" else 0.002
    system, batches, cuts = started(optimizer=optimizer, group_by_passage=grouped, learning_rate=rate, clip_norm=0.01)
    step = compared(system, batches, alike(cuts))
    assert step.replayed and (len(step.graphs.graphs), step.graphs.replays) == (1, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["deep_lstm", "impatient_reader", "window_memnet_selfsup", "gated_attention", "match_reader"]
)
def test_other_readers_can_be_captured(name):
    system, batches, cuts = started(
        name, **{**SYSTEMS[name].fixed, "shuffle_entities": False}, group_by_passage=True, hops=2
    )
    assert compared(system, batches, alike(cuts, 4)).replayed


@pytest.mark.slow
def test_a_new_rate_is_taken_up():
    system, batches, cuts = started(optimizer="sgd")
    steps = [trained(kind, system, batches, alike(cuts, 3)) for kind in (GraphedStep, Step)]
    for step in steps:
        step.set_rate(5 * system.settings.learning_rate)
        step(alike(cuts)[0])
    assert_same_training(*steps, system.reader)
    assert steps[0].graphs.replays == 2


@pytest.mark.slow
@pytest.mark.parametrize(("first", "said"), [(1, "waits for the card"), (3, "not permitted")])
def test_a_reader_that_cannot_be_captured_trains_all_the_same(first, said, monkeypatch, capsys):
    system, batches, cuts = started()
    loss = type(system.reader).loss

    def reading_back(self, batch):
        self.calls = getattr(self, "calls", 0) + 1
        return loss(self, batch) + 0 * (batch.answers.max().item() if self.calls >= first else 0)

    monkeypatch.setattr(type(system.reader), "loss", reading_back)
    assert not compared(system, batches, alike(cuts)).replayed
    (line,) = capsys.readouterr().err.splitlines()
    assert "without CUDA graphs" in line and said in line


def test_shapes_beyond_the_limit_run_directly(monkeypatch):
    monkeypatch.setattr(graphs, "MOST_GRAPHS", 0)
    system, batches, cuts = started()
    assert not compared(system, batches, alike(cuts, 3)).graphs.graphs


@pytest.mark.parametrize("grouped", [False, True])
def test_buckets_hold_their_batches_with_little_to_spare(grouped):
    cuts = batches_of(corpus_of(cnn_like(60, ragged=True))).cut(5, grouped)
    for cut in cuts:
        shape, bucket = cut.shape, cut.shape.bucket()
        assert all(size <= room for size, room in zip(shape, bucket, strict=True))
        assert bucket.B == shape.B and (bucket.P == bucket.B) == (bucket.K == 1) == (shape.K == 1)
        assert max(shape.T + 64, 1.25 * shape.T) > bucket.T
    assert len({cut.shape.bucket() for cut in cuts}) < 20 < len({cut.shape for cut in cuts})
