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
        """The states [n, T, h] over ids [n, T]. It is a quicker `rnn(self.dropped(self.E(ids)), lengths)`."""
        rate = self.dropout if self.training else 0.0
        return encode_words(rnn, self.E, ids, lengths_of(ids), rate)


def output_layer(h: int, outputs: int, first_word: int) -> nn.Linear:
    """W_a, which scores the first `outputs` ids."""
    layer = small_linear(h, outputs, bias=True)
    favour_markers(layer.bias, first_word)
    return layer


def favour_markers(bias: Tensor, first_word: int) -> None:
    """Plain words start as unlikely answers: a tanh layer that has to learn that saturates, and stays so."""
    bias.data[first_word:] -= math.log(len(bias)) + 5
    bias.data[:FIRST_MARKER] -= math.log(len(bias)) + 5


def copy_init(output: nn.Linear, states: Tensor, joint: nn.Linear | None = None) -> None:
    """Make each of the markers' states [n, h] give its own row of `output` a high score, through `joint` if any.

    From the paper's start, attention cannot learn until the output names what is attended to, nor the output until
    attention finds it. A large corpus breaks that circle by itself.
    """
    output.weight[: len(states)] = (
        COPY_LOGIT * states / (states.square().sum(1, keepdim=True) + 1e-6)
    )
    if joint is not None:
        nn.init.eye_(joint.weight)
        nn.init.zeros_(joint.bias)


def masked_softmax(scores: Tensor, padding: Tensor) -> Tensor:
    return scores.masked_fill(padding, -torch.inf).softmax(-1)


def pointer_sum(
    attention: Tensor, entities: Tensor, candidates: Tensor, how: str = "sum"
) -> Tensor:
    """The log of the attention [B, n] on each of the candidates [B, C], given their numbers in entities [B, n]."""
    totals = attention.new_zeros(
        len(candidates), 1 + candidates.shape[1]
    )  # the first is for plain words
    return totals.scatter_reduce(1, entities + 1, attention, how)[:, 1:].clamp(min=1e-30).log()
