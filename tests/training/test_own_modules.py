"""Any ordinary torch module trains, resumes, and gives its answers again after loading."""

import random

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from torch import nn

from rclib import RclibError
from rclib.data.batches import plan_batches
from rclib.data.corpus import Corpus
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.neural import NeuralSystem
from rclib.util.checkpoints import load_tensors, save_tensors
from tests.made import random_questions
from tests.training.helpers import TINY, stop_at

WIDTH = TINY.embedding_dim


class Mine(nn.Module):
    """Each test changes how the question's vector is made, or the loss."""

    def __init__(self, vocabulary_size):
        super().__init__()
        self.E = nn.Embedding(vocabulary_size, WIDTH, padding_idx=0)
        self.W = nn.Linear(WIDTH, WIDTH)
        self.add_layers()

    def add_layers(self):
        pass

    def change(self, q):
        return q

    def forward(self, passages, questions, mentions):
        q = self.change(self.W(self.E(questions).sum(1) / 4))
        relevance = torch.einsum("bth,bh->bt", self.E(passages), q)
        return relevance[:, None].masked_fill(~mentions, -1e4).logsumexp(2)


@pytest.fixture
def corpus():
    return corpus_of(random_questions(0, passages=10))


def make(module_class, **changes):
    return NeuralSystem(module_class, TINY.but(epochs=2).but(**changes))


def fitted(module_class, corpus, folder=None, **changes):
    system = make(module_class, **changes)
    system.fit(corpus, corpus, folder)
    return system


def assert_resumes_and_loads(module_class, corpus, folder, **changes):
    whole = make(module_class, **changes)
    whole_curve = whole.fit(corpus, corpus, None)
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(4, patch)
        fitted(module_class, corpus, folder, checkpoint_seconds=0, **changes)
    resumed = make(module_class, **changes)
    curve = resumed.fit(corpus, corpus, folder)
    assert curve[-1]["train_loss"] == whole_curve[-1]["train_loss"]

    resumed.save(folder)
    loaded = make(module_class, **changes)
    loaded.load(folder)
    np.testing.assert_array_equal(loaded.scores(corpus), whole.scores(corpus))


def one_hot(scores, answers):
    return F.one_hot(answers, scores.shape[1]).float()


LOSSES = {
    "smoothed": lambda self, s, a: F.cross_entropy(s, a, label_smoothing=0.1),
    "binary": lambda self, s, a: F.binary_cross_entropy_with_logits(s, one_hot(s, a)),
    "margin": lambda self, s, a: F.multi_margin_loss(s, a, margin=20),
    "brier": lambda self, s, a: F.mse_loss(s.softmax(1), one_hot(s, a)),
    "entropy": lambda self, s, a: (s.softmax(1) * s.log_softmax(1)).sum(1).mean(),
    "temperature": lambda self, s, a: F.cross_entropy(s / self.temperature, a),
}


@pytest.mark.parametrize("kind", LOSSES)
def test_a_loss_is_the_mean_of_each_questions_own_with_no_padding(kind, corpus):
    class WithLoss(Mine):
        loss = LOSSES[kind]

        def add_layers(self):
            self.temperature = nn.Parameter(torch.tensor(2.0))

    system = fitted(WithLoss, corpus, learning_rate=0.01)
    (plan,) = plan_batches(corpus, len(corpus), grouped=True)
    batch = system.batches(corpus).assemble(plan)
    scores, _ = system.wrapped(batch)
    assert scores.isinf().any()
    alone = []
    for i, count in enumerate(corpus.candidate_counts[plan.positions]):
        alone.append(system.reader.loss(scores[[i], :count], batch.answers[[i]]))
    expected = torch.stack(alone).mean()

    found = system.wrapped.loss(batch)
    torch.testing.assert_close(found, expected)
    weights = [system.reader.W.weight, system.reader.temperature]
    torch.testing.assert_close(
        torch.autograd.grad(found, weights, materialize_grads=True),
        torch.autograd.grad(expected, weights, materialize_grads=True),
    )


