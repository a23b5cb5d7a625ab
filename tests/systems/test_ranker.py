import random

import pytest

from rclib import RclibError, Study
from rclib.config.settings import Settings
from rclib.data.questions import Question
from rclib.features import PARSE_COLUMNS
from rclib.ingest.parsers import choose_parser
from rclib.ingest.prepare import corpus_of
from rclib.lab.systems.ranker import Classifier

needs_spacy = pytest.mark.skipif(
    getattr(choose_parser("auto"), "name", "") != "spacy", reason="spaCy's model is absent"
)


def first_is_the_answer(seed):
    rng = random.Random(seed)
    passages = (
        " ".join(["so"] * rng.randrange(200) + [f"@entity{n}" for n in range(4)])
        for _ in range(400)
    )
    return corpus_of(
        Question(str(i), p, "@placeholder " + "x " * (i % 9) + "y", "@entity0")
        for i, p in enumerate(passages)
    )


def test_candidate_order_leaks_neither_label_nor_position(tmp_path):
    classifier = Classifier(Settings(parser="none", features="frequency in_question", trees=20))
    dev = first_is_the_answer(1)
    classifier.fit(first_is_the_answer(0), dev, tmp_path)
    assert 17 < dev.accuracy(classifier.scores(dev)) < 33


def test_the_forest_stops_where_dev_accuracy_is_best():
    study = Study("demo", demo_passages=300, parser="none", patience=20)
    run = study.run("classifier")
    assert run.accuracy(study.data.dev) == run.history.dev_accuracy.max()
    assert (
        run.system.forest.num_trees()
        == run.history.dev_accuracy.idxmax() + 1
        == len(run.history) - 20
    )


def test_with_no_parser_the_result_is_named_so():
    study = Study("demo", demo_passages=40, parser="none")
    assert study.run("classifier").name == "classifier_no_parse"
    assert set(study.results().system) == {"classifier_no_parse"}


@needs_spacy
@pytest.mark.realdata
def test_spacy_gives_every_parse_feature(real_data):
    corpus = Study("cnn", data_path=real_data / "sample" / "cnn").data.dev.take(slice(25))
    assert Classifier(Settings(parser="spacy")).features(corpus)[list(PARSE_COLUMNS)].any().all()


@pytest.mark.slow
@pytest.mark.realdata
def test_stanza_gives_every_parse_feature_and_triples(real_data, tiny_stanza):
    study = Study(
        "dailymail", data_path=real_data / "sample" / "dailymail", parser_model=tiny_stanza
    )
    run = study.run("classifier")
    assert run.record.inputs["parser"].startswith("stanza")
    assert run.system.features(study.data.train)[list(PARSE_COLUMNS)].any().all()
    rules, back_off = (
        study.run(name).scores(study.data.dev) for name in ("frame_rules", "exclusive_frequency")
    )
    assert (rules != back_off).any()


def test_the_plain_reading_can_take_the_aligned_distance():
    corpus = Study("demo", demo_passages=40).data.dev
    rich = Classifier(Settings(parser="none")).features(corpus)
    settings = Settings(parser="none", plain_templates=True, plain_distance="aligned")
    distances = Classifier(settings).features(corpus).filter(like="distance")
    assert distances.equals(rich[["aligned_distance"]])
    with pytest.raises(RclibError, match="without `plain_templates`"):
        Classifier(settings.but(plain_templates=False))


@needs_spacy
def test_the_plain_reading_has_one_distance_and_one_cooccurrence():
    corpus = Study("demo", demo_passages=40).data.dev
    rich, plain = (
        Classifier(Settings(parser="spacy", plain_templates=x)).features(corpus)
        for x in (False, True)
    )
    assert [name for name in plain if "distance" in name or "with_" in name] == [
        "distance",
        "with_entities",
    ]
    either = (rich.with_entities + rich.with_verbs) > 0
    assert plain.with_entities.eq(either).all() and not rich.with_entities.eq(either).all()
    assert plain.drop(columns="with_entities").equals(
        rich[plain.columns].drop(columns="with_entities")
    )
