"""A bidirectional GRU for CUDA. The products with the inputs are one matrix product; `gru.cu` does the recurrence.

Nothing here reads a value back from the card, so a CUDA graph can capture it.
"""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from rclib import machine
from rclib.gru.cuda.driver import Kernels
from rclib.gru.stock import stock_rnn

SIZES = range(16, 129, 16)  # whole warps, whose recurrent weights fit in one block's registers
TOLERANCE = 1e-4  # of the self-check; float32 itself comes to under 1e-6

_checked: dict[tuple[int, torch.device], Kernels | None] = {}


def kernels_for(H: int, device: torch.device) -> Kernels | None:
    """The kernels for H units, if they cover that size, compile, and agree with the stock layers on this card."""
    if H not in SIZES:
        return None
    if (H, device) not in _checked:
        if device.type == "cuda" and torch.cuda.is_current_stream_capturing():
            return None  # the check reads back, which would spoil the graph
        _checked[H, device] = _load(H, device)
    return _checked[H, device]


def _load(H: int, device: torch.device) -> Kernels | None:
    try:
        kernels = Kernels(H, device)
        if (error := worst_error(kernels)) <= TOLERANCE:
            return kernels
        reason = f"it differs from torch's layers by {error:.1e}"
    except torch.OutOfMemoryError:
        raise
    except ImportError as missing:
        reason = f"{missing}; install cuda-bindings, which is rclib's `cuda` extra"
    except Exception as failure:  # the bindings, the finder of their libraries and the driver each have their own
        reason = str(failure).strip().partition("\n")[0] or type(failure).__name__
    print(f"Using cuDNN, which is slower, in place of rclib's GRU kernel: {reason}", file=machine.notices())
    return None


def worst_error(kernels: Kernels, lengths: tuple[int, ...] = (9, 1, 4)) -> float:
    """Of the states and of every gradient, relative to the stock layers in float64 on the CPU. No trace is left."""
    device = kernels.device
    with (
        torch.random.fork_rng([]),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        tf32(False),
        torch.device("cpu"),
    ):
        torch.default_generator.manual_seed(0)
        layers = nn.ModuleList(nn.GRU(12, kernels.H, batch_first=True) for _ in range(2)).double()
        x, pull = (torch.randn(len(lengths), max(lengths), width).double() for width in (12, 2 * kernels.H))
        moved, sizes = copy.deepcopy(layers).to(device, torch.float32), torch.tensor(lengths)
        y = x.to(device, torch.float32).requires_grad_()
        exact, ours = stock_rnn(x.requires_grad_(), sizes, *layers), fused_gru(kernels, y, sizes.to(device), *moved)
        wanted = exact, *torch.autograd.grad(exact, [x, *layers.parameters()], pull)
        total = (ours * pull.to(ours)).sum()  # cuBLAS warns unless autograd's thread starts with a kernel of torch's
        found = ours, *torch.autograd.grad(total, [y, *moved.parameters()])
        errors = [(a.cpu() - b).norm() / b.norm() for a, b in zip(found, wanted, strict=True)]
        return torch.stack(errors).max().item()  # NaN if any is


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether float32 products, cuDNN's too, may round their operands to 10 bits and use the tensor cores."""
    products, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # Since 2.9 torch has a second set of switches. The first sets both, but cannot be read once the second is used.
    newer: list[Any] = [getattr(cudnn, "conv", None), getattr(cudnn, "rnn", None), products]
    precisions = [(each, each.fp32_precision) for each in newer if each and hasattr(each, "fp32_precision")]
    before = _allows_tf32(products, default=False), _allows_tf32(cudnn, default=True)
    products.allow_tf32 = cudnn.allow_tf32 = allowed
    try:
        yield
    finally:
        products.allow_tf32, cudnn.allow_tf32 = before
        for each, precision in precisions:
            each.fp32_precision = precision


def _allows_tf32(library: Any, default: bool) -> bool:
    try:
        return library.allow_tf32
    except RuntimeError:
        return default


def fused_gru(kernels: Kernels, x: Tensor, lengths: Tensor, *layers: Any) -> Tensor:
    """The float32 states [B, T, 2H] of two one-way GRUs over x [B, T, D], zero beyond lengths [B]."""
    if x.dim() != 3 or 0 in x.shape or lengths.shape != x.shape[:1]:  # the kernel itself keeps each length within T
        raise ValueError(f"expected inputs of shape [B, T, D] and B lengths, not {[*x.shape]} and {[*lengths.shape]}")
    inputs = x @ torch.cat([layer.weight_ih_l0 for layer in layers]).T  # float16 under autocast
    weights = torch.stack([layer.weight_hh_l0 for layer in layers])
    biases = torch.cat([bias for layer in layers for bias in (layer.bias_ih_l0, layer.bias_hh_l0)])
    lengths = lengths.to(x.device, torch.int64).contiguous()
    return _Recurrence.apply(inputs.float().contiguous(), weights, biases, lengths, kernels, torch.is_grad_enabled())


class _Recurrence(torch.autograd.Function):
    """The shapes are given in `gru.cu`."""

    @staticmethod
    def forward(
        ctx: Any, inputs: Tensor, weights: Tensor, biases: Tensor, lengths: Tensor, kernels: Kernels, training: bool
    ) -> Tensor:
        (B, T, _), H, new = inputs.shape, kernels.H, inputs.new_empty
        states = new(B, T, 2 * H)
        tape = (new(B, 2, T, 4 * H), new(B, 2, T, H)) if training and any(ctx.needs_input_grad) else (None, None)
        kernels.launch("gru_forward", B, inputs, weights, biases, lengths, states, *tape, T)
        ctx.kernels = kernels
        ctx.save_for_backward(weights, lengths, *tape)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        weights, lengths, gates, earlier = ctx.saved_tensors
        (B, _, T, H), new = earlier.shape, earlier.new_empty
        results = d_inputs, d_hidden, d_biases = new(B, T, 6 * H), new(B, 2, T, 3 * H), new(B, 12 * H)
        ctx.kernels.launch("gru_backward", B, d_states.contiguous(), weights, lengths, gates, earlier, *results, T)
        return d_inputs, (d_hidden.mT @ earlier).sum(0), d_biases.sum(0), None, None, None
