"""`cnn_full` and `dailymail_full`: from stories and lists of URLs to split questions."""

import hashlib
import json
import os
import random
import shutil
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pandas as pd
import pytest

from rclib import RclibError, load_settings
from rclib.ingest.cloze import build_cloze, read_url_lists
from rclib.ingest.cloze.survey import CASELESS, Survey
from rclib.ingest.datasets import is_prepared, load_dataset, to_download
from rclib.ingest.parsers import RuleTagger
from rclib.ingest.rebuilt import Rebuilding
from rclib.ingest.sources import downloads
from rclib.util import machine, storage
from tests.ingest.cloze.newsroom import ARTICLE, HIGHLIGHTS, TOKENISED, ListTagger, story
from tests.made import write_files

URLS = [f"http://web.archive.example/2015id_/http://news.example/{n}" for n in range(8)]
NAMES = [hashlib.sha1(url.encode()).hexdigest() for url in URLS]
SPLITS = {"train": set(NAMES[:4]), "dev": set(NAMES[4:6]), "test": set(NAMES[6:])}


def article(n):
    words = random.Random(n).choices(
        ["boats", "came", "and", "went", "slowly", "past", "the", "old", "pier"], k=60
    )
    return f"{ARTICLE} Then {' '.join(words)}."


def stories(folder, numbers=range(8)):
    return write_files(folder, {f"stories/{NAMES[n]}.story": story(article(n)) for n in numbers})


def lists(folder, site="cnn"):
    urls = {"validation": URLS[4:6], "test": URLS[6:]}
    return write_files(
        folder, {f"{site}_wayback_{name}_urls.txt": "\n".join(urls[name]) + "\n" for name in urls}
    )


def load(name="cnn_full", **changes):
    return load_dataset(load_settings(name, **changes))


def stories_of(data):
    return {split: {id[:40] for id in corpus.ids} for split, corpus in data.splits.items()}


