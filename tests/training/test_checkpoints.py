"""Stopping and storing: a reader gives the same answers afterwards, or says what is wrong."""

import json
import random
import shutil

import numpy as np
import pandas as pd
import pytest
import torch

from rclib import RclibError
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.table import entry
from rclib.train import Trainer
from rclib.util import machine
from rclib.util.checkpoints import load_tensors, save_tensors
from rclib.util.storage import Damaged
from tests.made import random_questions, who_won
from tests.training.helpers import TINY, stop_at


@pytest.fixture
def corpus():
    return corpus_of(random_questions(0, passages=8))


def make(**changes):
    settings = TINY.but(epochs=2, dropout=0.2, optimizer="adam").but(**changes)
    return entry("stanford_reader").make(settings)


def fitted(corpus, folder, **changes):
    system = make(**changes)
    history = system.fit(corpus, corpus, folder)
    return system, [point | {"seconds": 0} for point in history]


def interrupted(corpus, folder, **changes):
    """The checkpoint of a run that was stopped in its fourth update."""
    with pytest.MonkeyPatch.context() as patch, pytest.raises(KeyboardInterrupt):
        stop_at(4, patch)
        fitted(corpus, folder, checkpoint_seconds=0, **changes)
    return folder / "checkpoint.pt"


def assert_as_if_never_stopped(corpus, folder, **changes):
    resumed, curve = fitted(corpus, folder, **changes)
    whole, whole_curve = fitted(corpus, folder / "whole", **changes)
    assert curve == whole_curve
    np.testing.assert_array_equal(resumed.scores(corpus), whole.scores(corpus))


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[int(place * len(content))] ^= 0x10
    path.write_bytes(content)


def as_released(folder):
    for checksum in folder.glob(".*.crc"):
        checksum.unlink()


def test_after_an_interrupt_training_goes_on_from_the_last_checkpoint(corpus, tmp_path):
    assert load_tensors(interrupted(corpus, tmp_path))["progress"]["updates"] == 3
    assert_as_if_never_stopped(corpus, tmp_path)


@pytest.mark.parametrize("released", [False, True])
def test_a_damaged_checkpoint_is_named_and_training_starts_again(
    corpus, tmp_path, released, capsys
):
    checkpoint = interrupted(corpus, tmp_path)
    if released:
        as_released(tmp_path)
    flip(checkpoint, 0.5)
    assert_as_if_never_stopped(corpus, tmp_path)
    said = capsys.readouterr().err
    assert f"{checkpoint} is damaged" in said and "Resuming" not in said


def test_max_updates_stops_early_with_a_score(corpus, tmp_path):
    whole = fitted(corpus, tmp_path / "whole")[1]
    first = whole[0]["updates"]
    for most, scored in [
        (2, [2]),
        (first, [first]),
        (first + 1, [first, first + 1]),
        (999, [first, 2 * first]),
    ]:
        curve = fitted(corpus, tmp_path / str(most), max_updates=most)[1]
        assert [point["updates"] for point in curve] == scored
        _, from_last_checkpoint = fitted(corpus, tmp_path / str(most), max_updates=most)
        assert from_last_checkpoint == curve
    assert curve == whole


def test_more_epochs_from_a_final_checkpoint_equal_training_straight_through(
    corpus, tmp_path, capsys
):
    fitted(corpus, tmp_path / "short", epochs=1)
    shutil.copy(tmp_path / "short" / "checkpoint.pt", tmp_path)
    assert_as_if_never_stopped(corpus, tmp_path)
    assert "Resuming" in capsys.readouterr().err


def test_a_checkpoint_of_another_reader_is_refused_in_one_line(corpus, tmp_path):
    interrupted(corpus, tmp_path)
    with pytest.raises(Damaged, match=r"checkpoint\.pt does not fit this reader"):
        fitted(corpus, tmp_path, hidden_size=5)


def test_the_learning_curve_is_written_while_training(corpus, tmp_path, monkeypatch):
    update = Trainer.update
    file = tmp_path / "history.csv"
    seen = []

    def watching(*arguments):
        seen.append(len(pd.read_csv(file)) if file.exists() else 0)
        update(*arguments)

    monkeypatch.setattr(Trainer, "update", watching)
    history = make(eval_every=1).fit(corpus, corpus, tmp_path)
    assert seen == list(range(len(history)))
    pd.testing.assert_frame_equal(pd.read_csv(file), pd.DataFrame(history))


