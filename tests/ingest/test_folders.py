"""Which split a file belongs to, and that no file of a folder is passed over in silence."""

import bz2
import gzip
import json
import lzma
import shutil
import zipfile
from collections import Counter
from pathlib import PurePosixPath

import pytest

from rclib import RclibError, Settings, load_settings
from rclib.ingest.check import check
from rclib.ingest.datasets import load_dataset, open_questions
from rclib.ingest.formats.split_names import file_split
from rclib.ingest.sources.archives import Member
from tests.made import write_files


def rows(word, count=3):
    asked = {"question": "@placeholder won", "answer": "@entity0"}
    return [{"passage": f"@entity0 beat @entity1 at {word} {n}", **asked} for n in range(count)]


def jsonl(word, count=3):
    return "".join(json.dumps(row) + "\n" for row in rows(word, count))


def stanford(word):
    return "".join(
        f"{row['question']}\n{row['answer']}\n{row['passage']}\n\n" for row in rows(word)
    )


def load(path, **changes):
    return load_dataset(load_settings("demo", data_path=path, **changes))


def words(data):
    return {
        split: Counter(q.passage.split()[-2] for q in corpus)
        for split, corpus in data.splits.items()
    }


@pytest.mark.parametrize(
    ("name", "split"),
    [
        *[
            (name, "test")
            for name in ("test_hard", "cnn_test", "cnn.TEST.v2", "cnnTest", "Test set (1)", "test2")
        ],
        *[
            (name, "dev")
            for name in (
                "validation-00000-of-00002",
                "my-val",
                "devset",
                "train/dev",
                "cnn_valid/a",
            )
        ],
        *[(name, "train") for name in ("cnn training", "train/a/b", "train/train_test_split")],
        *[(name, None) for name in ("latest", "contest", "devon", "restraint", "interval")],
        *[(name, "test") for name in ("cnntest", "tests/a")],
        ("eval_hard", "eval"),
    ],
)
def test_a_split_word_anywhere_in_a_name_counts(name, split):
    assert (
        file_split(
            Member(PurePosixPath(f"my_test_data/{name}.jsonl"), name, None, source="my_test_data")
        )
        == split
    )


@pytest.mark.parametrize(("suffix", "text"), [("jsonl", jsonl), ("txt", stanford)])
def test_a_test_file_is_never_trained_on(tmp_path, suffix, text):
    files = {"cnn_train": "a", "cnn_dev": "b", "test": "c", "hard-test": "d"}
    data = load(
        write_files(
            tmp_path / "q", {f"{name}.{suffix}": text(word) for name, word in files.items()}
        )
    )
    assert words(data) == {"train": {"a": 3}, "dev": {"b": 3}, "test": {"c": 3, "d": 3}}
    assert not data.notes


def test_a_name_with_two_splits_is_refused_unless_its_rows_say(tmp_path):
    folder = write_files(tmp_path / "q", {"train_test.jsonl": jsonl("a")})
    with pytest.raises(RclibError, match=r"train_test\.jsonl.*test and train in its name"):
        load(folder)
    write_files(folder, {"train_test.jsonl": jsonl("a").replace("{", '{"split": "test", ')})
    assert words(load(folder)) == {"test": {"a": 3}}


@pytest.mark.parametrize("others", [["train", "dev"], ["train", "dev", "test"], ["test"]])
@pytest.mark.parametrize("name", ["holdout.jsonl", "unseen/part-1.jsonl", "zz_blind.txt"])
def test_a_file_of_unknown_split_is_refused_beside_files_of_known_splits(tmp_path, others, name):
    files = {f"{split}.jsonl": jsonl(split) for split in others}
    files[name] = stanford("held") if name.endswith(".txt") else jsonl("held")
    folder = write_files(tmp_path / "q", files)
    with pytest.raises(RclibError, match=f"{name}: its split cannot be told"):
        load(folder, skip_bad=True)
    assert [fault["file"] for fault in check(folder, Settings())["faults"]] == [str(folder / name)]
    assert len(open_questions(folder, Settings(), [], pooled=True).corpus) == 3 * len(files)


def test_files_that_all_lack_a_split_are_split_together(tmp_path):
    data = load(write_files(tmp_path / "q", {"a.jsonl": jsonl("a"), "b.jsonl": jsonl("b")}))
    assert "6 questions name no split" in data.describe()


def test_files_passed_over_are_reported_each_time(tmp_path, capsys):
    files = {
        "train.jsonl": jsonl("a"),
        "dev.jsonl": jsonl("b"),
        "test.jsonl.zst": "?",
    }
    folder = write_files(
        tmp_path / "q", files | {"dataset_info.json": '{\n"size": 3\n}', ".DS_Store": ""}
    )
    for _ in range(2):
        for said in (load(folder).describe(), capsys.readouterr().err):
            assert "passed over (2): test.jsonl.zst, dataset_info.json." in said
    assert check(folder, Settings())["passed_over"] == ["dataset_info.json", "test.jsonl.zst"]


