"""What the match reader is told about each pair of a question word and a mention, in plain torch.

A word *matches* a token with the same stem. Their *similarity* is then 1. Otherwise it is the
cosine of their vectors, or 0 if that is negative. `pairs_cpu.py` finds the same things faster, by
skipping the padding.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from rclib.gru import bmm

PAIR_FEATURES = 16
FAR = 4096.0  # the distance to a word that is not there


class Texts(NamedTuple):
    """A batch, as far as its pairs depend on it. A passage has M mentions."""

    passages: Tensor  # [P, T] ids
    passage_stems: Tensor  # [P, T], negative in the padding
    sentences: Tensor  # [P, T] which sentence each token is in
    positions: Tensor  # [P, M] where the mentions are
    entities: Tensor  # [P, M] their candidate numbers, or -1 in the padding
    questions: Tensor  # [B, L] ids
    question_stems: Tensor  # [B, L], another negative number in the padding
    offsets: Tensor  # [B, L] each word's place, counted from the placeholder
    candidates: Tensor  # [B, C] ids
    passage: Tensor  # [B] which passage each question is on
    vectors: Tensor  # [V, d] one for each id
    scales: Tensor  # [V] what brings each vector to length 1; or 0, for an id that is not a word


class Clues(NamedTuple):
    """Where a word of the question is found, as seen from a mention. Each has a float a pair."""

    offset: Tensor  # the word's place in the question, counted from the placeholder
    matches: Tensor  # how many it has in the whole passage
    to_left: Tensor  # the distance to the nearest match on that side, or FAR
    to_right: Tensor
    in_sentence: Tensor  # its greatest similarity to a token of the mention's sentence
    in_previous: Tensor
    in_next: Tensor
    aligned: Tensor  # its similarity to the token under it, if the placeholder lay on the mention
    beside: Tensor  # the greater of its similarities to that token's two neighbours
    with_entity: Tensor  # 1 if it has a match in the sentence of any mention of this entity
    is_mention: Tensor  # 1 if it matches the mention itself


def pair_features(clues: Clues) -> list[Tensor]:
    """The PAIR_FEATURES inputs of the network, each from 0 to 1."""
    is_left = clues.offset < 0
    own_side = torch.where(is_left, clues.to_left, clues.to_right)
    other_side = torch.where(is_left, clues.to_right, clues.to_left)
    misplacement = (own_side - clues.offset.abs()).abs()
    is_in_sentence = clues.in_sentence.floor()
    return [
        _closeness(own_side, 3),
        _closeness(own_side, 12),
        _closeness(other_side, 3),
        _closeness(other_side, 12),
        _closeness(misplacement, 2),
        _closeness(torch.minimum(own_side, other_side), 50),
        is_in_sentence,
        clues.in_sentence**3,
        (clues.in_previous**3).square(),  # torch is slow at powers above 3
        (clues.in_next**3).square(),
        clues.aligned.floor(),
        clues.aligned**3,
        (clues.beside**3).square(),
        clues.with_entity,
        clues.is_mention,
        is_in_sentence / clues.matches.clamp(min=1),
    ]


def _closeness(distance: Tensor, scale: int) -> Tensor:
    exponent = (distance / -scale).clamp_(min=-30)  # a CPU is slow with numbers near zero
    return exponent.exp_()


class Pairs:
    """All [B, L, M] pairs of a batch, padding included."""

    def __init__(self, texts: Texts) -> None:
        passage_stems = texts.passage_stems[texts.passage]  # [B, T]
        matches = texts.question_stems[:, :, None] == passage_stems[:, None]  # [B, L, T]
        self.counts = matches.sum(2)  # [B, L]
        self.features = torch.stack(pair_features(_clues(texts, matches)), 3)

    def evidence(self, weight: Tensor, bias: Tensor, worth: Tensor) -> Tensor:
        """[B, M, n]: the sum over the question's words of worth * tanh(weight @ features + bias).

        The weight is [n, PAIR_FEATURES]. Each word has its own bias and worth [B, L, n], and
        padding is worth 0.
        """
        projected = nn.functional.linear(self.features, weight)  # [B, L, M, n]
        said = torch.tanh(projected + bias[:, :, None])
        return (worth[:, :, None] * said).sum(1)


def _clues(texts: Texts, matches: Tensor) -> Clues:
    B, L, T = matches.shape
    C = texts.candidates.shape[1]

    def per_word(x: Tensor) -> Tensor:  # [P, n] -> [B, L, n]
        return x[texts.passage, None].expand(-1, L, -1)

    positions = per_word(texts.positions)
    offset = texts.offsets[:, :, None].expand_as(positions)
    is_mention = matches.gather(2, positions)
    similar = _cosines(texts).clamp_(0, 1).masked_fill_(matches, 1)  # [B, L, T]

    # The nearest match on each side is where the running count of matches steps up.
    so_far = matches.cumsum(2)
    up_to_mention = so_far.gather(2, positions)
    left = torch.searchsorted(so_far, up_to_mention - is_mention.long())
    right = torch.searchsorted(so_far, up_to_mention + 1)

    sentences = per_word(texts.sentences + 1)  # which leaves an empty one before the first
    by_sentence = similar.new_zeros(B, L, T + 2).scatter_reduce(2, sentences, similar, "amax")
    sentence = sentences.gather(2, positions)
    in_sentence = by_sentence.gather(2, sentence)

    entities = per_word(texts.entities + 1)
    by_entity = similar.new_zeros(B, L, 1 + C).scatter_reduce(2, entities, in_sentence, "amax")

    def similar_at(places: Tensor) -> Tensor:
        return similar.gather(2, places.clamp(0, T - 1)) * (places >= 0) * (places < T)

    place = positions + offset
    clues = Clues(
        offset=offset,
        matches=so_far[:, :, -1:],
        to_left=torch.where(so_far.gather(2, left) > 0, positions - left, FAR),
        to_right=torch.where(right < T, right - positions, FAR),
        in_sentence=in_sentence,
        in_previous=by_sentence.gather(2, sentence - 1),
        in_next=by_sentence.gather(2, sentence + 1),
        aligned=similar_at(place),
        beside=torch.maximum(similar_at(place - 1), similar_at(place + 1)),
        with_entity=by_entity.gather(2, entities).floor(),
        is_mention=is_mention,
    )
    return Clues(*[clue.to(similar.dtype) for clue in clues])


def _cosines(texts: Texts) -> Tensor:
    """[B, L, T], between each word of a question and each token of its passage."""
    words = texts.vectors[texts.questions] * texts.scales[texts.questions, None]
    tokens = texts.vectors[texts.passages] * texts.scales[texts.passages, None]
    return bmm(words, tokens[texts.passage].mT).to(texts.vectors.dtype)
