import gzip
import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from rclib import RclibError, Study, compare, predict
from rclib.lab.analysis.mistakes import probes
from rclib.lab.runs import scoring
from rclib.lab.runs.scoring import score


@pytest.fixture
def study():
    return Study("demo", demo_passages=40, parser="none")


def saved(tmp_path, rows, header="id,prediction", name="p.csv"):
    (tmp_path / name).write_text(
        "\n".join([header, *(",".join(map(str, row)) for row in rows)]), encoding="utf-8"
    )
    return tmp_path / name


def jsonl(path, rows):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def study_of(path):
    return Study("demo", source="questions", data_path=path, parser="none")


def right(corpus):
    return [(q.id, q.answer) for q in corpus]


def wrong(question):
    return next(marker for marker in question.candidates if marker != question.answer)


def test_a_systems_own_predictions_score_as_it_does_in_any_order(study, tmp_path):
    own = study.run("word_distance")
    test = study.data.splits["test"]
    own.predictions(test).sample(frac=1, random_state=0).to_csv(tmp_path / "p.csv")
    run, notes = score(study, tmp_path / "p.csv", "My model")
    assert notes == [] and (run.name, run.title) == ("My_model", "My model")
    assert run.predictions(test).prediction.equals(own.predictions(test).prediction)
    np.testing.assert_allclose(
        run.predictions(test).probability, own.predictions(test).probability, rtol=1e-6
    )
    results = pd.read_csv(study.folder / "results.csv").set_index(["system", "split"]).accuracy
    assert results["My_model"].to_dict() == {"test": results["word_distance", "test"]}
    assert not run.covers(study.data.dev) and study.extras() == [[run]]


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_spellings_is_right_just_where_it_names_the_answer(study, tmp_path, seed):
    rng = random.Random(seed)
    dev = study.data.dev
    rows = []
    expected = []
    for q in dev:
        marker = rng.choice([q.answer, rng.choice(q.candidates)])
        name = q.names[marker]
        spellings = [marker, f"'{marker}", marker.upper(), f" {name.upper()} ", f"It is {name}."]
        rows.append((q.id, rng.choice(spellings)))
        expected.append(marker == q.answer)
    rng.shuffle(rows)
    text = "\ufeffMy results;;\r\n;;\r\n ID ;Prediction;Score\r\n" + "".join(
        f"{a};{b};0,75\r\n" for a, b in rows
    )
    (tmp_path / "p.csv").write_bytes(f"{text};;\r\n".encode())
    run, notes = score(study, tmp_path / "p.csv", "mine")
    assert notes == [] and run.correct(dev).tolist() == expected
    np.testing.assert_allclose(run.predictions(dev).probability, 0.75)


def test_odd_ids_are_counted_and_named(study, tmp_path):
    dev = study.data.dev
    rows = [*right(dev)[8:], (dev.ids[7], "#NAME?"), ("=stranger", "@entity1")]
    run, notes = score(study, saved(tmp_path, rows), "mine")
    assert run.correct(dev).tolist() == [False] * 8 + [True] * (len(dev) - 8)
    assert notes == [
        "Unknown ids, beside those of dev, left out: 1 (=stranger).",
        f"Missing ids of dev, counted as wrong: 7 ({', '.join(dev.ids[:5])}, ...).",
        "Predictions for dev that name no candidate, or several, counted as wrong: "
        f"1 ({dev.ids[7]}).",
    ]
    assert run.predictions(dev).query("prediction == ''").id.tolist() == list(dev.ids[:8])