@pytest.mark.parametrize("container", [None, "zip", "xztar"])
def test_compressed_shards_and_json_arrays_are_read(tmp_path, container):
    files = {
        "train-1.jsonl.gz": gzip.compress(jsonl("a").encode()),
        "train-2.txt.bz2": bz2.compress(stanford("b").encode()),
        "train-3.json.xz": lzma.compress(json.dumps(rows("c")).encode()),
        "dev.json": "\ufeff" + json.dumps(rows("d"), indent=2),
        "test.json": json.dumps(rows("e")),
        "test-2.json": jsonl("f"),
    }
    path = write_files(tmp_path / "q", files)
    data = load(shutil.make_archive(path, container, path) if container else path)
    assert words(data) == {
        "train": dict.fromkeys("abc", 3),
        "dev": {"d": 3},
        "test": {"e": 3, "f": 3},
    }
    assert not data.notes


@pytest.mark.parametrize("name", ["more.jsonl.gz", "more.txt.gz", "more.json.gz", "more.csv.gz"])
def test_a_shard_that_is_cut_short_stops_the_load(tmp_path, name):
    table = "passage,question,answer\n" + "".join(
        ",".join(row.values()) + "\n" for row in rows("a")
    )
    text = {"jsonl": jsonl("a"), "txt": stanford("a"), "json": json.dumps(rows("a")), "csv": table}[
        name.split(".")[1]
    ]
    folder = write_files(
        tmp_path / "q", {"train.jsonl": jsonl("b"), name: gzip.compress(text.encode())[:-20]}
    )
    with pytest.raises(RclibError, match=rf"{name}.*truncated"):
        load(folder, skip_bad=True)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("train.jsonl", "x\n" * 5000 + jsonl("a")),
        ("train.txt", "@entity0\n\n" * 5000 + stanford("a")),
    ],
    ids=["jsonl", "txt"],
)
def test_reading_stops_after_a_stated_number_of_faults(tmp_path, name, text):
    with zipfile.ZipFile(tmp_path / "bad.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, text)
    found = check(tmp_path / "bad.zip", Settings())
    assert (len(found["faults"]), found["questions"]) == (1000, 0)


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        *[("Jon O'Neill", f"Jon O{mark}Neill") for mark in "\u2019\u2018`"],
        *[("Ann Lee-Roe", f"Ann Lee{mark}Roe") for mark in "\u2010\u2011"],
        ("Ann Griffin", "Ann\u00a0Grif\u00adfin"),
    ],
)
@pytest.mark.parametrize("candidates", [False, True])
def test_typographic_variants_of_a_name_are_that_name(tmp_path, name, variant, candidates):
    for printed, typed in ((variant, name), (name, variant)):
        row = {
            "passage": f"Mira Voss sold a boat to {printed}.",
            "candidates": (candidates and ["Mira Voss", typed]) or [],
        }
        asked = [(f"___ paid {text}", "Mira Voss") for text in (typed, printed)]
        asked += [("Mira Voss paid ___", text) for text in (typed, printed)]
        lines = [
            json.dumps(row | {"question": question, "answer": answer}) for question, answer in asked
        ]
        (tmp_path / "q.jsonl").write_text("\n".join(lines))
        found = open_questions(tmp_path / "q.jsonl", Settings(parser="rules"), []).corpus
        read = [(q.question, q.answer) for q in found]
        assert read[0] == read[1] and read[2] == read[3] and read[0][1] != read[2][1]
        assert read[0][0].startswith(f"@placeholder paid {read[2][1]}")


def test_held_out_questions_are_dropped_from_train_and_dev_alone(tmp_path):
    folder = write_files(
        tmp_path / "q", {f"{split}.jsonl": jsonl(split) for split in ("train", "dev", "test")}
    )
    (tmp_path / "ids.txt").write_bytes(
        b"\xef\xbb\xbftrain-000001 \r\n\r\n# a comment\r\ndev-000002\r\ntest-000001"
    )
    data = load(folder, held_out=tmp_path / "ids.txt")
    assert {
        split: [place[-1] for place in corpus.places] for split, corpus in data.splits.items()
    } == {
        "train": ["2", "3"],
        "dev": ["1", "3"],
        "test": ["1", "2", "3"],
    }
    (tmp_path / "ids.txt").write_text(data.train.ids[0])
    assert data.train.ids[0] not in load(folder, held_out=tmp_path / "ids.txt").train.ids
    with pytest.raises(RclibError, match=r"absent\.txt.*does not exist"):
        load(folder, held_out=tmp_path / "absent.txt")


def test_a_json_array_cut_within_its_first_item_stops_the_load(tmp_path):
    folder = write_files(
        tmp_path / "q", {"train.jsonl": jsonl("a"), "test_b.json": json.dumps(rows("b"))[:40]}
    )
    with pytest.raises(RclibError, match=r"test_b\.json.*truncated"):
        load(folder, skip_bad=True)
