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

MARGIN_INCHES, LINE_INCHES = (
    1.6,
    0.16,
)  # the height of a figure's title, axis and legend, and of a line of text

OURS, PUBLISHED = "#0173b2", "#7f7f7f"


class TitledFigure(Figure):
    """When a notebook shows it, it is saved as a PDF, and its output carries that PDF and its title for the report."""

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        title, _break, data = self.get_suptitle().replace("\n", " ").partition(" Data: ")
        self.savefig(
            pdf := io.BytesIO(), format="pdf", metadata={"Title": title, "CreationDate": None}
        )
        folder = getattr(getattr(get_ipython(), "user_ns", {}).get("study"), "folder", None)
        if isinstance(folder, Path) and is_writable(folder / "figures"):
            name = "-".join(re.findall(r"\w+", title.lower()))[:80] or "figure"
            with atomic(folder / "figures" / f"{name}.pdf") as scratch:
                scratch.write_bytes(pdf.getvalue())
        alt = f"{title}. Data: {data}" if data else title
        return {"text/plain": alt}, {
            "rclib": {"alt": alt, "pdf": b64encode(pdf.getvalue()).decode()}
        }


def figure(title: str, data: str, columns: int = 1, height: float = 3.4, **options: Any) -> Any:
    """Axes, or a row of them, under a title that names the data they show. See `TitledFigure`."""
    style = {"text.parse_math": False, "pdf.fonttype": 42}  # publishers refuse the default, Type 3
    sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.9, rc=style)
    size = (7.5 if columns == 1 else 9.5, height)
    canvas, axes = plt.subplots(
        1, columns, figsize=size, layout="constrained", FigureClass=TitledFigure, **options
    )
    canvas.suptitle(
        f"{textwrap.fill(title, 90)}\n{textwrap.fill(f'Data: {data}', 95)}" if data else title,
        size=10.5,
    )
    return axes


def dots(
    ax: Axes, table: pd.DataFrame, label: str | None = None, shift: float = 0, **style: Any
) -> None:
    """A dot and its interval for each row of a table with the columns value, low and high."""
    rows, spread = (
        [i + shift for i in range(len(table))],
        [table.value - table.low, table.high - table.value],
    )
    style = {"marker": "o", "linestyle": "", "capsize": 3, **style}
    ax.errorbar(
        table.value, rows, xerr=[side.clip(lower=0) for side in spread], label=label, **style
    )
    names = [textwrap.fill(str(name), 45) for name in table.index]
    ax.set_yticks(range(len(table)), names)
    ax.set_ylim(len(table) - 0.5, -0.5)
    if isinstance(canvas := ax.figure, Figure):  # each row gets room for the longest name
        lines = max((name.count("\n") + 1 for name in names), default=1)
        canvas.set_figheight(
            max(canvas.get_figheight(), MARGIN_INCHES + LINE_INCHES * lines * len(table))
        )


def say(text: object, bold: bool = False) -> None:
    """Show a sentence that was computed from results. It stays text, whatever a user put in it."""
    markup = f"<b>{plain(text)}</b>" if bold else plain(text)
    show_html(f"<p>{markup}</p>")


def plain(text: object) -> str:
    """Text as it must be written to stay text in `show_html`."""
    return html.escape(str(text), quote=False)


def show(table: pd.DataFrame, caption: str) -> None:
    """A table under a caption that names its data. Cells are text, and numbers get one decimal."""
    body = (
        table.astype(object)
        .where(table.notna(), "")
        .to_html(float_format="{:,.1f}".format, border=0)
    )
    body = re.sub(
        r"(?<=\d) (?=\[)|(?<=\d,) (?=[-+\d])", "&nbsp;", body
    )  # an interval stays on one line
    show_html(f"<p><b>{html.escape(caption)}</b></p>{body}")


def show_commands(commands: Sequence[str], otherwise: str = "") -> None:
    """The commands that make the missing runs, in a fold. If there are none, say `otherwise`."""
    if not commands:
        return say(otherwise) if otherwise else None
    listing = html.escape("\n".join(dict.fromkeys(commands)))
    show_html(
        "<details><summary>Some runs are missing. These commands make them.</summary><p>The number is a notebook's, "
        f"and each <code>-p NAME VALUE</code> sets a parameter in its first cell.</p><pre>{listing}</pre></details>"
    )


def show_source(*names: str) -> None:
    """rclib's own functions, classes or methods, as in `model.StanfordReader.attend`, without their decorators."""
    sources = (
        textwrap.dedent(inspect.getsource(pkgutil.resolve_name(f"rclib.{name}"))) for name in names
    )
    code = re.sub(r"(?m)^@.*\n", "", "\n".join(sources))
    display(Markdown(f"```python\n{code}```"))


def show_html(markup: str) -> None:
    display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))
