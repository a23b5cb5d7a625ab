"""The paper's neural reader (its section 3.2), to be read beside equations 2 to 4.

P passages of up to T tokens carry B questions; h is twice `hidden_size`. With the paper's batches, P = B.

Three settings turn it back into Hermann et al.'s Attentive Reader, one difference at a time:
`attention: tanh`, `output_layer: true` and `predict_over: vocabulary`.
"""

import torch
from torch import Tensor, nn

from rclib.data.vocabulary import Vocabulary
from rclib.gru.birnn import ends
from rclib.settings import Settings
from rclib.systems.readers.attention import ATTENTIONS, over_tokens
from rclib.systems.readers.base import Embedding, Reader, encoder, name_states
from rclib.training.batches import Batch


class StanfordReader(Reader):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        d, h = settings.embedding_dim, 2 * settings.hidden_size
        self.E = Embedding(vocabulary, settings)
        self.passage_rnn = encoder(d, settings)
        self.question_rnn = encoder(d, settings)
        self.relevance = ATTENTIONS[settings.attention](h)
        self.W_g = nn.Linear(2 * h, h) if settings.output_layer else None
        self.W_a = self.output(h)

    def read(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The attention alpha [B, T], and the logits W_a^T o [B, output_size]."""
        # Encoding: a contextual embedding p~_i for each passage token, and one vector q for the question.
        p = self.passage_rnn(self.E(batch.p), batch.p_lengths)  # [P, T, h]
        q = ends(self.question_rnn(self.E(batch.q), batch.q_lengths), batch.q_lengths)  # [B, h]

        # Attention: alpha_i = softmax_i q^T W_s p~_i (2), and o = sum_i alpha_i p~_i (3).
        alpha = over_tokens(self.relevance(p, q, batch), batch)  # [B, T]
        o = batch.matmul(alpha, p)  # [B, h]
        if self.W_g is not None:
            o = torch.tanh(self.W_g(torch.cat([o, q], dim=1)))

        # Prediction: a = argmax W_a^T o (4), which `Reader` takes over the passage's entities.
        return alpha, self.W_a(o)

    def forward(self, batch: Batch) -> Tensor:
        return self.read(batch)[1]

    def start_as_copier(self, markers: Tensor) -> None:
        name_states(self.W_a, self.passage_rnn(self.E(markers), torch.ones_like(markers[:, 0]))[:, 0], self.W_g)

    def loss(self, batch: Batch) -> Tensor:
        """The paper's negative log-likelihood. `attention_loss`, an aid for small data, is not in the paper."""
        alpha, logits = self.read(batch)
        loss = self.negative_log_likelihood(logits, batch)
        if self.settings.attention_loss:
            on_answer = (alpha * (batch.p_entities[batch.passage] == batch.answers[:, None])).sum(1)
            loss = loss - self.settings.attention_loss * on_answer.clamp(min=1e-12).log().mean()
        return loss
