"""The notebooks as people run them."""

import ast
import os
import re
import subprocess
import symtable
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


def tagged(cell, tag):
    return tag in cell.metadata.get("tags", [])


def python_cells(path):
    cells = nbformat.read(path, as_version=4).cells
    return [cell for cell in cells if cell.cell_type == "code" and cell.source[:2] != "%%"]


each_notebook = pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)


@each_notebook
def test_a_committed_notebook_has_no_outputs(path):
    notebook = nbformat.read(path, as_version=4)
    assert notebook.metadata.kernelspec.name == "python3"
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in notebook.cells)


@each_notebook
def test_a_notebook_has_real_parameters(path):
    cells = python_cells(path)
    (cell,) = (cell for cell in cells if tagged(cell, "parameters"))
    assert cell.source.startswith("# Parameters:")
    values = {}
    exec(cell.source, {}, values)
    assert values.pop("dataset") == ("reference" if "04" <= path.name[:2] <= "07" else "demo")
    has_its_own = any("extra=" in cell.source for cell in cells)
    if not has_its_own:
        assert set(values) <= set(PARAMETERS) and set(values.values()) == {None}


@each_notebook
def test_a_cell_that_quotes_the_data_is_tagged(path):
    quoting = re.compile(r"passage_html\(|show_passage\(|browser\.|\]\.question\b|example\.names")
    for cell in python_cells(path):
        assert tagged(cell, "text") or not quoting.search(cell.source)


@each_notebook
def test_a_notebook_imports_only_the_public_modules(path):
    code = ast.parse("\n".join(cell.source for cell in python_cells(path)))
    imported = {node.module for node in ast.walk(code) if isinstance(node, ast.ImportFrom)}
    ours = {name for name in imported if name.startswith("rclib")}
    assert ours <= {"rclib", "rclib.model", "rclib.notebook"}


def test_no_variable_overwrites_a_parameter_that_is_read_again():
    for path in NOTEBOOKS:
        cells = [cell for cell in python_cells(path) if not tagged(cell, "parameters")]
        code = "\n".join(cell.source for cell in cells)
        if code.count("notebook_settings(") > 1:
            symbols = symtable.symtable(code, path.name, "exec").get_symbols()
            bound = {each.get_name() for each in symbols if each.is_local()}
            assert not bound & set(PARAMETERS), path.name


def test_the_first_notebook_links_to_every_other_and_no_link_is_broken():
    links = {}
    for path in NOTEBOOKS:
        links[path.name] = set(re.findall(r"\]\((\w+\.ipynb)\)", path.read_text()))
    first, *others = links
    assert links[first] == set(others)
    assert all(linked <= links.keys() for linked in links.values())


def test_the_example_in_the_manual_runs(capsys):
    exec(examples(ROOT / "docs" / "api.md")[0], {})
    assert capsys.readouterr().out.startswith("Data: demo data.")


@pytest.mark.slow
def test_the_example_of_a_model_outside_rclib_is_scored(tmp_path):
    (tmp_path / "my_model.py").write_text(examples(ROOT / "docs" / "bench.md")[0])
    data = options(demo_passages=200)
    command("rclib", "export", "demo", "--out", "questions", *data, cwd=tmp_path)
    answers = command("python", "my_model.py", "questions", cwd=tmp_path)
    (tmp_path / "mine.csv").write_text(answers.stdout)
    scored = command(
        "rclib", "score", "mine.csv", "--dataset", "demo", "--name", "mine", *data, cwd=tmp_path
    )
    assert "which has dev, test" in scored.stdout, scored.stderr
    assert "Unknown ids" not in scored.stderr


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
    assert done.returncode and "Give that file as `dataset`" in done.stderr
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
    assert "demo data" in text
    assert "have not been run: masked_lm, best." in text
    assert "Best from scratch" in text
    assert "Ask your own" not in text

    published = tmp_path / "published"
    without_text = options(show_text="false")
    done = command("rclib", "report", "demo", "--out", published, *without_text, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    files = [published / "report.html", published / "settings.json", *published.glob("tables/*")]
    for file in files:
        prose = re.sub(r"<code>.*?</code>|<[^>]+>", "", file.read_text())
        assert not re.search(r"@entity\d+ [a-z]+ |[a-z] @entity\d", prose), file
    names = set()
    for question in Study("demo", demo_passages=100).data.train:
        names.update(question.names.values())
    public = (published / "report.html").read_text()
    assert any(name in text for name in names)
    assert not any(f">{name}<" in public for name in names)
    assert re.search(r"@entity\d+ +[a-z]+ ", text)
    assert len(list(published.glob("figures/*.png"))) > 10
    filled = pd.read_csv(machine.outputs_dir() / "demo" / "tables" / "table_2.csv").system.unique()
    assert len(filled) == (15 if "Classifier (no parse features)" in filled else 16)

    done = command("rclib", "run", "demo", "09", *small, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for name in ("GapPointer", "with cosine", "with last_position"):
        assert name in report_text("demo")
    latex = (machine.outputs_dir() / "demo" / "kernel_size.tex").read_text()
    for size in (3, 7, 11):
        assert re.search(rf"ConvReader \(.*kernel\\_size={size}\) & 3 &", latex)


@pytest.mark.slow
def test_the_reference_report_needs_no_data_and_has_the_shipped_figures(tmp_path):
    done = command("rclib", "run", "reference", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert "rebuilt CNN" in report_text("reference")
    made = pd.read_csv(machine.outputs_dir() / "reference" / "tables" / "table_2.csv")
    shipped = pd.read_csv(ROOT / "outputs" / "reference" / "cnn_full" / "tables" / "table_2.csv")
    assert sorted(made.value.round(3)) == sorted(shipped.value.round(3))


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
    assert "only a part of the official CNN corpus" in text and "406 questions to train on" in text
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
    assert "have not been run: stanford_reader." in text  # which is notebook 03's
    assert not re.search(r"need a +language_model", text)
    assert re.search(r"With the +real names", text)
    assert re.search(r"System: +masked_lm\.", text)
    results = pd.read_csv(machine.outputs_dir() / "demo" / "results.csv")
    assert {"masked_lm", "best"} <= set(results.system)
