"""Linear layers in 8-bit integers, which a CPU multiplies about twice as fast as floats.

A Transformer's activations have a few huge dimensions that would use up the 256 levels. So each input dimension is
centred and scaled down by what a sample text shows, the weights take up the difference, and each token then gets a
range of its own.
"""

import platform
from collections.abc import Callable

import torch
from torch import Tensor, nn

SQUEEZE = 0.3  # the power of a dimension's range that is moved into the weights


def available() -> bool:
    return platform.machine().lower() in ("x86_64", "amd64") and hasattr(torch.ops.onednn, "qlinear_pointwise")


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
        self.scales = torch.maximum(pairs.sum(2).abs(), pairs.abs().amax(2)).amax(1).clamp(min=1e-12) / 127
        levels = (weight / self.scales[:, None]).round()
        self.packed = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.zeros = torch.zeros(len(levels), dtype=torch.int64)
        self.gain, self.shift = 1 / squeeze, -centre / squeeze
        self.offsets = torch.stack([levels.sum(1) * self.scales, layer(centre)])  # of a token's lowest level; the bias

    def forward(self, x: Tensor) -> Tensor:
        rows = torch.addcmul(self.shift, x.reshape(-1, x.shape[-1]), self.gain)
        low = rows.amin(1, keepdim=True)
        step = (rows.amax(1, keepdim=True) - low).clamp(min=1e-6) / 255
        levels = rows.sub_(low - step / 2).div_(step).to(torch.uint8)
        y = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, 0, self.packed, self.scales, self.zeros, None, 1.0, 0, torch.float32, "none", [], ""
        )
        return y.mul_(step).addmm_(torch.cat([low, torch.ones_like(low)], 1), self.offsets).view(*x.shape[:-1], -1)


def quantise(model: nn.Module, read_sample: Callable[[], object]) -> None:
    """Replace each linear layer of `model` that `read_sample` passes through."""
    samples: dict[nn.Module, Tensor] = {}

    def keep(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        rows = inputs[0].flatten(0, -2)  # ALBERT and DeBERTa use a layer more than once
        samples[layer] = torch.cat([samples[layer], rows]) if layer in samples else rows

    hooks = [layer.register_forward_pre_hook(keep) for layer in model.modules() if isinstance(layer, nn.Linear)]
    with torch.no_grad():
        read_sample()
    for hook in hooks:
        hook.remove()
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, nn.Linear) and child in samples and child.in_features % 2 == 0:
                setattr(parent, name, Int8Linear(child, samples.pop(child)))
