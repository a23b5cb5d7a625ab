"""Our own reader for small data: a pointer that is told where the question's words are, and learns what that is worth.

The published readers must learn that a word matches itself, which takes hundreds of thousands of questions. Here each
pair of a mention and a question word gets the evidence as input: how far off the word is on each side, whether it is
in the mention's sentence, and how near in meaning the closest word is. M is the number of mentions in a passage.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from rclib.data.batches import Batch
from rclib.data.vocabulary import FIRST_MARKER, PAD, UNKNOWN, Vocabulary
from rclib.gru.birnn import ends
from rclib.gru.cpu.ops import bmm
from rclib.lab.systems.readers.base import Embedding, Reader, encoder, pointer_sum
from rclib.settings import Settings

WIDTH = 32  # of what is kept about a pair, a mention and an entity
FAR = 4096.0  # the distance to a word that is not there
REACH = 8  # places beyond this many words from the placeholder are not told apart
PAIR_FEATURES, ENTITY_FEATURES = 16, 6


class MatchReader(Reader):
    def __init__(self, vocabulary: Vocabulary, settings: Settings) -> None:
        super().__init__(vocabulary, settings)
        d, h = settings.embedding_dim, 2 * settings.hidden_size
        self.E = Embedding(vocabulary, settings)
        self.passage_rnn, self.question_rnn = encoder(d, settings), encoder(d, settings)
        self.place = nn.Embedding(2 * REACH + 1, WIDTH)
        nn.init.normal_(self.place.weight, std=0.1)
        self.word = nn.Linear(h + 4, WIDTH)
        self.pair = nn.Linear(PAIR_FEATURES, WIDTH)
        self.worth = nn.Linear(h + 4, WIDTH)
        self.sides = nn.Embedding(2 * REACH + 1, WIDTH)
        nn.init.normal_(self.sides.weight, std=0.1)
        self.context, self.wanted = nn.Linear(h, 2 * WIDTH), nn.Linear(2 * h, 2 * WIDTH)
        self.score = nn.Sequential(
            nn.Linear(6 * WIDTH + ENTITY_FEATURES, 2 * WIDTH), nn.ReLU(), nn.Linear(2 * WIDTH, 1)
        )

    def candidate_logits(self, batch: Batch) -> Tensor:
        # Every entity is the same word here, so nothing can be learnt from a marker's number.
        p, q = (ids.where((ids < FIRST_MARKER) | (ids >= self.first_word), FIRST_MARKER) for ids in (batch.p, batch.q))
        centres = batch.mentions  # [P, M]
        entities = batch.p_entities.gather(1, centres)[batch.passage]  # [B, M]
        offsets = torch.arange(q.shape[1], device=q.device) - batch.gaps[:, None]  # [B, L] from the placeholder
        with torch.no_grad():
            pairs, words = self._matches(p, q, centres[batch.passage], offsets, batch)

        # What the question's words say for each mention, and for its entity at whichever mention suits each word.
        Q = self.question_rnn(self.E(q), batch.q_lengths)  # [B, L, h]
        words, places = torch.cat([Q, words], 2), offsets.clamp(-REACH, REACH) + REACH
        worth = (self.worth(words) + self.sides(places)).sigmoid() * (q != PAD)[:, :, None]  # [B, L, WIDTH]
        evidence = (self.pair(pairs) + (self.word(words) + self.place(places))[:, None]).tanh()  # [B, M, L, WIDTH]
        matched = (evidence * worth[:, None]).sum(2)  # [B, M, WIDTH]
        matched = matched - _mean(matched, (entities >= 0)[:, None])

        # Whether the entity is the kind of thing that the placeholder wants, from the words around its mentions.
        states = self.passage_rnn(self.E(p), batch.p_lengths)
        states = self.context(states.gather(1, centres[:, :, None].expand(-1, -1, states.shape[2])))
        wanted = self.wanted(torch.cat([batch.at_gap(Q), ends(Q, batch.q_lengths)], 1))
        fits = batch.per_question(states) * wanted[:, None]  # [B, M, 2 WIDTH]

        same = (entities[:, :, None] == entities[:, None]) & (entities >= 0)[:, None]  # [B, M, M]
        local = torch.cat([matched, fits], 2)
        x = torch.cat([local, _mean(local, same), _prominence(same, entities, centres[batch.passage], batch)], 2)
        scores = self.score(x)[:, :, 0].masked_fill(entities < 0, -torch.inf)
        return pointer_sum(scores.softmax(1), entities, batch)

    def loss(self, batch: Batch) -> Tensor:
        return F.nll_loss(self.candidate_logits(batch), batch.answers)

    def _matches(self, p: Tensor, q: Tensor, centres: Tensor, offsets: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """The features of each pair [B, M, L, PAIR_FEATURES], and of each question word alone [B, L, 4]."""
        T, L = p.shape[1], q.shape[1]
        exact = batch.q_stems[:, :, None] == batch.p_stems[batch.passage, None]  # [B, L, T]
        p_unit, q_unit = (F.normalize(self.E.weight[x], dim=2) * (x >= self.first_word)[:, :, None] for x in (p, q))
        similar = bmm(q_unit, batch.per_question(p_unit).mT).float().clamp(min=0).masked_fill(exact, 1)

        at = centres[:, None].expand(-1, L, -1)  # [B, L, M]
        aligned = at + offsets[:, :, None]  # where the word would be, if the question lay over the mention
        counts = exact.cumsum(2)
        total, before = counts[:, :, -1:], counts.gather(2, at)
        left = torch.searchsorted(counts, before - exact.gather(2, at).long())  # the nearest match on each side
        right = torch.searchsorted(counts, before + 1)
        to_left = (at - left).float().where(counts.gather(2, left) > 0, FAR)
        to_right = (right - at).float().where(right < T, FAR)
        is_left = (offsets < 0)[:, :, None]
        own_side, other_side = to_left.where(is_left, to_right), to_right.where(is_left, to_left)

        sentences = batch.p_sentences[batch.passage, None].expand(-1, L, -1)
        closest = similar.new_zeros(len(q), L, T + 2).scatter_reduce(2, sentences + 1, similar, "amax")
        near = [closest.gather(2, sentences.gather(2, at) + 1 + step) for step in (0, -1, 1)]
        over = [similar.gather(2, i.clamp(0, T - 1)) * (i >= 0) * (i < T) for i in (aligned, aligned - 1, aligned + 1)]
        here = (near[0] == 1).float()
        anywhere = _by_entity(here, batch.p_entities[batch.passage].gather(1, centres), batch)
        pairs = [
            *((-distance / scale).exp() for distance in (own_side, other_side) for scale in (3, 12)),
            (-(own_side - offsets.abs()[:, :, None]).abs() / 2).exp(),
            (-torch.minimum(to_left, to_right) / 50).exp(),
            *(here, near[0] ** 3, near[1] ** 6, near[2] ** 6),
            *((over[0] == 1).float(), over[0] ** 3, torch.maximum(over[1], over[2]) ** 6),
            *(anywhere, exact.gather(2, at).float(), here / total.clamp(min=1)),
        ]
        rank = (q - self.first_word).clamp(min=0).where(q != UNKNOWN, len(self.E.weight))  # words are in that order
        words = [rank.log1p() / 5, total[:, :, 0].log1p(), (total[:, :, 0] > 0).float(), (q == FIRST_MARKER).float()]
        return 2 * torch.stack([feature.mT for feature in pairs], 3), torch.stack(words, 2)


def _by_entity(values: Tensor, entities: Tensor, batch: Batch) -> Tensor:
    """For each mention, the largest of values [B, L, M] at any mention of its entity."""
    index = (entities + 1)[:, None].expand_as(values)
    largest = values.new_zeros(*values.shape[:2], batch.shape.C + 1).scatter_reduce(2, index, values, "amax")
    return largest.gather(2, index)


def _mean(x: Tensor, among: Tensor) -> Tensor:
    """The means of the rows of x [B, M, n] that each row of `among` [B, m, M] picks: [B, m, n]."""
    return bmm((among / among.sum(2, keepdim=True).clamp(min=1)).to(x.dtype), x)


def _prominence(same: Tensor, entities: Tensor, centres: Tensor, batch: Batch) -> Tensor:
    """[B, M, ENTITY_FEATURES]: how often and how early the entity comes, and whether the question names it."""
    count, first = same.sum(2).clamp(min=1), centres.gather(1, same.byte().argmax(2))
    asked = (batch.p_stems[batch.passage].gather(1, centres)[:, :, None] == batch.q_stems[:, None]).any(2)
    share, order = count / count.amax(1, keepdim=True), (entities + 1).clamp(min=1).log() / 2
    return torch.stack([count.log(), share, first.log1p() / 3, centres.log1p() / 3, order, 2 * asked], 2)
