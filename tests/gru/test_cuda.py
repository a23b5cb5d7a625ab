"""Every CUDA path against the CPU. The benchmark makes the same check before it times one."""

import numpy as np
import pytest
import torch

from benchmarks.training import CUDA_VARIANTS, PAPER, cuda_disagreement, tolerance
from rclib import Study
from rclib.gru import BiRNN
from rclib.gru.cuda import fused
from rclib.gru.cuda.driver import Kernels
from rclib.gru.cuda.plan import SIZES
from rclib.ingest.prepare import corpus_of
from rclib.lab.runs.run import Run
from rclib.lab.systems.table import SYSTEMS, entry
from rclib.util import machine
from tests.made import random_questions

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device"),
]

CARD = torch.device("cuda", 0)


def skip_without_tf32():
    if torch.cuda.get_device_capability(CARD) < (8, 0):
        pytest.skip("this card has no TF32")


@pytest.mark.parametrize("half", [False, True])
@pytest.mark.parametrize("H", SIZES)
def test_the_kernel_matches_float64_on_long_and_short_rows(H, half):
    if half:
        skip_without_tf32()
    kernels = Kernels(H, CARD, half)
    assert fused.worst_error(kernels, (700, 1, 2, 333, 699)) < fused.tolerance(kernels)


@pytest.mark.parametrize("size", [1e-20, 1e20])
def test_gradients_beyond_the_range_of_float16_keep_their_precision(size):
    skip_without_tf32()
    torch.manual_seed(0)
    layer = BiRNN(7, 256).to(CARD)
    x = torch.randn(2, 50, 7, device=CARD, requires_grad=True)
    lengths = torch.tensor([50, 9], device=CARD)
    found = []
    with fused.tf32(False):
        for half in (True, False):
            states = fused.fused_gru(Kernels(256, CARD, half), x, lengths, *layer.children())
            found.append(torch.autograd.grad((size * states).sum(), x)[0] / size)
    assert (found[0] - found[1]).norm() < fused.HALF_TOLERANCE * found[1].norm()


def test_the_timing_leaves_the_random_state_alone():
    before = torch.get_rng_state(), torch.cuda.get_rng_state(CARD)
    ours, stock = fused.timings([Kernels(256, CARD)])
    assert ours > 0 and stock > 0
    assert torch.equal(torch.get_rng_state(), before[0])
    assert torch.equal(torch.cuda.get_rng_state(CARD), before[1])


@pytest.mark.parametrize("variant", CUDA_VARIANTS)
def test_updates_match_the_cpu(variant, capsys):
    settings = PAPER.but(device="cuda", **CUDA_VARIANTS[variant])
    assert cuda_disagreement(settings) < tolerance(settings)
    assert "slower" not in capsys.readouterr().err  # nothing fell back


@pytest.mark.parametrize(
    ("changes", "path"),
    [
        ({"optimizer": "sgd"}, "rclib's CUDA GRU kernel, CUDA graphs"),
        ({"optimizer": "rmsprop", "learning_rate": 0.001}, "rclib's CUDA GRU kernel, CUDA graphs"),
        ({"cuda_graphs": False, "tf32": False}, "rclib's CUDA GRU kernel, no CUDA graphs, float32"),
        ({"hidden_size": 256}, "rclib's CUDA GRU kernel, CUDA graphs"),
        ({"hidden_size": 144, "tf32": False}, "rclib's CUDA GRU kernel, CUDA graphs, float32"),
        ({"cuda_kernel": False}, "cuDNN GRU, CUDA graphs"),
        ({"hidden_size": 20}, "cuDNN GRU, CUDA graphs"),
    ],
)
def test_the_path_asked_for_runs_and_is_recorded(changes, path):
    study = Study("demo", demo_passages=100, batch_size=8, device="cuda", **changes)
    run = study.run("stanford_reader")
    assert path in run.record.path


def test_muon_and_a_curriculum_learn_as_on_the_cpu():
    study = Study("demo", demo_passages=100, batch_size=8, epochs=2, dropout=0, halve_after=2)
    recipe = {
        "optimizer": "muon",
        "trained_words": 50,
        "weight_decay": 0.1,
        "cooldown": 0.6,
        "curriculum": "20,0,50,0",
    }
    on_card = study.run("stanford_reader", device="cuda", **recipe)
    on_cpu = entry("stanford_reader").make(on_card.settings.but(device="cpu"))
    curve = on_cpu.fit(study.data.train, study.data.dev, None)
    assert ", CUDA graphs" in on_card.record.path
    assert on_card.history.train_loss.iloc[-1] == pytest.approx(curve[-1]["train_loss"], rel=0.1)


@pytest.mark.parametrize("optimizer", ["sgd", "muon"])
def test_a_step_reads_nothing_back(optimizer):
    settings = PAPER.but(device="cuda", cuda_graphs=False, optimizer=optimizer)
    system = entry("stanford_reader").make(settings)
    corpus = corpus_of(random_questions(0))
    system.start(corpus)
    trainer = system.trainer(corpus)
    trainer.update(trainer.plans[0], 0.1)
    torch.cuda.set_sync_debug_mode("error")
    try:
        trainer.update(trainer.plans[-1], 0.1)
        trainer.update(
            trainer.excerpts.shorten(trainer.plans[-1], 5, np.random.default_rng(0)), 0.1
        )
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert trainer.total_loss.item() > 0


@pytest.mark.parametrize("system", [name for name in SYSTEMS if SYSTEMS[name].neural])
def test_a_reader_trained_on_the_card_answers_alike_on_the_cpu(system):
    study = Study("demo", demo_passages=100, epochs=1, device="cuda")
    run = study.run(system)
    assert run.record.device == "cuda:0"
    np.testing.assert_allclose(
        Run(run.folder, PAPER).system.scores(study.data.dev), run.scores(study.data.dev), atol=0.01
    )


def test_the_language_model_reads_the_whole_passage_on_the_card(tiny_model):
    changes = {
        "language_model": tiny_model,
        "lm_questions": 32,
        "lm_tune_layers": 1,
        "lm_int8": False,
    }
    study = Study("demo", demo_passages=40, device="cuda", **changes)
    run = study.run("masked_lm")
    dev = study.data.dev
    assert run.settings.lm_words == 0
    with machine.empty_cache():
        np.testing.assert_allclose(
            Run(run.folder, PAPER).system.scores(dev), run.scores(dev), atol=0.01
        )


def test_graphs_give_the_eager_learning_curve():
    changes = {
        "demo_passages": 100,
        "epochs": 3,
        "halve_after": 1,
        "dropout": 0,
        "group_by_passage": False,
    }
    losses = {}
    for graphs in (False, True):
        study = Study("demo", **changes, cuda_graphs=graphs)
        system = entry("attention_sum").make(study.settings)
        losses[graphs] = system.fit(study.data.train, study.data.dev, None)[-1]["train_loss"]
    assert losses[True] == pytest.approx(losses[False], rel=0.02)
