"""The notebooks as people run them."""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import nbformat
import pandas as pd
import pytest

from rclib import Study
from rclib.config.settings import PARAMETERS
from rclib.util import machine

ROOT = machine.PACKAGE.parent
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))


def command(*words, cwd):
    """Run a program of this environment, as if the environment were active."""
    tools = Path(sys.executable).parent
    env = {
        **os.environ,
        "PATH": f"{tools}{os.pathsep}{os.environ['PATH']}",
        "JUPYTER_PREFER_ENV_PATH": "1",
    }
    words = [tools / words[0], *map(str, words[1:])]
    return subprocess.run(
        words, cwd=cwd, env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
    )


def examples(page):
    return re.findall(r"```python\n(.*?)```", page.read_text(), re.S)


def options(**parameters):
    return [word for name, value in parameters.items() for word in ("-p", name, value)]


def report_text(dataset):
    page = (machine.outputs_dir() / dataset / "report.html").read_text()
    assert ("<math" in page or dataset == "reference") and "data:image/png" in page
    assert str(ROOT) not in page and str(machine.outputs_dir()) not in page
    assert not re.search(r"Warning:|Traceback|batches/s", page)
    return re.sub(r'(?s)<details class="code">.*?</details>|<[^>]+>', " ", page)


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_committed_notebook_has_no_outputs_and_real_parameters(path):
    notebook = nbformat.read(path, as_version=4)
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)
    (cell,) = (cell for cell in notebook.cells if "parameters" in cell.metadata.get("tags", []))
    values = {}
    exec(cell.source, {}, values)
    assert cell.source.startswith("# Parameters:")
    quoting = re.compile(r"passage_html\(|browser\.|\]\.question|example\.names")
    assert all(
        {"text"} <= set(c.metadata.get("tags", []))
        for c in notebook.cells
        if quoting.search(c.source)
    )
    code = ast.parse(
        "\n".join(
            c.source for c in notebook.cells if c.cell_type == "code" and c.source[:2] != "%%"
        )
    )
    imported = {node.module for node in ast.walk(code) if isinstance(node, ast.ImportFrom)}
    allowed = {"rclib", "rclib.model", "rclib.notebook"}
    assert {name for name in imported if name.startswith("rclib")} <= allowed
    assert values.pop("dataset") == ("reference" if "04" <= path.name[:2] <= "07" else "demo")
    if "extra=" not in "".join(c.source for c in notebook.cells):
        assert set(values) <= set(PARAMETERS) and set(values.values()) == {None}


def test_the_example_in_the_manual_runs(capsys):
    exec(examples(ROOT / "docs" / "api.md")[0], {})
    assert capsys.readouterr().out.startswith("Data: demo data.")


