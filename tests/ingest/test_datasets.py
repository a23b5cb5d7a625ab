import hashlib
import json
import shutil
import tarfile
from dataclasses import replace

import pytest

from rclib import RclibError, load_settings
from rclib.ingest import datasets
from rclib.ingest.datasets import load_dataset
from rclib.ingest.demo import demo_questions
from rclib.ingest.parsers import choose_parser
from rclib.util import machine
from tests.made import question_file

needs_parser = pytest.mark.skipif(choose_parser("auto") is None, reason="no parser is installed")
FOLDERS = {"train": "training", "dev": "validation", "test": "test"}


def official_layout(folder, questions):
    for q in questions:
        file = (
            folder
            / "questions"
            / FOLDERS[q.split]
            / f"{hashlib.sha1(question_file(q).encode()).hexdigest()}.question"
        )
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(question_file(q))
    return folder


def json_lines(path, questions, *fields):
    rows = (
        {name: getattr(q, name) for name in ("passage", "question", "answer", *fields)}
        for q in questions
    )
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def test_with_no_data_the_error_says_what_to_put_where():
    with pytest.raises(RclibError, match=r"(?s)cnn\.tgz.*demo") as error:
        load_dataset(load_settings("cnn"))
    assert str(machine.data_dir()) in str(error.value)


def test_an_incomplete_corpus_is_partial_with_its_counts_beside_the_official_ones():
    official_layout(machine.data_dir() / "cnn", demo_questions(20))
    data = load_dataset(load_settings("cnn"))
    assert data.label == "partial CNN"
    assert f"train {len(data.train)} of the official 380,298" in data.describe()


def test_only_the_official_sizes_and_test_names_make_it_official(monkeypatch):
    folder = official_layout(machine.data_dir() / "cnn", demo_questions(20))
    sizes = {
        split: len(list((folder / "questions" / name).iterdir())) for split, name in FOLDERS.items()
    }
    monkeypatch.setitem(datasets.OFFICIAL_SIZES, "cnn", sizes)
    assert load_dataset(load_settings("cnn")).origin == "partial"
    names = "".join(f"{file.name}\n" for file in sorted((folder / "questions" / "test").iterdir()))
    monkeypatch.setitem(
        datasets.OFFICIAL_TEST_NAMES, "cnn", hashlib.sha256(names.encode()).hexdigest()
    )
    assert load_dataset(load_settings("cnn")).origin == "official"


def test_an_archive_and_its_folder_are_one_corpus_and_an_edit_makes_another(tmp_path):
    folder = official_layout(tmp_path / "cnn", demo_questions(20))
    with tarfile.open(tmp_path / "cnn.tgz", "w:gz") as archive:
        archive.add(folder, "top/cnn")

    def fingerprint(path):
        return load_dataset(load_settings("cnn", data_path=path)).train.fingerprint

    assert fingerprint(folder) == fingerprint(tmp_path / "cnn.tgz")
    file = next(folder.rglob("training/*"))
    file.write_text(file.read_text().replace(" . ", " ! ", 1))
    assert fingerprint(folder) != fingerprint(tmp_path / "cnn.tgz")


def test_a_new_data_set_is_one_line_and_is_split_by_passage(tmp_path):
    json_lines(tmp_path / "mine.jsonl", demo_questions(50))
    (tmp_path / "mine.yaml").write_text("data_path: mine.jsonl\n")
    data = load_dataset(load_settings(tmp_path / "mine.yaml"))
    assert (data.label, data.family) == ("custom data (mine)", None)
    assert [len(set(corpus.passages)) for corpus in data.splits.values()] == [40, 5, 5]
    other = load_dataset(load_settings(tmp_path / "mine.yaml", split_seed=1))
    assert set(other.dev.ids) != set(data.dev.ids)


