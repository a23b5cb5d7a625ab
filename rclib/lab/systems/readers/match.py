"""Our own reader for small data: a pointer that is told where the question's words are.

The published readers must learn that a word matches itself, which takes hundreds of thousands of
questions. Here each pair of a mention and a question word gets the evidence as input (see
`pairs.py`): how far off the word is on each side, whether it is in the mention's sentence, and how
near in meaning the closest word is. The reader learns what that evidence is worth.

A passage has up to M mentions. Those of all the questions are scored as one list of N.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rclib.data.batches import Sharing
from rclib.data.vocabulary import FIRST_MARKER, PAD, UNKNOWN
from rclib.gru import at, ends
from rclib.gru.cpu import ops
from rclib.lab.systems.readers.layers import WithEmbedding, masked_softmax, pointer_sum
from rclib.lab.systems.readers.pairs import PAIR_FEATURES, Pairs, Texts
from rclib.model import encoder, lengths_of

WIDTH = 32  # of what is kept about a pair, a mention and an entity
REACH = 8  # places beyond this many words from the placeholder are not told apart
WORD_FEATURES, ENTITY_FEATURES = 4, 6
FLAG_SCALE = 2  # features that run from 0 to 1 count for this much


class MatchReader(WithEmbedding):
    def __init__(self, first_word: int, hidden_size: int, rnn: str, **options: Any) -> None:
        super().__init__(**options)
        d = self.E.embedding_dim
        h = 2 * hidden_size
        self.first_word = first_word
        self.passage_rnn = encoder(d, hidden_size, rnn)
        self.question_rnn = encoder(d, hidden_size, rnn)
        self.place = _place_embedding()
        self.word = nn.Linear(h + WORD_FEATURES, WIDTH)
        self.pair = nn.Linear(PAIR_FEATURES, WIDTH)
        self.worth = nn.Linear(h + WORD_FEATURES, WIDTH)
        self.sides = _place_embedding()
        self.context = nn.Linear(h, 2 * WIDTH)
        self.wanted = nn.Linear(2 * h, 2 * WIDTH)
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
        passage_stems: Tensor,
        question_stems: Tensor,
        sentences: Tensor,
        sharing: Sharing,
    ) -> Tensor:
        texts = Texts(
            passages=self.without_numbers(passages),
            passage_stems=passage_stems,
            sentences=sentences,
            positions=positions,
            entities=entities.gather(1, positions),
            questions=self.without_numbers(questions),
            question_stems=question_stems,
            offsets=torch.arange(questions.shape[1], device=gaps.device) - gaps[:, None],
            candidates=candidates,
            passage=sharing.passage,
            vectors=self.E.weight.detach(),
            scales=self.unit_scales(),
        )
        mentions = Mentions(texts)
        Q = self.encode(self.question_rnn, texts.questions)  # [B, L, h]
        D = self.encode(self.passage_rnn, texts.passages)  # [P, T, h]

        # What the question's words say for each mention, beyond what they say for them all.
        matched = mentions.listed(self.evidence(texts, Q))  # [N, WIDTH]
        matched = matched - mentions.question_mean(matched)

        # Whether the words around the mention suit the kind of thing that the placeholder wants.
        context = self.context(at(D, positions))  # [P, M, 2 WIDTH]
        at_gap = at(Q, gaps[:, None])[:, 0]
        whole_question = ends(Q, lengths_of(questions))
        wanted = self.wanted(torch.cat([at_gap, whole_question], 1))  # [B, 2 WIDTH]
        fits = mentions.from_passages(context) * mentions.from_questions(wanted)

        local = torch.cat([matched, fits], 1)
        x = torch.cat([local, mentions.entity_mean(local), entity_features(texts, mentions)], 1)
        scores = mentions.padded(self.score(x)[:, 0])  # [B, M]
        attention = masked_softmax(scores, mentions.entities < 0)
        return pointer_sum(attention, mentions.entities, candidates)

    def without_numbers(self, ids: Tensor) -> Tensor:
        """Every entity is the same word here, so nothing can be learnt from a marker's number."""
        is_marker = (ids >= FIRST_MARKER) & (ids < self.first_word)
        return ids.masked_fill(is_marker, FIRST_MARKER)

    def unit_scales(self) -> Tensor:
        """[V]: what brings each word's vector to length 1, and 0 for the ids that are not words."""
        scales = 1 / self.E.weight.detach().norm(dim=1).clamp(min=1e-12)
        scales[: self.first_word].zero_()
        return scales

    def evidence(self, texts: Texts, Q: Tensor) -> Tensor:
        """[B, M, WIDTH]: what the question's words say for each mention, weighed by their worth."""
        pairs = find_pairs(texts)
        words = torch.cat([Q, self.word_features(texts.questions, pairs.counts)], 2)
        places = texts.offsets.clamp(-REACH, REACH) + REACH
        bias = self.pair.bias + self.word(words) + self.place(places)  # [B, L, WIDTH]
        worth = torch.sigmoid(self.worth(words) + self.sides(places))
        worth = worth * (texts.questions != PAD)[:, :, None]
        return pairs.evidence(FLAG_SCALE * self.pair.weight, bias, worth)

    def word_features(self, questions: Tensor, counts: Tensor) -> Tensor:
        """[B, L, WORD_FEATURES]: a word's rarity, its matches, and whether it is an entity."""
        rank = (questions - self.first_word).clamp(min=0)  # the commonest word has 0
        rank = rank.masked_fill(questions == UNKNOWN, len(self.E.weight))
        rarity = rank.log1p() / 5
        is_entity = questions == FIRST_MARKER
        return torch.stack([rarity, counts.log1p(), counts > 0, is_entity], 2)


