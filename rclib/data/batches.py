"""Batches: chosen once on the host, then assembled on the device from a corpus that is kept there."""

from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rclib.data.corpus import Corpus
from rclib.data.vocabulary import FIRST_MARKER, PAD, Vocabulary
from rclib.gru import bmm


class Shape(NamedTuple):
    """The sizes of a batch, known on the host so that no step has to read one back from the device."""

    P: int  # passages
    B: int  # questions
    T: int  # longest passage
    L: int  # longest question
    K: int  # most questions on one passage
    C: int  # most candidates
    M: int  # most entity mentions
    padded: bool = (
        False  # larger than the batch, whose last passage and question are repeated to fill it
    )


class Cut(NamedTuple):
    """Which questions make a batch."""

    positions: np.ndarray  # [B] in the corpus
    passage: np.ndarray  # [B] which of the batch's passages each is on, counting up from 0
    shape: Shape
    kept: np.ndarray | None = (
        None  # [P, T] for excerpts: where their tokens are in the store, or -1 in the padding
    )


def cut(corpus: Corpus, size: int, grouped: bool, for_excerpts: bool = False) -> list[Cut]:
    """Batches of `size` questions on passages of like length. Grouped, a passage's questions stay together.

    An excerpt's length goes with its number of questions, so `for_excerpts` sorts the passages by that first.
    """
    if grouped:
        asked = [np.bincount(corpus.passages)[corpus.passages]] if for_excerpts else []
        order, edges = np.lexsort((corpus.passages, corpus.passage_lengths, *asked)), [0]
        firsts = np.append(np.flatnonzero(np.diff(corpus.passages[order], prepend=-1)), len(order))
        while edges[-1] < len(order):
            whole = firsts[np.searchsorted(firsts, min(edges[-1] + size, len(order)))]
            edges.append(
                min(whole, edges[-1] + 2 * size)
            )  # a passage with very many questions is divided
        groups = np.split(order, edges[1:-1])
    else:
        groups = np.split(
            np.argsort(corpus.passage_lengths, kind="stable"), range(size, len(corpus), size)
        )

    starts, entities, cuts = corpus.store.passage_starts, corpus.store.entities, []
    mentions = {
        p: np.count_nonzero(entities[starts[p] : starts[p + 1]] >= 0) for p in set(corpus.passages)
    }
    for group in groups:
        passages = corpus.passages[group]
        passage = (
            np.cumsum(np.diff(passages, prepend=-1) != 0) - 1 if grouped else np.arange(len(group))
        )
        T, L = corpus.passage_lengths[group].max(), corpus.question_lengths[group].max()
        K, C = np.bincount(passage).max(), corpus.candidate_counts[group].max()
        M = max(mentions[each] for each in passages)
        cuts.append(
            Cut(
                group,
                passage,
                Shape._make([*map(int, (passage[-1] + 1, len(group), T, L, K, C, M)), False]),
            )
        )
    return cuts


class Batches:
    """A corpus on a device, in a reader's vocabulary.

    `relabel` numbers each passage's entities in order of first mention. `shuffle` then mixes those numbers: all of them
    if it is true, or else that many of the first.
    """

    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        relabel: bool = True,
        shuffle: int = False,
        device: str = "cpu",
    ) -> None:
        self.corpus, self.relabel, self.shuffle, self.device = (
            corpus,
            relabel,
            shuffle,
            torch.device(device),
        )
        self.ids = torch.from_numpy(vocabulary.translate(corpus.store)).to(
            device
        )  # lexicon -> vocabulary
        self.vocabulary, self.markers = vocabulary, len(vocabulary.markers) + 1
        order = np.random.RandomState(0).permutation(
            self.markers if shuffle is True else min(shuffle, self.markers)
        )
        self.marker_order = torch.from_numpy(order).to(device)
        # The store's arrays by name, each moved to the device once. On the CPU they are still the memory maps.
        self.array = cache(lambda name: torch.from_numpy(getattr(corpus.store, name)).to(device))

    def index(self, cut: Cut) -> Tensor:
        """All that the device needs to know of a cut, in one tensor. `Batch` takes it apart."""
        count, (P, B, _, _, K, *_) = len(cut.positions), cut.shape
        firsts = np.flatnonzero(np.diff(cut.passage, prepend=-1))  # each passage's first question
        slots = cut.passage * K + np.arange(count) - firsts[cut.passage]
        questions = np.zeros(P * K, np.int64)
        questions[slots] = np.arange(count)
        asked, read = (
            np.arange(B).clip(max=count - 1),
            firsts[np.arange(P).clip(max=len(firsts) - 1)],
        )
        rows, passages = (
            self.corpus.rows[cut.positions[asked]],
            self.corpus.passages[cut.positions[read]],
        )
        index = np.concatenate([rows, passages, questions, slots[asked], [count]])
        return torch.from_numpy(index).to(self.device, non_blocking=True)

    def assemble(self, cut: Cut, training: bool = False, index: Tensor | None = None) -> "Batch":
        return Batch(self, self.index(cut) if index is None else index, cut, training)


class Sharing(NamedTuple):
    """Which questions share a passage, so that it is encoded once for them all."""

    questions: Tensor  # [P, K] those on each passage, with question 0 in the spare slots
    slots: Tensor  # [B] where each question is in that table, flattened

    @property
    def passage(self) -> Tensor:
        """[B], which passage each question is on."""
        return self.slots // self.questions.shape[1]

    def per_question(self, x: Tensor) -> Tensor:
        """[P, ...] -> [B, ...]"""
        return x if self.questions.shape[1] == 1 else x.index_select(0, self.passage)

    def matmul(self, x: Tensor, y: Tensor) -> Tensor:
        """Each question's row of x [B, m] times its passage's matrix in y [P, m, n], without copying y: [B, n]."""
        return bmm(x[self.questions], y).flatten(0, 1)[self.slots]


