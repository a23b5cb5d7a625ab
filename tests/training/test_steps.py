import copy

import pytest
import torch

from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import entry
from rclib.settings import Settings
from rclib.training.steps import SparseStep, Step
from tests.made import one, random_questions

TINY = Settings(embeddings="random", device="cpu", hidden_size=8, embedding_dim=8, batch_size=4, dropout=0)


def started(name="stanford_reader", **changes):
    torch.manual_seed(0)
    system, corpus = entry(name).make(TINY.but(**changes)), corpus_of(random_questions(0, passages=20))
    system.start(corpus)
    batches = system.batches(corpus)
    return system, batches, batches.cut(system.settings.batch_size, system.settings.group_by_passage)


def trained(kind, system, batches, cuts):
    step = kind(copy.deepcopy(system.reader), batches, system.settings)
    for cut in cuts:
        step(cut)
    return step


def assert_same_training(ours, plain, start):
    """The weights differ by a small share of how far they moved."""
    ends = [torch.nn.utils.parameters_to_vector(each.parameters()) for each in (ours.reader, plain.reader, start)]
    assert (ends[0] - ends[1]).norm() < 0.005 * (ends[1] - ends[2]).norm()
    torch.testing.assert_close(ours.total_loss, plain.total_loss, rtol=1e-4, atol=0)


@pytest.mark.parametrize("kind", [Step, SparseStep])
@pytest.mark.parametrize(("attention", "slowed"), [("bilinear", ["relevance.W_s.weight"]), ("tanh", [])])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_the_bilinear_rate_slows_w_s_alone_at_any_learning_rate(kind, attention, slowed, optimizer):
    def moves(bilinear_rate):
        system, batches, cuts = started(attention=attention, optimizer=optimizer, bilinear_rate=bilinear_rate)
        step, start = kind(copy.deepcopy(system.reader), batches, system.settings), system.reader.state_dict()
        step.set_rate(0.5)
        step(cuts[0])
        return {name: (values - start[name]).norm().item() for name, values in step.reader.state_dict().items()}

    plain = moves(1)
    assert all(plain[name] > 0 for name in slowed)
    assert moves(0.25) == pytest.approx(plain | {name: plain[name] / 4 for name in slowed}, rel=1e-2)


@pytest.mark.parametrize("clip_norm", [0.01, 100])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rmsprop"])
@pytest.mark.parametrize("name", ["stanford_reader", "match_reader"])
def test_sparse_updates_are_the_plain_ones(name, optimizer, clip_norm):
    rate = 1.0 if optimizer == "sgd" else 0.002
    system, batches, cuts = started(name, optimizer=optimizer, clip_norm=clip_norm, learning_rate=rate)
    sparse, plain = (trained(kind, system, batches, cuts[:5]) for kind in (SparseStep, Step))
    assert_same_training(sparse, plain, system.reader)
    for ours, theirs, start in zip(*(r.modules() for r in (sparse.reader, plain.reader, system.reader)), strict=True):
        if isinstance(ours, torch.nn.Embedding):
            assert not ours.sparse
            assert (ours.weight - theirs.weight).norm() < 0.02 * (theirs.weight - start.weight).norm()


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
@pytest.mark.parametrize("clip_norm", [0.01, 100])
def test_clipping_inside_the_optimiser_is_torchs_own(optimizer, clip_norm):
    system, batches, cuts = started(optimizer=optimizer, clip_norm=clip_norm, learning_rate=0.05)
    reader = copy.deepcopy(system.reader)
    plain = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam}[optimizer](reader.parameters(), 0.05)
    for cut in cuts[:4]:
        plain.zero_grad()
        reader.loss(batches.assemble(cut.places, cut.shape, training=True)).backward()
        torch.nn.utils.clip_grad_norm_(reader.parameters(), clip_norm)
        plain.step()
    torch.testing.assert_close(
        trained(Step, system, batches, cuts[:4]).reader.state_dict(),
        reader.state_dict(),
        atol=2e-4 if optimizer == "adam" else 1e-6,
        rtol=0,
    )


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_table_may_see_nothing_but_padding(optimizer):
    system = entry("window_memnet").make(TINY.but(optimizer=optimizer))
    system.start(corpus := one("@entity1 @entity2", "@placeholder", "@entity1"))
    batches = system.batches(corpus)
    sparse, plain = (trained(kind, system, batches, batches.cut(1, False)) for kind in (SparseStep, Step))
    assert_same_training(sparse, plain, system.reader)
