"""The system that notebook 06 is told to analyse, against its baseline."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rclib import Study, compare
from rclib.lab.analysis.mistakes import head_to_head, rules
from rclib.lab.runs.predictions import Predictions
from rclib.util.errors import RclibError
from tests.analysis.made_up import scores_with
from tests.analysis.notebooks import kernel

TINY = {"demo_passages": 60, "parser": "none", "trees": 3}


def chosen(**names):
    system, baseline, _ = head_to_head.choose(Study("demo", **TINY, **names))
    return system.title, baseline.title


@pytest.fixture
def study():
    study = Study("demo", **TINY)
    study.run_missing("06")
    return study


@pytest.fixture
def half_of_dev(study):
    """Scored predictions that are right on every second question of dev, and have no others."""
    dev = study.data.dev
    scores = scores_with(dev, np.ones(len(dev), bool))
    answers = Predictions(dev, scores, included=np.arange(len(dev)) % 2 == 0)
    return study.save_predictions("Mine", {"dev": answers})


def test_unnamed_they_are_the_best_that_have_been_run_and_never_the_same(study):
    assert chosen() == ("Word distance", "Exclusive frequency")
    assert chosen(baseline_system="word_distance") == ("Exclusive frequency", "Word distance")
    classifier = study.run("classifier")
    assert chosen(system="max_frequency") == ("Maximum frequency", classifier.title)


def test_they_are_named_as_for_compare(study, half_of_dev):
    for name in ("Mine", half_of_dev.id, str(half_of_dev.folder)):
        assert chosen(system=name) == ("Mine", "Word distance")
    blend = "word_distance+exclusive_frequency"
    assert chosen(system="Mine", baseline_system=blend)[1] == "Word distance + Exclusive frequency"
    study.run("classifier", "only_frequency")
    assert "only frequency" in chosen(system="only_frequency")[0]
    with pytest.raises(RclibError, match="has not been run"):
        chosen(baseline_system="tanh_attention")


def test_a_sample_of_one_split_is_compared_on_its_own_questions(study, half_of_dev):
    data = study.data
    system, baseline, _ = head_to_head.choose(Study("demo", **TINY, system="Mine"))
    missed = ~baseline.runs[0].correct(data.dev)[::2]
    ruled = rules.rule_labels(data)

    table = head_to_head.differences(system, baseline, [ruled], study)
    assert set(table.split) == {"dev"}
    assert table.n["All"] == table.drop("All").n.sum() == len(missed)
    assert table.value["All"] == pytest.approx(100 * missed.mean())

    changed = head_to_head.wins_and_losses(system, baseline, ruled, data)
    assert list(changed.index) == list(data.dev.ids[::2][missed])
    assert set(changed.outcome) == {"won"} and changed.choice.equals(changed.answer)

    with kernel() as lab:
        text = lab.text("06", dataset="demo", system="Mine", **TINY)
    assert "Won, on demo data, dev" in text and "Mine does not answer all" in text


@pytest.mark.slow
def test_the_whole_difference_is_that_of_compare(tmp_path):
    study = Study("reference", system="match_reader", baseline_system="tanh_attention")
    system, baseline, _ = head_to_head.choose(study)
    ruled = rules.rule_labels(study.data, ["wide"])
    ours = head_to_head.differences(system, baseline, [ruled], study).loc["All"]
    compare("reference", "tanh_attention", "match_reader", out=tmp_path / "table.csv")
    theirs = pd.read_csv(tmp_path / "table.csv").query("split == 'wide'").iloc[-1]
    expected = [theirs.difference, theirs.difference_low, theirs.difference_high]
    assert [ours.value, ours.low, ours.high] == pytest.approx(expected, abs=1e-3)


def test_without_text_the_questions_are_read_from_stories_at_hand_or_shown_by_id(
    study, half_of_dev, monkeypatch
):
    system, baseline, _ = head_to_head.choose(Study("demo", **TINY, system="Mine"))
    with_text = study.data
    changed = head_to_head.wins_and_losses(
        system, baseline, rules.rule_labels(with_text), with_text
    )
    study.data = replace(with_text, has_text=False)
    study.data_with_text = with_text

    def shown():
        with kernel() as lab:
            lab.names["show"] = lambda: head_to_head.show_examples(changed, study, size=1)
            return lab.run("show()")[0]

    assert "by id" in shown() and "placeholder" not in shown()
    monkeypatch.setattr(head_to_head.downloads, "available", lambda _: "stories")
    assert "placeholder" in shown()