@pytest.mark.parametrize(
    ("site", "label"), [("cnn", "rebuilt CNN"), ("dailymail", "rebuilt Daily Mail")]
)
def test_the_stories_and_the_lists_are_downloaded(tmp_path, monkeypatch, site, label):
    served = lists(tmp_path / "served", site)
    shutil.move(
        shutil.make_archive(tmp_path / "a", "gztar", stories(tmp_path / site)),
        served / f"{site}_stories.tgz",
    )
    assert next(iter(downloads.DOWNLOADS[f"{site}_stories"].mirrors)).startswith(
        "https://huggingface.co/"
    )
    with ThreadingHTTPServer(
        ("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served)
    ) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        local = {}
        for name, download in downloads.DOWNLOADS.items():
            url, file = (
                f"http://127.0.0.1:{server.server_port}/{download.file}",
                served / download.file,
            )
            local[name] = download._replace(
                mirrors={url: storage.file_digest(file)} if file.exists() else {}
            )
        monkeypatch.setattr(downloads, "DOWNLOADS", local)
        monkeypatch.setenv("RCLIB_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        settings = load_settings(f"{site}_full", embeddings="random")
        assert set(to_download(settings)) == {file.name for file in served.iterdir()}
        data = load_dataset(settings)
        server.shutdown()
    assert (data.label, stories_of(data)) == (label, SPLITS)
    assert is_prepared(settings) and not to_download(settings)


def test_a_folder_several_archives_and_the_hubs_tables_give_one_corpus(tmp_path):
    (hub := tmp_path / "hub").mkdir()
    rows = [
        {"id": name, "article": article(n), "highlights": " .\n".join(HIGHLIGHTS)}
        for n, name in enumerate(NAMES)
    ]
    for name, part in {"train": rows[:4], "validation": rows[4:6], "test": rows[6:]}.items():
        pd.DataFrame(part).to_parquet(hub / f"{name}-00000-of-00001.parquet")
    expected = load(data_path=hub)  # which needs no lists
    assert stories_of(expected) == SPLITS

    lists(machine.data_dir() / "url_lists")
    parts = machine.data_dir() / "cnn_stories"
    for n, kind in enumerate(["bztar", "xztar", "gztar", "tar", "zip"]):
        shutil.make_archive(parts / f"part-{n}", kind, stories(tmp_path / kind, range(n, 8, 5)))
    for path in (None, parts / "part-*", stories(tmp_path / "all")):
        assert load(data_path=path).train.fingerprint == expected.train.fingerprint


@pytest.mark.parametrize("pattern", ["", "*.zip"])
def test_among_several_archives_a_name_gives_the_split(tmp_path, pattern):
    for name, numbers in {"cnn_train": range(4), "cnn_val": [4, 5], "cnn_test": [6, 7]}.items():
        shutil.make_archive(tmp_path / "all" / name, "zip", stories(tmp_path / name, numbers))
    data = load(data_path=tmp_path / "all" / pattern)  # which needs no lists
    assert [len(set(corpus.passages)) for corpus in data.splits.values()] == [4, 2, 2]


def test_the_articles_of_eval_path_are_never_trained_on_and_held_out_drops_the_same(tmp_path):
    given = {"data_path": stories(tmp_path / "all"), "splits": lists(tmp_path / "lists")}
    rows = [
        {"passage": article(n), "question": "___ agreed", "answer": "Tobin Ash"} for n in (0, 4, 6)
    ]
    write_files(
        tmp_path, {"real.json": json.dumps(rows), "ids.txt": f"{NAMES[0]}\n{NAMES[4]}.story\n"}
    )
    scored = load(**given, eval_path=tmp_path / "real.json")
    assert stories_of(scored)["train"] == set(NAMES[1:4]) and stories_of(scored)["dev"] == {
        NAMES[5]
    }
    assert stories_of(scored)["test"] == SPLITS["test"]
    for eval_path in (None, tmp_path / "real.json"):
        held = load(**given, held_out=tmp_path / "ids.txt", eval_path=eval_path)
        assert all(
            held.splits[split].fingerprint == scored.splits[split].fingerprint for split in SPLITS
        )


def test_a_damaged_cache_of_stories_is_mended(tmp_path):
    given = {"data_path": stories(tmp_path / "all"), "splits": lists(tmp_path / "lists")}
    sound = load(**given).train.fingerprint
    for pattern in ("rebuilt/*/questions/0*.jsonl", "corpora/*/words.npy"):
        (file,) = machine.cache_dir().glob(pattern)
        file.write_bytes(file.read_bytes().replace(b"ferry", b"sloop")[:-1] + b" ")
    assert load(**given).train.fingerprint == sound


ASK = """
import sys
from rclib import load_settings
from rclib.ingest.datasets import load_dataset
data = load_dataset(load_settings("cnn_full", data_path=sys.argv[1], splits=sys.argv[2]))
print(*sorted(data.train[0].names.values()), data.train[0].question)
"""


@pytest.mark.parametrize(
    ("file", "old", "new", "shown"),
    [
        ("cloze/build.py", "[*tokens[:i],", '["edited", *tokens[:i],', "edited"),
        (
            "parsers/rules.py",
            "names(tokens, lists) for",
            "[Span(i, i + 1, 'ORG') for i in range(len(tokens))] for",
            "Harbor Mara",
        ),
    ],
    ids=["build", "rules"],
)
@pytest.mark.slow
def test_after_an_edit_of_the_code_the_questions_are_rebuilt(tmp_path, file, old, new, shown):
    folder, urls = stories(tmp_path / "all"), lists(tmp_path / "lists")
    before = load(data_path=folder, splits=urls).train[0]
    assert shown not in " ".join([*sorted(before.names.values()), before.question])
    shutil.copytree(machine.shipped() / "params", tmp_path / "params")
    edited = shutil.copytree(machine.PACKAGE, tmp_path / "rclib") / "ingest" / file
    edited.write_text(edited.read_text().replace(old, new))
    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    said = subprocess.check_output(
        [sys.executable, "-c", ASK, folder, urls], cwd=tmp_path, env=environment, text=True
    )
    assert shown in said


def test_the_lists_as_people_have_them(tmp_path):
    clean = read_url_lists([lists(tmp_path / "clean")])
    files = {
        "Val.txt": "\ufeffurl\r\n" + " \r\n\r\n".join(URLS[4:6]),
        "test.csv": f'"{URLS[6]}"\n{NAMES[7]}.story',
    }
    notes = []
    assert (
        read_url_lists([write_files(tmp_path / "own", files | {"more.txt": URLS[0]})], notes)
        == clean
    )
    assert notes == ["Passed over: more.txt."]
    for text, cause in {
        URLS[6]: "in the list for test too",
        f"{URLS[0]}\noops": "line 2: this is neither",
    }.items():
        with pytest.raises(RclibError, match=cause):
            read_url_lists([write_files(tmp_path / "own", {"train.txt": text})])


def test_lists_are_refused_for_stories_that_have_lost_their_names(tmp_path):
    folder = write_files(tmp_path / "all", {"first.story": story()})
    with pytest.raises(RclibError, match="has one called 'first'"):
        load(data_path=folder, splits=lists(tmp_path / "lists"))


@pytest.mark.parametrize(
    "text",
    [
        story().lower(),
        story().upper(),
        f"(CNN) {story(TOKENISED).lower()}",
        story(highlights=["quill speaks"]),
    ],
    ids=["lower", "upper", "source", "highlights"],
)
def test_lower_cased_stories_are_refused_before_the_rest_is_read(tmp_path, text):
    folder = write_files(
        tmp_path / "all", {f"{n:02}.story": text for n in range(CASELESS)} | {"z.zip": "damaged"}
    )
    with pytest.raises(RclibError, match=r"lower-cased.*found by their capitals"):
        build_cloze(folder, tmp_path / "out", tagger := ListTagger())
    assert not tagger.calls and not (tmp_path / "out").exists()


@pytest.mark.parametrize("step", [to_download, load_dataset])
def test_lower_cased_stories_are_refused_before_the_lists_are_asked_for(tmp_path, step):
    folder = write_files(tmp_path / "all", {f"{NAMES[0]}.story": story().lower()})
    with pytest.raises(RclibError, match="lower-cased"):
        step(load_settings("cnn_full", data_path=folder))


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("Yesterday Mara Quill met Sen. Tobin Vell on Monday .", ["Mara Quill", "Tobin Vell"]),
        (
            "Police said the Bank of America sued Kim Jong - il .",
            ["Bank of America", "Kim Jong - il"],
        ),
        ('She sang " Under the Old Pier " in Paris', ["Under the Old Pier", "Paris"]),
        ("Nothing happened .", []),
    ],
)
def test_the_rules_find_names(text, names):
    (spans,) = RuleTagger().entities([tokens := text.split()])
    assert [" ".join(tokens[span.start : span.end]) for span in spans] == names


