"""What format 1 stored still opens. `fixtures/format_1` is never made again: a new format gets a folder beside it.

It holds a corpus and runs from 20 passages of `demo`, one of them unfinished, with labels, a rebuilt corpus of three
invented stories, and a language model with random weights.
"""

import shutil
from pathlib import Path

import numpy as np
import pytest

from rclib import Study
from rclib.data.corpus import Corpus
from rclib.ingest.datasets import open_questions
from rclib.lab.analysis.mistakes.label_files import read_labels
from rclib.lab.report import write_report
from rclib.lab.runs.run import Run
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
    run, dev = Run(study.folder / "runs" / name, study.settings), study.data.dev
    if run.name == "masked_lm":
        pytest.importorskip("transformers")
        run.record["settings"]["language_model"] = FIXTURE / "model"
    assert run.has_scores(study.data.scored)
    np.testing.assert_allclose(run.system.scores(dev), run.scores(dev), atol=1e-3)


def test_the_same_settings_find_the_stored_runs(study):
    assert len(RUNS) == 10
    for system in (
        "word_distance",
        "classifier",
        "stanford_reader",
        "attention_sum",
        "gated_attention",
        "match_reader",
    ):
        assert (run := study.run(system)).folder.name in RUNS
        assert study.find(system) == run == study.run(system)
    assert study.run("best_from_scratch").members[0].id in RUNS
    assert "Masked language model" in write_report(study.settings).read_text()


def test_an_unfinished_run_resumes(study, capsys):
    assert list(study.run("stanford_reader", epochs=2).history.epoch) == [1, 2]
    assert "Resuming" in capsys.readouterr().err


def test_labels_and_a_rebuilt_corpus_open(study):
    first = study.data.dev.ids[0]
    assert read_labels(study.folder / "labels.csv", {first}) == {first: "paraphrasing"}
    rebuilt = open_questions(FIXTURE / "rebuilt", study.settings, []).corpus
    assert len(rebuilt) == 9 and "Mara Quill" in rebuilt[0].names.values()
