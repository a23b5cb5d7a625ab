"""What earlier releases stored still opens. The fixtures are never made again.

`fixtures/format_1` is from commit 922fdd7. It holds a corpus and runs from 20 passages of `demo`,
one of them unfinished, with labels, a rebuilt corpus of three invented stories, and a language
model with random weights. `fixtures/releases` has a user's project as 2d30b5d and 70bd21f left it.
"""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from rclib import Study, compare, predict
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import open_questions
from rclib.lab.analysis.mistakes.label_files import read_labels
from rclib.lab.report import write_report
from rclib.lab.runs.source import source_of
from rclib.lab.runs.store import open_folder
from rclib.lab.runs.upgrade import earlier_journal
from rclib.util import machine

FIXTURE = Path(__file__).parent / "fixtures" / "format_1"
RUNS = sorted(file.parent.name for file in FIXTURE.glob("outputs/demo/runs/*/run.json"))


@pytest.fixture
def study():
    shutil.copytree(FIXTURE / "outputs", machine.outputs_dir())
    return Study(
        "demo", demo_passages=20, parser="none", epochs=1, hidden_size=4, embedding_dim=4, trees=5
    )


def test_the_stored_corpus_is_the_one_that_would_be_made(study):
    (folder,) = FIXTURE.glob("outputs/cache/corpora/*")
    stored = Corpus.open(folder)
    assert study.data.dev.store.fingerprint == stored.store.fingerprint
    assert list(stored.take(study.data.dev.rows)) == list(study.data.dev)


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_gives_its_stored_answers(study, name):
    folder = study.folder / "runs" / name
    run = open_folder(folder, study.settings)
    dev = study.data.dev
    stored = pd.read_parquet(next(folder.glob("predictions/dev-*.parquet")))
    np.testing.assert_allclose(run.scores(dev), np.concatenate(stored.probabilities), atol=1e-6)
    if run.name == "masked_lm":
        pytest.importorskip("transformers")
        run.record.settings["language_model"] = FIXTURE / "model"
    np.testing.assert_allclose(run.system.scores(dev), run.scores(dev), atol=1e-3)


def test_the_same_settings_find_the_stored_runs(study):
    assert len(RUNS) == 10
    systems = ["word_distance", "classifier", "stanford_reader"]
    for system in (*systems, "attention_sum", "gated_attention", "match_reader"):
        run = study.find(system)
        assert run.id in RUNS
        assert run.title.endswith("earlier code)")
        assert study.run(system, reuse=True) == run
    assert study.find("best_from_scratch").members[0].id in RUNS
    assert "Masked language model" in write_report(study.settings).read_text()


def test_an_unfinished_run_resumes(study, capsys):
    assert list(study.run("stanford_reader", epochs=2, reuse=True).history.epoch) == [1, 2]
    assert "Resuming" in capsys.readouterr().err


def test_labels_and_a_rebuilt_corpus_open(study):
    first = study.data.dev.ids[0]
    assert read_labels(study.folder / "labels.csv", {first}) == {first: "paraphrasing"}
    rebuilt = open_questions(FIXTURE / "rebuilt", study.settings, []).corpus
    assert len(rebuilt) == 9 and "Mara Quill" in rebuilt[0].names.values()


@pytest.fixture
def project(request, tmp_path, monkeypatch):
    """The `results.csv` that a release wrote, in a copy of the project that it was written for."""
    shutil.copytree(FIXTURE.with_name("releases") / request.param, tmp_path / "project")
    monkeypatch.chdir(tmp_path / "project")
    monkeypatch.setenv("RCLIB_OUTPUTS", "outputs")
    return pd.read_csv("outputs/mine/results.csv")


BOTH = pytest.mark.parametrize("project", ["2d30b5d", "70bd21f"], indirect=True)


@BOTH
def test_every_kind_of_run_has_its_score_in_the_tables_and_no_file_changes(project):
    files = {file: file.read_bytes() for file in Path("outputs/mine").rglob("*") if file.is_file()}
    study = Study("mine.yaml")
    for line in project.itertuples():
        score = study.find(line.run).accuracy(study.data.splits[line.split])
        assert score == pytest.approx(line.accuracy, abs=1e-3), line.run
    results = study.results().set_index(["system", "split"]).accuracy
    for line in project[project.system != "stanford_reader"].itertuples():  # which was of any seed
        assert results[line.system, line.split] == line.accuracy
    names = ["stanford_reader", "classifier", "Net", "mine.py:Net", "Counts", "second", "theirs"]
    assert compare(study, *names).runs.tolist() == ["2", *"111111"]
    assert all(file.read_bytes() == content for file, content in files.items())
    assert "theirs" in write_report(study.settings).read_text()
    (transfer,) = Study("only.yaml").extras()
    assert transfer[0].accuracy(Study("only.yaml").data.splits["test"]) == 75


@BOTH
@pytest.mark.parametrize("system", ["classifier", "stanford_reader", "mine.py:Net"])
def test_stored_weights_answer_as_they_did(project, system):
    study = Study("mine.yaml")
    stored = pd.read_parquet(next(study.find(system).folder.glob("predictions/test-*")))
    found = predict(system, "data/test.csv", "mine.yaml")
    assert found.prediction.tolist() == stored.prediction.tolist()
    assert found.probability.tolist() == pytest.approx(stored.probability.tolist(), abs=1e-4)


@pytest.mark.parametrize("project", ["70bd21f"], indirect=True)
def test_a_users_stopped_reader_and_function_are_carried_on(project, capsys):
    study = Study("mine.yaml", reuse=True)
    splits = study.data.scored.values()
    assert study.run("mine.py:Net", seed=7, epochs=3).history.epoch.tolist() == [1, 2, 3]
    assert "Resuming after update 3" in capsys.readouterr().err

    # The name of a function's journal has its file's path, which is not where it was written.
    spec = study.spec("mine.py:paid")
    about = ({}, source_of(spec.code, with_rclib=False), [c.fingerprint for c in splits])
    written = earlier_journal(study.store.folder, "paid", "/tmp/project/mine.py:paid", *about)
    written.rename(earlier_journal(study.store.folder, "paid", spec.system, *about))
    Path("calls").write_text("." * 9)  # the ninth stops it
    study.run("mine.py:paid")
    assert len(Path("calls").read_text()) == 9 + 24 - 8
