"""What the readers of other papers share: word embeddings, the choice among candidates, and the loss.

None of it comes from `model.py`, so that editing the paper's reader leaves the others' runs as they are.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batch
from rclib.data.vocabulary import FIRST_MARKER, PAD, Vocabulary
from rclib.gru.birnn import BiRNN
from rclib.gru.cpu.ops import dropout
from rclib.settings import Settings

COPY_LOGIT = 10
EMBEDDING_SCALE = 0.5  # about the spread of GloVe's values, so that markers start as audible as words


class Reader(nn.Module):
    """A subclass's `forward(batch)` gives logits by vocabulary id, [B, output_size].

    One that points at mentions instead has its own `candidate_logits` and `loss`.
    """

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__()
        self.settings = settings
        self.whole_vocabulary = settings.predict_over == "vocabulary"
        self.first_word = vocabulary.first_word
        self.output_size = len(vocabulary) if self.whole_vocabulary else vocabulary.first_word

    def output(self, h: int) -> nn.Linear:
        """W_a"""
        layer = small_linear(h, self.output_size, bias=True)
        favour_markers(layer.bias, self.first_word)
        return layer

    def start_as_copier(self, markers: Tensor) -> None:
        """`copy_init`: set the output weights so that attending to one of the markers [n, 1] predicts it.

        From the paper's start, attention cannot learn until the output names what is attended to, nor the output until
        attention finds it. A large corpus breaks that circle by itself. A reader with no attention is left as it is.
        """

    def candidate_logits(self, batch: Batch) -> Tensor:
        """[B, C], minus infinity in the padding."""
        return among_candidates(self(batch), batch)

    def loss(self, batch: Batch) -> Tensor:
        return self.negative_log_likelihood(self(batch), batch)

    def negative_log_likelihood(self, logits: Tensor, batch: Batch) -> Tensor:
        """Of the answer, among the passage's entities or, for Hermann et al., among all words."""
        if self.whole_vocabulary:
            return F.cross_entropy(logits, batch.markers.gather(1, batch.answers[:, None])[:, 0])
        return F.cross_entropy(among_candidates(logits, batch), batch.answers)


def favour_markers(bias: Tensor, first_word: int) -> None:
    """Plain words start as unlikely answers: a tanh layer that has to learn that saturates, and stays so."""
    bias.data[first_word:] -= math.log(len(bias)) + 5
    bias.data[:FIRST_MARKER] -= math.log(len(bias)) + 5


def among_candidates(logits: Tensor, batch: Batch) -> Tensor:
    """Logits by vocabulary id [B, V] -> logits by candidate number [B, C]."""
    return logits.gather(1, batch.markers).masked_fill(~batch.is_candidate, -torch.inf)


def pointer_sum(attention: Tensor, entities: Tensor, batch: Batch) -> Tensor:
    """The log of the attention [B, n] on each candidate, given the candidate numbers in entities [B, n]: [B, C]."""
    weights = batch.sum_by_candidate(attention, entities)
    return weights.clamp(min=1e-30).log().masked_fill(~batch.is_candidate, -torch.inf)


def name_states(output: nn.Linear, states: Tensor, joint: nn.Linear | None = None) -> None:
    """Make each of the states [n, h] give its own row of `output` a high logit, through the layer `joint` if any."""
    output.weight[: len(states)] = COPY_LOGIT * states / (states.square().sum(1, keepdim=True) + 1e-6)
    if joint is not None:
        nn.init.eye_(joint.weight)
        nn.init.zeros_(joint.bias)


class Embedding(nn.Embedding):
    """The matrix E, with dropout on what it looks up."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        weight = torch.randn(len(vocabulary), settings.embedding_dim) * EMBEDDING_SCALE
        if settings.embedding_init == "uniform":
            weight.uniform_(-0.01, 0.01)
        weight[PAD] = 0
        super().__init__(*weight.shape, PAD, _weight=weight, _freeze=not settings.train_embeddings)  # type: ignore
        self.dropout = settings.dropout

    def forward(self, ids: Tensor) -> Tensor:
        x = super().forward(ids)
        return dropout(x, self.dropout) if self.training else x


def encoder(input_size: int, settings: Settings) -> BiRNN:
    """A bidirectional layer with weights from N(0, 0.1), as in the paper."""
    layer = BiRNN(input_size, settings.hidden_size, settings.rnn)
    layer.overlap = settings.overlap_directions
    for name, values in layer.named_parameters():
        nn.init.normal_(values, std=0.1) if "weight" in name else nn.init.zeros_(values)
    return layer


def small_linear(inputs: int, outputs: int, bias: bool = False) -> nn.Linear:
    """A layer with weights from U(-0.01, 0.01), as the paper's attention and output have."""
    layer = nn.Linear(inputs, outputs, bias)
    for values in layer.parameters():
        nn.init.uniform_(values, -0.01, 0.01)
    return layer
