import json
import shlex

import pandas as pd
import pytest

from rclib import RclibError, Study, predict
from rclib.ingest.demo import demo_questions
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.lab.analysis.recipes import command
from rclib.lab.runs import inputs
from rclib.lab.runs import store as runs
from rclib.lab.systems import ranker
from rclib.lab.systems.neural import NeuralSystem
from tests.made import ScriptedParser, question_file, write_files
from tests.runs.projects import write_project

DATA = {"demo_passages": 40, "train_missing": False, "parser": "none"}


def small(**changes):
    return Study("demo", **{**DATA, "epochs": 1, "hidden_size": 4, **changes})


def test_a_finished_run_is_reused_until_something_that_affects_it_changes(monkeypatch):
    first = small().run("stanford_reader")
    assert (
        small(seed=1).run("stanford_reader")
        != first
        != small(demo_passages=41).run("stanford_reader")
    )
    monkeypatch.setattr(NeuralSystem, "save", lambda *_: pytest.fail("trained again"))
    assert small(trees=5, device="cpu", checkpoint_seconds=1).run("stanford_reader") == first


def test_other_vectors_at_the_same_path_make_another_run(tmp_path):
    study, made = small(embeddings=tmp_path / "v.txt", embedding_dim=2), set()
    for text in ("the 1 2\n", "the 3 4\n", "the 1 2\n"):
        (tmp_path / "v.txt").write_text(text)
        made.add(study.run("stanford_reader"))
    assert len(made) == 2


def test_a_run_that_dies_before_its_record_is_written_is_not_finished(monkeypatch):
    def full_disk(*_):
        raise OSError("No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(runs, "provenance", full_disk)
        with pytest.raises(OSError, match="No space"):
            small().run("classifier")
    assert small().find("classifier") is None
    assert small().run("classifier") == small().find("classifier")


def test_runs_with_and_without_parses_are_never_compared(monkeypatch):
    small().run("classifier", "without_frequency")
    small().run("classifier", "only_frequency")
    unparsed = small().run("classifier")
    for module in (ranker, inputs):
        monkeypatch.setattr(
            module, "choose_parser", lambda name, *_: None if name == "none" else ScriptedParser()
        )
    monkeypatch.setattr(ScriptedParser, "name", "spacy")
    parsed, tables = small(parser="auto").run("classifier"), small(parser="auto")
    assert (
        tables.find("classifier") == parsed != unparsed == small(parser="none").find("classifier")
    )
    small(parser="auto").run("classifier")
    assert tables.find("classifier", "without_frequency") is None
    assert tables.find("classifier", "only_frequency")  # which needs no parse
    assert set(small(parser="none").results().run) == {parsed.id}  # the recipe's


def test_eval_path_is_only_scored(tmp_path):
    write_files(
        tmp_path / "eval",
        {f"{q.id}.question": question_file(q) for q in demo_questions(20, seed=5)},
    )
    study = small(eval_path=tmp_path / "eval")
    assert small().run("classifier") == study.run("classifier")
    assert list(study.results().split) == ["dev", "test", "eval"]


@pytest.mark.parametrize(
    "system", ["word_distance", "classifier", "stanford_reader", "stanford_reader_ensemble"]
)
def test_predict_gives_the_runs_answers_without_reading_answers_or_names(system, tmp_path):
    study = Study(dataset := write_project(tmp_path))
    run = study.run(system.removesuffix("_ensemble"))
    if system.endswith("_ensemble"):
        study.run("stanford_reader", seed=1)
        run = study.find(system)
    (tmp_path / "asked").mkdir()
    for q in study.data.dev:
        (tmp_path / "asked" / f"{q.id}.question").write_text(
            f"http://a.test\n\n{q.passage}\n\n{q.question}\n\n@entity99\n\n@entity1:X"
        )
    expected = run.predictions(study.data.dev)[["id", "prediction", "probability"]]
    pd.testing.assert_frame_equal(predict(system, tmp_path / "asked", dataset), expected, atol=1e-5)


def test_predict_says_how_to_make_a_missing_run(tmp_path):
    with pytest.raises(RclibError, match="rclib run cnn 02"):
        predict("classifier", tmp_path, "cnn")


def test_a_run_from_a_later_release_is_refused():
    file = small().run("max_frequency").folder / "run.json"
    file.write_text(json.dumps({**json.loads(file.read_text()), "format": 99}))
    with pytest.raises(RclibError, match="format 99"):
        small().run("max_frequency")


def test_a_users_text_stays_text_in_a_spreadsheet(tmp_path):
    write_csv(
        tmp_path / "out.csv",
        pd.DataFrame({"id": ["=1+1", "a"], "prediction": ["@entity1", "@SUM(A1)"], "x": [-1, 2]}),
    )
    assert (
        tmp_path / "out.csv"
    ).read_text() == "id,prediction,x\n'=1+1,@entity1,-1\na,'@SUM(A1),2\n"


def test_results_list_one_run_of_each_system_under_its_title_and_no_variant():
    study = small()
    study.run("max_frequency")
    own = study.run("stanford_reader")
    study.run("stanford_reader", hidden_size=5)
    study.run("stanford_reader", "dot_attention")
    results = pd.read_csv(study.folder / "results.csv").set_index(["system", "split"])
    assert list(results.index) == [
        (s, k) for s in ("max_frequency", "stanford_reader") for k in ("dev", "test")
    ]
    row, test = results.loc["stanford_reader", "test"], study.data.splits["test"]
    assert (row.run, row.n, row.data, row.label) == (
        own.id,
        len(test),
        "demo data, test",
        own.title,
    )
    assert row.accuracy == pytest.approx(100 * own.predictions(test).correct.mean(), abs=0.001)


def test_the_command_for_a_missing_run_makes_that_run():
    study = small()
    spec = study.spec("stanford_reader", "lstm", seed=1)
    words = shlex.split(command(study, spec))
    assert words[:4] == ["rclib", "run", "demo", "03"] and study.find(spec) is None
    filler = Study("demo", **dict(zip(words[5::3], words[6::3], strict=True)))
    assert filler.run(filler.chosen()) == study.find("stanford_reader", "lstm", seed=1)
