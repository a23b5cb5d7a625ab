import re
import shutil
import subprocess
import sys

import nbformat
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from rclib.config.files import load_settings
from rclib.ingest.datasets import Dataset
from rclib.ingest.prepare import corpus_of
from rclib.lab.analysis.plots import plain
from rclib.lab.analysis.recipes import run_line
from rclib.lab.analysis.verdicts import TABLES
from rclib.lab.report import write_report
from rclib.lab.report.bundle import FIGURES_ONLY
from rclib.util import machine
from rclib.util.errors import RclibError
from rclib.util.storage import Damaged, write_json, write_text
from tests.made import who_won

PIXEL = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    (tmp_path / "params").mkdir()
    for name, title in (("01_data", "The data"), ("02_train", "2. The classifier")):
        notebook = new_notebook(cells=[new_markdown_cell(f"# {title}")])
        write_text(tmp_path / "notebooks" / f"{name}.ipynb", nbformat.writes(notebook))
    monkeypatch.chdir(tmp_path)


def store_results(*lines, family=None, settings=None, origin=None, columns="", **record):
    folder = machine.outputs_dir() / "demo"
    write_text(
        folder / "results.csv",
        "\n".join(["system,split,n,accuracy,data,seed,run" + columns, *lines]),
    )
    about = {
        "label": "demo data",
        "description": "A <program> wrote it.",
        "family": family,
        "origin": origin,
    }
    write_json(folder / "data.json", about)
    store_run(
        "r",
        settings or {},
        **{"system": lines[0].split(",")[0], "commit": "abc1234", "seconds": 61, **record},
    )


def store_run(id, settings={}, system=None, **record):  # noqa: B006
    about = {
        "format": 1,
        "system": system or id,
        "name": system or id,
        "corpus": "c",
        "finished": "2020",
        "history": [],
    }
    write_json(
        machine.outputs_dir() / "demo" / "runs" / id / "run.json",
        about | {"settings": settings} | record,
    )


def store_labelled(*lines, **options):
    store_results(*lines, columns=",label,warning", **options)


def store_table(name, *lines):
    write_text(machine.outputs_dir() / "demo" / "tables" / f"{name}.csv", "\n".join(lines))


def store_chapter(*cells, name="01_data", **metadata):
    notebook = new_notebook(
        cells=[new_markdown_cell("# The data\nOpening."), *cells], metadata=metadata
    )
    write_text(
        machine.outputs_dir() / "demo" / "notebooks" / f"{name}.ipynb", nbformat.writes(notebook)
    )


def showing(data, **metadata):
    return new_code_cell("show()", outputs=[new_output("display_data", data)], metadata=metadata)


def page():
    return BeautifulSoup(write_report(load_settings()).read_text(encoding="utf-8"), "html.parser")


def headline(report):
    return [
        [cell.text for cell in row.select("th, td")] for row in report.select("#results tbody tr")
    ]


def test_nothing_run_is_an_error():
    with pytest.raises(RclibError, match=r"Nothing has been run.*rclib run demo"):
        page()


def test_results_alone_make_a_report():
    store_labelled(
        "classifier,dev,100,50.0,d,0,r,Classifier,",
        "classifier,test,100,50.0,d,0,r,Classifier,",
        "word_distance,dev,100,50,d,,gone,Word distance,",
    )
    report = page()
    assert headline(report) == [
        ["Classifier", "50.0 [40.4, 59.6]", "50.0 [40.4, 59.6]", "67.1", "67.9"],
        [
            "Word distanceits run, gone, is deleted or damaged",
            "50.0 [40.4, 59.6]",
            "–",
            "50.5",
            "50.9",
        ],
    ]
    assert [cell.text for cell in report.select("header tbody :is(th, td)")] == [
        "Classifier",
        "50.0 [40.4, 59.6]",
        "67.9",
    ]
    assert report.select_one("#results th.published").text == "Published (official CNN)"
    assert report.select_one("header .data").text == "A <program> wrote it."
    assert re.search(r"\n2\. The classifier.*Not run.*rclib run demo 02", report.nav.text)
    assert "abc1234" in report.select_one("#provenance").text


