"""The look of every figure and table, and the ways a notebook speaks."""

import html
import re
import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
import seaborn as sns
from IPython.display import HTML, Markdown, display
from matplotlib.axes import Axes

OURS, PUBLISHED = "#0173b2", "#7f7f7f"


def figure(title: str, data: str, columns: int = 1, height: float = 3.4, **options: Any) -> Any:
    """Axes, or a row of them, under a title that names the data they show."""
    sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.9, rc={"text.parse_math": False})
    size = (7.5 if columns == 1 else 9.5, height)
    canvas, axes = plt.subplots(1, columns, figsize=size, layout="constrained", **options)
    canvas.suptitle(f"{title}\n{textwrap.fill(f'Data: {data}', 95)}", fontsize=10.5)
    return axes


def dots(ax: Axes, table: pd.DataFrame, label: str | None = None, shift: float = 0, **style: Any) -> None:
    """A dot and its interval for each row of a table with the columns value, low and high."""
    rows, spread = [i + shift for i in range(len(table))], [table.value - table.low, table.high - table.value]
    ax.errorbar(
        table.value, rows, xerr=[side.clip(lower=0) for side in spread], fmt="o", capsize=3, label=label, **style
    )
    ax.set_yticks(range(len(table)), table.index)
    ax.set_ylim(len(table) - 0.5, -0.5)


def say(text: str) -> None:
    """Show prose that was computed from results. It is Markdown, so pass anything a user wrote through `plain`."""
    display(Markdown(text))


def plain(text: object) -> str:
    """Text that stays as it is in Markdown. Dollars are set apart, as JupyterLab takes two for a formula."""
    escaped = re.sub(r"[^\w\s.,;()%'-]|_|\n", lambda found: f"&#{ord(found[0])};", str(text))
    return escaped.replace("&#36;", "<span>&#36;</span>")


def show(table: pd.DataFrame, caption: str) -> None:
    """A table under a caption that names its data. Cells are text, and numbers get one decimal."""
    body = table.astype(object).where(table.notna(), "").to_html(float_format="{:,.1f}".format, border=0)
    body = re.sub(r"(?<=\d) (?=\[)|(?<=\d,) (?=[-+\d])", "&nbsp;", body)  # an interval stays on one line
    show_html(f"<p><b>{html.escape(caption)}</b></p>{body}")


def show_commands(commands: Sequence[str], otherwise: str) -> None:
    """The commands that would make what is missing."""
    if not commands:
        return say(otherwise)
    listing = html.escape("\n".join(dict.fromkeys(commands)))
    show_html(f"<p>These commands make the missing runs; <code>rclib sweep</code> runs many.</p><pre>{listing}</pre>")


def show_html(markup: str) -> None:
    display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))
