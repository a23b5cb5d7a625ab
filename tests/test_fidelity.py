"""The checks of rebuilt questions in scripts/, and `dailymail_full` on real stories."""

import hashlib

import numpy as np
import pandas as pd
import pytest

from rclib import RclibError
from rclib.data.questions import Question
from rclib.ingest.cloze.stories import Story
from rclib.lab.analysis import intervals
from rclib.util import machine
from scripts import checks
from scripts.check_dailymail import check_dailymail, false_names
from scripts.check_twins import HAS_TWIN, check_twins, find_twin, gap_in, measures
from tests.made import write_files
from tests.test_notebooks import command, options, report_text

SHIPPED = machine.PACKAGE.parent / "outputs" / "reference" / "cnn_full" / "checks"
DAILY_MAIL = "dailymail_stories_sample.jsonl.xz"

URL = "http://www.cnn.com/invented/ferry"
ARTICLE = "A ferry took Ada Quill to Norway. The crew thanked Quill. Later Quill met Tom Reed."
HIGHLIGHTS = ("Ada Quill didn't stay in Norway", "The ferry's crew thanked Tom Reed")
PASSAGE = (
    "a ferry took @entity1 to @entity2 . the @entity3 thanked @entity1 . @entity1 met @entity4 ."
)
NAMES = "@entity1:Ada Quill\n@entity2:Norwegian\n@entity3:Crew\n@entity4:Tom Reed"


def question_file(question, answer, url=URL):
    return "\n\n".join([url, PASSAGE, question, answer, NAMES])


@pytest.mark.parametrize(
    ("question", "gap"),
    [
        ("@placeholder did n't stay in @entity2", {0, 1}),
        ("ada @placeholder did n’t stay in norway .", {1}),
        ("@entity1 did n't stay in @placeholder", {7}),
        ("@placeholder did stay in @entity2", set()),
        ("@placeholder did n't stay", set()),
    ],
)
def test_a_gap_is_placed_in_its_highlight_whatever_else_is_a_marker(question, gap):
    assert gap_in(HIGHLIGHTS[0], question) == gap


@pytest.mark.parametrize(
    ("question", "outcome", "name"),
    [
        ("ada @placeholder did n't stay in @entity2", HAS_TWIN, "Ada Quill"),
        ("@entity1 did n't stay in @placeholder", HAS_TWIN, "Norway"),
        ("the ferry 's crew thanked @placeholder", HAS_TWIN, "Tom Reed"),
        ("the ferry 's @placeholder thanked @entity4", "no rebuilt question has its gap", None),
        ("@placeholder flew home", "fits no highlight", None),
    ],
)
def test_a_twin_has_the_same_highlight_and_gap(question, outcome, name):
    found, twin = find_twin(question, Story((ARTICLE,), HIGHLIGHTS))
    assert found == outcome
    assert (twin and twin.names[twin.answer]) == name


def test_twins_are_found_by_url_and_scored_in_pairs(tmp_path):
    name = hashlib.sha1(URL.encode()).hexdigest()
    story = "\n\n@highlight\n\n".join([ARTICLE, *HIGHLIGHTS])
    stories = write_files(tmp_path / "stories", {f"{name}.story": story})
    files = {
        "training/a.question": question_file("@entity1 did n't stay in @placeholder", "@entity2"),
        "training/b.question": question_file("@placeholder sailed", "@entity4", f"{URL}/2"),
        "test/c.question": question_file("@placeholder did n't stay in @entity2", "@entity1"),
        "test/d.question": question_file("the ferry 's @placeholder thanked @entity4", "@entity3"),
    }
    questions = write_files(tmp_path / "questions", files)

    tables = check_twins(stories, questions, ["max_frequency"])
    assert tables["twins_found"].set_index("outcome")["all"].to_dict() == {
        HAS_TWIN: 2,
        "its story is missing": 1,
        "no rebuilt question has its gap": 1,
        "all": 4,
    }
    table = tables["twins_accuracy"].set_index(["subset", "measure"]).sort_index()
    assert table.value["all"].to_dict() == {
        "real, all": 25,
        "real, with a twin": 50,
        "rebuilt twin": 50,
        "real, with no twin": 0,
        "twin less real": 0,
    }
    for subset in ("official dev and test", "answers' names share a word"):
        assert table.loc[(subset, "rebuilt twin"), ["questions", "value"]].tolist() == [1, 100]

    renamed = write_files(tmp_path / "renamed", {"ferry.story": story})
    with pytest.raises(RclibError, match="published names"):
        check_twins(renamed, questions)
    with pytest.raises(RclibError, match=r"no \.question files"):
        check_twins(stories, stories)


