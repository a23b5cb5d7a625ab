import pytest

from rclib import Study, machine
from rclib.lab.launch import ahead

TINY = {"demo_passages": 40, "epochs": 1, "hidden_size": 4, "parser": "none"}
CHAPTERS = ["03", "04", "05", "07"]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 2)


def jobs(chapters=CHAPTERS, **changes):
    return ahead.jobs_ahead(Study("demo", **TINY | changes), chapters)


def test_the_helper_takes_each_run_once_and_not_chapter_3s():
    study, found = Study("demo", **TINY), jobs()
    ids = [job.plan(study).run_id(study.corpus) for job in found]
    assert len(set(ids)) == len(ids) and study.plan("stanford_reader").run_id(study.corpus) not in ids
    assert {(None, 2), ("original_ids", 1), ("tanh_attention", 0)} <= {(job.variant, job.seed) for job in found}
    assert "match_reader" in {job.system for job in found} - {job.system for job in jobs(system="match_reader")}
    assert {job.chapter for job in jobs(["03", "04"])} == {"04"}


def test_there_is_no_helper_where_it_would_train_unasked_or_save_nothing(monkeypatch):
    assert not jobs(train_missing=False) and not jobs(["03"])
    monkeypatch.setattr(machine, "cores", lambda: 1)
    assert not jobs()


def test_a_chapter_finds_what_the_helper_trained_and_no_latest_run_is_changed():
    study = Study("demo", **TINY, seeds=2)
    with ahead.training_ahead(study, ["03", "04"]) as wait_for:
        assert wait_for("04")["OMP_NUM_THREADS"] == "1"
        assert study.find("stanford_reader", seed=1) and study.find("stanford_reader", "original_ids", seed=1)
    assert study.results().empty and not ahead.jobs_ahead(study, ["03", "04"])


def test_the_helper_stops_when_a_chapter_fails():
    study = Study("demo", **TINY | {"epochs": 100_000})
    with pytest.raises(ZeroDivisionError), ahead.training_ahead(study, CHAPTERS):
        raise ZeroDivisionError
    assert not list(study.store.own())
