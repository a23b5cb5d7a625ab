"""Readers that answer by pointing: an entity's probability is the attention on its mentions, added up."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batch
from rclib.data.vocabulary import PAD, Vocabulary
from rclib.gru.birnn import ends
from rclib.gru.cpu.ops import bmm, dropout
from rclib.lab.systems.readers.attention import over_tokens
from rclib.lab.systems.readers.base import Embedding, Reader, encoder, pointer_sum
from rclib.settings import Settings


class AttentionSumReader(Reader):
    """Kadlec et al. (2016): s = softmax_i f_i . g, and P(e) is the sum of s_i over the mentions of e."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        self.E = Embedding(vocabulary, settings)
        self.passage_rnn = encoder(settings.embedding_dim, settings)
        self.question_rnn = encoder(settings.embedding_dim, settings)
        for name, values in self.named_parameters():
            if "weight_hh" in name:
                for gate in values.data.split(settings.hidden_size):
                    nn.init.orthogonal_(gate)

    def candidate_logits(self, batch: Batch) -> Tensor:
        f = self.passage_rnn(self.E(batch.p), batch.p_lengths)  # [P, T, h]
        g = ends(self.question_rnn(self.E(batch.q), batch.q_lengths), batch.q_lengths)  # [B, h]
        return pointer_sum(over_tokens(batch.matmul(g, f.mT), batch), batch.p_entities[batch.passage], batch)

    def loss(self, batch: Batch) -> Tensor:
        """-log P(answer). The attention on plain words is lost, not shared out among the entities."""
        return F.nll_loss(self.candidate_logits(batch), batch.answers)


class GatedAttentionReader(Reader):
    """Dhingra et al. (2017): `hops` layers, between which each token is multiplied by its own view of the question."""

    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        d, h = settings.embedding_dim, 2 * settings.hidden_size
        widths = [d, *[h] * (settings.hops - 1)]
        widths[-1] += 2 * settings.question_flag
        self.E = Embedding(vocabulary, settings)
        self.passage_rnns = nn.ModuleList(encoder(width, settings) for width in widths)
        self.question_rnns = nn.ModuleList(encoder(d, settings) for _ in widths)
        self.flag = nn.Embedding(2, 2) if settings.question_flag else None  # their qe-comm

    def candidate_logits(self, batch: Batch) -> Tensor:
        x, lengths, words = self.E(batch.p), batch.p_lengths, self.E(batch.q)
        for hop, (passage_rnn, question_rnn) in enumerate(zip(self.passage_rnns, self.question_rnns, strict=True), 1):
            if hop == self.settings.hops and self.flag is not None:
                asked = (batch.p_stems[batch.passage, :, None] == batch.q_stems[:, None]).any(2)
                x, lengths = _per_question(x, batch), batch.p_lengths[batch.passage]
                x = torch.cat([x, self.flag(asked.long())], 2)
            D = _per_question(passage_rnn(x, lengths), batch)  # [B, T, h]. The first hop is shared by a passage.
            Q = question_rnn(words, batch.q_lengths)  # [B, L, h]
            if hop < self.settings.hops:
                alpha = bmm(D, Q.mT).masked_fill((batch.q == PAD)[:, None], -torch.inf).softmax(2)  # [B, T, L]
                x, lengths = D * bmm(alpha, Q), batch.p_lengths[batch.passage]
                x = dropout(x, self.settings.dropout) if self.training else x
        s = over_tokens(bmm(batch.at_gap(Q)[:, None], D.mT)[:, 0], batch)
        return pointer_sum(s, batch.p_entities[batch.passage], batch)

    def loss(self, batch: Batch) -> Tensor:
        """-log P(answer), with P renormalised over the candidates."""
        return F.cross_entropy(self.candidate_logits(batch), batch.answers)


def _per_question(x: Tensor, batch: Batch) -> Tensor:
    """A row for each question, whether x had one for each passage or each question."""
    return x if len(x) == batch.shape.B else batch.per_question(x)
