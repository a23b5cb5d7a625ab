"""The look of every figure and table, and the ways a notebook speaks."""

import html
import io
import json
import re
import shlex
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

from rclib.storage import atomic, is_writable

OURS, PUBLISHED = "#0173b2", "#7f7f7f"
STEPS_SHOWN = 4


class TitledFigure(Figure):
    """When a notebook shows it, it is saved as a PDF, and its output carries that PDF and its title for the report."""

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        title, _break, data = self.get_suptitle().partition("\n")
        self.savefig(pdf := io.BytesIO(), format="pdf", metadata={"Title": title, "CreationDate": None})
        folder = getattr(getattr(get_ipython(), "user_ns", {}).get("study"), "folder", None)
        if isinstance(folder, Path) and is_writable(folder / "figures"):
            name = "-".join(re.findall(r"\w+", title.lower()))[:80] or "figure"
            with atomic(folder / "figures" / f"{name}.pdf") as scratch:
                scratch.write_bytes(pdf.getvalue())
        alt = " ".join(f"{title}. {data}".split())
        return {"text/plain": alt}, {"rclib": {"alt": alt, "pdf": b64encode(pdf.getvalue()).decode()}}


def figure(title: str, data: str, columns: int = 1, height: float = 3.4, **options: Any) -> Any:
    """Axes, or a row of them, under a title that names the data they show. See `TitledFigure`."""
    style = {"text.parse_math": False, "pdf.fonttype": 42}  # publishers refuse the default, Type 3
    sns.set_theme(style="whitegrid", palette="colorblind", font_scale=0.9, rc=style)
    size = (7.5 if columns == 1 else 9.5, height)
    canvas, axes = plt.subplots(1, columns, figsize=size, layout="constrained", FigureClass=TitledFigure, **options)
    canvas.suptitle(f"{title}\n{textwrap.fill(f'Data: {data}', 95)}", fontsize=10.5)
    return axes


def dots(ax: Axes, table: pd.DataFrame, label: str | None = None, shift: float = 0, **style: Any) -> None:
    """A dot and its interval for each row of a table with the columns value, low and high."""
    rows, spread = [i + shift for i in range(len(table))], [table.value - table.low, table.high - table.value]
    style = {"marker": "o", "linestyle": "", "capsize": 3, **style}
    ax.errorbar(table.value, rows, xerr=[side.clip(lower=0) for side in spread], label=label, **style)
    ax.set_yticks(range(len(table)), table.index)
    ax.set_ylim(len(table) - 0.5, -0.5)


def say(text: str) -> None:
    """Show prose that was computed from results. It is Markdown, so pass anything a user wrote through `plain`."""
    display(Markdown(text))


def plain(text: object, code: bool = False) -> str:
    """Text that stays as it is in Markdown. With `code`, what is between backticks is set as code, as in a message.

    Dollars are set apart, as JupyterLab takes two for a formula.
    """
    escaped = re.sub(r"[^\w\s.,;()%'-]|_|\n", lambda found: f"&#{ord(found[0])};", str(text))
    escaped = re.sub("&#96;(.+?)&#96;", r"<code>\1</code>", escaped) if code else escaped
    return escaped.replace("&#36;", "<span>&#36;</span>")


def show(table: pd.DataFrame, caption: str) -> None:
    """A table under a caption that names its data. Cells are text, and numbers get one decimal."""
    body = table.astype(object).where(table.notna(), "").to_html(float_format="{:,.1f}".format, border=0)
    body = re.sub(r"(?<=\d) (?=\[)|(?<=\d,) (?=[-+\d])", "&nbsp;", body)  # an interval stays on one line
    show_html(f"<p><b>{html.escape(caption)}</b></p>{body}")


def show_commands(commands: Sequence[str], otherwise: str) -> None:
    """How to make what is missing: which notebook, with which parameters. The `rclib run` lines go in a fold."""
    lines = list(dict.fromkeys(commands))
    if not lines:
        return say(otherwise)
    steps = [_in_notebook_terms(line) for line in lines[:STEPS_SHOWN]]
    if more := len(lines[STEPS_SHOWN:]):
        steps.append(f"and {more} more. With <code>train_missing = True</code>, notebooks 04 and 05 make all they lack")
    listing = html.escape("\n".join(lines))
    show_html(
        "<p>To make what is missing, run these notebooks with these values in their first cell, and then this one:</p>"
        f"<ul>{''.join(f'<li>{step}</li>' for step in steps)}</ul>"
        f"<details><summary>The same from a terminal</summary><pre>{listing}</pre></details>"
    )


def _in_notebook_terms(command: str) -> str:
    _, _, dataset, notebook, *words = shlex.split(command)
    values = {"dataset": dataset, **dict(zip(words[1::3], words[2::3], strict=True))}
    lines = (html.escape(f"{name} = {_literal(value)}") for name, value in values.items())
    return f"notebook {html.escape(notebook)}: {', '.join(f'<code>{line}</code>' for line in lines)}"


def _literal(value: str) -> str:
    """A word of a command line, as it is typed in a cell."""
    if value.lower() in ("true", "false"):
        return value.capitalize()
    is_number = re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?(e-?\d+)?", value)
    return value if is_number else json.dumps(value, ensure_ascii=False)


def show_html(markup: str) -> None:
    display(HTML(f'<div class="tex2jax_ignore mathjax_ignore">{markup}</div>'))
