"""A damaged file is noticed, with or without a checksum, and what is only a cache is made again."""

import os

import pytest

from rclib import RclibError, Settings
from rclib.data import integrity
from rclib.data.corpus import Corpus
from rclib.ingest import trees
from rclib.ingest.cache import remembered
from rclib.ingest.check import check
from rclib.ingest.cloze import build, build_cloze
from rclib.ingest.prepare import corpus_of, prepare
from rclib.util import machine, storage
from tests.ingest.cloze.newsroom import ListTagger, write_stories
from tests.made import ScriptedParser, random_questions


def cut(file):
    os.truncate(file, file.stat().st_size // 2)


def zero(file):
    data = file.read_bytes()
    file.write_bytes(data[: -(len(data) // 4)] + bytes(len(data) // 4))


def without_checksums(folder):
    """As the first release left it."""
    for file in list(folder.rglob(".*.crc")):
        file.unlink()


def contents(folder):
    return {
        file.relative_to(folder): file.read_bytes()
        for file in folder.rglob("[!.]*.*")
        if file.is_file()
    }


def test_a_stored_file_is_checked_and_one_with_no_checksum_still_opens(tmp_path):
    file = tmp_path / "a.json"
    for value in (1, 2):
        storage.write_json(file, value)
        assert storage.read_json(file) == value
    file.write_text("1\n")
    with pytest.raises(storage.Damaged, match=r"^\S*a\.json is damaged: .* Train again\.$"):
        storage.read_json(file, "Train again.")
    without_checksums(tmp_path)
    assert storage.read_json(file) == 1
    file.write_text("[1")
    with pytest.raises(storage.Damaged, match=r"a\.json is damaged"):
        storage.read_json(file)


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("damage", [cut, zero, os.unlink])
def test_a_damaged_corpus_is_made_again(damage, checksums):
    questions = random_questions(0)
    folder = corpus_of(questions).store.folder
    sound = contents(folder)
    assert {file.name for file in sound} == {*integrity.FILES, "manifest.json"}
    for name in sound:
        if not checksums:
            without_checksums(folder)
        damage(folder / name)
        corpus_of(questions)
        assert contents(folder) == sound, name


def test_a_corpus_with_no_checksums_opens_and_is_given_them():
    folder = prepare("a", lambda: random_questions(0)).corpus.store.folder
    without_checksums(folder)
    assert len(Corpus.open(folder)) == len(random_questions(0))
    assert prepare("a", lambda: random_questions(0)).corpus.store.folder == folder
    assert all(storage.has_checksum(folder / name) for name in integrity.FILES)


def test_damaged_notes_are_made_again():
    first = prepare("a", lambda: random_questions(0)).corpus
    assert remembered("kind", "key", lambda: 1) == remembered("kind", "key", lambda: 2) == 1
    for file in (
        *machine.cache_dir().glob("sources/[!.]*"),
        *machine.cache_dir().glob("kind/[!.]*"),
    ):
        file.write_text("7")
    assert prepare("a", lambda: random_questions(0)).corpus.fingerprint == first.fingerprint
    assert remembered("kind", "key", lambda: 3) == 3


def test_read_only_outputs_are_left_alone(monkeypatch):
    first, outputs = prepare("a", lambda: random_questions(0)).corpus, machine.outputs_dir()
    before = {file: file.stat().st_mtime_ns for file in outputs.rglob("*")}
    monkeypatch.setattr(
        storage, "is_writable", lambda folder: not folder.is_relative_to(outputs)
    )  # even for root
    again = prepare("a", lambda: random_questions(0)).corpus
    assert again.fingerprint == first.fingerprint and not again.store.folder.is_relative_to(outputs)
    assert {file: file.stat().st_mtime_ns for file in outputs.rglob("*")} == before


@pytest.mark.parametrize("checksums", [True, False])
@pytest.mark.parametrize("damage", [cut, zero])
def test_only_a_damaged_chunk_of_parses_is_made_again(monkeypatch, damage, checksums):
    monkeypatch.setattr(trees, "CHUNK_TOKENS", 100)
    corpus, first, second = corpus_of(random_questions(0)), ScriptedParser(), ScriptedParser()
    sound = trees.parse_sentences(corpus, first, trees.all_sentences(corpus))
    if not checksums:
        without_checksums(machine.cache_dir() / "parses")
    damage(min(machine.cache_dir().glob("parses/*/*.parquet")))
    trees._open.cache_clear()
    assert (
        trees.parse_sentences(corpus, second, trees.all_sentences(corpus)).heads == sound.heads
    ).all()
    assert 0 < len(second.seen) < len(first.seen)


@pytest.mark.parametrize("damage", [cut, zero, os.unlink])
@pytest.mark.parametrize("name", ["questions/00001.jsonl", "manifest.json"])
def test_a_rebuilt_folder_is_built_again_if_damaged(tmp_path, monkeypatch, damage, name):
    monkeypatch.setattr(build, "STORIES_PER_SHARD", 2)
    monkeypatch.setattr(machine, "cores", lambda: 1)
    stories, out = write_stories(tmp_path / "stories", 6), tmp_path / "out"
    build_cloze(stories, out, ListTagger())
    sound = contents(out)
    damage(out / name)
    if name != "manifest.json":
        assert "build-cloze" in str(check(out, Settings()))
    build_cloze(stories, out, ListTagger())
    assert contents(out) == sound


def test_a_rebuilt_folder_with_no_checksums_is_kept(tmp_path):
    stories, out, idle = write_stories(tmp_path / "stories", 2), tmp_path / "out", ListTagger()
    build_cloze(stories, out, ListTagger())
    without_checksums(out)
    assert build_cloze(stories, out, idle)["stories_kept"] == 2 and not idle.calls
    cut(out / "manifest.json")
    with pytest.raises(RclibError, match="already holds other files"):
        build_cloze(stories, out, idle)


def test_the_checksum_files_of_version_0_1_are_honoured(tmp_path):
    file = tmp_path / "a.json"
    file.write_text("123456789")
    for checksums in (
        "cbf43926-9",
        "00000000-1\ncbf43926-9",
    ):  # it kept two while it replaced a file
        (tmp_path / ".a.json.crc").write_text(checksums)
        assert storage.read_json(file) == 123456789
    file.write_text("123456780")
    assert not storage.is_intact(file)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    storage.write_json(file := tmp_path / "kept" / "a.json", 1)
    with pytest.raises(KeyboardInterrupt), storage.stored(file) as scratch:
        scratch.write_text("[2")
        raise KeyboardInterrupt
    assert storage.read_json(file) == 1 and {each.name for each in file.parent.iterdir()} == {
        "a.json",
        ".a.json.crc",
    }
