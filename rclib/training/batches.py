"""Batches: cut once on the host, then assembled on the device from a corpus that lives there."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rclib.data.corpus import Corpus
from rclib.data.vocabulary import FIRST_MARKER, PAD, Vocabulary
from rclib.gru.cpu.ops import bmm
from rclib.settings import Settings


class Shape(NamedTuple):
    """The sizes of a batch, known on the host so that no step has to read one back from the device."""

    P: int  # passages
    B: int  # questions
    K: int  # most questions on one passage
    T: int  # longest passage
    L: int  # longest question
    C: int  # most candidates
    M: int  # most entity mentions

    def bucket(self) -> "Shape":
        """Rounded up, so that many batches share a shape."""
        steps = {"T": 64, "L": 16, "C": 64, "M": 128}
        return self._replace(**{name: -(-getattr(self, name) // step) * step for name, step in steps.items()})


class Cut(NamedTuple):
    """Which questions make a batch."""

    positions: np.ndarray  # in the corpus
    places: Tensor  # [3B + P]: each question's store row, `passage` and `column`; then the store's passages
    shape: Shape


class Batch(NamedTuple):
    p: Tensor  # [P, T] vocabulary ids
    p_lengths: Tensor  # [P]
    p_entities: Tensor  # [P, T] candidate numbers, -1 elsewhere
    p_stems: Tensor  # [P, T] equal where two words are, endings aside, in the vocabulary or not; -1 in the padding
    p_sentences: Tensor  # [P, T] which of its passage's sentences each token is in
    q: Tensor  # [B, L]
    q_stems: Tensor  # [B, L] -2 in the padding
    q_lengths: Tensor  # [B]
    gaps: Tensor  # [B] where the placeholder is
    passage: Tensor  # [B] which of the P passages each question is on
    column: Tensor  # [B] its place among that passage's questions
    markers: Tensor  # [B, C] the candidates' vocabulary ids
    is_candidate: Tensor  # [B, C] false in the padding
    answers: Tensor  # [B] candidate numbers
    shape: Shape

    @property
    def is_token(self) -> Tensor:
        """[B, T], false in the padding."""
        return (self.p != PAD)[self.passage]

    @property
    def mentions(self) -> Tensor:
        """[P, M], the positions of each passage's entities, padded with those of plain words."""
        return (self.p_entities < 0).byte().argsort(dim=1, stable=True)[:, : self.shape.M]

    def at_gap(self, states: Tensor) -> Tensor:
        """The question's states [B, L, h] at the placeholder: [B, h]."""
        return states.gather(1, self.gaps[:, None, None].expand(-1, 1, states.shape[2]))[:, 0]

    def per_question(self, x: Tensor) -> Tensor:
        """[P, ...] -> [B, ...]"""
        return x if self.shape.K == 1 else x.index_select(0, self.passage)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """Each question's row of x [B, m] times its passage's matrix in y [P, m, n], without copying y: [B, n]."""
        P, K = self.shape.P, self.shape.K
        place = self.passage * K + self.column
        rows = x.new_zeros(P * K, x.shape[1]).index_copy(0, place, x).view(P, K, -1)
        return bmm(rows, y).flatten(0, 1).index_select(0, place)

    def sum_by_candidate(self, weights: Tensor, entities: Tensor) -> Tensor:
        """Weights [B, n], added up by the candidate numbers in entities [B, n]: [B, C]."""
        totals = weights.new_zeros(self.shape.B, self.shape.C + 1)
        return totals.scatter_add(1, entities + 1, weights)[:, 1:]