def test_published_figures_follow_the_corpus_and_the_relabeling():
    store_results(
        "stanford_reader,dev,100,50.0,d,0,r", family="dailymail", settings={"relabel": False}
    )
    report = page()
    assert headline(report)[0][-2:] == ["76.9", "76.0"]
    assert report.select_one("#results th.published").text == "Published (official Daily Mail)"


def test_scores_on_different_questions_do_not_share_a_column():
    store_results("classifier,eval,100,50.0,one,0,r", "word_distance,eval,10,50.0,another,,w")
    assert [[cell == "–" for cell in row[1:3]] for row in headline(page())] == [
        [False, True],
        [True, False],
    ]


def test_the_results_disclose_aids_and_budgets():
    settings, history = (
        {"epochs": 4, "max_updates": 1500, "copy_init": True},
        [{"updates": 1500, "epoch": 0.25}],
    )
    settings |= {"optimizer": "muon", "curriculum": [50, 0]}
    store_results(
        "stanford_reader,dev,100,50.0,d,0,r",
        "best,dev,100,50.0,d,,b",
        settings=settings,
        history=history,
    )
    store_run("b", system="best", members=["r", "masked_lm"])
    store_run("masked_lm")
    report = page()
    note = report.select_one("#results .note").text
    assert "copy_init" in note and "attention_loss" not in note and "our retraining" in note
    assert "our recipe, not the paper's" in report.select_one(".summary").text
    reader, blend = (row[0] for row in headline(report))
    assert "one seed (0); stopped by max_updates = 1,500, after 0.25 epochs;" in reader
    assert reader.endswith("trained with Muon, a curriculum of excerpts; aided by copy_init")
    assert "aided by copy_init" in blend and "Pretrained, and may have seen" in blend


def test_the_results_name_the_systems_that_had_less_training():
    lines = [
        f'{name},eval,9,0,"9 real CNN questions, set ab12",0,{name}'
        for name in ("classifier", "deep_lstm", "best")
    ]
    store_results("word_distance,dev,100,50.0,d,0,r", *lines)
    store_run("classifier", settings={"train_fraction": 0.03})
    store_run(
        "deep_lstm", settings={"epochs": 1, "max_updates": 9}, history=[{"updates": 8, "epoch": 1}]
    )
    store_run("best", settings={}, members=["deep_lstm"])
    text = page().text
    assert "fitted on 3% of the training passages" in text and "stopped" not in text
    store_run(
        "deep_lstm",
        settings={"epochs": 1, "max_updates": 8},
        history=[{"updates": 8, "epoch": 0.5}],
    )
    text = page().text
    assert "stopped by max_updates = 8" in text and "member that max_updates" in text


def test_each_column_says_what_it_is():
    lines = [
        "deep_lstm,test,9,0,d,0,r",
        'deep_lstm,eval,9,0,"9 real CNN questions (partial) [x], set ab12",0,r',
    ]
    settings, history = (
        {"epochs": 1, "hidden_size": 64, "copy_init": True},
        [{"updates": 1, "dev_accuracy": 1}],
    )
    history.append({"updates": 2, "dev_accuracy": 2})
    store_results(*lines, origin="rebuilt", settings=settings, history=history, system="deep_lstm")
    report = page()
    assert [cell["data-column"] for cell in report.select("#results tbody td")][:2] == [
        "rebuilt test (n = 9)",
        "real CNN (n = 9)",
    ]
    assert headline(report)[0][0].endswith(
        "64 units; 1 epoch; still rising"
    )  # copy_init does nothing for it


CLAIM_COLUMNS = "conclusion,claim,is_main,paper,verdict,reason,measure,source,split,labels,decides,value,low,high,data"


def words_of(report, selector):
    return [" ".join(each.text.split()) for each in report.select(selector)]


