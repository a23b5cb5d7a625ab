"""CUDA graphs. A pass is hundreds of small kernels, which take longer to launch than to run.

A graph launches them all at once, but for one shape and from fixed addresses. So batches are padded
to a few shapes, and each is captured once, before the first update. The optimiser stays outside, so
its rate can change. The reader, batches, plans and shapes are those of `rclib.data`.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, cuda
from torch.nn.utils import parameters_to_vector

from rclib.util import machine
from rclib.util.randomness import keeping_random_state, keeping_torchs_state

MOST_GRAPHS = 100
BATCHES_PER_GRAPH = 8  # on average, at the least: a capture costs several updates
TOLERANCE = 0.01  # of the checks, which must allow for TF32


class Split(NamedTuple):
    """A group of shapes, in the two parts that would save the most padding."""

    tokens_saved: int
    smaller: np.ndarray
    larger: np.ndarray


def padded_shapes(shapes: list[Any]) -> dict[Any, Any]:
    """A larger shape for each of these, from among a few that are chosen to add the fewest tokens.

    A group is padded to its largest sizes. All begin in one, and each round makes the best split.
    """
    sizes = np.array(shapes)
    most_groups = min(MOST_GRAPHS, len(shapes) // BATCHES_PER_GRAPH)
    groups = [_best_split(sizes, np.arange(len(shapes)))]
    while len(groups) < most_groups and groups[-1].tokens_saved > 0:
        best = groups.pop()
        groups.append(_best_split(sizes, best.smaller))
        groups.append(_best_split(sizes, best.larger))
        groups.sort(key=lambda group: group.tokens_saved)

    padded = {}
    for group in groups:
        members = np.concatenate([group.smaller, group.larger])
        largest = shapes[0]._make(sizes[members].max(axis=0).tolist())
        for member in members:
            padded[shapes[member]] = largest._replace(padded=True)
    return padded


def tokens(sizes: np.ndarray) -> np.ndarray:
    """The tokens in each of some shapes, padding included."""
    P, B, T, L = sizes.T[:4]
    return P * T + B * L


def _best_split(sizes: np.ndarray, members: np.ndarray) -> Split:
    """At a value of P, B, T or L."""
    first_counts = np.arange(len(members))  # split i has the first i members, and then the rest
    rest_counts = len(members) - first_counts
    splits = []
    for column in range(4):
        order = members[np.argsort(sizes[members, column], kind="stable")]
        up_to = tokens(np.maximum.accumulate(sizes[order]))
        first_tokens = np.roll(up_to, 1)
        rest_tokens = tokens(np.maximum.accumulate(sizes[order[::-1]]))[::-1]
        unsplit = up_to[-1]
        saved = first_counts * (unsplit - first_tokens) + rest_counts * (unsplit - rest_tokens)
        best = saved.argmax()
        splits.append(Split(saved[best], smaller=order[:best], larger=order[best:]))
    return max(splits, key=lambda split: split.tokens_saved)


class Captured(NamedTuple):
    graph: cuda.CUDAGraph
    batch_index: Tensor  # its input
    loss: Tensor  # its output


class Graphs:
    """A reader's backward passes. A fault in one graph drops them all, as they share memory."""

    def __init__(self, reader: Any, batches: Any, plans: list[Any], weights: list[Any]) -> None:
        self.reader = reader
        self.batches = batches
        self.plans = plans
        self.weights = weights
        self.enabled = False
        self.shapes: dict[Any, Any] = {}  # from a plan's to its graph's
        self.captured: dict[Any, Captured] = {}

    def ready(self) -> bool:
        """Whether `backward` can be used. The first call captures the graphs."""
        if self.enabled and not self.captured:
            reason = None
            try:
                self._capture_all()
            except RuntimeError as error:  # one that is not the graphs' comes again without them
                reason = str(error)
            if reason is not None:
                self._drop(reason)
        return self.enabled

    def backward(self, plan: Any) -> Tensor:
        """The loss on a batch. Its gradients replace those in the weights' `grad`."""
        padded = self._padded(plan)
        captured = self.captured[padded.shape]
        captured.batch_index.copy_(self.batches.index(padded))
        captured.graph.replay()
        return captured.loss

    def making_room(self, work: Callable[[], Any]) -> Any:
        """The result of other work on the card, which gets the graphs' memory if it runs out."""
        if not self.enabled:
            return work()
        try:
            return work()
        except torch.OutOfMemoryError as error:
            reason = str(error)
        self._drop(reason)
        return work()

    def _drop(self, reason: str) -> None:
        """Call it outside the `except`, where the traceback would keep the memory in use."""
        self.enabled = False
        self.captured = {}
        cuda.empty_cache()
        first_line = reason.strip().partition("\n")[0]
        notice = f"Training without CUDA graphs, which is slower: {first_line}"
        print(notice, file=machine.notices())

    def _padded(self, plan: Any) -> Any:
        return plan._replace(shape=self.shapes[plan.shape])

    def _capture_all(self) -> None:
        """No weight changes."""
        self.shapes = padded_shapes([plan.shape for plan in self.plans])
        plans_by_shape: dict[Any, list[Any]] = {}
        for plan in self.plans:
            plans_by_shape.setdefault(self.shapes[plan.shape], []).append(plan)
        # A later graph reuses the pool's memory only where it fits.
        largest_first = sorted(plans_by_shape, key=lambda shape: -tokens(np.array(shape)))

        for weight in self.weights:
            weight.grad = torch.zeros_like(weight)  # every graph writes to these
        gc.collect()  # freeing an earlier run's graph in the middle of a capture would spoil it
        pool = cuda.graph_pool_handle()
        stream = cuda.Stream()  # one for all, as libraries keep their workspaces by stream
        cuda.synchronize()
        try:
            with cuda.stream(stream), keeping_random_state(self.batches.device):
                for shape in largest_first:
                    plans = plans_by_shape[shape]
                    self._check_padding(plans[0])
                    self._capture(plans[0], plans[-1], pool, stream)
        finally:
            self.reader.train()
            cuda.synchronize()

    @torch.no_grad()
    def _check_padding(self, plan: Any) -> None:
        self.reader.eval()  # for no dropout
        padded_loss = self.reader.loss(self.batches.assemble(self._padded(plan)))
        loss = self.reader.loss(self.batches.assemble(plan))
        _check("padding changes the loss", padded_loss, loss)
        self.reader.train()

    def _capture(self, plan: Any, other: Any, pool: Any, stream: cuda.Stream) -> None:
        """Capture the shape of a plan, and check its replay on another plan of that shape."""
        padded = self._padded(plan)
        index = self.batches.index(padded)
        other_index = self.batches.index(self._padded(other))
        gradients = [weight.grad for weight in self.weights]

        def backward(index: Tensor) -> Tensor:
            torch._foreach_zero_(gradients)
            loss = self.reader.loss(self.batches.assemble(padded, training=True, index=index))
            loss.backward()
            return loss.detach()

        # The eager pass is also a rehearsal: waiting for the card is safer found here than in a
        # capture. Only torch's draws are repeated, as a replay could not make any others afresh.
        with keeping_torchs_state(self.batches.device), _refusing_to_wait():
            eager_loss = backward(other_index)
            eager_gradients = parameters_to_vector(gradients)

        graph = cuda.CUDAGraph()
        try:
            with cuda.graph(graph, pool, stream):
                self.captured[padded.shape] = Captured(graph, index, backward(index))
        except RuntimeError:
            _end_failed_capture(self.batches.device, pool)
            raise

        loss = self.backward(other)
        replayed = parameters_to_vector(gradients)
        _check("a replay gives another loss than the eager step", loss, eager_loss)
        _check("a replay gives other gradients than the eager step", replayed, eager_gradients)


@contextmanager
def _refusing_to_wait() -> Iterator[None]:
    """Within this, reading a value back from the card is an error."""
    with warnings.catch_warnings(action="ignore"):  # torch warns that this is a prototype
        cuda.set_sync_debug_mode("error")
    try:
        yield
    finally:
        cuda.set_sync_debug_mode(0)


def _check(fault: str, found: Tensor, wanted: Tensor) -> None:
    if not (found - wanted).norm() <= TOLERANCE * wanted.norm():  # or either has a NaN
        raise RuntimeError(fault)


def _end_failed_capture(device: torch.device, pool: Any) -> None:
    """torch leaves the pool held (pytorch#180395), and its generator capturing until one ends."""
    with suppress(RuntimeError):  # the first call refuses if the capture did end
        torch._C._cuda_endAllocateToPool(device.index, pool)
        torch._C._cuda_releasePool(device.index, pool)
    with suppress(RuntimeError):
        graph = cuda.CUDAGraph()
        graph.capture_begin()
        torch.zeros(1, device=device)
        graph.capture_end()
