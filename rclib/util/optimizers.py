"""The optimisers: the paper's SGD, Hermann et al.'s RMSProp, Adam and Muon."""

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

MOMENTUM = 0.95  # Muon's
NARROWEST = 16  # Muon leaves a narrower matrix to Adam

TABLES = (nn.Embedding, nn.EmbeddingBag)
NORMS = (nn.LayerNorm, nn.RMSNorm)
RECURRENT = (nn.RNNBase, nn.RNNCellBase)
CONVOLUTION = nn.modules.conv._ConvNd


class Optimizer:
    """One of torch's optimisers or Muon, on a module's weights, with decoupled weight decay.

    `shares` gives some weights their own share of the learning rate. `vocabulary_size` and
    `outputs` tell the matrices that have a row for each id from the hidden ones.
    """

    def __init__(
        self,
        name: str,
        module: nn.Module,
        weight_decay: float,
        shares: Mapping[Tensor, float],
        vocabulary_size: int,
        outputs: int,
    ) -> None:
        self.weight_decay = weight_decay
        self.decayed = set()
        stacks = {}
        for layer, weight_name, weight in matrices(module, vocabulary_size):
            self.decayed.add(weight)
            stack = as_stack(layer, weight_name, weight)
            is_output = is_plain(layer) and len(weight) in (vocabulary_size, outputs)
            is_wide = min(stack.rows, stack.columns) >= NARROWEST
            if name == "muon" and is_wide and not is_output:
                stacks[weight] = stack

        groups = parameter_groups(module, shares, stacks)
        self.algorithm: torch.optim.Optimizer
        if name == "sgd":
            self.algorithm = torch.optim.SGD(groups, fused=True)
        elif name == "adam":
            self.algorithm = torch.optim.Adam(groups, fused=True)
        elif name == "rmsprop":
            self.algorithm = torch.optim.RMSprop(groups, alpha=0.95, momentum=0.9, eps=1e-6)
        else:
            self.algorithm = Muon(groups, stacks)

    @property
    def groups(self) -> list[dict[str, Any]]:
        return self.algorithm.param_groups

    def set_rate(self, learning_rate: float) -> None:
        for group in self.groups:
            group["lr"] = learning_rate * group["share"]

    def step(self) -> None:
        """Shrink the matrices, and move every weight by its gradient."""
        for group in self.groups:
            decay = group["lr"] * self.weight_decay
            for weight in group["params"]:
                if decay and weight in self.decayed:
                    weight.data.mul_(1 - decay)
        self.algorithm.step()


class Stack(NamedTuple):
    """A weight, seen as `blocks` matrices of one size."""

    blocks: int
    rows: int
    columns: int


def matrices(module: nn.Module, vocabulary_size: int) -> Iterator[tuple[nn.Module, str, Tensor]]:
    """A module's matrices other than embeddings, each with its layer and its name there."""
    embeddings: set[Tensor] = set()
    for layer in module.modules():
        if isinstance(layer, TABLES):
            embeddings.update(layer.parameters())
    for layer in module.modules():
        for name, weight in layer.named_parameters(recurse=False):
            if weight.dim() < 2 or weight in embeddings or isinstance(layer, NORMS):
                continue
            is_bare = is_plain(layer) and not isinstance(layer, nn.Linear)
            is_vector_or_table = weight.squeeze().dim() < 2 or len(weight) == vocabulary_size
            if not (is_bare and is_vector_or_table) and not name.startswith("bias"):
                yield layer, name, weight


def is_plain(layer: nn.Module) -> bool:
    """Whether a layer's matrices might have a row for each id. Those of these kinds are hidden."""
    return not isinstance(layer, (*RECURRENT, CONVOLUTION, nn.MultiheadAttention))


