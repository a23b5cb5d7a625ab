"""Our own reader for small data: a pointer that is told where the question's words are, and learns what that is worth.

The published readers must learn that a word matches itself, which takes hundreds of thousands of questions. Here each
pair of a mention and a question word gets the evidence as input: how far off the word is on each side, whether it is
in the mention's sentence, and how near in meaning the closest word is. A passage has M mentions of C entities.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Sharing
from rclib.data.vocabulary import FIRST_MARKER, PAD, UNKNOWN
from rclib.gru import at, bmm, ends
from rclib.lab.systems.readers.layers import WithEmbedding, masked_softmax, pointer_sum
from rclib.model import encoder

WIDTH = 32  # of what is kept about a pair, a mention and an entity
FAR = 4096.0  # the distance to a word that is not there
REACH = 8  # places beyond this many words from the placeholder are not told apart
PAIR_FEATURES, ENTITY_FEATURES = 16, 6


class MatchReader(WithEmbedding):
    def __init__(self, first_word: int, hidden_size: int, rnn: str, **options: Any) -> None:
        super().__init__(**options)
        d, h, self.first_word = self.E.embedding_dim, 2 * hidden_size, first_word
        self.passage_rnn, self.question_rnn = encoder(d, hidden_size, rnn), encoder(d, hidden_size, rnn)
        self.place = nn.Embedding(2 * REACH + 1, WIDTH)
        nn.init.normal_(self.place.weight, std=0.1)
        self.word = nn.Linear(h + 4, WIDTH)
        self.pair = nn.Linear(PAIR_FEATURES, WIDTH)
        self.worth = nn.Linear(h + 4, WIDTH)
        self.sides = nn.Embedding(2 * REACH + 1, WIDTH)
        nn.init.normal_(self.sides.weight, std=0.1)
        self.context, self.wanted = nn.Linear(h, 2 * WIDTH), nn.Linear(2 * h, 2 * WIDTH)
        inputs = 6 * WIDTH + ENTITY_FEATURES
        self.score = nn.Sequential(nn.Linear(inputs, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, 1))

    def forward(
        self,
        passages: Tensor,
        questions: Tensor,
        candidates: Tensor,
        gaps: Tensor,
        entities: Tensor,
        positions: Tensor,
        matches: Tensor,
        sentences: Tensor,
        sharing: Sharing,
    ) -> Tensor:
        # Every entity is the same word here, so nothing can be learnt from a marker's number.
        p, q = (x.where((x < FIRST_MARKER) | (x >= self.first_word), FIRST_MARKER) for x in (passages, questions))
        centres, entities = map(sharing.per_question, (positions, entities.gather(1, positions)))  # [B, M]
        offsets = torch.arange(q.shape[1], device=q.device) - gaps[:, None]  # [B, L] from the placeholder
        with torch.no_grad():
            p_unit, q_unit = (F.normalize(self.E.weight[x], dim=2) * (x >= self.first_word)[:, :, None] for x in (p, q))
            similar = bmm(q_unit, sharing.per_question(p_unit).mT).float().clamp_(min=0).masked_fill_(matches, 1)
            sentences = sharing.per_question(sentences)
            pairs = pair_features(matches, similar, sentences, centres, entities, offsets, candidates.shape[1])
            rank = (q - self.first_word).clamp(min=0).where(q != UNKNOWN, len(self.E.weight))  # commonest first
            total = matches.sum(2)
            words = torch.stack([rank.log1p() / 5, total.log1p(), total > 0, q == FIRST_MARKER], 2)
            asked = matches.gather(2, centres[:, None].expand(-1, q.shape[1], -1)).any(1)  # [B, M]

        # What the question's words say for each mention, and for its entity at whichever mention suits each word.
        lengths = (q != PAD).sum(1)
        Q = self.question_rnn(self.E(q), lengths)  # [B, L, h]
        words, places = torch.cat([Q, words], 2), offsets.clamp(-REACH, REACH) + REACH
        worth = (self.worth(words) + self.sides(places)).sigmoid() * (q != PAD)[:, :, None]  # [B, L, WIDTH]
        evidence = (self.pair(pairs) + (self.word(words) + self.place(places))[:, :, None]).tanh_()  # [B, L, M, WIDTH]
        matched = (evidence * worth[:, :, None]).sum(1)  # [B, M, WIDTH]
        matched = matched - _mean(matched, (entities >= 0)[:, None])

        # Whether the entity is the kind of thing that the placeholder wants, from the words around its mentions.
        states = self.context(at(self.passage_rnn(self.E(p), (p != PAD).sum(1)), positions))
        wanted = self.wanted(torch.cat([at(Q, gaps[:, None])[:, 0], ends(Q, lengths)], 1))
        fits = sharing.per_question(states) * wanted[:, None]  # [B, M, 2 WIDTH]

        same = (entities[:, :, None] == entities[:, None]) & (entities >= 0)[:, None]  # [B, M, M]
        local = torch.cat([matched, fits], 2)
        x = torch.cat([local, _mean(local, same), _prominence(same, entities, centres, asked)], 2)
        return pointer_sum(masked_softmax(self.score(x)[:, :, 0], entities < 0), entities, candidates)


def pair_features(
    matches: Tensor, similar: Tensor, sentences: Tensor, centres: Tensor, entities: Tensor, offsets: Tensor, C: int
) -> Tensor:
    """[B, L, M, PAIR_FEATURES], from how each question word matches each token, exactly and in meaning [B, L, T]."""
    B, L, T = matches.shape
    at = centres[:, None].expand(-1, L, -1)  # [B, L, M]
    aligned = at + offsets[:, :, None]  # where the word would be, if the question lay over the mention
    counts = matches.cumsum(2)
    total, before = counts[:, :, -1:], counts.gather(2, at)
    left = torch.searchsorted(counts, before - matches.gather(2, at).long())  # the nearest match on each side
    right = torch.searchsorted(counts, before + 1)
    to_left = (at - left).float().where(counts.gather(2, left) > 0, FAR)
    to_right = (right - at).float().where(right < T, FAR)
    is_left = (offsets < 0)[:, :, None]
    own_side, other_side = to_left.where(is_left, to_right), to_right.where(is_left, to_left)

    sentences, entities = sentences[:, None].expand(-1, L, -1), entities[:, None].expand(-1, L, -1)
    closest = similar.new_zeros(B, L, T + 2).scatter_reduce(2, sentences + 1, similar, "amax")
    near = [closest.gather(2, sentences.gather(2, at) + 1 + step) for step in (0, -1, 1)]
    over = [similar.gather(2, i.clamp(0, T - 1)) * (i >= 0) * (i < T) for i in (aligned, aligned - 1, aligned + 1)]
    here = (near[0] == 1).float()
    anywhere = here.new_zeros(B, L, 1 + C).scatter_reduce(2, entities + 1, here, "amax").gather(2, entities + 1)
    distances = [(side, scale) for side in (own_side, other_side) for scale in (3, 12)]
    distances += [((own_side - offsets.abs()[:, :, None]).abs(), 2), (torch.minimum(to_left, to_right), 50)]
    pairs = [
        *((distance / -scale).clamp_(min=-80).exp_() for distance, scale in distances),  # exp is slow to underflow
        *(here, near[0] ** 3, (near[1] ** 3) ** 2, (near[2] ** 3) ** 2),
        *((over[0] == 1).float(), over[0] ** 3, (torch.maximum(over[1], over[2]) ** 3) ** 2),
        *(anywhere, matches.gather(2, at).float(), here / total.clamp(min=1)),
    ]
    return torch.stack(pairs).mul_(2).movedim(0, 3)


def _mean(x: Tensor, among: Tensor) -> Tensor:
    """The means of the rows of x [B, M, n] that each row of `among` [B, m, M] picks: [B, m, n]."""
    return bmm((among / among.sum(2, keepdim=True).clamp(min=1)).to(x.dtype), x)


def _prominence(same: Tensor, entities: Tensor, centres: Tensor, asked: Tensor) -> Tensor:
    """[B, M, ENTITY_FEATURES]: how often and how early the entity comes, and whether the question names it."""
    count, first = same.sum(2).clamp(min=1), centres.gather(1, same.byte().argmax(2))
    share, order = count / count.amax(1, keepdim=True), (entities + 1).clamp(min=1).log() / 2
    return torch.stack([count.log(), share, first.log1p() / 3, centres.log1p() / 3, order, 2 * asked], 2)
