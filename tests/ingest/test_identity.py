"""A question is its content: it has its own names, and an id that does not depend on its place.

`fixtures/no_ids` has two invented files, and what release 0.3.0 (70bd21f) stored of them.
"""

import json
import random
from dataclasses import replace
from pathlib import Path

import pytest

from rclib import Settings, load_settings, predict
from rclib.data import articles
from rclib.data.questions import Question
from rclib.ingest.datasets import load_dataset, open_questions
from rclib.ingest.export import export
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.mistakes.label_files import read_labels, save_label, text_hash
from rclib.lab.analysis.mistakes.labels import file_labels
from rclib.lab.metrics import text_scores
from tests.made import question_file, write_files

STORED = Path(__file__).parents[1] / "fixtures" / "no_ids"
SALES = [("Voss", "Aldous"), ("Aldous", "Voss"), ("Quill", "Orme")]
MARKED = "@entity0 sold it to @entity1 . later @entity1 left ."


def load(path, **changes):
    return load_dataset(load_settings("demo", data_path=path, parser="rules", **changes))


def jsonl(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def sale(form, number, seller, buyer):
    """A file whose wording is the same for every seller and buyer."""
    text = f"Then {seller} sold it to {buyer} . Later , {buyer} left ."
    names = {"@entity0": seller, "@entity1": buyer}
    row = {"passage": text, "question": "___ bought it", "answer": buyer}
    if form == "deepmind":
        question = Question("q", MARKED, "@placeholder bought it", "@entity1", names=names)
        return f"{number}.question", question_file(question)
    if form == "cbt":
        return f"{number}.txt", f"1 {text}\n2 XXXXX bought it\t{buyer}\t\t{seller}|{buyer}\n"
    changes = {
        "plain": {},
        "candidates": {"candidates": [seller, buyer]},
        "names": {"passage": MARKED, "answer": "@entity1", "names": names},
    }
    if form == "record":
        row = {"passage": text, "query": "@placeholder bought it", "entities": [seller, buyer]}
        row["answers"] = [buyer]
    return f"{number}.jsonl", jsonl([row | changes.get(form, {})])


@pytest.mark.parametrize("form", ["plain", "candidates", "names", "cbt", "record", "deepmind"])
def test_passages_that_differ_only_in_their_names_keep_their_own(tmp_path, form):
    files = dict(sale(form, number, *pair) for number, pair in enumerate(SALES))
    folder = write_files(tmp_path / "test", files)
    buyers = [buyer for _, buyer in SALES]
    test = load(folder).splits["test"]
    assert len(set(test.passages)) == 1 and len(set(test.ids)) == 3
    assert [question.names[question.answer] for question in test] == buyers

    export({"test": test}, tmp_path / "out")
    back = load(tmp_path / "out").splits["test"]
    assert [question.names[question.answer] for question in back] == buyers
    if form == "record":
        assert text_scores(test, test.markers(test.answers)).exact_match.tolist() == [100] * 3
    if form not in ("names", "deepmind"):
        table = predict("max_frequency", folder, parser="rules")
        assert dict(zip(table.id, table.prediction, strict=True)) == dict(
            zip(test.ids, buyers, strict=True)
        )


def test_the_fingerprint_covers_a_questions_own_names_unless_a_story_was_respelt():
    def corpus(prefix, *names):
        return corpus_of(
            Question(f"{prefix}-{i}", MARKED, "@placeholder", names={"@entity0": name})
            for i, name in enumerate(names)
        )

    assert corpus("q", "Ann", "Zoe").fingerprint != corpus("q", "Bo", "Zoe").fingerprint
    respelt = corpus("a" * 40, "HARARE", "Harare")
    assert respelt.fingerprint == corpus("a" * 40, "Harare", "Harare").fingerprint
    assert [question.names["@entity0"] for question in respelt] == ["HARARE", "Harare"]


def by_id(data):
    return {
        question.id: (split, replace(question, rank=("", 0)))
        for split, corpus in data.splits.items()
        for question in corpus
    }


@pytest.mark.parametrize("seed", range(3))
def test_ids_and_splits_survive_sorting_and_renaming(tmp_path, seed):
    rows = []
    for day in range(30):
        row = {"passage": f"on day {day} @entity0 beat @entity1", "question": "___ won"}
        answers = ["@entity0", "@entity1", "@entity0"][: 1 + day % 3]  # so some are copies
        rows += [row | {"answer": answer} for answer in answers]
    shuffled = random.Random(seed).sample(rows, len(rows))
    write_files(tmp_path, {"a.jsonl": jsonl(rows), "b.jsonl": jsonl(shuffled)})
    before = by_id(load(tmp_path / "a.jsonl"))
    assert len(before) == len(rows) and before == by_id(load(tmp_path / "b.jsonl"))


def test_a_test_file_has_the_same_ids_alone_and_without_its_answers(tmp_path):
    rows = [{"passage": f"@entity0 won {n}", "question": "___ won"} for n in range(4)]
    answered = jsonl(row | {"answer": "@entity0"} for row in rows)
    folder = write_files(tmp_path / "q", {f"{s}.jsonl": answered for s in ("train", "dev", "test")})
    data = load(folder)
    write_files(tmp_path, {"new.jsonl": jsonl(rows[1:])})
    alone = open_questions(tmp_path / "new.jsonl", Settings(), [], answers=False).corpus
    assert len(by_id(data)) == 12 and list(alone.ids) == list(data.splits["test"].ids[1:])


def test_ids_that_look_like_places_are_kept(tmp_path):
    row = {"passage": MARKED, "question": "___ left", "answer": "@entity1"}
    files = {"a/test.jsonl": jsonl([row]), "b/test.jsonl": jsonl([row | {"id": "test-000001"}])}
    write_files(tmp_path, files)
    unnamed = load(tmp_path / "a").splits["test"]
    named = load(tmp_path / "b").splits["test"]
    assert unnamed.fingerprint == named.fingerprint
    assert named.ids[0] == named.places[0] == unnamed.places[0] != unnamed.ids[0]


@pytest.mark.parametrize("name", ["markers.csv", "candidates.jsonl"])
def test_a_file_without_ids_has_the_fingerprints_that_were_stored(name):
    stored = json.loads((STORED / "splits.json").read_text())[name]
    splits = load(STORED / name, wide_questions=4).splits
    assert list(splits) == list(stored)
    for split, corpus in splits.items():
        assert corpus.fingerprint == stored[split]["fingerprint"]
        if split != "train":
            assert list(corpus.places) == stored[split]["ids"].split()


def test_stored_sketches_find_the_training_articles():
    data = load(STORED / "markers.csv", wide_questions=4)
    rows = articles.load(STORED / "articles.npz")
    updated = corpus_of(replace(q, passage=f"{q.passage} it was updated") for q in data.train)
    assert articles.seen(data.train, rows).all() and articles.seen(updated, rows).all()
    assert not articles.seen(data.dev, rows).any()


def test_stored_labels_open_and_can_be_changed(tmp_path):
    data = load(STORED / "markers.csv")
    file = write_files(tmp_path, {"labels.csv": (STORED / "labels.csv").read_text()}) / "labels.csv"
    assert file_labels(file, data, "").categories.to_dict() == {
        ("test", 0): "paraphrasing",
        ("test", 2): "partial_clue",
    }
    test = data.splits["test"]
    for question, category in ((test[0], "exact_match"), (test[2], "")):
        save_label(file, question.id, category, hashed=text_hash(question), place=question.place)
    assert read_labels(file) == {test[0].id: "exact_match"}
