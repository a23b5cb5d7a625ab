import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

from rclib.ingest.cloze import RECIPE, build, build_cloze, survey
from rclib.ingest.cloze.stories import read_stories
from rclib.ingest.parsers import choose_parser
from rclib.util import storage
from rclib.util.errors import RclibError
from tests.ingest.cloze.newsroom import ARTICLE, TOKENISED, ListTagger, story, write_stories

SCRIPT = """
import sys
from pathlib import Path
from rclib.ingest.cloze import build, build_cloze
from tests.ingest.cloze.newsroom import ListTagger
build.STORIES_PER_SHARD = 2
build_cloze(Path(sys.argv[1]), Path(sys.argv[2]), ListTagger(hold=sys.argv[3], at=5))
"""


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(build, "STORIES_PER_SHARD", 2)


@pytest.fixture
def stories(tmp_path):
    return write_stories(tmp_path / "stories", 7)


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def questions(out):
    lines = [
        line for file in out.glob("questions/*.jsonl") for line in file.read_bytes().splitlines()
    ]
    return sorted(map(json.loads, lines), key=lambda question: question["id"])


def start(stories, out, hold):
    return subprocess.Popen(
        [sys.executable, "-c", SCRIPT, stories, out, hold], cwd=Path(__file__).parents[3]
    )


def test_one_question_for_each_mention(stories, out):
    manifest = build_cloze(stories, out, ListTagger())
    found = questions(out)
    assert [(q["question"], q["names"][q["answer"]]) for q in found[:3]] == [
        ("@placeholder tells the @entity4 to scrap its ferry", "Mara Quill"),
        ("@entity3 tells the @placeholder to scrap its ferry", "Harbor Board"),
        ("@placeholder agrees , but @entity11 is silent", "Tobin Ash"),
    ]
    assert list(found[0]) == ["id", "split", "passage", "question", "answer", "names"]
    assert len({q["id"] for q in found}) == sum(manifest["questions"].values()) == 21
    assert manifest["dropped_questions"]["answer_not_in_article"] == 7
    assert (
        manifest.items()
        >= {"format": 1, "origin": "rebuilt", "recipe": RECIPE, "parser": "list-1"}.items()
    )
    assert manifest == storage.read_json(out / "manifest.json")
    assert sorted(file.name for file in out.glob("[!.]*")) == ["manifest.json", "questions"]


def test_drops_are_counted(stories, out):
    extra = {
        "duplicate": (stories / "0000.story").read_text().replace("\n", "\r\n"),
        "no_body": story(""),
        "no_highlights": ARTICLE,
        "too_long": story("Mara Quill" + " spoke" * 2000),
        "no_question": story(highlights=["nobody is named"]),
        "at_the_limit": story("Mara Quill" + " spoke" * 1999),
    }
    for name, text in extra.items():
        (stories / f"{name}.story").write_bytes(text.encode())
    manifest = build_cloze(stories, out, ListTagger())
    assert (manifest["stories"], manifest["stories_kept"]) == (13, 8)
    assert manifest["dropped_stories"] == {
        cause: int(cause in extra) for cause in build.STORY_DROPS
    }


def test_container_order_and_cores_make_no_difference(stories, out, tmp_path, monkeypatch):
    build_cloze(stories, out, ListTagger())
    rows = [{"article": s.paragraphs, "highlights": s.highlights} for s in read_stories(stories)]
    (tmp_path / "all.jsonl").write_text("\n".join(map(json.dumps, rows[::-1])))
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    build_cloze(tmp_path / "all.jsonl", tmp_path / "other", ListTagger())
    assert questions(tmp_path / "other") == questions(out)


def test_tokenised_stories_give_the_same_text(tmp_path):
    found = []
    for name, article in {"raw": ARTICLE, "tokenised": TOKENISED}.items():
        (tmp_path / f"{name}.story").write_text(story(article))
        build_cloze(tmp_path / f"{name}.story", tmp_path / name, ListTagger())
        found.append([question | {"id": ""} for question in questions(tmp_path / name)])
    assert found[0] == found[1]


def test_asking_again_tags_nothing(stories, out, tmp_path):
    manifest, idle = build_cloze(stories, out, ListTagger()), ListTagger()
    assert build_cloze(shutil.copytree(stories, tmp_path / "copy"), out, idle) == manifest
    assert idle.calls == 0


def test_other_work_is_never_overwritten(stories, out):
    build_cloze(stories, out, ListTagger())
    before = storage.stamp(out)
    with pytest.raises(RclibError, match="another parser"):
        build_cloze(stories, out, ListTagger("list-2"))
    with pytest.raises(RclibError, match="other stories"):
        build_cloze(stories / "0000.story", out, ListTagger())
    assert storage.stamp(out) == before


def test_other_code_builds_the_same_stories_again(stories, out, monkeypatch):
    build_cloze(stories, out, ListTagger())
    before = questions(out)
    monkeypatch.setattr(build, "RECIPE", "edited")
    monkeypatch.setattr(build, "STORIES_PER_SHARD", 5)
    assert build_cloze(stories, out, ListTagger())["recipe"] == "edited"
    assert questions(out) == before and len(list(out.glob("questions/*.jsonl"))) == 2


def test_the_input_is_never_written_over(stories, out, tmp_path):
    build_cloze(stories, out, ListTagger())
    inside = shutil.copytree(stories, out / "questions" / "stories")
    (tmp_path / "link").symlink_to(stories)
    before = storage.stamp(tmp_path)
    for given, target in [
        (stories, stories),
        (stories, stories / "out"),
        (stories, tmp_path / "link"),
        (inside, out),
    ]:
        with pytest.raises(RclibError, match="is inside"):
            build_cloze(given, target, ListTagger())
    assert storage.stamp(tmp_path) == before


