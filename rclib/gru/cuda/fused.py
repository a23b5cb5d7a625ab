"""A bidirectional GRU for CUDA, and the choice of its kernels. They must be right, and faster than cuDNN.

The choice is made once for each size, card and precision. After that, nothing reads a value back from the card.
"""

import copy
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from rclib.gru.cuda.driver import Kernels
from rclib.gru.cuda.plan import SIZES
from rclib.gru.cuda.recurrence import fused_gru
from rclib.gru.stock import stock_rnn
from rclib.util import machine

__all__ = ["fused_gru", "kernels_for", "tf32", "tolerance", "worst_error"]

TOLERANCE = 1e-4  # of the self-check; float32 itself comes to under 1e-6
HALF_TOLERANCE = 1e-3  # rounding the products' operands to 10 bits comes to about 1e-4
TIMED_SHAPE = (
    32,
    768,
    100,
)  # [B, T, D] of the paper's batches. With short rows, we would time Python.
TIMED_ROUNDS = 3

_checked: dict[tuple[int, torch.device, bool], Kernels | None] = {}


def kernels_for(H: int, device: torch.device) -> Kernels | None:
    """The fastest kernels for H units that agree with the stock layers on this card. None if cuDNN is to be used."""
    if H not in SIZES:
        return None
    key = H, device, _uses_tf32(device)
    if key not in _checked:
        if _is_capturing(device):
            return None  # the check reads back, which would spoil the graph
        _checked[key] = _choose(*key)
    return _checked[key]


def _choose(H: int, device: torch.device, may_round: bool) -> Kernels | None:
    """Says so if any kernels are unfit, or if cuDNN wins."""
    fit, faults = [], []
    for half in (True, False) if may_round else (False,):
        found = _load(H, device, half)
        if isinstance(found, str):
            faults.append(found)
        else:
            fit.append(found)
    if not fit:
        _say(f"Using cuDNN, which is slower, in place of rclib's GRU kernel: {faults[-1]}")
        return None
    if faults:
        precision = "float32" if fit[0].half else "TF32"
        _say(
            f"Doing without the {precision} form of rclib's GRU kernel, which may be slower: {faults[0]}"
        )

    try:
        *ours, stock = timings(fit)
    except (
        RuntimeError
    ) as failure:  # such as too little memory, though the caller's own batches may fit
        _say(
            f"Using rclib's GRU kernel, though it could not be timed against cuDNN: {_first_line(failure)}"
        )
        return fit[0]
    finally:
        torch.cuda.empty_cache()
    best = min(ours)
    if stock < best:
        figures = f"{1000 * stock:.1f} ms against {1000 * best:.1f}"
        _say(
            f"Using cuDNN, which is faster than rclib's GRU kernel at {H} units on this card: {figures}"
        )
        return None
    return fit[ours.index(best)]


def _load(H: int, device: torch.device, half: bool) -> Kernels | str:
    """Kernels that have passed the check, or why there are none."""
    try:
        kernels = Kernels(H, device, half)
        if (error := worst_error(kernels)) <= tolerance(kernels):
            return kernels
        return f"it differs from torch's layers by {error:.1e}"
    except torch.OutOfMemoryError:
        raise
    except ImportError as missing:
        return f"{missing}; install cuda-bindings, which is rclib's `cuda` extra"
    except (
        Exception
    ) as failure:  # the bindings, the finder of their libraries and the driver each have their own
        return _first_line(failure)


def _first_line(failure: Exception) -> str:
    return str(failure).strip().partition("\n")[0] or type(failure).__name__


def _say(notice: str) -> None:
    print(notice, file=machine.notices())


def tolerance(kernels: Kernels) -> float:
    """The most that `worst_error` may be."""
    return HALF_TOLERANCE if kernels.half else TOLERANCE


