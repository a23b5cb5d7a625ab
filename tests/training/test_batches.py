import numpy as np
import pytest
import torch

from rclib.data.batches import Batches, cut
from rclib.data.vocabulary import FIRST_MARKER, Vocabulary
from rclib.gru.cpu import ops as cpu_ops
from rclib.ingest.prepare import corpus_of
from tests.made import one, random_questions


def batches_of(corpus, **changes):
    return Batches(corpus, Vocabulary.build(corpus, 100, True), **changes)


@pytest.mark.parametrize("grouped", [False, True])
def test_batches_hold_every_question_once_sorted_by_passage_length(grouped):
    corpus = corpus_of(random_questions(0, passages=40))
    cuts = cut(corpus, 8, grouped)
    order = np.concatenate([each.positions for each in cuts])
    assert sorted(order) == list(range(len(corpus)))
    assert (np.diff(corpus.passage_lengths[order]) >= 0).all()
    if grouped:
        assert sum(each.shape.P for each in cuts) == len(set(corpus.passages))
    else:
        assert {(each.shape.P, each.shape.B) for each in cuts[:-1]} == {(8, 8)}


def test_relabeling_goes_through_the_passage_and_then_the_question():
    batches = batches_of(
        one("@entity9 @entity4 @entity9", "@entity7 @entity4 @placeholder", "@entity4")
    )
    batch = batches.assemble(cut(batches.corpus, 1, False)[0])
    assert (batch.passages - FIRST_MARKER).tolist() == [[0, 1, 0]]
    assert (batch.questions[:, :2] - FIRST_MARKER).tolist() == [[2, 1]]
    assert batch.answers.tolist() == [1]


def test_shuffling_renames_afresh_but_consistently():
    markers = " ".join(f"@entity{n}" for n in range(20))
    batches = batches_of(one(markers, "@entity3 @placeholder", "@entity4"), shuffle=True)
    first, second = (
        batches.assemble(cut(batches.corpus, 1, False)[0], training=True) for _ in range(2)
    )
    assert not torch.equal(first.passages, second.passages)
    assert torch.equal(first.passages, first.candidates) and len(first.passages.unique()) == 20
    assert first.questions[0, 0] == first.passages[0, 3]


def test_fast_dropout_drops_the_stated_share_and_follows_torchs_seed():
    x = torch.ones(101, 997, requires_grad=True)
    torch.manual_seed(1)
    y = cpu_ops.dropout(x, 0.2)
    assert y.unique().tolist() == [0, 1.25]
    assert (y == 0).float().mean().item() == pytest.approx(0.2, abs=0.005)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert not torch.equal(cpu_ops.dropout(x, 0.2), y)
    torch.manual_seed(1)
    assert torch.equal(cpu_ops.dropout(x, 0.2), y)


@pytest.mark.parametrize("training", [False, True])
def test_shuffling_some_markers_leaves_the_later_entities_in_order(training):
    torch.manual_seed(0)
    batches = batches_of(
        one(" ".join(f"@entity{n}" for n in range(20)), "@placeholder", "@entity4"), shuffle=8
    )
    (numbers,) = (
        batches.assemble(cut(batches.corpus, 1, False)[0], training).passages - FIRST_MARKER
    ).tolist()
    assert numbers[:8] != sorted(numbers[:8]) and sorted(numbers[:8]) + numbers[8:] == list(
        range(20)
    )
