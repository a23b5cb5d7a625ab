import subprocess
import sys
import time

import pytest
import torch

from benchmarks.training import PAPER, disagreement, tolerance
from rclib import RclibError, Study, machine
from rclib.ingest.prepare import corpus_of
from rclib.training.steps import SparseStep, Step
from tests.made import random_questions

SMALL = {"demo_passages": 100, "hidden_size": 8, "embedding_dim": 8, "batch_size": 8, "device": "cpu", "epochs": 3}


def weights(run):
    return torch.load(run.folder / "weights.pt", weights_only=True)


@pytest.mark.parametrize("recipe", [{"optimizer": "sgd", "group_by_passage": False}, {"shuffle_entities": True}])
def test_a_run_killed_within_an_epoch_resumes_to_the_same_result(tmp_path, monkeypatch, recipe):
    changes = {**SMALL, **recipe, "eval_every": 7}
    code = f"from rclib import Study; Study('demo', checkpoint_seconds=0, **{changes}).run('stanford_reader')"
    process, updates = subprocess.Popen([sys.executable, "-c", code]), 0
    while updates < 10 and process.poll() is None:
        time.sleep(0.02)
        for checkpoint in machine.outputs_dir().glob("demo/runs/*/checkpoint.pt"):
            updates = torch.load(checkpoint, weights_only=True)["progress"]["updates"]
    process.kill()
    assert process.wait() == -9

    steps, update = [], SparseStep.update
    monkeypatch.setattr(SparseStep, "update", lambda *arguments: steps.append(update(*arguments)))
    resumed = Study("demo", **changes).run("stanford_reader")
    assert 0 < len(steps) <= resumed.history.updates.max() - updates
    assert sorted(file.name for file in resumed.folder.glob("[!.]*")) == [
        "predictions",
        "run.json",
        "vocabulary.json",
        "weights.pt",
    ]

    monkeypatch.setenv("RCLIB_OUTPUTS", str(tmp_path / "uninterrupted"))
    whole = Study("demo", **changes).run("stanford_reader")
    torch.testing.assert_close(weights(resumed), weights(whole), rtol=0, atol=0)
    assert resumed.history.drop(columns="seconds").equals(whole.history.drop(columns="seconds"))


@pytest.mark.parametrize("grouped", [False, True])
def test_whole_updates_on_the_fused_path_match_the_stock_one(grouped):
    settings = PAPER.but(hidden_size=16, embedding_dim=8, batch_size=4, group_by_passage=grouped)
    assert 0 < disagreement(corpus_of(random_questions(0)), settings) < tolerance(settings)


def test_the_weights_kept_are_the_best_on_dev():
    study = Study("demo", **SMALL, eval_every=5)
    run = study.run("stanford_reader")
    assert run.accuracy(study.data.dev) == run.history.dev_accuracy.max() > run.history.dev_accuracy.min()


@pytest.mark.parametrize("kind", [Step, SparseStep])
def test_gradients_are_clipped_by_their_norm(kind):
    study = Study("demo", **SMALL, max_updates=2, optimizer="sgd", learning_rate=1, clip_norm=0.001)
    system = study.run("stanford_reader").system
    batches, before = system.batches(study.data.train), torch.nn.utils.parameters_to_vector(system.reader.parameters())
    kind(system.reader.train(), batches, system.settings)(batches.cut(8, False)[0])
    moved = torch.nn.utils.parameters_to_vector(system.reader.parameters()) - before
    assert moved.norm().item() == pytest.approx(0.001, rel=0.02)


def test_running_out_of_memory_names_the_setting_to_lower(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(SparseStep, "update", exhausted)
    with pytest.raises(RclibError, match=r"Lower `batch_size` \(now 8\)"):
        Study("demo", **SMALL).run("stanford_reader")


def test_missing_vectors_and_a_missing_card_are_errors():
    with pytest.raises(RclibError, match="embeddings random"):
        Study("demo", **SMALL, embeddings="glove").run("stanford_reader")
    with pytest.raises(RclibError, match="CUDA devices"):
        Study("demo", demo_passages=20, device="cuda:99").run("stanford_reader")
