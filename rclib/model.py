"""The paper's neural reader (its section 3.2), whole. Edit it, and the next run trains afresh.

It takes sizes and tensors, so it also drops into a loop of your own (see `rclib.load_batches`).
The constructor's defaults are for such a loop. In a run, it gets the parameters of the same names.

    B questions of up to L tokens, each with up to C candidates
    P passages of up to T tokens, each with up to K questions. The paper has P = B and K = 1.
    h is twice `hidden_size`. Id 0 is padding.
"""

from collections.abc import Callable
from typing import Literal

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.gru import BiRNN, Sharing, additive, bmm, encode_words, ends

PAD = 0


class Bilinear(nn.Module):
    """q^T W_s p~_i, the paper's attention."""

    def __init__(self, h: int) -> None:
        super().__init__()
        self.W_s = small_linear(h, h)

    def forward(self, p: Tensor, q: Tensor) -> Tensor:  # [P, T, h] and [P, K, h] -> [P, K, T]
        return bmm(q @ self.W_s.weight, p.mT)


class Tanh(nn.Module):
    """w^T tanh(W_ym p~_i + W_um q), as in Hermann et al.'s Attentive Reader."""

    def __init__(self, h: int, init: Literal["paired", "xavier"] = "paired") -> None:
        super().__init__()
        self.W_ym = small_linear(h, h // 2, bias=True)
        self.W_um = small_linear(h, h // 2)
        self.w = small_linear(h // 2, 1)
        if init == "paired":
            pair_up(self.W_ym, self.W_um, self.w)
        else:
            for layer in (self.W_ym, self.W_um, self.w):
                nn.init.xavier_uniform_(layer.weight)

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        return additive(self.W_ym(p), self.W_um(q), self.w.weight[0])


class Dot(nn.Module):
    """q^T p~_i"""

    def __init__(self, h: int) -> None:
        super().__init__()

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        return bmm(q, p.mT)


class Uniform(Dot):
    """The same for every token, as in Hermann et al.'s Uniform Reader."""

    def forward(self, p: Tensor, q: Tensor) -> Tensor:
        return q.new_zeros(*q.shape[:2], p.shape[1])


class StanfordReader(nn.Module):
    def __init__(
        self,
        vocabulary_size: int,
        outputs: int,  # how many of the first ids can be answers: markers come before words
        embedding_dim: int = 100,
        hidden_size: int = 128,
        dropout: float = 0.2,
        attention: Callable[[int], nn.Module] = Bilinear,
        rnn: Literal["gru", "lstm"] = "gru",
        output_layer: bool = False,  # Hermann et al.'s further layer, which the paper leaves out
        embedding_init: Literal["uniform", "normal"] = "uniform",
    ) -> None:
        super().__init__()
        h = 2 * hidden_size
        self.dropout = dropout
        self.E = embedding(vocabulary_size, embedding_dim, embedding_init)
        self.passage_rnn = encoder(embedding_dim, hidden_size, rnn)
        self.question_rnn = encoder(embedding_dim, hidden_size, rnn)
        self.relevance = attention(h)
        self.W_g = nn.Linear(2 * h, h) if output_layer else None
        self.W_a = small_linear(h, outputs, bias=True)

    def forward(
        self,
        passages: Tensor,  # [P, T] ids
        questions: Tensor,  # [B, L] ids
        candidates: Tensor,  # [B, C] ids
        sharing: Sharing | None = None,  # which questions are on each passage
    ) -> tuple[Tensor, Tensor]:
        """The candidates' scores [B, C], and the attention [B, T]."""
        if sharing is None:
            sharing = Sharing.one_each(passages)
        p, q = self.encode(passages, questions)
        alpha, o = self.attend(p, sharing.group(q), passages == PAD)
        alpha = sharing.ungroup(alpha)  # [B, T]
        o = sharing.ungroup(o)  # [B, h]
        return self.predict(o, q, candidates), alpha

    def encode(self, passages: Tensor, questions: Tensor) -> tuple[Tensor, Tensor]:
        """The passages' contextual embeddings p~_i [P, T, h], and each question's q [B, h]."""
        p_lengths = lengths_of(passages)
        q_lengths = lengths_of(questions)
        dropout = self.dropout if self.training else 0.0
        # encode_words is a quicker rnn(F.dropout(E(ids), dropout), lengths).
        p = encode_words(self.passage_rnn, self.E, passages, p_lengths, dropout)
        q = encode_words(self.question_rnn, self.E, questions, q_lengths, dropout)
        return p, ends(q, q_lengths)

    def attend(self, p: Tensor, q: Tensor, padding: Tensor) -> tuple[Tensor, Tensor]:
        """Equations 2 and 3: alpha_i = softmax_i q^T W_s p~_i, and o = sum_i alpha_i p~_i."""
        relevance = self.relevance(p, q)  # [P, K, T]
        alpha = relevance.masked_fill(padding[:, None], -torch.inf).softmax(2)
        o = bmm(alpha, p)  # [P, K, h]
        return alpha, o

    def predict(self, o: Tensor, q: Tensor, candidates: Tensor) -> Tensor:
        """Equation 4: the answer is the entity of the passage with the highest W_a^T o."""
        if self.W_g is not None:
            o = torch.tanh(self.W_g(torch.cat([o, q], dim=1)))
        scores = self.W_a(o).gather(1, candidates)
        return scores.masked_fill(candidates == PAD, -torch.inf)

    def loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        """The negative log-likelihood of the answers [B], given as places among the candidates."""
        return F.cross_entropy(scores, answers)


def lengths_of(ids: Tensor) -> Tensor:
    """[n], for padded ids [n, T]. A row of nothing but padding counts as one token."""
    return (ids != PAD).sum(1).clamp(min=1)


def embedding(vocabulary_size: int, width: int, init: str) -> nn.Embedding:
    """The matrix E. In a run, pretrained vectors are copied over the rows that have one."""
    table = nn.Embedding(vocabulary_size, width, PAD)
    table.weight.data.mul_(0.5)  # about the spread of GloVe's values
    if init == "uniform":  # as in the authors' code
        table.weight.data[1:].uniform_(-0.01, 0.01)
    return table


def encoder(input_size: int, hidden_size: int, rnn: str = "gru") -> BiRNN:
    """A bidirectional layer with weights from N(0, 0.1), as in the paper."""
    layer = BiRNN(input_size, hidden_size, rnn)
    for name, values in layer.named_parameters():
        if "weight" in name:
            nn.init.normal_(values, std=0.1)
        else:
            nn.init.zeros_(values)
    return layer


def small_linear(inputs: int, outputs: int, bias: bool = False) -> nn.Linear:
    """A layer with weights from U(-0.01, 0.01), as the paper's attention and output have."""
    layer = nn.Linear(inputs, outputs, bias)
    for values in layer.parameters():
        nn.init.uniform_(values, -0.01, 0.01)
    return layer


@torch.no_grad()
def pair_up(W_p: nn.Linear, W_q: nn.Linear, w: nn.Linear) -> None:
    """Start the tanh attention w^T tanh(W_p p + W_q q) as nearly a bilinear one.

    Near zero tanh is straight, so q adds the same to every token, and the softmax takes it away
    again. Where tanh bends most, a pair of units multiplies: tanh(0.66 + a - b) minus
    tanh(0.66 + a + b) is about 1.5ab, plus a term in b alone.
    """
    pairs = len(W_p.weight) // 2
    a, b = 0.05 * torch.randn(2, pairs, W_p.in_features)
    W_p.weight[: 2 * pairs] = torch.cat([a, a])
    W_q.weight[: 2 * pairs] = torch.cat([b, -b])
    w.weight[0, :pairs] = -1
    w.weight[0, pairs : 2 * pairs] = 1
    W_p.bias.fill_(0.66)