def test_a_missing_dev_split_is_taken_from_train_never_from_test(tmp_path):
    questions = [q for q in demo_questions(50) if q.split != "dev"]
    data = load_dataset(
        load_settings("demo", data_path=json_lines(tmp_path / "q.jsonl", questions, "split"))
    )
    assert {q.split for q in data.dev} == {"train"}
    assert set(data.dev.passages).isdisjoint(data.train.passages)
    assert "no dev split" in data.describe()


def test_a_rebuilt_corpus_loses_the_articles_that_are_also_scored(tmp_path):
    questions = [
        replace(q, passage=q.passage + "".join(f" w{hash(q.passage) + n}" for n in range(300)))
        for q in demo_questions(30)
    ]
    (tmp_path / "rebuilt" / "questions").mkdir(parents=True)
    json_lines(
        tmp_path / "rebuilt" / "questions" / "00000.jsonl", questions, "id", "split", "names"
    )
    shutil.make_archive(tmp_path / "rebuilt", "zip", tmp_path, "rebuilt")
    leaked = next(q for q in questions if q.split == "train")
    scored = json_lines(tmp_path / "eval.jsonl", [leaked])
    data = load_dataset(
        load_settings("cnn_rebuilt", data_path=tmp_path / "rebuilt.zip", eval_path=scored)
    )
    assert data.label == "rebuilt CNN"
    assert {q.passage for q in data.train} == {
        q.passage for q in questions if q.split == "train"
    } - {leaked.passage}


@needs_parser
def test_plain_text_questions_are_anonymised(tmp_path):
    (tmp_path / "q.csv").write_text(
        'passage,question,answer\n"In Oslo, Ada Brown beat Tom Reed.",___ beat Reed.,Ada Brown\n'
    )
    (q,) = datasets.open_questions(tmp_path / "q.csv", load_settings("demo"), []).corpus
    assert q.names[q.answer] == "Ada Brown"
    assert [q.names.get(token, token) for token in q.question.split()] == [
        "@placeholder",
        "beat",
        "Tom Reed",
    ]


@needs_parser
def test_a_plain_answer_that_is_not_a_name_is_a_fault_and_never_a_candidate(tmp_path):
    (tmp_path / "q.csv").write_text(
        "passage,question,answer\nSo Ada Brown bought butter.,Brown bought ___,butter\n"
    )
    with pytest.raises(
        RclibError, match=r"q\.csv, line 2: the answer 'butter' is not .*'Ada Brown'"
    ):
        datasets.open_questions(tmp_path / "q.csv", load_settings("demo"), [])


@pytest.mark.parametrize(
    ("sites", "label"),
    [
        (["www.dailymail.co.uk"], "partial Daily Mail"),
        (["edition.cnn.com", "www.dailymail.co.uk"], "custom data (cnn)"),
    ],
)
def test_questions_are_labelled_by_their_urls_not_by_the_data_sets_name(tmp_path, sites, label):
    for i, file in enumerate(
        official_layout(tmp_path / "q", demo_questions(20)).rglob("*.question")
    ):
        file.write_text(file.read_text().replace("example.test", sites[i % len(sites)]))
    assert load_dataset(load_settings("cnn", data_path=tmp_path / "q")).label == label


def test_a_table_never_passes_for_the_official_corpus(tmp_path):
    (tmp_path / "q").mkdir()
    (tmp_path / "q" / "manifest.json").write_text('["train.jsonl"]')
    json_lines(tmp_path / "q" / "train.jsonl", demo_questions(20))
    assert load_dataset(load_settings("cnn", data_path=tmp_path / "q")).origin == "custom"


def test_a_question_with_no_split_follows_its_passage(tmp_path):
    questions = list(demo_questions(30))
    given = [q if i % 2 else replace(q, split=None) for i, q in enumerate(questions)]
    data = load_dataset(
        load_settings("demo", data_path=json_lines(tmp_path / "q.jsonl", given, "id", "split"))
    )
    assert {id: split for split, corpus in data.splits.items() for id in corpus.ids} == {
        q.id: q.split for q in questions
    }
