"""One update of a reader, run directly or replayed from a CUDA graph. No step reads a value back from the device."""

import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeGuard

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batches, Cut, Shape
from rclib.settings import Settings
from rclib.training.graphs import Graphs

Reader = Any  # a torch module with `loss(batch)`, and `rates()` if some weights get a share of the learning rate


class Step:
    def __init__(self, reader: Reader, batches: Batches, settings: Settings) -> None:
        self.reader, self.batches, self.settings = reader, batches, settings
        self.parameters = [values for values in reader.parameters() if values.requires_grad]
        rates: dict[Tensor, float] = getattr(type(reader), "rates", lambda _: {})(reader)
        shares = sorted({rates.get(values, 1.0) for values in self.parameters}, key=lambda share: (share != 1, share))
        groups = [{"params": [v for v in self.parameters if rates.get(v, 1.0) == s], "share": s} for s in shares]
        self.optimizer = _optimizer(groups, settings, isinstance(self, GraphedStep) and batches.device.type == "cuda")
        Step.set_rate(self, settings.learning_rate)  # no graphs exist yet
        self.total_loss = torch.zeros((), device=batches.device)  # since it was last zeroed
        self.mixed = settings.mixed_precision and batches.device.type == "cuda"
        # Gradients that reach the GRU are too small for 16 bits unless the loss is scaled up. Otherwise this is idle.
        self.scaler = torch.amp.GradScaler("cuda", init_scale=2.0**13, enabled=self.mixed)

    def __call__(self, cut: Cut) -> None:
        self.update(cut.places, cut.shape)

    def update(self, places: Tensor, shape: Shape) -> None:
        self.optimizer.zero_grad()
        with torch.autocast(self.batches.device.type, torch.float16, self.mixed, cache_enabled=False):
            loss = self.reader.loss(self.batches.assemble(places, shape, training=True))
        self.scaler.scale(loss).backward()
        if self.optimizer.defaults.get("fused") and not self.mixed:
            # A fused optimiser divides by `grad_scale` as it goes, so clipping needs no pass of its own.
            norm = _norm([values.grad for values in self.parameters if values.grad is not None])
            vars(self.optimizer)["grad_scale"] = (norm / self.settings.clip_norm).clamp(min=1)
            self.optimizer.step()
        else:
            self.scaler.unscale_(self.optimizer)
            nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm)
            self.scaler.step(self.optimizer)
            self.scaler.update()
        self.total_loss += loss.detach()

    def set_rate(self, rate: float) -> None:
        self.rate = rate
        for group in self.optimizer.param_groups:
            group["lr"] = rate * group["share"]

    @property
    def replayed(self) -> bool:
        """Whether the updates have come from CUDA graphs."""
        return False

    def restore(self, state: dict) -> None:
        """Take an optimiser's moments, keeping the options that suit this device."""
        self.optimizer.load_state_dict({**state, "param_groups": self.optimizer.state_dict()["param_groups"]})


class GraphedStep(Step):
    def __init__(self, reader: Reader, batches: Batches, settings: Settings) -> None:
        super().__init__(reader, batches, settings)
        step = weakref.proxy(self)  # with no cycle, the graphs' memory goes as soon as the step does
        self.graphs = Graphs(lambda places, shape: step.update(places, shape), batches.device)

    def __call__(self, cut: Cut) -> None:
        self.graphs(cut)

    def set_rate(self, rate: float) -> None:
        if rate != self.rate:  # a graph keeps the rate that it was captured with
            self.graphs.forget()
        super().set_rate(rate)

    @property
    def replayed(self) -> bool:
        return self.graphs.replays > 0 and not self.graphs.refusal


class SparseStep(Step):
    """The same update for a CPU, which cannot afford to make, measure and scale a gradient for every word."""

    def __init__(self, reader: Reader, batches: Batches, settings: Settings) -> None:
        super().__init__(reader, batches, settings)
        self.tables = [module for module in reader.modules() if _is_plain_table(module)]
        self.zeros: dict[Tensor, Tensor] = {}  # for an optimiser with moments, which moves every row

    def update(self, places: Tensor, shape: Shape) -> None:
        self.optimizer.zero_grad()
        with _sparse(self.tables):
            loss = self.reader.loss(self.batches.assemble(places, shape, training=True))
        loss.backward()
        given = {values: values.grad for values in self.parameters if values.grad is not None}
        rows = {values: _summed_rows(gradient) for values, gradient in given.items() if gradient.is_sparse}
        gradients = [rows[values][1] if values in rows else gradient for values, gradient in given.items()]
        norm = _norm(gradients)
        if not norm <= self.settings.clip_norm:
            torch._foreach_mul_(gradients, self.settings.clip_norm / (norm + 1e-6))
        for values, (used, gradient) in rows.items():
            values.grad = None
            if self.settings.optimizer == "sgd":
                values.data.index_add_(0, used, gradient, alpha=-self.rate)
            else:
                if values not in self.zeros:
                    self.zeros[values] = torch.zeros_like(values)
                values.grad = self.zeros[values]
                values.grad.numpy()[used.numpy()] = gradient.numpy()  # numpy copies whole rows, and torch each value
        self.optimizer.step()
        for values in rows.keys() & self.zeros.keys():
            self.zeros[values].numpy()[rows[values][0].numpy()] = 0
        self.total_loss += loss.detach()


def _is_plain_table(module: nn.Module) -> TypeGuard[nn.Embedding]:
    return isinstance(module, nn.Embedding) and not module.scale_grad_by_freq and not module.sparse


@contextmanager
def _sparse(tables: list[nn.Embedding]) -> Iterator[None]:
    for table in tables:
        table.sparse = True
    try:
        yield
    finally:
        for table in tables:
            table.sparse = False


def _summed_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of a table that were used, and the gradient of each."""
    ids = gradient._indices()[0].numpy()
    order = np.argsort(ids.astype(np.min_scalar_type(len(gradient))), kind="stable")  # 16 bits get a radix sort
    firsts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    sums = F.embedding_bag(torch.from_numpy(order), gradient._values(), torch.from_numpy(firsts), mode="sum")
    return torch.from_numpy(ids[order[firsts]]), sums


def _norm(gradients: list[Tensor]) -> Tensor:
    return torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))


def make_step(reader: Reader, batches: Batches, settings: Settings) -> Step:
    if batches.device.type == "cpu":
        return SparseStep(reader, batches, settings)
    graphed = settings.cuda_graphs and batches.device.type == "cuda"
    return (GraphedStep if graphed else Step)(reader, batches, settings)


def _optimizer(parameters: list[dict[str, Any]], settings: Settings, captured: bool) -> torch.optim.Optimizer:
    rate = settings.learning_rate
    if settings.optimizer == "adam":
        return torch.optim.Adam(parameters, rate, fused=True, capturable=captured)
    if settings.optimizer == "rmsprop":
        return torch.optim.RMSprop(parameters, rate, alpha=0.95, momentum=0.9, eps=1e-6, capturable=captured)
    return torch.optim.SGD(parameters, rate, fused=True)
