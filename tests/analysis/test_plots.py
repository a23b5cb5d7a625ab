from base64 import b64decode
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pandas as pd
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

from rclib.lab.analysis import plots


def test_a_shown_figure_is_saved_as_a_pdf_and_carries_its_title(tmp_path, monkeypatch):
    shell = SimpleNamespace(user_ns={"study": SimpleNamespace(folder=tmp_path)})
    monkeypatch.setattr(plots, "get_ipython", lambda: shell)
    _, metadata = DisplayFormatter().format(plots.figure("Loss / epoch", "demo data").figure)
    plt.close("all")
    pdf = (tmp_path / "figures" / "loss-epoch.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    assert metadata["rclib"]["alt"] == "Loss / epoch. Data: demo data"
    assert b64decode(metadata["rclib"]["pdf"]) == pdf


def test_each_missing_command_is_listed_once_and_stays_text(monkeypatch):
    shown = []
    monkeypatch.setattr(plots, "display", shown.append)
    lines = [f"rclib run cnn 03 -p data_path 'my <b> 007' -p seed {seed}" for seed in range(3)]
    plots.show_commands(lines * 2, "")
    listing = BeautifulSoup(shown[0].data, "html.parser").select_one("details pre")
    assert listing.text.splitlines() == lines


def test_a_sentence_stays_text(monkeypatch):
    shown = []
    monkeypatch.setattr(plots, "display", shown.append)
    plots.say("<img src=x> & `a` **b**", bold=True)
    page = BeautifulSoup(shown[0].data, "html.parser")
    assert page.b.text == "<img src=x> & `a` **b**" and not page.img


def test_a_time_is_given_in_a_unit_that_suits_it():
    times = [plots.duration(seconds) for seconds in (0.2, 45, 180, 9000)]
    assert times == ["under two seconds", "45 seconds", "3.0 minutes", "2.5 hours"]


def test_long_names_of_rows_do_not_overlap():
    names = [f"Reader {i} ({'a_long_hyperparameter=1, ' * 5})" for i in range(8)]
    ax = plots.figure("Scores", "demo data")
    plots.dots(ax, pd.DataFrame({"value": 1, "low": 0, "high": 2}, names))
    ax.figure.draw_without_rendering()
    boxes = [label.get_window_extent() for label in ax.get_yticklabels()]
    plt.close("all")
    assert not any(box.count_overlaps(boxes[:i]) for i, box in enumerate(boxes))
