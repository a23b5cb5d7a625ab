"""What several readers share."""

import math

import torch
from torch import Tensor, nn

from rclib.data.vocabulary import FIRST_MARKER
from rclib.gru import dropout, encode_words
from rclib.model import embedding, lengths_of, small_linear

COPY_LOGIT = 10


class WithEmbedding(nn.Module):
    """A reader with one matrix E. A subclass passes these arguments on as `**options`."""

    def __init__(
        self, vocabulary_size: int, embedding_dim: int, embedding_init: str, dropout: float
    ) -> None:
        super().__init__()
        self.E = embedding(vocabulary_size, embedding_dim, embedding_init)
        self.dropout = dropout

    def dropped(self, x: Tensor) -> Tensor:
        return dropout(x, self.dropout, self.training)

    def encode(self, rnn: nn.Module, ids: Tensor) -> Tensor:
        """States [n, T, h] over ids [n, T]: a quicker `rnn(self.dropped(self.E(ids)), lengths)`."""
        rate = self.dropout if self.training else 0.0
        return encode_words(rnn, self.E, ids, lengths_of(ids), rate)


def output_layer(h: int, outputs: int, first_word: int) -> nn.Linear:
    """W_a, which scores the first `outputs` ids."""
    layer = small_linear(h, outputs, bias=True)
    favour_markers(layer.bias, first_word)
    return layer


def favour_markers(bias: Tensor, first_word: int) -> None:
    """Make plain words unlikely answers. A tanh layer that has to learn that saturates for good."""
    handicap = math.log(len(bias)) + 5
    bias.data[first_word:] -= handicap
    bias.data[:FIRST_MARKER] -= handicap


def copy_init(output: nn.Linear, states: Tensor, joint: nn.Linear | None = None) -> None:
    """Make each marker's state [n, h] score high on its row of `output`, through `joint` if any.

    From the paper's start, attention cannot learn until the output names what is attended to, nor
    the output until attention finds it. A large corpus breaks that circle by itself.
    """
    squared_norms = states.square().sum(1, keepdim=True)
    output.weight[: len(states)] = COPY_LOGIT * states / (squared_norms + 1e-6)
    if joint is not None:
        nn.init.eye_(joint.weight)
        nn.init.zeros_(joint.bias)


def masked_softmax(scores: Tensor, padding: Tensor) -> Tensor:
    return scores.masked_fill(padding, -torch.inf).softmax(-1)


def pointer_sum(
    attention: Tensor, entities: Tensor, candidates: Tensor, how: str = "sum"
) -> Tensor:
    """The log of the attention [B, n] that falls on each of the candidates [B, C].

    `entities` [B, n] has each token's candidate number, or -1.
    """
    B, C = candidates.shape
    totals = attention.new_zeros(B, 1 + C)  # the first column is for plain words
    totals = totals.scatter_reduce(1, entities + 1, attention, how)
    return totals[:, 1:].clamp(min=1e-30).log()
