"""When a run is opened, carried on or made afresh. A result is never silently of earlier code."""

import shutil
import subprocess
import sys

import numpy as np
import pytest

import rclib
from rclib import RclibError, Study, compare, predict
from rclib.lab.analysis.rows import table_2_rows
from rclib.lab.runs import source
from rclib.lab.runs.fitting import IN_SWEEP
from rclib.lab.systems.neural import NeuralSystem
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
    monkeypatch.setattr(sys, "dont_write_bytecode", True)  # it misses an edit within a second


def stop_training(monkeypatch, system):
    def stop(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(NeuralSystem, "save", stop)
        small().run(system)


def edit_rclib(monkeypatch):
    def edited():
        return "edited"

    edited.cache_clear = lambda: None
    monkeypatch.setattr(source, "rclib_hash", edited)


# A user's code runs when it is asked to


@pytest.mark.parametrize("kind", EDITS)
def test_a_function_is_scored_as_it_now_behaves(kind, tmp_path, monkeypatch):
    study = small()
    for place in (0, 2, 0):
        files = {name: text.replace("VALUE", str(place)) for name, text in EDITS[kind].items()}
        write_files(tmp_path, files)
        monkeypatch.setenv("MY_MODEL", str(place))
        run = study.run("m.py:ask")
        assert set(run.choices(study.data.dev)) == {place}
        assert study.extras() == [[run]]


def test_fit_is_called_once_and_only_on_training_questions():
    class Remembers:
        answers = {}  # noqa: RUF012
        fits = 0

        def __init__(self, *_):
            pass

        save = load = __init__

        def fit(self, train, dev, folder):
            Remembers.fits += 1
            Remembers.answers |= dict(zip(train.ids, train.answers, strict=True))

        def scores(self, corpus):
            known = np.array([Remembers.answers.get(id, 0) for id in corpus.ids])
            return corpus.normalise(1.0 + (corpus.candidate_numbers() == corpus.spread(known)))

    study = small()
    run = study.run(Remembers)
    compare(study, Remembers, "Remembers", run)
    assert Remembers.fits == 1
    assert set(Remembers.answers) == set(study.data.train.ids)
    assert set(run.choices(study.data.dev)) == {0}


def test_a_reader_a_feature_and_an_attention_are_run_again_and_nothing_is_deleted(tmp_path, capsys):
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "int(open('place').read())"))
    calls = []

    def feature(question, entity):
        calls.append("feature")
        return 0

    def attention(p, q):
        calls.append("attention")
        return (p * q[:, None]).sum(2)

    study = small()
    made = []
    for place in (0, 2):
        (tmp_path / "place").write_text(str(place))
        calls.clear()
        made.append(study.run("net.py:Net"))
        assert set(made[-1].choices(study.data.dev)) == {place}
        made.append(study.run("classifier", features=["all", feature]))
        made.append(study.run("stanford_reader", attention=attention))
        assert set(calls) == {"feature", "attention"}
    assert len(set(made)) == 6
    assert all(run.folder.exists() for run in made)
    said = capsys.readouterr().err
    assert f"`-p reuse true` (reuse=True in Python) would open the earlier run {made[0].id}" in said


def test_two_specs_keep_their_own_closures():
    def nth(place):
        def is_nth(question, entity):
            return entity == question.candidates[place]

        return is_nth

    study = small()
    specs = [study.spec("classifier", features=["in_passage", nth(place)]) for place in (0, 1)]
    runs = [study.run(spec) for spec in specs]
    for place, run in enumerate(runs):
        values = run.system.features(study.data.dev)["is_nth"]
        assert values.tolist() == (study.data.dev.candidate_numbers() == place).tolist()
    assert [study.find(spec) for spec in specs] == runs


def test_a_spec_is_run_with_the_code_as_it_is_now_and_with_further_changes(tmp_path):
    study = small()
    (tmp_path / "m.py").write_text(ASK.format(0))
    spec = study.spec("m.py:ask")
    (tmp_path / "m.py").write_text(ASK.format(1))
    assert set(study.run(spec).choices(study.data.dev)) == {1}
    assert study.run(spec, sample=3).scored(study.data.dev).sum() == 3


