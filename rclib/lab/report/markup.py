"""Markdown, formulas and tables as HTML that needs no other file; and the templates."""

import html
import re
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from latex2mathml.converter import convert
from nbconvert.filters import Highlight2HTML, strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from rclib.data.questions import is_marker
from rclib.lab.report.charts import in_digits, in_figures
from rclib.util import machine


class Prose(IPythonRenderer):
    """Renders one chapter's Markdown as JupyterLab does, and collects its sections."""

    def __init__(self, anchor: str) -> None:
        folder = machine.project_root() / "notebooks"
        super().__init__(escape=False, embed_images=True, path=str(folder))
        self.anchor = anchor
        self.sections: list[tuple[str, str]] = []  # anchor, HTML

    def html(self, source: str, attachments: dict[str, Any] | None = None) -> str:
        self.attachments = attachments or {}
        return MarkdownWithMath(renderer=self).render(source)

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        """The page's own headings, and the chapter's title, take the first three levels."""
        if level > 2:
            return f"<h5>{text}</h5>\n"
        anchor = f"{self.anchor}-{len(self.sections) + 1}"
        self.sections.append((anchor, text))
        return f'<h4 id="{anchor}">{text}</h4>\n'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """A link to a notebook goes to its chapter. One to another file would lead nowhere."""
        if url.startswith(("https://", "http://")):
            return super().link(text, url, title)
        notebook = re.search(r"\b(\d\d)_\w+\.ipynb", url)
        return f'<a href="#chapter-{notebook[1]}">{text}</a>' if notebook else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return text if "://" in url else super().image(text, url, title)

    def inline_html(self, html: str) -> str:
        """nbconvert parses each tag by itself, which closes a tag that should only open."""
        return super().inline_html(html) if html.lower().startswith("<img") else html

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def block_math(self, body: str) -> str:
        """Browsers do not wrap MathML, so an equation is cut into pieces at each wide space."""
        pieces = [body]
        if not re.search(r"\\begin|\\left\b", body):
            pieces = re.split(r"(?:\\q?quad\s*)+(?![^{]*\})", body)
        markup = "".join(_mathml(piece, "block") for piece in pieces)
        return f'<span class="formula">{markup}</span>'

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")


def _mathml(latex: str, display: str) -> str:
    """MathML, or the source where it cannot be converted."""
    latex = latex.replace("{aligned}", "{align*}")
    latex = re.sub(r"\\tag\{(.*?)\}", r"\\quad\\text{(\1)}", latex)
    try:
        markup = convert(latex, display=display)
    except Exception:  # latex2mathml's errors have no common base class
        return f"<code>{html.escape(latex)}</code>"
    return markup.replace("<mi>&#x029F5;</mi>", "<mo>\\</mo>")  # few fonts have \setminus


def fittable(markup: str) -> str:
    """Prepare each table for page.js, which tightens or stacks one that is too wide."""
    return re.sub(r"(?s)<table\b.*?</table>", lambda found: _fittable_table(found[0]), markup)


def _fittable_table(markup: str) -> str:
    table: Any = BeautifulSoup(markup, "html.parser").table
    names = _column_names(table)
    for row in table.select("tbody tr"):
        # From the right, as a heading on the left may span several rows
        for cell, name in zip(reversed(row.select("th, td")), reversed(names), strict=False):
            cell["data-column"] = name
    markup = re.sub(r"(?<=\d)\xa0(?=\[[^<>]*<)", '\xa0<br class="if-tight">', str(table))
    return f'<div class="fitted">{markup}</div>'


def _column_names(table: Any) -> list[str]:
    """For each column, all the headings above it."""
    levels = []
    for row in table.select("thead tr"):
        level = []
        for cell in row.select("th, td"):
            level += [cell.text.strip()] * int(cell.get("colspan", 1))
        levels.append(level)
    return [": ".join(filter(None, headings)) for headings in zip(*levels, strict=False)]


def terminal(text: str) -> str:
    """Text as a terminal would leave it: of a line that was redrawn, only its last state."""
    return re.sub(r".*\r(?=[^\r\n])", "", strip_ansi(text)).rstrip()


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.filters |= {
    "python": Highlight2HTML("python3"),
    "terminal": terminal,
    "fittable": fittable,
    "figures": in_figures,
    "number": in_digits,
    "thousands": lambda number: f"{int(number):,}",
    "lower_first": lambda text: text[:1].lower() + text[1:],
}
TEMPLATES.globals["is_marker"] = is_marker
