"""Markdown, formulas, figures and code as HTML that needs no script and no outside file."""

import html
import io
import re
from typing import Any

from bs4 import BeautifulSoup
from latex2mathml.converter import convert
from nbconvert.filters.markdown_mistune import IPythonRenderer, MarkdownWithMath
from PIL import Image
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from rclib import machine

NOTEBOOK_LINK = re.compile(r"(?:.*/)?(\d\d)_\w+\.ipynb(?:#.*)?")
NARROW, SHORT = 3, 40  # the columns, and the characters in a row, that fit a phone


class Prose(IPythonRenderer):
    """Renders one chapter's Markdown as JupyterLab does, a heading level lower, and collects its sections."""

    def __init__(self, anchor: str) -> None:
        super().__init__(escape=False, embed_images=True, path=str(machine.project_root() / "notebooks"))
        self.anchor = anchor
        self.sections: list[tuple[str, str]] = []  # anchor, HTML

    def html(self, source: str, attachments: dict[str, Any] | None = None) -> str:
        self.attachments = attachments or {}
        return stackable(MarkdownWithMath(renderer=self).render(source))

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
        notebook = NOTEBOOK_LINK.fullmatch(url)
        return f'<a href="#chapter-{notebook[1]}">{text}</a>' if notebook else text

    def image(self, text: str, url: str, title: str | None = None) -> str:
        return text if "://" in url else super().image(text, url, title)

    def inline_html(self, html: str) -> str:
        """nbconvert looks for images in each tag by itself, which closes a tag that should only open."""
        return super().inline_html(html) if html.lower().startswith("<img") else html

    def inline_math(self, body: str) -> str:
        return formula(body, "inline")

    def block_math(self, body: str) -> str:
        return formula(body, "block")

    def latex_environment(self, name: str, body: str) -> str:
        return formula(rf"\begin{{{name}}}{body}\end{{{name}}}", "block")


def formula(latex: str, display: str) -> str:
    """MathML, or the source where it cannot be converted."""
    latex = re.sub(r"\\(begin|end)\{aligned\}", r"\\\1{align*}", latex)
    latex = re.sub(r"\\tag\{(.*?)\}", r"\\qquad\\text{(\1)}", latex)
    try:
        markup = convert(latex, display=display)
    except Exception:  # latex2mathml's errors have no common base
        return f"<code>{html.escape(latex)}</code>"
    markup = markup.replace(' xmlns="http://www.w3.org/1998/Math/MathML"', "")
    markup = markup.replace("<mi>&#x029F5;</mi>", "<mo>\\</mo>")  # \setminus, as few fonts have that glyph
    return f'<span class="formula">{markup}</span>' if display == "block" else markup


def smaller(png: bytes) -> bytes:
    """A figure in 256 colours, which looks the same at half the size."""
    image, out = Image.open(io.BytesIO(png)).convert("RGBA"), io.BytesIO()
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    on_white.quantize(256).save(out, "PNG", optimize=True)
    return min(png, out.getvalue(), key=len)


def stackable(markup: str) -> str:
    """Each cell of a wide table is given its column's name, so that a narrow screen can show a row as a list."""

    def labelled(found: re.Match[str]) -> str:
        table: Any = BeautifulSoup(found[0], "html.parser").table
        heads = [
            [cell.text.strip() for cell in row.select("th, td") for _ in range(int(cell.get("colspan", 1)))]
            for row in table.select("thead tr")
        ]
        names = [": ".join(filter(None, column)) for column in zip(*heads, strict=False)]
        longest = max((len("".join(row.stripped_strings)) for row in table.select("tbody tr")), default=0)
        if len(names) < NARROW or (len(names) == NARROW and longest <= SHORT):
            return found[0]
        table["class"] = [*table.get("class", []), "wide"]
        for row in table.select("tbody tr"):
            for cell, name in zip(row.select("th, td")[::-1], names[::-1], strict=False):  # a heading may span rows
                if cell.name == "td":
                    cell["data-column"] = name
        return str(table)

    return re.sub(r"(?s)<table\b.*?</table>", labelled, markup)


def code(source: str) -> str:
    return str(highlight(source, PythonLexer(), HtmlFormatter()))