def test_the_same_seed_trains_a_reader_that_draws_from_numpy_alike(tmp_path):
    drawn = NET.replace("PLACE", "1").replace("ones(1)", "tensor(numpy.random.rand(1))")
    (tmp_path / "net.py").write_text("import numpy\n" + drawn)
    first, second = (small().run("net.py:Net").history.train_loss.tolist() for _ in range(2))
    assert first == second


# rclib's own systems are reused while its source is the same


def test_an_edit_of_rclib_trains_again_and_marks_the_earlier_run(monkeypatch, capsys):
    first = small().run("stanford_reader")
    assert small().run("stanford_reader") == first
    with monkeypatch.context() as patch:
        edit_rclib(patch)
        assert compare(small(), "stanford_reader").index[0].endswith("earlier code)")
        assert small(reuse=True).run("stanford_reader") == first
        second = small().run("stanford_reader")
        assert second != first
        assert first.id in capsys.readouterr().err
        assert small().find("stanford_reader") == second
    assert small().run("stanford_reader") == small().find("stanford_reader") == first  # undone


def test_an_edit_of_a_module_that_is_already_imported_asks_for_a_restart(monkeypatch):
    monkeypatch.setattr(rclib, "IMPORTED_AT", 0)
    with pytest.raises(RclibError, match=r"\.py has changed since it was imported"):
        small().run("stanford_reader")


def test_the_source_is_all_that_can_affect_a_run_without_its_comments(tmp_path):
    skipped = shutil.ignore_patterns("__pycache__")
    shutil.copytree(machine.PACKAGE, tmp_path / "rclib", ignore=skipped)

    def hash_after(file, line):
        with (tmp_path / "rclib" / file).open("a") as stream:
            stream.write(line)
        code = "from rclib.lab.runs.source import rclib_hash; print(rclib_hash())"
        return subprocess.check_output([sys.executable, "-c", code], text=True).strip()

    hash_after("lab/report/results.py", "X = 1\n")
    hashes = [hash_after("model.py", "# a comment\n")]
    assert hashes == [source.rclib_hash()]
    hashes += [hash_after(file, "X = 1\n") for file in ("gru/birnn.py", "lab/overlap.py")]
    assert len(set(hashes)) == 3


# `reuse` is the user's word


def test_reuse_opens_a_run_whatever_code_made_it(tmp_path):
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "1"))
    first = small().run("net.py:Net")
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "2"))
    again = small().run("net.py:Net", reuse=True)
    assert again == first
    assert again.title.endswith("earlier code)")


@pytest.mark.parametrize("system", ["stanford_reader", "net.py:Net"])
def test_a_stopped_run_of_other_code_is_carried_on_only_with_reuse(
    system, tmp_path, monkeypatch, capsys
):
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "1"))
    stop_training(monkeypatch, system)
    edit_rclib(monkeypatch)
    stop_training(monkeypatch, system)
    said = capsys.readouterr().err
    assert "Resuming" not in said
    assert "reuse true" in said
    small(reuse=True).run(system)
    assert "Resuming" in capsys.readouterr().err
    assert len(list(small().folder.glob("runs/*/checkpoint.pt"))) == 2


@pytest.mark.parametrize(
    ("system", "variable", "edited", "resumes"),
    [
        ("stanford_reader", None, False, True),
        ("net.py:Net", None, False, False),
        ("net.py:Net", IN_SWEEP, False, True),
        ("net.py:Net", "SLURM_RESTART_COUNT", False, True),
        ("net.py:Net", IN_SWEEP, True, False),
    ],
)
def test_what_carries_on_by_itself(
    system, variable, edited, resumes, tmp_path, monkeypatch, capsys
):
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "1"))
    stop_training(monkeypatch, system)
    if variable:
        monkeypatch.setenv(variable, "1")
    if edited:
        (tmp_path / "net.py").write_text(NET.replace("PLACE", "2"))
    small().run(system)
    assert ("Carrying on the stopped run" in capsys.readouterr().err) == resumes


def test_a_stopped_function_starts_afresh_unless_it_is_reused():
    study = small()
    total = sum(map(len, study.data.reported.values()))
    asked = []
    limit = None

    def paid(question):
        if len(asked) == limit:
            raise ConnectionError("rate limit")
        asked.append(question.id)
        return question.candidates[0]

    for reuse, calls in ((False, total), (True, total - 20)):
        asked.clear()
        limit = 20
        with pytest.raises(RclibError, match=r"(?s)rate limit.*reuse true"):
            study.run(paid)
        asked.clear()
        limit = None
        study.run(paid, reuse=reuse)
        assert len(asked) == calls


