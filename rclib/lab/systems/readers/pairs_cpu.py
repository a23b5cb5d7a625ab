"""`pairs.Pairs` for a CPU: compiled loops over the real pairs, about a fifth of the padded ones.

The N pairs are listed by question, then by word, then by mention. A question writes only to its own
part of each result, so threads can share out the questions in any way. The kernels check no bounds.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from rclib.gru.cpu.buffers import arrays_of, borrow
from rclib.gru.cpu.cells import tanh
from rclib.gru.cpu.jit import inlined, kernel, routine
from rclib.gru.cpu.simd import LANES, clip, load, store, zeros
from rclib.gru.cpu.threads import in_slices
from rclib.lab.systems.readers.pairs import FAR, PAIR_FEATURES, Clues, Texts, pair_features

Array = np.ndarray

SLICE = 16  # questions at a time for a thread: some have many more pairs than others


class Layout(NamedTuple):
    """Where each question's pairs are in the list."""

    first_pair: Array  # [B]
    words: Array  # [B] how many the question has
    mentions: Array  # [B] how many its passage has


class Scratch(NamedTuple):
    """A thread's working memory."""

    words: Array  # [d, LANES]: the unit vectors of some words of a question, side by side
    similar: Array  # [T, LANES]: their similarities to each token
    by_sentence: Array  # [T + 2]: one word's greatest similarity in each sentence, counted from 1
    by_entity: Array  # [C]: the greatest of those over each entity's mentions
    matches: Array  # [T]: where that word's matches are


class CompiledPairs:
    """The real pairs of a batch, in float32."""

    def __init__(self, texts: Texts) -> None:
        arrays = Texts(*arrays_of(*texts))  # type: ignore[arg-type]
        words = (texts.question_stems >= 0).sum(1).numpy()
        mentions = (texts.entities >= 0).sum(1)[texts.passage].numpy()
        sizes = words * mentions
        N = int(sizes.sum())
        self.layout = Layout(sizes.cumsum() - sizes, words, mentions)
        self.M = texts.positions.shape[1]

        self.counts = torch.zeros_like(texts.questions)  # [B, L]
        counts = self.counts.numpy()
        table = borrow(len(Clues._fields), N)
        clues = Clues(*table)

        def find(some: slice) -> None:
            scratch = _scratch(texts)
            _find_clues(some.start, some.stop, self.layout, arrays, FAR, scratch, clues, counts)

        in_slices(find, len(words), size=SLICE)
        self.features = torch.from_numpy(borrow(PAIR_FEATURES, N))
        columns = pair_features(Clues(*torch.from_numpy(table)))
        torch.stack(columns, out=self.features)

    def evidence(self, weight: Tensor, bias: Tensor, worth: Tensor) -> Tensor:
        """As `Pairs.evidence`, for a width n that is a multiple of LANES. Padding gets 0."""
        if len(weight) % LANES:
            raise ValueError(f"the width must be a multiple of {LANES}, not {len(weight)}")
        return _Evidence.apply(
            self.layout, self.M, self.features, weight.T, bias.float(), worth.float()
        )


class _Evidence(torch.autograd.Function):
    """It keeps no [N, n] tensor: going back, the tanh is redone."""

    @staticmethod
    def forward(
        ctx: Any,
        layout: Layout,
        M: int,
        features: Tensor,
        weight: Tensor,
        bias: Tensor,
        worth: Tensor,
    ) -> Tensor:
        ctx.layout = layout
        ctx.save_for_backward(features, weight, bias, worth)
        B, _, n = worth.shape
        evidence = torch.zeros(B, M, n)
        arrays = arrays_of(features, weight, bias, worth, evidence)
        in_slices(lambda some: _forward(some.start, some.stop, layout, *arrays), B, size=SLICE)
        return evidence

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
        features, weight, bias, worth = ctx.saved_tensors
        d_weight = torch.zeros(len(bias), *weight.shape)  # by question
        d_bias = torch.zeros(bias.shape)
        d_worth = torch.zeros(worth.shape)
        arrays = arrays_of(features, weight, bias, worth, gradient, d_weight, d_bias, d_worth)
        B = len(bias)
        in_slices(lambda some: _backward(some.start, some.stop, ctx.layout, *arrays), B, size=SLICE)
        return None, None, None, d_weight.sum(0), d_bias, d_worth


def _scratch(texts: Texts) -> Scratch:
    T = texts.passages.shape[1]
    return Scratch(
        words=borrow(texts.vectors.shape[1], LANES),
        similar=borrow(T, LANES),
        by_sentence=np.empty(T + 2, np.float32),
        by_entity=np.empty(texts.candidates.shape[1], np.float32),
        matches=np.empty(T, np.int64),
    )


