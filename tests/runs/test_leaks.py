"""No score on training articles, no lost work, and no run that blocks another."""

import json
import random
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from typer.testing import CliRunner

from rclib import RclibError, Study, cli, compare, predict
from rclib.data import articles
from rclib.data.questions import Question
from rclib.ingest.demo import demo_questions
from rclib.ingest.prepare import corpus_of
from rclib.lab.report import write_report
from rclib.lab.runs.upkeep import remove_run
from tests.runs.projects import NET, small, write_project, write_questions


@pytest.fixture
def study(tmp_path, monkeypatch):
    """`mine.yaml`; and `only.yaml`, which scores it on its dev and 12 training questions."""
    monkeypatch.chdir(tmp_path)
    study = Study(write_project(tmp_path))
    write_questions(
        tmp_path / "t" / "test.jsonl", [*study.data.train.take(slice(12)), *study.data.dev]
    )
    (tmp_path / "only.yaml").write_text("extends: mine.yaml\ndata_path: t\ntrained_on: mine.yaml\n")
    return study


def test_questions_on_training_articles_stay_out_of_the_score_and_are_counted(
    study, tmp_path, capsys
):
    run, dev = study.run("stanford_reader"), study.data.dev
    for name in ("stanford_reader", run.folder):
        table = compare("only.yaml", "word_distance", name, out="t.csv", force=True)
        line = pd.read_csv("t.csv").iloc[1]
        assert (line.n, line.left_out, line.accuracy) == (
            len(dev),
            12,
            pytest.approx(run.accuracy(dev), abs=1e-3),
        )
        assert f"{len(dev)} questions are scored, and 12 are left out" in table.attrs["caption"]
        assert line.difference == pytest.approx(
            run.accuracy(dev) - study.run("word_distance").accuracy(dev), abs=1e-3
        )
    assert Study("only.yaml").results().left_out.tolist() == [0, 12]
    assert len(predict("stanford_reader", tmp_path / "t", "only.yaml")) == 12 + len(dev)
    assert "12 of these" in capsys.readouterr().err


def test_so_do_those_of_a_data_sets_own_test_split_and_of_eval_path(study, tmp_path):
    for changes, split in (({"eval_path": "t"}, "eval"), ({}, "test")):
        other = Study("mine.yaml", **changes)
        assert other.run("classifier").left_out(other.data.splits[split]) == 12
        shutil.copy(tmp_path / "t" / "test.jsonl", tmp_path / "data")


def test_a_rebuilt_corpus_is_scored_on_every_question_of_eval_path(tmp_path):
    questions = list(demo_questions(30))
    (tmp_path / "rebuilt" / "questions").mkdir(parents=True)
    records = [
        {
            name: getattr(q, name)
            for name in ("id", "split", "passage", "question", "answer", "names")
        }
        for q in questions
    ]
    (tmp_path / "rebuilt" / "questions" / "00000.jsonl").write_text(
        "".join(json.dumps(r) + "\n" for r in records)
    )
    fresh = [
        replace(questions[0], id=f"q{n}", passage=f"{questions[0].answer} met @entity99 on day {n}")
        for n in range(9)
    ]
    write_questions(tmp_path / "eval.jsonl", fresh)
    study = Study(
        "cnn_rebuilt",
        data_path=tmp_path / "rebuilt",
        eval_path=tmp_path / "eval.jsonl",
        parser="none",
    )
    assert study.data.origin == "rebuilt"
    for system in ("classifier", "word_distance"):
        assert study.run(system).scored(study.data.splits["eval"]).tolist() == [True] * 9


def test_a_split_of_training_articles_alone_has_no_score(study, tmp_path):
    study.run("classifier")
    shutil.copy(tmp_path / "data" / "train.jsonl", tmp_path / "t" / "test.jsonl")
    with pytest.raises(
        RclibError, match=f"0 questions are scored, and {len(study.data.train)} are left out"
    ):
        compare("only.yaml", "classifier")