def test_what_cannot_be_scored_is_refused_and_leaves_no_run(study, tmp_path):
    q = study.data.dev[0]
    for rows, header, message in [
        (
            [(q.id, q.answer), (q.id, wrong(q))],
            "id,prediction",
            f"line 3: '{q.id}' has another prediction at .*line 2",
        ),
        ([("other", q.answer)], "id,prediction", r"No id in .* of demo data.*1 \(other\)"),
        ([], "id,prediction", "No id in"),
        ([(q.id, wrong(q), q.answer)], "id,guess,label", "`label` may be the answer"),
        ([(q.id, 3)], "id,prediction", "line 2: '3' is not a candidate"),
        ([(q.id, q.answer)], "id,guess", "no column named 'prediction'"),
        (
            [(q.id, q.answer, "high")],
            "id,prediction,score",
            "line 2: the score 'high' is not a number",
        ),
        ([(q.id, q.answer, "[1]")], "id,prediction,scores", "1 scores for"),
        ([(q.id, q.answer, "{" * 9999)], "id,prediction,scores", "is not a number"),
        ([(q.id, q.answer, {wrong(q): 1})], "id,prediction,scores", "has a higher score"),
        (
            [(q.id, q.answer, {"nobody": 1})],
            "id,prediction,scores",
            "'nobody' is not one of the candidates",
        ),
    ]:
        with pytest.raises(RclibError, match=message):
            score(study, saved(tmp_path, rows, header), "mine")
    for name in ("classifier", "stanford_reader_ensemble", "../..", "a\nb", "長" * 80):
        with pytest.raises(RclibError, match="--name"):
            score(study, saved(tmp_path, right(study.data.dev)), name)
    assert not study.extras()


@pytest.mark.parametrize("form", ["jsonl", "csv", "list", "parquet"])
def test_scores_for_every_candidate_are_kept(study, tmp_path, form):
    own = study.run("word_distance")
    dev = study.data.dev
    logs = [
        (row - 3).tolist() for row in np.split(np.log(own.scores(dev) + 1e-12), dev.offsets[1:-1])
    ]
    by_marker = [dict(zip(dev.candidates(i), row, strict=True)) for i, row in enumerate(logs)]
    table = own.predictions(dev)[["id", "prediction"]].assign(
        scores=logs if form == "list" else by_marker
    )
    path = tmp_path / f"p.{form.replace('list', 'csv')}"
    if form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    elif form == "parquet":
        table.to_parquet(path)
    else:
        table.to_csv(path)
    run, _ = score(study, path, "mine")
    np.testing.assert_allclose(run.scores(dev), own.scores(dev), atol=1e-6)
    assert (run.correct(dev) == own.correct(dev)).all()


def test_a_file_for_another_split_adds_and_other_predictions_replace(study, tmp_path, capsys):
    dev, test = study.data.scored.values()
    score(study, saved(tmp_path, right(dev)), "a b")
    both, _ = score(study, saved(tmp_path, right(test)), "a b")
    assert study.results().accuracy.tolist() == [100, 100]
    assert compare(study, "a b+max_frequency").iloc[0, 2].startswith("100.0")

    next(both.folder.glob("predictions/test-*")).write_bytes(b"cut")
    assert score(study, tmp_path / "p.csv", "a b")[0].accuracy(test) == 100
    with pytest.raises(RclibError, match="already stored as a_b"):
        score(study, tmp_path / "p.csv", "a+b")

    run, _ = score(study, saved(tmp_path, [(q.id, wrong(q)) for q in dev]), "a b")
    assert study.find("a_b") == run and run.accuracy(dev) == 0 and not run.covers(test)
    assert f"replace those of {both.id}, on dev and test." in capsys.readouterr().err


def test_two_splits_that_are_scored_at_once_are_both_kept(study, tmp_path):
    files = [
        saved(tmp_path, right(corpus), name=f"{split}.csv")
        for split, corpus in study.data.scored.items()
    ]
    with ThreadPoolExecutor(2) as pool:
        for name in "abcd":
            list(pool.map(score, [Study(study.settings) for _ in files], files, [name] * 2))
    assert study.results().groupby("system").accuracy.agg(list).to_dict() == {
        name: [100, 100] for name in "abcd"
    }


