"""The fast update: the step of `Trainer.plain_update` in `rclib/train.py`, in less time.

- On a CPU, a word table gets gradients only for the rows that were looked up (`cpu/sparse.py`),
  and products are in bfloat16 where that pays (`cpu/precision.py`).
- On a card, the forward and backward pass is replayed from a CUDA graph (`cuda/graphs.py`), and
  nothing is read back.
- With `trained_words`, the optimiser is given only the rows that learn.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rclib.gru.cpu.precision import use_bfloat16
from rclib.gru.cpu.sparse import SparseTables
from rclib.gru.cuda.graphs import Graphs


class FastUpdate:
    """For a `rclib.train.Trainer` that has made no update yet."""

    def __init__(self, trainer: Any) -> None:
        self.reader = trainer.reader
        self.batches = trainer.batches
        self.optimizer = trainer.optimizer
        self.config = trainer.config
        module = self.reader.module
        on_cpu = self.batches.device.type == "cpu"

        self.trained_parts: dict[Tensor, Tensor] = {}  # of word tables, whose memory they share
        for table, rows in trainer.trained_rows.items():
            self.trained_parts[table] = table.detach()[:rows]
        for group in self.optimizer.groups:
            group["params"] = self._with_parts(group["params"])
        self.weights = self._with_parts(trainer.weights)

        wants_bfloat16 = self.config.bfloat16 and on_cpu
        self.in_bfloat16 = use_bfloat16(module, self.optimizer.algorithm, wants_bfloat16)
        self.sparse = SparseTables(module) if on_cpu else None
        self.graphs = Graphs(self.reader, self.batches, trainer.plans, trainer.weights)
        # BatchNorm would take the questions that fill up a graph's batch into its statistics.
        suits_graphs = not on_cpu and not self.reader.has_batch_norm
        self.graphs.enabled = self.config.cuda_graphs and suits_graphs

    def __call__(self, plan: Any) -> Tensor:
        """Make the update for a `BatchPlan`, and return its loss."""
        loss = self._backward(plan)
        for table, part in self.trained_parts.items():
            part.grad = first_rows(table.grad, len(part))
        if self.sparse:
            self.sparse.clip_and_step(self.optimizer, self.config.clip_norm)
        else:
            nn.utils.clip_grad_norm_(self.weights, self.config.clip_norm)
            self.optimizer.step()
        return loss

    def predict(self, dev: Any) -> np.ndarray:
        """`Reader.predict`, which gets the graphs' memory if the card runs out."""
        return self.graphs.making_room(lambda: self.reader.predict(dev, self.config.batch_size))

    def _with_parts(self, weights: list[Tensor]) -> list[Tensor]:
        return [self.trained_parts.get(weight, weight) for weight in weights]

    def _backward(self, plan: Any) -> Tensor:
        """The loss, whose gradients replace those in the weights' `grad`."""
        is_excerpt = plan.kept is not None  # whose shape is not known in advance
        if not is_excerpt and self.graphs.ready():
            return self.graphs.backward(plan)
        self.reader.module.zero_grad(set_to_none=not self.graphs.captured)
        batch = self.batches.assemble(plan, training=True)
        if self.sparse:
            with self.sparse.gradients():
                loss = self.reader.loss(batch)
                loss.backward()
        else:
            loss = self.reader.loss(batch)
            loss.backward()
        return loss.detach()


def first_rows(gradient: Tensor | None, count: int) -> Tensor | None:
    """Those of a table's gradient, as a dense tensor."""
    if gradient is None:
        return None
    if not gradient.is_sparse:
        return gradient[:count]
    rows = gradient._indices()[0].clamp(max=count)  # all the later ones are added to a spare row
    dense = torch.zeros(count + 1, gradient.shape[1])
    dense.index_add_(0, rows, gradient._values())
    return dense[:count]
