"""The Stanford reader with no context between sentences, to test the paper's conclusion (iv)."""

import torch
from torch import Tensor

from rclib.gru import Sharing
from rclib.model import PAD, StanfordReader


class SentenceReader(StanfordReader):
    """It encodes each sentence alone, and then attends over all of them, as the paper's does.

    So it sees the whole passage, but no token's state depends on another sentence's words.
    """

    def forward(  # type: ignore[override]
        self,
        passages: Tensor,  # [P, T] ids
        sentences: Tensor,  # [P, T] which of its passage's sentences each token is in
        questions: Tensor,
        candidates: Tensor,
        sharing: Sharing,
    ) -> tuple[Tensor, Tensor]:
        is_real = passages != PAD
        rows, columns = row_for_each_sentence(sentences, is_real)
        separate = passages.new_zeros(int(rows.max()) + 1, int(columns.max()) + 1)
        separate[rows, columns] = passages[is_real]
        states, q = self.encode(separate, questions)

        p = states.new_zeros(*passages.shape, states.shape[2])
        p[is_real] = states[rows, columns]
        alpha, o = self.attend(p, sharing.group(q), ~is_real)
        return self.predict(sharing.ungroup(o), q, candidates), sharing.ungroup(alpha)


def row_for_each_sentence(sentences: Tensor, is_real: Tensor) -> tuple[Tensor, Tensor]:
    """For each real token in order: its sentence's number in the batch, and its place in that."""
    starts_a_sentence = torch.ones_like(is_real)
    starts_a_sentence[:, 1:] = sentences.diff() != 0
    starts_a_sentence = starts_a_sentence[is_real]
    rows = starts_a_sentence.cumsum(0) - 1
    first_tokens = starts_a_sentence.nonzero()[:, 0]
    columns = torch.arange(len(rows), device=rows.device) - first_tokens[rows]
    return rows, columns
