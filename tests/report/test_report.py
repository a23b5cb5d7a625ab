"""The report's table of results, its chapters, and the folder that is published."""

import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from rclib.config.files import load_settings
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.recipes import run_line
from rclib.lab.analysis.verdicts import TABLES
from rclib.lab.report import write_report
from rclib.lab.report.bundle import FIGURES_ONLY
from rclib.lab.runs.spec import make_spec
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import Damaged, write_json, write_text
from tests.made import who_won
from tests.report.saved import (
    folder,
    page,
    results_rows,
    showing,
    start_project,
    store_chapter,
    store_results,
    store_run,
    store_table,
    text_of,
    words_of,
)

PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJ"
    "ggg=="
)
CLASSIFIER = "classifier,dev,100,50,d,r,Classifier,,"
HALF = "50.0 [40.4, 59.6]"
TABLE_2 = "system,split,n,value,run_names,data,name,notes"


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    start_project(tmp_path)
    monkeypatch.chdir(tmp_path)


def store_reader(id, **changes):
    """A run of the reader, with the data set's recipe but for these changes."""
    recipe = make_spec(load_settings(), "stanford_reader").hyperparameters
    store_run(id, "stanford_reader", {"title": "Stanford reader"}, **recipe | changes)


# The table of results


def test_nothing_run_is_an_error():
    with pytest.raises(RclibError, match=r"Nothing has been run.*rclib run demo"):
        page()


def test_results_alone_make_a_report():
    store_results(
        CLASSIFIER,
        "classifier,test,100,50,d,r,Classifier,,",
        "word_distance,dev,100,50,d,gone,Word distance,,",
    )
    store_run("r", "classifier", {"commit": "abc1234", "path": "fused kernel", "seconds": 61})
    report = page()
    assert results_rows(report) == [
        ["Classifier", HALF, HALF, "67.1", "67.9"],
        ["Word distance its run, gone, is deleted or damaged", HALF, "–", "50.5", "50.9"],
    ]
    assert words_of(report, "#results th.published")[0] == "Published (official CNN)"
    assert re.match(
        r"2\. The classifier Not run.*rclib run demo 02", text_of(report, "#chapter-02")
    )
    provenance = text_of(report, "#provenance")
    assert all(fact in provenance for fact in ("A <program>.", "abc1234", "fused kernel", "61"))


def test_published_figures_follow_the_corpus_and_the_relabeling():
    store_results("stanford_reader,dev,100,50,d,r,Reader,,", family="dailymail")
    store_run("r", "stanford_reader", relabel=False)
    report = page()
    assert results_rows(report)[0][-2:] == ["76.9", "76.0"]
    assert words_of(report, "#results th.published")[0] == "Published (official Daily Mail)"


def test_a_classifier_without_parses_has_no_published_score():
    store_results(CLASSIFIER)
    store_run("r", "classifier", parser="none")
    assert results_rows(page()) == [["Classifier", HALF]]


def test_scores_on_different_questions_do_not_share_a_column():
    store_results("classifier,eval,100,50,one,r,A,,", "word_distance,eval,100,50,another,w,B,,")
    assert [row[1:3] for row in results_rows(page())] == [[HALF, "–"], ["–", HALF]]


def test_each_column_says_what_it_is():
    real = 'deep_lstm,eval,9,0,"9 real CNN questions (partial) [x], set ab12",r,A,,'
    store_results("deep_lstm,test,9,0,d,r,A,,", real, origin="rebuilt")
    report = page()
    assert words_of(report, "#results [scope=col]")[1:] == ["rebuilt test n = 9", "real CNN n = 9"]
    assert text_of(report, "#results").count("9 real CNN questions (partial) [x]") == 1


