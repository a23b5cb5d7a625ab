from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rclib import Study
from rclib.lab.analysis import ablations, published, statistics, tables
from rclib.lab.analysis.ablations import Claim, difference, head_start, reversals, sound_difference
from rclib.lab.analysis.intervals import Estimate, paired, wilson
from tests.made import one


def test_wilsons_interval_has_its_textbook_value():
    assert f"{wilson(50, 100)}" == "50.0 [40.4, 59.6]"


def test_paired_intervals_cover_the_truth_though_a_passages_questions_move_together():
    rng, passages, covered = np.random.default_rng(0), np.repeat(np.arange(150), 4), 0
    for _ in range(400):
        a, b = (np.repeat(rng.random(150) < accuracy, 4) for accuracy in (0.6, 0.5))
        estimate = paired(a, b, passages)
        covered += estimate.low < 10 < estimate.high
    assert 0.92 < covered / 400 < 0.98


@pytest.mark.parametrize(
    ("differences", "threshold", "verdict"),
    [
        ([Estimate(3, 1, 5), Estimate(9, 7, 11)], 0, "supported"),
        ([Estimate(3, 1, 5), Estimate(1, -1, 3)], 0, "undecided"),
        ([Estimate(1, -1, 3)], -2, "supported"),
        ([Estimate(9, 7, 11), Estimate(2, 1, 3)], 5, "contradicted"),
        ([Estimate(3, 1, 5), None], 0, "undecided (runs or seeds missing)"),
    ],
)
def test_the_rule_for_verdicts(differences, threshold, verdict):
    assert Claim("", differences, threshold).verdict == verdict


class StandIn(SimpleNamespace):
    __hash__ = object.__hash__


def row(system, *shares):
    """Runs that get the first so many percent of the questions right."""
    steps = {"updates": [1, 2, 3]} if system in ("stanford_reader", "deep_lstm") else {}
    runs = [
        StandIn(
            name=system,
            covers=lambda _: True,
            correct=lambda corpus, share=share: np.arange(len(corpus)) < share * len(corpus) / 100,
            accuracy=lambda _, share=share: share,
            history=pd.DataFrame({"dev_accuracy": [share / 2, share, share], **steps}),
        )
        for share in shares
    ]
    return tables.Row(system, system, runs)


def test_seeds_widen_a_difference_and_without_them_a_reader_decides_no_claim():
    dev = Study("demo", demo_passages=1000).data.dev
    classifier, alone, seeded = row("classifier", 50), row("stanford_reader", 60), row("stanford_reader", 55, 60, 65)
    narrow, wide = difference(alone, classifier, dev), difference(seeded, classifier, dev)
    assert narrow.low > 0 > wide.low
    assert wide.high - wide.value > 4.30 * 5 / 3**0.5  # Student's t for three seeds
    assert sound_difference(alone, classifier, dev, like=alone) is None
    assert sound_difference(alone, classifier, dev, like=seeded).low < wide.low
    assert sound_difference(classifier, row("word_distance", 40), dev, like=alone).low > 0
    assert head_start(seeded, row("stanford_reader", 20, 21, 22)).value == pytest.approx(30 - 10.5)


def test_an_ablation_has_the_same_interval_in_its_tables_as_in_its_verdict():
    data = Study("demo", demo_passages=1000).data
    control, tanh, reader = (
        row("stanford_reader", 60, 61),
        row("stanford_reader", 50),
        row("stanford_reader", 55, 60, 65),
    )
    rows = {"tanh": tanh, "lstm": row("stanford_reader")}
    on_dev, on_test = (sound_difference(tanh, control, data.splits[split], reader) for split in ("dev", "test"))
    assert tuple(ablations.changes(rows, control, data.splits["test"], reader).loc["tanh", "value":]) == on_test
    elsewhere = ablations.on_other_splits(rows, control, data, reader)
    assert elsewhere.to_dict() == {"demo data, dev": {"tanh": f"{on_dev:+.1f}"}}


def test_only_clear_reversals_of_the_published_order_are_listed():
    rows = [row("word_distance", 60), row("classifier", 59.75), row("deep_lstm", 30), row("max_frequency", 20)]
    assert reversals(rows, Study("demo", demo_passages=1000).data, rows[0]) == {"word_distance": ["deep_lstm"]}


def test_beating_a_rival_that_is_short_of_its_published_score_supports_nothing():
    demo = Study("demo", demo_passages=1000).data
    rows = [row("deep_lstm", 30), row("word_distance", 50), row("attentive_reader"), row("mine", 1)]
    weak = ablations.short_of_published(rows, replace(demo, origin="rebuilt", family="cnn"))
    assert weak == ["deep_lstm"] and not ablations.short_of_published(rows, demo)
    win, loss = (Claim("", [gap], has_weak_rivals=True) for gap in (Estimate(9, 7, 11), Estimate(-9, -11, -7)))
    assert win.verdict.startswith("undecided (our rivals") and loss.verdict == "contradicted"


def test_table_2_marks_its_holes_and_trains_nothing_unasked():
    study = Study("demo", demo_passages=40, train_missing=False)
    rows = tables.table_2_rows(study)
    table = tables.score_table(list(rows.values()), study.data)
    assert len(rows) == len(published.TABLE_2)
    assert [name for name, row in rows.items() if row.runs] == ["max_frequency", "exclusive_frequency", "word_distance"]
    assert list(table.loc["Stanford reader, original ids"]) == ["not run", "not run", 72.5, 72.7]
    assert list(table.loc["Stanford reader, relabeling, ensemble"])[2:] == [77.2, 77.6]
    assert "-p system deep_lstm" in rows["deep_lstm"].missing[0]


def test_every_ablation_has_the_controls_budget_and_the_reader_keeps_its_own(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: demo\ndemo_passages: 20\nepochs: 2\ncontrol.epochs: 1\n")
    study = Study(tmp_path / "mine.yaml", seeds=1)
    reader, control = study.run("stanford_reader"), ablations.variant_row(study, "control")
    listed = {"tanh_attention": {"attention": "tanh"}, "more_dropout": {"dropout": 0.5}}
    varied = ablations.variant_rows(study, "stanford_reader", listed)
    assert reader.settings.epochs == study.settings_of("stanford_reader", "reader_10_percent").epochs == 2
    assert [row.runs[0].settings.epochs for row in (control, *varied.values())] == [1, 1, 1]
    assert ablations.on_controls_budget(study, "relabeled_ids").runs == control.runs
    assert not study.changes_nothing("stanford_reader", "control")
    assert Study(tmp_path / "mine.yaml", rnn="lstm").changes_nothing("stanford_reader", "lstm")
    assert Study(tmp_path / "mine.yaml", epochs=3).settings_of("stanford_reader", "lstm").epochs == 3
    study.settings = study.settings.but(train_missing=False)
    assert tables.table_2_rows(study)["original_ids"].title.endswith("original ids (the ablations' budget)")


def test_the_measures_of_a_question():
    corpus = one("@entity1 met @entity2 . @entity1 left .", "@placeholder saw @entity2", "@entity2")
    assert list(statistics.measures(corpus).iloc[0]) == [7, 2, 3, 2, 2, 2, True]
