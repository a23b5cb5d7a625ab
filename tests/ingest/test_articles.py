"""Splitting and scoring agree on which passages are the same article."""

import json
import random
import string

import numpy as np
import pytest

from rclib import Study
from rclib.data import articles
from rclib.data.questions import Question
from rclib.ingest.prepare import corpus_of


def words(seed, count):
    rng = random.Random(seed)
    return ["".join(rng.choices(string.ascii_lowercase, k=4)) for _ in range(count)]


def corpus(passages):
    """Each passage is its tokens, or those and its names."""
    questions = []
    for number, passage in enumerate(passages):
        tokens, names = passage if isinstance(passage, tuple) else (passage, {})
        questions.append(Question(str(number), " ".join(tokens), "@placeholder", names=names))
    return corpus_of(questions)


def tagged(tokens, seed):
    """As a tagger would leave it, with its own numbers and its own opinion of a word in fifty."""
    rng = random.Random(seed)
    return [f"@entity{rng.randrange(99)}" if rng.random() < 0.02 else token for token in tokens]


def with_candidates(tokens, seed):
    """Every fifth word is a name, and a third of the names are marked."""
    tokens = list(tokens)
    names = {}
    positions = range(0, len(tokens), 5)
    for number, i in enumerate(random.Random(seed).sample(positions, len(positions) // 3)):
        names[f"@entity{number}"] = tokens[i].title()
        tokens[i] = f"@entity{number}"
    return tokens, names


@pytest.fixture(params=["splitting", "scoring", "scoring by a sample"])
def leaked(request, monkeypatch):
    """For each scored passage, whether it is a training article."""
    if request.param == "scoring by a sample":
        monkeypatch.setattr(articles, "SAMPLED_ABOVE", 0)

    def leaked(train, scored):
        if request.param == "splitting":
            return articles.shared(corpus(train), corpus(scored))[1].tolist()
        return articles.seen(corpus(scored), articles.sketches(corpus(train))).tolist()

    return leaked


def test_the_same_article_under_another_tagger(leaked):
    texts = [words(n, 300) for n in range(6)]
    train = [tagged(text, n) for n, text in enumerate(texts[:3])]
    assert leaked(train, [tagged(text, "other") for text in texts]) == [True] * 3 + [False] * 3


def test_the_same_article_with_other_candidates(leaked):
    texts = [words(n, 150) for n in range(4)]
    train = [with_candidates(text, seed) for text in texts[:2] for seed in range(12)]
    scored = [with_candidates(text, "other") for text in texts]
    assert leaked(train, scored) == [True, True, False, False]


def test_the_same_wording_with_other_names(leaked):
    text = ["@entity0", *words(0, 40)]
    assert leaked([(text, {"@entity0": "Ann"})], [(text, {"@entity0": "Bo"})]) == [True]


def test_a_short_passage_with_other_candidates(leaked):
    train = [["@entity0", "beat", "entity1"], (["@entity0", "met", "bo"], {"@entity0": "Ann"})]
    scored = [["entity0", "beat", "@entity1"], (["ann", "met", "@entity0"], {"@entity0": "Bo"})]
    assert leaked(train, scored) == [True, True]


def test_an_updated_story(leaked):
    text = words(0, 100)
    assert leaked([text], [text + words("update", 60), words(1, 100)]) == [True, False]


def test_boilerplate_is_not_overlap(leaked):
    texts = [words(n, 100) + words("notice", 200) for n in range(10)]
    assert leaked(texts[:8], [["@entity1", "12", *texts[3]], *texts[8:]]) == [True, False, False]


def test_a_shared_quotation_is_not_overlap(leaked):
    quotation = words("quote", 60)
    assert leaked([words(1, 200) + quotation], [quotation + words(2, 200)]) == [False]


def test_short_passages_of_one_pattern_are_not_one_article(leaked):
    days = [["on", "day", str(day), "@entity0", "beat", "@entity1"] for day in range(3)]
    assert leaked(days[:2], days[1:]) == [True, False]


def test_an_excerpt_is_found_from_either_side():
    text = words(0, 400)
    whole = corpus([text, words(1, 400)])
    excerpt = corpus([text[100:160]])
    assert articles.shared(whole, excerpt)[0].tolist() == [True, False]
    assert articles.seen(excerpt, articles.sketches(whole)).tolist() == [True]
    assert articles.seen(whole, articles.sketches(excerpt)).tolist() == [True, False]


def test_sketches_can_be_joined_and_stored(tmp_path):
    texts = [words(n, 50) for n in range(3)]
    rows = [articles.sketches(corpus([text])) for text in texts[:2]]
    articles.save(tmp_path / "a.npz", np.concatenate([articles.NONE, *rows]))
    assert articles.seen(corpus(texts), articles.load(tmp_path / "a.npz")).tolist() == [1, 1, 0]
    assert not articles.seen(corpus(texts), articles.NONE).any()


def test_own_stories_that_were_saved_twice_are_not_scored_on_their_training_copies(tmp_path):
    rows = []
    for story in range(40):
        facts = []
        for fact in range(4):
            text = words(f"{story} {fact}", 12)
            facts.append(f"{text[0].title()} {text[1].title()} said that {' '.join(text[2:])}.")
        for update in ("", " This story has been updated."):
            rows.append({"article": " ".join(facts) + update, "highlights": facts[:2]})
    (tmp_path / "stories.jsonl").write_text("\n".join(map(json.dumps, rows)))
    (tmp_path / "own.yaml").write_text(
        "source: stories\ndata_path: stories.jsonl\nparser: none\ntagger: rules\ntrees: 3\n"
    )
    study = Study(tmp_path / "own.yaml")
    test = study.data.splits["test"]
    trained = {question.passage[:80] for question in study.data.train}
    is_new = [question.passage[:80] not in trained for question in test]
    assert not all(is_new) and study.run("classifier").scored(test).tolist() == is_new
