"""One update: the fast one against the plain one, and what each optimiser does to each weight."""

import pytest
import torch
from torch import nn

from rclib.util.optimizers import Optimizer
from tests.made import one
from tests.training.helpers import assert_same_training, moved, started, trained


def first_move(fast=False, **changes):
    start = started(**changes)
    return moved(trained(start, start.plans[:1], fast), start)


@pytest.mark.parametrize(
    "changes",
    [{"clip_norm": 0.01}, {"clip_norm": 100}, {"trained_words": 3, "weight_decay": 0.1}],
    ids=["clipped", "not clipped", "some words and decay"],
)
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rmsprop", "muon"])
@pytest.mark.parametrize("name", ["stanford_reader", "match_reader"])
def test_the_fast_update_is_the_plain_one(name, optimizer, changes):
    rate = 1.0 if optimizer == "sgd" else 0.002
    start = started(name, optimizer=optimizer, learning_rate=rate, **changes)
    fast = trained(start, start.plans[:5], fast=True)
    plain = trained(start, start.plans[:5])
    assert_same_training(fast, plain, start)
    fast_words = moved(fast, start)["E.weight"]
    plain_words = moved(plain, start)["E.weight"]
    assert (fast_words - plain_words).norm() < 0.02 * plain_words.norm()
    assert not fast.reader.module.E.sparse


@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_a_table_may_see_nothing_but_padding(optimizer):
    corpus = one("@entity1 @entity2", "@placeholder", "@entity1")
    start = started("window_memnet", corpus, optimizer=optimizer)
    fast = trained(start, start.plans, fast=True)
    assert_same_training(fast, trained(start, start.plans), start)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("attention", ["bilinear", "tanh"])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_the_bilinear_rate_slows_w_s_alone(fast, attention, optimizer):
    def sizes(bilinear_rate):
        recipe = {"attention": attention, "optimizer": optimizer, "learning_rate": 0.5}
        moves = first_move(fast, bilinear_rate=bilinear_rate, **recipe)
        return {name: move.norm().item() for name, move in moves.items()}

    expected = sizes(1)
    if attention == "bilinear":
        assert expected["relevance.W_s.weight"] > 0
        expected["relevance.W_s.weight"] /= 4
    assert sizes(0.25) == pytest.approx(expected, rel=1e-2)


@pytest.mark.parametrize("fast", [False, True])
def test_gradients_are_clipped_by_their_norm(fast):
    moves = first_move(fast, optimizer="sgd", learning_rate=1, clip_norm=0.001)
    assert nn.utils.get_total_norm(moves.values()).item() == pytest.approx(0.001, rel=0.02)


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "muon"])
def test_only_markers_and_the_commonest_words_are_trained(optimizer, fast):
    def word_moves(trained_words):
        start = started(optimizer=optimizer, trained_words=trained_words, clip_norm=1e6)
        return moved(trained(start, start.plans[6:7], fast), start)["E.weight"]

    rows = started().batches.vocabulary.first_word + 3
    some = word_moves(3)
    every = word_moves(None)
    torch.testing.assert_close(some[:rows], every[:rows])
    assert some[rows - 3 : rows].any()
    assert every[rows:].any()
    assert not some[rows:].any()


def test_weight_decay_shrinks_the_matrices_and_not_the_word_vectors():
    without = first_move(learning_rate=0.1)
    with_it = first_move(learning_rate=0.1, weight_decay=0.5)
    for name, values in started().reader.module.state_dict().items():
        share = 0.05 if values.dim() == 2 and name != "E.weight" else 0
        torch.testing.assert_close(without[name] - with_it[name], share * values)


def assert_orthogonal_step(move, gradient, rate):
    """It has the gradient's singular vectors, and singular values of about one size."""
    left, values, right = torch.linalg.svd(gradient, full_matrices=False)
    along = (left.T @ -move @ right.T).diagonal() / (rate * 0.2 * max(gradient.shape) ** 0.5)
    along = along[values > 0.01 * values[0]]
    assert along.min() > 0.6 and along.max() < 1.25


