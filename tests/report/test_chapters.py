"""Chapters 6 and 7, run as a researcher would on data and systems of their own."""

import json

import pytest

from rclib import Study
from rclib.lab.analysis.mistakes.probes import probe_sets
from rclib.lab.launch import notebooks
from rclib.lab.report import write_report
from rclib.lab.runs.scoring import score
from rclib.lab.runs.upkeep import remove_run
from rclib.lab.systems.table import SYSTEMS
from rclib.util.storage import read_json, write_json, write_text
from tests.made import who_won
from tests.report.saved import page, text_of, words_of

pytestmark = pytest.mark.slow

TITLE = "My <i>model</i>"


@pytest.fixture
def races(tmp_path):
    """A study of test questions alone, with a user's function and a file of their predictions."""
    lines = []
    for question in who_won(0, 30):
        row = {
            "id": f"q{question.id}",
            "split": "test",
            "passage": f"{question.passage} day {question.id} of the regatta .",
            "question": question.question,
            "answer": question.answer,
        }
        lines.append(json.dumps(row))
    write_text(tmp_path / "races.jsonl", "\n".join(lines))
    settings = f"data_path: {tmp_path / 'races.jsonl'}\nparser: none\nlanguage_model: none\n"
    write_text(tmp_path / "races.yaml", settings)
    study = Study(tmp_path / "races.yaml")

    write_text(tmp_path / "mine.py", "def opener(question):\n    return question.candidates[0]\n")
    study.run(f"{tmp_path / 'mine.py'}:opener")

    probes = probe_sets(study.data)
    lines = ["id,prediction"]
    lines += [f"{question.id},{question.answer}" for question in study.data.splits["test"]]
    lines += [f"{id},@entity0" for id in probes["no-question"].ids]
    write_text(tmp_path / "mine.csv", "\n".join(lines))
    score(study, tmp_path / "mine.csv", TITLE, lambda: probes)
    return study


def published_files(study, out):
    write_report(study.settings.but(show_text=False), out)
    return {file.name: file.read_bytes() for file in out.rglob("*.*")}


def test_a_users_data_and_systems_are_analysed_published_and_removed(races, tmp_path):
    for notebook in notebooks.choose(["06", "07"]):
        notebooks.execute(notebook, races.settings)

    report = page(races.settings)
    assert report.h1.text == "Reading comprehension on races"
    assert f"“{TITLE}”" in text_of(report, "#abstract")
    assert "Published" not in text_of(report, "th")
    assert words_of(report, "#results .name")[2:] == [TITLE, "opener"]
    by_rule = next(
        each for each in report.select("#chapter-06 table") if "No evidence" in each.text
    )
    assert by_rule.select("tr")[-1].find("td", {"data-column": TITLE}).text.startswith("100")
    browsed = json.loads(report.select_one(".example-browser script").text)
    assert browsed["about"]["systems"][2:] == [TITLE, "opener"]
    assert report.select_one("section#chapter-07")
    assert "Appendix A" not in report.text and "The ceiling is" not in report.text
    probes = (races.folder / "tables" / "probes.csv").read_text(encoding="utf-8")
    assert f"{TITLE},No question" in probes

    files = published_files(races, tmp_path / "before")
    assert "regatta" in str(report) and b"regatta" not in b"".join(files.values())
    assert files["06-1.pdf"].startswith(b"%PDF") and b"opener" in files["rule_categories.csv"]
    remove_run(races.settings, "opener")
    files = published_files(races, tmp_path / "after")
    assert "results.csv" in files and b"opener" not in b"".join(files.values())


def test_chapter_7_is_made_from_stored_predictions_and_says_which_were_cut_short(tiny_model):
    small = {"demo_passages": 30, "max_updates": 1, "lm_questions": 8}
    study = Study(
        "demo", language_model=str(tiny_model), train_missing=False, train_beyond=False, **small
    )
    for name in SYSTEMS["best"].members:
        file = study.run(name).folder / "run.json"
        write_json(file, read_json(file) | {"has_weights": False})
    notebooks.execute(notebooks.choose(["07"])[0], study.settings)

    report = page(study.settings)
    chapter = text_of(report, "#chapter-07 p")
    assert "stopped by max_updates = 1" in text_of(report, "#results")
    assert "Later systems" in words_of(report, "#findings h3")
    assert "The powers in Best blend" in chapter
    assert "of the questions to the language model" in chapter
    assert "No real CNN questions are scored here" in chapter
