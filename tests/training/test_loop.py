import subprocess
import sys
import time

import pytest
import torch

from benchmarks.training import PAPER, disagreement, tolerance
from rclib import RclibError, Study
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.neural import NeuralSystem, choose_device
from rclib.model import StanfordReader
from rclib.train import Trainer
from rclib.util import machine
from tests.made import one, random_questions
from tests.training.helpers import TINY

SMALL = {
    "demo_passages": 100,
    "hidden_size": 8,
    "embedding_dim": 8,
    "batch_size": 8,
    "device": "cpu",
    "epochs": 3,
}


def weights(run):
    return torch.load(run.folder / "weights.pt", weights_only=True)


@pytest.mark.parametrize(
    "recipe", [{"optimizer": "sgd", "group_by_passage": False}, {"shuffle_entities": True}]
)
@pytest.mark.slow
def test_a_run_killed_within_an_epoch_resumes_to_the_same_result(tmp_path, monkeypatch, recipe):
    changes = {**SMALL, **recipe, "eval_every": 7}
    code = f"""
from rclib import Study
Study("demo", checkpoint_seconds=0, **{changes}).run("stanford_reader")
"""
    process = subprocess.Popen([sys.executable, "-c", code])
    updates = 0
    while updates < 10 and process.poll() is None:
        time.sleep(0.02)
        for checkpoint in machine.outputs_dir().glob("demo/runs/*/checkpoint.pt"):
            updates = torch.load(checkpoint, weights_only=True)["progress"]["updates"]
    process.kill()
    assert process.wait() == -9

    steps = []
    update = Trainer.update
    monkeypatch.setattr(Trainer, "update", lambda *arguments: steps.append(update(*arguments)))
    resumed = Study("demo", **changes).run("stanford_reader")
    assert 0 < len(steps) < resumed.history.updates.max()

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
    curve = run.history.dev_accuracy
    assert run.accuracy(study.data.dev) == curve.max() > curve.min()


@pytest.mark.parametrize(
    ("scores", "epochs"), [([1, 3, 3, 2, 9], 4), ([1, 0, 2, 1, 3, 0], 6), ([5, 4, 4, 9], 3)]
)
def test_training_stops_after_so_many_epochs_with_no_gain_and_stays_stopped(
    scores, epochs, tmp_path, monkeypatch
):
    corpus = corpus_of(random_questions(0))
    remaining = iter(scores)
    monkeypatch.setattr(type(corpus), "accuracy", lambda *_: next(remaining))
    for _ in range(2):  # the second starts from the last checkpoint
        system = NeuralSystem(StanfordReader, TINY.but(epochs=6, patience_epochs=2))
        history = system.fit(corpus, corpus, tmp_path)
        assert [point["dev_accuracy"] for point in history] == scores[:epochs]


def test_running_out_of_memory_names_the_setting_to_lower(monkeypatch):
    def exhausted(*_):
        raise torch.OutOfMemoryError

    monkeypatch.setattr(Trainer, "update", exhausted)
    with pytest.raises(RclibError, match=r"Lower `batch_size` \(now 8\)"):
        Study("demo", **SMALL).run("stanford_reader")


def test_missing_vectors_and_a_missing_card_are_errors():
    with pytest.raises(RclibError, match="embeddings random"):
        Study("demo", **SMALL, embeddings="glove").run("stanford_reader")
    with pytest.raises(RclibError, match="CUDA devices"):
        Study("demo", demo_passages=20, device="cuda:99").run("stanford_reader")


def test_a_driver_that_is_too_old_is_named(monkeypatch, capsys):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    assert choose_device.__wrapped__("auto").type == "cpu"
    assert "Update the driver" in capsys.readouterr().err
    assert choose_device.__wrapped__("cpu").type == "cpu" and not capsys.readouterr().err
    with pytest.raises(RclibError, match="Update the driver"):
        choose_device.__wrapped__("cuda")


def test_scores_that_are_not_numbers_name_their_question():
    class Root(torch.nn.Module):
        def forward(self, mentions, passage_lengths):
            return mentions.sum(2) * (passage_lengths[:, None] - 5.0).sqrt()

    system = NeuralSystem(Root, TINY)
    short = one("@entity1 met @entity2", "@placeholder met")
    system.start(short)
    with pytest.raises(RclibError, match="question q are not numbers"):
        system.scores(short)


def test_a_constructor_and_an_attention_get_the_users_hyperparameters(tmp_path):
    (tmp_path / "mine.py").write_text(
        "import torch\n"
        "class Sized(torch.nn.Module):\n"
        "    def __init__(self, h, scale=1):\n"
        "        super().__init__()\n"
        "        self.given = h, scale\n"
        "class Unsized(Sized):\n"
        "    def __init__(self, scale=1):\n"
        "        super().__init__(None, scale)\n"
    )

    class Scaled(StanfordReader):
        def __init__(self, scale=1, **options):
            super().__init__(**options)
            self.scale = scale

    for name, h in (("Sized", 16), ("Unsized", None)):
        settings = TINY.but(attention=f"{tmp_path}/mine.py:{name}")
        system = NeuralSystem(Scaled, settings.model_copy(update={"arguments": {"scale": 3}}))
        system.start(corpus_of(random_questions(0)))
        assert system.reader.scale == 3 and system.reader.relevance.own.given == (h, 3)


def test_the_core_trains_without_the_lab_and_its_libraries(tmp_path):
    code = f"""
import sys
from pathlib import Path
import rclib.features
from rclib.data.batches import Batches
from rclib.data.corpus import Corpus
from rclib.data.vocabulary import Vocabulary
from rclib.config.training import TrainingConfig
from rclib.model import StanfordReader
from rclib.train import Reader, Trainer, train
corpus = Corpus.open(Path("{corpus_of(random_questions(0)).store.folder}"))
vocabulary = Vocabulary.build(corpus, 100, relabel=True)
reader = Reader(StanfordReader(len(vocabulary), vocabulary.first_word, 4, 4))
batches = Batches(corpus, vocabulary)
assert len(train(Trainer(reader, batches, TrainingConfig(epochs=2)), batches)) == 2
heavy = {{"papermill", "nbconvert", "rclib.lab", "rclib.ingest", "rclib.config.settings"}}
heavy &= set(sys.modules)
assert not heavy, heavy
"""
    subprocess.run([sys.executable, "-c", code], check=True)
