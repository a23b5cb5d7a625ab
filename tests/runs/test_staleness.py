"""A result is never that of earlier code, and hours of training are not thrown away for nothing."""

import shutil
import subprocess
import sys

import pytest

import rclib
from rclib import RclibError, Study, compare, predict
from rclib.lab.runs import source
from rclib.lab.systems.neural import NeuralSystem
from rclib.model import StanfordReader
from rclib.util import machine
from tests.made import write_files
from tests.runs.projects import NET, small, write_project

ASK = "\ndef ask(question):\n    return question.candidates[{}]\n"
EDITS = {
    "constant": {"m.py": "K = VALUE" + ASK.format("K")},
    "library object": {
        "m.py": "from string import Template\nT = Template('VALUE')" + ASK.format("int(T.template)")
    },
    "bound method": {"m.py": "get = {'a': VALUE}.get" + ASK.format("get('a')")},
    "function attribute": {"m.py": ASK.format("ask.k") + "ask.k = VALUE"},
    "file that is read": {"k.txt": "VALUE", "m.py": ASK.format("int(open('k.txt').read())")},
    "file that is read once": {
        "k.txt": "VALUE",
        "m.py": "K = int(open('k.txt').read())" + ASK.format("K"),
    },
    "module beside it": {
        "beside.py": "K = VALUE",
        "m.py": "from beside import K" + ASK.format("K"),
    },
    "inner import": {
        "tools/rule.py": "K = VALUE",
        "m.py": ASK.format("__import__('tools.rule').rule.K"),
    },
    "environment": {"m.py": "import os" + ASK.format("int(os.environ['MY_MODEL'])")},
}


@pytest.fixture(autouse=True)
def in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        sys, "dont_write_bytecode", True
    )  # Python itself misses an edit within the same second


@pytest.mark.parametrize("kind", EDITS)
def test_a_function_is_scored_as_it_now_behaves(kind, tmp_path, monkeypatch):
    study = small()
    for place in (0, 2, 0):
        write_files(
            tmp_path,
            {name: text.replace("VALUE", str(place)) for name, text in EDITS[kind].items()},
        )
        monkeypatch.setenv("MY_MODEL", str(place))
        run = study.run("m.py:ask")
        assert set(run.choices(study.data.dev)) == {place} and study.extras() == [run]


def test_a_stored_function_is_shown_without_a_call_and_marked_once_it_is_edited(tmp_path):
    (tmp_path / "m.py").write_text(
        "def ask(question):\n    open('calls', 'a').write('.')\n    return '@entity1'"
    )
    run = small().run("m.py:ask")
    calls = (tmp_path / "calls").read_text()
    assert compare(small(), "ask").index[0] == "ask" and small().find("m.py:ask") == run
    assert not run.covers(small().data.train) and (tmp_path / "calls").read_text() == calls
    (tmp_path / "m.py").write_text(ASK.format(0))
    assert compare(small(), "ask").index[0] == "ask (earlier code)"
    assert small().stored(small().spec("m.py:ask")) is None


def test_a_comment_keeps_a_trained_run_and_an_edit_does_not(tmp_path):
    file, study = tmp_path / "net.py", Study(write_project(tmp_path))
    file.write_text(NET.replace("PLACE", "1"))
    first = study.run("net.py:Net")
    file.write_text("# More.\n" + NET.replace("PLACE", "(1)"))
    assert study.run("net.py:Net") == first
    file.write_text(NET.replace("PLACE", "2"))
    assert [compare(study, name).index[0] for name in ("Net", "net.py:Net")] == [
        "Net (earlier code)"
    ] * 2
    assert set(study.run("net.py:Net").choices(study.data.dev)) == {2}
    assert compare(study, "Net").index[0] == "Net"


def test_a_file_that_a_constructor_reads_makes_a_new_run(tmp_path):
    study, runs = Study(write_project(tmp_path)), []
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "int(open('cfg.json').read())"))
    for place in (0, 2, 0):
        (tmp_path / "cfg.json").write_text(str(place))
        if runs:
            assert compare(study, "Net").index[0] == "Net (earlier code)"
            with pytest.raises(RclibError, match="has changed since"):
                predict(runs[-1].folder, tmp_path / "data" / "dev.jsonl")
        runs.append(study.run("net.py:Net"))
        found = predict("net.py:Net", tmp_path / "data" / "dev.jsonl", "mine.yaml")
        assert found.prediction.tolist() == [
            question.candidates[place] for question in study.data.dev
        ]
    assert runs[0] == runs[2] != runs[1]


def test_a_change_that_only_shows_in_training_makes_a_new_run(monkeypatch):
    first, loss = small().run("stanford_reader"), StanfordReader.loss
    monkeypatch.setattr(StanfordReader, "loss", lambda *given: 2 * loss(*given))
    assert (
        small().stored(small().spec("stanford_reader")) is None
        and small().run("stanford_reader") != first
    )


def test_a_checkpoint_of_other_code_is_not_resumed(monkeypatch, capsys):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NeuralSystem, "save", stop)
        small().run("stanford_reader")
    with monkeypatch.context() as patch:
        patch.setattr(StanfordReader, "loss", lambda _, scores, answers: scores.logsumexp(1).mean())
        small().run("stanford_reader")
    assert "Resuming" not in capsys.readouterr().err
    small().run("stanford_reader")
    assert "Resuming" in capsys.readouterr().err


