import json
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from rclib.data.questions import Question
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis import intervals
from rclib.lab.analysis.mistakes import breakdowns, ceiling, labels, probes, rules, widget
from rclib.lab.analysis.mistakes.categories import AUTHORS_LABELS, MODEL_LABELS
from rclib.lab.analysis.mistakes.label_files import read_labels, save_label
from rclib.lab.analysis.mistakes.labels import (
    Labels,
    authors_labels,
    by_question,
    file_labels,
    known_labels,
)
from rclib.lab.analysis.mistakes.widget import Labeller
from rclib.lab.report import browser
from rclib.lab.runs.predictions import Predictions
from rclib.lab.runs.study import Study
from rclib.util import machine
from tests.analysis.made_up import MadeUp
from tests.analysis.notebooks import functions

CHAPTER_6 = functions("06")

PASSAGE = (
    "@entity7 opened a bakery in @entity2 . it rained all day . "
    "the old mayor , @entity5 , praised @entity7 warmly . @entity9 stayed home ."
)
ASKED = {
    "exact_match": ("@placeholder opened a bakery", "@entity7"),
    "one_sentence": ("mayor @placeholder praises a baker", "@entity5"),
    "partial_overlap": ("bakery draws huge crowds to @placeholder", "@entity2"),
    "spread": ("mayor warmly praised new bakery of @placeholder", "@entity2"),
    "no_evidence": ("@placeholder opened a bakery", "@entity9"),
}
QUESTIONS = [Question(name, PASSAGE, *asked) for name, asked in ASKED.items()]


def first_mention(corpus):
    return Predictions(corpus, corpus.normalise(1 / (1 + corpus.candidate_numbers())))


def stored_for(*corpora):
    """A run that has predictions for the questions of these corpora alone."""
    known = {(corpus.store.fingerprint, row) for corpus in corpora for row in corpus.rows}

    def predict(corpus):
        if all((corpus.store.fingerprint, row) in known for row in corpus.rows):
            return first_mention(corpus)
        return None

    return MadeUp("File", predict)


RUNS = {"First": MadeUp("First", first_mention)}


@pytest.fixture(autouse=True)
def clicks_are_never_queued(monkeypatch):
    monkeypatch.setattr(widget, "QUEUED", 0)


def dataset(**splits):
    return Dataset(
        "mine", None, "custom", {split: corpus_of(questions) for split, questions in splits.items()}
    )


def labels_of(*categories):
    return Labels("made up", by_question({"dev": np.array(categories)}))


def test_each_rule_finds_its_question():
    assert list(rules.categories(corpus_of(QUESTIONS))) == list(ASKED)


def test_stop_words_alone_are_no_evidence():
    question = Question("q", "it was in @entity1 . @entity2", "it was in @placeholder", "@entity1")
    assert list(rules.categories(corpus_of([question]))) == ["no_evidence"]


def test_an_excerpt_has_both_sentences():
    assert rules.excerpt(corpus_of(QUESTIONS), 3).passage.startswith(
        "@entity7 opened a bakery in @entity2 . … the old"
    )


def test_the_authors_labels_join_the_dev_set_by_name():
    published = read_labels(AUTHORS_LABELS)
    dev = [
        replace(QUESTIONS[0 if kind == "exact_match" else 1], id=id)
        for id, kind in published.items()
    ]
    data = dataset(dev=[QUESTIONS[2], *dev[::-1]], test=QUESTIONS)
    found = authors_labels(data)
    table = breakdowns.rates(found.groups, RUNS, data)
    assert "Of the 100 rows (labels by the paper's authors), 100 name" in found.note
    assert list(table["questions"]) == [13, 41, 19, 2, 8, 17, 100]
    assert [cell.split()[0] for cell in table["First"]] == ["100", *"00000", "13"]
    assert not authors_labels(dataset(dev=QUESTIONS))


