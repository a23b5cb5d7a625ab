import json

import pandas as pd
from bs4 import BeautifulSoup

from rclib import Study
from rclib.lab.analysis.mistakes import rules
from rclib.lab.report import browser


def test_a_tie_is_explained_by_the_stored_choice():
    shares = pd.DataFrame(
        {"frequency": [1.0, 2.0, 2.0, 0.5]}, ["@entity1", "@entity12", "@entity6", "@entity2"]
    )
    for choice in ("@entity6", "@entity12"):
        assert browser._compared(shares, ["@entity1"], choice) == [["@entity1", 1.0], [choice, 2.0]]
    assert browser._compared(shares, ["@entity6"], "@entity6") == [
        ["@entity6", 2.0],
        ["@entity12", 2.0],
    ]


def test_every_explanation_is_of_the_stored_choice_and_a_sample_has_no_other_choices():
    def first(question):
        return question.candidates[0]

    study = Study("demo", demo_passages=60, parser="none")
    runs = {
        "classifier": study.run("classifier", trees=2, leaves=2),
        "first": study.run(first, sample=5),
    }
    labels = rules.rule_labels(study.data)
    markup = browser.browser_html(
        runs, study.data, [labels], pd.DataFrame({"any": 1}, labels.categories.index)
    )
    questions = json.loads(BeautifulSoup(markup, "html.parser").script.text)["questions"]
    stored = [
        choice
        for corpus in study.data.scored.values()
        for choice in runs["classifier"].predictions(corpus).prediction
    ]
    assert [question["choices"][0] for question in questions] == stored
    assert all(q["choices"][0] in [marker for marker, *_ in q["shares"][0][2]] for q in questions)
    assert sum(question["choices"][1] is not None for question in questions) == 5 * len(
        study.data.scored
    )
