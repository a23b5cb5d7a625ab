"""Linear layers in 8-bit integers, which a CPU multiplies about twice as fast as floats.

A Transformer's activations have a few huge dimensions that would use up the 256 levels. So each input dimension is
centred and scaled down by what a sample text shows, the weights take up the difference, and each token then gets a
range of its own.
"""

import platform
from collections.abc import Callable

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

SQUEEZE = 0.3  # the power of a dimension's range that is moved into the weights


def available() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64") and hasattr(
        torch.ops.onednn, "qlinear_pointwise"
    )


class Int8Linear(nn.Module):
    @torch.no_grad()
    def __init__(self, layer: nn.Linear, sample: Tensor) -> None:
        super().__init__()
        centre = sample.mean(0)
        reach = (sample - centre).abs().amax(0) + 1e-6
        squeeze = (reach / reach.median()).clamp(min=1) ** SQUEEZE
        weight = layer.weight * squeeze
        # Without VNNI, the products of two neighbouring weights are added in 16 bits, so the two must share 127 levels.
        pairs = weight.unflatten(1, (-1, 2))
        self.scales = (
            torch.maximum(pairs.sum(2).abs(), pairs.abs().amax(2)).amax(1).clamp(min=1e-12) / 127
        )
        levels = (weight / self.scales[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zeros = torch.zeros(len(levels), dtype=torch.int64)
        self.gain, self.shift = (1 / squeeze).numpy(), (-centre / squeeze).numpy()
        self.sums, self.bias = (levels.sum(1) * self.scales).numpy(), layer(centre).numpy()

    def forward(self, x: Tensor) -> Tensor:
        levels, low, step = _to_levels(
            x.reshape(-1, x.shape[-1]).contiguous().numpy(), self.gain, self.shift
        )
        rows = torch.from_numpy(levels)
        y = torch.ops.onednn.qlinear_pointwise(
            rows,
            1.0,
            0,
            self.packed,
            self.scales,
            self.zeros,
            None,
            1.0,
            0,
            torch.float32,
            "none",
            [],
            "",
        )
        _from_levels(y.numpy(), low, step, self.sums, self.bias)
        return y.view(*x.shape[:-1], -1)


@njit(cache=True, nogil=True, fastmath=True)
def _to_levels(
    x: np.ndarray, gain: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each token's levels, the value of its level 0, and its step. A token is finished while it is in the cache."""
    levels, row = np.empty(x.shape, np.uint8), np.empty(x.shape[1], np.float32)
    lows, steps = np.empty(len(x), np.float32), np.empty(len(x), np.float32)
    for i in range(len(x)):
        for j in range(len(row)):
            row[j] = x[i, j] * gain[j] + shift[j]
        low, high = _extremes(row)
        lows[i], steps[i] = low, max(float(high - low), 1e-6) / 255
        per_step = np.float32(1) / steps[i]
        for j in range(len(row)):
            levels[i, j] = np.int32((row[j] - low) * per_step + np.float32(0.5))
    return levels, lows, steps


@njit(cache=True, nogil=True)
def _extremes(row: np.ndarray) -> tuple[np.float32, np.float32]:
    """The least and the greatest, compared as integers: numba does that ten times as fast as it does floats."""
    bits = row.view(np.int32)
    low = high = _in_order(bits[0])
    for j in range(len(bits)):
        low, high = min(low, _in_order(bits[j])), max(high, _in_order(bits[j]))
    return np.int32(_in_order(low)).view(np.float32), np.int32(_in_order(high)).view(np.float32)


@njit(cache=True, nogil=True)
def _in_order(bits: np.int32) -> np.int32:
    """A float's bits as an integer that sorts as the float does, and back again."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@njit(cache=True, nogil=True, fastmath=True)
def _from_levels(
    y: np.ndarray, lows: np.ndarray, steps: np.ndarray, sums: np.ndarray, bias: np.ndarray
) -> None:
    """Turn the products of levels into the layer's outputs, in place. `sums` are those of each output's weights."""
    for i in range(len(y)):
        row, low, step = y[i], lows[i], steps[i]
        for j in range(len(row)):
            row[j] = row[j] * step + low * sums[j] + bias[j]


def quantise(model: nn.Module, read_sample: Callable[[], object]) -> None:
    """Replace each linear layer of `model` that `read_sample` passes through."""
    samples: dict[nn.Module, Tensor] = {}

    def keep(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].flatten(0, -2)  # ALBERT and DeBERTa use a layer more than once
        samples[layer] = torch.cat([samples[layer], rows]) if layer in samples else rows

    hooks = [
        layer.register_forward_pre_hook(keep)
        for layer in model.modules()
        if isinstance(layer, nn.Linear)
    ]
    with torch.no_grad():
        read_sample()
    for hook in hooks:
        hook.remove()
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear) and child in samples and child.in_features % 2 == 0:
                setattr(parent, name, Int8Linear(child, samples.pop(child)))
