import shlex
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from rclib import Study
from rclib.lab.analysis import ablations, evidence, published, recipes, statistics, tables
from rclib.lab.analysis.ablations import difference
from rclib.lab.analysis.intervals import paired, wilson
from tests.analysis.notebooks import code_cells, functions, kernel
from tests.made import one

CHAPTER_5 = functions("05")


def test_wilsons_interval_has_its_textbook_value():
    assert f"{wilson(50, 100)}" == "50.0 [40.4, 59.6]"


def test_paired_intervals_cover_the_truth_though_a_passages_questions_move_together():
    rng, passages, covered = np.random.default_rng(0), np.repeat(np.arange(150), 4), 0
    for _ in range(400):
        a, b = (np.repeat(rng.random(150) < accuracy, 4) for accuracy in (0.6, 0.5))
        estimate = paired(a, b, passages)
        covered += estimate.low < 10 < estimate.high
    assert 0.92 < covered / 400 < 0.98


def test_a_curve_that_ends_in_a_tie_is_not_rising():
    curves = [
        pd.DataFrame({"updates": [1, 2, 3], "dev_accuracy": [50, 60, last]})
        for last in (59, 60, 61)
    ]
    assert [tables.is_rising(curve) for curve in curves] == [False, False, True]


def test_curves_cross_where_the_lines_between_their_points_do():
    reader, classifier = pd.Series({10: 40.0, 1000: 80.0}), pd.Series({10: 60.0})
    assert CHAPTER_5.crossing(reader, classifier) == pytest.approx(100)
    assert (
        CHAPTER_5.crossing(reader, classifier + 30)
        is CHAPTER_5.crossing(reader, classifier[:0])
        is None
    )


class StandIn(SimpleNamespace):
    __hash__ = object.__hash__


@pytest.fixture
def data():
    return Study("demo", demo_passages=1000).data


def row(system, *shares, part=100, warning=""):
    """Runs that get the first so many percent of a split right, and score the first `part` percent."""

    def first(corpus, percent):
        whole = corpus
        while whole.parent is not None and len(whole.parent) < len(whole.store.answers):
            whole = whole.parent
        return np.isin(corpus.rows, whole.rows[: round(percent * len(whole) / 100)])

    steps = {"updates": [1, 2, 3]} if system in ("stanford_reader", "deep_lstm") else {}
    runs = [
        StandIn(
            name=system,
            id=f"{system}-{share}",
            warning=warning,
            scored=lambda corpus: first(corpus, part),
            correct=lambda corpus, share=share: first(corpus, share),
            accuracy=lambda _, share=share: share,
            stored=lambda _: True,
            text_scores=lambda _: {},
            history=pd.DataFrame({"dev_accuracy": [share / 2, share, share], **steps}),
        )
        for share in shares
    ]
    return tables.Row(system, system, runs)


def test_seeds_widen_a_difference(data):
    classifier, alone, seeded = (
        row("classifier", 50),
        row("stanford_reader", 60),
        row("stanford_reader", 55, 60, 65),
    )
    narrow, wide = difference(alone, classifier, data.dev), difference(seeded, classifier, data.dev)
    assert narrow.low > 0 > wide.low
    assert wide.high - wide.value > 4.30 * 5 / 3**0.5  # Student's t for three seeds
    assert difference(alone, classifier, data.dev, seeded).low < wide.low


def test_an_ablation_has_the_same_interval_in_its_tables_as_beside_its_claim(data):
    control, tanh, reader = (
        row("stanford_reader", *shares) for shares in ((60, 61), (50,), (55, 60, 65))
    )
    table = ablations.measure(
        {"tanh": (tanh, control), "lstm": (row("stanford_reader"), control)}, data, reader
    )
    found = evidence.lead(tanh, control, evidence.splits(data), reader)
    assert [each.split for each in found] == ["dev", "test"]
    for split, _, _, expected in found:
        text = ablations.readable(table, data)[data.label_of(split)]
        assert tuple(table.loc[(split, "tanh"), "value":"high"]) == expected
        assert text["tanh"].endswith(f"({expected:+.1f})") and text["lstm"] == "not run"


