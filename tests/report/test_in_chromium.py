"""The example browser in a report, and the labelling widget in JupyterLab, as a user meets them."""

import json
import os
import secrets
import shutil
import subprocess
import sys

import nbformat
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from rclib.analysis.mistakes import breakdowns, rules
from rclib.analysis.mistakes.label_files import read_labels
from rclib.report import browser, write_report
from rclib.runs.study import Study
from rclib.storage import read_json, write_text

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.slow

AWKWARD = "for $ 5 or $ 6 <script>console.error(1)</script> <img src=x onerror=console.error(2)>"
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
--disable-component-update --disable-dev-shm-usage --window-size=1200,1400"""


@pytest.fixture
def chromium(tmp_path):
    program, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (*FLAGS.split(), f"--user-data-dir={tmp_path / 'profile'}", *["--no-sandbox"] * as_root):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture
def study(tmp_path):
    rows = [
        {
            "id": f"{split}{n}",
            "split": split,
            "passage": f"@entity1 sold a boat {AWKWARD} . @entity2 left on day {split}{n} .",
            "question": "@placeholder sold a boat",
            "answer": "@entity1" if n < 3 else "@entity2",
            "names": {"@entity1": "Ann <b>"},
        }
        for split in ("train", "dev")
        for n in range(5)
    ]
    write_text(tmp_path / "questions.jsonl", "\n".join(map(json.dumps, rows)))
    return Study("demo", data_path=tmp_path / "questions.jsonl", parser="none")


def browser_cell(study):
    runs, _ = breakdowns.find_runs(study)
    labels, correct = rules.rule_labels(study.data), breakdowns.outcomes(runs, study.data)
    markup = browser.browser_html(runs, study.data, [labels], correct)
    return new_code_cell("browse()", outputs=[new_output("display_data", {"text/html": markup})])


def find(chromium, selector):
    return chromium.find_elements("css selector", selector)


def wait(chromium, condition):
    from selenium.common import StaleElementReferenceException
    from selenium.webdriver.support.wait import WebDriverWait

    return WebDriverWait(chromium, 120, 0.2, [StaleElementReferenceException]).until(lambda _: condition())


def test_the_browser_filters_offline(chromium, study):
    from selenium.webdriver.support.select import Select

    chapter = new_notebook(cells=[new_markdown_cell("# Error analysis"), browser_cell(study)])
    write_text(study.folder / "notebooks" / "06_error_analysis.ipynb", nbformat.writes(chapter))
    address = write_report(study.settings).as_uri()
    chromium.set_network_conditions(offline=True, latency=0, throughput=0)
    chromium.get(address)

    def shown():
        return find(chromium, "output")[0].text, "".join(example.text for example in find(chromium, ".example"))

    category, _, word_distance = map(Select, find(chromium, ".example-browser select"))
    assert shown()[0] == "1 of 5"
    assert "Ann" not in shown()[1]
    word_distance.select_by_visible_text("wrong")
    find(chromium, "[name=next]")[0].click()
    count, text = shown()
    assert count == "2 of 2"
    assert AWKWARD in text
    assert "Word distance: @entity1 (wrong)" in text
    category.select_by_visible_text("Exact match (rule-labelled)")
    assert shown() == ("No example matches.", "")
    word_distance.select_by_visible_text("any")
    find(chromium, "[name=names]")[0].click()
    assert shown()[0] == "1 of 3"
    assert "@entity1 (Ann <b>)" in shown()[1]

    assert chromium.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in chromium.get_log("performance")]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    asked = {request["request"]["url"] for request in sent if request["documentURL"] == address}
    assert {url for url in asked if not url.startswith("data:")} == {address}


@pytest.fixture
def lab(tmp_path):
    """A JupyterLab on loopback with settings of its own, which serves `tmp_path`."""
    token, home = secrets.token_hex(), tmp_path / "jupyter"
    folders = {f"JUPYTER_{name}_DIR": str(home / name) for name in ("CONFIG", "DATA", "RUNTIME")}
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", "--port=0", "--expose-app-in-browser"),
        *("--LabApp.news_url=", "--LabApp.extension_manager=readonly"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    environment = {**os.environ, **folders, "JUPYTER_TOKEN": token, "IPYTHONDIR": str(home / "ipython")}
    server = subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment)
    yield home / "RUNTIME" / f"jpserver-{server.pid}.json"
    server.terminate()
    server.wait(60)


def test_labels_survive_a_kernel_restart(lab, chromium, study, tmp_path):
    code = (
        "from rclib import Study\nfrom rclib.analysis.mistakes.widget import Labeller\n"
        f"study = Study('demo', data_path={study.settings.data_path!r}, parser='none')\n"
        "Labeller(study.data.dev, 'labels.csv')"
    )
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = new_notebook(cells=[new_code_cell(code), browser_cell(study)], metadata=kernel)
    write_text(tmp_path / "label.ipynb", nbformat.writes(notebook))
    wait(chromium, lambda: lab.exists() and lab.read_text().endswith("}"))
    chromium.get("{url}lab/tree/label.ipynb?token={token}".format(**read_json(lab)))
    session = "window.jupyterapp?.shell.currentWidget?.sessionContext"

    def run_cell():
        wait(chromium, lambda: chromium.execute_script(f"return {session}?.session?.kernel?.status == 'idle'"))
        chromium.execute_script("jupyterapp.shell.currentWidget.content.activeCellIndex = 0")
        chromium.execute_script("jupyterapp.commands.execute('notebook:run-cell')")

    def widget_says(words):
        return wait(chromium, lambda: any(words in box.text for box in find(chromium, ".widget-html")))

    def click(title):
        next(button for button in find(chromium, ".widget-button") if button.text == title).click()

    run_cell()
    widget_says("Question 1 of 5")
    widget_says(AWKWARD)
    assert len(find(chromium, "details summary")) == 5  # not trusted, so the browser is a plain list
    click("Paraphrasing")
    widget_says("Question 2 of 5")
    click("Ambiguous / hard")
    widget_says("2 labelled")
    click("Next")
    widget_says("Question 4 of 5")

    chromium.execute_async_script(f"{session}.restartKernel().then(() => arguments[0]())")
    run_cell()
    widget_says("Question 3 of 5")
    click("Exact match")
    widget_says("3 labelled")
    assert list(read_labels(tmp_path / "labels.csv").values()) == ["paraphrasing", "ambiguous_hard", "exact_match"]