def test_a_loss_may_use_what_forward_kept_for_each_question_or_candidate(corpus):
    class ByQuestion(Mine):
        def change(self, q):
            self.sizes = q.norm(dim=1)
            return q

        def loss(self, scores, answers):
            return (F.cross_entropy(scores, answers, reduction="none") + 0 * self.sizes).mean()

    class ByCandidate(Mine):
        def forward(self, passages, questions, mentions):
            self.counts = mentions.sum(2)
            return super().forward(passages, questions, mentions)

        def loss(self, scores, answers):
            return F.cross_entropy(scores + 0 * self.counts, answers)

    expected = fitted(Mine, corpus).scores(corpus)
    for module_class in (ByQuestion, ByCandidate):
        np.testing.assert_allclose(fitted(module_class, corpus).scores(corpus), expected, atol=1e-4)


def test_a_first_loss_that_is_not_a_number_is_not_blamed_on_the_rate(corpus):
    class Broken(Mine):
        def change(self, q):
            return q.log()

    with pytest.raises(RclibError, match="the loss is nan before any update"):
        fitted(Broken, corpus)


def test_every_generator_is_seeded_saved_and_left_as_the_caller_had_it(corpus, tmp_path):
    class Noisy(Mine):
        def add_layers(self):
            self.numpys = np.random.default_rng(1)
            self.legacy = np.random.RandomState(1)
            self.pythons = random.Random(1)
            self.W.torchs = torch.Generator().manual_seed(1)

        def change(self, q):
            if not self.training:
                return q
            draws = [np.random.normal(), random.random(), torch.rand(()).item()]
            draws += [self.numpys.random(), self.legacy.rand(), self.pythons.random()]
            draws.append(torch.rand((), generator=self.W.torchs).item())
            return q * sum(draws) / 3

    numpy_state = np.random.get_state()
    python_state = random.getstate()
    torch_state = torch.get_rng_state()
    assert_resumes_and_loads(Noisy, corpus, tmp_path)
    np.testing.assert_equal(np.random.get_state(), numpy_state)
    assert random.getstate() == python_state
    assert torch.equal(torch.get_rng_state(), torch_state)


def test_layers_that_the_constructor_froze_stay_frozen(corpus):
    class Frozen(Mine):
        def add_layers(self):
            self.fixed = nn.BatchNorm1d(WIDTH).requires_grad_(False).eval()
            self.fixed_statistics = nn.BatchNorm1d(WIDTH).eval()
            self.fixed_block = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout())
            self.fixed_block.requires_grad_(False).eval()
            self.pretrained = nn.Sequential(nn.Linear(WIDTH, WIDTH), nn.Dropout()).eval()
            self.free = nn.BatchNorm1d(WIDTH)
            self.first_weights = self.fixed_block[0].weight.tolist()
            self.modes = set()

        def change(self, q):
            self.modes.add((self.fixed_block[1].training, self.pretrained[1].training))
            q = self.fixed_statistics(self.fixed(q))
            return self.free(self.pretrained(self.fixed_block(q)))

    module = fitted(Frozen, corpus, copy_init=True, weight_decay=0.1, eval_every=2).reader
    assert (module.fixed.running_var == 1).all()
    assert (module.fixed_statistics.running_var == 1).all()
    assert (module.free.running_var != 1).all()
    assert module.fixed_block[0].weight.tolist() == module.first_weights
    assert module.modes == {(False, True), (False, False)}  # in training, and in scoring


class Normalised(Mine):
    def add_layers(self):
        self.norm = nn.BatchNorm1d(WIDTH)

    def change(self, q):
        return self.norm(q)


class Squeezing(Mine):
    def change(self, q):
        return q[:, None].squeeze()


@pytest.mark.parametrize("grouped", [False, True])
@pytest.mark.parametrize("module_class", [Normalised, Squeezing])
def test_a_question_that_is_left_over_is_trained_on_and_scored(module_class, grouped, corpus):
    _, one_for_each_passage = np.unique(corpus.passages, return_index=True)
    nine = corpus.take(one_for_each_passage[:9])
    system = fitted(module_class, nine, group_by_passage=grouped)
    assert [plan.shape.B for plan in system.trainer(nine).plans] == [4, 5]
    alone = np.concatenate([system.scores(nine.take([i])) for i in range(9)])
    np.testing.assert_allclose(alone, system.scores(nine), atol=1e-5)


