"""Sparse gradients for word tables. A CPU cannot afford a gradient for every word at each step."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.util.optimizers import Optimizer


class RowGradients(NamedTuple):
    rows: Tensor  # [n] those of a table that were looked up
    values: Tensor  # [n, d] the gradient of each


class SparseTables:
    """A module's embedding tables."""

    def __init__(self, module: nn.Module) -> None:
        self.tables = []
        for layer in module.modules():
            if isinstance(layer, nn.Embedding) and not (layer.scale_grad_by_freq or layer.sparse):
                self.tables.append(layer)
        # An optimiser with moments moves every row, so it needs whole gradients. These are reused.
        self.zeros: dict[Tensor, Tensor] = {}

    @contextmanager
    def gradients(self) -> Iterator[None]:
        """Within this, the tables get gradients for only the rows that are looked up."""
        for table in self.tables:
            table.sparse = True
        try:
            yield
        finally:
            for table in self.tables:
                table.sparse = False

    def clip_and_step(self, optimizer: Optimizer, clip_norm: float) -> None:
        """The same as `clip_grad_norm_` and then `optimizer.step()`."""
        gradients = []
        sparse: list[tuple[Tensor, RowGradients, float]] = []  # a table, its gradient and its rate
        for group in optimizer.groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                if weight.grad.is_sparse:
                    used = sum_by_row(weight.grad)
                    sparse.append((weight, used, group["lr"]))
                    gradients.append(used.values)
                else:
                    gradients.append(weight.grad)

        norm = nn.utils.get_total_norm(gradients)
        if not norm <= clip_norm:  # or is NaN
            torch._foreach_mul_(gradients, clip_norm / (norm + 1e-6))

        for table, used, rate in sparse:
            if isinstance(optimizer.algorithm, torch.optim.SGD):
                table.grad = None
                table.data.index_add_(0, used.rows, used.values, alpha=-rate)
            else:
                table.grad = self._whole_gradient(table, used)
        optimizer.step()
        for table, used, _ in sparse:
            if table in self.zeros:
                self.zeros[table].numpy()[used.rows.numpy()] = 0

    def _whole_gradient(self, table: Tensor, used: RowGradients) -> Tensor:
        if table not in self.zeros:
            self.zeros[table] = torch.zeros_like(table)
        whole = self.zeros[table]
        whole.numpy()[used.rows.numpy()] = used.values.numpy()  # torch would copy value by value
        return whole


def sum_by_row(gradient: Tensor) -> RowGradients:
    """A quicker `coalesce`."""
    ids = gradient._indices()[0].numpy()
    smallest_type = np.min_scalar_type(len(gradient))  # 16 bits get a radix sort
    order = np.argsort(ids.astype(smallest_type), kind="stable")
    firsts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    sums = F.embedding_bag(
        torch.from_numpy(order), gradient._values(), torch.from_numpy(firsts), mode="sum"
    )
    return RowGradients(rows=torch.from_numpy(ids[order[firsts]]), values=sums)