def as_stack(layer: nn.Module, name: str, weight: Tensor) -> Stack:
    """Each gate, and each of attention's projections, is a matrix. So is a whole convolution."""
    if isinstance(layer, RECURRENT) and name.startswith(("weight_ih", "weight_hh")):
        gates = len(weight) // layer.hidden_size
        return Stack(gates, layer.hidden_size, weight.shape[1])
    if name == "in_proj_weight":  # for queries, keys and values
        return Stack(3, len(weight) // 3, weight.shape[1])
    rows, columns = weight.shape[-2:]
    if isinstance(layer, CONVOLUTION) or min(rows, columns) < NARROWEST:
        return Stack(1, len(weight), math.prod(weight.shape[1:]))
    return Stack(math.prod(weight.shape[:-2]), rows, columns)


def parameter_groups(
    module: nn.Module, shares: Mapping[Tensor, float], stacks: Mapping[Tensor, Stack]
) -> list[dict[str, Any]]:
    """The weights by their share of the rate and their blocks. Checkpoints rely on this order."""
    kinds: dict[tuple[float, int], list[Tensor]] = {(1.0, 0): []}
    for weight in module.parameters():
        if weight.requires_grad:
            share = shares.get(weight, 1.0)
            blocks = stacks[weight].blocks if weight in stacks else 0
            kinds.setdefault((share, blocks), []).append(weight)
    groups = []
    for (share, blocks), weights in kinds.items():
        if weights:
            groups.append({"params": weights, "share": share, "blocks": blocks})
    return groups


class Muon(torch.optim.Adam):
    """Jordan et al. (2024): a matrix moves along its momentum, with singular values of about 1.

    The step is scaled to the size of Adam's (Liu et al. 2025), so one rate serves both. The groups
    that have no `blocks` get Adam.
    """

    bfloat16 = False  # orthogonalise in bfloat16, as its authors do

    def __init__(self, groups: list[dict[str, Any]], stacks: Mapping[Tensor, Stack]) -> None:
        super().__init__(groups, betas=(0.9, 0.99), fused=True)
        self.stacks = stacks

    @torch.no_grad()
    def step(self) -> None:  # type: ignore[override]
        groups = self.param_groups
        self.param_groups = [group for group in groups if not group["blocks"]]
        try:
            super().step()
        finally:
            self.param_groups = groups
        for group in groups:
            if group["blocks"]:
                self._step_group(group)

    def _step_group(self, group: dict[str, Any]) -> None:
        """Like weights move as one batch: a card takes longer to launch this work than to do it."""
        alike: dict[tuple[torch.Size, Stack], list[Tensor]] = {}
        for weight in group["params"]:
            if weight.grad is not None:
                alike.setdefault((weight.shape, self.stacks[weight]), []).append(weight)
        for (_, stack), weights in alike.items():
            self._step_together(weights, stack, group["lr"])

    def _step_together(self, weights: list[Any], stack: Stack, rate: float) -> None:
        for weight in weights:
            if not self.state[weight]:  # Adam loads no state that lacks a `step`
                self.state[weight] = {"step": torch.zeros(()), "momentum": torch.zeros_like(weight)}
        gradients = [weight.grad for weight in weights]
        momenta = [self.state[weight]["momentum"] for weight in weights]
        torch._foreach_lerp_(momenta, gradients, 1 - MOMENTUM)
        directions = torch.stack(gradients).lerp_(torch.stack(momenta), MOMENTUM)  # Nesterov's

        blocks = directions.reshape(-1, stack.rows, stack.columns)
        precision = torch.bfloat16 if self.bfloat16 else blocks.dtype
        steps = orthogonalised(blocks, precision).reshape(directions.shape)
        size = rate * 0.2 * max(stack.rows, stack.columns) ** 0.5
        torch._foreach_sub_(weights, list(steps), alpha=size)


def orthogonalised(blocks: Tensor, precision: torch.dtype) -> Tensor:
    """Five Newton-Schulz steps on each of some matrices [n, rows, columns]."""
    if blocks.shape[1] > blocks.shape[2]:
        return orthogonalised(blocks.mT, precision).mT
    x = blocks / (blocks.norm(dim=(1, 2), keepdim=True) + 1e-12)
    x = x.to(precision)
    for _ in range(5):
        gram = x @ x.mT
        polynomial = gram.baddbmm(gram, gram, beta=-4.775, alpha=2.0315)
        x = x.baddbmm(polynomial, x, beta=3.4445)
    return x.to(blocks.dtype)
