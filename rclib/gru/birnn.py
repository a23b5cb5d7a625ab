"""The bidirectional recurrent encoder, exact on padded batches.

A stock bidirectional layer starts its backward direction in the padding, and packing, the usual cure, is slow. Here
each direction is a one-way layer, and the backward one reads every row reversed within that row's own length.
"""

from functools import cache
from typing import Literal

import torch
from torch import Tensor, nn

CELLS = {"gru": nn.GRU, "lstm": nn.LSTM}


class BiRNN(nn.Module):
    """One bidirectional GRU or LSTM layer. Every path uses the same parameters, so checkpoints move between them."""

    fused: bool = True  # use the compiled kernels where they apply: a float32 GRU on the CPU
    overlap: bool = False  # on CUDA, run the two directions on two streams

    def __init__(self, input_size: int, hidden_size: int, cell: Literal["gru", "lstm"] = "gru") -> None:
        super().__init__()
        if cell not in CELLS:
            raise ValueError(f"cell must be 'gru' or 'lstm', not {cell!r}")
        self.left_to_right = CELLS[cell](input_size, hidden_size, batch_first=True)
        self.right_to_left = CELLS[cell](input_size, hidden_size, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Encode x [B, T, D], whose rows hold lengths [B] >= 1 tokens, as states [B, T, 2H], zero in the padding."""
        if self.fused and self._fusable(x):
            from rclib.gru.cpu.fused import fused_rnn  # numba is loaded only where it is used

            return fused_rnn(x, lengths, self.left_to_right, self.right_to_left)
        position = torch.arange(x.shape[1], device=x.device)
        padding = position >= lengths[:, None]  # [B, T]
        mirror = torch.where(padding, position, lengths[:, None] - 1 - position)  # [B, T], its own inverse
        if self.overlap and x.is_cuda:
            halves = self._on_two_streams(x, mirror)
        else:
            halves = self.left_to_right(x)[0], self._leftwards(x, mirror)
        return torch.cat(halves, dim=2).masked_fill(padding[:, :, None], 0.0)

    def _fusable(self, x: Tensor) -> bool:
        layer = self.left_to_right
        tensors = (x, *layer.parameters())
        return all(t.is_cpu and t.dtype == torch.float32 for t in tensors)

    def _leftwards(self, x: Tensor, mirror: Tensor) -> Tensor:
        """The backward direction's states [B, T, H], in reading order."""
        return _reorder(self.right_to_left(_reorder(x, mirror))[0], mirror)

    def _on_two_streams(self, x: Tensor, mirror: Tensor) -> tuple[Tensor, Tensor]:
        """Both directions at once. The side stream forks from the current one and rejoins it, as CUDA graphs need."""
        main, side = torch.cuda.current_stream(x.device), _side_stream(x.device)
        side.wait_stream(main)
        with torch.cuda.stream(side):
            leftwards = self._leftwards(x, mirror)
        rightwards = self.left_to_right(x)[0]
        main.wait_stream(side)
        # The allocator must not reuse these while the stream that did not make them may still be reading them.
        x.record_stream(side)
        mirror.record_stream(side)
        leftwards.record_stream(main)
        return rightwards, leftwards


def ends(states: Tensor, lengths: Tensor) -> Tensor:
    """Each direction's final state, [B, 2H]: the forward one at the last token, the backward one at the first."""
    size = states.shape[2] // 2
    last = (lengths - 1)[:, None, None].expand(-1, 1, size)  # [B, 1, H]
    return torch.cat([states[:, :, :size].gather(1, last)[:, 0], states[:, 0, size:]], dim=1)


def _reorder(x: Tensor, order: Tensor) -> Tensor:
    """Rearrange the time steps of x [B, T, D], each row by its own order [B, T]."""
    return x.gather(1, order[:, :, None].expand_as(x))


@cache
def _side_stream(device: torch.device) -> torch.cuda.Stream:
    return torch.cuda.Stream(device)
