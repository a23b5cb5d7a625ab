"""The optimisers: the paper's SGD, Hermann et al.'s RMSProp, Adam and Muon."""

from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn

from rclib.model import Bilinear

MOMENTUM, NARROWEST = 0.95, 16  # Muon leaves a narrower matrix to Adam


def make_optimizer(
    name: str,
    rate: float,
    bilinear_rate: float,
    module: nn.Module,
    parameters: list[Tensor],
    id_counts: Collection[int],
) -> torch.optim.Optimizer:
    """Each group of parameters has a `share` of the rate. A matrix with one of `id_counts` rows has one for each id.

    Adam moves every weight about as far, and q^T W_s p by h^2 times that. So W_s can get a share of its own.
    """
    layers = list(module.modules())
    shares: dict[Tensor, float] = {
        each.W_s.weight: bilinear_rate for each in layers if isinstance(each, Bilinear)
    }
    blocks: dict[
        Tensor, int
    ] = {}  # the matrices that Muon takes, each with the number of gates that are stacked in it
    for layer in layers if name == "muon" else ():
        for x in (
            layer.parameters(recurse=False) if isinstance(layer, nn.Linear | nn.RNNBase) else ()
        ):
            if (
                x.dim() == 2
                and min(x.shape) >= NARROWEST
                and (isinstance(layer, nn.RNNBase) or len(x) not in id_counts)
            ):
                blocks[x] = len(x) // getattr(layer, "hidden_size", len(x))
    kinds: dict[tuple[float, int], list[Tensor]] = {(1.0, 0): []}
    for values in parameters:
        kinds.setdefault((shares.get(values, 1.0), blocks.get(values, 0)), []).append(values)
    groups = [
        {"params": each, "share": share, "blocks": count}
        for (share, count), each in kinds.items()
        if each
    ]
    if name == "rmsprop":
        return torch.optim.RMSprop(groups, rate, alpha=0.95, momentum=0.9, eps=1e-6)
    if name == "muon":
        return Muon(groups, rate)
    return {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}[name](groups, rate, fused=True)


class Muon(torch.optim.Adam):
    """Jordan et al. (2024): a matrix moves along its momentum, with all the singular values of that set to about 1.

    The step is scaled to the size of Adam's (Liu et al. 2025), so one rate serves both. Other weights get Adam.
    """

    bfloat16 = False  # orthogonalise in bfloat16, as its authors do

    def __init__(self, groups: list[dict[str, Any]], rate: float) -> None:
        super().__init__(groups, rate, betas=(0.9, 0.99), fused=True)
        self._step_supports_amp_scaling = (
            False  # so a loss scaler waits for the card, and skips a step that overflowed
        )

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group["blocks"]]
        try:
            super().step()
        finally:
            self.param_groups = groups
        for group in (group for group in groups if group["blocks"]):
            matrices = [x for x in group["params"] if x.grad is not None]
            for shape in {x.shape for x in matrices}:
                self._step_together(
                    [x for x in matrices if x.shape == shape], group["blocks"], group["lr"]
                )

    def _step_together(self, matrices: list[Any], blocks: int, rate: float) -> None:
        """Matrices of one shape move as one batch, because a card takes longer to launch this work than to do it."""
        for x in matrices:
            if not self.state[x]:  # Adam loads no state that lacks a `step`
                self.state[x] = {"step": torch.zeros(()), "momentum": torch.zeros_like(x)}
        gradients, momenta = (
            [x.grad for x in matrices],
            [self.state[x]["momentum"] for x in matrices],
        )
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        directions = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)  # Nesterov's
        gates = directions.view(len(matrices) * blocks, -1, directions.shape[2])
        steps = orthogonalised(gates, torch.bfloat16 if self.bfloat16 else gates.dtype)
        size = rate * 0.2 * max(steps.shape[1:]) ** 0.5
        torch._foreach_sub_(matrices, list(steps.reshape(directions.shape)), alpha=size)


def orthogonalised(matrices: Tensor, precision: torch.dtype) -> Tensor:
    """Five Newton-Schulz steps on each of some matrices [n, rows, columns]."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT, precision).mT
    x = matrices / (matrices.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.to(precision)
    for _ in range(5):
        gram = x @ x.mT
        x = x.baddbmm(gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x.to(matrices.dtype)