def test_the_results_disclose_budgets_and_explain_each_addition_once():
    store_results(
        "stanford_reader,dev,100,50,d,r,Reader,,",
        "best,dev,100,50,d,r+lstm,Blend,,",
        "deep_lstm,dev,100,50,d,lstm,LSTM,,",
        "classifier,dev,100,50,d,c,Classifier,,",
    )
    stopped = {"history": [{"updates": 1500, "epoch": 0.25}]}
    additions = {"optimizer": "muon", "curriculum": [50, 0], "copy_init": True}
    store_run("r", "stanford_reader", stopped, epochs=4, max_updates=1500, **additions)
    rising = {"history": [{"updates": 1, "dev_accuracy": 1}, {"updates": 2, "dev_accuracy": 2}]}
    unaided = {"copy_init": True, "embeddings": "random"}  # copy_init does nothing for it
    store_run("lstm", "deep_lstm", rising, epochs=1, hidden_size=64, max_updates=9, **unaided)
    store_run("c", "classifier", train_fraction=0.03)
    report = page()
    assert [row[0] for row in results_rows(report)] == [
        "Reader abc one seed; stopped by max_updates = 1,500, after 0.25 epochs",
        "Blend abc 2 members; has a member that max_updates stopped",
        "LSTM one seed; 64 units; 1 epoch; still rising",
        "Classifier fitted on 3% of the training passages",
    ]
    explained = [item.partition(": ") for item in words_of(report, ".additions li")]
    names = [name for name, _, meaning in explained if meaning]
    assert names == ["Muon", "a curriculum of excerpts", "copy_init"]
    assert report.body.text.count("Muon") == 1


def test_table_2_is_shown_while_its_runs_exist_and_are_of_this_data():
    store_results("stanford_reader,dev,100,53,d,r,Stanford reader,,")
    store_reader("r")
    store_reader("s", seed=1)
    store_reader("x", relabel=False)
    store_table(
        "table_2",
        TABLE_2,
        "Original,dev,100,40,x,d,stanford_reader,",
        "Both,dev,100,55.5,r s,d,stanford_reader,3 were cut off.",
        "Together,dev,100,50,r+s,d,stanford_reader_ensemble,",
    )

    def shown():
        return words_of(page(), "#results tbody :is(.name, td)")

    assert shown() == [
        *("Original", "40.0 [30.9, 49.8]", "72.5", "72.7"),
        *("Both", "55.5 [46.2, 65.3]", "73.8", "73.6"),
        *("Together", HALF, "77.2", "77.6"),
    ]
    assert "3 were cut off. mean of 2 seeds" in results_rows(page())[1][0]

    alone = ["Stanford reader", "53.0 [43.3, 62.5]", "73.8", "73.6"]
    store_run("x", "stanford_reader", {"corpus": "other data"})
    shutil.rmtree(folder() / "runs" / "s")
    assert shown() == alone
    for stale in ("Reader,dev,90,40,r,d,,", "Reader,dev,100,40,r,other questions,,"):
        store_table("table_2", TABLE_2, stale)
        assert shown() == alone


@pytest.mark.parametrize("with_table_2", [False, True])
@pytest.mark.parametrize("with_label", [False, True])
def test_a_run_that_differs_from_the_recipe_never_passes_under_the_plain_name(
    with_label, with_table_2
):
    line = "stanford_reader,dev,100,53,d,r"
    if with_label:
        store_results(f"{line},Stanford reader (hidden_size=12),,")
    else:  # as version 0.1 wrote it
        store_results(line, columns="system,split,n,accuracy,data,run")
    store_reader("r", hidden_size=12)
    if with_table_2:
        store_table("table_2", TABLE_2, "Stanford reader,dev,100,53,r,d,,")
    report = page()
    for place in ("#abstract", ".summary tbody th", "#results tbody th"):
        assert "Stanford reader (hidden_size=12" in text_of(report, place)


def test_a_score_on_part_of_a_split_has_its_n_and_is_never_the_highest():
    store_results(CLASSIFIER, "llm,dev,10,90,d,llm,llm,Seen <it>.,", "x,dev,0,,d,x,x,,")
    store_run("llm")
    report = page()
    _, sampled, unscored = results_rows(report)
    assert sampled[:2] == ["llm Seen <it>.", "90.0 [59.6, 98.2] n = 10"]
    assert unscored[1] == "–"
    assert words_of(report, ".best") == [HALF]
    assert "90.0" not in text_of(report, "#abstract")


def test_a_damaged_run_is_named_and_blocks_nothing(capsys):
    store_results(CLASSIFIER, "word_distance,dev,100,40,d,w,Word distance,,")
    store_run("w", "word_distance")
    (folder() / "runs" / "r" / "run.json").write_text("{")
    names = [row[0] for row in results_rows(page())]
    assert names == ["Classifier its run, r, is deleted or damaged", "Word distance"]
    assert "The run r is left out" in capsys.readouterr().err


@pytest.mark.parametrize(("right", "n"), [(735, 1200), (1001, 2001), (1960, 3198), (2403, 3924)])
def test_a_score_is_rounded_from_its_count(right, n):
    accuracy = 100 * (right / n)
    store_results(f"mine,dev,{n},{round(accuracy, 3)},d,r,Mine,,")
    assert results_rows(page())[0][1].startswith(f"{accuracy:.1f} [")


