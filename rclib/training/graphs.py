"""CUDA graphs. A step is hundreds of small kernels, and launching them takes longer than running them.

A graph launches them all at once, but for one shape and from fixed addresses. So batches are padded to a few shapes. A
shape's first batch runs directly, as a rehearsal; its second is captured; and from then on it is replayed.
"""

import gc
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch
from torch import Tensor

from rclib import machine
from rclib.data.batches import Cut, Shape, padded

MOST_GRAPHS = 1000  # each takes some memory; shapes that come later than these are rare, and run directly
READ_BACK = "called a synchronizing CUDA operation"  # the words of torch's warning


class Graphs:
    """Does `work(places, shape)` exactly once for each cut. It must leave its results in tensors that outlive it."""

    def __init__(self, work: Callable[[Tensor, Shape], None], device: torch.device) -> None:
        self.work, self.device = work, device
        self.stream = torch.cuda.Stream(device)  # libraries set up their workspaces for the stream that rehearses
        self.places: dict[Shape, Tensor] = {}  # the input of each rehearsed shape
        self.started, self.replays, self.refusal = False, 0, ""
        self.forget()

    def forget(self) -> None:
        """Capture afresh, because a Python value that the work uses has changed."""
        self.graphs: dict[Shape, torch.cuda.CUDAGraph] = {}
        self.pool = torch.cuda.graph_pool_handle()  # graphs may share memory, as none leaves a result in it

    def __call__(self, cut: Cut) -> None:
        shape = cut.shape.bucket()
        if not self.started or self.refusal:  # the very first step may read back: it checks the kernel, for one
            self._run(cut.places, cut.shape)
            self.started = True
        elif shape not in self.places:
            self._rehearse(padded(cut.places, shape).clone(), shape)
        elif shape in self.graphs or (len(self.graphs) < MOST_GRAPHS and self._capture(shape)):
            self.places[shape][: len(cut.places)].copy_(cut.places)  # any passages of this shape will do as padding
            self.graphs[shape].replay()
            self.replays += 1
        else:
            self._run(cut.places, cut.shape)

    def _run(self, places: Tensor, shape: Shape) -> None:
        main = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(main)
        try:
            with torch.cuda.stream(self.stream):
                self.work(places, shape)
        finally:
            main.wait_stream(self.stream)

    def _rehearse(self, places: Tensor, shape: Shape) -> None:
        """Reading back is what usually spoils a capture, and it is far safer to find that out beforehand."""
        self.places[shape] = places
        with _read_backs() as found:
            self._run(places, shape)
        if found:
            self._refuse(f"the step waits for the card, at {found[0]}")

    def _capture(self, shape: Shape) -> bool:
        """Record the work without doing it. The outer context restores the stream even if the capture cannot end."""
        graph = torch.cuda.CUDAGraph()
        try:
            with _no_collection(), torch.cuda.stream(self.stream), torch.cuda.graph(graph, self.pool, self.stream):
                self.work(self.places[shape], shape)
        except RuntimeError as error:  # a fault that has nothing to do with graphs comes again in the direct run
            self._refuse(str(error).strip().partition("\n")[0])
            self._end_a_capture()
            return False
        self.graphs[shape] = graph
        return True

    def _end_a_capture(self) -> None:
        """A capture that fails leaves torch's random generator believing that it goes on, until another one ends."""
        with suppress(RuntimeError), torch.cuda.stream(self.stream):
            graph = torch.cuda.CUDAGraph()
            graph.capture_begin()
            torch.zeros(1, device=self.device)
            graph.capture_end()

    def _refuse(self, reason: str) -> None:
        self.refusal = reason or "a capture failed"
        self.forget()
        print(f"Training without CUDA graphs, which is slower: {self.refusal}", file=machine.notices())


@contextmanager
def _read_backs() -> Iterator[list[str]]:
    """Afterwards, the lines of code that waited for the card."""
    found: list[str] = []
    before = torch.cuda.get_sync_debug_mode()
    with warnings.catch_warnings(record=True) as caught:  # the first step has shown any other warning
        warnings.simplefilter("always")
        torch.cuda.set_sync_debug_mode("warn")
        try:
            yield found
        finally:
            torch.cuda.set_sync_debug_mode(before)
    found += [f"{each.filename}:{each.lineno}" for each in caught if READ_BACK in str(each.message)]


@contextmanager
def _no_collection() -> Iterator[None]:
    """If the collector freed an earlier run's graph in the middle of a capture, that would spoil it."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
