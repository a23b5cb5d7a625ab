import copy
from dataclasses import replace

import pytest
import torch

from rclib.config.settings import Settings
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import entry
from rclib.train import Trainer
from tests.made import one, random_questions

TINY = Settings(
    embeddings="random",
    device="cpu",
    hidden_size=8,
    embedding_dim=8,
    batch_size=4,
    dropout=0,
    bfloat16=False,
)


def started(name="stanford_reader", corpus=None, **changes):
    """An untrained reader's trainer."""
    torch.manual_seed(0)
    system, corpus = (
        entry(name).make(TINY.but(**changes)),
        corpus or corpus_of(random_questions(0, passages=20)),
    )
    system.start(corpus)
    return system.trainer(corpus)


def trained(start, cuts, sparse=False, graphs=False):
    """A copy, after some updates."""
    reader = replace(start.reader, module=copy.deepcopy(start.reader.module))
    trainer = Trainer(reader, start.batches, start.hyperparameters)
    trainer.sparse, trainer.graphs.enabled = trainer.sparse if sparse else None, graphs
    torch.manual_seed(1)
    for cut in cuts:
        trainer.update(cut, start.hyperparameters.learning_rate)
    return trainer


def moved(trainer, start):
    before = start.reader.module.state_dict()
    return {
        name: values - before[name] for name, values in trainer.reader.module.state_dict().items()
    }


def assert_same_training(ours, plain, start):
    """The weights differ by a small share of how far they moved."""
    ends = [torch.nn.utils.parameters_to_vector(each.parameters) for each in (ours, plain, start)]
    assert (ends[0] - ends[1]).norm() < 0.005 * (ends[1] - ends[2]).norm()
    torch.testing.assert_close(ours.total_loss, plain.total_loss, rtol=1e-4, atol=0)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize(
    ("attention", "slowed"), [("bilinear", ["relevance.W_s.weight"]), ("tanh", [])]
)
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_the_bilinear_rate_slows_w_s_alone(sparse, attention, slowed, optimizer):
    def moves(bilinear_rate):
        start = started(
            attention=attention, optimizer=optimizer, bilinear_rate=bilinear_rate, learning_rate=0.5
        )
        return {
            name: move.norm().item()
            for name, move in moved(trained(start, start.cuts[:1], sparse), start).items()
        }

    plain = moves(1)
    assert all(plain[name] > 0 for name in slowed)
    assert moves(0.25) == pytest.approx(
        plain | {name: plain[name] / 4 for name in slowed}, rel=1e-2
    )


@pytest.mark.parametrize("clip_norm", [0.01, 100])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rmsprop"])
@pytest.mark.parametrize("name", ["stanford_reader", "match_reader"])
def test_sparse_updates_are_the_plain_ones(name, optimizer, clip_norm):
    start = started(
        name,
        optimizer=optimizer,
        clip_norm=clip_norm,
        learning_rate=1.0 if optimizer == "sgd" else 0.002,
    )
    sparse, plain = (trained(start, start.cuts[:5], sparse) for sparse in (True, False))
    assert_same_training(sparse, plain, start)
    ours, theirs = moved(sparse, start)["E.weight"], moved(plain, start)["E.weight"]
    assert (ours - theirs).norm() < 0.02 * theirs.norm() and not sparse.reader.module.E.sparse


@pytest.mark.parametrize("sparse", [False, True])
def test_gradients_are_clipped_by_their_norm(sparse):
    start = started(optimizer="sgd", learning_rate=1, clip_norm=0.001)
    moves = moved(trained(start, start.cuts[:1], sparse), start).values()
    assert torch.nn.utils.get_total_norm(moves).item() == pytest.approx(0.001, rel=0.02)


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_table_may_see_nothing_but_padding(optimizer):
    start = started(
        "window_memnet", one("@entity1 @entity2", "@placeholder", "@entity1"), optimizer=optimizer
    )
    assert_same_training(trained(start, start.cuts, sparse=True), trained(start, start.cuts), start)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "muon"])
def test_only_markers_and_the_commonest_words_are_trained(optimizer, sparse):
    start, free = (started(optimizer=optimizer, trained_words=n, clip_norm=1e6) for n in (3, None))
    ours, theirs = (
        moved(trained(each, each.cuts[6:7], sparse), each)["E.weight"] for each in (start, free)
    )
    rows = start.batches.vocabulary.first_word + 3
    torch.testing.assert_close(ours[:rows], theirs[:rows])
    assert ours[rows - 3 : rows].any() and theirs[rows:].any() and not ours[rows:].any()


def test_weight_decay_shrinks_the_matrices_and_not_the_word_vectors():
    plain, decayed = (started(learning_rate=0.1, weight_decay=decay) for decay in (0, 0.5))
    before = plain.reader.module.state_dict()
    without, with_it = (moved(trained(each, each.cuts[:1]), each) for each in (plain, decayed))
    for name, values in before.items():
        share = 0.05 if values.dim() == 2 and name != "E.weight" else 0
        torch.testing.assert_close(without[name] - with_it[name], share * values)


def test_muon_moves_each_gate_by_an_orthogonal_matrix_and_leaves_the_rest_to_adam():
    sizes = {"hidden_size": 16, "embedding_dim": 24, "learning_rate": 0.01, "batch_size": 32}
    start, adam = started(optimizer="muon", **sizes), started(optimizer="adam", **sizes)
    trainer = trained(start, start.cuts[:1])
    ours, adams = moved(trainer, start), moved(trained(adam, adam.cuts[:1]), adam)
    for name in ("E.weight", "W_a.weight", "passage_rnn.left_to_right.bias_ih_l0"):
        torch.testing.assert_close(ours[name], adams[name])
    name = "passage_rnn.left_to_right.weight_ih_l0"
    gradients = trainer.reader.module.get_parameter(name).grad
    for move, gradient in zip(ours[name].split(16), gradients.split(16), strict=True):
        left, values, right = torch.linalg.svd(gradient, full_matrices=False)
        along = (left.T @ -move @ right.T).diagonal() / (0.01 * 0.2 * 24**0.5)
        assert ((along > 0.6) & (along < 1.25))[values > 0.01 * values[0]].all()