@kernel
def _find_clues(
    start: int,
    stop: int,
    layout: Layout,
    texts: Any,
    far: float,
    s: Scratch,
    clues: Any,
    counts: Array,
) -> None:
    for b in range(start, stop):
        p = texts.passage[b]
        T = _length(texts.passage_stems[p])
        positions = texts.positions[p, : layout.mentions[b]]
        sentences = texts.sentences[p, :T]
        entities = texts.entities[p]
        for word in range(layout.words[b]):
            if word % LANES == 0:
                _compare(texts.questions[b, word : word + LANES], texts.passages[p, :T], texts, s)
            similar = s.similar[:T, word % LANES]
            count = _mark_matches(texts.question_stems[b, word], texts.passage_stems[p], similar, s)
            _find_greatest(similar, sentences, positions, entities, s)
            counts[b, word] = count

            offset = texts.offsets[b, word]
            passed = 0  # the matches up to and including the mention
            for m, position in enumerate(positions):
                while passed < count and s.matches[passed] <= position:
                    passed += 1
                is_mention = passed > 0 and s.matches[passed - 1] == position
                left = passed - 1
                # Only the first token counts as being to its own left.
                if is_mention and position > 0:
                    left -= 1
                sentence = sentences[position] + 1
                place = position + offset

                pair = layout.first_pair[b] + word * len(positions) + m
                clues.offset[pair] = offset
                clues.matches[pair] = count
                clues.to_left[pair] = position - s.matches[left] if left >= 0 else far
                clues.to_right[pair] = s.matches[passed] - position if passed < count else far
                clues.in_sentence[pair] = s.by_sentence[sentence]
                clues.in_previous[pair] = s.by_sentence[sentence - 1]
                clues.in_next[pair] = s.by_sentence[sentence + 1]
                clues.aligned[pair] = _or_zero(similar, place)
                clues.beside[pair] = max(_or_zero(similar, place - 1), _or_zero(similar, place + 1))
                clues.with_entity[pair] = s.by_entity[entities[m]] == 1
                clues.is_mention[pair] = is_mention


@routine
def _length(stems: Array) -> int:
    length = len(stems)
    while length > 0 and stems[length - 1] < 0:
        length -= 1
    return length


@inlined
def _or_zero(values: Array, place: int) -> Any:
    return values[place] if 0 <= place < len(values) else np.float32(0)


@routine
def _compare(words: Array, tokens: Array, texts: Any, s: Scratch) -> None:
    """Fill `similar` with the cosines of the tokens and up to LANES words, clipped to [0, 1]."""
    vectors = texts.vectors
    s.words[:] = 0
    for lane, word in enumerate(words):
        for k in range(vectors.shape[1]):
            s.words[k, lane] = vectors[word, k] * texts.scales[word]

    last = len(tokens) - 1
    for top in range(0, len(tokens), 4):  # four sums at once keep the processor busy
        rows = top, min(top + 1, last), min(top + 2, last), min(top + 3, last)
        ids = tokens[rows[0]], tokens[rows[1]], tokens[rows[2]], tokens[rows[3]]
        sums = zeros(), zeros(), zeros(), zeros()
        for k in range(vectors.shape[1]):
            x = load(s.words, k, 0)
            sums = (
                sums[0] + vectors[ids[0], k] * x,
                sums[1] + vectors[ids[1], k] * x,
                sums[2] + vectors[ids[2], k] * x,
                sums[3] + vectors[ids[3], k] * x,
            )
        for i in range(4):
            store(s.similar, rows[i], 0, clip(sums[i] * texts.scales[ids[i]], 0.0, 1.0))


@routine
def _mark_matches(stem: int, stems: Array, similar: Array, s: Scratch) -> int:
    """Count the tokens with this stem, list them in `matches`, and make their similarity 1."""
    count = 0
    for t in range(len(similar)):
        if stems[t] == stem:
            similar[t] = 1
            s.matches[count] = t
            count += 1
    return count


@routine
def _find_greatest(
    similar: Array, sentences: Array, positions: Array, entities: Array, s: Scratch
) -> None:
    """Fill `by_sentence` and `by_entity`."""
    s.by_sentence[: sentences[-1] + 3] = 0
    greatest = similar[0]
    for t in range(len(similar)):
        if t > 0 and sentences[t] != sentences[t - 1]:
            greatest = similar[t]
        greatest = max(greatest, similar[t])
        s.by_sentence[sentences[t] + 1] = greatest

    s.by_entity[:] = 0
    for m, position in enumerate(positions):
        in_sentence = s.by_sentence[sentences[position] + 1]
        s.by_entity[entities[m]] = max(s.by_entity[entities[m]], in_sentence)


@inlined
def _said(features: Array, pair: int, weight: Array, j: int, bias: Any) -> Any:
    """tanh(weight @ features + bias) for one pair, in the LANES columns from j."""
    total = bias
    for k in range(len(weight)):
        total = total + features[k, pair] * load(weight, k, j)
    return tanh(total)


@inlined
def _add(matrix: Array, i: int, j: int, vector: Any) -> None:
    store(matrix, i, j, load(matrix, i, j) + vector)


@kernel
def _forward(
    start: int,
    stop: int,
    layout: Layout,
    features: Array,
    weight: Array,
    bias: Array,
    worth: Array,
    evidence: Array,
) -> None:
    for b in range(start, stop):
        pair = layout.first_pair[b]
        for word in range(layout.words[b]):
            for m in range(layout.mentions[b]):
                for j in range(0, weight.shape[1], LANES):
                    said = _said(features, pair, weight, j, load(bias[b], word, j))
                    _add(evidence[b], m, j, load(worth[b], word, j) * said)
                pair += 1


@kernel
def _backward(
    start: int,
    stop: int,
    layout: Layout,
    features: Array,
    weight: Array,
    bias: Array,
    worth: Array,
    gradient: Array,
    d_weight: Array,
    d_bias: Array,
    d_worth: Array,
) -> None:
    for b in range(start, stop):
        pair = layout.first_pair[b]
        for word in range(layout.words[b]):
            for m in range(layout.mentions[b]):
                for j in range(0, weight.shape[1], LANES):
                    said = _said(features, pair, weight, j, load(bias[b], word, j))
                    given = load(gradient[b], m, j)
                    d_total = given * load(worth[b], word, j) * (1.0 - said * said)
                    _add(d_worth[b], word, j, given * said)
                    _add(d_bias[b], word, j, d_total)
                    for k in range(len(weight)):
                        _add(d_weight[b], k, j, features[k, pair] * d_total)
                pair += 1
