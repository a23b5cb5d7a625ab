import random

import pytest

from rclib.lab.replies import candidate_named

NAMES = {
    "@entity1": "New York",
    "@entity12": "New York Times",
    "@entity3": "Odile O’Hara",
    "@entity4": "US",
    "@entity5": "Jordan",
    "@entity6": "Jordan",
    "@entity7": "राम",
    "@entity8": "王伟",
}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("I think it is @entity3.", "@entity3"),
        ("**@ENTITY12**", "@entity12"),
        ("entity1", "@entity1"),
        ("@entity3, that is, Odile O'Hara", "@entity3"),
        ("odile o ' hara's", "@entity3"),
        ("It was the New York Times", "@entity12"),
        ("It was in New York", "@entity1"),
        ("Let us say @entity1", "@entity1"),
        ("The US", "@entity4"),
        ("us", "@entity4"),
        ("Jordan", "@entity5"),
        ("Jordan (@entity6)", "@entity6"),
        ("उत्तर राम है", "@entity7"),
        ("答案是王伟。", "@entity8"),
        ("रामू", None),
        ("@entity1 or @entity3", None),
        ("Not New York, but the New York Times", None),
        ("@entity13", None),
        ("Odile", None),
        ("Jordanian", None),
        (" ", None),
        ("<think>@entity1 lost.</think>\n@entity3", "@entity3"),
        ("@entity1 lost.</think>@entity3", "@entity3"),
        ("<Thinking>@entity1</Thinking>@entity3<think>@entity4</think>", "@entity3"),
        ("[THINK]@entity1[/THINK]us", "@entity4"),
        ("◁think▷@entity1◁/think▷@entity3", "@entity3"),
        ("<|channel|>analysis<|message|>@entity1<|channel|>final<|message|>@entity3", "@entity3"),
        ("analysisWe doubt @entity1.assistantfinal@entity3", "@entity3"),
        ("Analysis: I think that it is @entity3", "@entity3"),
        ("analysisWe guess @entity3", None),
        ("<think>It might be @entity3, but", None),
        ("<think>@entity3</think>", None),
        ("@entity3 <think>or is it", None),
    ],
)
def test_a_reply_that_names_exactly_one_candidate_is_that_candidate(reply, expected):
    assert candidate_named(reply, list(NAMES), NAMES) == expected


def test_a_shared_name_is_right_if_either_is_the_answer():
    assert candidate_named("Jordan", list(NAMES), NAMES, ["@entity6"]) == "@entity6"
    assert candidate_named("@entity5", list(NAMES), NAMES, ["@entity6"]) == "@entity5"
    assert candidate_named("Jordan or New York", list(NAMES), NAMES, ["@entity6"]) is None


def test_any_mix_of_markers_and_words():
    rng = random.Random(0)
    candidates = [f"@entity{n}" for n in (1, 10, 11, 101)]
    for _ in range(300):
        words = rng.choices([*candidates, "it", "is", "@entity0", "entity"], k=rng.randrange(5))
        reply = "".join(word + rng.choice([" ", ", ", ".\n", "'s "]) for word in words)
        named = set(words) & set(candidates)
        expected = named.pop() if len(named) == 1 else None
        assert candidate_named(reply, candidates) == expected, reply