def test_a_name_in_two_splits_labels_one_question(tmp_path):
    (tmp_path / "labels.csv").write_text("filename,category\nspread,4\nelsewhere,1\n")
    found = file_labels(
        tmp_path / "labels.csv", dataset(dev=QUESTIONS, test=QUESTIONS[3:]), "labels in labels.csv"
    )
    assert found.categories.to_dict() == {("test", 0): "multiple_sentences"}
    assert "Of the 2 rows (labels in labels.csv), 1 name" in found.note


def test_without_the_text_a_label_is_joined_by_its_id_alone(tmp_path):
    save_label(tmp_path / "labels.csv", "spread", "partial_clue", hashed="q123")
    data = dataset(dev=QUESTIONS)
    assert not file_labels(tmp_path / "labels.csv", data, "")
    found = file_labels(tmp_path / "labels.csv", replace(data, has_text=False), "")
    assert found.categories.to_dict() == {("dev", 3): "partial_clue"}


def test_known_categories_come_from_the_last_split_that_has_any():
    data = dataset(
        dev=[QUESTIONS[0], replace(QUESTIONS[1], category="paraphrasing")], eval=QUESTIONS
    )
    assert known_labels(data).categories.to_dict() == {("dev", 1): "paraphrasing"}


def test_kappa_discounts_chance():
    assert breakdowns.kappa(pd.Series([*"aabb"]), pd.Series([*"abbb"])) == 0.5
    assert np.isnan(breakdowns.kappa(pd.Series(["a"]), pd.Series(["a"])))


def test_ranges_keep_ties_together():
    table = CHAPTER_6.by_range(pd.Series([1, 1, 1, 1, 1, 2, 4, 9]), np.arange(8) < 5)
    assert table.value.to_dict() == {"1 (n = 5)": 100, "2 (n = 1)": 0, "4–9 (n = 2)": 0}


def test_calibration_error_is_the_gap_to_accuracy():
    groups, error = CHAPTER_6.calibration(RUNS["First"].predictions(corpus_of(QUESTIONS)))
    assert [*groups.confidence, *groups.value, error] == pytest.approx([48, 20, 28])


def test_probes_keep_what_they_say():
    shown = {name: probes.reduced(corpus_of(QUESTIONS), name)[1] for name in probes.PROBES}
    assert shown["Best sentence"].passage == "the old mayor , @entity5 , praised @entity7 warmly ."
    assert shown["Best three sentences"].passage == PASSAGE.replace("it rained all day . ", "")
    assert shown["Five-word windows"].passage == PASSAGE.replace(
        "rained all day . the old ", ""
    ).removesuffix(" .")
    assert shown["Shuffled sentences"].passage != PASSAGE
    assert sorted(f"{shown['Shuffled sentences'].passage} ".split(". ")) == sorted(
        f"{PASSAGE} ".split(". ")
    )
    assert (shown["No question"].passage, shown["No question"].question) == (
        PASSAGE,
        "@placeholder",
    )


@pytest.mark.parametrize("name", probes.PROBES)
def test_no_probe_uses_the_answer(name):
    first, *_, last = probes.reduced(corpus_of(QUESTIONS), name)
    assert (first.passage, first.question, first.answer) == (last.passage, last.question, None)


def test_probes_compare_markers_and_count_a_lost_answer_as_wrong():
    results = probes.measure(RUNS, corpus_of(QUESTIONS).take([4, 1])).set_index("probe")
    assert results.accuracy["Full passage"] == 0
    assert list(results.loc[probes.BEST, ["answer survives", "accuracy", "value"]]) == [50, 50, 50]


def test_probes_have_ids_of_their_own_and_stored_predictions_serve_for_them():
    data = dataset(dev=QUESTIONS)
    sets = probes.probe_sets(data)
    ids = [id for corpus in (data.dev, *sets.values()) for id in corpus.ids]
    assert len(set(ids)) == 30 and "spread~best-sentence" in ids
    runs = {**RUNS, "File": stored_for(data.dev, sets["no-question"])}
    results = probes.measure(runs, probes.sample_of(data))
    assert (
        list(results.probe["File"]) == ["Full passage", probes.NO_QUESTION]
        and len(results.probe["First"]) == 6
    )


