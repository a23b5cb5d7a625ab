import pytest

from rclib.ingest.cloze.entities import Entities, name_of
from rclib.ingest.cloze.tokens import tokenise


def merged(first, second, people):
    names = [name_of(tuple(tokenise(text))) for text in (first, second)]
    answers = set()
    for order in (names, names[::-1]):
        entities = Entities((name, people) for name in order)
        answers.add(entities.find(names[0]) == entities.find(names[1]))
    (answer,) = answers
    return answer


@pytest.mark.parametrize("short", ["Quill", "Marabel", "Marabel Quill", "Mara J. Quill", "QUILL"])
def test_forms_of_a_persons_name(short):
    assert merged("Marabel J. Quill Jr.", short, people=True)


@pytest.mark.parametrize(
    "pair",
    [
        ("Office of Ferry Safety", "OFS"),
        ("United Nations", "U.N."),
        ("U.S.", "Americans"),
        ("Iraq", "Iraqis"),
        ("France", "French"),
        ("South Korea", "South Korean"),
        ("Norland Supreme Court", "Supreme Court"),
    ],
)
def test_acronyms_and_nationalities(pair):
    assert merged(*pair, people=False)


@pytest.mark.parametrize(
    ("first", "second", "people"),
    [
        ("Mara Quill", "Tobin Quill", True),
        ("Robert", "Roberts", True),
        ("New York", "York", False),
        ("North Korea", "South Korean", False),
        ("Niger", "Nigeria", False),
    ],
)
def test_different_entities(first, second, people):
    assert not merged(first, second, people)
