import json
import random

import numpy as np
import pandas as pd
import pytest

from rclib import RclibError, Study
from rclib.lab.analysis.mistakes import probes
from rclib.lab.runs.scoring import score


@pytest.fixture
def study():
    return Study("demo", demo_passages=40, parser="none")


def saved(tmp_path, rows, header="id,prediction", name="p.csv"):
    (tmp_path / name).write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]), encoding="utf-8")
    return tmp_path / name


def right(corpus):
    return [(q.id, q.answer) for q in corpus]


def wrong(question):
    return next(marker for marker in question.candidates if marker != question.answer)


def test_a_systems_own_predictions_score_as_it_does_in_any_order(study, tmp_path):
    own, test = study.run("word_distance"), study.data.splits["test"]
    own.predictions(test).sample(frac=1, random_state=0).to_csv(tmp_path / "p.csv")
    run, notes = score(study, tmp_path / "p.csv", "My model")
    assert notes == [] and (run.name, run.title) == ("My_model", "My model")
    assert run.predictions(test).prediction.equals(own.predictions(test).prediction)
    np.testing.assert_allclose(run.predictions(test).probability, own.predictions(test).probability, rtol=1e-6)
    results = pd.read_csv(study.folder / "results.csv").set_index(["system", "split"]).accuracy
    assert results["My_model"].to_dict() == {"test": results["word_distance", "test"]}
    assert not run.covers(study.data.dev) and study.extras() == [run]


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_spellings_is_right_just_where_it_names_the_answer(study, tmp_path, seed):
    rng, dev, rows, expected = random.Random(seed), study.data.dev, [], []
    for q in dev:
        marker = rng.choice([q.answer, rng.choice(q.candidates)])
        name = q.names[marker]
        rows.append((q.id, rng.choice([marker, f"'{marker}", f"={marker}", marker.upper(), name, f" {name.upper()} "])))
        expected.append(marker == q.answer)
    rng.shuffle(rows)
    text = "\ufeffMy results;;\r\n;;\r\n ID ;Prediction;Score\r\n" + "".join(f"{a};{b};0,75\r\n" for a, b in rows)
    (tmp_path / "p.csv").write_bytes(f"{text};;\r\n".encode())
    run, notes = score(study, tmp_path / "p.csv", "mine")
    assert notes == [] and run.correct(dev).tolist() == expected
    np.testing.assert_allclose(run.predictions(dev).probability, 0.75)


def test_odd_ids_are_counted_and_named(study, tmp_path):
    dev = study.data.dev
    rows = [*right(dev)[8:], right(dev)[9], (dev.ids[7], "#NAME?"), ("=stranger", "@entity1")]
    run, notes = score(study, saved(tmp_path, rows), "mine")
    assert run.correct(dev).tolist() == [False] * 8 + [True] * (len(dev) - 8)
    assert notes == [
        f"Repeated ids, with the same prediction, counted once: 1 ({dev.ids[9]}).",
        "Unknown ids, of no scored question, left out: 1 (=stranger).",
        f"Missing ids of dev, counted as wrong: 7 ({', '.join(dev.ids[:5])}, and 2 more).",
        f"Predictions for dev that are no candidate, counted as wrong: 1 ({dev.ids[7]}).",
        f"They are all in {run.folder / 'ids.csv'}.",
    ]
    assert pd.read_csv(run.folder / "ids.csv").id.tolist() == [dev.ids[9], "'=stranger", *dev.ids[:8]]


def test_what_cannot_be_scored_is_refused_and_leaves_no_run(study, tmp_path):
    q = study.data.dev[0]
    for rows, header, message in [
        ([(q.id, q.answer), (q.id, wrong(q))], "id,prediction", rf"another prediction: 1 \({q.id}\).*line 2.*line 3"),
        ([("other", q.answer)], "id,prediction", r"No id in .* of demo data.*1 \(other\)"),
        ([], "id,prediction", "No id in"),
        ([(q.id, 3)], "id,prediction", "line 2: '3' is not a candidate"),
        ([(q.id, q.answer)], "id,guess", "no column named 'prediction'"),
        ([(q.id, q.answer, "high")], "id,prediction,score", "line 2: the score 'high' is not a number"),
        ([(q.id, q.answer, "[1]")], "id,prediction,scores", "1 scores for"),
        ([(q.id, q.answer, "[" * 9999)], "id,prediction,scores", "are not a list"),
        ([(q.id, q.answer, {wrong(q): 1})], "id,prediction,scores", "has a higher score"),
        ([(q.id, q.answer, {"nobody": 1})], "id,prediction,scores", "'nobody' is not one of the candidates"),
    ]:
        with pytest.raises(RclibError, match=message):
            score(study, saved(tmp_path, rows, header), "mine")
    for name in ("classifier", "stanford_reader_ensemble", "../..", "a\nb", "長" * 80):
        with pytest.raises(RclibError, match="--name"):
            score(study, saved(tmp_path, right(study.data.dev)), name)
    assert not study.store.finished()


