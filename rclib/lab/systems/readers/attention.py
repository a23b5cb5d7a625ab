"""Attention over a batch's tokens."""

import torch
from torch import Tensor

from rclib.data.batches import Batch


def over_tokens(relevance: Tensor, batch: Batch) -> Tensor:
    """softmax_i of relevances [B, T], with no weight on the padding."""
    return relevance.masked_fill(~batch.is_token, -torch.inf).softmax(1)
