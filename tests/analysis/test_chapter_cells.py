"""Notebooks 01 to 07, run a cell at a time."""

import re

import numpy as np
import pandas as pd
import pytest

from rclib import Study
from rclib.util import machine
from tests.analysis.notebooks import code_cells, functions, kernel

TINY = {
    "dataset": "demo",
    "demo_passages": 30,
    "parser": "none",
    "epochs": 1,
    "hidden_size": 4,
    "trees": 3,
}
TINY |= {"train_missing": False, "train_beyond": False}
SHIPPED = machine.shipped() / "outputs" / "reference" / "cnn_full" / "tables"


def results(outputs):
    """What cells showed, apart from rclib's source and the diagram, which depend on no run."""
    return [
        text
        for text, _ in outputs
        if text and not text.startswith("```") and text != "The Stanford reader"
    ]


@pytest.mark.parametrize("number", ["01", "02", "03", "04", "05", "06", "07"])
def test_after_a_refused_parameter_no_cell_shows_an_old_result(number):
    with kernel() as lab:
        assert "demo data" in lab.text(number, **TINY)
        outputs = lab.run_all(number, **TINY, epocs=2)
    assert "epocs" in str(outputs[1][1])
    assert not results(outputs)


def test_a_failed_or_interrupted_training_leaves_no_score(monkeypatch):
    cells = code_cells("03")
    training = next(i for i, cell in enumerate(cells) if "study.run(spec)" in cell)
    with kernel() as lab:
        text = lab.text("03", **TINY)
        assert re.search(r"Stanford reader \(.*hidden.*4.*\) scores \d", text)
        assert not results(lab.run_all("03", **TINY, embeddings="glvoe")[training:])

        lab.text("03", **TINY)
        with monkeypatch.context() as patch:
            patch.setattr(Study, "run", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
            lab.run(cells[training])
        assert not results(map(lab.run, cells[training + 1 :]))


def test_the_batch_by_hand_is_the_models(capsys):
    cells, names = code_cells("03"), vars(functions("03"))
    first, last = (
        next(i for i, cell in enumerate(cells) if mark in cell)
        for mark in ("def shapes", "def batch_loss")
    )
    exec("\n".join(cells[first : last + 1]), names)
    assert "The same as the model's own: True" in capsys.readouterr().out
    assert names["batch_loss"]() < names["loss"]


def test_chapter_3_shows_a_reader_that_was_trained_elsewhere():
    lender = Study("demo", demo_passages=30, split_seed=1, epochs=1, hidden_size=4).run(
        "stanford_reader"
    )
    with kernel() as lab:
        text = lab.text("03", demo_passages=20, trained_on=str(lender.folder))
    assert re.search(r"trained on.* scores \d", text)


def test_the_word_distance_by_hand_is_the_baselines():
    study, by_hand = Study("demo", demo_passages=30), functions("02").word_distance
    dev, cap = study.data.dev, study.settings.distance_cap
    costs = np.array(
        [by_hand(question, entity, cap) for question in dev for entity in question.candidates]
    )
    assert dev.softmax(-costs / cap) == pytest.approx(
        study.run("word_distance").scores(dev), abs=1e-6
    )


def test_lambdamart_pushes_the_answer_up_and_its_strongest_rival_down():
    push = functions("02").pushes(pd.Series({"rival": 1.0, "answer": 1.0, "far": -9.0}), "answer")
    assert push["rival"] == pytest.approx(-(1 - 1 / np.log2(3)) / 2)
    assert push.sum() == pytest.approx(0) and -1e-4 < push["far"] < 0 < push["answer"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "tables"),
    [
        ("04", ["table_2", "claims_results"]),
        ("05", ["table_3", "reader_ablations", "recipes", "training_size", "claims_ablations"]),
        (
            "06",
            [
                "model_categories",
                "rule_categories",
                "probes",
                "probe_categories",
                "claims_analysis",
            ],
        ),
        (
            "07",
            [
                "beyond",
                "costs",
                "beyond_unanswerable",
                "ceiling",
                "beyond_categories",
                "unsolved",
                "real_names",
            ],
        ),
    ],
)
def test_a_chapter_gives_the_shipped_figures_from_the_shipped_predictions(number, tables):
    with kernel() as lab:
        text, folder = lab.text(number), lab.names["study"].folder
    assert "553 real CNN questions" in text and "@entity" not in text
    for name in tables:
        ours, shipped = (pd.read_csv(each / f"{name}.csv") for each in (folder / "tables", SHIPPED))
        figures = [
            column
            for column in shipped.select_dtypes("number")
            if column in ours and shipped[column].any()
        ]
        assert len(ours) == len(shipped) and figures, name
        np.testing.assert_allclose(
            np.sort(ours[figures], axis=0), np.sort(shipped[figures], axis=0), atol=0.2
        )
        assert list(ours.get("verdict", [])) == list(shipped.get("verdict", []))