class Lazy(Mine):
    def add_layers(self):
        self.lazy = nn.Sequential(nn.LazyLinear(32), nn.LazyBatchNorm1d(), nn.LazyLinear(WIDTH))
        self.only_in_training = nn.LazyLinear(WIDTH)

    def change(self, q):
        if self.training:
            q = q + self.only_in_training(q)
        return self.lazy(q)


@pytest.mark.parametrize("optimizer", ["sgd", "muon"])
def test_lazy_layers_learn_resume_and_load(optimizer, corpus, tmp_path):
    assert_resumes_and_loads(Lazy, corpus, tmp_path, optimizer=optimizer, weight_decay=0.1)
    early = fitted(Lazy, corpus, optimizer=optimizer, max_updates=1).reader
    later = fitted(Lazy, corpus, optimizer=optimizer, max_updates=2).reader
    assert not torch.equal(early.lazy[0].weight, later.lazy[0].weight)


def test_weights_that_could_not_learn_are_refused(corpus):
    class Unused(Lazy):
        def change(self, q):
            return self.lazy(q)

    class Late(Mine):
        def change(self, q):
            if not hasattr(self, "late"):
                self.late = nn.Linear(WIDTH, WIDTH)
            return self.late(q)

    with pytest.raises(RclibError, match=r"lazy layer of `only_in_training\.weight`"):
        fitted(Unused, corpus)
    with pytest.raises(RclibError, match="Make them in the constructor"):
        fitted(Late, corpus)


class Unsaved(Mine):
    """Has much that the `state_dict` lacks, or that is no tensor."""

    def add_layers(self):
        self.register_buffer("projection", torch.randn(WIDTH, WIDTH), persistent=False)
        self.register_buffer("mean", torch.zeros(WIDTH), persistent=False)
        self.offset = torch.randn(WIDTH)
        self.in_a_list = [np.random.rand()]
        self.counts = {"updates": 0}

    def change(self, q):
        if self.training:
            self.mean.lerp_(q.detach().mean(0), 0.5)
            self.offset = self.offset * 0.9
            self.counts["updates"] += 1
        scale = self.in_a_list[0] / (1 + self.counts["updates"])
        return (q - self.mean + self.offset) @ self.projection * scale

    def get_extra_state(self):
        return self.counts

    def set_extra_state(self, state):
        self.counts = dict(state)


def test_tensors_outside_the_state_dict_are_resumed_and_loaded(corpus, tmp_path):
    assert_resumes_and_loads(Unsaved, corpus, tmp_path)


def test_they_are_kept_from_when_dev_was_best(corpus, monkeypatch):
    first_epoch = fitted(Unsaved, corpus, epochs=1)
    accuracies = iter([60, 50])
    monkeypatch.setattr(Corpus, "accuracy", lambda *_: next(accuracies))
    best = fitted(Unsaved, corpus)
    np.testing.assert_array_equal(best.scores(corpus), first_epoch.scores(corpus))


def test_muons_moments_are_never_given_to_other_weights(corpus, tmp_path, capsys):
    class Wide(Mine):
        def add_layers(self):
            self.hidden = nn.Parameter(torch.eye(16))

        def change(self, q):
            return (q.repeat(1, 2) @ self.hidden)[:, :WIDTH]

    fitted(Wide, corpus, tmp_path, optimizer="muon", epochs=1)
    state = load_tensors(tmp_path / "checkpoint.pt")
    for group in state["optimizer"]["param_groups"]:
        group["blocks"] = 0
    save_tensors(state, tmp_path / "checkpoint.pt")
    fitted(Wide, corpus, tmp_path, optimizer="muon")
    said = capsys.readouterr().err
    assert "the momentum starts from zero" in said and "Resuming" in said
