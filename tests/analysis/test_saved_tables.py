"""Saved tables, and the speeds of systems."""

import pandas as pd
import pytest

from rclib import Study
from rclib.lab.analysis import costs
from rclib.lab.runs.combinations import blend
from tests.made import question_file, who_won, write_files


def test_a_blends_time_is_the_sum_of_its_members(monkeypatch):
    study = Study("demo", demo_passages=20)
    runs = {name: study.run(name) for name in ("word_distance", "max_frequency")}
    runs["blend"] = blend(list(runs.values()), lambda: study.data.dev)
    assert costs.seconds_per_question(runs["word_distance"], study.data.dev) > 0
    monkeypatch.setattr(costs, "seconds_per_question", lambda *_: 1 / 8)
    timed = costs.table(runs, study.data, recorded=pd.DataFrame())
    assert list(timed.questions_per_second) == pytest.approx([8, 8, 4])
    study.save_table("costs", timed.assign(split="test"))
    assert set(pd.read_csv(study.folder / "tables" / "costs.csv")) == set(
        Study("reference").shipped_table("costs")
    )

    # Recorded speeds are kept, but not the accuracies that were recorded with them.
    recorded = timed.assign(questions_per_second=[3, 6, 99], value=0.0, hardware="another machine")
    again = costs.table(runs, study.data, recorded)
    assert list(again.questions_per_second) == pytest.approx([3, 6, 2])
    assert list(again.value) == list(timed.value) and set(again.hardware) == {"another machine"}


def test_a_saved_row_names_the_questions_that_it_is_about(tmp_path):
    files = {f"{q.id}.question": question_file(q) for q in who_won(0, 3)}
    study = Study("demo", demo_passages=20, eval_path=write_files(tmp_path / "more", files))
    study.save_table("mine", pd.DataFrame({"split": ["test", "eval"]}))
    saved = pd.read_csv(study.folder / "tables" / "mine.csv")["data"]
    assert saved[0] == "demo data" and saved[1].startswith("3 custom questions")
