"""The recurrent layers, exact on padded batches. A call takes the fastest path, and notes which."""

from typing import Any

import torch
from torch import Tensor, nn

from rclib.gru.cpu import ops
from rclib.gru.stock import at, stock_rnn

CELLS = {"gru": nn.GRU, "lstm": nn.LSTM}


class Recurrent(nn.Module):
    """A layer with several paths. They share its parameters, so checkpoints move between them."""

    fused: bool = True  # use rclib's compiled kernels where they apply
    trains_in_bfloat16: bool = False  # on a CPU; scoring is always in float32
    ran: str = ""  # the path that the last call took

    def _suits_cpu_kernels(self, x: Tensor) -> bool:
        tensors = [x, *self.parameters()]
        return self.fused and all(ops.suits_cpu_kernels(tensor) for tensor in tensors)

    def _uses_bfloat16(self) -> bool:
        return self.trains_in_bfloat16 and self.training and torch.is_grad_enabled()

    def _on_fused_cpu(self, x: Tensor, lengths: Tensor, *layers: nn.RNNBase) -> Tensor:
        from rclib.gru.cpu.fused import fused_rnn  # numba is loaded only where it is used

        self.ran = f"fused {layers[0].mode}"
        return fused_rnn(x, lengths, layers, self._uses_bfloat16())

    def _note_stock_path(self, x: Tensor, layer: nn.RNNBase) -> None:
        library = "cuDNN" if x.is_cuda and torch.backends.cudnn.enabled else "stock"
        self.ran = f"{library} {layer.mode}"


class BiRNN(Recurrent):
    """One bidirectional GRU or LSTM layer."""

    def __init__(self, input_size: int, hidden_size: int, cell: str = "gru") -> None:
        super().__init__()
        if cell not in CELLS:
            raise ValueError(f"cell must be 'gru' or 'lstm', not {cell!r}")
        self.left_to_right = CELLS[cell](input_size, hidden_size, batch_first=True)
        self.right_to_left = CELLS[cell](input_size, hidden_size, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:
        """The states [B, T, 2H] over x [B, T, D], zero beyond lengths [B], which are at least 1."""
        layers = self.left_to_right, self.right_to_left
        if self.fused and self._suits_cuda_kernel(x):
            from rclib.gru.cuda.fused import fused_gru, kernels_for

            kernels = kernels_for(self.left_to_right.hidden_size, x.device)
            if kernels:
                self.ran = "rclib's CUDA GRU kernel"
                return fused_gru(kernels, x, lengths, *layers)
        if self._suits_cpu_kernels(x):
            return self._on_fused_cpu(x, lengths, *layers)
        self._note_stock_path(x, self.left_to_right)
        return stock_rnn(x, lengths, *layers)

    def _suits_cuda_kernel(self, x: Tensor) -> bool:
        if not (_is_on_card(x) and isinstance(self.left_to_right, nn.GRU)):
            return False
        weights = self.parameters()
        return all(each.device == x.device and each.dtype == torch.float32 for each in weights)


class OneWayLSTM(Recurrent, nn.LSTM):
    """`nn.LSTM`, of one layer, that is called as `BiRNN` is."""

    def __init__(self, input_size: int, hidden_size: int) -> None:
        super().__init__(input_size, hidden_size, batch_first=True)

    def forward(self, x: Tensor, lengths: Tensor) -> Tensor:  # type: ignore[override]
        """[B, T, H] for x [B, T, D]. What lies beyond lengths [B] is finite, and means nothing."""
        if self._suits_cpu_kernels(x):
            return self._on_fused_cpu(x, lengths, self)
        self._note_stock_path(x, self)
        states, _ = super().forward(x)
        return states


def encode_words(
    rnn: Any, table: Any, ids: Tensor, lengths: Tensor, dropout: float = 0.0
) -> Tensor:
    """The same as `rnn(F.dropout(table(ids), dropout), lengths)`, for ids [B, T].

    For a `BiRNN` on a CPU it is quicker: the vectors [B, T, D] are never made, and a word's tokens
    share its work.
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
    """[B, 2H]: the forward state at the last token, and the backward state at the first."""
    rightwards, leftwards = states.chunk(2, dim=2)
    last = at(rightwards, lengths[:, None] - 1)[:, 0]
    first = leftwards[:, 0]
    return torch.cat([last, first], dim=1)
