"""An update for a CPU, which cannot afford to make, measure and scale a gradient for every word of the vocabulary."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn


class SparseTables:
    """Within `with`, a module's embedding tables get gradients for only the rows that were looked up."""

    def __init__(self, module: nn.Module) -> None:
        tables = [layer for layer in module.modules() if isinstance(layer, nn.Embedding)]
        self.tables = [
            table for table in tables if not table.scale_grad_by_freq and not table.sparse
        ]
        self.zeros: dict[
            Tensor, Tensor
        ] = {}  # whole gradients, for an optimiser with moments, which moves every row

    def __enter__(self) -> None:
        for table in self.tables:
            table.sparse = True

    def __exit__(self, *_: object) -> None:
        for table in self.tables:
            table.sparse = False

    def step(self, optimizer: torch.optim.Optimizer, clip_norm: float) -> None:
        """The same as `clip_grad_norm_` and then `optimizer.step()`."""
        rates = {
            x: group["lr"]
            for group in optimizer.param_groups
            for x in group["params"]
            if x.grad is not None
        }
        rows = {x: _summed_rows(x.grad) for x in rates if x.grad.is_sparse}
        gradients = [rows[x][1] if x in rows else x.grad for x in rates]
        norm = nn.utils.get_total_norm(gradients)
        if not norm <= clip_norm:
            torch._foreach_mul_(gradients, clip_norm / (norm + 1e-6))
        for x, (used, gradient) in rows.items():
            x.grad = None
            if isinstance(optimizer, torch.optim.SGD):
                x.data.index_add_(0, used, gradient, alpha=-rates[x])
            else:
                if x not in self.zeros:
                    self.zeros[x] = torch.zeros_like(x)
                x.grad = self.zeros[x]
                x.grad.numpy()[used.numpy()] = (
                    gradient.numpy()
                )  # numpy copies whole rows, and torch each value
        optimizer.step()
        for x in rows.keys() & self.zeros.keys():
            self.zeros[x].numpy()[rows[x][0].numpy()] = 0


def _summed_rows(gradient: Tensor) -> tuple[Tensor, Tensor]:
    """The rows of a table that were used, and the gradient of each."""
    ids = gradient._indices()[0].numpy()
    order = np.argsort(
        ids.astype(np.min_scalar_type(len(gradient))), kind="stable"
    )  # 16 bits get a radix sort
    firsts = np.flatnonzero(np.diff(ids[order], prepend=-1))
    sums = F.embedding_bag(
        torch.from_numpy(order), gradient._values(), torch.from_numpy(firsts), mode="sum"
    )
    return torch.from_numpy(ids[order[firsts]]), sums
