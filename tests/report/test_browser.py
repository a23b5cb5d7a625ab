"""What the example browser is given to show. test_in_browsers.py uses it."""

import json

import numpy as np
import pandas as pd
from bs4 import BeautifulSoup

from rclib import Study
from rclib.lab.analysis.mistakes import rules
from rclib.lab.report import browser


def test_explanations_and_ties_are_those_of_the_stored_choices():
    def first(question):
        return question.candidates[0]

    study = Study("demo", demo_passages=60, parser="none")
    classifier = study.run("classifier", trees=2, leaves=2)  # so few that it often ties
    runs = {"classifier": classifier, "first": study.run(first, sample=5)}
    labels = rules.rule_labels(study.data)
    correct = pd.DataFrame({"any": 1}, labels.categories.index)
    markup = browser.browser_html(runs, study.data, [labels], correct)
    questions = json.loads(BeautifulSoup(markup, "html.parser").script.text)["questions"]

    choices = []
    rivals_in_a_tie = []
    for corpus in study.data.scored.values():
        choices += list(classifier.predictions(corpus).prediction)
        for scores in np.split(classifier.scores(corpus), corpus.offsets[1:-1]):
            rivals_in_a_tie.append(np.sum(scores == scores.max()) - 1)
    assert [question["choices"][0] for question in questions] == choices
    assert [len(question["ties"][0]) for question in questions] == rivals_in_a_tie
    assert any(rivals_in_a_tie)

    for question in questions:
        _, _, compared = question["shares"][0]
        assert question["choices"][0] in [marker for marker, *_ in compared]
        assert question["ties"][1] == []
    sampled = [question for question in questions if question["choices"][1] is not None]
    assert len(sampled) == 5 * len(study.data.scored)
