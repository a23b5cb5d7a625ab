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
        d = self.E.embedding_dim
        h = 2 * hidden_size
        m = hidden_size  # the width of the attention
        self.passage_rnn = encoder(d, hidden_size, rnn)
        self.question_rnn = encoder(d, hidden_size, rnn)
        self.W_dm = nn.Linear(h, m)
        self.W_rm = nn.Linear(h, m, bias=False)
        self.W_qm = nn.Linear(h, m, bias=False)
        self.w = nn.Linear(m, 1, bias=False)
        self.W_rr = nn.Linear(h, h, bias=False)
        self.W_g = nn.Linear(2 * h, h)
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
            next_r = sharing.matmul(s, y_d) + torch.tanh(self.W_rr(r))
            r = torch.where(is_running[:, None], next_r, r)
        u = ends(y_q, lengths)  # [B, h]
        g = torch.tanh(self.W_g(torch.cat([r, u], dim=1)))
        return scores_of(self.W_a, g, candidates)

    def relevances(
        self, keys: Tensor, queries: Tensor, passage: Tensor, is_running: Tensor
    ) -> Tensor:
        """w^T tanh(key + query), [B, T]. A CPU leaves it at 0 for questions that have ended."""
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
        states = self.encode(self.passage_rnn, markers)[:, 0]
        copy_init(self.W_a, states, self.W_g)


class DeepLSTMReader(WithEmbedding):
    """Reads the question, a delimiter and the passage as one sequence.

    The input feeds every layer, and every layer feeds the output.
    """

    DEPTH = 2
    # A forget gate with this bias remembers for e^6 tokens, about half a passage.
    LONGEST_MEMORY = 6.0

    def __init__(self, outputs: int, first_word: int, hidden_size: int, **options: Any) -> None:
        super().__init__(**options)
        d = self.E.embedding_dim
        h = hidden_size
        self.delimiter = nn.Parameter(torch.randn(d))
        widths = [d] + [d + h] * (self.DEPTH - 1)
        self.layers = nn.ModuleList(OneWayLSTM(width, h) for width in widths)
        for name, bias in self.layers.named_parameters():
            if "bias_hh" in name:
                # Chrono initialisation: with i = 1 - f, a cell starts as a running mean. With its
                # input gate half open it would be a sum over hundreds of tokens, which saturates
                # its tanh and passes no gradient.
                forget = torch.linspace(0, self.LONGEST_MEMORY, h)
                bias.data[: 2 * h] = torch.cat([-forget, forget])
        self.W_a = output_layer(self.DEPTH * h, outputs, first_word)

    def forward(
        self, passages: Tensor, questions: Tensor, candidates: Tensor, question_lengths: Tensor
    ) -> Tensor:
        # Each passage goes straight after its question and one slot for the delimiter.
        T = passages.shape[1]
        delimiter_at = question_lengths[:, None]  # [B, 1]
        passage_at = delimiter_at + 1 + torch.arange(T, device=passages.device)  # [B, T]
        ids = F.pad(questions, (0, 1 + T), value=PAD).scatter(1, passage_at, passages)
        lengths = question_lengths + 1 + (passages != PAD).sum(1)

        x = self.dropped(self.E(ids))  # [B, L + 1 + T, d]
        slots = delimiter_at[:, :, None].expand(-1, -1, x.shape[2])  # [B, 1, d]
        x.scatter_add_(1, slots, self.delimiter.expand_as(slots))

        states = None
        outputs = []
        for layer in self.layers:
            inputs = x if states is None else torch.cat([x, states], dim=2)
            states = layer(inputs, lengths)
            last_state = at(states, lengths[:, None] - 1)[:, 0]
            outputs.append(last_state)
        return scores_of(self.W_a, torch.cat(outputs, dim=1), candidates)
