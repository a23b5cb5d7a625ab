import pytest

from rclib import Study, machine
from rclib.launch import ahead

TINY = {"demo_passages": 40, "epochs": 1, "hidden_size": 4, "parser": "none"}
CHAPTERS = ["03", "04", "05"]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)


def test_the_helper_takes_no_run_that_an_earlier_chapter_trains():
    variants = ahead.variants_ahead(Study("demo", **TINY), CHAPTERS)
    assert {"tanh_attention", "papers_recipe", "reader_10_percent"} <= set(variants)
    assert not {"control", "original_ids", "relabeled_ids", "random_embeddings"} & set(variants)
    assert "tanh_attention" not in ahead.variants_ahead(Study("demo", **TINY, attention="tanh"), CHAPTERS)


def test_there_is_no_helper_where_it_would_train_unasked_or_save_nothing(monkeypatch):
    assert not ahead.variants_ahead(Study("demo", **TINY, train_missing=False), CHAPTERS)
    assert not ahead.variants_ahead(Study("demo", **TINY), ["03", "04"])
    monkeypatch.setattr(machine, "cores", lambda: 1)
    assert not ahead.variants_ahead(Study("demo", **TINY), CHAPTERS)


def test_the_ablations_find_what_the_helper_trained(monkeypatch):
    monkeypatch.setattr(ahead, "VARIANTS", {"dot_attention": ahead.VARIANTS["dot_attention"]})
    study = Study("demo", **TINY)
    with ahead.training_ahead(study, CHAPTERS) as wait_for:
        wait_for("05")
    assert study.find("stanford_reader", "dot_attention") and not ahead.variants_ahead(study, CHAPTERS)


def test_the_helper_stops_when_a_chapter_fails():
    study = Study("demo", **TINY | {"epochs": 100_000})
    with pytest.raises(ZeroDivisionError), ahead.training_ahead(study, CHAPTERS):
        raise ZeroDivisionError
    assert not list(study.store.own())
