"""The recurrent layers, exact on padded batches. Each call takes the fastest path that applies, and notes which."""

from typing import Any

import torch
from torch import Tensor, nn

from rclib.gru.cpu import ops
from rclib.gru.stock import at, stock_rnn

CELLS = {"gru": nn.GRU, "lstm": nn.LSTM}


class Recurrent(nn.Module):
    """A layer with several paths. They use the same parameters, so checkpoints move between them."""

    fused: bool = True  # use rclib's compiled kernels where they apply
    overlap: bool = False  # with cuDNN, run two directions on two streams
    trains_in_bfloat16: bool = False  # on a CPU; scoring is always in float32
    ran: str = ""  # the path that the last call took

    def _suits_cpu_kernels(self, x: Tensor) -> bool:
        return self.fused and all(map(ops.suits_cpu_kernels, (x, *self.parameters())))

    def _uses_bfloat16(self) -> bool:
        return self.trains_in_bfloat16 and self.training and torch.is_grad_enabled()

    def _on_fused_cpu(self, x: Tensor, lengths: Tensor, *layers: nn.RNNBase) -> Tensor | None:
        """The states, if everything is in float32 on the CPU. If not, the stock path is noted."""
        cell = layers[0].mode
        if not self._suits_cpu_kernels(x):
            self.ran = (
                f"cuDNN {cell}" if x.is_cuda and torch.backends.cudnn.enabled else f"stock {cell}"
            )
            return None
        from rclib.gru.cpu.fused import fused_rnn  # numba is loaded only where it is used

        self.ran = f"fused {cell}"
        return fused_rnn(x, lengths, layers, self._uses_bfloat16())


class BiRNN(Recurrent):
    """One bidirectional GRU or LSTM layer."""

    def __init__(self, input_size: int, hidden_size: int, cell: str = "gru") -> None:
        super().__init__()
        if cell not in CELLS:
            raise ValueError(f"cell must be 'gru' or 'lstm', not {cell!r}")
        self.left_to_right = CELLS[cell](input_size, hidden_size, batch_first=True)
        self.right_to_left = CELLS[cell](input_size, hidden_size, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """Encode x [B, T, D], whose rows hold lengths [B] >= 1 tokens, as states [B, T, 2H], zero in the padding."""
        layers = self.left_to_right, self.right_to_left
        if self.fused and self._suits_cuda_kernel(x):
            from rclib.gru.cuda.fused import fused_gru, kernels_for

            if kernels := kernels_for(self.left_to_right.hidden_size, x.device):
                self.ran = "rclib's CUDA GRU kernel"
                return fused_gru(kernels, x, lengths, *layers)
        states = self._on_fused_cpu(x, lengths, *layers)
        return stock_rnn(x, lengths, *layers, overlap=self.overlap) if states is None else states

    def _suits_cuda_kernel(self, x: Tensor) -> bool:
        in_place = all(t.device == x.device and t.dtype == torch.float32 for t in self.parameters())
        return _is_on_card(x) and in_place and isinstance(self.left_to_right, nn.GRU)


class OneWayLSTM(Recurrent, nn.LSTM):
    """`nn.LSTM`, of one layer, that is called as `BiRNN` is."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:  # type: ignore[override]
        """[B, T, H] for x [B, T, D]. What lies beyond lengths [B] is finite, and means nothing."""
        states = self._on_fused_cpu(x, lengths, self)
        return super().forward(x)[0] if states is None else states


def encode_words(
    rnn: Any, table: Any, ids: Tensor, lengths: Tensor, dropout: float = 0.0
) -> Tensor:
    """The same as `rnn(F.dropout(table(ids), dropout), lengths)`, for ids [B, T].

    For a `BiRNN` on a CPU it is quicker: the vectors [B, T, D] are never made, and a word's tokens share its work.
    """
    is_plain = (
        _is_exactly(rnn, BiRNN)
        and _is_exactly(table, nn.Embedding)
        and not table.scale_grad_by_freq
    )
    if not (is_plain and rnn._suits_cpu_kernels(table.weight) and 0 <= dropout < 1):
        return rnn(ops.dropout(table(ids), dropout), lengths)
    from rclib.gru.cpu.fused import fused_rnn_over_words

    rnn.ran = f"fused {rnn.left_to_right.mode}"
    layers = rnn.left_to_right, rnn.right_to_left
    return fused_rnn_over_words(table, ids, lengths, layers, dropout, rnn._uses_bfloat16())


def _is_exactly(layer: nn.Module, kind: type) -> bool:
    """A subclass or a hook may do more than the class does, and must be called in the usual way."""
    hooks = (
        layer._forward_hooks,
        layer._forward_pre_hooks,
        layer._backward_hooks,
        layer._backward_pre_hooks,
    )
    return type(layer) is kind and not any(hooks)


def _is_on_card(x: Tensor) -> bool:
    return x.is_cuda


def ends(states: Tensor, lengths: Tensor) -> Tensor:
    """Each direction's final state, [B, 2H]: the forward one at the last token, the backward one at the first."""
    rightwards, leftwards = states.chunk(2, dim=2)
    return torch.cat([at(rightwards, lengths[:, None] - 1), leftwards[:, :1]], dim=2)[:, 0]