def test_saved_answers_are_never_given_to_other_questions(tmp_path):
    dataset = write_project(tmp_path)
    test = tmp_path / "data" / "test.jsonl"
    right = {q.id: q.answer for split in Study(dataset).data.scored.values() for q in split}
    left = [len(right) - 2]

    def oracle(question):
        left[0] -= 1
        if left[0] == 0:
            raise ConnectionError
        return right[question.id]

    with pytest.raises(RclibError):
        Study(dataset).run(oracle)
    for _ in range(2):  # first it is stopped, and then finished
        test.write_text("".join(test.read_text().splitlines(True)[1:]))
        study = Study(dataset, reuse=True)
        assert study.run(oracle).stored(study.data.splits["test"]).correct.all()


# Reading


def test_a_stored_function_is_shown_without_a_call_and_marked_once_it_is_edited(tmp_path):
    counting = "def ask(question):\n    open('calls', 'a').write('.')\n    return '@entity1'"
    (tmp_path / "m.py").write_text(counting)
    run = small().run("m.py:ask")
    calls = (tmp_path / "calls").read_text()
    assert compare(small(), "ask").index[0] == "ask"
    assert small().find("m.py:ask") == run
    assert not run.covers(small().data.train)
    assert (tmp_path / "calls").read_text() == calls
    (tmp_path / "m.py").write_text(ASK.format(0))
    assert compare(small(), "ask").index[0] == "ask (earlier code)"


def test_reading_by_a_short_name_does_not_even_import_the_users_file(tmp_path):
    (tmp_path / "net.py").write_text(
        "open('imports', 'a').write('.')\n" + NET.replace("PLACE", "1")
    )
    small().run("net.py:Net")
    study = small(eval_path=write_project(tmp_path).with_name("data") / "test.jsonl")
    compare(study, "Net")
    table_2_rows(study)
    study.results()
    assert (tmp_path / "imports").read_text() == "."


def test_seeds_of_earlier_code_leave_the_row_once_one_is_trained_again(tmp_path):
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "1"))
    study = small()
    seeds = [study.run("net.py:Net", seed=seed) for seed in range(3)]
    assert study.extras() == [seeds]
    (tmp_path / "net.py").write_text("# A comment.\n" + NET.replace("PLACE", "(1)"))
    assert compare(study, "Net").index[0] == "Net (epochs=1)"
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "2"))
    assert compare(study, "Net").index[0] == "Net (epochs=1, earlier code)"
    newer = study.run("net.py:Net")
    assert [list(row.runs) for row in table_2_rows(study) if "Net" in row.title] == [[newer]]
    assert compare(study, "Net", "net.py:Net").runs.tolist() == ["1", "1"]


def test_an_edit_during_training_does_not_pass_for_the_code_that_was_trained(tmp_path, monkeypatch):
    file = tmp_path / "net.py"
    file.write_text(NET.replace("PLACE", "1"))
    save = NeuralSystem.save

    def edit_and_save(*given):
        file.write_text(NET.replace("PLACE", "2"))
        save(*given)

    monkeypatch.setattr(NeuralSystem, "save", edit_and_save)
    assert small().run("net.py:Net").is_outdated


# Weights must give their stored answers


def test_weights_that_give_other_answers_do_not_answer(tmp_path):
    study = Study(write_project(tmp_path))
    (tmp_path / "net.py").write_text(NET.replace("PLACE", "int(open('place').read())"))
    (tmp_path / "only.yaml").write_text(
        "extends: mine.yaml\ndata_path: data/test.jsonl\ntrained_on: mine.yaml\n"
    )
    (tmp_path / "place").write_text("0")
    run = study.run("net.py:Net")
    (tmp_path / "place").write_text("1")
    with pytest.raises(RclibError, match=r"dropout .* state_dict"):
        predict(run.folder, tmp_path / "data" / "dev.jsonl")
    with pytest.raises(RclibError, match="do not give its stored answers"):
        compare("only.yaml", "net.py:Net")


def test_a_run_says_at_once_that_its_scores_are_random(tmp_path):
    noisy = NET.replace("PLACE", "1").replace("return ", "return torch.rand(candidates.shape) + ")
    (tmp_path / "net.py").write_text(noisy)
    assert "dropout" in small().run("net.py:Net").notes[0]
