"""Notebooks 01 to 03, run a cell at a time, and the tables that they are made of."""

import pandas as pd
import pytest

from rclib import RclibError, Study
from rclib.features import feature_table
from rclib.lab.analysis import about_classifier, about_data, about_reader, orientation, statistics
from rclib.lab.runs.run import SHIPPED
from tests.analysis.notebooks import code_cells, kernel

TINY = {"demo_passages": 30, "parser": "none"}


def run_again(lab, number, acting, **parameters):
    """What the cell with the text `acting` shows, when only the parameters cell is run before."""
    first, *others = code_cells(number)
    lab.run(first + "".join(f"\n{name} = {value!r}" for name, value in parameters.items()))
    (cell,) = (cell for cell in others if acting in cell)
    shown, error = lab.run(cell)
    assert error is None
    return shown


def test_the_training_cell_takes_up_a_changed_parameter():
    tiny = TINY | {"hidden_size": 4, "optimizer": "adam"}
    with kernel() as lab:
        assert "epochs=1" in lab.text("03", **tiny, epochs=1)
        shown = run_again(lab, "03", "study.chosen_seeds()", **tiny, epochs=2)
        assert lab.names["run"].history.epoch.max() == 2
    assert "epochs=2" in shown and "epochs=1" not in shown and "minutes" not in shown


def test_the_classifiers_cell_takes_up_a_changed_parameter():
    with kernel() as lab:
        assert "trees=3" in lab.text("02", **TINY, trees=3)
        assert "trees=2" in run_again(lab, "02", 'study.run("classifier"', **TINY, trees=2)


def test_on_reference_the_shipped_tables_are_shown_and_saved():
    with kernel() as lab:
        shown = lab.text("01", dataset="reference")
        folder = lab.names["study"].folder
    for name in ("table_1", "train_and_eval"):
        saved = pd.read_csv(folder / "tables" / f"{name}.csv")
        pd.testing.assert_frame_equal(saved, pd.read_csv(SHIPPED / "tables" / f"{name}.csv"))
    assert pd.read_csv(SHIPPED / "tables" / "table_1.csv").iloc[0, 1] in shown
    assert "@placeholder" not in shown


def test_a_large_split_is_sampled_but_table_1_counts_all_of_it(monkeypatch):
    monkeypatch.setattr(about_data, "MOST_QUESTIONS", 10)
    study = Study("demo", **TINY)
    train = study.data.train
    questions, label = about_data.questions_to_describe(study)
    assert len(questions) == 10 and f"a random 10 of {len(train)}" in label
    ours = about_data.table_1(study)["Ours: demo data"]
    assert ours["train questions"] == str(len(train))
    assert ours["tokens per passage"] == f"{train.passage_lengths.mean():.1f}"


def test_the_measures_of_an_answer_are_the_classifiers_features():
    corpus = Study("demo", **TINY).data.train
    features = feature_table(corpus, None, ("in_question", "frequency", "position"))
    for i, measured in statistics.measures(corpus).iterrows():
        candidates = features.iloc[corpus.offsets[i] : corpus.offsets[i + 1]]
        answer = candidates.iloc[corpus.answers[i]]
        rank = 1 + (candidates.frequency > answer.frequency).sum()
        expected = [rank, answer.first_position, answer.in_question]
        assert list(measured[statistics.ABOUT_THE_ANSWER]) == expected


def test_the_settings_shown_are_those_that_differ_or_were_set():
    table = about_reader.settings_that_matter(Study("demo", batch_size=32).chosen())
    assert list(table.loc["hidden_size"])[:2] == ["32", "128"]
    assert list(table.loc["batch_size"])[:2] == ["32", "32"]
    assert "clip_norm" not in table.index
    assert about_reader.settings_that_matter(Study("cnn").chosen()).empty


def test_a_notebook_that_needs_text_neither_takes_nor_suggests_reference(monkeypatch):
    said = []
    monkeypatch.setattr(orientation, "say", lambda text, bold=False: said.append(text))
    orientation.say_which_data(Study("demo", **TINY), needs_text=True)
    assert '"demo"' in said[0] and '"cnn_quick"' in said[-1] and "reference" not in said[-1]
    with pytest.raises(RclibError, match=r'needs text.*"demo"'):
        orientation.say_which_data(Study("reference"), needs_text=True)


@pytest.mark.parametrize("wanted", [True, False])
def test_frame_rules_can_be_left_out(wanted, monkeypatch):
    study = Study("demo", with_frame_rules=wanted)
    monkeypatch.setattr(study, "can_run", lambda name: True)
    monkeypatch.setattr(study, "run", lambda name: name)
    assert ("frame_rules" in about_classifier.run_baselines(study)) == wanted
