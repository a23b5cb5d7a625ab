"""The titles that `compare` gives to specs that differ in one value."""

from rclib import Study, compare


def nth_entity(question, place=0):
    return question.candidates[place]


def test_a_swept_argument_keeps_its_label_when_it_is_the_default():
    study = Study("demo", demo_passages=20)
    specs = [study.spec(nth_entity, place=place) for place in (0, 1)]
    assert list(compare(study, *specs).index) == ["nth_entity (place=0)", "nth_entity (place=1)"]
    assert list(compare(study, specs[0]).index) == ["nth_entity"]


def test_so_does_a_swept_hyperparameter():
    study = Study("demo", demo_passages=20)
    specs = [study.spec("word_distance", distance_cap=cap) for cap in (4, 8)]
    assert list(compare(study, *specs, "max_frequency").index) == [
        "Word distance (distance_cap=4)",
        "Word distance (distance_cap=8)",
        "Maximum frequency",
    ]
