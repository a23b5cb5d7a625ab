"""Linear layers in 8-bit integers, which a CPU multiplies about twice as fast as floats.

A Transformer's activations have a few huge dimensions that would use up the 256 levels. So each
input dimension is centred and scaled down by what a sample text shows, the weights take up the
difference, and each token then gets a range of its own.
"""

import platform
from collections.abc import Callable

import numpy as np
import torch
from numba import njit
from torch import Tensor, nn

SQUEEZE = 0.3  # the power of a dimension's range that is moved into the weights


def available() -> bool:
    is_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return is_x86 and hasattr(torch.ops.onednn, "qlinear_pointwise")


class Int8Linear(nn.Module):
    @torch.no_grad()
    def __init__(self, layer: nn.Linear, sample: Tensor) -> None:
        super().__init__()
        centre = sample.mean(0)
        reach = (sample - centre).abs().amax(0) + 1e-6
        squeeze = (reach / reach.median()).clamp(min=1) ** SQUEEZE
        weight = layer.weight * squeeze
        # Without VNNI, the products of two neighbouring weights are added in 16 bits, so the two
        # must share 127 levels.
        pairs = weight.unflatten(1, (-1, 2))
        pair_sizes = torch.maximum(pairs.sum(2).abs(), pairs.abs().amax(2))
        self.scales = pair_sizes.amax(1).clamp(min=1e-12) / 127
        levels = (weight / self.scales[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zeros = torch.zeros(len(levels), dtype=torch.int64)
        self.gain = (1 / squeeze).numpy()
        self.shift = (-centre / squeeze).numpy()
        self.sums = (levels.sum(1) * self.scales).numpy()
        self.bias = layer(centre).numpy()

    def forward(self, x: Tensor) -> Tensor:
        tokens = x.reshape(-1, x.shape[-1]).contiguous().numpy()
        levels, low, step = _to_levels(tokens, self.gain, self.shift)
        y = torch.ops.onednn.qlinear_pointwise(
            torch.from_numpy(levels),
            1.0,  # the input's scale and zero point: `_from_levels` applies each token's own
            0,
            self.packed,
            self.scales,
            self.zeros,
            None,  # no bias
            1.0,  # the output's scale, zero point and type
            0,
            torch.float32,
            "none",  # no activation, so no arguments or algorithm for one
            [],
            "",
        )
        _from_levels(y.numpy(), low, step, self.sums, self.bias)
        return y.view(*x.shape[:-1], -1)


@njit(cache=True, nogil=True, fastmath=True)
def _to_levels(
    x: np.ndarray, gain: np.ndarray, shift: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each token's levels, the value of its level 0, and its step, in one pass over memory."""
    levels = np.empty(x.shape, np.uint8)
    row = np.empty(x.shape[1], np.float32)
    lows = np.empty(len(x), np.float32)
    steps = np.empty(len(x), np.float32)
    for i in range(len(x)):
        for j in range(len(row)):
            row[j] = x[i, j] * gain[j] + shift[j]
        low, high = _extremes(row)
        lows[i] = low
        steps[i] = max(float(high - low), 1e-6) / 255
        per_step = np.float32(1) / steps[i]
        for j in range(len(row)):
            levels[i, j] = np.int32((row[j] - low) * per_step + np.float32(0.5))
    return levels, lows, steps


@njit(cache=True, nogil=True)
def _extremes(row: np.ndarray) -> tuple[np.float32, np.float32]:
    """The least and the greatest. numba compares integers ten times as fast as it does floats."""
    bits = row.view(np.int32)
    low = _in_order(bits[0])
    high = low
    for j in range(len(bits)):
        low = min(low, _in_order(bits[j]))
        high = max(high, _in_order(bits[j]))
    return np.int32(_in_order(low)).view(np.float32), np.int32(_in_order(high)).view(np.float32)


@njit(cache=True, nogil=True)
def _in_order(bits: np.int32) -> np.int32:
    """A float's bits as an integer that sorts as the float does, and back again."""
    return np.int32(bits ^ ((bits >> 31) & 0x7FFFFFFF))


@njit(cache=True, nogil=True, fastmath=True)
def _from_levels(
    y: np.ndarray, lows: np.ndarray, steps: np.ndarray, sums: np.ndarray, bias: np.ndarray
) -> None:
    """Turn the products of levels into the layer's outputs, in place.

    `sums` are those of each output's weights.
    """
    for i in range(len(y)):
        row = y[i]
        low = lows[i]
        step = steps[i]
        for j in range(len(row)):
            row[j] = row[j] * step + low * sums[j] + bias[j]


def quantise(model: nn.Module, read_sample: Callable[[], object]) -> None:
    """Replace each linear layer of `model` that `read_sample` passes through."""
    samples: dict[nn.Module, Tensor] = {}

    def keep(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].flatten(0, -2)
        if layer in samples:  # ALBERT and DeBERTa use a layer more than once
            rows = torch.cat([samples[layer], rows])
        samples[layer] = rows

    layers = [module for module in model.modules() if isinstance(module, nn.Linear)]
    hooks = [layer.register_forward_pre_hook(keep) for layer in layers]
    with torch.no_grad():
        read_sample()
    for hook in hooks:
        hook.remove()
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear) and child in samples and child.in_features % 2 == 0:
                setattr(parent, name, Int8Linear(child, samples.pop(child)))