@pytest.mark.parametrize(
    ("family", "origin", "title", "published"),
    [
        (None, "custom", "on demo", []),
        ("record", "partial", "ReCoRD", []),
        ("cbt_ne", "official", "Book Test", ["43.6", "39.8"]),
    ],
)
def test_a_report_on_other_data_is_about_that_data(family, origin, title, published):
    line = "word_distance,test,100,50,d,r,My <own>,51,52.5"
    columns = "system,split,n,accuracy,data,run,label,exact_match,f1"
    store_results(line, columns=columns, family=family, origin=origin)
    report = page()
    assert title in report.h1.text and "CNN" not in report.text
    assert results_rows(report) == [["My <own>", f"{HALF} exact match 51.0, F1 52.5", *published]]


@pytest.mark.parametrize("name", ["data.json", "results.csv", "tables/claims_results.csv"])
@pytest.mark.parametrize("damage", [b"[1]\n2", b"\xff\0"])
def test_a_damaged_file_is_named_in_one_line(name, damage):
    store_results(CLASSIFIER)
    store_table("claims_results", "claim,verdict")
    (folder() / name).write_bytes(damage)
    with pytest.raises(Damaged, match=rf"^[^\n]*{name} is damaged[^\n]*$"):
        page()


def test_torch_is_not_needed():
    store_results("stanford_reader,dev,100,50,d,r,Reader,,")
    script = (
        "import sys; from rclib.cli import report; report('demo'); "
        "assert 'torch' not in sys.modules and 'matplotlib' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


# The chapters


def test_a_chapter_is_folded_and_shows_results_but_not_workings():
    streams = [
        new_output("stream", name="stderr", text="\rdebris"),
        new_output("stream", text="early\rlate <b>\n"),
    ]
    formulas = "## Model\n$a_i < b_i$ and\n\n$$\\sum_i \\alpha_i \\tag{3}$$"
    links = "[next](02_train.ipynb) ![remote](https://example.org/a.png) [docs](../docs/x.md)"
    store_chapter(
        new_markdown_cell(formulas),
        new_markdown_cell(links),
        new_code_cell("train()", outputs=streams),
        showing({"image/png": PIXEL, "text/plain": "<Figure>"}),
        showing({"application/vnd.jupyter.widget-view+json": {}, "text/plain": "debris"}),
        showing({"text/plain": "debris"}, tags=["lab-only"]),
    )
    report = page()
    chapter = report.select_one("#chapter-01 > details:not([open])")
    assert len(chapter.select("math")) == 2
    assert not re.search(r"debris|early|\$|\\", chapter.text)
    assert chapter.select_one("pre.output").text == "late <b>"
    assert "train()" in chapter.select_one("details.code").text
    assert all(tag["src"].startswith("data:") for tag in report.select("[src]"))
    assert all(report.select_one(link["href"]) for link in report.select('a[href^="#"]'))
    assert "default-src 'none'" in report.select_one("meta[http-equiv]")["content"]


def test_dollars_and_scripts_in_outputs_stay_as_they_are():
    said = "<p>from $5 to $6</p>"
    script = "<script>let a = `$1 < $2`;</script>"
    store_chapter(showing({"text/html": said}), showing({"text/html": script}))
    chapter = page().select_one("#chapter-01")
    assert said in str(chapter) and script in str(chapter)
    assert not chapter.select("math")


@pytest.mark.parametrize(
    ("questions", "is_shown"), [("custom questions", False), ("real CNN questions", True)]
)
def test_cells_about_the_news_are_left_out_where_there_is_none(questions, is_shown):
    store_results(f"word_distance,eval,100,50,100 {questions},r,A,,", origin="custom")
    store_chapter(showing({"text/plain": "Appendix A"}, tags=["news"]))
    assert ("Appendix A" in page().text) == is_shown


def test_no_command_is_offered_that_data_with_nothing_to_train_on_would_refuse(tmp_path):
    store_results("word_distance,test,100,50,d,r,A,,", origin="custom")
    trains = new_notebook(metadata={"rclib": {"trains": True}})
    write_text(tmp_path / "notebooks" / "02_train.ipynb", nbformat.writes(trains))
    assert re.findall(r"rclib run demo (\d+)", page().text) == ["01", "02"]
    data = Dataset("demo", None, "custom", {"test": corpus_of(who_won(0, 2))})
    write_json(folder() / "data.json", {"description": data.describe()})
    assert re.findall(r"rclib run demo (\d+)", page().text) == ["01"]


def test_no_local_path_is_shown(tmp_path):
    path = "/home/some one/é/questions.jsonl"
    injected = new_code_cell(f"data_path = {path!a}", metadata={"tags": ["injected-parameters"]})
    said = showing({"text/plain": f"Read {path}, wrote {folder()}."})
    store_chapter(injected, said, papermill={"parameters": {"data_path": path}})
    text = page().text
    assert "data_path = …/questions.jsonl" in text
    assert "some one" not in text
    assert str(tmp_path) not in text


def test_a_path_beside_the_project_is_not_shown_in_a_command(tmp_path):
    path = tmp_path.parent / "private" / "questions"
    line = run_line("demo", "03", {"eval_path": path})
    assert "../private" in line
    store_chapter(showing({"text/plain": line}), papermill={"parameters": {"eval_path": str(path)}})
    text = page().text
    assert "-p eval_path questions" in text and "private" not in text


def test_a_chapter_on_other_data_is_flagged():
    store_chapter(rclib={"data": {"eval_path": None}}, papermill={"end_time": "2020-01-01"})
    later = {"end_time": "2020-01-02"}
    store_chapter(name="02_train", rclib={"data": {"eval_path": "/real"}}, papermill=later)
    report = page()
    assert re.search("other data.*eval_path", text_of(report, "#chapter-01 .warning"))
    assert not report.select("#chapter-02 .warning")
    assert words_of(report, "#limits a") == ["chapter 1"]


def test_a_chapter_with_other_hyperparameters_says_so():
    parameters = {"dataset": "demo", "seeds": 2}
    store_chapter(papermill={"parameters": parameters | {"hidden_size": 12}})
    store_chapter(name="02_train", papermill={"parameters": parameters})
    report = page()
    assert text_of(report, "#chapter-01 .warning").endswith("recipe: hidden_size.")
    assert "hidden_size = 12" in text_of(report, "#chapter-01")
    assert not report.select("#chapter-02 .warning")


# The published folder


def test_a_copy_without_text_keeps_every_table_of_the_notebooks_but_the_questions():
    saved = set(TABLES.values())
    for file in machine.shipped().glob("notebooks/0[1-7]*.ipynb"):
        saved.update(re.findall(r'save_table\(\\"(\w+)', file.read_text(encoding="utf-8")))
    assert saved - FIGURES_ONLY == {"questions"}


def test_a_copy_without_text_leaves_out_tagged_cells_and_untagged_notebooks(tmp_path):
    store_results(CLASSIFIER)
    store_run("r", "classifier", embeddings="/home/someone/vectors.zip")
    asked = {"parameters": {"data_path": "someone/q.jsonl", "language_model": "~/someone/model"}}
    prose = new_markdown_cell("Search the examples", metadata={"tags": ["text"]})
    quoting = showing({"text/plain": "a secret passage"}, tags=["text"])
    quoting.outputs.append(new_output("display_data", {"image/png": PIXEL}))
    figure = showing({"image/png": PIXEL})
    figure.outputs[0].metadata.rclib = {"alt": 'The "loss"', "pdf": "JVBERg=="}
    store_chapter(prose, quoting, figure, rclib={"tags_text": True}, papermill=asked)
    store_chapter(showing({"text/plain": "a secret question"}), name="02_train")
    store_table("questions", "question", "a secret question")
    store_table("my_own", "passage", "a secret passage")
    report = page()
    assert report.text.count("a secret") == 2
    assert report.select("img")[-1]["alt"] == 'The "loss"'

    out = write_report(load_settings(show_text=False), tmp_path / "public").parent
    files = {str(file.relative_to(out)): file.read_bytes() for file in out.rglob("*.*")}
    figures = {"figures/01-1.png", "figures/01-1.pdf"}
    assert set(files) == {"report.html", "settings.json", "tables/results.csv", *figures}
    assert files["figures/01-1.pdf"] == b"%PDF"
    assert not re.search(b"secret|someone|Search", b"".join(files.values()))
    assert b"vectors.zip" in files["settings.json"]
    assert b"This chapter is left out" in files["report.html"]
    with pytest.raises(RclibError, match="is in use"):
        write_report(load_settings(), out)