@pytest.mark.parametrize(("between", "noted"), [("\n", False), ("; ", True), (" ", True)])
def test_highlights_that_cannot_be_told_apart_are_remarked_on(tmp_path, between, noted):
    pd.DataFrame([{"article": ARTICLE, "highlights": between.join(HIGHLIGHTS)}]).to_csv(
        tmp_path / "a.csv"
    )
    notes = build_cloze(tmp_path / "a.csv", tmp_path / "out", ListTagger())["notes"]
    assert any("joined on one line" in note for note in notes) == noted


def test_listed_stories_that_are_missing_are_counted(tmp_path):
    urls = lists(tmp_path / "lists")
    assert "missing" not in load(data_path=stories(tmp_path / "all"), splits=urls).describe()
    some = load(data_path=stories(tmp_path / "some", range(5)), splits=urls)
    assert "Of the 4 stories listed for dev and test, 3 are missing." in some.describe()


def test_two_at_once_read_the_stories_once(tmp_path, monkeypatch):
    surveys = []

    def slow_survey(*arguments):
        surveys.append(arguments)
        time.sleep(0.5)  # so that the other has started too
        return Survey(*arguments)

    monkeypatch.setattr("rclib.ingest.cloze.build.Survey", slow_survey)
    work = Rebuilding(stories(tmp_path / "all"), load_settings("cnn_full", splits="none"), [])
    with ThreadPoolExecutor(2) as pool:
        builds = [pool.submit(work.build) for _ in range(2)]
    assert [build.result() for build in builds] == [work.finished()] * 2
    assert len(surveys) == 1