class Batches:
    """A corpus on a device, in a reader's vocabulary."""

    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, settings: Settings, device: torch.device) -> None:
        def resident(array: np.ndarray) -> Tensor:
            return torch.from_numpy(array).to(device)  # on the CPU this is still the memory map

        store = corpus.store
        self.corpus, self.settings, self.device = corpus, settings, device
        self.words, self.entities = resident(store.words), resident(store.entities)
        self.passage_starts, self.question_starts = resident(store.passage_starts), resident(store.question_starts)
        self.candidates, self.candidate_starts = resident(store.candidates), resident(store.candidate_starts)
        self.gaps, self.answers = resident(store.gaps), resident(store.answers)
        self.sentence_starts, self.stems = resident(store.sentence_starts), resident(store.stems)
        self.ids = resident(vocabulary.translate(store))
        self.slots = len(vocabulary.markers) + 1
        self.fixed_order = resident(np.random.RandomState(0).permutation(self.slots))

    def cut(self, size: int, grouped: bool) -> list[Cut]:
        """Batches of `size` questions on passages of like length. Grouped, a passage's questions stay together."""
        corpus, store = self.corpus, self.corpus.store
        if grouped:
            order = np.lexsort((corpus.passages, corpus.passage_lengths))
            passages, edges = corpus.passages[order], [0]
            firsts = np.append(np.flatnonzero(np.diff(passages, prepend=-1)), len(order))
            while edges[-1] < len(order):
                whole = firsts[np.searchsorted(firsts, min(edges[-1] + size, len(order)))]
                edges.append(min(whole, edges[-1] + 2 * size))  # a passage with very many questions is divided
            groups = np.split(order, edges[1:-1])
        else:
            groups = np.split(np.argsort(corpus.passage_lengths, kind="stable"), range(size, len(corpus), size))

        starts = store.passage_starts
        mentions = {p: np.count_nonzero(store.entities[starts[p] : starts[p + 1]] >= 0) for p in set(corpus.passages)}
        indexes, shapes = [], []
        for group in groups:
            passages = corpus.passages[group]
            is_first = np.diff(passages, prepend=-1) != 0 if grouped else np.ones(len(group), bool)
            passage = np.cumsum(is_first) - 1
            column = np.arange(len(group)) - np.flatnonzero(is_first)[passage]
            indexes.append(np.concatenate([corpus.rows[group], passage, column, passages[is_first]]))
            longest = (corpus.passage_lengths[group], corpus.question_lengths[group], corpus.candidate_counts[group])
            sizes = (
                is_first.sum(),
                len(group),
                column.max() + 1,
                *map(np.max, longest),
                max(mentions[p] for p in passages),
            )
            shapes.append(Shape(*map(int, sizes)))
        on_device = torch.from_numpy(np.concatenate(indexes)).to(self.device).split([len(index) for index in indexes])
        return [Cut(*parts) for parts in zip(groups, on_device, shapes, strict=True)]

    def assemble(self, places: Tensor, shape: Shape, training: bool = False) -> Batch:
        rows, passage, column, passages = places.split([shape.B, shape.B, shape.B, shape.P])
        p_at, p_real, p_lengths = _spans(self.passage_starts, passages, shape.T)
        q_at, q_real, q_lengths = _spans(self.question_starts, rows, shape.L)
        c_at, c_real, _ = _spans(self.candidate_starts, passages, shape.C)
        p_entities, q_entities = self.entities[p_at].long().where(p_real, -1), self.entities[q_at].long()
        p_words, q_words = self.words[p_at], self.words[q_at]
        p, q, markers = self.ids[p_words], self.ids[q_words], self.ids[self.candidates[c_at]]
        sentences = torch.searchsorted(self.sentence_starts, p_at, right=True)
        if self.settings.relabel or self.settings.shuffle_entities:
            labels = FIRST_MARKER + self._labels(p_lengths, training)  # [P, slots]
            numbers = torch.arange(shape.C, device=self.device).expand(shape.P, -1)
            p = p.where(p_entities < 0, labels.gather(1, p_entities.clamp(0, self.slots - 1)))
            q = q.where(q_entities < 0, labels[passage].gather(1, q_entities.clamp(0, self.slots - 1)))
            markers = labels.gather(1, numbers.clamp(max=self.slots - 1))
        return Batch(
            p=p.where(p_real, PAD),
            p_lengths=p_lengths,
            p_entities=p_entities,
            p_stems=self.stems[p_words].where(p_real, -1),
            p_sentences=sentences - sentences[:, :1],
            q=q.where(q_real, PAD),
            q_stems=self.stems[q_words].where(q_real, -2),
            q_lengths=q_lengths,
            gaps=self.gaps[rows],
            passage=passage,
            column=column,
            markers=markers[passage],
            is_candidate=c_real[passage],
            answers=self.answers[rows].long(),
            shape=shape,
        )

    def _labels(self, lengths: Tensor, training: bool) -> Tensor:
        """[P, slots]: the marker that each passage gives to its first entity, its second, and so on."""
        numbers = torch.arange(self.slots, device=self.device)
        if not self.settings.shuffle_entities:
            return numbers.expand(len(lengths), -1)
        if training:
            return torch.rand(len(lengths), self.slots, device=self.device).argsort(1)
        return self.fixed_order[(numbers + lengths[:, None]) % self.slots]  # mixed, but not by the batch


def _spans(starts: Tensor, which: Tensor, width: int) -> tuple[Tensor, Tensor, Tensor]:
    """For some runs of a flat array: their places [n, width], which of those are not padding, and their lengths."""
    lengths = starts[which + 1] - starts[which]
    steps = torch.arange(width, device=starts.device)
    real = steps < lengths[:, None]
    return starts[which, None] + steps * real, real, lengths