class Batch:
    """The tensors that a reader can ask for. Those that few readers need are made on request."""

    PER_PASSAGE = (
        "passages",
        "passage_lengths",
        "entities",
        "positions",
        "sentences",
        "passage_stems",
    )
    PER_QUESTION = (
        "questions",
        "question_lengths",
        "gaps",
        "candidates",
        "mentions",
        "matches",
        "sharing",
        "question_stems",
    )

    def __init__(self, source: Batches, index: Tensor, cut: Cut, training: bool) -> None:
        shape = self.shape = cut.shape
        self._array = source.array
        rows, passages, questions, slots, self.count = index.split(
            [shape.B, shape.P, shape.P * shape.K, shape.B, 1]
        )
        self.sharing = Sharing(questions.view(shape.P, shape.K), slots)
        self.gaps = self._array("gaps")[rows]  # [B] where the placeholder is
        self.answers = self._array("answers")[rows].long()  # [B] candidate numbers

        self._p, self._in_p = _spans(self._array("passage_starts"), passages, shape.T)
        if cut.kept is not None:
            kept = torch.from_numpy(cut.kept).to(source.device, non_blocking=True)
            self._p, self._in_p = kept.clamp(min=0), kept >= 0
        q_at, self._in_q = _spans(self._array("question_starts"), rows, shape.L)
        c, in_c = _spans(self._array("candidate_starts"), passages, shape.C)
        self.passage_lengths, self.question_lengths = (
            self._in_p.sum(1),
            self._in_q.sum(1),
        )  # [P] and [B]
        self.entities = (
            self._array("entities")[self._p].long().where(self._in_p, -1)
        )  # [P, T] candidate numbers, or -1

        self._p_words, self._q_words = self._array("words")[self._p], self._array("words")[q_at]
        p, q = source.ids[self._p_words], source.ids[self._q_words]
        if source.relabel or source.shuffle:
            markers = FIRST_MARKER + self._marker_numbers(source, training)
            p = _relabeled(p, self.entities, markers)
            q = _relabeled(
                q, self._array("entities")[q_at].long(), self.sharing.per_question(markers)
            )
            c = _relabeled(c, torch.arange(shape.C, device=c.device).expand_as(c), markers)
        else:
            c = source.ids[self._array("candidates")[c]]
        self.passages, self.questions = (
            p.where(self._in_p, PAD),
            q.where(self._in_q, PAD),
        )  # [P, T] and [B, L] ids
        self.candidates = self.sharing.per_question(
            c.where(in_c, PAD)
        )  # [B, C] ids, in order of first mention

    def _marker_numbers(self, source: Batches, training: bool) -> Tensor:
        """[P, markers]: the marker that each passage gives to its first entity, its second, and so on."""
        numbers = torch.arange(source.markers, device=source.device).expand(self.shape.P, -1)
        if not (count := len(source.marker_order)):
            return numbers
        if training:
            mixed = torch.rand(self.shape.P, count, device=source.device).argsort(1)
        else:  # the same each time
            mixed = source.marker_order[
                (numbers[:, :count] + self.passage_lengths[:, None]) % count
            ]
        return torch.cat([mixed, numbers[:, count:]], dim=1)

    @property
    def mentions(self) -> Tensor:
        """[B, C, T], true where a token is that candidate."""
        numbers = torch.arange(self.shape.C, device=self.entities.device)
        return self.sharing.per_question(self.entities)[:, None] == numbers[:, None]

    @property
    def positions(self) -> Tensor:
        """[P, M], the positions of each passage's entities, padded with those of plain words."""
        return (self.entities < 0).byte().argsort(dim=1, stable=True)[:, : self.shape.M]

    @property
    def passage_stems(self) -> Tensor:
        """[P, T], a number that words share if they differ only in their endings; -1 in the padding."""
        return self._array("stems")[self._p_words].where(self._in_p, -1)

    @property
    def question_stems(self) -> Tensor:
        """[B, L], the same numbers for the questions' words; -2 in the padding, which so matches nothing."""
        return self._array("stems")[self._q_words].where(self._in_q, -2)

    @property
    def matches(self) -> Tensor:
        """[B, L, T], true where a word of the question is a token of the passage, endings aside, known or not."""
        return (
            self.question_stems[:, :, None]
            == self.sharing.per_question(self.passage_stems)[:, None]
        )

    @property
    def sentences(self) -> Tensor:
        """[P, T], which of its passage's sentences each token is in."""
        sentences = torch.searchsorted(self._array("sentence_starts"), self._p, right=True)
        return (sentences.diff(prepend=sentences[:, :1]) != 0).cumsum(1)


def _spans(starts: Tensor, which: Tensor, width: int) -> tuple[Tensor, Tensor]:
    """Some runs of a flat array: their positions in it [n, width], and a mask that is false in the padding."""
    first, steps = starts[which, None], torch.arange(width, device=starts.device)
    inside = first + steps < starts[which + 1, None]
    return first + steps * inside, inside


def _relabeled(ids: Tensor, entities: Tensor, markers: Tensor) -> Tensor:
    """The ids, with each row's entity number n as its markers[n]. Entities past the last marker share it."""
    return ids.where(entities < 0, markers.gather(1, entities.clamp(0, markers.shape[1] - 1)))