@pytest.mark.parametrize("form", ["jsonl", "csv", "list", "parquet"])
def test_scores_for_every_candidate_are_kept(study, tmp_path, form):
    own, dev = study.run("word_distance"), study.data.dev
    logs = [(row - 3).tolist() for row in np.split(np.log(own.scores(dev) + 1e-12), dev.offsets[1:-1])]
    by_marker = [dict(zip(dev.candidates(i), row, strict=True)) for i, row in enumerate(logs)]
    table = own.predictions(dev)[["id", "prediction"]].assign(scores=logs if form == "list" else by_marker)
    path = tmp_path / f"p.{form.replace('list', 'csv')}"
    if form == "jsonl":
        table.to_json(path, orient="records", lines=True)
    else:
        (table.to_parquet if form == "parquet" else table.to_csv)(path)
    run, _ = score(study, path, "mine")
    np.testing.assert_allclose(run.scores(dev), own.scores(dev), atol=1e-6)
    assert (run.correct(dev) == own.correct(dev)).all()


def test_a_file_for_another_split_adds_and_other_predictions_replace(study, tmp_path):
    dev, test = study.data.scored.values()
    score(study, saved(tmp_path, right(dev)), "a b")
    both, _ = score(study, saved(tmp_path, right(test)), "a b")
    assert study.results().accuracy.tolist() == [100, 100]
    assert study.blend([both, study.run("max_frequency")]).accuracy(test) == 100

    next(both.folder.glob("predictions/test-*")).write_bytes(b"cut")
    assert score(study, tmp_path / "p.csv", "a b")[0].accuracy(test) == 100
    with pytest.raises(RclibError, match="would both be kept as a_b"):
        score(study, tmp_path / "p.csv", "a+b")

    run, notes = score(study, saved(tmp_path, [(q.id, wrong(q)) for q in dev]), "a b")
    assert study.extra("a_b") == run and run.accuracy(dev) == 0 and not run.covers(test)
    assert notes == [f"These predictions replace those of {both.id}, so score test again too."]


def test_an_id_in_two_splits_needs_its_split_and_may_lose_its_zeros(tmp_path):
    (folder := tmp_path / "data").mkdir()
    for n, split in enumerate(("train", "dev", "test")):
        row = {"id": "007", "passage": f"@entity1 met @entity2 {split}", "question": "___ met"}
        (folder / f"{split}.jsonl").write_text(json.dumps(row | {"answer": f"@entity{1 + n % 2}"}))
    study = Study("demo", data_path=folder)
    with pytest.raises(RclibError, match="'7' is an id in dev and test"):
        score(study, saved(tmp_path, [(7, "@entity1")]), "mine")
    score(study, saved(tmp_path, [(7, "@entity1")], name="test_predictions.csv"), "mine")
    score(study, saved(tmp_path, [(7.0, "@entity1", "Validation")], "id,prediction,split"), "mine")
    assert study.results().set_index("split").accuracy.to_dict() == {"dev": 0, "test": 100}


def test_probes_are_scored_apart_from_the_questions_that_they_alter(study, tmp_path):
    own, test, sets = study.run("word_distance"), study.data.splits["test"], probes.probe_sets(study.data)
    for corpora in ([test], sets.values()):
        pd.concat(map(own.predictions, corpora)).to_csv(tmp_path / "p.csv")
        run, notes = score(study, tmp_path / "p.csv", "mine", lambda: sets)
        assert notes == []
    found = probes.probe({"own": own, "mine": run}, test, probes.default_sample(test)).accuracy
    assert found["mine"].equals(found["own"]) and found["mine"].nunique() > 1


def test_a_score_that_is_no_probability_is_counted(study, tmp_path):
    dev = study.data.dev
    rows = [(*row, {0: -2.5, 1: "nan"}.get(i, "75%")) for i, row in enumerate(right(dev))]
    run, notes = score(study, saved(tmp_path, rows, "id,prediction,score"), "mine")
    assert notes == [f"Scores that are no probability, taken as certainty: 2 ({dev.ids[0]}, {dev.ids[1]})."]
    assert run.predictions(dev).probability[:3].tolist() == pytest.approx([1, 1, 0.75])
