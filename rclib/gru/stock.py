"""A bidirectional layer from torch's own one-way layers, exact on padded batches. On CUDA they are cuDNN's.

A stock bidirectional layer starts its backward direction in the padding, and packing, the usual cure, is slow. Here
the backward direction reads every row reversed within that row's own length.
"""

from functools import cache

import torch
from torch import Tensor, nn


def stock_rnn(
    x: Tensor,
    lengths: Tensor,
    left_to_right: nn.Module,
    right_to_left: nn.Module,
    overlap: bool = False,
) -> Tensor:
    """The states [B, T, 2H] over x [B, T, D], zero beyond lengths [B]. `overlap` uses two CUDA streams."""
    position = torch.arange(x.shape[1], device=x.device)
    padding = position >= lengths[:, None]  # [B, T]
    mirror = torch.where(
        padding, position, lengths[:, None] - 1 - position
    )  # [B, T], its own inverse
    if (
        overlap and x.is_cuda
    ):  # the side stream forks from the current one and rejoins it, as CUDA graphs need
        main, side = torch.cuda.current_stream(x.device), _side_stream(x.device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            leftwards = _mirrored(right_to_left, x, mirror)
        rightwards = left_to_right(x)[0]
        main.wait_stream(side)
        # The allocator must not reuse these while the stream that did not make them may still be reading them.
        x.record_stream(side)
        mirror.record_stream(side)
        leftwards.record_stream(main)
    else:
        rightwards, leftwards = left_to_right(x)[0], _mirrored(right_to_left, x, mirror)
    return torch.cat([rightwards, leftwards], dim=2).masked_fill(padding[:, :, None], 0.0)


def _mirrored(layer: nn.Module, x: Tensor, mirror: Tensor) -> Tensor:
    """The backward direction's states [B, T, H], in reading order."""
    return at(layer(at(x, mirror))[0], mirror)


def at(states: Tensor, positions: Tensor) -> Tensor:
    """Each row's states [B, T, h] at its positions [B, M]: [B, M, h]."""
    return states.gather(1, positions[:, :, None].expand(-1, -1, states.shape[2]))


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
