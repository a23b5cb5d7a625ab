"""How a notebook shows figures, tables and prose."""

import html
import inspect
import io
import pkgutil
import re
import textwrap
from base64 import b64encode
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from IPython.core.getipython import get_ipython
from IPython.display import HTML, Markdown, display
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from rclib.util.storage import atomic, is_writable

OURS = "#0173b2"
PUBLISHED = "#7f7f7f"
MARGIN_INCHES = 1.6  # the height of a figure's title, axis and legend
LINE_INCHES = 0.16  # the height of a line of text
SPACE_IN_INTERVAL = re.compile(r"(?<=\d) (?=\[)|(?<=\d,) (?=[-+\d])")  # as in 73.6 [72.1, 75.1]


class TitledFigure(Figure):
    """When a notebook shows it, it is saved as a PDF. Its output has that PDF and its title."""

    def _repr_mimebundle_(self, **_options: Any) -> tuple[dict[str, str], dict[str, Any]]:
        title, _, data = self.get_suptitle().replace("\n", " ").partition(" Data: ")
        pdf = io.BytesIO()
        self.savefig(pdf, format="pdf", metadata={"Title": title, "CreationDate": None})
        _save_among_outputs(title, pdf.getvalue())
        alt = f"{title}. Data: {data}" if data else title
        for_report = {"alt": alt, "pdf": b64encode(pdf.getvalue()).decode()}
        return {"text/plain": alt}, {"rclib": for_report}


def _save_among_outputs(title: str, pdf: bytes) -> None:
    """In the folder of the notebook's `study`, if it has one."""
    variables = getattr(get_ipython(), "user_ns", {})
    folder = getattr(variables.get("study"), "folder", None)
    if not isinstance(folder, Path) or not is_writable(folder / "figures"):
        return
    name = "-".join(re.findall(r"\w+", title.lower()))[:80] or "figure"
    with atomic(folder / "figures" / f"{name}.pdf") as scratch:
        scratch.write_bytes(pdf)


def figure(title: str, data: str, columns: int = 1, height: float = 3.4, **options: Any) -> Any:
    """Axes, or a row of them, under a title that names the data they show. See `TitledFigure`."""
    style = {"text.parse_math": False, "pdf.fonttype": 42}  # publishers refuse the default, Type 3
    sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.9, rc=style)
    size = (7.5 if columns == 1 else 9.5, height)
    canvas, axes = plt.subplots(
        1, columns, figsize=size, layout="constrained", FigureClass=TitledFigure, **options
    )
    lines = textwrap.wrap(title, 90)
    if data:
        lines += textwrap.wrap(f"Data: {data}", 95)
    canvas.suptitle("\n".join(lines), size=10.5)
    return axes


def dots(
    ax: Axes, table: pd.DataFrame, label: str | None = None, shift: float = 0, **style: Any
) -> None:
    """A dot and its interval for each row of a table with the columns value, low and high."""
    rows = [row + shift for row in range(len(table))]
    below = (table.value - table.low).clip(lower=0)
    above = (table.high - table.value).clip(lower=0)
    style = {"marker": "o", "linestyle": "", "capsize": 3, **style}
    ax.errorbar(table.value, rows, xerr=[below.to_numpy(), above.to_numpy()], label=label, **style)

    names = [textwrap.fill(str(name), 50) for name in table.index]
    ax.set_yticks(range(len(table)), names)
    ax.set_ylim(len(table) - 0.5, -0.5)
    canvas = ax.figure
    if isinstance(canvas, Figure):  # each row gets room for the longest name
        lines = max((name.count("\n") + 1 for name in names), default=1)
        needed = MARGIN_INCHES + LINE_INCHES * lines * len(table)
        canvas.set_figheight(max(canvas.get_figheight(), needed))


def say(text: object, bold: bool = False) -> None:
    """Show a sentence that was computed from results. It stays text, whatever a user put in it."""
    markup = f"<b>{plain(text)}</b>" if bold else plain(text)
    show_html(f"<p>{markup}</p>")


def plain(text: object) -> str:
    """Text as it must be written to stay text in `show_html`."""
    return html.escape(str(text), quote=False)


def duration(seconds: float) -> str:
    """A time, in the unit that suits it."""
    if seconds < 2:
        return "under two seconds"
    if seconds < 120:
        return f"{seconds:.0f} seconds"
    if seconds < 2 * 3600:
        return f"{seconds / 60:.1f} minutes"
    return f"{seconds / 3600:.1f} hours"


def show(table: pd.DataFrame, caption: str) -> None:
    """A table under a caption that names its data. Cells are text, and numbers get one decimal."""
    cells = table.astype(object).where(table.notna(), "")
    body = cells.to_html(float_format="{:,.1f}".format, border=0)
    body = SPACE_IN_INTERVAL.sub("&nbsp;", body)  # so that it stays on one line
    show_html(f"<p><b>{html.escape(caption)}</b></p>{body}")


def show_commands(commands: Sequence[str], otherwise: str = "") -> None:
    """The commands that make the missing runs, in a fold. If there are none, say `otherwise`."""
    if not commands:
        if otherwise:
            say(otherwise)
        return
    listing = html.escape("\n".join(dict.fromkeys(commands)))
    show_html(
        "<details><summary>Some runs are missing. These commands make them.</summary>"
        "<p>The number is a notebook's, and each <code>-p NAME VALUE</code> sets a parameter in "
        f"its first cell.</p><pre>{listing}</pre></details>"
    )


def show_source(*names: str) -> None:
    """rclib's own code, named as in `model.StanfordReader.attend`, without its decorators."""
    sources = []
    for name in names:
        code = pkgutil.resolve_name(f"rclib.{name}")
        sources.append(textwrap.dedent(inspect.getsource(code)))
    listing = re.sub(r"(?m)^@.*\n", "", "\n".join(sources))
    display(Markdown(f"```python\n{listing}```"))


def show_html(markup: str) -> None:
    display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))