@pytest.mark.parametrize("seed", range(3))
def test_an_article_is_recognised_however_it_is_tagged_and_boilerplate_is_not(seed):
    rng = random.Random(seed)

    def words(count):
        return ["".join(rng.choices("abcdefgh", k=5)) for _ in range(count)]

    def corpus(texts):
        marked = (
            [f"@entity{rng.randrange(9)}" if i % 150 == 0 else w for i, w in enumerate(t)]
            for t in texts
        )
        return corpus_of(
            Question(str(n), " ".join(text), "@placeholder") for n, text in enumerate(marked)
        )

    footer = words(300)
    texts = [words(300) + footer for _ in range(30)]
    retagged = [["@entity77", "12", *text] for text in texts[:5]]
    seen = articles.seen(corpus(retagged + texts[20:]), articles.sketches(corpus(texts[:20])))
    assert seen.tolist() == [True] * 5 + [False] * 10


def test_trained_on_honours_hyperparameters_or_refuses_them(study):
    plain, other = study.run("stanford_reader"), study.run("stanford_reader", seed=3)
    assert "(seed=3)" in compare("only.yaml", "stanford_reader", seed=3).index[0]
    assert Study("only.yaml").run("stanford_reader").source_run == plain
    assert small().run("stanford_reader", trained_on=other.folder).source_run == other
    with pytest.raises(
        RclibError, match="no finished run of stanford_reader with this hidden_size"
    ):
        compare("only.yaml", "stanford_reader", hidden_size=8)
    with pytest.raises(RclibError, match="another `seed`"):
        Study("only.yaml").run("stanford_reader", trained_on=other.folder, seed=1)


def test_trained_on_follows_a_model_that_is_trained_again(study, tmp_path):
    buffered = NET.replace("PLACE", "torch.nn.Buffer(torch.tensor(int(open('k.txt').read())))")
    (tmp_path / "net.py").write_text(buffered)
    for place in (0, 2):
        (tmp_path / "k.txt").write_text(str(place))
        made, only = study.run("net.py:Net"), Study("only.yaml")
        assert set(only.run("net.py:Net").choices(only.data.splits["test"])) == {place, -1}
        remove_run(study.settings, made.id)


def test_a_damaged_run_is_named_and_blocks_no_other(study, capsys):
    good, bad = study.run("word_distance"), study.run("max_frequency")
    (bad.folder / "run.json").write_text('{"format": 1, "sys')
    assert compare("mine.yaml", "word_distance").index.tolist() == ["Word distance"]
    assert (
        "Word distance" in write_report(study.settings).read_text()
        and bad.id in capsys.readouterr().err
    )
    assert set(study.results().run) == {good.id}
    with pytest.raises(RclibError, match="damaged"):
        study.run("max_frequency")


def test_a_sample_shows_its_n_and_is_compared_on_the_questions_that_both_have(tmp_path):
    study, dev = small(), small().data.dev
    right = {question.id: question.answer for question in dev}

    def oracle(question):
        return right.get(question.id, "I cannot tell.")

    run, base = study.run(oracle, sample=7), study.run("max_frequency")
    part = dev.take(run.scored(dev))
    assert len(part) == len(run.predictions(dev)) == 7 and run.accuracy(dev) == 100
    table = compare(study, base, run, out=tmp_path / "t.csv")
    assert (
        table.iloc[1, 1].endswith("(n = 7)")
        and "7 of 7 replies on test name no candidate" in table.attrs["caption"]
    )
    line = pd.read_csv(tmp_path / "t.csv").query("n == 7 and split == 'dev'").iloc[0]
    assert line.difference == pytest.approx(100 - base.accuracy(part), abs=1e-3)


def test_a_reply_in_free_text_is_the_one_candidate_that_it_names():
    study = small()
    wordy = study.run(lambda question: f"I think it is {question.candidates[1]}.")
    assert set(wordy.choices(study.data.dev)) == {1} and not wordy.notes
    assert (
        study.run(lambda question: " or ".join(question.candidates)).accuracy(study.data.dev) == 0
    )


def test_the_warning_about_pretraining_travels_with_a_score(tmp_path):
    def marked(question):
        return question.candidates[0]

    def unmarked(question):
        return question.candidates[1]

    marked.pretrained, study = True, small()
    runs = [study.run(marked), study.run(unmarked, pretrained=True), study.run("word_distance")]
    assert "may have seen" in compare(study, "marked+word_distance").warning.iloc[0]
    results = pd.read_csv(study.folder / "results.csv").set_index("system").warning.fillna("")
    assert set(results.index[~results.str.contains("may have seen")]) == {"word_distance"}
    for kind in ("csv", "md", "tex"):
        compare(study, *runs, out=tmp_path / f"t.{kind}")
        assert "may have seen" in (tmp_path / f"t.{kind}").read_text()