def test_the_report_opens_with_the_conclusions_and_keeps_findings_apart_from_verdicts():
    store_results("classifier,test,9,0,d,0,r", origin="rebuilt", family="cnn")
    store_table("claims", "claim,verdict", "Of version 0.2,contradicted")
    assert (
        "rclib run demo 04 05 06" in page().select_one("#verdict").text
        and "version 0.2" not in page().text
    )

    store_table(
        "claims_results",
        CLAIM_COLUMNS,
        "ii,A beats <B>,True,'+5,supported,,The lead,Reproduction,test,,True,3,1,5,d",
        "ii,A beats <B>,True,'+5,supported,,The lead,Reproduction,eval,model-labelled,False,-0.01,-4,4,9 real CNN",
    )
    store_table(
        "claims_ablations",
        CLAIM_COLUMNS,
        "i,C beats D,False,a gain,not yet run,0 seeds,The gain,Finding: Our recipe,wide,,False,-2,-3,-1,d",
        "ii,E matters,False,much,cannot be tested here,no E,The loss,,,,False,,,,d",
    )
    report = page()
    not_run = "Its chapter has not been run."
    assert words_of(report, ".conclusions td") == [not_run, "supported", *[not_run] * 4]
    assert words_of(report, ".claims tbody td") == [
        *("not yet run 0 seeds", "–", "Our recipe -2.0 [-3.0, -1.0] rebuilt wide"),
        *("supported", "3.0 [1.0, 5.0] rebuilt test 0.0 [-4.0, 4.0] real CNN, model", "–"),
        *("cannot be tested here no E", "–", "–"),
    ]
    assert words_of(report, ".claims .decides") == ["3.0 [1.0, 5.0] rebuilt test"]
    assert "A beats <B> (main claim) The paper: +5. Here: the lead." in words_of(
        report, ".claims th"
    )
    assert words_of(report, "#verdict code") == ["rclib run demo 06"]


def test_data_that_can_test_no_claim_says_so_once():
    store_results("classifier,test,9,0,d,0,r", origin="demo")
    store_table(
        "claims_results",
        CLAIM_COLUMNS,
        "i,A,True,1,cannot be tested here,it is generated,B,,,,False,,,,d",
    )
    report = page()
    assert "cannot be tested here: it is generated." in report.select_one("#verdict").text
    assert not report.select("#verdict table")


def test_a_path_beside_the_project_is_not_shown_in_a_command(tmp_path):
    path = tmp_path.parent / "private" / "questions"
    line = run_line("demo", "03", {"eval_path": path})
    assert "../private" in line
    store_chapter(showing({"text/plain": line}), papermill={"parameters": {"eval_path": str(path)}})
    assert "-p eval_path questions" in page().text and "private" not in page().text


@pytest.mark.parametrize(
    ("questions", "is_shown"), [("custom questions", False), ("real CNN questions", True)]
)
def test_cells_about_the_news_are_left_out_where_there_is_none(questions, is_shown):
    store_results(f"word_distance,eval,100,50.0,100 {questions},,r", origin="custom")
    store_chapter(showing({"text/plain": "Appendix A"}, tags=["news"]))
    assert ("Appendix A" in page().text) == is_shown


def test_a_copy_without_text_keeps_every_table_of_the_notebooks_but_the_questions():
    sources = "".join(
        file.read_text(encoding="utf-8")
        for file in machine.shipped().glob("notebooks/0[1-7]*.ipynb")
    )
    assert set(TABLES.values()) <= set(FIGURES_ONLY)
    assert set(re.findall(r'save_table\(\\"(\w+)', sources)) - set(FIGURES_ONLY) == {"questions"}


def test_no_command_is_offered_that_data_with_nothing_to_train_on_would_refuse(tmp_path):
    store_results("word_distance,test,100,50.0,d,,r", origin="custom")
    trains = new_notebook(metadata={"rclib": {"trains": True}})
    write_text(tmp_path / "notebooks" / "02_train.ipynb", nbformat.writes(trains))
    assert re.findall(r"rclib run demo (\d+)", page().text) == ["01", "02"]
    data = Dataset("demo", None, "custom", {"test": corpus_of(who_won(0, 2))})
    write_json(machine.outputs_dir() / "demo" / "data.json", {"description": data.describe()})
    assert re.findall(r"rclib run demo (\d+)", page().text) == ["01"]


