"""Batches: planned once on the host, then assembled on the device, where the corpus is kept.

batches = Batches(corpus, vocabulary)
for plan in plan_batches(corpus, 32, grouped=False):
    batch = batches.assemble(plan)
    scores, attention = reader(batch.passages, batch.questions, batch.candidates)
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from rclib.data.corpus import Corpus
from rclib.data.vocabulary import FIRST_MARKER, PAD, Vocabulary
from rclib.gru import Sharing

__all__ = ["Batch", "BatchPlan", "Batches", "Shape", "Sharing", "plan_batches", "relabel"]


def relabel(ids: Tensor, entities: Tensor, markers: Tensor) -> Tensor:
    """The paper's relabeling: the n-th entity to be mentioned gets the n-th marker.

        ids        @entity9  met  @entity4  and  @entity9  left
        entities   0         -1   1         -1   0         -1      (in order of first mention)
        markers    @entity1  @entity2  @entity3 ...
        result     @entity1  met  @entity2  and  @entity1  left

    Each argument has a row for each text. Entities past the last marker share it.
    """
    is_entity = entities >= 0
    last = markers.shape[1] - 1
    new_ids = markers.gather(1, entities.clamp(0, last))
    return torch.where(is_entity, new_ids, ids)


class Shape(NamedTuple):
    """The sizes of a batch. The host knows them, so no step has to wait for the device."""

    P: int  # passages
    B: int  # questions
    T: int  # longest passage
    L: int  # longest question
    K: int  # most questions on one passage
    C: int  # most candidates
    M: int  # most entity mentions
    padded: bool = False  # larger than the batch, whose last passage and question repeat to fill it


class BatchPlan(NamedTuple):
    """Which questions make a batch."""

    positions: np.ndarray  # [B] in the corpus
    passage: np.ndarray  # [B] which of the batch's passages each is on, counting up from 0
    shape: Shape
    kept: np.ndarray | None = None  # [P, T] an excerpt's tokens, as places in the store, or -1


def plan_batches(
    corpus: Corpus, size: int, grouped: bool, for_excerpts: bool = False, join_lone: bool = False
) -> list[BatchPlan]:
    """Batches of `size` questions, on passages of like length.

    `grouped` keeps a passage's questions together. `for_excerpts` sorts such passages by their
    number of questions first, as an excerpt's length goes with that. With `join_lone`, a single
    question that is left over joins the batch before it.
    """
    if grouped:
        order = _order_by_passage(corpus, for_excerpts)
        edges = _edges_between_passages(corpus.passages[order], size)
    else:
        order = np.argsort(corpus.passage_lengths, kind="stable")
        edges = list(range(size, len(corpus), size))
    if join_lone and size > 1 and len(corpus) - 1 in edges:
        edges.pop()

    mention_counts = _count_mentions(corpus)
    plans = []
    for positions in np.split(order, edges):
        passages = corpus.passages[positions]
        passage = np.arange(len(positions))
        if grouped:
            passage = np.cumsum(_starts_a_run(passages)) - 1
        shape = Shape(
            P=int(passage[-1]) + 1,
            B=len(positions),
            T=int(corpus.passage_lengths[positions].max()),
            L=int(corpus.question_lengths[positions].max()),
            K=int(np.bincount(passage).max()),
            C=int(corpus.candidate_counts[positions].max()),
            M=int(mention_counts[passages].max()),
        )
        plans.append(BatchPlan(positions, passage, shape))
    return plans


def _order_by_passage(corpus: Corpus, for_excerpts: bool) -> np.ndarray:
    keys = [corpus.passages, corpus.passage_lengths]  # the last key counts most
    if for_excerpts:
        question_counts = np.bincount(corpus.passages)
        keys.append(question_counts[corpus.passages])
    return np.lexsort(keys)


def _edges_between_passages(passages: np.ndarray, size: int) -> list[int]:
    """Where to divide some questions, given their passages, into batches of at least `size`."""
    count = len(passages)
    boundaries = np.append(np.flatnonzero(_starts_a_run(passages)), count)
    edges = []
    start = 0
    while start + size < count:
        next_boundary = boundaries[np.searchsorted(boundaries, start + size)]
        start = min(next_boundary, start + 2 * size)  # a passage with many questions is divided
        if start < count:
            edges.append(start)
    return edges


def _starts_a_run(numbers: np.ndarray) -> np.ndarray:
    """True where a number differs from the one before."""
    return np.diff(numbers, prepend=-1) != 0


def _count_mentions(corpus: Corpus) -> np.ndarray:
    """The entity mentions in each passage that the corpus has, by its number in the store."""
    starts = corpus.store.passage_starts
    counts = np.zeros(len(starts) - 1, np.int64)
    for passage in np.unique(corpus.passages):
        entities = corpus.store.entities[starts[passage] : starts[passage + 1]]
        counts[passage] = np.count_nonzero(entities >= 0)
    return counts


class Batches:
    """A corpus on a device, in a reader's vocabulary.

    `relabel` numbers each passage's entities in order of first mention. `markers_to_shuffle` does
    so too, and then mixes that many of the first numbers.
    """

    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        relabel: bool = True,
        markers_to_shuffle: int = 0,
        device: str = "cpu",
    ) -> None:
        self.corpus = corpus
        self.vocabulary = vocabulary
        self.relabel = relabel or markers_to_shuffle > 0
        self.markers_to_shuffle = min(markers_to_shuffle, vocabulary.marker_count)
        self.device = torch.device(device)
        self.ids = self.to_device(vocabulary.translate(corpus.store))  # lexicon -> vocabulary
        fixed_order = np.random.RandomState(0).permutation(self.markers_to_shuffle)
        self._fixed_order = self.to_device(fixed_order)
        self._arrays: dict[str, Tensor] = {}

    def assemble(
        self, plan: BatchPlan, training: bool = False, index: Tensor | None = None
    ) -> "Batch":
        """A CUDA graph gives the `index`, as it must read that from a fixed address."""
        if index is None:
            index = self.index(plan)
        return Batch(self, index, plan, training)

    def index(self, plan: BatchPlan) -> Tensor:
        """All that the device needs to know of a plan, in one tensor. `Batch` takes it apart."""
        shape = plan.shape
        count = len(plan.positions)
        first_questions = np.flatnonzero(_starts_a_run(plan.passage))  # of each passage
        place_on_passage = np.arange(count) - first_questions[plan.passage]
        slots = plan.passage * shape.K + place_on_passage
        question_in_slot = np.zeros(shape.P * shape.K, np.int64)
        question_in_slot[slots] = np.arange(count)

        rows = self.corpus.rows[plan.positions]
        passages = self.corpus.passages[plan.positions[first_questions]]
        parts = [
            _repeat_last(rows, shape.B),
            _repeat_last(passages, shape.P),
            question_in_slot,
            _repeat_last(slots, shape.B),
            np.array([count]),
        ]
        return torch.from_numpy(np.concatenate(parts)).to(self.device, non_blocking=True)

    def markers(self, passage_lengths: Tensor, training: bool) -> Tensor:
        """[P, markers]: the id that each passage gives to its first entity, its second..."""
        P = len(passage_lengths)
        numbers = torch.arange(self.vocabulary.marker_count, device=self.device).expand(P, -1)
        count = self.markers_to_shuffle
        if count == 0:
            return FIRST_MARKER + numbers
        if training:
            shuffled = torch.rand(P, count, device=self.device).argsort(1)
        else:  # the same each time, but not for each passage
            rotated = (numbers[:, :count] + passage_lengths[:, None]) % count
            shuffled = self._fixed_order[rotated]
        return FIRST_MARKER + torch.cat([shuffled, numbers[:, count:]], dim=1)

    def array(self, name: str) -> Tensor:
        """One of the store's arrays, moved to the device once. On the CPU it is the memory map."""
        if name not in self._arrays:
            self._arrays[name] = self.to_device(getattr(self.corpus.store, name))
        return self._arrays[name]

    def to_device(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self.device)


