import pytest

from rclib.config.settings import Settings
from rclib.lab.systems import frames
from rclib.lab.systems.frames import FrameRules, Triple, proposals, triples
from tests.made import ScriptedParser, one, tree

P, X, Y, Z = "@placeholder", "@entity1", "@entity2", "@entity3"


@pytest.mark.parametrize(
    ("sentence", "expected"),
    [
        ("@entity1/1/nsubj SUED/-1/root @entity2/1/dobj", (X, "sued", Y)),
        (
            "@entity2/2/nsubjpass was/2/auxpass SUED/-1/root by/2/agent @entity1/3/pobj",
            (X, "sued", Y),
        ),
        (
            "@entity2/2/nsubj:pass was/2/aux:pass SUED/-1/root by/4/case @entity1/2/obl:agent",
            (X, "sued", Y),
        ),
        ("@entity1/2/nsubj is/2/cop mayor/-1/root", (X, "be", "mayor")),
        ("@entity1/1/nsubj FLEW/-1/root to/1/prep @entity2/2/pobj", (X, "flew", Y)),
        ("@entity1/1/nsubj FLEW/-1/root @entity2/1/obl:unmarked", (X, "flew", Y)),
        ("@entity1/1/nsubj:outer SUED/-1/root @entity2/1/obj", (X, "sued", Y)),
        ("@entity1/1/nsubj RESIGNED/-1/root", (X, "resigned", "")),
    ],
)
def test_triples_from_either_back_ends_labels(sentence, expected):
    ((text, words),) = tree(sentence).items()
    assert list(triples(text.split(), words)) == [expected]


def test_an_outer_subject_is_not_the_subject_of_the_clause():
    ((text, words),) = tree(
        "news/3/nsubj:outer is/3/cop @entity1/3/nsubj SUED/-1/root @entity2/3/obj"
    ).items()
    assert list(triples(text.split(), words)) == [("news", "be", "sued"), (X, "sued", Y)]


@pytest.mark.parametrize(
    ("asked", "winner", "loser"),
    [
        ((P, "sue", Y), (X, "sue", Y), (Z, "sue", "them")),  # exact match over correct frame
        ((P, "be", "mayor"), (X, "be", "mayor"), (Z, "be", "old")),  # be match over correct frame
        ((P, "sue", Y), (X, "sue", "them"), (Z, "meet", Y)),  # correct frame over matching entity
        ((P, "meet", "fans"), ("fans", "meet", X), (Z, "see", "fans")),  # permuted frame
        ((P, "sue", Y), (X, "meet", Y), (Z, "meet", "them")),  # matching entity
        ((Y, "sue", P), (Y, "sue", X), ("they", "sue", Z)),  # the placeholder as object
    ],
)
def test_the_earliest_rule_that_fires_decides(asked, winner, loser):
    assert proposals([Triple(*asked)], [Triple(*loser), Triple(*winner)], {X, Y, Z}) == {X}


@pytest.mark.parametrize(("verb", "expected"), [("sued", X), ("sang", Y)])
def test_a_rule_answers_or_it_backs_off_to_exclusive_frequency(monkeypatch, verb, expected):
    trees = tree("Morgan/1/nsubj SUED/-1/root Morgan/1/obj ./1/punct") | tree("Morgan/-1/root")
    trees |= tree(f"Morgan/1/nsubj {verb.upper()}/-1/root")
    monkeypatch.setattr(frames, "choose_parser", lambda *_: ScriptedParser(trees))
    corpus = one(f"{X} sued {Y} . {Y}", f"{P} {verb}")
    assert list(corpus.markers(corpus.best(FrameRules(Settings()).scores(corpus)))) == [expected]
