"""Batches: cut once on the host, then assembled on the device from a corpus that lives there."""

from dataclasses import dataclass
from functools import cached_property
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
        """Rounded up, so that many batches share a shape. B stays, as a loss is a mean over the questions.

        Grouped batches gain passages that no question is on. P = B still means that each question has its own.
        """
        T = _round_up(self.T, max(64, _power_of_two(self.T) // 8))
        L, C, M = _round_up(self.L, 16), max(64, _power_of_two(self.C)), max(128, _power_of_two(self.M))
        if self.K == 1:
            return self._replace(T=T, L=L, C=C, M=M)
        P = min(_round_up(self.P, max(8, _power_of_two(self.B) // 4)), self.B - 1)
        return Shape(P, self.B, max(8, _power_of_two(self.K)), T, L, C, M)


def _round_up(size: int, step: int) -> int:
    return -(-size // step) * step


def _power_of_two(size: int) -> int:
    return 1 << (size - 1).bit_length()


class Cut(NamedTuple):
    """Which questions make a batch."""

    positions: np.ndarray  # in the corpus
    places: Tensor  # [3B + P]: each question's store row, `passage` and `column`; then the store's passages
    shape: Shape


class Spans(NamedTuple):
    """Some runs of a flat array."""

    at: Tensor  # [n, width] their places
    real: Tensor  # [n, width] false in the padding
    lengths: Tensor  # [n]


@dataclass(frozen=True, eq=False)
class Batch:
    """What every reader needs is made at once, and the rest when it is first asked for."""

    p: Tensor  # [P, T] vocabulary ids
    p_lengths: Tensor  # [P]
    p_entities: Tensor  # [P, T] candidate numbers, -1 elsewhere
    q: Tensor  # [B, L]
    q_lengths: Tensor  # [B]
    passage: Tensor  # [B] which of the P passages each question is on
    column: Tensor  # [B] its place among that passage's questions
    markers: Tensor  # [B, C] the candidates' vocabulary ids
    is_candidate: Tensor  # [B, C] false in the padding
    answers: Tensor  # [B] candidate numbers
    shape: Shape
    source: "Batches"
    rows: Tensor  # [B] the questions in the store
    p_spans: Spans
    q_spans: Spans

    @cached_property
    def is_token(self) -> Tensor:
        """[B, T], false in the padding."""
        return self.per_question(self.p_spans.real)

    @cached_property
    def gaps(self) -> Tensor:
        """[B], where the placeholder is."""
        return self.source.gaps[self.rows]

    @cached_property
    def p_stems(self) -> Tensor:
        """[P, T], equal where two words are, endings aside, in the vocabulary or not; -1 in the padding."""
        return self.source.stems[self.source.words[self.p_spans.at]].where(self.p_spans.real, -1)

    @cached_property
    def q_stems(self) -> Tensor:
        """[B, L], -2 in the padding."""
        return self.source.stems[self.source.words[self.q_spans.at]].where(self.q_spans.real, -2)

    @cached_property
    def p_sentences(self) -> Tensor:
        """[P, T], which of its passage's sentences each token is in."""
        sentences = torch.searchsorted(self.source.sentence_starts, self.p_spans.at, right=True)
        return sentences - sentences[:, :1]

    @cached_property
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
        if K == 1:
            return bmm(x[:, None], y)[:, 0]
        place = self.column.add(self.passage, alpha=K)
        rows = x.new_zeros(P * K, x.shape[1]).index_copy(0, place, x).view(P, K, -1)
        return bmm(rows, y).flatten(0, 1).index_select(0, place)

    def sum_by_candidate(self, weights: Tensor, entities: Tensor) -> Tensor:
        """Weights [B, n], added up by the candidate numbers in entities [B, n]: [B, C]."""
        totals = weights.new_zeros(self.shape.B, self.shape.C + 1)
        return totals.scatter_add(1, entities + 1, weights)[:, 1:]


class Batches:
    """A corpus on a device, in a reader's vocabulary."""

    def __init__(self, corpus: Corpus, vocabulary: Vocabulary, settings: Settings, device: torch.device) -> None:
        store, resident = corpus.store, self._resident
        self.corpus, self.settings, self.device = corpus, settings, device
        self.words, self.entities = resident(store.words), resident(store.entities)
        self.passage_starts, self.question_starts = resident(store.passage_starts), resident(store.question_starts)
        self.candidates, self.candidate_starts = resident(store.candidates), resident(store.candidate_starts)
        self.gaps, self.answers = resident(store.gaps), resident(store.answers)
        self.ids = resident(vocabulary.translate(store))
        self.slots = len(vocabulary.markers) + 1
        self.fixed_order = resident(np.random.RandomState(0).permutation(self.slots))

    @cached_property
    def stems(self) -> Tensor:
        return self._resident(self.corpus.store.stems)

    @cached_property
    def sentence_starts(self) -> Tensor:
        return self._resident(self.corpus.store.sentence_starts)

    def _resident(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array).to(self.device)  # on the CPU this is still the memory map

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
        rows, passage, column, passages = padded(places, shape).split([shape.B, shape.B, shape.B, shape.P])
        p_spans, q_spans = _spans(self.passage_starts, passages, shape.T), _spans(self.question_starts, rows, shape.L)
        c_spans = _spans(self.candidate_starts, passages, shape.C)
        p_entities = self.entities[p_spans.at].long().where(p_spans.real, -1)
        p, q = self.ids[self.words[p_spans.at]], self.ids[self.words[q_spans.at]]

        def per_question(x: Tensor) -> Tensor:
            return x if shape.K == 1 else x[passage]

        if self.settings.relabel or self.settings.shuffle_entities:
            labels = self._labels(p_spans.lengths, training)  # [P, slots]
            q_entities = self.entities[q_spans.at].long()
            numbers = torch.arange(shape.C, device=self.device).clamp(max=self.slots - 1)
            p = p.where(p_entities < 0, labels.gather(1, p_entities.clamp(0, self.slots - 1)))
            q = q.where(q_entities < 0, per_question(labels).gather(1, q_entities.clamp(0, self.slots - 1)))
            markers = labels.index_select(1, numbers)
        else:
            markers = self.ids[self.candidates[c_spans.at]]
        return Batch(
            p=p.where(p_spans.real, PAD),
            p_lengths=p_spans.lengths,
            p_entities=p_entities,
            q=q.where(q_spans.real, PAD),
            q_lengths=q_spans.lengths,
            passage=passage,
            column=column,
            markers=per_question(markers),
            is_candidate=per_question(c_spans.real),
            answers=self.answers[rows].long(),
            shape=shape,
            source=self,
            rows=rows,
            p_spans=p_spans,
            q_spans=q_spans,
        )

    def _labels(self, lengths: Tensor, training: bool) -> Tensor:
        """[P, slots]: the marker that each passage gives to its first entity, its second, and so on."""
        if not self.settings.shuffle_entities:
            return torch.arange(FIRST_MARKER, FIRST_MARKER + self.slots, device=self.device).expand(len(lengths), -1)
        if training:
            return FIRST_MARKER + torch.rand(len(lengths), self.slots, device=self.device).argsort(1)
        numbers = torch.arange(self.slots, device=self.device)
        return FIRST_MARKER + self.fixed_order[(numbers + lengths[:, None]) % self.slots]  # mixed, but not by the batch


def padded(places: Tensor, shape: Shape) -> Tensor:
    """A cut's places, with its last passage repeated if a bucket has room for more."""
    spare = 3 * shape.B + shape.P - len(places)
    return torch.cat([places, places[-1:].expand(spare)]) if spare else places


def _spans(starts: Tensor, which: Tensor, width: int) -> Spans:
    first, end = starts.unfold(0, 2, 1)[which].unbind(1)
    lengths, steps = end - first, torch.arange(width, device=starts.device)
    real = steps < lengths[:, None]
    return Spans(first[:, None] + steps * real, real, lengths)