def test_a_pair_is_left_out_if_the_system_learnt_its_article():
    scores = pd.DataFrame({"story": list("abc"), "real": [0, 1, 1], "twin": [1, 1, np.nan]})
    rows = pd.DataFrame(measures(scores.assign(outcome=HAS_TWIN))).set_index("measure")
    assert rows.loc["twin less real", ["questions", "value"]].tolist() == [2, 50]
    assert "real, with no twin" not in rows.index


def test_copies_of_an_articles_question_do_not_narrow_the_interval():
    right = pd.Series(np.random.default_rng(0).random(400) < 0.7, dtype=float)
    articles = pd.Series(range(400))
    alone = checks.accuracy(right, articles)
    copied = checks.accuracy(right.repeat(5), articles.repeat(5))
    assert alone == intervals.accuracy(right.to_numpy())
    assert copied == pytest.approx(alone, abs=0.3)


def test_a_function_word_is_a_false_name_and_an_acronym_is_not():
    names = {"@entity1": "The", "@entity2": "WHO", "@entity3": "Norway", "@entity4": "He"}
    assert (
        false_names(Question("q", "@entity1 @entity2 @entity3", "@placeholder", names=names)) == 1
    )


@pytest.mark.realdata
@pytest.mark.slow
def test_the_shipped_daily_mail_tables_are_what_the_script_makes(real_data):
    systems = ["max_frequency", "word_distance", "stanford_reader"]  # these need no parser
    tables = check_dailymail(real_data / DAILY_MAIL, real_data / "sample" / "dailymail", systems)
    for name, key in {"dailymail_sizes": "measure", "dailymail_accuracy": "system"}.items():
        made = tables[name].set_index([key, "data"])
        shipped = pd.read_csv(SHIPPED / f"{name}.csv").set_index([key, "data"]).loc[made.index]
        assert made.questions.tolist() == shipped.questions.tolist()
        assert made.value.tolist() == pytest.approx(shipped.value.tolist(), abs=0.15)


@pytest.mark.realdata
@pytest.mark.slow
def test_dailymail_full_runs_from_real_stories_to_a_report(real_data, tmp_path):
    data = options(data_path=real_data / DAILY_MAIL, eval_path=real_data / "sample" / "dailymail")
    vectors = options(embeddings=real_data / "glove.6B.excerpt.zip", embedding_dim=50)
    budget = options(parser="none", train_fraction=1, epochs=1, hidden_size=16)
    done = command("rclib", "run", "dailymail_full", *data, *vectors, *budget, cwd=tmp_path)
    assert done.returncode == 0, done.stderr

    text = report_text("dailymail_full")
    assert "Data: rebuilt Daily Mail. Questions: train 841, dev 31, test 1,372, eval 70." in text
    assert "official Daily Mail test" in text
    folder = machine.outputs_dir() / "dailymail_full"
    assert len(list(folder.glob("notebooks/0[1-7]_*.ipynb"))) == 7

    results = pd.read_csv(folder / "results.csv").set_index(["split", "system"]).sort_index()
    assert results.data["test"].str.startswith("rebuilt Daily Mail").all()
    assert results.data["eval"].str.startswith("70 real Daily Mail questions (partial)").all()
    assert results.n["test", "stanford_reader"] == 1372
    accuracy = results.accuracy["test"]
    assert accuracy["max_frequency"] == pytest.approx(25.5, abs=4)  # Hermann et al.'s figures
    assert accuracy["exclusive_frequency"] == pytest.approx(32.8, abs=4)
    assert accuracy["classifier_no_parse"] > accuracy["word_distance"] > 45