def held(markup):
    page = BeautifulSoup(markup, "html.parser")
    return page.b.text, json.loads(page.select_one('script[type="application/json"]').text)


def test_a_run_on_one_split_is_counted_on_that_split_alone():
    data = dataset(dev=QUESTIONS, test=QUESTIONS[:2])
    runs = {**RUNS, "File": stored_for(data.dev)}
    ruled = rules.rule_labels(data)
    correct = breakdowns.outcomes(runs, data)
    assert breakdowns.counts(ruled.within("dev").groups, runs, data).loc["All", "File"] == 1
    assert "File" not in breakdowns.counts(ruled.groups, runs, data)
    assert breakdowns.rates(ruled.groups, runs, data).loc["All", "File"] == "20 [4, 62] (n = 5)"
    _, content = held(browser.browser_html(runs, data, [ruled], correct))
    choices = [question["choices"][1] for question in content["questions"]]
    assert choices == ["@entity7"] * 5 + [None] * 2


def test_the_browser_holds_all_that_fits_and_else_covers_the_categories(monkeypatch):
    long = [
        replace(q, id=f"{q.id}{n}", passage=f"{PASSAGE} {q.id}{n}" + " é" * 900)
        for q in QUESTIONS
        for n in range(6)
    ]
    data = dataset(dev=long)
    arguments = (RUNS, data, [rules.rule_labels(data)], breakdowns.outcomes(RUNS, data))
    said, content = held(browser.browser_html(*arguments))
    assert (said, [question["id"] for question in content["questions"]]) == (
        "All 30 questions",
        list(data.dev.ids),
    )
    monkeypatch.setattr(browser, "MAX_BYTES", 20_000)
    said, content = held(browser.browser_html(*arguments))
    assert said == "5 of 30 questions"
    assert len({question["kinds"][0] for question in content["questions"]}) == 5
    assert all(q["id"] in content["passages"][q["passage"]][0] for q in content["questions"])


def test_the_browser_shows_the_attention_that_a_reader_has_on_the_questions_where_they_lie():
    study = Study("demo", demo_passages=30, max_updates=1)
    reader, some = study.run("stanford_reader").system, study.data.dev.take([5, 0, 2])
    for i, weights in enumerate(browser._attention(reader, some)):
        assert weights == pytest.approx(reader.attention(some, i)[: some.passage_lengths[i]])


def test_table_4_keeps_a_category_with_no_question():
    page = BeautifulSoup(
        browser.table_4(labels_of("partial_clue"), dataset(dev=QUESTIONS)), "html.parser"
    )
    assert len(page.select("i")) == 6
    assert page.text.count("none of these questions") == 5


def test_the_manual_gives_the_model_labelled_figures():
    data = dataset(eval=[replace(QUESTIONS[0], id=id) for id in read_labels(MODEL_LABELS)])
    read = labels.model_labels(data)
    assert (len(read), read.source) == (553, "model-labelled")
    manual = (machine.shipped() / "docs" / "error-analysis.md").read_text(encoding="utf-8")
    for title, share in breakdowns.rates(read.groups, RUNS, data)["share (%)"].drop("All").items():
        assert f"| {title} | {share} |" in manual
    assert f"| {intervals.accuracy(read.unanswerable):.0f} |" in manual


def test_only_real_cnn_questions_can_test_the_ceiling():
    custom = dataset(dev=QUESTIONS)
    assert ceiling.is_real_cnn(replace(custom, family="cnn", origin="partial"))
    assert not ceiling.is_real_cnn(replace(custom, family="cnn", origin="rebuilt"))
    assert not ceiling.is_real_cnn(custom)