def test_table_2_is_shown_while_its_runs_exist_and_are_of_this_data():
    store_labelled("stanford_reader,dev,100,53.0,d,0,r,Stanford reader,", settings={"epochs": 2})
    for id in ("s", "x"):
        store_run(id, {"relabel": id == "s"}, "stanford_reader")
    header = "system,split,n,value,run_names,data"
    store_table("table_2", header, "Original,dev,100,40,x,d", "Relabeling,dev,100,55.5,r s,d")
    original, relabeling = headline(report := page())
    assert original[0].startswith("Original") and original[1:] == [
        "40.0 [30.9, 49.8]",
        "72.5",
        "72.7",
    ]
    assert "mean of 2 seeds; 2 epochs" in relabeling[0] and relabeling[1:] == [
        "55.5 [46.2, 65.3]",
        "73.8",
        "73.6",
    ]
    assert report.select_one("header tbody td").text == "55.5 [46.2, 65.3]"

    store_run("x", system="stanford_reader", corpus="other data")
    shutil.rmtree(machine.outputs_dir() / "demo" / "runs" / "s")
    assert [row[:2] for row in headline(page())] == [
        ["Stanford readerone seed (0); 2 epochs", "53.0 [43.3, 62.5]"]
    ]
    for stale in ("Reader,dev,90,40,r,d", "Reader,dev,100,40,r,other questions"):
        store_table("table_2", header, stale)
        assert [row[1] for row in headline(page())] == ["53.0 [43.3, 62.5]"]


@pytest.mark.parametrize("with_table_2", [False, True])
@pytest.mark.parametrize("with_label", [False, True])
def test_a_run_that_differs_from_the_recipe_never_passes_under_the_plain_name(
    with_label, with_table_2
):
    line, settings = "stanford_reader,dev,100,53.0,d,0,r", {"hidden_size": 12}
    if with_label:
        store_labelled(f"{line},Stanford reader (hidden_size=12),", settings=settings)
    else:  # as the release before wrote it
        store_results(line, settings=settings)
    if with_table_2:
        store_table(
            "table_2", "system,split,n,value,run_names,data", "Stanford reader,dev,100,53,r,d"
        )
    names = [cell.text for cell in page().select(".headline tbody th")]
    assert len(names) == 2 and all("Stanford reader (hidden_size=12" in name for name in names)


def test_a_score_on_part_of_a_split_has_its_n_and_a_pretrained_system_its_warning():
    store_labelled(
        "classifier,dev,100,50,d,0,r,Classifier,",
        "llm,dev,10,90,d,,llm,llm,Seen <it>.",
        "x,dev,0,,d,,x,x,",
    )
    store_run("llm")
    report = page()
    assert (
        headline(report)[1][:2] == ["llmSeen <it>.", "90.0 [59.6, 98.2]n = 10"]
        and headline(report)[2][1] == "–"
    )
    assert [cell.text for cell in report.select(".best")] == ["50.0 [40.4, 59.6]"]


def test_a_damaged_run_is_named_and_blocks_nothing(capsys):
    store_labelled(
        "classifier,dev,100,50,d,0,r,Classifier,", "word_distance,dev,100,40,d,,w,Word distance,"
    )
    store_run("w", system="word_distance")
    (machine.outputs_dir() / "demo" / "runs" / "r" / "run.json").write_text("{")
    assert [row[0] for row in headline(page())] == [
        "Classifierits run, r, is deleted or damaged",
        "Word distance",
    ]
    assert "The run r is left out" in capsys.readouterr().err


