"""Saved tables, and what is taken from the reference's because predictions alone cannot give it again."""

import shutil

import numpy as np
import pandas as pd
import pytest

from rclib import Study
from rclib.lab.analysis import costs, real_names
from rclib.lab.runs.reference import ship
from rclib.lab.runs.run import Run
from tests.made import question_file, who_won, write_files


@pytest.fixture
def study(tmp_path):
    study = Study("demo", demo_passages=20, epochs=1, hidden_size=4, embedding_dim=4, parser="none")
    study.store.reference = tmp_path / "reference" / "runs"
    return study


def publish(study, name, table):
    study.save_table(name, table)
    shutil.copytree(study.folder / "tables", study.store.reference.parent / "tables")


def test_recorded_speeds_stand_only_where_a_run_cannot_be_timed(study, monkeypatch):
    dev, runs = study.data.dev, {name: study.run(name) for name in ("word_distance", "attention_sum")}
    assert study.shipped_table("costs", runs.values()).empty
    monkeypatch.setattr(costs, "questions_per_second", lambda *_: 5.0)
    publish(study, "costs", costs.cost_table(runs, dev))
    shipped = {Run(folder).name: Run(folder) for folder in ship(study)}
    monkeypatch.setattr(costs, "questions_per_second", lambda *_: 7.0)

    def speeds(runs):
        table = costs.cost_table(runs, dev, study.shipped_table("costs", runs.values()))
        assert table.recorded.tolist() == (table.questions_per_second < 6).tolist()
        return table.questions_per_second.round().to_dict()

    assert speeds(runs) == {"word_distance": 7, "attention_sum": 7}
    assert speeds(shipped) == {"word_distance": 5, "attention_sum": 5}
    changed = study.run("word_distance", distance_cap=3)
    assert speeds(shipped | {"word_distance": changed}) == {"word_distance": 7, "attention_sum": 5}


def test_scores_with_real_names_are_of_one_run_and_one_set_of_questions(study):
    dev, run, other = study.data.dev, study.run("word_distance"), study.run("max_frequency")
    ways = {name: np.arange(len(dev)) % every == 0 for name, every in {"own": 3, "hidden": 2, "named": 1}.items()}
    table = real_names.table(ways, dev)
    assert table.value[real_names.CHANGE] == pytest.approx(100 - table.value["hidden"])
    publish(study, "real_names", table.assign(run=run.id, questions=dev.fingerprint))

    saved = study.shipped_table("real_names", [run])
    np.testing.assert_allclose(real_names.recorded(saved, dev), table)
    assert real_names.recorded(saved, dev.take(slice(2))) is None
    assert real_names.recorded(study.shipped_table("real_names", [other]), dev) is None


def test_a_saved_row_names_the_questions_that_it_is_about(tmp_path):
    files = {f"{q.id}.question": question_file(q) for q in who_won(0, 3)}
    study = Study("demo", demo_passages=20, eval_path=write_files(tmp_path / "more", files))
    study.save_table("mine", pd.DataFrame({"split": ["test", "eval"]}))
    saved = pd.read_csv(study.folder / "tables" / "mine.csv")["data"]
    assert saved[0] == "demo data" and saved[1].startswith("3 custom questions")
