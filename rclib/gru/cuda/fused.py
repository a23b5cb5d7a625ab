"""A bidirectional GRU for CUDA, and the choice of its kernels: right, and faster than cuDNN.

The choice is made once for each size, card and precision. After that, nothing is read back.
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
TIMED_SHAPE = (32, 768, 100)  # the paper's [B, T, D]. With short rows, we would time Python.
TIMED_ROUNDS = 3

_checked: dict[tuple[int, torch.device, bool], Kernels | None] = {}


def kernels_for(H: int, device: torch.device) -> Kernels | None:
    """The fastest kernels for H units that agree with the stock layers, or None for cuDNN."""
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
    fit = []
    faults = []
    halves = [True, False] if may_round else [False]
    for half in halves:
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
            f"Doing without the {precision} form of rclib's GRU kernel, which may be slower: "
            f"{faults[0]}"
        )
    return _fastest(fit)


def _fastest(candidates: list[Kernels]) -> Kernels | None:
    try:
        *ours, stock = timings(candidates)
    except RuntimeError as failure:  # such as too little memory, though the real batches may fit
        reason = _first_line(failure)
        _say(f"Using rclib's GRU kernel, though it could not be timed against cuDNN: {reason}")
        return candidates[0]
    finally:
        torch.cuda.empty_cache()
    best = min(ours)
    if stock < best:
        _say(
            f"Using cuDNN, which is faster than rclib's GRU kernel at {candidates[0].H} units on "
            f"this card: {1000 * stock:.1f} ms against {1000 * best:.1f}"
        )
        return None
    return candidates[ours.index(best)]


def _load(H: int, device: torch.device, half: bool) -> Kernels | str:
    """Kernels that have passed the check, or why there are none."""
    try:
        kernels = Kernels(H, device, half)
        error = worst_error(kernels)
    except torch.OutOfMemoryError:
        raise
    except ImportError as missing:
        return f"{missing}; install cuda-bindings, which is rclib's `cuda` extra"
    except Exception as failure:  # the bindings, their loader and the driver each have their own
        return _first_line(failure)
    if error <= tolerance(kernels):
        return kernels
    return f"it differs from torch's layers by {error:.1e}"


def _first_line(failure: Exception) -> str:
    return str(failure).strip().partition("\n")[0] or type(failure).__name__


def _say(notice: str) -> None:
    print(notice, file=machine.notices())


def tolerance(kernels: Kernels) -> float:
    """The most that `worst_error` may be."""
    return HALF_TOLERANCE if kernels.half else TOLERANCE


def worst_error(kernels: Kernels, lengths: tuple[int, ...] = (9, 1, 4)) -> float:
    """Of the states and of every gradient, relative to the stock layers in float64 on the CPU."""
    device = kernels.device
    B = len(lengths)
    T = max(lengths)
    with _own_state(device), tf32(False):
        layers = _two_directions(12, kernels.H).double()
        x = torch.randn(B, T, 12).double()
        d_states = torch.randn(B, T, 2 * kernels.H).double()
        sizes = torch.tensor(lengths)
        card_layers = copy.deepcopy(layers).to(device, torch.float32)
        card_x = x.to(device, torch.float32).requires_grad_()

        exact = stock_rnn(x.requires_grad_(), sizes, *layers)
        exact_gradients = torch.autograd.grad(exact, [x, *layers.parameters()], d_states)

        states = fused_gru(kernels, card_x, sizes.to(device), *card_layers)
        # cuBLAS warns unless autograd's thread starts with a kernel of torch's, as it does here.
        total = (states * d_states.to(states)).sum()
        gradients = torch.autograd.grad(total, [card_x, *card_layers.parameters()])

        errors = []
        for found, wanted in zip([states, *gradients], [exact, *exact_gradients], strict=True):
            errors.append((found.cpu() - wanted).norm() / wanted.norm())
        return torch.stack(errors).max().item()  # NaN if any is


def _two_directions(D: int, H: int) -> nn.ModuleList:
    return nn.ModuleList(nn.GRU(D, H, batch_first=True) for _ in range(2))


def timings(candidates: Sequence[Kernels]) -> list[float]:
    """The seconds of both passes with each of these kernels, and last with the stock layers.

    They take turns, at the caller's TF32 setting, and each one's best round counts.
    """
    device = candidates[0].device
    B, T, D = TIMED_SHAPE
    with _own_state(device):
        layers = _two_directions(D, candidates[0].H).to(device, torch.float32)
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
    """Gradients on and autocast off. Draws are on the CPU from a fixed seed, and leave no trace."""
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
    """Whether torch's float32 products round their operands on this card. Only then may ours."""
    products = torch.backends.cuda.matmul
    by_newer_switch = getattr(products, "fp32_precision", None) == "tf32"
    is_set = by_newer_switch or _allows_tf32(products, default=False)
    return is_set and torch.cuda.get_device_capability(device) >= (8, 0)


@contextmanager
def tf32(allowed: bool) -> Iterator[None]:
    """Whether float32 products, cuDNN's too, may round to 10 bits and use the tensor cores."""
    products = torch.backends.cuda.matmul
    cudnn = torch.backends.cudnn
    # Since 2.9 torch has a second set of switches. The first sets both, but cannot be read once the
    # second is used.
    newer_switches: list[tuple[Any, str]] = []
    for switch in (getattr(cudnn, "conv", None), getattr(cudnn, "rnn", None), products):
        precision = getattr(switch, "fp32_precision", None)
        if precision is not None:
            newer_switches.append((switch, precision))
    products_before = _allows_tf32(products, default=False)
    cudnn_before = _allows_tf32(cudnn, default=True)
    products.allow_tf32 = allowed
    cudnn.allow_tf32 = allowed
    try:
        yield
    finally:
        products.allow_tf32 = products_before
        cudnn.allow_tf32 = cudnn_before
        for switch, precision in newer_switches:
            switch.fp32_precision = precision


def _allows_tf32(library: Any, default: bool) -> bool:
    try:
        return library.allow_tf32
    except RuntimeError:
        return default
