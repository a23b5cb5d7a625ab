import html
from base64 import b64encode

import nbformat
import pandas as pd
import pytest

from rclib import RclibError, Study
from rclib.lab.report import write_report
from rclib.lab.runs.scoring import score
from rclib.lab.runs.upkeep import list_runs, remove_run

TITLE = "Zebra & co"


def fresh():
    return Study("demo", demo_passages=40, parser="none")


def chapter(study, name, source="", shown="", pdf=b""):
    about = {"rclib": {"pdf": b64encode(pdf).decode()}}
    output = nbformat.v4.new_output("display_data", {"text/html": shown}, metadata=about)
    (study.folder / "notebooks").mkdir(exist_ok=True)
    cells = [nbformat.v4.new_code_cell(source or "pass", outputs=[output])]
    nbformat.write(
        nbformat.v4.new_notebook(cells=cells), study.folder / "notebooks" / f"{name}.ipynb"
    )


@pytest.fixture
def study(tmp_path):
    """With a scored file that a table, two chapters and a figure show."""
    study = fresh()
    own = study.run("word_distance")
    study.save_table("plain", study.results())
    for corpus in study.data.scored.values():
        own.predictions(corpus).to_csv(tmp_path / "p.csv")
        score(study, tmp_path / "p.csv", TITLE)
    study.save_table("all", study.results())
    chapter(study, "01_data_stats", 'study.save_table("plain", table)', pdf=b"first figure")
    chapter(
        study, "04_main_results", 'study.save_table("all", table)', "Zebra wins", b"second figure"
    )
    chapter(
        study, "06_error_analysis", shown=f"<table><tr><th>{html.escape(TITLE)}</th></tr></table>"
    )
    (study.folder / "figures").mkdir()
    for name in ("first", "second"):
        (study.folder / "figures" / f"{name}.pdf").write_text(f"{name} figure")
    write_report(study.settings)
    return study


def mentions(*folders):
    files = (file for folder in folders for file in folder.rglob("[!.]*") if file.is_file())
    return sorted(file.name for file in files if b"Zebra" in file.read_bytes() + bytes(file))


def test_a_removed_run_leaves_the_tables_and_the_bundle(study, tmp_path):
    assert {"results.csv", "report.html", "all.csv"} <= set(mentions(study.folder))
    *removed, advice = remove_run(study.settings, TITLE)
    assert len(removed) == 2 and "`rclib run demo`" in advice
    write_report(study.settings, tmp_path / "bundle")
    assert mentions(study.folder, tmp_path / "bundle") == []
    assert (
        set(pd.read_csv(study.folder / "results.csv").system) == {"word_distance"}
        and not fresh().extras()
    )


def test_the_list_has_scores_and_settings_and_says_what_is_broken():
    study = fresh()
    plain, capped, cut = (study.run("word_distance", distance_cap=cap) for cap in (8, 2, 3))
    (cut.folder / "run.json").write_text("{")
    next(plain.folder.glob("predictions/test-*")).write_bytes(b"")
    (study.store.folder / "stanford_reader-0").mkdir()
    (study.store.folder / "stanford_reader-0" / "checkpoint.pt").write_bytes(bytes(300_000))
    table = list_runs(study.settings).set_index("run")
    dev = f"{capped.accuracy(study.data.dev):.1f}"
    assert table.loc[capped.id, ["dev", "title"]].tolist() == [
        dev,
        "Word distance (distance_cap=2)",
    ]
    assert table.loc["stanford_reader-0", ["MB", "title"]].tolist() == ["0.3", "unfinished"]
    assert table.test[plain.id] == table.title[cut.id] == "damaged"

    for name, message in [
        ("word_distance", "has 3 runs"),
        ("..", "Unknown run"),
        ("", "Unknown run"),
    ]:
        with pytest.raises(RclibError, match=message):
            remove_run(study.settings, name)
    for name in (cut.id, str(plain.folder), "stanford_reader"):
        remove_run(study.settings, name)
    assert (
        list_runs(study.settings).run.tolist()
        == study.results().run.unique().tolist()
        == [capped.id]
    )


def test_the_list_tells_runs_on_other_questions_apart():
    study = fresh()
    runs = [study.run("max_frequency"), study.run("word_distance")]
    assert "data" not in list_runs(study.settings)
    runs.append(Study(study.settings, demo_passages=30).run("max_frequency"))
    first, second, other = list_runs(study.settings).set_index("run").data[[run.id for run in runs]]
    assert first == second != other
