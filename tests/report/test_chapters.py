"""Chapters 6 and 7, run as a researcher would on data and systems of their own."""

import json

import pytest
from bs4 import BeautifulSoup

from rclib import Study
from rclib.lab.analysis.mistakes.probes import probe_sets
from rclib.lab.launch import notebooks
from rclib.lab.report import write_report
from rclib.lab.runs.scoring import score
from rclib.lab.runs.upkeep import remove_run
from rclib.lab.systems.table import SYSTEMS
from rclib.util.storage import read_json, write_json, write_text
from tests.made import who_won

TITLE = "My <i>model</i>"


@pytest.mark.slow
def test_a_users_data_and_systems_are_analysed_published_and_removed(tmp_path):
    rows = [
        {"id": f"q{q.id}", "split": "test", "passage": f"{q.passage} day {q.id} of the regatta ."}
        | {"question": q.question, "answer": q.answer}
        for q in who_won(0, 30)
    ]
    write_text(tmp_path / "races.jsonl", "\n".join(map(json.dumps, rows)))
    write_text(
        tmp_path / "races.yaml",
        f"data_path: {tmp_path / 'races.jsonl'}\nparser: none\nlanguage_model: none\n",
    )
    write_text(tmp_path / "mine.py", "def opener(question):\n    return question.candidates[0]\n")
    study = Study(tmp_path / "races.yaml")
    study.run(f"{tmp_path / 'mine.py'}:opener")
    probes = probe_sets(study.data)
    lines = [f"{q.id},{q.answer}" for q in study.data.splits["test"]]
    lines += [f"{id},@entity0" for id in probes["no-question"].ids]
    write_text(tmp_path / "mine.csv", "\n".join(["id,prediction", *lines]))
    score(study, tmp_path / "mine.csv", TITLE, lambda: probes)
    for notebook in notebooks.choose(["06", "07"]):
        notebooks.execute(notebook, study.settings)

    page = BeautifulSoup(write_report(study.settings).read_text(encoding="utf-8"), "html.parser")
    assert page.h1.text == "Reading comprehension on races"
    assert not any("Published" in cell.text for cell in page.select("th"))
    assert [row.th.text for row in page.select("#results tbody tr")][2:] == [TITLE, "opener"]
    by_rule = next(
        table for table in page.select("#chapter-06 table") if "No evidence" in table.text
    )
    assert by_rule.select("tr")[-1].find("td", {"data-column": TITLE}).text.startswith("100")
    assert json.loads(page.select_one(".example-browser script").text)["about"]["systems"][2:] == [
        TITLE,
        "opener",
    ]
    assert page.select_one("section#chapter-07")
    assert "Appendix A" not in page.text and "The ceiling is" not in page.text
    assert f"{TITLE},No question" in (study.folder / "tables" / "probes.csv").read_text(
        encoding="utf-8"
    )

    def published(name):
        out = write_report(study.settings.but(show_text=False), tmp_path / name).parent
        return {file.name: file.read_bytes() for file in out.rglob("*.*")}

    files = published("before")
    assert "regatta" in str(page) and not any(b"regatta" in content for content in files.values())
    assert files["06-1.pdf"].startswith(b"%PDF") and b"opener" in files["rule_categories.csv"]
    remove_run(study.settings, "opener")
    files = published("after")
    assert "results.csv" in files and not any(b"opener" in content for content in files.values())


@pytest.mark.slow
def test_chapter_7_is_made_from_stored_predictions_and_says_which_were_cut_short(tiny_model):
    small = {
        "demo_passages": 30,
        "max_updates": 1,
        "language_model": str(tiny_model),
        "lm_questions": 8,
    }
    study = Study("demo", **small, train_missing=False, train_beyond=False)
    for name in SYSTEMS["best"].members:
        run = study.run(name)
        write_json(
            run.folder / "run.json", read_json(run.folder / "run.json") | {"predictions_only": True}
        )
    notebooks.execute(notebooks.choose(["07"])[0], study.settings)

    page = BeautifulSoup(write_report(study.settings).read_text(encoding="utf-8"), "html.parser")
    chapter = " ".join(each.text for each in page.select("#chapter-07 p"))
    assert "stopped by max_updates = 1" in page.select_one("#results").text
    assert (
        "The powers in Best blend" in chapter
        and "of the questions to the language model" in chapter
    )
    assert "No real CNN questions are scored here" in chapter