def test_muon_moves_each_gate_by_an_orthogonal_matrix_and_leaves_the_rest_to_adam():
    sizes = {"hidden_size": 16, "embedding_dim": 24, "learning_rate": 0.01, "batch_size": 32}
    start = started(optimizer="muon", **sizes)
    trainer = trained(start, start.plans[:1])
    muons = moved(trainer, start)
    adams = first_move(optimizer="adam", **sizes)
    for name in ("E.weight", "W_a.weight", "passage_rnn.left_to_right.bias_ih_l0"):
        torch.testing.assert_close(muons[name], adams[name])
    name = "passage_rnn.left_to_right.weight_ih_l0"
    gradients = trainer.reader.module.get_parameter(name).grad
    for move, gradient in zip(muons[name].split(16), gradients.split(16), strict=True):
        assert_orthogonal_step(move, gradient, 0.01)


class EveryKind(nn.Module):
    """For 100 ids, of which 20 can be answers."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(100, 32)
        self.tied = nn.Linear(32, 100)
        self.tied.weight = self.table.weight
        self.bag = nn.EmbeddingBag(40, 32)
        self.bare_table = nn.Parameter(torch.randn(100, 32))
        self.first_token = nn.Parameter(torch.randn(1, 1, 32))
        self.norm = nn.LayerNorm([16, 16])
        self.output = nn.Linear(32, 20)
        self.narrow = nn.Linear(32, 1)
        self.attention = nn.MultiheadAttention(32, 2, add_bias_kv=True)
        self.gru = nn.GRUCell(24, 16)
        self.lstm = nn.LSTMCell(24, 16)
        self.projecting = nn.LSTM(24, 32, proj_size=16)
        self.window = nn.Conv1d(8, 20, 5)
        self.patch = nn.Conv2d(4, 16, 3)
        self.bare = nn.Parameter(torch.randn(24, 32))
        self.heads = nn.Parameter(torch.randn(2, 16, 24))


HIDDEN = {  # the matrices that each weight holds: how many, their rows and their columns
    "attention.in_proj_weight": (3, 32, 32),
    "attention.out_proj.weight": (1, 32, 32),
    "gru.weight_ih": (3, 16, 24),
    "gru.weight_hh": (3, 16, 16),
    "lstm.weight_ih": (4, 16, 24),
    "lstm.weight_hh": (4, 16, 16),
    "projecting.weight_ih_l0": (4, 32, 24),
    "projecting.weight_hh_l0": (4, 32, 16),
    "projecting.weight_hr_l0": (1, 16, 32),
    "window.weight": (1, 20, 40),
    "patch.weight": (1, 16, 36),
    "bare": (1, 24, 32),
    "heads": (2, 16, 24),
}


def step_every_kind(optimizer_name, weight_decay=0.0):
    """The module after one step on random gradients, and how far each weight moved."""
    torch.manual_seed(0)
    module = EveryKind()
    before = {}
    for name, weight in module.named_parameters():
        before[name] = weight.detach().clone()
        weight.grad = torch.randn_like(weight)
    optimizer = Optimizer(optimizer_name, module, weight_decay, {}, vocabulary_size=100, outputs=20)
    optimizer.set_rate(0.01)
    optimizer.step()
    return module, {name: module.get_parameter(name).detach() - before[name] for name in before}


def test_muon_takes_each_hidden_matrix_of_any_layer():
    module, muons = step_every_kind("muon")
    _, adams = step_every_kind("adam")
    for name in muons.keys() - HIDDEN:
        torch.testing.assert_close(muons[name], adams[name])
    for name, shape in HIDDEN.items():
        gradients = module.get_parameter(name).grad.view(shape)
        for move, gradient in zip(muons[name].view(shape), gradients, strict=True):
            assert_orthogonal_step(move, gradient, 0.01)


@pytest.mark.parametrize("optimizer", ["sgd", "muon"])
def test_weight_decay_takes_each_matrix_of_any_layer_but_the_embeddings(optimizer):
    _, without = step_every_kind(optimizer)
    _, with_it = step_every_kind(optimizer, weight_decay=0.5)
    decayed = {name for name in without if not torch.equal(without[name], with_it[name])}
    assert decayed == {*HIDDEN, "output.weight", "narrow.weight"}
