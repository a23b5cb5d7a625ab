"""Hermann et al.'s (2015) Impatient and Deep LSTM readers.

Their Attentive Reader is the Stanford reader with `attention: tanh`, `output_layer: true` and
`predict_over: vocabulary`, and their Uniform Reader is that with `attention: uniform`.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Sharing
from rclib.data.vocabulary import PAD
from rclib.gru import additive, at, ends
from rclib.gru.birnn import OneWayLSTM
from rclib.gru.cpu import ops
from rclib.lab.systems.readers.layers import (
    WithEmbedding,
    copy_init,
    masked_softmax,
    output_layer,
)
from rclib.lab.systems.readers.output import cross_entropy, scores_of
from rclib.model import encoder, lengths_of, pair_up


class ImpatientReader(WithEmbedding):
    """Attends to the passage again at every word of the question."""

    def __init__(
        self, outputs: int, first_word: int, hidden_size: int, rnn: str, **options: Any
    ) -> None:
        super().__init__(**options)
        d, h, m = self.E.embedding_dim, 2 * hidden_size, hidden_size
        self.passage_rnn, self.question_rnn = encoder(d, m, rnn), encoder(d, m, rnn)
        self.W_dm, self.W_rm, self.W_qm = (
            nn.Linear(h, m),
            nn.Linear(h, m, False),
            nn.Linear(h, m, False),
        )
        self.w, self.W_rr, self.W_g = (
            nn.Linear(m, 1, False),
            nn.Linear(h, h, False),
            nn.Linear(2 * h, h),
        )
        self.W_a = output_layer(h, outputs, first_word)
        pair_up(self.W_dm, self.W_qm, self.w)

    def forward(
        self, passages: Tensor, questions: Tensor, candidates: Tensor, sharing: Sharing
    ) -> Tensor:
        lengths = lengths_of(questions)
        padding = sharing.per_question(passages == PAD)  # [B, T]
        y_d = self.encode(self.passage_rnn, passages)  # [P, T, h]
        y_q = self.encode(self.question_rnn, questions)  # [B, L, h]
        keys = self.W_dm(y_d)  # [P, T, m]
        r = torch.zeros_like(y_q[:, 0])  # [B, h]
        for i, word in enumerate(self.W_qm(y_q).unbind(1)):
            is_running = i < lengths
            relevances = self.relevances(keys, self.W_rm(r) + word, sharing.passage, is_running)
            s = masked_softmax(relevances, padding)  # [B, T]
            r = torch.where(
                is_running[:, None], sharing.matmul(s, y_d) + torch.tanh(self.W_rr(r)), r
            )
        g = torch.tanh(self.W_g(torch.cat([r, ends(y_q, lengths)], dim=1)))
        return scores_of(self.W_a, g, candidates)

    def relevances(
        self, keys: Tensor, queries: Tensor, passage: Tensor, is_running: Tensor
    ) -> Tensor:
        """w^T tanh(key + query), [B, T]. A CPU leaves it at 0 for the questions that have ended, about half."""
        w = self.w.weight[0]
        if not ops.suits_cpu_kernels(keys):
            return additive(keys, queries, w, passage)
        relevances = keys.new_zeros(len(queries), keys.shape[1])
        if is_running.any():
            relevances[is_running] = additive(keys, queries[is_running], w, passage[is_running])
        return relevances

    def loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        return cross_entropy(scores, answers)

    def init_output(self, markers: Tensor) -> None:
        copy_init(self.W_a, self.encode(self.passage_rnn, markers)[:, 0], self.W_g)


class DeepLSTMReader(WithEmbedding):
    """Reads the question, a delimiter and the passage as one sequence. The input feeds every layer, and every layer
    feeds the output."""

    DEPTH = 2
    LONGEST_MEMORY = (
        6.0  # a forget gate with this bias remembers for e^6 tokens, about half a passage
    )

    def __init__(self, outputs: int, first_word: int, hidden_size: int, **options: Any) -> None:
        super().__init__(**options)
        d, h = self.E.embedding_dim, hidden_size
        self.delimiter = nn.Parameter(torch.randn(d))
        self.layers = nn.ModuleList(OneWayLSTM(d + h if k else d, h) for k in range(self.DEPTH))
        for name, bias in self.layers.named_parameters():
            if "bias_hh" in name:
                # Chrono initialisation: with i = 1 - f, a cell starts as a running mean. With its input gate half
                # open it would be a sum over hundreds of tokens, which saturates its tanh and passes no gradient.
                forget = torch.linspace(0, self.LONGEST_MEMORY, h)
                bias.data[: 2 * h] = torch.cat([-forget, forget])
        self.W_a = output_layer(self.DEPTH * h, outputs, first_word)

    def forward(
        self, passages: Tensor, questions: Tensor, candidates: Tensor, question_lengths: Tensor
    ) -> Tensor:
        T, delimiter_at = passages.shape[1], question_lengths[:, None]
        places = delimiter_at + 1 + torch.arange(T, device=passages.device)
        ids = F.pad(questions, (0, 1 + T), value=PAD).scatter(1, places, passages)
        x = self.dropped(self.E(ids))  # [B, L + 1 + T, d]
        x.scatter_add_(
            1, delimiter_at[:, :, None].expand_as(x[:, :1]), self.delimiter.expand_as(x[:, :1])
        )
        lengths, states, outputs = question_lengths + 1 + (passages != PAD).sum(1), None, []
        for layer in self.layers:
            states = layer(x if states is None else torch.cat([x, states], dim=2), lengths)
            outputs.append(at(states, lengths[:, None] - 1)[:, 0])
        return scores_of(self.W_a, torch.cat(outputs, dim=1), candidates)
