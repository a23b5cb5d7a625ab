import numpy as np
import pytest
import torch

from rclib import load_batches
from rclib.data.batches import Batches, plan_batches, relabel
from rclib.data.vocabulary import FIRST_MARKER, Vocabulary
from rclib.gru import dropout
from rclib.ingest.prepare import corpus_of
from tests.made import one, random_questions

TWENTY_ENTITIES = " ".join(f"@entity{n}" for n in range(20))


def only_batch(corpus, training=False, **options):
    batches = Batches(corpus, Vocabulary.build(corpus, 100, relabel=True), **options)
    (plan,) = plan_batches(corpus, 1, grouped=False)
    return batches.assemble(plan, training)


@pytest.mark.parametrize("grouped", [False, True])
def test_batches_hold_every_question_once_sorted_by_passage_length(grouped):
    corpus = corpus_of(random_questions(0, passages=40))
    plans = plan_batches(corpus, 8, grouped)
    order = np.concatenate([plan.positions for plan in plans])
    assert sorted(order) == list(range(len(corpus)))
    assert (np.diff(corpus.passage_lengths[order]) >= 0).all()
    if grouped:
        assert sum(plan.shape.P for plan in plans) == len(set(corpus.passages))
    else:
        assert {(plan.shape.P, plan.shape.B) for plan in plans[:-1]} == {(8, 8)}


def test_relabeling_leaves_words_alone_and_late_entities_share_the_last_marker():
    ids = torch.tensor([[9, 50, 4, 9, 7]])
    entities = torch.tensor([[0, -1, 1, 0, 2]])
    assert relabel(ids, entities, markers=torch.tensor([[2, 3]])).tolist() == [[2, 50, 3, 2, 3]]


def test_relabeling_goes_through_the_passage_and_then_the_question():
    corpus = one("@entity9 @entity4 @entity9", "@entity7 @entity4 @placeholder", "@entity4")
    batch = only_batch(corpus)
    assert (batch.passages - FIRST_MARKER).tolist() == [[0, 1, 0]]
    assert (batch.questions[:, :2] - FIRST_MARKER).tolist() == [[2, 1]]
    assert batch.answers.tolist() == [1]


def test_shuffling_renames_afresh_but_consistently():
    corpus = one(TWENTY_ENTITIES, "@entity3 @placeholder", "@entity4")
    first = only_batch(corpus, training=True, markers_to_shuffle=99)
    second = only_batch(corpus, training=True, markers_to_shuffle=99)
    assert not torch.equal(first.passages, second.passages)
    assert torch.equal(first.passages, first.candidates)
    assert len(first.passages.unique()) == 20
    assert first.questions[0, 0] == first.passages[0, 3]


@pytest.mark.parametrize("training", [False, True])
def test_shuffling_some_markers_leaves_the_later_entities_in_order(training):
    torch.manual_seed(0)
    corpus = one(TWENTY_ENTITIES, "@placeholder", "@entity4")
    batch = only_batch(corpus, training, markers_to_shuffle=8)
    (numbers,) = (batch.passages - FIRST_MARKER).tolist()
    assert numbers[:8] != list(range(8))
    assert sorted(numbers[:8]) + numbers[8:] == list(range(20))


@pytest.mark.parametrize("changes", [{}, {"shuffle_entities": True}])
def test_the_loader_shuffles_as_many_markers_as_it_is_asked_to(changes):
    torch.manual_seed(0)
    loader = load_batches("demo", "train", demo_passages=20, shuffled_markers=2, **changes)
    firsts = set()
    for batch in loader:
        for ids in batch.candidates:
            numbers = (ids[ids > 0] - FIRST_MARKER).tolist()
            assert numbers[2:] == list(range(2, len(numbers)))
            firsts.add(tuple(numbers[:2]))
    assert firsts == {(0, 1), (1, 0)}


def test_fast_dropout_drops_the_stated_share_and_follows_torchs_seed():
    x = torch.ones(101, 997, requires_grad=True)
    torch.manual_seed(1)
    y = dropout(x, 0.2)
    assert y.unique().tolist() == [0, 1.25]
    assert (y == 0).float().mean().item() == pytest.approx(0.2, abs=0.005)
    assert torch.equal(torch.autograd.grad(y.sum(), x)[0], y)
    assert not torch.equal(dropout(x, 0.2), y)
    torch.manual_seed(1)
    assert torch.equal(dropout(x, 0.2), y)