def test_no_click_labels_a_question_that_was_not_shown(tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(widget, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(widget, "QUEUED", 0.1)
    labeller = Labeller(corpus_of(QUESTIONS), tmp_path / "labels.csv")

    def click(button, after):
        now[0] += after
        button.click()

    click(labeller.buttons["exact_match"], after=5)
    click(labeller.buttons["paraphrasing"], after=0.01)  # it waited for the kernel
    click(labeller.buttons["exact_match"], after=0.3)  # a double click
    first = {labeller.sample.ids[0]: "exact_match"}
    assert (read_labels(labeller.path), labeller.at) == (first, 1)

    click(labeller.buttons["exact_match"], after=5)
    assert len(read_labels(labeller.path)) == 2
    click(labeller.back, after=5)
    click(labeller.buttons[""], after=5)
    assert (read_labels(labeller.path), labeller.at) == (first, 1)


def test_the_widget_has_an_example_of_each_category_and_keeps_its_buttons(tmp_path):
    labeller = Labeller(corpus_of(QUESTIONS), tmp_path / "labels.csv")
    guide, _, _, choices, _ = labeller.children
    assert guide.value.count("@placeholder") == 6
    buttons = choices.children
    buttons[0].click()
    assert labeller.at == 1 and choices.children == buttons
    assert not any(button.disabled for button in buttons)  # which would lose the focus


def test_a_label_stays_with_its_question_in_a_new_file_and_under_another_seed(tmp_path):
    first, second = (
        Study("demo", demo_passages=20, split_seed=n, labels=tmp_path / "new.csv") for n in (0, 1)
    )
    (empty,) = labels.own_labels(first)
    assert not empty and "is new" in empty.note
    for study, category in ((first, "exact_match"), (second, "partial_clue")):
        labeller = Labeller(study.data.dev, labels.widget_file(study))
        assert "0 labelled" in labeller.status.value
        for _ in study.data.dev:
            labeller.buttons[category].click()
            labeller.skip.click()
            labeller.back.click()
    assert set(first.data.dev.ids) & set(second.data.dev.ids)
    for study, category in ((first, "exact_match"), (second, "partial_clue")):
        (found,) = labels.own_labels(study)
        assert list(found.categories) == [category] * len(study.data.dev)


def test_the_widget_saves_resumes_and_corrects(tmp_path):
    corpus = corpus_of(QUESTIONS)
    file = tmp_path / "new" / "labels.csv"
    first = Labeller(corpus, file, size=3)
    assert not file.parent.exists()
    first.buttons["exact_match"].click()
    second = Labeller(corpus, file, size=3)
    assert "Question 2 of 3" in second.status.value
    second.buttons["paraphrasing"].click()
    first.back.click()
    first.buttons["partial_clue"].click()
    assert read_labels(file) == dict(
        zip(first.sample.ids[:2], ["partial_clue", "paraphrasing"], strict=True)
    )
    assert "Question 3 of 3" in first.status.value


def test_the_widget_says_when_it_cannot_save(tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n")
    widget = Labeller(corpus_of(QUESTIONS), tmp_path / "other.csv")
    widget.buttons["exact_match"].click()
    assert "Not saved" in widget.status.value
    assert widget.at == 0


def test_the_probe_by_category_adds_up_to_the_probe_on_all():
    data = dataset(dev=QUESTIONS)
    table = probes.by_category(RUNS, [rules.rule_labels(data)], data).set_index("category")
    whole = probes.measure(RUNS, data.dev).set_index("probe")
    assert table.loc["All", "full passage"] == whole.accuracy["Full passage"]
    assert table.loc["All", "best sentence"] == whole.accuracy[probes.BEST]
    assert table.loc["All", "answer survives"] == whole["answer survives"][probes.BEST]
    assert table["answer survives"][["Exact match", "No evidence"]].tolist() == [100, 0]
    assert table.drop("All").value.mean() == pytest.approx(table.value["All"])


def test_any_of_several_answers_is_right():
    data = dataset(dev=[replace(QUESTIONS[1], other_answers=("@entity7",)), QUESTIONS[1]])
    assert probes.measure(RUNS, data.dev).set_index("probe").accuracy[probes.NO_QUESTION] == 50
    markup = browser.browser_html(
        RUNS, data, [rules.rule_labels(data)], breakdowns.outcomes(RUNS, data)
    )
    assert held(markup)[1]["questions"][0]["answers"] == ["@entity5", "@entity7"]