def test_the_stories_are_read_only_once(stories, out):
    class Meddling(ListTagger):
        def _entities(self, sentences):
            shutil.rmtree(stories, ignore_errors=True)
            return super()._entities(sentences)

    assert build_cloze(stories, out, Meddling())["stories_kept"] == 7


def test_the_shards_are_what_json_would_write(tmp_path, out):
    (tmp_path / "a.story").write_text(story(f"{ARTICLE} Zoë said \\ to the café."), "utf-8")
    build_cloze(tmp_path / "a.story", out, ListTagger())
    (read,) = read_stories(tmp_path / "a.story")
    rows, _ = build.questions_of(read, ListTagger())
    expected = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
    assert "café" in expected
    assert (out / "questions" / "00000.jsonl").read_bytes() == expected.encode()


def test_the_survey_on_two_cores_finds_the_same(stories, out, tmp_path, monkeypatch):
    shutil.copy(stories / "0000.story", stories / "copy.story")
    (stories / "bad.story").write_bytes(b"\xff")
    expected = build_cloze(stories, out, ListTagger(), skip_bad=True)
    monkeypatch.setattr(survey, "STORIES_PER_JOB", 2)
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    assert build_cloze(stories, tmp_path / "other", ListTagger(), skip_bad=True) == expected
    assert questions(tmp_path / "other") == questions(out)


@pytest.mark.parametrize(
    ("name", "text"), [("notes.txt", ""), ("manifest.json", "[]"), ("manifest.json", "{")]
)
def test_an_unrelated_folder_is_refused(stories, out, name, text):
    storage.write_text(out / name, text)
    with pytest.raises(RclibError, match="already holds other files"):
        build_cloze(stories, out, ListTagger())
    with pytest.raises(RclibError, match="is a file"):
        build_cloze(stories, out / name, ListTagger())


def test_input_that_gives_nothing(stories, out, tmp_path):
    (tmp_path / "empty").mkdir()
    (tmp_path / "bare.story").write_text(ARTICLE)
    for name, message in {
        "absent": "does not exist",
        "empty": "holds no stories",
        "bare.story": "1 no highl",
    }.items():
        with pytest.raises(RclibError, match=message):
            build_cloze(tmp_path / name, out, ListTagger())
    assert build_cloze(stories, out, ListTagger())["stories_kept"] == 7


def test_skipping_bad_stories_is_opt_in(stories, out):
    for name in "ab":
        (stories / f"{name}.story").write_bytes(b"Fine\n\xff")
    with pytest.raises(RclibError, match=r"(?s)a\.story, line 2: not UTF-8.*--skip-bad"):
        build_cloze(stories, out, ListTagger())
    assert not out.exists()
    assert (
        build_cloze(stories, out, ListTagger(), skip_bad=True)["dropped_stories"]["unreadable"] == 2
    )
    with pytest.raises(RclibError, match="not UTF-8"):
        build_cloze(stories, out, ListTagger())


def test_a_truncated_archive_cannot_be_skipped(stories, out, tmp_path):
    archive = Path(shutil.make_archive(tmp_path / "all", "gztar", stories))
    os.truncate(archive, archive.stat().st_size - 100)
    with pytest.raises(RclibError, match="truncated"):
        build_cloze(archive, out, ListTagger(), skip_bad=True)
    assert not out.exists()


def test_a_killed_build_resumes(stories, out, tmp_path):
    hold = tmp_path / "hold"
    hold.touch()
    with start(stories, out, hold) as process:
        while process.poll() is None and not hold.read_text():
            time.sleep(0.02)
        process.kill()
    assert (out / "unfinished.json").exists()
    assert not (out / "manifest.json").exists()
    tagger = ListTagger()
    resumed = build_cloze(stories, out, tagger)
    assert tagger.calls == 2 * 3  # the article and the highlights of the last three stories
    assert resumed == build_cloze(stories, tmp_path / "whole", ListTagger())
    assert questions(out) == questions(tmp_path / "whole")


def test_a_build_starts_again_if_the_stories_come_in_another_order(stories, out, tmp_path):
    class Interrupted(ListTagger):
        def _entities(self, sentences):
            if self.calls == 8:
                raise KeyboardInterrupt
            return super()._entities(sentences)

    with pytest.raises(KeyboardInterrupt):
        build_cloze(stories, out, Interrupted())
    (stories / "0000.story").rename(stories / "9999.story")
    assert build_cloze(stories, out, ListTagger()) == build_cloze(
        stories, tmp_path / "whole", ListTagger()
    )
    assert questions(out) == questions(tmp_path / "whole")


def test_two_processes_at_once(stories, out, tmp_path):
    processes = [start(stories, out, tmp_path / "no hold") for _ in range(2)]
    assert [process.wait(60) for process in processes] == [0, 0]
    assert len(questions(out)) == 21


@pytest.mark.realdata
@pytest.mark.slow
def test_real_stories_resemble_the_official_questions(real_data, out):
    pytest.importorskip("en_core_web_sm")
    manifest = build_cloze(real_data / "stories_raw.tgz", out, choose_parser("spacy"))
    passages = [question["passage"].split() for question in questions(out)]
    entities = [
        len({token for token in tokens if token.startswith("@entity")}) for tokens in passages
    ]
    assert manifest["stories"] == 92
    assert 3 < len(passages) / manifest["stories"] < 6
    assert 20 < sum(entities) / len(entities) < 35
