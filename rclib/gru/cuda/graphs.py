"""CUDA graphs. A forward and backward pass is hundreds of small kernels, which take longer to launch than to run.

A graph launches them all at once, but for one shape and from fixed addresses. So batches are padded to a few shapes,
and each is captured once, before the first update. The optimiser stays outside, so its rate can change.
`trainer` is a `rclib.train.Trainer`, and cuts and shapes are those of `rclib.data.batches`.
"""

import gc
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor, cuda
from torch.nn.utils import parameters_to_vector

from rclib.util import machine

MOST_GRAPHS = 100
BATCHES_PER_GRAPH = 8  # on average, at the least: a capture costs several updates
TOLERANCE = 0.01  # of the checks, which must allow for TF32


def padded_shapes(shapes: list[Any]) -> dict[Any, Any]:
    """A larger shape for each of these, from among a few that are chosen to add the fewest tokens.

    All begin in one group, which is padded to its largest sizes. Each round makes the split that saves most.
    """
    sizes = np.array(shapes)
    groups = [_best_split(sizes, np.arange(len(sizes)))]
    while len(groups) < min(MOST_GRAPHS, len(sizes) // BATCHES_PER_GRAPH) and groups[-1][0]:
        groups += [_best_split(sizes, part) for part in groups.pop()[1]]
        groups.sort(key=lambda group: group[0])
    padded: dict[Any, Any] = {}
    for members in (np.concatenate(parts) for _, parts in groups):
        largest = shapes[0]._make(sizes[members].max(0).tolist())._replace(padded=True)
        padded |= {shapes[i]: largest for i in members}
    return padded


def tokens(sizes: np.ndarray) -> np.ndarray:
    """The tokens in each of some shapes, padding included."""
    P, B, T, L = sizes.T[:4]
    return P * T + B * L


def _best_split(sizes: np.ndarray, members: np.ndarray) -> tuple[int, list[np.ndarray]]:
    """The most tokens that are saved by splitting a group at a value of P, B, T or L, and the two parts."""
    splits, counts = [], np.arange(len(members))
    for column in range(4):
        order = members[np.argsort(sizes[members, column], kind="stable")]
        below, above = (tokens(np.maximum.accumulate(sizes[way])) for way in (order, order[::-1]))
        saved = counts * (below[-1] - np.roll(below, 1)) + (len(order) - counts) * (
            below[-1] - above[::-1]
        )
        splits.append((saved.max(), np.split(order, [saved.argmax()])))
    return max(splits, key=lambda split: split[0])


class Graphs:
    """A trainer's backward passes. If anything is wrong with one graph, all are dropped, as they share memory."""

    def __init__(self, enabled: bool) -> None:
        self.enabled = enabled
        self.captured: dict[
            Any, tuple[cuda.CUDAGraph, Tensor, Tensor]
        ] = {}  # each with its input and its loss

    def ready(self, trainer: Any) -> bool:
        """Whether `backward` can be used. The first call captures the graphs."""
        if self.enabled and not self.captured:
            self.batches, self.shapes = (
                trainer.batches,
                padded_shapes([cut.shape for cut in trainer.cuts]),
            )
            self._or_drop(lambda: self._capture_all(trainer), RuntimeError)
        return self.enabled

    def backward(self, cut: Any) -> Tensor:
        """The loss on a cut. Its gradients replace those in the weights' `grad`."""
        graph, index, loss = self.captured[shape := self.shapes[cut.shape]]
        index.copy_(self.batches.index(cut._replace(shape=shape)))
        graph.replay()
        return loss

    def making_room(self, work: Callable[[], Any]) -> Any:
        """The result of some other work on the card, which gets the graphs' memory if it runs out."""
        result = self._or_drop(work, torch.OutOfMemoryError) if self.enabled else None
        return work() if result is None else result

    def _or_drop(self, work: Callable[[], Any], failure: type[Exception]) -> Any:
        try:
            return work()
        except (
            failure
        ) as error:  # a fault that has nothing to do with graphs comes again without them
            reason = str(error).strip().partition("\n")[0]
        self.enabled, self.captured = False, {}
        cuda.empty_cache()
        print(f"Training without CUDA graphs, which is slower: {reason}", file=machine.notices())
        return None

    def _capture_all(self, trainer: Any) -> None:
        """The largest first, since a later graph reuses the pool's memory only where it fits. No weight changes."""
        examples: dict[Any, list[Any]] = {}
        for cut in trainer.cuts:
            examples.setdefault(self.shapes[cut.shape], []).append(cut)
        for values in trainer.parameters:
            values.grad = torch.zeros_like(values)  # every graph writes to these
        gc.collect()  # freeing an earlier run's graph in the middle of a capture would spoil it
        pool, stream = (
            cuda.graph_pool_handle(),
            cuda.Stream(),
        )  # libraries keep their workspaces by stream
        cuda.synchronize()
        try:
            with cuda.stream(stream), keeping_random_state(self.batches.device):
                for shape in sorted(examples, key=lambda shape: -tokens(np.array(shape))):
                    self._capture(trainer, examples[shape][0], examples[shape][-1], pool, stream)
        finally:
            trainer.reader.module.train()
            cuda.synchronize()

    def _capture(self, trainer: Any, cut: Any, other: Any, pool: Any, stream: cuda.Stream) -> None:
        """Capture the shape of a cut, and check its replay on another cut of that shape."""
        shape, reader, batches = self.shapes[cut.shape], trainer.reader, self.batches
        padded, gradients = (
            cut._replace(shape=shape),
            [values.grad for values in trainer.parameters],
        )

        def backward(index: Tensor) -> Tensor:
            torch._foreach_zero_(gradients)
            return trainer.backward(batches.assemble(padded, True, index))

        with torch.no_grad():  # and with no dropout
            reader.module.eval()
            _check(
                "padding changes the loss",
                *(reader.loss(batches.assemble(each)) for each in (padded, cut)),
            )
        reader.module.train()

        # The eager pass is also a rehearsal. Waiting for the card would spoil a capture, and is safer found here.
        index, other_index = batches.index(padded), batches.index(other._replace(shape=shape))
        with keeping_random_state(batches.device):
            with warnings.catch_warnings(action="ignore"):  # torch warns that this is a prototype
                cuda.set_sync_debug_mode("error")
            try:
                loss, wanted = backward(other_index), parameters_to_vector(gradients)
            finally:
                cuda.set_sync_debug_mode(0)

        graph = cuda.CUDAGraph()
        try:
            with cuda.graph(graph, pool, stream):
                self.captured[shape] = graph, index, backward(index)
        except RuntimeError:
            _end_failed_capture(batches.device, pool)
            raise
        _check("a replay gives another loss than the eager step", self.backward(other), loss)
        _check(
            "a replay gives other gradients than the eager step",
            parameters_to_vector(gradients),
            wanted,
        )


def _check(fault: str, found: Tensor, wanted: Tensor) -> None:
    if (
        wanted.isfinite().all() and not (found - wanted).norm() <= TOLERANCE * wanted.norm()
    ):  # float16 may overflow
        raise RuntimeError(fault)


def keeping_random_state(device: torch.device) -> Any:
    """After this context, the random generators are as they were before it."""
    return torch.random.fork_rng([device] if device.type == "cuda" else [])


def _end_failed_capture(device: torch.device, pool: Any) -> None:
    """torch leaves the pool held (pytorch#180395), and its random generator capturing until another capture ends."""
    with suppress(RuntimeError):  # the first call refuses if the capture did end
        torch._C._cuda_endAllocateToPool(device.index, pool)
        torch._C._cuda_releasePool(device.index, pool)
    with suppress(RuntimeError):
        graph = cuda.CUDAGraph()
        graph.capture_begin()
        torch.zeros(1, device=device)
        graph.capture_end()