@pytest.fixture
def shared_ids(tmp_path):
    """Each split's ids start at 0. Dev's answer is @entity1, test's @entity2."""
    for split, size, answer in (
        ("train", 4, "@entity1"),
        ("dev", 4, "@entity1"),
        ("test", 12, "@entity2"),
    ):
        rows = [
            {"id": i, "passage": f"@entity1 met @entity2 {split} {i}", "answer": answer}
            for i in range(size)
        ]
        jsonl(tmp_path / "data" / f"{split}.jsonl", [row | {"question": "___ met"} for row in rows])
    return study_of(tmp_path / "data")


def test_an_id_in_two_splits_needs_its_split(shared_ids, tmp_path):
    with pytest.raises(RclibError, match="'0' is the id of 2 questions, in dev and test"):
        score(shared_ids, saved(tmp_path, [(0, "@entity1")]), "mine")
    score(
        shared_ids,
        saved(tmp_path, [(i, "@entity2") for i in range(12)], name="test_predictions.csv"),
        "mine",
    )
    score(
        shared_ids,
        saved(tmp_path, [(i * 1.0, "@entity1", "Val.") for i in range(4)], "id,prediction,split"),
        "mine",
    )
    _, notes = score(
        shared_ids, saved(tmp_path, [(i, "@entity1") for i in range(12)], name="dev.csv"), "mine"
    )
    assert notes[0].startswith("Unknown ids, beside those of dev, left out: 8")
    assert shared_ids.results().set_index("split").accuracy.to_dict() == {"dev": 100, "test": 100}


def test_a_stray_row_does_not_replace_another_split(study, tmp_path):
    dev, test = study.data.scored.values()
    score(study, saved(tmp_path, right(test)), "mine")
    run, notes = score(study, saved(tmp_path, [*right(dev), right(test)[0]]), "mine")
    assert notes == [f"Stray ids of test, left out: 1 ({test.ids[0]})."]
    assert run.accuracy(dev) == run.accuracy(test) == 100


def test_what_predict_writes_score_reads(shared_ids, tmp_path):
    predict("word_distance", tmp_path / "data", parser="none").to_csv(
        tmp_path / "p.csv", index=False
    )
    run, _ = score(shared_ids, tmp_path / "p.csv", "mine")
    for corpus in shared_ids.data.scored.values():
        assert (
            run.choices(corpus).tolist() == shared_ids.run("word_distance").choices(corpus).tolist()
        )


def test_only_the_sample_counts(study, tmp_path):
    sampled = Study(study.settings, sample=5)
    dev = study.data.dev
    run, notes = score(sampled, saved(tmp_path, right(dev.take(sampled.sample(dev)))), "mine")
    assert notes == [] and run.accuracy(dev) == 100 and run.scored(dev).sum() == 5


@pytest.fixture
def record(tmp_path):
    text = "The Tarn Harriers beat Osk City, and Ines Moravec scored."
    names = ["Tarn Harriers", "Osk City", "Ines Moravec"]
    spans = [
        {"start": text.index(name), "end": text.index(name) + len(name) - 1, "text": name}
        for name in names
    ]
    qas = [
        {"idx": 10 + i, "query": f"@placeholder {i}", "answers": [spans[min(i, 2)]]}
        for i in range(4)
    ]
    return study_of(
        jsonl(
            tmp_path / "test.jsonl",
            [{"idx": 3, "passage": {"text": text, "entities": spans}, "qas": qas}],
        )
    )


def text_scores(run, corpus):
    return run.predictions(corpus)[["exact_match", "f1"]].mean().to_dict()


def test_exact_match_and_f1_are_of_the_text_that_was_given(record, tmp_path):
    test = record.data.splits["test"]
    replies = ["the Tarn Harriers", "<think>Tarn?</think>Osk City.", "@entity2", "Moravec"]
    run, notes = score(record, saved(tmp_path, zip(test.ids, replies, strict=True)), "llm")
    assert text_scores(run, test) == pytest.approx({"exact_match": 75, "f1": 100 * (3 + 2 / 3) / 4})
    assert (
        run.accuracy(test) == 75
        and "name no candidate, or several, counted as wrong: 1" in notes[0]
    )
    run, _ = score(
        record, saved(tmp_path, zip(test.ids, [*replies[:3], "Nobody"], strict=True)), "llm"
    )
    assert text_scores(run, test) == {"exact_match": 75, "f1": 75}
    assert record.results().f1.tolist() == [75]


