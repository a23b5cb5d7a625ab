import json

import numpy as np
import pytest

from rclib import RclibError, Study
from rclib.lab.replies import CutOff, Refused, Shortened
from rclib.lab.runs.calling import answer, call
from rclib.lab.systems.functions import Function


@pytest.fixture
def study():
    return Study("demo", demo_passages=40, parser="none")


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "runs" / "journal.jsonl"


def everything(splits):
    return {split: np.ones(len(corpus), bool) for split, corpus in splits.items()}


def replying(study, *replies):
    """A function that gives these replies in turn, and raises those that are exceptions."""
    waiting = list(replies)

    def function(question):
        reply = waiting.pop(0)
        if isinstance(reply, BaseException):
            raise reply
        return reply

    return Function(function, study.settings)


def test_each_kind_is_counted_and_only_a_refusal_is_left_out(study, journal):
    dev = study.data.dev.take(slice(7))
    right = [question.answer for question in dev]
    replies = [
        f"<think>{' or '.join(dev.candidates(0))}?</think> It is {right[0]}.",
        f"<think>It is {right[1]}",
        CutOff(),
        Refused("Filtered."),
        "Nobody.",
        Shortened({right[5]: 1.0}),
        right[6],
    ]
    splits = {"dev": dev}
    first = call(replying(study, *replies), splits, everything(splits), journal)
    from_the_journal = call(replying(study), splits, everything(splits), journal)
    for predictions, notes in (first, from_the_journal):
        assert predictions["dev"].correct.tolist() == [1, 0, 0, 0, 0, 1, 1]
        assert predictions["dev"].included.tolist() == [1, 1, 1, 0, 1, 1, 1]
        assert predictions["dev"].texts[:2] == [f"It is {right[0]}.", ""]
        assert notes == [
            "1 of 7 replies on dev name no candidate, or several.",
            "2 of 7 replies on dev were cut off, and count as wrong.",
            "1 of 7 questions on dev were refused, and are left out of the score. "
            'The first reason: "Filtered."',
            "1 of 7 prompts on dev were cut to fit the model's context.",
        ]
    unsaved = answer(replying(study, *replies), dev)
    assert unsaved.table().equals(first[0]["dev"].table())


def test_a_stopped_run_carries_on_and_asks_nothing_twice(study, journal):
    splits = {"dev": study.data.dev}
    included = {"dev": study.sample(study.data.dev, 5)}
    right = [question.answer for question in study.data.dev.take(included["dev"])]
    with pytest.raises(RclibError, match="ConnectionError"):
        call(replying(study, *right[:3], ConnectionError()), splits, included, journal)
    with journal.open("a") as file:
        file.write("[[0.0, 1")  # as a kill would leave it

    for remaining in (right[3:], []):
        predictions, notes = call(replying(study, *remaining), splits, included, journal)
        assert notes == []
        assert (predictions["dev"].correct == included["dev"]).all()


def test_a_journal_from_before_wide_and_thoughts(study, journal):
    dev = study.data.dev
    splits = {"test": dev.take([0]), "wide": dev.take([1]), "eval": dev.take([2])}
    lines = [
        [[], f"<think>{' or '.join(dev.candidates(0))}?</think>{dev[0].answer}"],
        [[float(marker == dev[2].answer) for marker in dev.candidates(2)], None],
    ]
    journal.parent.mkdir()
    journal.write_text("".join(json.dumps(line) + "\n" for line in lines))
    predictions, _ = call(replying(study, dev[1].answer), splits, everything(splits), journal)
    assert list(predictions) == list(splits)
    assert all(each.correct.all() for each in predictions.values())


@pytest.mark.parametrize("line", ["[[1.0], null]", "not JSON", "7"])
def test_a_damaged_journal_is_named(study, journal, line):
    journal.parent.mkdir()
    journal.write_text(f"{line}\n")
    with pytest.raises(RclibError, match=r"journal\.jsonl are damaged"):
        call(replying(study), study.data.scored, everything(study.data.scored), journal)


def test_a_split_that_is_refused_whole_has_no_score(study):
    dev, test = study.data.scored.values()
    refused = set(dev.ids)

    def choosy(question):
        if question.id in refused:
            raise Refused("Filtered.")
        return question.candidates[0]

    assert study.run(choosy).scored(test).all()
    assert study.results().dropna(subset="accuracy")["split"].tolist() == ["test"]
    refused.update(test.ids)
    with pytest.raises(RclibError, match=r"No question is left to score.*Filtered"):
        study.run(choosy)