def test_a_checkpoint_of_an_earlier_version_is_resumed_though_its_dropout_was_drawn_otherwise(
    monkeypatch, capsys
):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(rclib, "__version__", "0.2.0")
        patch.setattr(NeuralSystem, "first_losses", lambda *_: [1.0, 2.0, 3.0])
        patch.setattr(NeuralSystem, "save", stop)
        small().run("stanford_reader")
    small().run("stanford_reader")
    assert "Resuming" in capsys.readouterr().err


def test_a_new_version_keeps_a_run_whose_answers_replay_and_then_notices_edits(monkeypatch):
    first = small().run("stanford_reader")
    monkeypatch.setattr(rclib, "__version__", "99.0")
    monkeypatch.setattr(source, "source_hash", lambda _: "released")
    assert small().run("stanford_reader") == first
    monkeypatch.setattr(source, "source_hash", lambda _: "edited")
    edited = small().run("stanford_reader")
    assert edited != first
    monkeypatch.setattr(rclib, "__version__", "100.0")
    monkeypatch.setattr(
        StanfordReader, "predict", lambda _, o, q, candidates: o[:, :1] * candidates
    )
    assert small().run("stanford_reader") not in (first, edited)


def test_an_edit_of_a_module_that_is_already_imported_asks_for_a_restart(monkeypatch):
    monkeypatch.setattr(rclib, "IMPORTED_AT", 0)
    with pytest.raises(RclibError, match=r"model\.py has changed since it was imported"):
        small().run("stanford_reader")


@pytest.mark.slow
def test_an_edit_of_rclib_itself_gives_a_new_run_only_where_it_matters(tmp_path):
    shutil.copytree(machine.PACKAGE, tmp_path / "rclib")
    shutil.copytree(machine.shipped() / "params", tmp_path / "params")
    code = "import rclib; s = rclib.Study('demo', demo_passages=20, epochs=1, hidden_size=4)\n"
    code += "print(s.run('stanford_reader').id, s.run('max_frequency').id)"

    def ids_after(file, old, new):
        text = (tmp_path / "rclib" / file).read_text()
        assert old in text
        (tmp_path / "rclib" / file).write_text(text.replace(old, new))
        return subprocess.check_output([sys.executable, "-c", code], text=True).split()

    reader, baseline = ids_after("model.py", "", "")
    assert ids_after("model.py", "PAD = 0", "PAD = 0  # a comment") == [reader, baseline]
    second, same = ids_after("gru/birnn.py", "return torch.cat([", "return 3 * torch.cat([")
    assert second != reader and same == baseline


def test_a_spec_is_run_with_the_code_as_it_is_now_and_with_further_changes(tmp_path):
    study = small()
    (tmp_path / "m.py").write_text(ASK.format(0))
    spec = study.spec("m.py:ask")
    (tmp_path / "m.py").write_text(ASK.format(1))
    assert set(study.run(spec).choices(study.data.dev)) == {1}
    assert study.run(spec, sample=3).scored(study.data.dev).sum() == 3


def test_an_edit_during_training_does_not_pass_for_the_code_that_was_trained(tmp_path, monkeypatch):
    file, save = tmp_path / "net.py", NeuralSystem.save
    file.write_text(NET.replace("PLACE", "1"))

    def edit_and_save(*given):
        file.write_text(NET.replace("PLACE", "2"))
        save(*given)

    monkeypatch.setattr(NeuralSystem, "save", edit_and_save)
    assert small().run("net.py:Net").is_outdated


def test_a_change_in_how_a_classifier_or_a_users_class_is_fitted_makes_a_new_run():
    state = {"place": 0}

    def nth(question, entity):
        return state["place"] * (entity == question.candidates[1])

    class Fitted:
        def __init__(self, settings):
            self.place = None

        def fit(self, *_):
            self.place = state["place"]

        def save(self, folder):
            (folder / "place").write_text(str(self.place))

        def load(self, folder):
            self.place = int((folder / "place").read_text())

        def scores(self, corpus):
            return corpus.normalise(1.0 + (corpus.candidate_numbers() == self.place))

    def runs():
        return small().run("classifier", features=["all", nth]), small().run(Fitted)

    first = runs()
    assert runs() == first
    state["place"] = 1
    assert not {*first} & {*runs()}


def test_a_reader_that_draws_from_numpy_is_reused(tmp_path):
    drawn = NET.replace("PLACE", "1").replace("ones(1)", "tensor(numpy.random.rand(1))")
    (tmp_path / "net.py").write_text("import numpy\n" + drawn)
    assert small().run("net.py:Net") == small().run("net.py:Net")


def test_a_run_that_is_named_by_its_folder_or_by_trained_on_is_replayed_too(tmp_path):
    study = Study(write_project(tmp_path))
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "int(open('cfg.json').read())"))
    (tmp_path / "only.yaml").write_text(
        "extends: mine.yaml\ndata_path: data/test.jsonl\ntrained_on: mine.yaml\n"
    )
    (tmp_path / "cfg.json").write_text("0")
    run = study.run("net.py:Net")
    compare("only.yaml", "net.py:Net")
    (tmp_path / "cfg.json").write_text("1")
    assert compare("mine.yaml", run.folder).index[0] == "Net (earlier code)"
    with pytest.raises(RclibError, match="has changed since"):
        compare("only.yaml", "net.py:Net")