def worst_error(kernels: Kernels, lengths: tuple[int, ...] = (9, 1, 4)) -> float:
    """Of the states and of every gradient, relative to the stock layers in float64 on the CPU. No trace is left."""
    device = kernels.device
    with _own_state(device), tf32(False):
        layers = nn.ModuleList(nn.GRU(12, kernels.H, batch_first=True) for _ in range(2)).double()
        x, pull = (
            torch.randn(len(lengths), max(lengths), width).double() for width in (12, 2 * kernels.H)
        )
        moved, sizes = copy.deepcopy(layers).to(device, torch.float32), torch.tensor(lengths)
        y = x.to(device, torch.float32).requires_grad_()
        exact, ours = (
            stock_rnn(x.requires_grad_(), sizes, *layers),
            fused_gru(kernels, y, sizes.to(device), *moved),
        )
        wanted = exact, *torch.autograd.grad(exact, [x, *layers.parameters()], pull)
        total = (
            ours * pull.to(ours)
        ).sum()  # cuBLAS warns unless autograd's thread starts with a kernel of torch's
        found = ours, *torch.autograd.grad(total, [y, *moved.parameters()])
        errors = [(a.cpu() - b).norm() / b.norm() for a, b in zip(found, wanted, strict=True)]
        return torch.stack(errors).max().item()  # NaN if any is


def timings(candidates: Sequence[Kernels]) -> list[float]:
    """The seconds of a forward and backward pass with each of these kernels, and last with the stock layers.

    They take turns, at the caller's TF32 setting, and each one's best round counts. No trace is left.
    """
    H, device = candidates[0].H, candidates[0].device
    B, T, D = TIMED_SHAPE
    with _own_state(device):
        layers = nn.ModuleList(nn.GRU(D, H, batch_first=True) for _ in range(2)).to(
            device, torch.float32
        )
        x = torch.randn(B, T, D).to(device, torch.float32).requires_grad_()
        lengths = torch.full([B], T, device=device)

        def both_passes(rnn: Callable[..., Tensor]) -> None:
            total = rnn(x, lengths, *layers).square().sum()
            torch.autograd.grad(total, [x, *layers.parameters()])

        paths: list[Callable[..., Tensor]] = [partial(fused_gru, kernels) for kernels in candidates]
        paths.append(stock_rnn)
        for rnn in paths:  # the first call loads code and sets memory aside
            both_passes(rnn)
        best = [math.inf] * len(paths)
        for _ in range(TIMED_ROUNDS):
            for i, rnn in enumerate(paths):
                start = _time_when_idle(device)
                both_passes(rnn)
                best[i] = min(best[i], _time_when_idle(device) - start)
        return best


def _time_when_idle(device: torch.device) -> float:
    torch.cuda.synchronize(device)
    return time.perf_counter()


@contextmanager
def _own_state(device: torch.device) -> Iterator[None]:
    """Gradients on and autocast off. New tensors start on the CPU, from a fixed seed, and the card draws nothing."""
    with (
        torch.random.fork_rng([]),
        torch.inference_mode(False),
        torch.enable_grad(),
        torch.autocast(device.type, enabled=False),
        torch.device("cpu"),
    ):
        torch.default_generator.manual_seed(0)
        yield


def _is_capturing(device: torch.device) -> bool:
    return device.type == "cuda" and torch.cuda.is_current_stream_capturing()


def _uses_tf32(device: torch.device) -> bool:
    """Whether torch's own float32 products round their operands on this card now. Only then may ours."""
    products = torch.backends.cuda.matmul
    is_set = getattr(products, "fp32_precision", None) == "tf32" or _allows_tf32(
        products, default=False
    )
    return is_set and torch.cuda.get_device_capability(device) >= (8, 0)


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether float32 products, cuDNN's too, may round their operands to 10 bits and use the tensor cores."""
    products, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    # Since 2.9 torch has a second set of switches. The first sets both, but cannot be read once the second is used.
    newer: list[Any] = [getattr(cudnn, "conv", None), getattr(cudnn, "rnn", None), products]
    precisions = [
        (each, each.fp32_precision) for each in newer if each and hasattr(each, "fp32_precision")
    ]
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