@pytest.mark.slow
def test_the_examples_of_adding_things_run(tmp_path):
    script = [*examples(ROOT / "docs" / "extending.md"), "study.results().to_csv('results.csv')"]
    (tmp_path / "script.py").write_text("\n".join(script))
    done = command("python", "script.py", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    results = pd.read_csv(tmp_path / "results.csv").query("split == 'dev'").set_index("system")
    assert {"first_entity", "stanford_reader_with_cosine"} <= set(results.index)
    assert results.accuracy["classifier_with_last_position_no_parse"] > 50
    assert (results.accuracy["Neighbours"] > 25).tolist() == [True, True]  # with two kernel sizes
    assert "custom data (matches)" in done.stdout


@pytest.mark.slow
def test_papermill_refuses_a_data_set_given_as_a_file_of_parameters(tmp_path):
    (tmp_path / "mine.yaml").write_text('{"extends": "cnn", "data_path": "mine.jsonl"}')
    done = command("papermill", NOTEBOOKS[1], "out.ipynb", "-f", "mine.yaml", cwd=tmp_path)
    assert done.returncode and "give it as `dataset`" in done.stderr
    assert not (machine.outputs_dir() / "demo").exists()


@pytest.mark.slow
def test_papermill_refuses_a_misspelt_parameter(tmp_path):
    done = command("papermill", NOTEBOOKS[2], "out.ipynb", *options(epocs=2), cwd=tmp_path)
    assert done.returncode and "Did you mean 'epochs'?" in done.stderr


@pytest.mark.slow
def test_the_demo_report_fills_every_row_and_then_the_users_own_notebook_runs(tmp_path):
    """One test, as the later parts use the runs of the first."""
    small = options(demo_passages=100, epochs=1, seeds=2)
    done = command("rclib", "run", "demo", *small, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    text = report_text("demo")
    assert (
        "Data: demo data" in text
        and re.search(r"Left out: +masked_lm", text)
        and "Best from scratch" in text
    )
    assert "Ask your own" not in text

    published = tmp_path / "published"
    assert not command(
        "rclib", "report", "demo", "--out", published, "-p", "show_text", "false", cwd=tmp_path
    ).returncode
    for file in (
        published / "report.html",
        *published.glob("tables/*"),
        published / "settings.json",
    ):
        assert not re.search(
            r"@entity\d+ [a-z]+ |[a-z] @entity\d",
            re.sub(r"<code>.*?</code>|<[^>]+>", "", file.read_text()),
        ), file
    names = {
        name
        for question in Study("demo", demo_passages=100).data.train
        for name in question.names.values()
    }
    public = (published / "report.html").read_text()
    assert any(name in text for name in names) and not any(f">{name}<" in public for name in names)
    assert (
        re.search(r"@entity\d+ +[a-z]+ ", text) and len(list(published.glob("figures/*.png"))) > 10
    )
    filled = pd.read_csv(machine.outputs_dir() / "demo" / "tables" / "table_2.csv").system.unique()
    assert len(filled) == (15 if "Classifier (no parse features)" in filled else 16)

    done = command("rclib", "run", "demo", "09", *small, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert all(
        name in report_text("demo") for name in ("GapPointer", "with cosine", "with last_position")
    )
    latex = (machine.outputs_dir() / "demo" / "kernel_size.tex").read_text()
    assert all(
        re.search(rf"ConvReader \(.*kernel\\_size={size}\) & 2 &", latex) for size in (3, 7, 11)
    )


@pytest.mark.slow
def test_the_reference_report_needs_no_data_and_has_the_shipped_figures(tmp_path):
    done = command("rclib", "run", "reference", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "rebuilt CNN" in report_text("reference")
    made, shipped = (
        pd.read_csv(folder / "tables" / "table_2.csv").set_index(["run_names", "split"]).value
        for folder in (
            machine.outputs_dir() / "reference",
            ROOT / "outputs" / "reference" / "cnn_full",
        )
    )
    assert sorted(made.round(3)) == sorted(shipped.round(3))


@pytest.mark.slow
@pytest.mark.realdata
def test_stock_papermill_trains_on_real_questions(real_data, monkeypatch):
    monkeypatch.setenv("RCLIB_DATA", str(real_data / "sample"))
    changes = options(dataset="dailymail", embeddings="random", epochs=1, relabel="false")
    done = command("papermill", "03_train_nn.ipynb", *changes, cwd=ROOT / "notebooks")
    assert done.returncode == 0, done.stderr
    (record,) = (machine.outputs_dir() / "dailymail").glob("runs/stanford_reader-*/run.json")
    settings = pd.read_json(record, typ="series").settings
    assert (settings["hidden_size"], settings["relabel"]) == (256, False)


@pytest.mark.slow
@pytest.mark.realdata
def test_a_report_on_real_questions_is_labelled_partial(real_data, monkeypatch, tmp_path):
    pytest.importorskip("en_core_web_sm")
    monkeypatch.setenv("RCLIB_DATA", str(real_data / "sample"))
    changes = options(embeddings=real_data / "glove.6B.excerpt.zip", parser="spacy", epochs=1)
    changes += options(language_model="none", hidden_size=16)
    done = command("rclib", "run", "cnn", *changes, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    text = report_text("cnn")
    assert "train 406 of the official 380,298" in text
    assert "-p system impatient_reader" in text
    results = pd.read_csv(machine.outputs_dir() / "cnn" / "results.csv")
    assert results.data.str.startswith("partial CNN").all()
    classifier = results[results.system == "classifier"]
    assert (classifier.accuracy * classifier.n).sum() / 147 >= 62


@pytest.mark.slow
def test_the_language_models_notebooks(tiny_model, tmp_path):
    pytest.importorskip("en_core_web_sm")
    changes = options(demo_passages=30, epochs=1, language_model=tiny_model)
    done = command("rclib", "run", "demo", "07", "08", *changes, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    text = report_text("demo")
    assert (
        re.search(r"Left out: +stanford_reader +\(not run\)", text)  # which is notebook 03's
        and not re.search(r"need a +language_model", text)
        and re.search(r"With the +real names", text)
        and re.search(r"System: +masked_lm\.", text)
    )
    assert {"masked_lm", "best"} <= set(
        pd.read_csv(machine.outputs_dir() / "demo" / "results.csv").system
    )
