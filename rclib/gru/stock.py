"""A bidirectional layer from torch's own one-way layers, which on CUDA are cuDNN's.

A stock bidirectional layer starts its backward direction in the padding, and packing, the usual
cure, is slow. Here the backward direction reads every row reversed within that row's own length.
"""

import torch
from torch import Tensor, nn


def stock_rnn(
    x: Tensor, lengths: Tensor, left_to_right: nn.Module, right_to_left: nn.Module
) -> Tensor:
    """The states [B, T, 2H] over x [B, T, D], zero beyond lengths [B]."""
    position = torch.arange(x.shape[1], device=x.device)
    padding = position >= lengths[:, None]  # [B, T]
    mirror = torch.where(padding, position, lengths[:, None] - 1 - position)  # its own inverse
    rightwards, _ = left_to_right(x)
    leftwards, _ = right_to_left(at(x, mirror))
    states = torch.cat([rightwards, at(leftwards, mirror)], dim=2)
    return states.masked_fill(padding[:, :, None], 0.0)


def at(states: Tensor, positions: Tensor) -> Tensor:
    """Each row's states [B, T, h] at its positions [B, M]: [B, M, h]."""
    return states.gather(1, positions[:, :, None].expand(-1, -1, states.shape[2]))
