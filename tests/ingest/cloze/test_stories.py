import json
import shutil

import pandas as pd
import pytest

from rclib import RclibError
from rclib.ingest.cloze.stories import read_stories
from tests.ingest.cloze.newsroom import ARTICLE, HIGHLIGHTS, TOKENISED, story


def read(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_stories(folder / name))


@pytest.fixture
def clean(tmp_path):
    return read(tmp_path, "clean.story", story())


def test_a_story(clean):
    assert len(clean[0].paragraphs) == 2
    assert clean[0].highlights == tuple(HIGHLIGHTS)


@pytest.mark.parametrize(
    "text",
    [
        story().replace("\n", " \r\n"),
        "\ufeff\n" + story() + "\n\n",
        story().replace("\n\n", "\n"),
        story() + "\n@highlight",
    ],
)
def test_files_as_people_have_them(tmp_path, clean, text):
    assert read(tmp_path, "été 1.STORY", text) == clean


def test_accents_composed_or_not(tmp_path):
    assert read(tmp_path, "a.story", story("Caf\u00e9")) == read(
        tmp_path, "b.story", story("Cafe\u0301")
    )


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_archives(tmp_path, clean, kind):
    folder = tmp_path / "top" / "stories"
    folder.mkdir(parents=True)
    read(folder, "a.story", story())
    for name in ("._a.story", "README.txt"):
        (folder / name).write_bytes(b"\0\5")
    archive = shutil.make_archive(tmp_path / "all", kind, tmp_path / "top")
    assert list(read_stories(tmp_path / archive)) == list(read_stories(folder)) == clean


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "lists.jsonl"])
def test_tables(tmp_path, clean, name):
    highlights = HIGHLIGHTS if name.startswith("lists") else "\n".join(HIGHLIGHTS)
    table, file = (
        pd.DataFrame([{"id": 7, "Article": ARTICLE, "Highlights": highlights}]),
        tmp_path / name,
    )
    if file.suffix == ".jsonl":
        table.to_json(file, orient="records", lines=True)
    elif file.suffix == ".csv":
        table.to_csv(file, sep=";", index=False, lineterminator="\r\n")
    else:
        table.to_parquet(file)
    assert list(read_stories(file)) == clean


def test_copies_of_an_article_share_a_split(tmp_path):
    splits = set()
    for n in range(100):
        (raw,) = read(tmp_path, "a.story", story(f"{ARTICLE} Trip {n}."))
        (other,) = read(
            tmp_path, "b.story", story(f"{TOKENISED} Trip {n} .", ["Another highlight"])
        )
        assert raw.split == other.split
        splits.add(raw.split)
    assert splits == {"train", "dev", "test"}


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.story", b"Fine\n\nCaf\xe9", "a.story, line 3: not UTF-8"),
        (
            "a.jsonl",
            json.dumps({"article": 3, "highlights": "x"}),
            "a.jsonl, line 1: 'article' must be text",
        ),
        ("a.jsonl", json.dumps({"article": "\ud83d", "highlights": "x"}), "a.jsonl, line 1: "),
    ],
    ids=["encoding", "type", "surrogate"],
)
def test_faults(tmp_path, name, content, message):
    (fault,) = read(tmp_path, name, content)
    assert message in str(fault)


def test_a_missing_column_stops_the_reading(tmp_path):
    with pytest.raises(RclibError, match="no column named 'highlights'"):
        read(tmp_path, "a.csv", "article,summary\nx,y\n")


THREE = ["Sen. Quill sells her ferry", "It goes to the U.S. Navy for $2.5 million", "Ash agrees"]


@pytest.mark.parametrize(
    "cell",
    [
        " . ".join(THREE) + " .",
        ". ".join(THREE) + ".",
        str(THREE),
        json.dumps(THREE),
        str(tuple(THREE)),
        "- " + " - ".join(THREE),
        str(THREE).replace(",", "\n"),
        " ".join(f"<s> {text} . </s>" for text in THREE),
        *(
            between.join(THREE)
            for between in ("<n>", "<br>", "<sep>", "\\n", "|", " | ", " \u2022 ", " @highlight ")
        ),
        *(between.join(THREE) for between in (" .", "\\r\\n", " <EOS> ", "; ", "  ")),
        " ".join(f"{n}. {text}" for n, text in enumerate(THREE, 1)),
    ],
)
def test_highlights_on_one_line_are_told_apart(tmp_path, cell):
    pd.DataFrame([{"article": ARTICLE, "highlights": cell}]).to_csv(tmp_path / "a.csv")
    (found,) = read_stories(tmp_path / "a.csv")
    assert [text.rstrip(" .") for text in found.highlights] == THREE


def test_a_highlight_may_end_in_an_abbreviation_or_hold_an_ellipsis(tmp_path):
    highlights = ("Quill moves to the U.S. .", "Ash waits . . . And waits .")
    (found,) = read(
        tmp_path, "a.jsonl", json.dumps({"article": ARTICLE, "highlights": " ".join(highlights)})
    )
    assert found.highlights == highlights


def test_a_tables_own_ids_and_splits_are_kept(tmp_path):
    rows = [{"id": 7, "split": "Validation"}, {"id": "b"}, {"split": "holdout"}]
    text = json.dumps([{"article": ARTICLE, "highlights": HIGHLIGHTS} | row for row in rows])
    first, second, fault = read(tmp_path, "news_test.json", text)
    assert [(first.given_id, first.split), (second.given_id, second.split)] == [
        ("7", "dev"),
        ("b", "test"),
    ]
    assert "unknown split 'holdout'" in fault.cause