def _place_embedding() -> nn.Embedding:
    table = nn.Embedding(2 * REACH + 1, WIDTH)
    nn.init.normal_(table.weight, std=0.1)
    return table


def find_pairs(texts: Texts) -> Any:
    """The compiled `Pairs` where they apply, and otherwise the plain ones."""
    if not ops.suits_cpu_kernels(texts.vectors):
        return Pairs(texts)
    from rclib.lab.systems.readers.pairs_cpu import CompiledPairs  # which loads numba

    return CompiledPairs(texts)


class Mentions:
    """All the questions' mentions, as one list of N.

    Only a CPU drops the padding from the list. Elsewhere it is averaged apart from the rest.
    """

    def __init__(self, texts: Texts) -> None:
        self.entities = texts.entities[texts.passage]  # [B, M]
        B, M = self.entities.shape
        # Where each mention is in a flattened [B, M], and below in a flattened [P, M].
        self.slots = torch.arange(B * M, device=self.entities.device)
        if ops.suits_cpu_kernels(texts.vectors):
            self.slots = self.slots[self.entities.flatten() >= 0]
        self.question = self.slots // M
        self.passage_slots = texts.passage[self.question] * M + self.slots % M
        self.entity = self.listed(self.entities)
        self.C = texts.candidates.shape[1]

    def listed(self, x: Tensor) -> Tensor:
        """[B, M, ...] -> [N, ...]"""
        return x.flatten(0, 1).index_select(0, self.slots)

    def padded(self, x: Tensor) -> Tensor:
        """[N] -> [B, M]"""
        return x.new_zeros(self.entities.numel()).scatter(0, self.slots, x).view_as(self.entities)

    def from_passages(self, x: Tensor) -> Tensor:
        """[P, M, ...] -> [N, ...]"""
        return x.flatten(0, 1).index_select(0, self.passage_slots)

    def from_questions(self, x: Tensor) -> Tensor:
        """[B, ...] -> [N, ...]"""
        return x.index_select(0, self.question)

    def question_mean(self, x: Tensor) -> Tensor:
        """For each mention, the mean of x [N, n] over all those of its question."""
        return self._mean(x, self.entity >= 0, 2)

    def entity_mean(self, x: Tensor) -> Tensor:
        """For each mention, the mean of x [N, n] over those of the same question and entity."""
        return self._mean(x, self.entity + 1, self.C + 1)

    def _mean(self, x: Tensor, kind: Tensor, kinds: int) -> Tensor:
        group = self.question * kinds + kind
        groups = len(self.entities) * kinds
        sums = x.new_zeros(groups, x.shape[1]).index_add_(0, group, x)
        sizes = x.new_zeros(groups).index_add_(0, group, x.new_ones(len(x)))
        return (sums / sizes.clamp(min=1)[:, None]).index_select(0, group)


def entity_features(texts: Texts, mentions: Mentions) -> Tensor:
    """[N, ENTITY_FEATURES]: how often and early the entity comes, and if the question names it."""
    entity = texts.entities + 1  # [P, M], 0 in the padding
    zeros = entity.new_zeros(len(entity), mentions.C + 1)
    count_by_entity = zeros.scatter_add(1, entity, entity.sign())
    first_by_entity = zeros.scatter_reduce(1, entity, texts.positions, "amin", include_self=False)
    count = count_by_entity.gather(1, entity).clamp(min=1)
    first_position = first_by_entity.gather(1, entity)
    order_of_appearance = entity.clamp(min=1)
    columns = [
        count.log(),
        count / count.amax(1, keepdim=True),
        first_position.log1p() / 3,
        texts.positions.log1p() / 3,
        order_of_appearance.log() / 2,
    ]
    prominence = mentions.from_passages(torch.stack(columns, 2))

    stems = mentions.from_passages(texts.passage_stems.gather(1, texts.positions))  # [N]
    question_stems = mentions.from_questions(texts.question_stems)  # [N, L]
    is_named = (question_stems == stems[:, None]).any(1, keepdim=True)
    return torch.cat([prominence, FLAG_SCALE * is_named], 1)
