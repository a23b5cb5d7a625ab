"""Readers that point: an entity's probability is the attention on its mentions, added up."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Sharing
from rclib.data.vocabulary import PAD
from rclib.gru import at, bmm, ends
from rclib.lab.systems.readers.layers import WithEmbedding, masked_softmax, pointer_sum
from rclib.model import encoder, lengths_of


class AttentionSumReader(WithEmbedding):
    """Kadlec et al. (2016): s = softmax_i f_i . g, and P(e) sums s_i over the mentions of e."""

    def __init__(self, hidden_size: int, rnn: str, **options: Any) -> None:
        super().__init__(**options)
        self.passage_rnn = encoder(self.E.embedding_dim, hidden_size, rnn)
        self.question_rnn = encoder(self.E.embedding_dim, hidden_size, rnn)
        for name, values in self.named_parameters():
            if "weight_hh" in name:
                for gate in values.data.split(hidden_size):
                    nn.init.orthogonal_(gate)

    def forward(
        self,
        passages: Tensor,
        questions: Tensor,
        candidates: Tensor,
        entities: Tensor,
        sharing: Sharing,
    ) -> Tensor:
        f = self.encode(self.passage_rnn, passages)  # [P, T, h]
        question_states = self.encode(self.question_rnn, questions)
        g = ends(question_states, lengths_of(questions))  # [B, h]
        padding = sharing.per_question(passages == PAD)
        s = masked_softmax(sharing.matmul(g, f.mT), padding)  # [B, T]
        return pointer_sum(s, sharing.per_question(entities), candidates)

    def loss(self, scores: Tensor, answers: Tensor) -> Tensor:
        """-log P(answer). Attention on plain words is lost, not shared out among the entities."""
        return F.nll_loss(scores, answers)


class GatedAttentionReader(WithEmbedding):
    """Dhingra et al. (2017): a reader of `hops` layers.

    Between the layers, each token is multiplied by its own view of the question.
    """

    def __init__(
        self, hidden_size: int, rnn: str, hops: int, question_flag: bool, **options: Any
    ) -> None:
        super().__init__(**options)
        d = self.E.embedding_dim
        widths = [d] + [2 * hidden_size] * (hops - 1)
        if question_flag:
            widths[-1] += 2
        self.passage_rnns = nn.ModuleList(encoder(width, hidden_size, rnn) for width in widths)
        self.question_rnns = nn.ModuleList(encoder(d, hidden_size, rnn) for _ in range(hops))
        self.flag: Any = nn.Embedding(2, 2) if question_flag else None  # their qe-comm

    def forward(
        self,
        passages: Tensor,
        questions: Tensor,
        candidates: Tensor,
        gaps: Tensor,
        entities: Tensor,
        matches: Tensor,
        sharing: Sharing,
    ) -> Tensor:
        words = self.dropped(self.E(questions))  # [B, L, d]
        x = None  # [B, T, h], what the last hop passed on
        for passage_rnn, question_rnn in zip(self.passage_rnns, self.question_rnns, strict=True):
            is_last = passage_rnn is self.passage_rnns[-1]
            if is_last and self.flag is not None:
                if x is None:
                    x = sharing.per_question(self.dropped(self.E(passages)))
                is_in_question = matches.any(1).long()  # [B, T]
                x = torch.cat([x, self.flag(is_in_question)], 2)
            if x is None:  # the question has no part in it yet
                D = sharing.per_question(self.encode(passage_rnn, passages))  # [B, T, h]
            else:
                D = passage_rnn(x, sharing.per_question(lengths_of(passages)))
            Q = question_rnn(words, lengths_of(questions))  # [B, L, h]
            if not is_last:
                alpha = masked_softmax(bmm(D, Q.mT), (questions == PAD)[:, None])  # [B, T, L]
                x = self.dropped(D * bmm(alpha, Q))
        q = at(Q, gaps[:, None])  # [B, 1, h]
        padding = sharing.per_question(passages == PAD)
        s = masked_softmax(bmm(q, D.mT)[:, 0], padding)  # [B, T]
        # The loss renormalises these over the candidates.
        return pointer_sum(s, sharing.per_question(entities), candidates)
