from base64 import b64decode
from types import SimpleNamespace

import matplotlib.pyplot as plt
import pandas as pd
from bs4 import BeautifulSoup
from IPython.core.formatters import DisplayFormatter

from rclib.lab.analysis import costs, plots


def test_a_shown_figure_is_saved_as_a_pdf_and_carries_its_title(tmp_path, monkeypatch):
    shell = SimpleNamespace(user_ns={"study": SimpleNamespace(folder=tmp_path)})
    monkeypatch.setattr(plots, "get_ipython", lambda: shell)
    _, metadata = DisplayFormatter().format(plots.figure("Loss / epoch", "demo data").figure)
    plt.close("all")
    pdf = (tmp_path / "figures" / "loss-epoch.pdf").read_bytes()
    assert pdf.startswith(b"%PDF") and b"/Type3" not in pdf
    assert (metadata["rclib"]["alt"], b64decode(metadata["rclib"]["pdf"])) == ("Loss / epoch. Data: demo data", pdf)


def test_advice_is_short_and_in_notebook_terms(monkeypatch):
    monkeypatch.setattr(plots, "display", (shown := []).append)
    lines = [f"rclib run cnn 03 -p data_path 'my <b> 007' -p relabel false -p seed {seed}" for seed in range(30)]
    plots.show_commands(lines * 2, "")
    page = BeautifulSoup(shown[0].data, "html.parser")
    first, *_, last = steps = [step.text for step in page.select("li")]
    assert first == 'notebook 03: dataset = "cnn", data_path = "my <b> 007", relabel = False, seed = 0'
    assert len(steps) == 5 and last.startswith("and 26 more")
    assert page.select_one("details pre").text.splitlines() == lines


def test_only_a_message_has_its_backticks_set_as_code():
    assert plots.plain("Set `a`.", code=True) == "Set <code>a</code>."
    assert "<code>" not in plots.plain("Set `a`.")


def test_a_name_stays_within_the_axes_and_off_the_ceiling():
    lines = {"Classifier (no parse features)": (75, 71, 79, 12000), "Rule": (72, 68, 76, 11000), "Far": (9, 8, 10, 200)}
    costs.plot_costs(pd.DataFrame(lines, index=["value", "low", "high", "questions_per_second"]).T, "made up", 75)
    ax = plt.gca()
    boxes = [label.get_window_extent() for label in ax.texts if label.get_visible()]
    height = ax.transData.transform((1, 75))[1]
    assert len(boxes) == 3 and all(ax.bbox.containsx(box.x0) and not box.containsy(height) for box in boxes)
    plt.close()