def test_a_row_on_part_of_a_split_shows_its_n_and_is_compared_on_what_both_have(data):
    half, whole, size = (
        row("mine", 40, part=50, warning="Seen."),
        row("word_distance", 30),
        len(data.dev),
    )
    n = round(size / 2)
    assert half.accuracy(data.dev).value == pytest.approx(80, abs=0.5)
    assert difference(half, whole, data.dev).value == pytest.approx(80 - 60, abs=0.5)
    shown, saved = tables.score_table([whole, half], data), tables.long_table([whole, half], data)
    assert (
        shown.iloc[1, 0].endswith(f"(n = {n}; {size - n} left out)")
        and "left out" not in shown.iloc[0, 0]
    )
    assert list(saved.query("split == 'dev'").loc["mine", ["n", "left_out", "warning"]]) == [
        n,
        size - n,
        "Seen.",
    ]
    assert shown.loc["mine", ("Warning", "")] == "Seen."
    assert "left out), mine scores" in (
        said := ablations.finding(half, whole, data)
    ) and said.endswith("mine: Seen.")


def test_only_clear_reversals_of_the_published_order_are_listed(data):
    rows = [
        row("word_distance", 60),
        row("classifier", 59.75),
        row("deep_lstm", 30),
        row("max_frequency", 20),
    ]
    assert functions("04").reversals(rows, data, rows[0]) == {"word_distance": ["deep_lstm"]}


def test_the_variance_between_seeds_is_pooled_over_the_arms(data):
    a, b, other = (
        row("stanford_reader", *shares) for shares in ((59, 60, 61), (48, 50, 52), (27, 30, 33))
    )
    sampling = paired(a.correct(data.dev), b.correct(data.dev), data.dev.passages)
    pooled = difference(a, b, data.dev, a, other)
    from_seeds = 2.447 * np.sqrt(
        (1 + 4 + 9) / 3 * (1 / 3 + 1 / 3)
    )  # Student's t with 6 degrees of freedom
    assert pooled.high - pooled.value == pytest.approx(
        np.hypot(sampling.high - sampling.value, from_seeds), rel=1e-3
    )


def test_table_2_marks_its_holes_and_never_trains():
    study = Study("demo", demo_passages=40, train_missing=True)
    study.run("word_distance")
    rows = tables.table_2_rows(study)
    table = tables.score_table(rows, study.data)
    assert len(rows) == len(published.TABLE_2)
    assert [row.title for row in rows if row.runs] == ["Word distance"]
    assert list(table.loc["Stanford reader (relabel=False)"]) == ["not run", "not run", 72.5, 72.7]
    assert list(table.loc["Stanford reader, ensemble"])[2:] == [77.2, 77.6]
    assert any("-p system deep_lstm" in line for line in recipes.missing(study, "04"))


def test_a_throwaway_run_is_shown_under_its_own_title_and_decides_nothing():
    study = Study("demo", demo_passages=20, epochs=1)
    run = study.run("stanford_reader", hidden_size=4)
    found = tables.find_row(study, "stanford_reader")
    assert list(found.runs) == [run] and "hidden_size=4" in found.title
    assert not tables.exact_row(study, "stanford_reader").runs


def test_every_ablation_has_the_controls_budget_and_its_command_makes_that_run(tmp_path):
    (tmp_path / "mine.yaml").write_text(
        "extends: demo\ndemo_passages: 20\nepochs: 2\ncontrol.epochs: 1\n"
    )
    study = Study(tmp_path / "mine.yaml", rnn="lstm", relabel=True, trees=5)
    with kernel() as lab:
        first, *cells = code_cells("05")[:8]
        first += f"\ndataset = {str(tmp_path / 'mine.yaml')!r}\nrnn = 'lstm'\nparser = 'none'\ntrain_missing = False"
        for cell in (first, *cells):
            assert not lab.run(
                cell.replace("more = {}", "more = {'more_dropout': {'dropout': 0.5}}")
            )[1]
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
    level, mixed = row("stanford_reader", 60), row("stanford_reader", 60, 61)
    mixed.runs[1].history.loc[2, "dev_accuracy"] = 62
    for run in (*level.runs, *mixed.runs):
        run.history["epoch"], run.settings = [1, 2, 3], SimpleNamespace(epochs=3)
        run.record = {"system": "stanford_reader", "settings": {}}
    assert [tables.run_table([each]).epochs.item() for each in (level, mixed)] == [
        "3",
        "3, still rising",
    ]
