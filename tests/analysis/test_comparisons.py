import shlex

import numpy as np
import pandas as pd
import pytest

from rclib import Study
from rclib.lab.analysis import (
    ablations,
    curves,
    evidence,
    published,
    recipes,
    rows,
    statistics,
    tables,
)
from rclib.lab.analysis.intervals import paired, wilson
from rclib.lab.analysis.rows import difference
from tests.analysis.made_up import row
from tests.analysis.notebooks import code_cells, kernel
from tests.made import one


def test_wilsons_interval_has_its_textbook_value():
    assert f"{wilson(50, 100)}" == "50.0 [40.4, 59.6]"


def test_paired_intervals_cover_the_truth_though_a_passages_questions_move_together():
    rng = np.random.default_rng(0)
    passages = np.repeat(np.arange(150), 4)
    covered = 0
    for _ in range(400):
        a, b = (np.repeat(rng.random(150) < accuracy, 4) for accuracy in (0.6, 0.5))
        estimate = paired(a, b, passages)
        covered += estimate.low < 10 < estimate.high
    assert 0.92 < covered / 400 < 0.98


def test_a_curve_that_ends_in_a_tie_is_not_rising():
    histories = [
        pd.DataFrame({"updates": [1, 2, 3], "dev_accuracy": [50, 60, last]})
        for last in (59, 60, 61)
    ]
    assert [tables.is_rising(curve) for curve in histories] == [False, False, True]


def test_curves_cross_where_the_lines_between_their_points_do():
    reader = pd.Series({10: 40.0, 1000: 80.0})
    classifier = pd.Series({10: 60.0})
    assert curves.crossing(reader, classifier) == pytest.approx(100)
    assert curves.crossing(reader, classifier + 30) is None
    assert curves.crossing(reader, classifier[:0]) is None


@pytest.fixture
def data():
    return Study("demo", demo_passages=1000).data


def test_seeds_widen_a_difference(data):
    classifier = row("classifier", 50)
    alone = row("stanford_reader", 60)
    seeded = row("stanford_reader", 55, 60, 65)
    narrow = difference(alone, classifier, data.dev)
    wide = difference(seeded, classifier, data.dev)
    assert narrow.low > 0 > wide.low
    assert wide.high - wide.value > 4.30 * 5 / 3**0.5  # Student's t for three seeds
    assert difference(alone, classifier, data.dev, seeded).low < wide.low


def test_an_ablation_has_the_same_interval_in_its_tables_as_beside_its_claim(data):
    control = row("stanford_reader", 60, 61)
    tanh = row("stanford_reader", 50)
    reader = row("stanford_reader", 55, 60, 65)
    pairs = {"tanh": (tanh, control), "lstm": (row("stanford_reader"), control)}
    table = ablations.measure(pairs, data, reader)
    found = evidence.lead(tanh, control, evidence.splits(data), reader)
    assert [each.split for each in found] == ["dev", "test"]
    for each in found:
        assert tuple(table.loc[(each.split, "tanh"), "value":"high"]) == each.estimate
        assert table.n[each.split, "lstm"] == 0


def test_a_row_on_part_of_a_split_shows_its_n_and_is_compared_on_what_both_have(data):
    half = row("mine", 40, part=50, warning="Seen.")
    whole = row("word_distance", 30)
    n = round(len(data.dev) / 2)
    assert difference(half, whole, data.dev).value == pytest.approx(80 - 60, abs=0.5)

    saved = tables.long_table([whole, half], data).query("split == 'dev'").loc["mine"]
    assert saved.value == pytest.approx(80, abs=0.5)
    assert list(saved[["n", "left_out", "warning"]]) == [n, len(data.dev) - n, "Seen."]

    shown = tables.score_table([whole, half], data)
    assert shown.iloc[1, 0].endswith(f"(n = {n})") and "n =" not in shown.iloc[0, 0]
    assert shown.loc["mine", ("Warning", "")] == "Seen."
    said = ablations.finding(half, whole, data)
    assert "), mine scores" in said and said.endswith("mine: Seen.")


