from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from bs4 import BeautifulSoup

from rclib.analysis.mistakes import breakdowns, probes, rules
from rclib.analysis.mistakes.categories import AUTHORS_LABELS
from rclib.analysis.mistakes.label_files import read_labels
from rclib.analysis.mistakes.labels import Agreement, Labels, authors_labels, by_question, file_labels, known_labels
from rclib.analysis.mistakes.widget import Labeller
from rclib.data.datasets import Dataset
from rclib.data.prepare import corpus_of
from rclib.data.questions import Question
from rclib.report import browser
from rclib.runs.store import Run
from rclib.runs.study import Study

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


class FirstMention(Run):
    """Chooses the entity that comes first."""

    def __init__(self):
        self.name, self.system = "first", None

    def scores(self, corpus):
        return corpus.normalise(1 / (1 + corpus.candidate_numbers()))


RUNS = {"First": FirstMention()}


def dataset(**splits):
    return Dataset("mine", None, "custom", {split: corpus_of(questions) for split, questions in splits.items()})


def labels_of(*categories):
    return Labels("made up", by_question({"dev": np.array(categories)}))


def test_each_rule_finds_its_question():
    assert list(rules.categories(corpus_of(QUESTIONS))) == list(ASKED)


def test_stop_words_alone_are_no_evidence():
    question = Question("q", "it was in @entity1 . @entity2", "it was in @placeholder", "@entity1")
    assert list(rules.categories(corpus_of([question]))) == ["no_evidence"]


def test_an_excerpt_has_both_sentences():
    assert rules.excerpt(corpus_of(QUESTIONS), 3).passage.startswith("@entity7 opened a bakery in @entity2 . … the old")


def test_the_authors_labels_join_the_dev_set_by_name():
    published = read_labels(AUTHORS_LABELS)
    dev = [replace(QUESTIONS[0 if kind == "exact_match" else 1], id=id) for id, kind in published.items()]
    data = dataset(dev=[QUESTIONS[2], *dev[::-1]], test=QUESTIONS)
    found = authors_labels(data)
    table = breakdowns.by_category(found, breakdowns.outcomes(RUNS, data), beside_paper=True)
    assert "Of the 100 labels by the paper's authors, 100 name" in found.note
    assert list(table["Ours", "questions"]) == [13, 41, 19, 2, 8, 17, 100]
    assert [cell.split()[0] for cell in table["Ours", "First"]] == ["100", *"00000", "13"]
    assert not authors_labels(dataset(dev=QUESTIONS))


def test_a_name_in_two_splits_labels_one_question(tmp_path):
    (tmp_path / "labels.csv").write_text("filename,category\nspread,4\nelsewhere,1\n")
    found = file_labels(tmp_path / "labels.csv", dataset(dev=QUESTIONS, test=QUESTIONS[3:]))
    assert found.categories.to_dict() == {("test", 0): "multiple_sentences"}
    assert "Of the 2 labels in labels.csv, 1 name" in found.note
    assert "1 name several" in found.note


def test_known_categories_come_from_the_last_split_that_has_any():
    data = dataset(dev=[QUESTIONS[0], replace(QUESTIONS[1], category="paraphrasing")], eval=QUESTIONS)
    assert known_labels(data).categories.to_dict() == {("dev", 1): "paraphrasing"}


def test_kappa_discounts_chance():
    a, b = "exact_match", "paraphrasing"
    agreement = Agreement(labels_of(a, a, b, b, b), labels_of(a, b, b, b))
    assert (len(agreement), agreement.share.value, agreement.kappa) == (4, 75, 0.5)
    assert agreement.table.loc["Exact match", "Paraphrasing"] == 1
    assert Agreement(labels_of(a), labels_of(a)).kappa is None
    assert "no question in common" in str(Agreement(labels_of(a), labels_of(a).within("test")))


