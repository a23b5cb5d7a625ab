"""Hermann et al.'s (2015) Impatient and Deep LSTM readers. Their Attentive and Uniform readers are in `stanford`."""

from typing import cast

import torch
from torch import Tensor, nn

from rclib.data.batches import Batch
from rclib.data.vocabulary import PAD, Vocabulary
from rclib.gru.birnn import OneWayLSTM, ends
from rclib.gru.cpu.ops import additive
from rclib.lab.systems.readers.attention import over_tokens
from rclib.lab.systems.readers.base import Embedding, Reader, encoder, name_states
from rclib.settings import Settings


class ImpatientReader(Reader):
    """Attends to the passage again at every word of the question."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        d, h, m = settings.embedding_dim, 2 * settings.hidden_size, settings.hidden_size
        self.E = Embedding(vocabulary, settings)
        self.passage_rnn, self.question_rnn = encoder(d, settings), encoder(d, settings)
        self.W_dm, self.W_rm, self.W_qm = nn.Linear(h, m), nn.Linear(h, m, False), nn.Linear(h, m, False)
        self.w, self.W_rr, self.W_g = nn.Linear(m, 1, False), nn.Linear(h, h, False), nn.Linear(2 * h, h)
        self.W_a = self.output(h)

    def forward(self, batch: Batch) -> Tensor:
        y_d = self.passage_rnn(self.E(batch.p), batch.p_lengths)  # [P, T, h]
        y_q = self.question_rnn(self.E(batch.q), batch.q_lengths)  # [B, L, h]
        keys, w = self.W_dm(y_d), self.w.weight[0]  # [P, T, m] and [m]
        r = torch.zeros_like(y_q[:, 0])  # [B, h]
        for i, word in enumerate(self.W_qm(y_q).unbind(1)):
            s = over_tokens(additive(keys, self.W_rm(r) + word, w, batch.passage), batch)  # [B, T]
            r = torch.where((i < batch.q_lengths)[:, None], batch.matmul(s, y_d) + torch.tanh(self.W_rr(r)), r)
        return self.W_a(torch.tanh(self.W_g(torch.cat([r, ends(y_q, batch.q_lengths)], dim=1))))

    def start_as_copier(self, markers: Tensor) -> None:
        name_states(self.W_a, self.passage_rnn(self.E(markers), torch.ones_like(markers[:, 0]))[:, 0], self.W_g)


class DeepLSTMReader(Reader):
    """Reads the question, a delimiter and the passage as one sequence. The input feeds every layer, and every layer
    feeds the output."""

    DEPTH = 2
    LONGEST_MEMORY = 6.0  # a forget gate with this bias remembers for e^6 tokens, about half a passage

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        d, h = settings.embedding_dim, settings.hidden_size
        self.E = Embedding(vocabulary, settings)
        self.delimiter = nn.Parameter(torch.randn(d))
        self.layers = nn.ModuleList(OneWayLSTM(d + h * (k > 0), h) for k in range(self.DEPTH))
        for name, bias in self.layers.named_parameters():
            if "bias_hh" in name:
                # Chrono initialisation: with i = 1 - f, a cell starts as a running mean. With its input gate half
                # open it would be a sum over hundreds of tokens, which saturates its tanh and passes no gradient.
                forget = torch.linspace(0, self.LONGEST_MEMORY, h)
                bias.data[: 2 * h] = torch.cat([-forget, forget])
        self.W_a = self.output(self.DEPTH * h)

    def forward(self, batch: Batch) -> Tensor:
        B, T, L = batch.shape.B, batch.shape.T, batch.shape.L
        position = torch.arange(L + 1 + T, device=batch.q.device)
        ids = batch.q.new_full((B, L + 1 + T), PAD)
        ids[:, :L] = batch.q
        ids = ids.scatter(1, batch.q_lengths[:, None] + 1 + position[:T], batch.p[batch.passage])
        x = self.E(ids) + (position == batch.q_lengths[:, None])[:, :, None] * self.delimiter  # [B, L + 1 + T, d]
        lengths = batch.q_lengths + 1 + batch.p_lengths[batch.passage]
        last, states, outputs = (lengths - 1)[:, None, None].expand(-1, 1, self.settings.hidden_size), None, []
        for layer in self.layers:
            states = cast(OneWayLSTM, layer).states(x if states is None else torch.cat([x, states], dim=2), lengths)
            outputs.append(states.gather(1, last)[:, 0])
        return self.W_a(torch.cat(outputs, dim=1))
