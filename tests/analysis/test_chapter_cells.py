"""The chapters' notebooks, run a cell at a time."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rclib import Study
from rclib.lab.analysis import published, rows
from rclib.lab.runs import study as studies
from rclib.lab.runs.run import SHIPPED
from tests.analysis.notebooks import code_cells, functions, kernel

TINY = {"demo_passages": 30, "parser": "none", "epochs": 1, "hidden_size": 4, "trees": 3}
UNTRAINED = {"dataset": "demo", "train_missing": False, "train_beyond": False, **TINY}
TABLES = {
    "04": "table_2 claims_results",
    "05": "table_3 reader_ablations doubling_gains recipes training_size claims_ablations",
    "06": "model_categories rule_categories probes probe_categories claims_analysis",
    "07": "beyond costs beyond_unanswerable ceiling beyond_categories unsolved real_names",
}
READER = """
from pathlib import Path

from rclib.model import StanfordReader


class Mine(StanfordReader):
    def attend(self, *tensors):
        Path(__file__).with_name("called").touch()
        return super().attend(*tensors)
"""


def saved(study, name):
    return pd.read_csv(study.folder / "tables" / f"{name}.csv")


def test_the_batch_by_hand_is_the_models(capsys):
    cells = code_cells("03")
    names = vars(functions("03"))
    first = next(i for i, cell in enumerate(cells) if "def shapes" in cell)
    last = next(i for i, cell in enumerate(cells) if "def batch_loss" in cell)
    exec("\n".join(cells[first : last + 1]), names)
    assert "The same as the model's own: True" in capsys.readouterr().out
    assert names["batch_loss"]() < names["loss"]


def test_chapter_3_shows_a_reader_that_was_trained_elsewhere():
    elsewhere = Study("demo", demo_passages=30, split_seed=1, epochs=1, hidden_size=4)
    trained = elsewhere.run("stanford_reader")
    with kernel() as lab:
        text = lab.text("03", demo_passages=20, trained_on=str(trained.folder))
    assert re.search(r"trained on.* scores \d", text)


def test_the_word_distance_by_hand_is_the_baselines():
    study = Study("demo", demo_passages=30)
    dev = study.data.dev
    cap = study.settings.distance_cap
    by_hand = functions("02").word_distance
    costs = [by_hand(question, entity, cap) for question in dev for entity in question.candidates]
    expected = study.run("word_distance").scores(dev)
    assert dev.softmax(-np.array(costs) / cap) == pytest.approx(expected, abs=1e-6)


def test_lambdamart_pushes_the_answer_up_and_its_strongest_rival_down():
    push = functions("02").pushes(pd.Series({"rival": 1.0, "answer": 1.0, "far": -9.0}), "answer")
    assert push["rival"] == pytest.approx(-(1 - 1 / np.log2(3)) / 2)
    assert push.sum() == pytest.approx(0) and -1e-4 < push["far"] < 0 < push["answer"]


@pytest.mark.parametrize("number", TABLES)
def test_a_chapter_runs_when_nothing_has_been_trained(number):
    with kernel() as lab:
        text = lab.text(number, **UNTRAINED, curriculum="20,0")
    assert 'on the data set "demo"' in text
    assert "(shipped)" not in text


@pytest.mark.slow
@pytest.mark.parametrize("number", TABLES)
def test_a_chapter_gives_the_shipped_figures_from_the_shipped_predictions(number):
    with kernel() as lab:
        text = lab.text(number)
    assert "553 real CNN questions" in text
    assert "[training data" not in text and "learning_rate=" not in text
    for name in TABLES[number].split():
        shipped = pd.read_csv(SHIPPED / "tables" / f"{name}.csv")
        columns = [*shipped.select_dtypes("number"), *shipped.filter(["claim", "verdict"])]
        ours = saved(Study("reference"), name)
        pd.testing.assert_frame_equal(ours[columns], shipped[columns], obj=name)


@pytest.mark.slow
def test_the_seeds_of_a_users_reader_are_one_row_and_only_the_probes_call_it(tmp_path):
    (tmp_path / "mine.py").write_text(READER)
    study = Study("demo", **TINY)
    for seed in range(3):
        study.run(f"{tmp_path / 'mine.py'}:Mine", seed=seed)
    (tmp_path / "called").unlink()

    with kernel() as lab:
        lab.text("04", **UNTRAINED)
    table_2 = saved(study, "table_2").query("split == 'test'")
    assert list(table_2[table_2.system.str.startswith("Mine")].runs) == [3]
    assert not (tmp_path / "called").exists()

    with kernel() as lab:
        lab.text("06", **UNTRAINED, system="Mine", baseline_system="word_distance")
        assert len(lab.names["system_row"].runs) == 3
    assert len(saved(study, "rule_categories").filter(like="Mine").columns) == 1
    assert set(saved(study, "head_to_head").baseline) == {"Word distance"}


@pytest.mark.slow
def test_on_full_size_rebuilt_cnn_what_was_not_run_is_shipped_and_says_so(monkeypatch, tmp_path):
    file = tmp_path / "small.yaml"
    file.write_text("extends: demo\n" + "".join(f"{k}: {v}\n" for k, v in TINY.items()))
    data = replace(Study(file).data, family="cnn", origin="rebuilt")
    monkeypatch.setattr(studies, "load_dataset", lambda _: data)
    assert rows.shipped_study(Study(file)) is None  # it is too small
    monkeypatch.setattr(published, "FULL_SIZE", 0)
    study = Study(file)
    study.run("stanford_reader")
    reader = rows.chapter_row(study, "stanford_reader")
    assert rows.difference(reader, rows.chapter_row(study, "classifier"), data.dev) is None

    for number in TABLES:
        with kernel() as lab:
            text = lab.text(number, dataset=str(file), train_missing=False, train_beyond=False)
        assert "(shipped)" in text

    table_2 = saved(study, "table_2").query("split == 'test'").set_index("system")
    assert list(table_2.loc["Stanford reader", ["n", "shipped"]]) == [len(data.splits["test"]), 0]
    assert list(table_2.loc["Classifier (shipped)", ["n", "shipped"]]) == [3281, 1]

    # The reader's lead over the classifier is that of the two shipped ones.
    claim = "claim == 'The reader beats the classifier'"
    ours = saved(study, "claims_results").query(claim)
    shipped = pd.read_csv(SHIPPED / "tables" / "claims_results.csv").query(claim)
    assert list(ours.value) == pytest.approx(list(shipped.value))
    assert ours.shipped.all() and ours.data.str.endswith("(shipped)").all()

    # The shipped recipe has no auxiliary loss, so its control is no ablation of that.
    ablations = saved(study, "reader_ablations").set_index("variant")
    assert ablations.shipped["tanh_attention"] and ablations.runs["papers_loss"] == 0