def test_the_layouts_of_superglue_and_squad(record, tmp_path):
    test = record.data.splits["test"]
    by_id = {q.id: q.answer_texts[0] for q in test}
    (tmp_path / "a.json").write_text(json.dumps(by_id, indent=2))
    (tmp_path / "b.json").write_text(
        json.dumps([{"id": id, "prediction_text": text} for id, text in by_id.items()])
    )
    by_idx = list(enumerate(by_id.values(), 10))
    jsonl(tmp_path / "c.jsonl", [{"idx": i, "label": text} for i, text in by_idx])
    jsonl(
        tmp_path / "d.jsonl",
        [{"idx": {"passage": 3, "query": i}, "prediction_text": text} for i, text in by_idx],
    )
    saved(tmp_path, by_idx, "idx,label", "e.csv")
    for file in ("a.json", "b.json", "c.jsonl", "d.jsonl", "e.csv"):
        run, notes = score(record, tmp_path / file, file[0])
        assert notes == [] and run.accuracy(test) == 100 == text_scores(run, test)["f1"]
    (tmp_path / "a.json").write_text('{"test-3-10": "Osk City", "test-3-10": "Tarn Harriers"}')
    with pytest.raises(RclibError, match="entry 2: 'test-3-10' has another prediction"):
        score(record, tmp_path / "a.json", "a")


def test_a_list_of_scores_needs_its_order_where_the_data_has_another(tmp_path):
    row = {"id": "a", "passage": "Ann met Bo and Cy.", "question": "___ met", "answer": "Ann"}
    order = ["Ann", "Cy", "Bo"]
    given = {"id": "a", "prediction": "Ann", "scores": [0.6, 0.3, 0.1]}
    study = study_of(jsonl(tmp_path / "test.jsonl", [row | {"candidates": order}]))
    with pytest.raises(RclibError, match="line 1: a list of scores is ambiguous"):
        score(study, jsonl(tmp_path / "p.jsonl", [given]), "mine")
    run, _ = score(study, jsonl(tmp_path / "p.jsonl", [given | {"candidates": order}]), "mine")
    np.testing.assert_allclose(run.scores(study.data.splits["test"]), [0.6, 0.1, 0.3], atol=1e-6)


def test_a_shared_name_is_right_if_either_is_the_answer(tmp_path):
    row = {
        "passage": "@entity0 flew to @entity1",
        "question": "___",
        "names": {"@entity0": "Chad", "@entity1": "Chad"},
    }
    study = study_of(
        jsonl(tmp_path / "test.jsonl", [row | {"id": i, "answer": f"@entity{i}"} for i in (0, 1)])
    )
    run, notes = score(study, saved(tmp_path, [(0, "Chad"), (1, "Chad")]), "mine")
    assert notes == [] and run.accuracy(study.data.splits["test"]) == 100


def test_a_file_over_the_limit_is_refused_there(study, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "SPARE_ROWS", 10)
    (tmp_path / "p.csv.gz").write_bytes(
        gzip.compress(b"id,prediction\n" + b"x,@entity0\n" * 5000 + b"\xff")
    )
    with pytest.raises(
        RclibError,
        match=f"over the limit of {sum(map(len, study.data.splits.values())) + 10:,} rows",
    ):
        score(study, tmp_path / "p.csv.gz", "mine")
    monkeypatch.setattr(scoring, "MAX_CHARACTERS", 100)
    with pytest.raises(RclibError, match="or 100 characters"):
        score(study, saved(tmp_path, [("x", "y" * 200)]), "mine")


