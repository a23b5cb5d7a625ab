import numpy as np
import pytest

from rclib.config.settings import Settings
from rclib.data.questions import PLACEHOLDER
from rclib.ingest.datasets import open_questions
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.baselines import ExclusiveFrequency, MaxFrequency, WordDistance
from tests.made import one, random_questions

PASSAGE = (
    "@entity1 met @entity2 . @entity1 left . @entity2 and @entity1 spoke . "
    "then @entity3 won the cup ."
)


def answer(rule, corpus):
    return list(corpus.markers(corpus.best(rule(Settings()).scores(corpus))))


def test_each_baseline_picks_what_its_rule_says():
    corpus = one(PASSAGE, "@placeholder won the cup from @entity1")
    picks = [answer(rule, corpus) for rule in (MaxFrequency, ExclusiveFrequency, WordDistance)]
    assert picks == [["@entity1"], ["@entity2"], ["@entity3"]]


def test_exclusive_frequency_still_answers_when_the_question_names_everyone():
    corpus = one(
        "@entity1 met @entity2 and @entity2 left", "@placeholder saw @entity1 and @entity2"
    )
    assert answer(ExclusiveFrequency, corpus) == ["@entity2"]


@pytest.mark.parametrize("seed", range(3))
def test_word_distance_equals_its_definition(seed):
    corpus, costs = corpus_of(random_questions(seed)), []
    for n, question in enumerate(corpus):
        p, q = question.passage.split(), question.question.split()
        gap = q.index(PLACEHOLDER)
        at = {
            i: sum(
                min([8] + [abs(k - (i + j - gap)) for k, t in enumerate(p) if t == w])
                for j, w in enumerate(q)
                if j != gap
            )
            for i in range(len(p))
        }
        costs += [min(at[i] for i, t in enumerate(p) if t == e) for e in corpus.candidates(n)]
    np.testing.assert_allclose(
        WordDistance(Settings()).scores(corpus), corpus.softmax(-np.array(costs) / 8)
    )


@pytest.mark.realdata
@pytest.mark.parametrize(
    ("rule", "published"), [(MaxFrequency, 30.5), (ExclusiveFrequency, 36.6), (WordDistance, 50.5)]
)
def test_real_questions_score_within_sampling_error_of_the_published_dev_figures(
    real_data, rule, published
):
    corpus = open_questions(real_data / "sample" / "cnn", Settings(), []).corpus
    error = np.sqrt(published * (100 - published) / len(corpus))
    assert abs(corpus.accuracy(rule(Settings()).scores(corpus)) - published) < 2 * error
