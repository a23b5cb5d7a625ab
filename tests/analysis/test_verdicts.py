"""The verdicts, on made-up scores."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rclib import Study
from rclib.lab.analysis import claims, evidence, intervals, published, rows, verdicts
from rclib.lab.analysis.evidence import Measured
from rclib.lab.analysis.intervals import Estimate
from rclib.lab.analysis.mistakes.labels import Labels, by_question
from rclib.lab.analysis.verdicts import Verdict, exactly
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.record import Record
from rclib.util.storage import digest
from tests.analysis.made_up import scores_with
from tests.analysis.notebooks import kernel

PUBLISHED = Estimate(73.6, 72.1, 75.1)


@pytest.mark.parametrize(
    ("low", "high", "figure", "exceeds", "reaches"),
    [
        (0.25, 3, verdicts.ZERO, "supported", "supported"),
        (0.15, 3, verdicts.ZERO, "undecided", "consistent"),
        (-3, 0.25, verdicts.ZERO, "undecided", "consistent"),
        (-3, 0.15, verdicts.ZERO, "undecided", "undecided"),
        (-3, -0.15, verdicts.ZERO, "undecided", "undecided"),
        (-3, -0.25, verdicts.ZERO, "contradicted", "contradicted"),
        (1.2, 1.97, exactly(2), "undecided", "undecided"),
        (74, 77, PUBLISHED, "supported", "supported"),
        (72, 75, PUBLISHED, "undecided", "consistent"),
        (70, 73, PUBLISHED, "undecided", "undecided"),  # below the figure, not its interval
        (68, 71.8, PUBLISHED, "contradicted", "contradicted"),
        (np.nan, np.nan, verdicts.ZERO, "undecided", "undecided"),
    ],
)
def test_no_verdict_rests_on_less_than_the_margin(low, high, figure, exceeds, reaches):
    ours = Estimate((low + high) / 2, low, high)
    assert verdicts.exceeds(ours, figure).word == exceeds
    assert verdicts.reaches(ours, figure).word == reaches


def test_a_low_score_on_what_a_model_calls_unambiguous_contradicts_nothing():
    words = [
        verdicts.reaches_on_unambiguous(Estimate(low + 1, low, low + 2), PUBLISHED).word
        for low in (50, 73, 80)
    ]
    assert words == ["undecided", "consistent", "supported"]


def test_no_score_supports_a_ceiling_and_a_clearly_higher_one_contradicts_it():
    words = [
        verdicts.stays_below(Estimate(low + 3, low, low + 6), exactly(80)).word
        for low in (50, 80.1, 80.3)
    ]
    assert words == ["undecided", "undecided", "contradicted"]


@pytest.mark.parametrize(
    ("ours", "text"),
    [
        (Estimate(1.59, 1.21, 1.97), "1.59 [1.21, 1.97]"),
        (Estimate(3.1, 2.18, 4.0), "3.10 [2.18, 4.00]"),  # just short of the margin
        (Estimate(2.84, 1.03, 4.65), "2.8 [1.0, 4.7]"),
    ],
)
def test_an_estimate_shows_the_digits_that_decide(ours, text):
    assert verdicts.in_enough_digits(ours, exactly(2)) == text


def test_newcombes_interval_has_its_textbook_value():
    difference = intervals.unpaired(intervals.wilson(80, 70), intervals.wilson(60, 80))
    assert f"{difference:.2f}" == "20.00 [5.24, 33.39]"


@pytest.fixture
def small():
    return Study("demo", demo_passages=20).data


@pytest.fixture
def full_size(small):
    return replace(small, family="cnn", origin="rebuilt", has_text=False)


def measured(**values):
    return [
        Measured(split, "", 100, Estimate(value, value - 1, value + 1))
        for split, value in values.items()
    ]


def claim(**fields):
    return claims.Claim("i", "A beats B", "+5", "The lead", decided_on="wide", **fields)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"evidence": measured(wide=3, test=0)}, "supported"),
        ({"evidence": measured(wide=0, test=3)}, "undecided"),
        ({"evidence": measured(wide=-3, test=0)}, "contradicted"),
        ({"evidence": measured(wide=-3, test=3)}, "undecided (test says the opposite of wide)"),
        ({"evidence": measured(test=3)}, "not yet run (there is no score on wide)"),
        ({"findings": {"Ours": measured(wide=3)}}, "not yet run (there is no score on wide)"),
        ({"evidence": measured(wide=3), "findings": {"Ours": measured(wide=-3)}}, "supported"),
        (
            {"evidence": measured(wide=3), "withheld": Verdict("not yet run", "1 seed")},
            "not yet run (1 seed)",
        ),
    ],
)
def test_one_split_decides_and_a_finding_never_does(fields, expected, full_size):
    assert str(claims.verdict_on(claim(**fields), full_size)) == expected


def test_a_verdict_on_categories_says_whose_they_are(full_size):
    labelled = measured(eval=-3)[0]._replace(labels="model-labelled")
    on_labels = replace(claim(evidence=[labelled]), decided_on=labelled.name)
    assert str(claims.verdict_on(on_labels, full_size)) == (
        "contradicted (on model-labelled categories, which need not match the authors')"
    )


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({}, "generated text"),
        ({"origin": "official", "family": "cbt_ne"}, "CNN and Daily Mail"),
        ({"origin": "rebuilt", "family": "cnn"}, "part of the training set"),
        ({"origin": "official", "family": "cnn", "splits": {}}, "nothing is trained"),
    ],
)
def test_only_news_of_full_size_gives_verdicts(changes, reason, small):
    verdict = claims.verdict_on(claim(evidence=measured(wide=9)), replace(small, **changes))
    assert verdict.word == "cannot be tested here" and reason in verdict.reason


def test_the_published_figures_are_the_papers(small):
    assert published.on_test(["window_memnet_selfsup", "deep_lstm"], small).value == 66.8
    dailymail = replace(small, family="dailymail")
    assert published.on_test(["window_memnet_selfsup", "deep_lstm"], dailymail).value == 62.2
    totals = [
        published.in_table_6(system, published.TABLE_6).value
        for system in ("classifier", "stanford_reader")
    ]
    assert totals == [66, 74]


@pytest.mark.parametrize("variant", ["papers_recipe", "papers_tanh"])
@pytest.mark.parametrize(
    ("name", "family"),
    [
        ("cnn", "cnn"),
        ("cnn_full", "cnn"),
        ("dailymail", "dailymail"),
        ("dailymail_full", "dailymail"),
    ],
)
def test_the_variants_are_the_papers_recipe_unless_they_are_changed(name, family, variant, small):
    data = replace(small, family=family)
    settings = Study(name).spec("stanford_reader", variant).settings
    ablated = ["attention"] if variant == "papers_tanh" else []
    assert published.is_papers_recipe(settings, data, ablated)
    changes = {"epochs": 2, "max_updates": 9, "patience_epochs": 1, "train_fraction": 0.1}
    changes |= {"embeddings": "random", "relabel": False, "hidden_size": 64}
    for setting, value in changes.items():
        changed = settings.but(**{setting: value})
        assert not published.is_papers_recipe(changed, data, ablated), setting


def make_up(study, variant, seeds, share, same_mistakes=False, curve=(40, 60, 70), **changes):
    """Store runs of a variant that get a share of the questions right, at random."""
    for seed in range(seeds):
        spec = study.spec("stanford_reader", variant, **changes)
        spec = spec.with_seed(study.settings.seed + seed)
        folder = study.store.folder / f"stanford_reader-{digest(spec.choices)}"
        folder.mkdir(parents=True)
        rng = np.random.default_rng(0 if same_mistakes else [seed, round(100 * share)])
        for split, corpus in study.data.reported.items():
            scores = scores_with(corpus, rng.random(len(corpus)) < share)
            Predictions(corpus, scores).write(folder, split)
        history = [
            {"updates": 10 * epoch, "epoch": epoch + seed / 10, "dev_accuracy": accuracy}
            for epoch, accuracy in enumerate(curve, 1)
        ]
        record = Record(
            id=folder.name,
            kind="reader",
            system="stanford_reader",
            name="stanford_reader",
            title="Stanford reader",
            settings=spec.hyperparameters,
            corpus=study.data_hash,
            ablation=True,
            history=history,
            has_weights=False,
        )
        study.store.finish(record)


def test_the_papers_recipe_leads_table_2_but_a_short_run_of_it_is_left_out():
    short = Study("reference", seed=100, epochs=2)  # seeds that no shipped run has
    make_up(short, "papers_recipe", 1, 0.6)
    assert rows.exact_row(short, "stanford_reader", "papers_recipe").runs
    assert not rows.papers_row(short).runs
    assert not any(row.title.startswith(rows.PAPERS_READER) for row in rows.table_2_rows(short))

    study = Study("reference", seed=200)
    make_up(study, "papers_recipe", 2, 0.7)
    single, ensemble, third = rows.table_2_rows(study)[:3]
    assert (single.title, len(single.runs)) == (rows.PAPERS_READER, 2)
    assert third.system == "max_frequency"
    assert [row.published(study.data, "test") for row in (single, ensemble)] == [73.6, 77.6]
    assert str(claims.missing(single, 5)).endswith("2 of 5 seeds)")
    assert claims.missing(single, 2) is None
    no_runs = claims.missing(rows.papers_row(study, output_layer=True), 3)
    assert no_runs.reason == f"{rows.PAPERS_READER} (with the extra layer): 0 of 3 seeds"

    make_up(study, "papers_recipe", 2, 0.7, curve=(30, 40, 50, 60, 65), relabel=False)
    (saved,) = evidence.epochs_saved(single, rows.papers_row(study, relabel=False), study.data)
    assert saved.estimate.value == pytest.approx(5 - 3) and 0 < saved.estimate.low < 2


def test_categories_pick_their_questions_and_the_hardest_are_those_least_believed():
    study = Study("demo", demo_passages=100)
    data = study.data
    row = rows.row_of(study.run("word_distance"))
    right = row.runs[0].correct(data.dev)
    categories = np.where(right, "paraphrasing", "ambiguous_hard")
    labels = Labels("made up", by_question({"dev": categories}))
    easy = evidence.in_categories(labels, ["paraphrasing"], data)
    hard = evidence.in_categories(labels, ["ambiguous_hard"], data)
    (on_easy,) = evidence.accuracy(row, easy)
    assert (on_easy.name, on_easy.n, on_easy.estimate.value) == ("dev, made up", right.sum(), 100)
    assert evidence.gap(row, easy, hard)[0].estimate.value == 100

    (overall,) = evidence.unanswerable_share(labels, data)
    (final,) = evidence.unanswerable_share(evidence.hardest(row, labels, 20, data), data)
    assert final.n == round(len(right) / 5) and final.estimate.value > overall.estimate.high
    absent = rows.exact_row(study, "classifier")
    assert not evidence.accuracy(absent, easy) and not evidence.hardest(absent, labels, 20, data)


# By the start of a claim: its verdict if the paper's recipe scores 97%, and if every seed gives
# the same answers and scores 50%.
EXPECTED = {
    "The reader beats every earlier": ("supported", "contradicted"),
    "The reader reaches": ("supported", "contradicted"),
    "The reader leads": ("supported", "contradicted"),
    "The reader beats the classifier": ("supported", "contradicted"),
    "An ensemble": ("supported", "contradicted"),
    "Bilinear attention": ("supported", "contradicted"),
    "Dropping the extra layer": ("not yet run", "not yet run"),
    "Relabeling raises": ("cannot be tested here", "cannot be tested here"),
    "On paraphrases": ("supported", "contradicted"),
    "Its lead on paraphrases": ("supported", "contradicted"),
    "With single sentences": ("supported", "contradicted"),
    "The reader does worse": ("undecided", "undecided"),
    "On single-sentence": ("supported", "undecided"),
    "Systems are unlikely": ("contradicted", "undecided"),
    "Most of the final": ("cannot be tested here", "cannot be tested here"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("case", "share"), [(0, 0.97), (1, 0.5)])
def test_the_notebooks_give_verdicts_once_the_runs_exist(case, share):
    study = Study("reference")
    make_up(study, "papers_recipe", 5, share, same_mistakes=share == 0.5)
    make_up(study, "papers_tanh", 3, 0.7)
    make_up(study, "papers_recipe", 3, share - 0.15, single_sentences=True)
    for number in verdicts.TABLES:
        with kernel() as lab:
            lab.text(number)
    saved = pd.concat(
        pd.read_csv(study.folder / "tables" / f"{name}.csv") for name in verdicts.TABLES.values()
    )
    found = {start: set(saved.verdict[saved.claim.str.startswith(start)]) for start in EXPECTED}
    assert found == {start: {words[case]} for start, words in EXPECTED.items()}
    assert set(saved.source[saved.decides]) == {verdicts.REPRODUCTION}
    main_claims = saved[saved.is_main].drop_duplicates("claim")
    assert list(main_claims.conclusion) == list(verdicts.CONCLUSIONS)