def test_probes_are_scored_apart_from_the_questions_that_they_alter(study, tmp_path):
    own = study.run("word_distance")
    test = study.data.splits["test"]
    sets = probes.probe_sets(study.data)
    for corpora in ([test], sets.values()):
        pd.concat(map(own.predictions, corpora)).to_csv(tmp_path / "p.csv")
        run, notes = score(study, tmp_path / "p.csv", "mine", lambda: sets)
        assert notes == []
    found = probes.measure({"own": own, "mine": run}, probes.sample_of(study.data)).accuracy
    assert found["mine"].tolist() == found["own"].tolist() and found["mine"].nunique() > 1


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
@pytest.mark.parametrize(
    ("column", "good", "bad"),
    [
        ("probability", 0.75, np.nan),
        ("score", 0.75, -2.5),
        ("confidence", "75%", None),
        ("probabilities", [0.75, 0.25], [np.nan, np.nan]),
        ("scores", [0.75, 0.25], [np.nan, 0.25]),
        ("scores", {"@entity1": 0.75, "@entity2": 0.25}, {"@entity1": 0.5, "@entity2": np.nan}),
    ],
)
def test_a_confidence_that_is_missing_or_no_probability_is_named(
    shared_ids, tmp_path, form, column, good, bad
):
    rows = [{"id": i, "prediction": "@entity1", column: bad if i == 2 else good} for i in range(4)]
    path = jsonl(tmp_path / f"dev.{form}", rows)
    if form != "jsonl":
        getattr(pd.DataFrame(rows), f"to_{form}")(path)
    run, notes = score(shared_ids, path, "mine")
    assert notes == [
        f"Values of `{column}` for dev that are missing, NaN or no probability, ignored: 1 (2)."
    ]
    assert run.predictions(shared_ids.data.dev).probability.tolist() == pytest.approx(
        [0.75, 0.75, 1, 0.75]
    )


def test_thoughts_cut_off_replies_and_refusals(shared_ids, tmp_path):
    rows = [
        {"id": 0, "prediction": "<think>Not @entity2.</think>@entity1", "finish_reason": "stop"},
        {"id": 1, "prediction": "<think>It may be @entity1"},
        {"id": 2, "prediction": "It may be @entity1", "finish_reason": "length"},
        {"id": 3, "prediction": None, "finish_reason": "content_filter"},
    ]
    run, notes = score(shared_ids, jsonl(tmp_path / "dev.jsonl", rows), "mine")
    assert run.predictions(shared_ids.data.dev).correct.tolist() == [True, False, False]
    assert notes == [
        "Predictions for dev that were cut off, counted as wrong: 2 (1, 2).",
        "Questions of dev that the server did not answer, left out: 1 (3).",
    ]


def test_wide_is_scored_whole_or_by_its_sample(tmp_path):
    study = Study("demo", demo_passages=200, wide_questions=100, parser="none")
    wide = study.data.splits["wide"]
    run, notes = score(study, saved(tmp_path, right(wide)), "whole")
    assert notes == [] and run.correct(wide).all()

    sampled = Study(study.settings, sample=5)
    rows = right(study.data.dev) + right(wide.take(sampled.sample(wide)))
    run, notes = score(sampled, saved(tmp_path, rows), "sampled")
    assert notes == [] and run.accuracy(wide) == 100 and run.scored(wide).sum() == 5
    with pytest.raises(RclibError, match="that `sample` picks"):
        score(sampled, saved(tmp_path, right(wide.take(~sampled.sample(wide)))), "others")


def test_an_object_of_answers_over_its_limit_names_the_limit(study, tmp_path, monkeypatch):
    monkeypatch.setattr(scoring, "MAX_OBJECT_BYTES", 100)
    path = tmp_path / "p.json"
    path.write_text(json.dumps(dict(right(study.data.dev))))
    with pytest.raises(RclibError, match=r"over the limit of 0\.0001 MB for \{id: answer\}"):
        score(study, path, "mine")
    jsonl(path, [{"id": id, "prediction": answer} for id, answer in right(study.data.dev)])
    assert score(study, path, "mine")[0].accuracy(study.data.dev) == 100
