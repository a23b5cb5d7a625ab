"""Test-only data, candidates, several answers, ReCoRD, the Children's Book Test, and export."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from rclib import RclibError, Settings, load_settings
from rclib.ingest.check import check
from rclib.ingest.datasets import load_dataset, open_questions
from rclib.ingest.export import export
from rclib.lab.metrics import text_scores
from rclib.util import machine
from tests.ingest.test_formats import cbt
from tests.made import write_files

TEXT = (
    "Mira Voss  sold the Blue Heron to Jon Aldous in May. Voss may retire."
    "\n@highlight\nAldous buys a boat"
)
ENTITIES = ["Mira Voss", "Blue Heron", "Jon Aldous", "May", "Voss", "Aldous"]
SPANS = [(TEXT.rindex(name), TEXT.rindex(name) + len(name)) for name in ENTITIES]
QUERIES = {
    "@placeholder has sold her boat.": ["Voss", "Mira Voss"],
    "Voss sailed the @placeholder.": ["Blue Heron"],
}


def mean_scores(corpus, choices):
    return (
        text_scores(corpus, np.where(choices >= 0, corpus.markers(choices.clip(0)), ""))
        .mean()
        .to_dict()
    )


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)


def superglue(idx=0, answers=True):
    entities = [{"start": start, "end": end - 1} for start, end in SPANS]
    qas = [
        {"query": query, "idx": 2 * idx + i}
        | ({"answers": [{"text": text} for text in texts]} if answers else {})
        for i, (query, texts) in enumerate(QUERIES.items())
    ]
    return {"passage": {"text": f"{TEXT} {idx}", "entities": entities}, "qas": qas, "idx": idx}


def as_the_hub_gives(row):
    text, spans = (
        row["passage"]["text"],
        [(e["start"], e["end"] + 1) for e in row["passage"]["entities"]],
    )
    names, (starts, ends) = (
        [text[start:end] for start, end in spans],
        map(list, zip(*spans, strict=True)),
    )
    shared = {
        "entities": sorted(set(names)),
        "entity_spans": {"text": names, "start": starts, "end": ends},
    }
    for qa in row["qas"]:
        answers = sorted({answer["text"] for answer in qa.get("answers", [])})
        idx = {"passage": row["idx"], "query": qa["idx"]}
        yield {"passage": text, "query": qa["query"], **shared, "answers": answers, "idx": idx}


def opened(path, **changes):
    return open_questions(path, Settings(parser="none").but(**changes), []).corpus


def table(tmp_path, *rows, **changes):
    return opened(write_files(tmp_path, {"q.jsonl": lines(rows)}) / "q.jsonl", **changes)


def content(corpus):
    return [replace(q, split=None) for q in corpus]


def test_data_that_is_only_for_testing(tmp_path):
    write_files(
        tmp_path,
        {"lambada_test.jsonl": lines([superglue()]), "mine.yaml": "eval_path: lambada_test.jsonl"},
    )
    data = load_dataset(load_settings("demo", data_path=tmp_path / "lambada_test.jsonl"))
    assert (
        list(data.splits) == list(data.scored) == ["test"] and "only for scoring" in data.describe()
    )
    with pytest.raises(RclibError, match=r"no train split.*needs no training"):
        _ = data.train
    assert list(load_dataset(load_settings(tmp_path / "mine.yaml")).splits) == ["eval"]


def test_supplied_candidates_are_the_entities_whatever_their_order(tmp_path):
    row = {
        "passage": "In May the red fox may meet a hen. The Fox ran.",
        "question": "The ___ met a hen",
    }
    candidates = ["hen", "May", "red fox", "fox", "owl"]
    (q,) = table(tmp_path, row | {"answer": "red fox", "candidates": candidates})
    assert q.passage == "in @entity0 the @entity1 may meet a @entity2 . the @entity3 ran ."
    assert (q.question, q.answer) == ("the @placeholder met a @entity2", "@entity1")
    pd.DataFrame([row | {"answer": "red fox", "options": candidates[::-1]}]).to_csv(
        tmp_path / "q.csv"
    )
    pd.DataFrame([row | {"answer": "red fox", "choices": "|".join(candidates)}]).to_csv(
        tmp_path / "q.tsv", sep="\t"
    )
    assert list(opened(tmp_path / "q.csv")) == list(opened(tmp_path / "q.tsv")) == [q]
    assert (
        table(tmp_path, row | {"answer": "hen", "candidates": candidates})[0].passage == q.passage
    )
    with pytest.raises(RclibError, match="line 1: the answer 'ran' is not among the candidates"):
        table(tmp_path, row | {"answer": "ran", "candidates": candidates})


def test_candidates_narrow_the_markers(tmp_path):
    row = {
        "passage": "@entity0 , @entity1 and @entity2",
        "question": "@placeholder",
        "answer": "@entity2",
    }
    assert table(tmp_path, row | {"candidates": ["@entity2", "@entity0"]}).candidates(0) == [
        "@entity0",
        "@entity2",
    ]


@pytest.mark.parametrize(
    "row",
    [
        {"passage": "@entity0 met @entity1 and @entity2", "answers": ["@entity2", "@entity0"]},
        {
            "passage": "Mira Voss met Jon Aldous and Ann Roe",
            "answer": "Ann Roe",
            "answers": "Mira Voss|Nobody",
        },
    ],
)
def test_any_of_several_answers_is_right(tmp_path, row):
    corpus = table(tmp_path, row | {"question": "___ waved"}, parser="rules")
    assert [corpus.right(np.array([choice]))[0] for choice in (0, 1, 2, -1)] == [
        True,
        False,
        True,
        False,
    ]


def test_record_has_its_own_entities_and_its_own_scores(tmp_path):
    corpus = table(tmp_path, superglue())
    assert corpus[0].passage == (
        "@entity0 sold the @entity1 to @entity2 in @entity3 . "
        "@entity4 may retire . @entity5 buys a boat 0"
    )
    assert [(q.id, q.question, q.answers) for q in corpus] == [
        ("0-0", "@placeholder has sold her boat .", ["@entity0", "@entity4"]),
        ("0-1", "@entity4 sailed the @placeholder .", ["@entity1"]),
    ]
    assert mean_scores(corpus, np.array([4, 1])) == {"exact_match": 100, "f1": 100}
    assert mean_scores(corpus, np.array([0, -1])) == {"exact_match": 50, "f1": 50}
    row = {
        "passage": "The Heron, not Blue Heron II",
        "question": "___",
        "answers": ["Blue Heron II"],
    }
    partly = table(tmp_path, row | {"candidates": ["The Heron", "Blue Heron II"]})
    assert mean_scores(partly, np.array([0])) == {
        "exact_match": 0,
        "f1": 50,
    }  # precision 1, recall 1/3


def test_record_is_the_same_from_superglue_and_from_the_hub(tmp_path):
    splits = {
        "train": [superglue(0), superglue(1)],
        "val": [superglue(2)],
        "test": [superglue(3, answers=False)],
    }
    write_files(
        tmp_path / "ReCoRD", {f"{name}.jsonl": lines(rows) for name, rows in splits.items()}
    )
    shutil.make_archive(machine.data_dir() / "ReCoRD", "zip", tmp_path, "ReCoRD")
    (hub := tmp_path / "hub").mkdir()
    for name, rows in zip(("train", "validation", "test"), splits.values(), strict=True):
        flat = [each for row in rows for each in as_the_hub_gives(row)]
        pd.DataFrame(flat).to_parquet(hub / f"{name}-00000-of-00001.parquet")
    ours, theirs = (
        load_dataset(load_settings("record")),
        load_dataset(load_settings("record", data_path=hub)),
    )
    assert {split: len(corpus) for split, corpus in ours.splits.items()} == {"train": 4, "dev": 2}
    assert ours.dev.fingerprint == theirs.dev.fingerprint
    assert "left out of test because no answer is given" in ours.describe()
    unanswered = open_questions(
        tmp_path / "ReCoRD/test.jsonl", Settings(), [], answers=False
    ).corpus
    assert list(unanswered.ids) == ["test-3-6", "test-3-7"]


@pytest.mark.parametrize(
    "passage", ["text", {"text": "Ann"}, {"text": "Ann", "entities": [{"start": 0, "end": 9}]}]
)
def test_a_malformed_record_row_is_a_fault(tmp_path, passage):
    with pytest.raises(RclibError, match=r"line 2: .*start"):
        table(tmp_path, superglue(), superglue(1) | {"passage": passage})


@pytest.mark.realdata
def test_real_record(real_data, tmp_path):
    rows = list(
        map(
            json.loads, (real_data / "record_sample.jsonl").read_text(encoding="utf-8").splitlines()
        )
    )
    corpus = opened(real_data / "record_sample.jsonl")
    assert len(corpus) == sum(len(row["qas"]) for row in rows)
    assert mean_scores(corpus, corpus.answers) == {"exact_match": 100, "f1": 100}
    assert list(table(tmp_path, *(each for row in rows for each in as_the_hub_gives(row)))) == list(
        corpus
    )


def cbt_row(text):
    *sentences, query = (re.sub(r"^\d+ ", "", line) for line in text.strip().splitlines())
    question, answer, _, options = query.split("\t")
    return {
        "sentences": sentences,
        "question": question,
        "answer": answer,
        "options": options.split("|"),
    }


def test_cbt_is_the_same_as_text_and_as_the_hubs_parquet_and_an_unanswerable_question_is_counted(
    tmp_path,
):
    examples = {
        "train": [cbt(), cbt("Badger"), cbt("Wren")],
        "validation": [cbt("Otter")],
        "test": [cbt()],
    }
    for split, texts in examples.items():
        write_files(tmp_path / "text", {f"cbtest_NE_{split}.txt": "".join(texts)})
        for kind, rows in {"NE": texts, "CN": texts[:1]}.items():
            (tmp_path / "hub" / kind).mkdir(parents=True, exist_ok=True)
            pd.DataFrame(map(cbt_row, rows)).to_parquet(
                tmp_path / "hub" / kind / f"{split}-00000-of-00001.parquet"
            )
    text, hub = (
        load_dataset(load_settings("cbt_ne", data_path=tmp_path / name)) for name in ("text", "hub")
    )
    assert (hub.family, list(hub.train.places)) == ("cbt_ne", ["train-000001", "train-000003"])
    assert hub.train.fingerprint == text.train.fingerprint
    assert "left out of train because the answer is not in the passage: 1." in hub.describe()
    found = check(tmp_path / "text", Settings())
    assert (found["faults"], [each["line"] for each in found["left_out"]]) == ([], [23])


@pytest.mark.parametrize("source", ["demo", "record", "candidates", "eval", "wide"])
def test_what_is_exported_loads_back_to_the_same_corpus(tmp_path, source):
    row = {
        "question": "@placeholder or @entity1",
        "answer": "@entity2",
        "candidates": ["@entity0", "@entity2"],
    }
    narrowed = [
        row | {"passage": f"@entity0 , @entity1 , @entity2 \u00e9\u2028{n}"} for n in range(10)
    ]
    write_files(tmp_path, {"a.jsonl": lines(map(superglue, range(10))), "b.jsonl": lines(narrowed)})
    changes = {
        "record": {"data_path": tmp_path / "a.jsonl"},
        "candidates": {"data_path": tmp_path / "b.jsonl"},
        "eval": {"eval_path": tmp_path / "a.jsonl"},
        "wide": {"wide_questions": 6},
    }
    data = load_dataset(load_settings("demo", demo_passages=20, **changes.get(source, {})))
    export(data.splits, tmp_path / "out")
    back = load_dataset(load_settings("demo", data_path=tmp_path / "out", parser="none"))
    assert {s: content(c) for s, c in back.splits.items()} == {
        s: content(c) for s, c in data.splits.items()
    }
    assert list(back.splits) == list(data.splits) and ("wide" in back.splits) == (source == "wide")
    if source == "wide":
        again = load_dataset(load_settings("demo", data_path=tmp_path / "out", wide_questions=6))
        assert list(again.splits["wide"].ids) == list(data.splits["wide"].ids)
    if source == "demo":
        assert back.train.fingerprint == data.train.fingerprint
    with pytest.raises(RclibError, match=r"dev\.jsonl is not of this data set"):
        export({"train": data.train}, tmp_path / "out")


def test_export_replaces_a_file_only_by_force(tmp_path):
    row = {"question": "@placeholder won", "answer": "@entity0", "note": "keep me"}
    files = {
        f"{split}.jsonl": lines([row | {"passage": f"@entity0 won {split}"}])
        for split in ("train", "dev")
    }
    folder = write_files(tmp_path / "data", files)
    splits = load_dataset(load_settings("demo", data_path=folder)).splits
    with pytest.raises(RclibError, match=r"train\.jsonl exists.*--force"):
        export(splits, folder)
    assert {file.name: file.read_text() for file in folder.iterdir()} == files
    export(splits, tmp_path / "out")
    with pytest.raises(RclibError, match="exists"):  # even with the same content
        export(splits, tmp_path / "out")
    (tmp_path / "out/train.jsonl").unlink()
    (tmp_path / "out/dev.jsonl").write_text("mine")
    with pytest.raises(RclibError, match=r"dev\.jsonl exists"):
        export(splits, tmp_path / "out")
    assert [file.name for file in (tmp_path / "out").iterdir()] == ["dev.jsonl"]
    export(splits, tmp_path / "out", force=True)
    assert json.loads((tmp_path / "out/dev.jsonl").read_text())["passage"] == "@entity0 won dev"


def test_a_data_set_says_whether_its_files_list_candidates_in_another_order(tmp_path):
    def reorders(name, passage, candidates):
        row = {
            "passage": passage,
            "question": "___ won",
            "answer": candidates[0],
            "candidates": candidates,
        }
        file = write_files(tmp_path, {f"{name}_test.jsonl": lines([row])}) / f"{name}_test.jsonl"
        data = load_dataset(load_settings("demo", data_path=file))
        export(data.splits, tmp_path / name)
        assert not load_dataset(
            load_settings("demo", data_path=tmp_path / name)
        ).reorders_candidates
        return data.reorders_candidates

    assert reorders("a", "@entity0 beat @entity1", ["@entity1", "@entity0"])
    assert reorders("b", "Ann beat Bo", ["Bo", "Ann"])
    assert reorders("c", "Ann beat Bo", ["Ann", "Cy", "Bo"])
    assert not reorders("d", "@entity0 beat @entity1", ["@entity0", "@entity1"])
