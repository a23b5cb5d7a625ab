"""The kernels as a layer with gradients. One matrix product takes the inputs; they do the rest.

Nothing here reads a value back from the card, so a CUDA graph can capture it.
"""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rclib.gru.cuda.driver import Kernels
from rclib.gru.cuda.plan import TILE_BYTES


def fused_gru(kernels: Kernels, x: Tensor, lengths: Tensor, *layers: Any) -> Tensor:
    """The float32 states [B, T, 2H] of two GRUs over x [B, T, D], zero beyond lengths [B]."""
    # The kernel itself keeps each length within T.
    if x.dim() != 3 or 0 in x.shape or lengths.shape != x.shape[:1]:
        raise ValueError(
            "expected inputs of shape [B, T, D] and B lengths, "
            f"not {list(x.shape)} and {list(lengths.shape)}"
        )
    input_weights = torch.cat([layer.weight_ih_l0 for layer in layers])
    inputs = (x @ input_weights.T).float().contiguous()  # the product has 16 bits under autocast
    weights = torch.stack([layer.weight_hh_l0 for layer in layers])
    biases = torch.cat([bias for layer in layers for bias in (layer.bias_ih_l0, layer.bias_hh_l0)])
    lengths = lengths.to(x.device, torch.int64).contiguous()
    return _Recurrence.apply(inputs, weights, biases, lengths, kernels, torch.is_grad_enabled())


def _laid_out(kernels: Kernels, weights: Tensor) -> tuple[Tensor, ...]:
    """The arguments that give the kernels the recurrent weights [2, 3H, H]."""
    plan = kernels.plan
    if not plan.tiles:
        return (weights,)
    largest = torch.linalg.vector_norm(weights, torch.inf, dim=2)
    tile_size = plan.threads * TILE_BYTES // weights.element_size()
    packed = weights.new_empty(2, 2, plan.tiles, tile_size)
    kernels.launch("gru_pack", 2 * plan.tiles, weights, largest, packed)
    return packed, largest


class _Recurrence(torch.autograd.Function):
    """The shapes are given in `gru.cu`."""

    @staticmethod
    def forward(
        ctx: Any,
        inputs: Tensor,
        weights: Tensor,
        biases: Tensor,
        lengths: Tensor,
        kernels: Kernels,
        training: bool,
    ) -> Tensor:
        B, T, _ = inputs.shape
        H = kernels.H
        states = inputs.new_empty(B, T, 2 * H)
        gates = None
        earlier = None
        if training and any(ctx.needs_input_grad):
            gates = inputs.new_empty(B, 2, T, 4 * H)
            earlier = inputs.new_empty(B, 2, T, H)
        matrix = _laid_out(kernels, weights)
        kernels.launch(
            "gru_forward", B, inputs, *matrix, biases, lengths, states, gates, earlier, T
        )
        ctx.kernels = kernels
        ctx.save_for_backward(lengths, gates, earlier, *matrix)
        return states

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, d_states: Tensor) -> tuple[Tensor | None, ...]:
        lengths, gates, earlier, *matrix = ctx.saved_tensors
        B, _, T, H = earlier.shape
        d_inputs = earlier.new_empty(B, T, 6 * H)
        d_hidden = earlier.new_empty(B, 2, T, 3 * H)
        d_biases = earlier.new_empty(B, 12 * H)
        given = (d_states.contiguous(), *matrix, lengths, gates, earlier)
        ctx.kernels.launch("gru_backward", B, *given, d_inputs, d_hidden, d_biases, T)
        d_weights = (d_hidden.mT @ earlier).sum(0)
        return d_inputs, d_weights, d_biases.sum(0), None, None, None