def test_a_warning_is_said_once_for_all_the_rows_that_have_it(data):
    shown = [row("a", 1, warning="Seen."), row("b", 1), row("c", 1, warning="Seen.")]
    assert tables.note(data, shown) == "a; c: Seen."


def test_the_variance_between_seeds_is_pooled_over_the_arms(data):
    a = row("stanford_reader", 59, 60, 61)
    b = row("stanford_reader", 48, 50, 52)
    other = row("stanford_reader", 27, 30, 33)
    sampling = paired(a.correct(data.dev), b.correct(data.dev), data.dev.passages)
    pooled = difference(a, b, data.dev, a, other)
    students_t = 2.447  # with 6 degrees of freedom
    from_seeds = students_t * np.sqrt((1 + 4 + 9) / 3 * (1 / 3 + 1 / 3))
    assert pooled.high - pooled.value == pytest.approx(
        np.hypot(sampling.high - sampling.value, from_seeds), rel=1e-3
    )


def test_table_2_marks_its_holes_and_never_trains():
    study = Study("demo", demo_passages=40, train_missing=True)
    study.run("word_distance")
    found = rows.table_2_rows(study)
    table = tables.score_table(found, study.data)
    assert len(found) == len(published.TABLE_2)
    assert [each.title for each in found if each.runs] == ["Word distance"]
    assert list(table.loc["Stanford reader, original ids"]) == ["not run", "not run", 72.5, 72.7]
    assert list(table.loc["Stanford reader, ensemble"])[2:] == [77.2, 77.6]
    assert any("-p system deep_lstm" in line for line in recipes.missing(study, "04"))


def test_a_variants_title_has_only_what_differs_from_its_own_recipe():
    changed = rows.exact_row(Study("reference", dropout=0.5), "stanford_reader", "original_ids")
    assert changed.title == "Stanford reader, original ids (dropout=0.5)"
    assert (
        rows.ensemble_row(changed).title == "Stanford reader, original ids, ensemble (dropout=0.5)"
    )


def test_every_ablation_has_the_controls_budget_and_its_command_makes_that_run(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "extends: demo\ndemo_passages: 20\nepochs: 2\ncontrol.epochs: 1\n"
    )
    study = Study(tmp_path / "mine.yaml", rnn="lstm", relabel=True, trees=5)
    with kernel() as lab:
        first, *cells = code_cells("05")
        first += f"\ndataset = {str(tmp_path / 'mine.yaml')!r}"
        first += "\nrnn = 'lstm'\nparser = 'none'\ntrain_missing = False"
        for cell in (first, *cells):
            _, error = lab.run(
                cell.replace("more = {}", "more = {'more_dropout': {'dropout': 0.5}}")
            )
            assert not error
            if "effects =" in cell:
                break
        pairs = lab.names["pairs"]
    assert pairs["more_dropout"][0].runs[0].settings.epochs == 1
    assert "lstm" not in pairs and not pairs["tanh_attention"][0].runs
    for variant in (None, "control", "original_ids"):
        wanted = study.spec("stanford_reader", variant).with_seed(1)
        _, _, dataset, notebook, *words = shlex.split(recipes.command(study, wanted))
        made = Study(dataset, **dict(zip(words[1::3], words[2::3], strict=True))).chosen()
        assert (notebook, made.choices) == ("03", wanted.choices)


def test_the_measures_of_a_question():
    corpus = one("@entity1 met @entity2 . @entity1 left .", "@placeholder saw @entity2", "@entity2")
    assert list(statistics.measures(corpus).iloc[0]) == [7, 2, 3, 2, 2, 2, True]


def test_a_row_is_still_rising_if_any_of_its_seeds_is():
    level = row("stanford_reader", 60)
    mixed = row("stanford_reader", 60, 61)
    mixed.runs[1].record.history[-1]["dev_accuracy"] = 62
    assert tables.run_table([level]).epochs.item() == "3"
    assert tables.run_table([mixed]).epochs.item() == "3, still rising"
