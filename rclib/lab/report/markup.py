"""Markdown, formulas and tables as HTML that needs no script and no other file, and the templates that use them."""

import html
import re
from pathlib import Path
from typing import Any

from bs4 import BeautifulSoup
from jinja2 import Environment, FileSystemLoader, StrictUndefined
from latex2mathml.converter import convert
from nbconvert.filters import Highlight2HTML, strip_ansi
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath

from rclib.util import machine


class Prose(IPythonRenderer):
    """Renders one chapter's Markdown as JupyterLab does, a heading level lower, and collects its sections."""

    def __init__(self, anchor: str) -> None:
        super().__init__(
            escape=False, embed_images=True, path=str(machine.project_root() / "notebooks")
        )
        self.anchor = anchor
        self.sections: list[tuple[str, str]] = []  # anchor, HTML

    def html(self, source: str, attachments: dict[str, Any] | None = None) -> str:
        self.attachments = attachments or {}
        return MarkdownWithMath(renderer=self).render(source)

    def heading(self, text: str, level: int, **attrs: Any) -> str:
        if level > 2:
            return f"<h4>{text}</h4>\n"
        anchor = f"{self.anchor}-{len(self.sections) + 1}"
        self.sections.append((anchor, text))
        return f'<h3 id="{anchor}">{text}</h3>\n'

    def link(self, text: str, url: str, title: str | None = None) -> str:
        """A link to a notebook goes to its chapter. One to another file of the project would lead nowhere."""
        if url.startswith(("https://", "http://")):
            return super().link(text, url, title)
        notebook = re.search(r"\b(\d\d)_\w+\.ipynb", url)
        return f'<a href="#chapter-{notebook[1]}">{text}</a>' if notebook else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return text if "://" in url else super().image(text, url, title)

    def inline_html(self, html: str) -> str:
        """nbconvert looks for images in each tag by itself, which closes a tag that should only open."""
        return super().inline_html(html) if html.lower().startswith("<img") else html

    def inline_math(self, body: str) -> str:
        return _mathml(body, "inline")

    def block_math(self, body: str) -> str:
        """Browsers do not wrap MathML, so an equation is cut at each wide space into pieces that can wrap."""
        pieces = (
            [body]
            if re.search(r"\\begin|\\left\b", body)
            else re.split(r"(?:\\q?quad\s*)+(?![^{]*\})", body)
        )
        return (
            f'<span class="formula">{"".join(_mathml(piece, "block") for piece in pieces)}</span>'
        )

    def latex_environment(self, name: str, body: str) -> str:
        return self.block_math(rf"\begin{{{name}}}{body}\end{{{name}}}")


def _mathml(latex: str, display: str) -> str:
    """MathML, or the source where it cannot be converted."""
    latex = re.sub(r"\\tag\{(.*?)\}", r"\\quad\\text{(\1)}", latex.replace("{aligned}", "{align*}"))
    try:
        return convert(latex, display=display).replace(
            "<mi>&#x029F5;</mi>", "<mo>\\</mo>"
        )  # few fonts have \setminus
    except Exception:  # latex2mathml's errors have no common base class
        return f"<code>{html.escape(latex)}</code>"


def stackable(markup: str) -> str:
    """Give each cell of a table its column's name, so that a narrow screen can show each row as a list."""

    def labelled(found: re.Match[str]) -> str:
        table: Any = BeautifulSoup(found[0], "html.parser").table
        heads = [
            [
                cell.text.strip()
                for cell in row.select("th, td")
                for _ in range(int(cell.get("colspan", 1)))
            ]
            for row in table.select("thead tr")
        ]
        names = [": ".join(filter(None, column)) for column in zip(*heads, strict=False)]
        if len(names) < 3:  # two columns fit a phone
            return found[0]
        table["class"] = "wide"
        for row in table.select("tbody tr"):
            for cell, name in zip(
                row.select("th, td")[::-1], names[::-1], strict=False
            ):  # a heading may span rows
                cell["data-column"] = name
        return str(table)

    return re.sub(r"(?s)<table\b.*?</table>", labelled, markup)


def terminal(text: str) -> str:
    """Text as a terminal would leave it: of a line that was redrawn, only its last state."""
    return re.sub(r".*\r(?=[^\r\n])", "", strip_ansi(text)).rstrip()


TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).parent),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
)
TEMPLATES.filters |= {
    "python": Highlight2HTML("python3"),
    "terminal": terminal,
    "stackable": stackable,
}
TEMPLATES.filters["one_decimal"] = lambda text: f"{float(text):z.1f}"