def test_ranges_keep_ties_together():
    table = breakdowns.by_measure(pd.Series([1, 1, 1, 1, 1, 2, 4, 9]), pd.DataFrame({"s": [True] * 5 + [False] * 3}))
    assert table.loc["s"].value.to_dict() == {"1 (n = 5)": 100, "2 (n = 1)": 0, "4–9 (n = 2)": 0}


def test_calibration_error_is_the_gap_to_accuracy():
    summary = breakdowns.calibration_summary(breakdowns.calibration(RUNS, corpus_of(QUESTIONS)))
    assert list(summary.loc["First"]) == pytest.approx([48, 20, 28])


def test_probes_keep_what_they_say():
    shown = {name: probes.reduced(corpus_of(QUESTIONS), name)[1] for name in probes.PROBES}
    assert shown["Best sentence"].passage == "the old mayor , @entity5 , praised @entity7 warmly ."
    assert shown["Best three sentences"].passage == PASSAGE.replace("it rained all day . ", "")
    assert shown["Five-word windows"].passage == PASSAGE.replace("rained all day . the old ", "").removesuffix(" .")
    assert shown["Shuffled sentences"].passage != PASSAGE
    assert sorted(f"{shown['Shuffled sentences'].passage} ".split(". ")) == sorted(f"{PASSAGE} ".split(". "))
    assert (shown["No question"].passage, shown["No question"].question) == (PASSAGE, "@placeholder")


@pytest.mark.parametrize("name", probes.PROBES)
def test_no_probe_uses_the_answer(name):
    first, *_, last = probes.reduced(corpus_of(QUESTIONS), name)
    assert (first.passage, first.question, first.answer) == (last.passage, last.question, None)


def test_probes_compare_markers_and_count_a_lost_answer_as_wrong():
    results = probes.probe(RUNS, corpus_of(QUESTIONS), np.array([4, 1])).loc["First"]
    assert results.accuracy[probes.FULL] == 0
    assert list(results.loc[probes.BEST, ["answer survives", "accuracy", "value"]]) == [50, 50, 50]


def test_only_baselines_are_run_unasked():
    runs, missing = breakdowns.find_runs(Study("demo", demo_passages=20, train_missing=True))
    assert (list(runs), len(missing)) == (["Exclusive frequency", "Word distance"], 2)


def test_the_browser_stays_small_and_covers_the_categories():
    long = [replace(q, id=f"{q.id}{n}", passage=PASSAGE + " é" * 9000) for q in QUESTIONS for n in range(6)]
    data = dataset(dev=long)
    markup = browser.browser_html(RUNS, data, [rules.rule_labels(data)], breakdowns.outcomes(RUNS, data))
    page = BeautifulSoup(markup, "html.parser")
    assert len(markup.encode()) < 600_000
    assert len({tag.text for tag in page.select(".category")}) == 5
    assert page.b.text == f"{len(page.select('.example'))} of 30 questions"


def test_the_widget_saves_resumes_and_corrects(tmp_path):
    corpus, file = corpus_of(QUESTIONS), tmp_path / "new" / "labels.csv"
    first = Labeller(corpus, file, size=3)
    assert not file.parent.exists()
    first.buttons["exact_match"].click()
    second = Labeller(corpus, file, size=3)
    assert "Question 2 of 3" in second.status.value
    second.buttons["paraphrasing"].click()
    first.back.click()
    first.buttons["partial_clue"].click()
    assert read_labels(file) == dict(zip(first.sample.ids[:2], ["partial_clue", "paraphrasing"], strict=True))
    assert "Question 3 of 3" in first.status.value


def test_the_widget_says_when_it_cannot_save(tmp_path):
    (tmp_path / "other.csv").write_text("a,b\n")
    widget = Labeller(corpus_of(QUESTIONS), tmp_path / "other.csv")
    widget.buttons["exact_match"].click()
    assert "Not saved" in widget.status.value
    assert widget.at == 0
