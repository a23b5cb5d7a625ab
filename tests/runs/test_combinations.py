"""Ensembles and blends are computed from today's members, and stand in for nothing."""

import numpy as np
import pandas as pd
import pytest

from rclib import RclibError, Study, compare, predict
from rclib.lab.runs.combinations import ensemble
from rclib.lab.runs.scoring import score
from rclib.lab.systems.linear import log_loss
from tests.runs.projects import small, write_project


def test_an_ensemble_is_the_mean_of_the_seeds_that_there_are_now():
    study = small()
    dev = study.data.dev
    readers = [study.run("stanford_reader")]
    assert study.find("stanford_reader_ensemble") is None
    for seed in (1, 2):
        readers.append(study.run("stanford_reader", seed=seed))
        mean = np.mean([run.scores(dev) for run in readers], axis=0)
        np.testing.assert_allclose(study.find("stanford_reader_ensemble").scores(dev), mean)
    line = study.results().query("system == 'stanford_reader_ensemble' and split == 'dev'")
    assert line.accuracy.item() == pytest.approx(dev.accuracy(mean), abs=1e-3)
    assert len(list(study.store.folder.glob("*/run.json"))) == 3


def test_hills_ensemble_leaves_out_the_questions_entities():
    study = small()
    dev = study.data.dev
    hill = ensemble([study.run("window_memnet_selfsup", seed=seed) for seed in (0, 1)])
    asked = np.array([each in q.question.split() for q in dev for each in q.candidates])
    assert asked.any()
    assert hill.scores(dev)[asked].max() < 1e-20


def test_a_blend_is_fitted_on_dev_and_follows_its_members():
    study = small()
    dev = study.data.dev
    assert study.find("best_from_scratch") is None
    blend = study.run("best_from_scratch")
    names = [run.name for run in blend.members]
    assert names == ["attention_sum", "gated_attention", "match_reader"]
    losses = [log_loss(dev, run.scores(dev)) for run in blend.members]
    assert log_loss(dev, blend.scores(dev)) < min(losses)
    assert small().find("best_from_scratch") == blend
    assert study.run("best_from_scratch", hidden_size=5) != blend
    assert len(small(seeds=2).run("best_from_scratch").members) == 6


def test_a_blend_on_other_questions_keeps_the_weights_of_its_own_dev(tmp_path):
    study = Study(write_project(tmp_path))
    test = study.data.splits["test"]
    blend = study.run("best_from_scratch")
    (tmp_path / "only.yaml").write_text("data_path: data/test.jsonl\ntrained_on: mine.yaml\n")
    only = Study(tmp_path / "only.yaml")
    found = only.run("best_from_scratch").scores(only.data.splits["test"])
    np.testing.assert_allclose(found, blend.scores(test), atol=1e-4)
    table = predict("best_from_scratch", tmp_path / "data" / "test.jsonl", tmp_path / "mine.yaml")
    assert table.prediction.tolist() == blend.predictions(test).prediction.tolist()


def test_best_needs_its_model_and_says_so_before_training_anything(tiny_model):
    with pytest.raises(RclibError, match="`language_model` is none"):
        small().run("best")
    assert not (small().folder / "runs").exists()
    study = small(language_model=tiny_model, lm_questions=20)
    best = study.run("best")
    assert best.members[-1].record.train_questions == 20
    assert study.find("masked_lm") == best.members[-1]
    assert study.find("best") == best
    assert small(language_model=tiny_model, lm_questions=20, lm_words=7).find("masked_lm") is None


def test_a_blend_of_one_systems_runs_leaves_its_name_alone():
    study = small()
    first, second = (study.run("stanford_reader", seed=seed) for seed in (0, 1))
    before = study.results(), compare(study, "stanford_reader")
    assert compare(study, f"{first.id}+{second.id}").index[0].startswith("Stanford reader, blend")
    assert study.results().equals(before[0])
    assert compare(study, "stanford_reader").equals(before[1])


def test_a_blend_has_the_predictions_that_replaced_a_members(tmp_path):
    study = small()
    questions = [question for corpus in study.data.scored.values() for question in corpus]

    def give(name, pick):
        table = pd.DataFrame({"id": [q.id for q in questions], "prediction": map(pick, questions)})
        table.assign(probability=0.9).to_csv(tmp_path / "p.csv")
        score(study, tmp_path / "p.csv", name)

    give("alpha", lambda question: question.candidates[0])
    give("beta", lambda question: question.answer)
    assert compare(study, "alpha + beta").iloc[0, 1].startswith("100.0")
    give("beta", lambda question: question.candidates[0])
    assert compare(study, "alpha + beta").iloc[0, 1] == compare(study, "alpha").iloc[0, 1]
