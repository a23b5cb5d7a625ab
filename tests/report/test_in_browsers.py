"""The report in Chromium and Firefox, and the labelling widget in JupyterLab."""

import json
import os
import re
import secrets
import shutil
import subprocess
import sys
from base64 import b64encode

import nbformat
import pandas as pd
import pytest
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from rclib.lab.analysis.mistakes import breakdowns, rules
from rclib.lab.analysis.mistakes.label_files import read_labels
from rclib.lab.launch import notebooks
from rclib.lab.report import browser, write_report
from rclib.lab.runs.run import SHIPPED
from rclib.lab.runs.study import Study
from rclib.util.storage import read_json, write_text
from tests.report.saved import showing

webdriver = pytest.importorskip("selenium.webdriver")
from selenium.common import StaleElementReferenceException  # noqa: E402
from selenium.webdriver.support.select import Select  # noqa: E402
from selenium.webdriver.support.wait import WebDriverWait  # noqa: E402

pytestmark = pytest.mark.slow
Keys = webdriver.Keys

AWKWARD = "for $ 5 or $ 6 <script>console.error(1)</script> <img src=x onerror=console.error(2)>"
FIGURE = next(SHIPPED.glob("figures/04-*.png"))
WIDTHS = (360, 667, 768, 1280)
FLAGS = """--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking
--disable-sync --disable-component-update --disable-dev-shm-usage --window-size=1200,1400"""

# Opens every fold, and lists what is wider than its box. DejaVu Sans is among the widest fonts.
CUT_OFF = """
document.body.style.fontFamily = "DejaVu Sans, sans-serif";
for (const fold of document.querySelectorAll("details")) fold.open = true;
dispatchEvent(new Event("resize"));
const boxes = document.querySelectorAll("html, .output, .fitted, .formula, pre, figure, th, td");
const cut = [...boxes].filter((box) => box.scrollWidth > box.clientWidth + 1);
return cut.map((box) => box.outerHTML.slice(0, 80));
"""