def _repeat_last(values: np.ndarray, length: int) -> np.ndarray:
    return values.take(np.arange(length), mode="clip")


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

    def __init__(self, source: Batches, index: Tensor, plan: BatchPlan, training: bool) -> None:
        shape = plan.shape
        array = source.array
        sizes = [shape.B, shape.P, shape.P * shape.K, shape.B, 1]
        rows, passages, question_in_slot, slots, count = index.split(sizes)
        self.shape = shape
        self.count = count  # [1] how many of the questions are real
        self.sharing = Sharing(question_in_slot.view(shape.P, shape.K), slots)
        self.gaps = array("gaps")[rows]  # [B] where the placeholder is
        self.answers = array("answers")[rows].long()  # [B] candidate numbers

        # Where the passages' tokens, the questions' tokens and the candidates are in the store
        if plan.kept is None:
            p = Spans.of(array("passage_starts"), passages, shape.T)
        else:
            kept = torch.from_numpy(plan.kept).to(source.device, non_blocking=True)
            p = Spans(places=kept.clamp(min=0), is_real=kept >= 0)
        q = Spans.of(array("question_starts"), rows, shape.L)
        c = Spans.of(array("candidate_starts"), passages, shape.C)
        self.passage_lengths = p.is_real.sum(1)  # [P]
        self.question_lengths = q.is_real.sum(1)  # [B]
        self.entities = p.padded(array("entities")[p.places].long(), -1)  # [P, T] candidate numbers

        # Their ids
        p_ids = source.ids[array("words")[p.places]]
        q_ids = source.ids[array("words")[q.places]]
        c_ids = source.ids[array("candidates")[c.places]]
        if source.relabel:
            markers = source.markers(self.passage_lengths, training)
            q_entities = array("entities")[q.places].long()
            c_entities = torch.arange(shape.C, device=source.device).expand_as(c_ids)
            p_ids = relabel(p_ids, self.entities, markers)
            q_ids = relabel(q_ids, q_entities, self.sharing.per_question(markers))
            c_ids = relabel(c_ids, c_entities, markers)
        self.passages = p.padded(p_ids, PAD)  # [P, T]
        self.questions = q.padded(q_ids, PAD)  # [B, L]
        self.candidates = self.sharing.per_question(c.padded(c_ids, PAD))  # [B, C]

        self._array = array
        self._passage_spans = p
        self._question_spans = q

    @property
    def mentions(self) -> Tensor:
        """[B, C, T], true where a token is that candidate."""
        numbers = torch.arange(self.shape.C, device=self.entities.device)
        return self.sharing.per_question(self.entities)[:, None] == numbers[:, None]

    @property
    def positions(self) -> Tensor:
        """[P, M], the positions of each passage's entities, padded with those of plain words."""
        is_word = self.entities < 0
        entities_first = is_word.byte().argsort(dim=1, stable=True)
        return entities_first[:, : self.shape.M]

    @property
    def passage_stems(self) -> Tensor:
        """[P, T], a number that words share if only their endings differ; -1 in the padding."""
        return self._stems(self._passage_spans, padding=-1)

    @property
    def question_stems(self) -> Tensor:
        """[B, L], the same for the questions; -2 in the padding, so that it matches nothing."""
        return self._stems(self._question_spans, padding=-2)

    @property
    def matches(self) -> Tensor:
        """[B, L, T], true where a word of the question has the stem of a token of the passage."""
        passage_stems = self.sharing.per_question(self.passage_stems)
        return self.question_stems[:, :, None] == passage_stems[:, None]

    @property
    def sentences(self) -> Tensor:
        """[P, T], which of its passage's sentences each token is in."""
        places = self._passage_spans.places
        in_store = torch.searchsorted(self._array("sentence_starts"), places, right=True)
        starts_a_sentence = in_store.diff(prepend=in_store[:, :1]) != 0
        return starts_a_sentence.cumsum(1)

    def _stems(self, spans: "Spans", padding: int) -> Tensor:
        words = self._array("words")[spans.places]
        return spans.padded(self._array("stems")[words], padding)


class Spans(NamedTuple):
    """Some stretches of a flat array, padded to one width."""

    places: Tensor  # [n, width] in that array
    is_real: Tensor  # [n, width] false in the padding

    @classmethod
    def of(cls, starts: Tensor, which: Tensor, width: int) -> "Spans":
        """Stretch i runs from starts[i] to starts[i + 1]."""
        start = starts[which, None]
        end = starts[which + 1, None]
        steps = torch.arange(width, device=starts.device)
        is_real = start + steps < end
        return cls(places=start + steps * is_real, is_real=is_real)

    def padded(self, values: Tensor, padding: int) -> Tensor:
        return values.where(self.is_real, padding)
