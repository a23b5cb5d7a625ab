import shutil

import pytest

from rclib import Study, predict
from rclib.lab.runs.run import Run
from rclib.util import machine
from scripts.ship_runs import ship_run
from tests.made import question_file


def shipped(study, tmp_path):
    (run,) = study.store.runs()
    run.differences = {}  # as if it were the recipe's, which keeps its weights
    ship_run(study, run, tmp_path / "shipped")
    return next((tmp_path / "shipped").iterdir())


@pytest.mark.parametrize("system", ["stanford_reader", "match_reader", "classifier"])
def test_a_shipped_run_needs_nothing_but_its_folder(system, tmp_path):
    vectors = tmp_path / "vectors.txt"
    vectors.write_text("the 1 2 3 4\nsaid 4 3 2 1\n")
    sizes = {"demo_passages": 20, "epochs": 1, "hidden_size": 4, "embedding_dim": 4}
    study = Study("demo", embeddings=vectors, parser="none", **sizes)
    expected = study.run(system).predictions(study.data.dev).set_index("id")
    if (
        system == "classifier"
    ):  # without parses it has another name, under which no weights are shipped
        folder = shutil.copytree(study.run(system).folder, tmp_path / "copy")
    else:
        folder = shipped(study, tmp_path)
    (tmp_path / "new").mkdir()
    for question in study.data.dev:
        (tmp_path / "new" / f"{question.id}.question").write_text(question_file(question))
    vectors.unlink()
    shutil.rmtree(machine.outputs_dir())

    found = predict(folder, tmp_path / "new").set_index("id").loc[expected.index]
    assert found.probability.tolist() == pytest.approx(expected.probability.tolist(), abs=0.01)
    assert found.prediction.tolist() == expected.prediction.tolist()


def test_a_shipped_baseline_still_answers_other_questions(tmp_path):
    study = Study("demo", demo_passages=20)
    expected = study.run("word_distance").scores(study.data.train)
    folder = shipped(study, tmp_path)
    assert Run(folder).scores(study.data.train).tolist() == expected.tolist()


def test_a_shipped_language_model_keeps_its_readout(tiny_model, tmp_path):
    study = Study("demo", demo_passages=20, lm_questions=8, language_model=tiny_model)
    expected = study.run("masked_lm").scores(study.data.train)
    folder = shipped(study, tmp_path)
    assert Run(folder).scores(study.data.train).tolist() == pytest.approx(expected.tolist())
