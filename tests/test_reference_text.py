"""`reference` with its text: on a small stand-in for the shipped questions, and on those."""

import json
import shutil

import pandas as pd
import pytest

from rclib import RclibError, load_settings
from rclib.data.questions import Question
from rclib.ingest.cloze import build_cloze
from rclib.ingest.datasets import open_questions
from rclib.ingest.parsers import RuleTagger
from rclib.lab import reference, reference_text
from rclib.lab.reference_text import with_text
from rclib.util import machine
from tests.ingest.cloze.newsroom import ARTICLE, story
from tests.made import write_files

NAMES = [str(n) * 40 for n in range(6)]
STORIES_OF = {"dev": [NAMES[4]], "test": [NAMES[1]], "wide": [NAMES[3], NAMES[0]]}
REAL = "e" * 40


def question_file(verb):
    passage = f"@entity1 {verb} @entity2 ."
    parts = ["http://news.example", passage, f"@placeholder {verb} her", "@entity1"]
    return "\n\n".join([*parts, "@entity1:Ash\n@entity2:Vell"])


@pytest.fixture
def stories(tmp_path):
    files = {f"{name}.story": story(f"{ARTICLE} It is ship {name[-1]}.") for name in NAMES}
    return write_files(tmp_path / "stories", files)


@pytest.fixture
def real(tmp_path):
    files = {
        f"cnn/questions/test/{REAL}.question": question_file("met"),
        f"cnn/questions/test/{'d' * 40}.question": question_file("saw"),
    }
    return write_files(tmp_path / "real", files)


@pytest.fixture
def shipped(stories, real, tmp_path, monkeypatch):
    """Ships the questions that a whole build gives, and returns them by split."""
    build_cloze(stories, tmp_path / "built", RuleTagger(), splits={NAMES[0]: "dev"})
    lines = (tmp_path / "built/questions/00000.jsonl").read_text("utf-8").splitlines()
    built = [Question(**json.loads(line)) for line in lines]
    splits = {}
    for split, names in STORIES_OF.items():
        splits[split] = [each for name in names for each in built if each.id.startswith(name)]
    official = open_questions(real, load_settings("reference"), []).corpus
    splits["eval"] = [each for each in official if each.id == REAL]

    rows = [(split, each.id, "") for split in splits for each in splits[split]]
    monkeypatch.setattr(reference, "QUESTIONS", tmp_path / "questions.parquet")
    monkeypatch.setattr(reference_text, "CHECKSUMS", tmp_path / "checksums.json")
    pd.DataFrame(rows, columns=["split", "id", "rule_category"]).to_parquet(reference.QUESTIONS)
    reference_text.write_checksums(splits)
    return splits


def load(**changes):
    return with_text(load_settings("reference", **changes))


def contents(questions):
    return [(each.id, each.passage, each.question, each.answer, each.names) for each in questions]


def test_the_splits_are_the_shipped_ones_and_are_cached(shipped, stories, real):
    data = load(data_path=stories, eval_path=real)
    assert data.has_text and "without the text" not in data.describe()
    assert list(data.splits) == list(shipped)
    fingerprints = json.loads((reference.SHIPPED / "data.json").read_text())["fingerprints"]
    for split, corpus in data.splits.items():
        assert contents(corpus) == contents(shipped[split]) != []
        assert corpus.fingerprint == fingerprints[split]
    for file in stories.iterdir():
        file.unlink()
    assert contents(load(data_path=stories).splits["wide"]) == contents(shipped["wide"])


def test_archives_in_the_data_folder_serve_whatever_else_they_hold(shipped, stories, real):
    (stories / f"{NAMES[2]}.story").write_bytes(b"\xff")
    shutil.copy(stories / f"{NAMES[1]}.story", stories / "0-copy.story")
    shutil.make_archive(machine.data_dir() / "cnn_stories", "gztar", stories)
    shutil.make_archive(machine.data_dir() / "cnn", "gztar", real)
    data = load()
    assert all(contents(data.splits[split]) == contents(shipped[split]) for split in shipped)


def test_a_missing_story_is_refused(shipped, stories):
    (stories / f"{NAMES[4]}.story").unlink()
    problem = f"{len(shipped['dev'])} are missing, such as {NAMES[4]}"
    with pytest.raises(RclibError, match=f"{problem}.*cnn_stories.tgz"):
        load(data_path=stories)


def test_one_changed_word_is_refused(shipped, stories):
    changed = stories / f"{NAMES[1]}.story"
    changed.write_text(changed.read_text().replace("mince", "waste"))
    with pytest.raises(RclibError, match=r"the text differs.*start with 1\. "):
        load(data_path=stories)


def test_without_the_stories_it_says_how_to_get_them(shipped):
    with pytest.raises(RclibError, match=r"(?s)Save it as .*cnn_stories\.tgz.*-p data_path"):
        load()


def test_without_the_real_questions_eval_is_left_out_unless_it_was_asked_for(
    shipped, stories, real
):
    data = load(data_path=stories)
    assert "eval" not in data.splits and "need cnn.tgz" in data.describe()
    (real / f"cnn/questions/test/{REAL}.question").unlink()
    shutil.copytree(real / "cnn", machine.data_dir() / "cnn")
    data = load(data_path=stories)
    assert "eval" not in data.splits and "1 are missing" in data.describe()
    with pytest.raises(RclibError, match="1 are missing"):
        load(data_path=stories, eval_path=real)


def test_table_1_is_shipped_and_counts_the_shipped_questions():
    ours = reference.table("table_1").set_index("measure")["Ours: rebuilt CNN"]
    sizes = reference.questions()["split"].value_counts()
    assert [ours["dev questions"], ours["test questions"]] == [
        f"{sizes['dev']:,}",
        f"{sizes['test']:,}",
    ]


@pytest.mark.realdata
def test_todays_code_still_gives_the_shipped_questions(real_data, tmp_path, monkeypatch):
    """For the first sixteenth of the stories, which are stored in the order of their names."""
    table = reference.questions()
    table = table[table["id"].str.startswith("0") | (table["split"] == "eval")]
    monkeypatch.setattr(reference, "QUESTIONS", tmp_path / "questions.parquet")
    table.to_parquet(reference.QUESTIONS, index=False)
    data = load(data_path=real_data / "cnn_stories", eval_path=real_data / "sample" / "cnn")
    assert len(data.splits["wide"]) > 1000 and len(data.splits["eval"]) == 553
