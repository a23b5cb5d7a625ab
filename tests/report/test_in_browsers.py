"""The report in Chromium and Firefox, and the labelling widget in JupyterLab, as a user meets them."""

import json
import os
import secrets
import shutil
import subprocess
import sys
from base64 import b64encode

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from rclib.lab.analysis.mistakes import breakdowns, rules
from rclib.lab.analysis.mistakes.label_files import read_labels
from rclib.lab.launch import notebooks
from rclib.lab.report import browser, write_report
from rclib.lab.runs.study import Study
from rclib.util import machine
from rclib.util.storage import read_json, write_text

webdriver = pytest.importorskip("selenium.webdriver")
pytestmark = pytest.mark.slow

AWKWARD = "for $ 5 or $ 6 <script>console.error(1)</script> <img src=x onerror=console.error(2)>"
FIGURE = next(machine.shipped().glob("outputs/reference/cnn_full/figures/04-*.png"))
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-sync
--disable-component-update --disable-dev-shm-usage --window-size=1200,1400"""


@pytest.fixture
def chromium(tmp_path):
    program, driver = (
        shutil.which("chromium") or shutil.which("chromium-browser"),
        shutil.which("chromedriver"),
    )
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    as_root = hasattr(os, "geteuid") and os.geteuid() == 0
    for flag in (
        *FLAGS.split(),
        f"--user-data-dir={tmp_path / 'profile'}",
        *["--no-sandbox"] * as_root,
    ):
        options.add_argument(flag)
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture
def firefox():
    program, driver = (
        shutil.which("firefox-esr") or shutil.which("firefox"),
        shutil.which("geckodriver"),
    )
    if not program or not driver:
        pytest.skip("firefox and geckodriver are not on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)  # it looks up no host of its own accord
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as session:
        yield session


@pytest.fixture
def study(tmp_path):
    rows = [
        {
            "id": f"{split}{n}",
            "split": split,
            "passage": f"@entity1 sold a boat {AWKWARD} . @entity2 left on day {split}{n} ."
            + " la" * 2000 * (n == 4),
            "question": "@placeholder sold a boat",
            "answer": "@entity1" if n < 3 else "@entity2",
            "names": {"@entity1": "Ann <b>"},
        }
        for split in ("train", "dev")
        for n in range(5)
    ]
    write_text(tmp_path / "questions.jsonl", "\n".join(map(json.dumps, rows)))
    return Study("demo", data_path=tmp_path / "questions.jsonl", parser="none")


class Attentive:
    """Attends to the last token and, less, to the first."""

    attends = True

    def attention(self, corpus, i):
        return [0.25, *[0] * (corpus.passage_lengths[i] - 2), 0.75]


def browser_cell(study):
    runs = {run.title: run for run in map(study.run, ("exclusive_frequency", "word_distance"))}
    runs["Word distance"].system = Attentive()
    labels, correct = rules.rule_labels(study.data), breakdowns.outcomes(runs, study.data)
    markup = browser.browser_html(runs, study.data, [labels], correct)
    return new_code_cell("browse()", outputs=[new_output("display_data", {"text/html": markup})])


def find(session, selector):
    return session.find_elements("css selector", selector)


def wait(session, condition):
    from selenium.common import StaleElementReferenceException
    from selenium.webdriver.support.wait import WebDriverWait

    return WebDriverWait(session, 120, 0.2, [StaleElementReferenceException]).until(
        lambda _: condition()
    )


@pytest.fixture
def address(study):
    wide = pd.DataFrame(
        {f"A system with a long name {n}": ["50.0 [40.4, 59.6]"] for n in range(8)}
    ).to_html()
    figure = new_output("display_data", {"image/png": b64encode(FIGURE.read_bytes()).decode()})
    sizes = pd.DataFrame(
        {"Classifier": ["50.0"], "Reader": ["60.0"]}, pd.Index([10], name="% of training")
    )
    more = new_code_cell(
        "plot()", outputs=[figure, new_output("display_data", {"text/html": sizes.to_html()})]
    )
    prose = [
        cell
        for file in notebooks.chapters()
        for cell in notebooks.read(file).cells
        if "$" in cell.source
    ]
    equations = [new_markdown_cell(cell.source) for cell in prose if cell.cell_type == "markdown"]
    table = new_code_cell(
        "long_line = " + "1 + " * 26 + "1",
        outputs=[new_output("display_data", {"text/html": wide})],
    )
    chapter = new_notebook(
        cells=[new_markdown_cell("# Error analysis"), table, more, *equations, browser_cell(study)]
    )
    write_text(study.folder / "notebooks" / "06_error_analysis.ipynb", nbformat.writes(chapter))
    return write_report(study.settings).as_uri()


def use_the_browser(session, address):
    from selenium.webdriver.support.select import Select

    def shown():
        return find(session, "output")[0].text, find(session, ".example")[0].text

    session.get(address)
    category, _, word_distance = map(Select, find(session, ".example-browser select"))
    assert shown()[0] == "1 of 5"
    assert "Ann" not in shown()[1]
    word_distance.select_by_visible_text("wrong")
    find(session, ".matches li")[1].click()
    count, text = before = shown()
    assert (count, len(find(session, ".matches li"))) == ("2 of 2", 2)
    assert AWKWARD in text and text.count(" la") == 2000 and "la75%" in text
    assert "Word distance: @entity1 (wrong)" in text

    session.get("about:blank")
    session.back()
    wait(session, lambda: find(session, "output"))
    category, _, word_distance = map(Select, find(session, ".example-browser select"))
    assert (shown(), word_distance.first_selected_option.text) == (before, "wrong")

    category.select_by_visible_text("Exact match (rule-labelled)")
    assert shown() == ("No example matches.", "")
    word_distance.select_by_visible_text("any")
    find(session, "[name=names]")[0].click()
    find(session, "[name=next]")[0].click()
    assert shown()[0] == "2 of 3"
    assert "@entity1 (Ann <b>)" in shown()[1]
    find(session, "[name=words]")[0].send_keys("DEV2 boat")
    assert shown()[0] == "1 of 1"
    assert [mark.text for mark in find(session, "mark")] == ["boat", "boat", "dev2"]
    searches = {
        "boa": 0,
        '"sold a boat"': 3,
        "“a  BOAT”": 3,
        '"boat a"': 0,
        "boat a": 3,
        "ann": 3,
        "@entity": 0,
    }
    for typed, count in searches.items():
        find(session, "[name=words]")[0].clear()
        find(session, "[name=words]")[0].send_keys(typed)
        assert len(find(session, ".matches li")) == count, typed


def use_the_keyboard(session, address):
    from selenium.webdriver import ActionChains, Keys

    def press(*keys):
        ActionChains(session).send_keys(*keys).perform()
        return find(session, "output")[0].text

    session.execute_script("sessionStorage.clear()")
    session.get(address)
    session.execute_script("document.querySelector('[name=next]').focus()")
    assert press(Keys.TAB, Keys.DOWN, Keys.DOWN) == "3 of 5"
    assert session.switch_to.active_element == find(session, ".matches")[0]
    assert (press(Keys.HOME, Keys.UP), press(Keys.END)) == ("1 of 5", "5 of 5")
    assert session.execute_script(
        "return document.querySelector('.passage').getBoundingClientRect().top < 500"
    )
    press(Keys.TAB)
    assert session.switch_to.active_element.text == "↑ Contents"


def test_the_browser_works_offline_and_the_page_fits_a_phone(chromium, address):
    chromium.set_network_conditions(offline=True, latency=0, throughput=0)
    use_the_browser(chromium, address)
    assert chromium.get_log("browser") == []
    events = [json.loads(entry["message"])["message"] for entry in chromium.get_log("performance")]
    sent = [event["params"] for event in events if event["method"] == "Network.requestWillBeSent"]
    asked = {request["request"]["url"] for request in sent if request["documentURL"] == address}
    assert {url for url in asked if not url.startswith("data:")} == {address}
    use_the_keyboard(chromium, address)
    assert cut_off_on_a_phone(chromium, ".formula, figure span, table") == []
    assert find(chromium, ".formula") and "% of training" in find(chromium, "#chapter-06")[0].text
    figure = find(chromium, "figure img")[0]
    assert figure.size["width"] < 360
    figure.click()
    assert figure.size["width"] >= 800 and cut_off_on_a_phone(chromium) == []


def test_the_published_report_fits_a_phone(chromium):
    chromium.get((machine.shipped() / "outputs/reference/cnn_full/report.html").as_uri())
    assert cut_off_on_a_phone(chromium, ".formula, figure span, table") == []


def cut_off_on_a_phone(chromium, others="html"):
    phone = {"width": 360, "height": 800, "deviceScaleFactor": 1, "mobile": False}
    chromium.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    cut_off = """document.querySelectorAll("details").forEach((fold) => (fold.open = true));
        const boxes = [...document.querySelectorAll("html, .output, pre, figure, " + arguments[0])];
        return boxes.filter((box) => box.scrollWidth > box.clientWidth).map((box) => box.outerHTML.slice(0, 80));"""
    return chromium.execute_script(cut_off, others)


def test_the_browser_works_in_firefox(firefox, address):
    use_the_browser(firefox, address)
    use_the_keyboard(firefox, address)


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
    environment = {
        **os.environ,
        **folders,
        "JUPYTER_TOKEN": token,
        "IPYTHONDIR": str(home / "ipython"),
    }
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options], cwd=tmp_path, env=environment
    )
    yield home / "RUNTIME" / f"jpserver-{server.pid}.json"
    server.terminate()
    server.wait(60)


def test_labels_survive_a_kernel_restart(lab, chromium, study, tmp_path):
    from selenium.webdriver import ActionChains

    code = (
        "from rclib import Study\nfrom rclib.lab.analysis.mistakes.widget import Labeller\n"
        f"study = Study('demo', data_path={study.settings.data_path!r}, parser='none')\n"
        "Labeller(study.data.dev, 'labels.csv')"
    )
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    notebook = new_notebook(cells=[new_code_cell(code), browser_cell(study)], metadata=kernel)
    write_text(tmp_path / "label.ipynb", nbformat.writes(notebook))
    wait(chromium, lambda: lab.exists() and lab.read_text().endswith("}"))
    chromium.get("{url}lab/tree/label.ipynb?token={token}".format(**read_json(lab)))
    # Not the shell's current widget: there is none until something has had the focus.
    panel = (
        "[...window.jupyterapp?.shell.widgets('main') ?? []].find((each) => each.sessionContext)"
    )
    session = f"{panel}?.sessionContext"

    def run_cell():
        wait(
            chromium,
            lambda: chromium.execute_script(f"return {session}?.session?.kernel?.status == 'idle'"),
        )
        chromium.execute_script(f"{panel}.content.activeCellIndex = 0")
        chromium.execute_script("jupyterapp.commands.execute('notebook:run-cell')")

    def widget_says(words):
        return wait(
            chromium, lambda: any(words in box.text for box in find(chromium, ".widget-html"))
        )

    def button(title):
        return wait(
            chromium,
            lambda: [each for each in find(chromium, ".widget-button") if each.text == title],
        )[0]

    def click(title):
        wait(chromium, lambda: button(title).click() is None)

    run_cell()
    widget_says("Question 1 of 5")
    widget_says(AWKWARD)
    assert "trust the notebook" in find(chromium, ".example-browser")[0].text
    ActionChains(chromium).double_click(button("Paraphrasing")).perform()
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
    assert list(read_labels(tmp_path / "labels.csv").values()) == [
        "paraphrasing",
        "ambiguous_hard",
        "exact_match",
    ]