def test_more_epochs_continue_from_the_checkpoint_and_end_as_a_straight_run_would(capsys):
    study = small()
    straight = study.run("stanford_reader", epochs=2)
    weights = torch.load(straight.folder / "weights.pt")
    remove_run(study.settings, straight.id)
    shorter, longer = study.run("stanford_reader"), study.run("stanford_reader", epochs=2)
    assert f"Continuing from {shorter.id}" in capsys.readouterr().err
    torch.testing.assert_close(torch.load(longer.folder / "weights.pt"), weights)


def test_fine_tuning_starts_from_a_runs_weights_and_remembers_its_articles(study, tmp_path):
    source = study.run("stanford_reader", hidden_size=6)
    other = Study("demo", demo_passages=30, split_seed=1, parser="none", epochs=1, eval_path="t")
    tuned = other.run("stanford_reader", init_from=source.folder, learning_rate=1e-9)
    assert tuned.settings.hidden_size == 6 and f"init_from={source.id}" in tuned.title
    assert tuned.left_out(other.data.splits["eval"]) == 12
    new = corpus_of(replace(question, answer=None) for question in study.data.dev)
    np.testing.assert_allclose(tuned.scores(new), source.scores(study.data.dev), atol=1e-4)
    assert (
        json.loads((tuned.folder / "vocabulary.json").read_text())["words"]
        == source.system.vocabulary.words
    )
    with pytest.raises(RclibError, match="not the folder of a trained reader"):
        other.run("stanford_reader", init_from=tmp_path)


def test_another_language_model_does_not_resume_a_functions_answers():
    study, asked = small(), []

    def llm(question, language_model):
        asked.append(language_model)
        if len(asked) == 10:
            raise ConnectionError
        return question.candidates[0]

    with pytest.raises(RclibError):
        study.run(llm, language_model="big")
    study.run(llm, language_model="small", reuse=True)
    assert asked.count("small") == sum(map(len, study.data.scored.values()))


def test_a_users_own_checkpoint_outlives_an_interrupt():
    class Slow:
        def __init__(self, *_):
            pass

        save = load = __init__

        def fit(self, train, dev, folder):
            (folder / "mine.json").write_text("{}")
            raise KeyboardInterrupt

        def scores(self, corpus):
            return np.ones(corpus.offsets[-1])

    with pytest.raises(KeyboardInterrupt):
        small().run(Slow)
    assert list(small().folder.glob("runs/Slow-*/mine.json"))


@pytest.mark.parametrize("out", ["data/test.jsonl", "mine.yaml", "link.csv"])
def test_no_command_writes_over_a_file_that_it_reads(study, tmp_path, out):
    (tmp_path / "link.csv").symlink_to(tmp_path / "data" / "dev.jsonl")
    before = (tmp_path / out).read_bytes()
    words = ["predict", "word_distance", "data", "--dataset", "mine.yaml", "--out", out, "--force"]
    assert "part of the input" in str(CliRunner().invoke(cli.app, words).exception)
    with pytest.raises(RclibError, match=r"part of the input|should end in"):
        compare("mine.yaml", "word_distance", out=out, force=True)
    words = ["export", "mine.yaml", "--out", "data", "--force"]
    assert "part of the input" in str(CliRunner().invoke(cli.app, words).exception)
    assert (tmp_path / out).read_bytes() == before


@pytest.mark.parametrize(
    ("words", "file"),
    [
        (["predict", "word_distance", "data", "--out", "p.csv"], "p.csv"),
        (["compare", "mine.yaml", "word_distance", "--out", "t.tex"], "t.tex"),
        (["export", "mine.yaml", "--out", "q"], "q/dev.jsonl"),
    ],
)
def test_a_file_is_replaced_only_with_force_whoever_wrote_it(study, tmp_path, words, file):
    assert CliRunner().invoke(cli.app, words).exit_code == 0
    written = (tmp_path / file).read_text()
    (tmp_path / file).write_text(written + "a week of work")
    assert "--force" in str(CliRunner().invoke(cli.app, words).exception)
    assert (tmp_path / file).read_text().endswith("a week of work")
    assert CliRunner().invoke(cli.app, [*words, "--force"]).exit_code == 0
    assert (tmp_path / file).read_text() == written