def test_init_from_starts_from_a_runs_weights_and_vocabulary_with_no_vectors(corpus, tmp_path):
    source = fitted(corpus, tmp_path)[0]
    source.save(tmp_path)
    other = who_won(0, 8)
    tuned = make(init_from=str(tmp_path), embeddings="glove", copy_init=True)
    tuned.start(other)
    assert tuned.vocabulary == source.vocabulary
    np.testing.assert_array_equal(tuned.scores(other), source.scores(other))
    tuned.fit(other, other, tmp_path / "tuned")
    assert tuned.vocabulary == source.vocabulary
    assert not np.allclose(tuned.scores(other), source.scores(other))
    with pytest.raises(RclibError, match=r"size mismatch for passage_rnn.*`init_from`"):
        make(init_from=str(tmp_path), hidden_size=5).start(other)
    with pytest.raises(RclibError, match=r"is missing.*`init_from`"):
        make(init_from=str(tmp_path / "tuned")).start(other)


@pytest.mark.parametrize("name", ["stanford_reader", "attention_sum"])
@pytest.mark.parametrize(
    "changes",
    [
        {"learning_rate": 1e6},
        {"learning_rate": 1e37, "max_updates": 1},
        {"learning_rate": 1e6, "max_updates": 1},
    ],
)
def test_divergence_is_an_error_and_leaves_nothing_to_resume(corpus, tmp_path, name, changes):
    system = entry(name).make(TINY.but(epochs=1, checkpoint_seconds=0, **changes))
    with pytest.raises(RclibError, match="Training diverged"):
        system.fit(corpus, corpus, tmp_path)
    assert not (tmp_path / "checkpoint.pt").exists()


def test_the_bar_names_the_system_and_the_path_is_what_ran(corpus, tmp_path, monkeypatch, capsys):
    progress = machine.progress
    system = make()
    monkeypatch.setattr(
        machine, "progress", lambda **options: progress(**options, delay=0, mininterval=0)
    )
    system.title = "My reader"
    system.fit(corpus, corpus, tmp_path)
    assert "My reader, epoch 2/2" in capsys.readouterr().err
    assert system.path == "CPU, fused GRU, float32"


def test_half_precision_is_smaller_and_loads_without_writing(corpus, tmp_path):
    system, _ = fitted(corpus, tmp_path, hidden_size=32)
    loaded = make(hidden_size=32)
    half = tmp_path / "half"
    system.save(tmp_path)
    system.save(half, half=True)
    assert (half / "weights.pt").stat().st_size < 0.6 * (tmp_path / "weights.pt").stat().st_size
    changed = half.stat().st_mtime_ns
    loaded.load(half)
    assert half.stat().st_mtime_ns == changed
    assert {values.dtype for values in loaded.reader.parameters()} == {torch.float32}
    np.testing.assert_allclose(loaded.scores(corpus), system.scores(corpus), atol=0.005)


@pytest.mark.parametrize("released", [False, True])
@pytest.mark.parametrize("name", ["weights.pt", "vocabulary.json"])
@pytest.mark.parametrize(
    "harm", [lambda path: path.write_bytes(path.read_bytes()[:-40]), lambda path: path.unlink()]
)
def test_a_damaged_file_is_one_line_with_its_name(corpus, tmp_path, name, harm, released):
    system = make()
    system.start(corpus)
    system.save(tmp_path)
    if released:
        as_released(tmp_path)
    harm(tmp_path / name)
    with pytest.raises(Damaged, match=rf"^\S*{name} is (damaged|missing).*train again\.$"):
        make().load(tmp_path)


def test_weights_of_another_vocabulary_are_refused(corpus, tmp_path):
    system = make()
    system.start(corpus)
    system.save(tmp_path)
    as_released(tmp_path)
    saved = json.loads((tmp_path / "vocabulary.json").read_text())
    (tmp_path / "vocabulary.json").write_text(json.dumps(saved | {"words": saved["words"][:-1]}))
    with pytest.raises(Damaged, match="does not fit"):
        make().load(tmp_path)


def test_with_no_checksum_no_flipped_bit_changes_a_tensor_unnoticed(tmp_path):
    path = tmp_path / "weights.pt"
    tensors = {"a": torch.arange(50.0), "b": torch.ones(9)}
    rng = random.Random(0)
    save_tensors(tensors, path)
    as_released(tmp_path)
    whole = path.read_bytes()
    refused = 0
    for _ in range(150):
        path.write_bytes(whole)
        flip(path, rng.random())
        try:
            torch.testing.assert_close(load_tensors(path), tensors, rtol=0, atol=0)
        except Damaged:
            refused += 1
    assert refused > 25


def test_muon_on_a_curriculum_resumes_as_if_never_stopped(corpus, tmp_path):
    recipe = {
        "optimizer": "muon",
        "hidden_size": 16,
        "learning_rate": 0.01,
        "weight_decay": 0.1,
        "cooldown": 0.8,
        "curriculum": [3, 6, 0],
        "trained_words": 2,
    }
    assert interrupted(corpus, tmp_path, **recipe).exists()
    assert_as_if_never_stopped(corpus, tmp_path, **recipe)
