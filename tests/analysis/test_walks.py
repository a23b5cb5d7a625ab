"""The walks between readers, and the grid of Table 3."""

from itertools import pairwise

import pytest

from rclib import Study
from rclib.lab.analysis import template_grid, walks
from rclib.lab.chapters import chapter_specs
from rclib.lab.systems.variants import (
    PAPERS_RECIPE,
    STEPS_FROM_PAPERS_RECIPE,
    STEPS_TO_ATTENTIVE,
)
from tests.analysis.made_up import row


def values_of(variant, system="stanford_reader"):
    return Study("cnn_full").spec(system, variant).hyperparameters


def changed_by(before, after):
    return {name for name, value in values_of(after).items() if values_of(before)[name] != value}


def test_the_walks_meet_at_the_reader_of_cnn_quick():
    assert values_of("quick") == Study("cnn_quick").spec("stanford_reader").hyperparameters


def test_each_step_makes_only_its_own_change():
    for before, after in pairwise(["quick", *STEPS_TO_ATTENTIVE]):
        assert set() < changed_by(before, after) <= set(STEPS_TO_ATTENTIVE[after])
    for before, after in pairwise(STEPS_FROM_PAPERS_RECIPE):
        assert changed_by(before, after) == set(STEPS_FROM_PAPERS_RECIPE[after])


def test_one_walk_ends_at_the_attentive_reader_and_the_other_starts_at_the_papers_training():
    attentive = Study("cnn").spec("attentive_reader")
    last = values_of("walk_vocabulary")
    for name in (*attentive.entry.fixed, "predict_over", "embeddings"):
        assert last[name] == attentive.hyperparameters[name], name
    for name in PAPERS_RECIPE:
        assert values_of("walk_papers_training")[name] == values_of("papers_recipe")[name], name


def test_only_a_data_set_with_a_budget_for_the_walks_takes_them():
    def variants(dataset):
        return {spec.variant for spec in chapter_specs(Study(dataset), "05")}

    assert "walk_muon" in variants("cnn_full") - variants("demo")


def test_a_step_is_measured_from_the_one_before_and_a_missing_one_leaves_a_gap():
    data = Study("demo", demo_passages=400).data
    shares = {"a": [80, 82], "b": [70, 72], "c": [], "d": [50, 52], "e": [45, 47]}
    rows = {step: row("stanford_reader", *seeds) for step, seeds in shares.items()}
    walk = walks.on_split(rows, walks.changes(rows, data), data, "test")
    assert walk.value.to_dict() == pytest.approx({"a": 81, "b": 71, "d": 51, "e": 46}, abs=0.5)
    assert walk.change.dropna().to_dict() == pytest.approx({"b": -10, "e": -5}, abs=0.8)


def test_the_grid_pairs_runs_of_one_reading_and_one_parser():
    study = Study("demo", demo_passages=40, trees=5)
    aligned = {"parser": "none", "plain_distance": "aligned"}
    whole = study.run("classifier", "plain", **aligned)
    without = study.run("classifier", "plain_without_frequency", **aligned)
    study.run("classifier", "without_frequency", parser="none")  # whose base has not been run
    grid = template_grid.measure(study, "test")
    assert list(grid.index) == [("plain, aligned distance", "no parser", "frequency")]
    test = study.data.splits["test"]
    assert grid.value.iloc[0] == pytest.approx(without.accuracy(test) - whole.accuracy(test))


def test_notebook_03_trains_every_seed_only_if_the_caller_asks():
    def seeds(**changes):
        specs = chapter_specs(Study("cnn", variant="papers_recipe", **changes), "03")
        return [spec.settings.seed for spec in specs if spec.entry.neural]

    assert seeds() == [0]
    assert seeds(seeds=5) == [0, 1, 2, 3, 4]