def test_a_score_is_rounded_from_its_count():
    scores = {
        f"system{k}": (n, 100 * (k / n))
        for k, n in ((735, 1200), (1001, 2001), (1960, 3198), (2403, 3924))
    }
    store_results(
        *(f"{name},dev,{n},{round(score, 3)},d,,{name}" for name, (n, score) in scores.items())
    )
    shown = [next(cell for cell in row[1:] if cell != "–").split()[0] for row in headline(page())]
    assert shown == [f"{score:.1f}" for _, score in scores.values()] and shown[0] == "61.3"


@pytest.mark.parametrize(
    ("family", "origin", "title", "published"),
    [
        (None, "custom", "on demo", []),
        ("record", "partial", "ReCoRD", []),
        ("cbt_ne", "official", "Book Test", ["43.6", "39.8"]),
    ],
)
def test_a_report_on_other_data_is_about_that_data(family, origin, title, published):
    line = "word_distance,test,100,50.0,d,,r,51,52.5,My <own>"
    store_results(line, family=family, origin=origin, columns=",exact_match,f1,label")
    report = page()
    assert title in report.h1.text and "CNN" not in report.text
    assert headline(report) == [
        ["My <own>", "50.0 [40.4, 59.6]exact match 51.0, F1 52.5", *published]
    ]


def test_the_demo_points_to_the_real_report_and_provenance_says_what_made_a_run():
    store_results("classifier,dev,100,50.0,d,0,r", origin="demo")
    report = page()
    assert "outputs/reference/cnn_full/report.html" in report.header.text
    assert "rclib run reference" in report.header.text
    store_results("classifier,dev,100,50.0,d,0,r", origin="rebuilt", path="fused kernel")
    report = page()
    assert "cnn_full" not in report.text
    assert "fused kernel" in report.select_one("#provenance").text


@pytest.mark.parametrize("name", ["data.json", "results.csv", "tables/claims_results.csv"])
@pytest.mark.parametrize("damage", [b"[1]\n2", b"\xff\0"])
def test_a_damaged_file_is_named_in_one_line(name, damage):
    store_results("classifier,dev,100,50.0,d,0,r")
    store_table("claims_results", "claim,verdict")
    (machine.outputs_dir() / "demo" / name).write_bytes(damage)
    with pytest.raises(Damaged, match=rf"^[^\n]*{name} is damaged[^\n]*$"):
        page()


def test_a_chapter_shows_results_and_hides_the_workings():
    streams = [
        new_output("stream", name="stderr", text="\rdebris"),
        new_output("stream", text="early\rlate <b>\n"),
    ]
    store_chapter(
        new_markdown_cell(
            "## Model\n$a_i < b_i$ and\n\n$$\\sum_i \\alpha_i \\tag{3}$$\n\n[next](02_train.ipynb)"
        ),
        new_markdown_cell("![remote](https://example.org/a.png) [docs](../docs/x.md)"),
        new_code_cell("train()", outputs=streams),
        showing({"image/png": PIXEL, "text/plain": "<Figure>"}),
        showing({"application/vnd.jupyter.widget-view+json": {}, "text/plain": "debris"}),
        showing({"text/plain": "debris"}, tags=["lab-only"]),
    )
    report = page()
    chapter = report.select_one("#chapter-01")
    assert len(chapter.select("math")) == 2
    assert not re.search(r"debris|early|\$|\\", chapter.text)
    assert chapter.select_one("pre.output").text == "late <b>"
    assert "train()" in chapter.select_one("details:not([open])").text
    assert all(tag["src"].startswith("data:") for tag in report.select("[src]"))
    assert all(report.select_one(link["href"]) for link in report.select("main a"))
    assert "default-src 'none'" in report.select_one("meta[http-equiv]")["content"]


def test_dollars_and_markup_in_outputs_stay_as_they_are():
    text, browser = "from $5 to $6 <i>*a*</i> & @entity_1", "<script>let a = `$1 < $2`;</script>"
    store_chapter(
        showing({"text/markdown": f"It says {plain(text)}"}), showing({"text/html": browser})
    )
    chapter = page().select_one("#chapter-01")
    assert f"It says {text}" in chapter.text
    assert browser in str(chapter)
    assert not chapter.select("math")


