"""Encoding a passage once for all its questions. The shapes are named as in `rclib/model.py`."""

from typing import NamedTuple

import torch
from torch import Tensor

from rclib.gru.cpu.ops import bmm


class Sharing(NamedTuple):
    """Which of a batch's B questions are on each of its P passages."""

    questions: Tensor  # [P, K] those on each passage, with question 0 in the spare slots
    slots: Tensor  # [B] where each question is in that table, flattened

    @classmethod
    def one_each(cls, passages: Tensor) -> "Sharing":
        """Question i is on passage i, as in the paper's batches."""
        numbers = torch.arange(len(passages), device=passages.device)
        return cls(questions=numbers[:, None], slots=numbers)

    @property
    def passage(self) -> Tensor:
        """[B], which passage each question is on."""
        return self.slots // self.questions.shape[1]

    def group(self, x: Tensor) -> Tensor:
        """[B, ...] -> [P, K, ...]"""
        return x[self.questions]

    def ungroup(self, x: Tensor) -> Tensor:
        """[P, K, ...] -> [B, ...]"""
        return x.flatten(0, 1)[self.slots]

    def per_question(self, x: Tensor) -> Tensor:
        """[P, ...] -> [B, ...]"""
        if self.questions.shape[1] == 1:
            return x
        return x.index_select(0, self.passage)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """[B, n]: each question's row of x [B, m] times its passage's matrix in y [P, m, n]."""
        return self.ungroup(bmm(self.group(x), y))