@pytest.fixture
def chromium(tmp_path):
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    driver = shutil.which("chromedriver")
    if not program or not driver:
        pytest.skip("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = program
    for flag in FLAGS.split():
        options.add_argument(flag)
    options.add_argument(f"--user-data-dir={tmp_path / 'profile'}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as session:
        yield session


@pytest.fixture
def firefox():
    program = shutil.which("firefox-esr") or shutil.which("firefox")
    driver = shutil.which("geckodriver")
    if not program or not driver:
        pytest.skip("firefox and geckodriver are not on PATH")
    options = webdriver.FirefoxOptions()
    options.binary_location = program
    options.enable_bidi = True  # for `resize`
    options.add_argument("--headless")
    options.set_preference("network.dns.disabled", True)  # it looks up no host of its own accord
    with webdriver.Firefox(options, webdriver.FirefoxService(driver)) as session:
        yield session


def resize(session, width):
    """A window cannot be as narrow as a phone, so this sets the size of the page in it."""
    size = {"width": width, "height": 800}
    if session.name == "firefox":
        session.browsing_context.set_viewport(context=session.current_window_handle, viewport=size)
    else:
        screen = size | {"deviceScaleFactor": 1, "mobile": False}
        session.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    assert session.execute_script("return innerWidth") == width


def find(session, selector):
    return session.find_elements("css selector", selector)


def one(session, selector):
    return session.find_element("css selector", selector)


def top_of(session, selector):
    script = "return document.querySelector(arguments[0]).getBoundingClientRect().top"
    return session.execute_script(script, selector)


def wait(session, condition, seconds=120):
    patience = WebDriverWait(session, seconds, 0.2, [StaleElementReferenceException])
    return patience.until(lambda _: condition())


@pytest.fixture
def study(tmp_path):
    """Five questions in each split. The last has a passage of 2,000 words."""
    lines = []
    for split in ("train", "dev"):
        for n in range(5):
            passage = f"@entity1 sold a boat {AWKWARD} . @entity2 left on day {split}{n} ."
            row = {
                "id": f"{split}{n}",
                "split": split,
                "passage": passage + " la" * 2000 if n == 4 else passage,
                "question": "@placeholder sold a boat",
                "answer": "@entity1" if n < 3 else "@entity2",
                "names": {"@entity1": "Ann <b>"},
            }
            lines.append(json.dumps(row))
    write_text(tmp_path / "questions.jsonl", "\n".join(lines))
    return Study("demo", data_path=tmp_path / "questions.jsonl", parser="none")


class Attentive:
    """Attends to the last token and, less, to the first."""

    attends = True

    def attention(self, corpus, i):
        return [0.25] + [0] * (corpus.passage_lengths[i] - 2) + [0.75]


def browser_cell(study):
    runs = {run.title: run for run in map(study.run, ("exclusive_frequency", "word_distance"))}
    runs["Word distance"].system = Attentive()
    labels = rules.rule_labels(study.data)
    correct = breakdowns.outcomes(runs, study.data)
    return showing({"text/html": browser.browser_html(runs, study.data, [labels], correct)})


@pytest.fixture
def address(study):
    """A report with a wide and a narrow table, a figure, every equation and the example browser."""
    wide = pd.DataFrame({f"Configuration {n}": ["50.0 [40.4, 59.6]"] for n in range(12)})
    narrow = pd.DataFrame({"Classifier": ["50.0"], "Reader": ["60.0"]})
    cells = [
        new_markdown_cell("# Error analysis"),
        new_code_cell("long_line = " + "1 + " * 26 + "1"),
        showing({"text/html": wide.to_html(table_id="wide")}),
        showing({"text/html": narrow.to_html(table_id="narrow")}),
        showing({"image/png": b64encode(FIGURE.read_bytes()).decode()}),
    ]
    for file in notebooks.chapters():
        for cell in notebooks.read(file).cells:
            if cell.cell_type == "markdown" and "$" in cell.source:
                cells.append(new_markdown_cell(cell.source))
    cells.append(browser_cell(study))
    chapter = nbformat.writes(new_notebook(cells=cells))
    write_text(study.folder / "notebooks" / "06_error_analysis.ipynb", chapter)
    return write_report(study.settings).as_uri()


def reach_the_appendices(session, address):
    def open_folds():
        return len(find(session, ".appendix[open]"))

    session.get(address)
    assert open_folds() == 0
    session.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert open_folds() == 2
    session.execute_script("dispatchEvent(new Event('afterprint'))")
    assert open_folds() == 0
    session.get(f"{address}#chapter-06-1")
    wait(session, lambda: open_folds() == 1, seconds=10)
    assert abs(top_of(session, "#chapter-06-1")) < 2


def fit_every_screen(session):
    def is_stacked(table):
        return one(session, f"#{table} td").value_of_css_property("display") == "flex"

    enlarge = one(session, ".image button")
    for width in reversed(WIDTHS):
        resize(session, width)
        assert session.execute_script(CUT_OFF) == [], width
        if width == 1280:
            assert not enlarge.is_displayed()
    assert find(session, ".formula")
    assert is_stacked("wide") and not is_stacked("narrow")
    image = one(session, ".image img")
    assert image.size["width"] < 360
    enlarge.click()
    assert image.size["width"] > 600 and session.execute_script(CUT_OFF) == []


def browse_the_examples(session):
    def shown():
        return one(session, "output").text, one(session, ".example").text

    def menus():
        return map(Select, find(session, ".example-browser select"))

    category, _, word_distance = menus()
    assert shown()[0] == "1 of 5"
    assert "Ann" not in shown()[1]
    assert re.search(r"frequency: @entity\d \(\w+, in a tie with @entity\d\)", shown()[1])
    word_distance.select_by_visible_text("wrong")
    find(session, ".matches li")[1].click()
    count, text = shown()
    assert (count, len(find(session, ".matches li"))) == ("2 of 2", 2)
    assert AWKWARD in text and text.count(" la") == 2000 and "la75%" in text
    assert "Word distance: @entity1 (wrong)" in text

    session.get("about:blank")
    session.back()
    wait(session, lambda: find(session, ".appendix[open] output"), seconds=10)
    category, _, word_distance = menus()
    assert shown() == (count, text) and word_distance.first_selected_option.text == "wrong"

    category.select_by_visible_text("Exact match (rule-labelled)")
    assert shown() == ("No example matches.", "")
    word_distance.select_by_visible_text("any")
    one(session, "[name=names]").click()
    assert "@entity1 (Ann <b>)" in shown()[1]
    search = one(session, "[name=words]")
    search.send_keys("DEV2 boat")
    assert shown()[0] == "1 of 1"
    assert [mark.text for mark in find(session, "mark")] == ["boat", "boat", "dev2"]
    found_in_all = ['"sold a boat"', "“a  BOAT”", "boat a", "ann", "@entity2", "entity2"]
    found_in_none = ["boa", '"boat a"', "@entity"]
    for typed in found_in_all + found_in_none:
        search.clear()
        search.send_keys(typed)
        assert len(find(session, ".matches li")) == (3 if typed in found_in_all else 0), typed

    session.execute_script("sessionStorage.clear()")
    session.refresh()


def move_through_the_examples(session):
    def press(*keys):
        webdriver.ActionChains(session).send_keys(*keys).perform()
        return one(session, "output").text

    # Next stays under the pointer, through a passage that is longer than the screen.
    one(session, "[name=previous]").click()
    button = one(session, "[name=next]")
    session.execute_script("arguments[0].scrollIntoView({block: 'center'})", button)
    place = top_of(session, "[name=next]")
    for _ in range(6):
        webdriver.ActionChains(session).click(button).perform()
        assert top_of(session, "[name=next]") == pytest.approx(place, abs=1)
    assert one(session, "output").text == "1 of 5"

    assert press(Keys.TAB, Keys.DOWN, Keys.DOWN) == "3 of 5"
    assert press(Keys.HOME, Keys.UP) == "1 of 5"
    assert press(Keys.END, Keys.ENTER) == "5 of 5"
    assert session.switch_to.active_element == one(session, ".example")
    assert press(Keys.PAGE_DOWN) == "5 of 5"
    wait(session, lambda: top_of(session, ".example") < -300, seconds=10)


def visit(session, address):
    reach_the_appendices(session, address)
    fit_every_screen(session)  # which ends on a phone
    browse_the_examples(session)
    move_through_the_examples(session)


def test_a_visit_in_chromium_needs_no_network(chromium, address):
    chromium.set_network_conditions(offline=True, latency=0, throughput=0)
    visit(chromium, address)
    assert chromium.get_log("browser") == []
    requested = set()
    for entry in chromium.get_log("performance"):
        event = json.loads(entry["message"])["message"]
        is_request = event["method"] == "Network.requestWillBeSent"
        if is_request and event["params"]["documentURL"].startswith(address):
            requested.add(event["params"]["request"]["url"])
    assert {url for url in requested if not url.startswith("data:")} == {address}


def test_a_visit_in_firefox(firefox, address):
    visit(firefox, address)


@pytest.mark.parametrize("name", ["chromium", "firefox"])
def test_the_shipped_results_fit_every_screen(name, request):
    """The page is made afresh, from the shipped tables and executed notebooks."""
    study = Study("reference")
    for folder in ("tables", "notebooks"):
        shutil.copytree(SHIPPED / folder, study.folder / folder)
    shutil.copy(SHIPPED / "tables" / "results.csv", study.folder)
    about = {"label": "rebuilt CNN", "family": "cnn", "origin": "rebuilt"}
    write_text(study.folder / "data.json", json.dumps(about))
    session = request.getfixturevalue(name)
    resize(session, 1280)
    session.get(write_report(study.settings).as_uri())
    assert top_of(session, "#task") < 800  # the abstract and its picture fill the first screen
    for width in WIDTHS:
        resize(session, width)
        assert session.execute_script(CUT_OFF) == [], width


@pytest.fixture
def lab(tmp_path):
    """A JupyterLab on loopback with settings of its own, which serves `tmp_path`."""
    token = secrets.token_hex()
    home = tmp_path / "jupyter"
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

    def is_idle():
        return chromium.execute_script(f"return {session}?.session?.kernel?.status == 'idle'")

    def run_cell():
        wait(chromium, is_idle)
        chromium.execute_script(f"{panel}.content.activeCellIndex = 0")
        chromium.execute_script("jupyterapp.commands.execute('notebook:run-cell')")

    def widget_says(words):
        wait(chromium, lambda: any(words in box.text for box in find(chromium, ".widget-html")))

    def button(title):
        def with_that_title():
            return [each for each in find(chromium, ".widget-button") if each.text == title]

        return wait(chromium, with_that_title)[0]

    def click(title):
        wait(chromium, lambda: button(title).click() is None)

    run_cell()
    widget_says("Question 1 of 5")
    widget_says(AWKWARD)
    assert "trust the notebook" in find(chromium, ".example-browser")[0].text
    webdriver.ActionChains(chromium).double_click(button("Paraphrasing")).perform()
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