def test_code_in_a_message_is_set_as_code():
    store_chapter(showing({"text/markdown": plain("Set `language_model`.", code=True)}))
    assert page().select_one("#chapter-01 p code").text == "language_model"


def test_no_local_path_is_shown(tmp_path):
    path = "/home/some one/é/questions.jsonl"
    injected = new_code_cell(f"data_path = {path!a}", metadata={"tags": ["injected-parameters"]})
    said = showing({"text/markdown": f"Read {plain(path)}, wrote {machine.outputs_dir()}/demo."})
    store_chapter(injected, said, papermill={"parameters": {"data_path": path}})
    text = page().text
    assert "data_path = …/questions.jsonl" in text
    assert "some one" not in text
    assert str(tmp_path) not in text


def test_a_chapter_on_other_data_is_flagged():
    store_chapter(rclib={"data": {"eval_path": None}}, papermill={"end_time": "2020-01-01"})
    store_chapter(
        name="02_train",
        rclib={"data": {"eval_path": "/real"}},
        papermill={"end_time": "2020-01-02"},
    )
    report = page()
    assert re.search("other data.*eval_path", report.select_one("#chapter-01 .warning").text)
    assert not report.select("#chapter-02 .warning")


def test_a_chapter_with_other_hyperparameters_says_so():
    store_chapter(papermill={"parameters": {"dataset": "demo", "hidden_size": 12, "seeds": 2}})
    store_chapter(name="02_train", papermill={"parameters": {"dataset": "demo", "seeds": 2}})
    report = page()
    assert report.select_one("#chapter-01 .warning").text.endswith("recipe: hidden_size.")
    assert "hidden_size = 12" in report.select_one("#chapter-01").text and not report.select(
        "#chapter-02 .warning"
    )


def test_torch_is_not_needed():
    store_results("stanford_reader,dev,100,50.0,d,0,r")
    script = "import sys; from rclib.cli import report; report('demo'); assert 'torch' not in sys.modules"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_copy_without_text_leaves_out_tagged_cells_and_untagged_notebooks(tmp_path):
    store_results(
        "classifier,dev,100,50.0,d,0,r", settings={"embeddings": "/home/someone/vectors.zip"}
    )
    asked = {"parameters": {"data_path": "someone/q.jsonl", "language_model": "~/someone/model"}}
    quoting = showing({"text/plain": "a secret passage"}, tags=["text"])
    figure = showing({"image/png": PIXEL})
    figure.outputs[0].metadata.rclib = {"alt": 'The "loss"', "pdf": "JVBERg=="}
    quoting.outputs.append(new_output("display_data", {"image/png": PIXEL}))
    store_chapter(
        new_markdown_cell("Search the examples", metadata={"tags": ["text"]}),
        quoting,
        figure,
        rclib={"tags_text": True},
        papermill=asked,
    )
    store_chapter(showing({"text/plain": "a secret question"}), name="02_train")
    write_text(
        machine.outputs_dir() / "demo" / "tables" / "questions.csv", "question\na secret question\n"
    )
    write_text(
        machine.outputs_dir() / "demo" / "tables" / "my_own.csv", "passage\na secret passage\n"
    )
    assert page().text.count("a secret") == 2

    out = write_report(load_settings(show_text=False), tmp_path / "public").parent
    files = {str(file.relative_to(out)): file.read_bytes() for file in out.rglob("*.*")}
    assert set(files) == {
        "report.html",
        "settings.json",
        "tables/results.csv",
        "figures/01-1.png",
        "figures/01-1.pdf",
    }
    assert files["figures/01-1.pdf"] == b"%PDF" and page().select("img")[-1]["alt"] == 'The "loss"'
    assert not any(
        word in content for content in files.values() for word in (b"secret", b"someone", b"Search")
    )
    assert (
        b"vectors.zip" in files["settings.json"]
        and b"This chapter is left out" in files["report.html"]
    )
    with pytest.raises(RclibError, match="is in use"):
        write_report(load_settings(), out)
