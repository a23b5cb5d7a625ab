import math

import numpy as np
import pytest

from rclib.data.questions import Question
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.blends import TOLERANCE, Blend, Cascade, lowest_threshold

N = 1200


class StandIn:
    """A member that favours the answer by `skill`, and remembers what it was asked."""

    def __init__(self, name, corpus, skill, seed):
        logits = np.random.default_rng(seed).normal(size=(len(corpus), 4))
        logits[np.arange(len(corpus)), corpus.answers] += skill
        self.name, self.logits, self.asked = name, logits, []

    def scores(self, corpus):
        self.asked.append(list(corpus.ids))
        return corpus.softmax(self.logits[corpus.rows, :].ravel())


@pytest.fixture
def corpus():
    passage = "@entity0 met @entity1 , @entity2 and @entity3"
    return corpus_of(
        Question(f"q{i}", passage, "@placeholder left", f"@entity{i % 4}") for i in range(N)
    )


@pytest.fixture
def fitted(corpus):
    skills = [
        ("match_reader", 1.2),
        ("match_reader", 1.2),
        ("attention_sum", 1),
        ("masked_lm", 1.7),
    ]
    members = [StandIn(name, corpus, skill, seed) for seed, (name, skill) in enumerate(skills)]
    cascade = Cascade(members, [member.name for member in members])
    cascade.fit(corpus.take(slice(N // 2)))
    for member in cascade.members:
        member.asked.clear()
    return cascade


def readers_of(cascade):
    return Blend(cascade.members[:-1], cascade.names[:-1], cascade.readers)


def test_only_the_unsure_reach_the_language_model_and_each_reader_reads_once(fitted, corpus):
    new = corpus.take(slice(N // 2, N))
    scores = fitted.scores(new)
    *readers, model = (list(member.asked) for member in fitted.members)
    passed = fitted.passed_on(new)
    assert (
        readers == [[list(new.ids)]] * 3
        and model == [list(new.ids[passed])]
        and 0.1 < passed.mean() < 0.6
    )
    np.testing.assert_allclose(
        scores, np.where(new.spread(passed), fitted.unhurried(new), readers_of(fitted).scores(new))
    )
    fitted.members[-1].asked.clear()
    fitted.scores(new.take(~passed))
    assert not fitted.members[-1].asked


def test_dev_stays_within_half_a_point(fitted, corpus):
    dev = corpus.take(slice(N // 2))
    alone, cascade, whole = (
        dev.accuracy(way(dev))
        for way in (readers_of(fitted).scores, fitted.scores, fitted.unhurried)
    )
    assert alone + 3 < whole <= cascade + 0.5 + 1e-9


@pytest.mark.parametrize("seed", range(30))
def test_the_threshold_is_the_one_that_a_plain_search_finds(seed):
    rng = np.random.default_rng(seed)
    n = rng.integers(1, 500)
    confidence, alone, helped = (
        rng.integers(1, 20, n) / 20,
        rng.random(n) < 0.7,
        rng.random(n) < rng.uniform(0.6, 0.9),
    )
    wanted = math.inf
    for level in sorted(set(confidence), reverse=True):
        if 100 * (helped.sum() - np.where(confidence < level, helped, alone).sum()) > TOLERANCE * n:
            break
        wanted = level if level > confidence.min() else 0
    assert lowest_threshold(confidence, alone, helped) == wanted
