"""A question and its passage as HTML: entities in colour, attention as bars, the answer and each choice marked.

Styles are inline, and text either inherits the page's colour or sets its own background, so any theme can show it.
"""

import html
import math
from collections.abc import Iterable, Mapping

from rclib.data.questions import PLACEHOLDER, Question, is_marker

CHIP = "color:#111;border-radius:3px;padding:0 2px"
STYLES = {  # the example browser has a class for each
    "entity": CHIP,
    "gap": f"{CHIP};background:#ddd;font-weight:bold",
    "answer": "outline:2px solid #029e73;font-weight:bold",
    "chosen": "border-bottom:3px dotted #d55e00",
    "attended": "border-top-style:solid;padding-top:3px",  # in the text's own colour, as every hue means an entity
    "weight": "background:#333;color:#fff;border-radius:3px;padding:0 3px;margin-left:3px;font-size:.75em",
    "passage": "line-height:2.1;max-width:60em;padding:.2em 1em;border-left:3px solid #8888;overflow-wrap:anywhere",
}
LEGEND = {"answer": "the answer", "chosen": "a system's choice"}
FAINTEST = 0.02  # of the heaviest weight; anything lighter gets no bar
BARS, NUMBERS = 40, 5  # the most tokens that get a bar, and that have their weight printed


def text(raw: object) -> str:
    """Escaped text. Each dollar gets an element of its own, so that no two of them enclose a formula."""
    return html.escape(str(raw)).replace("$", "<span>&#36;</span>")


def hue(marker: str) -> int:
    """A marker's colour. Steps of the golden angle keep neighbouring numbers far apart."""
    return int(marker.removeprefix("@entity")[-6:]) * 137 % 360


def percent(weight: float) -> str:
    """Rounded down, so that 100% means all."""
    return f"{math.floor(1000 * weight + 1e-4) / 10:g}%" if weight >= 0.001 else "<0.1%"


def attention_marks(weights: Iterable[float]) -> tuple[list[tuple[int, int, str]], str]:
    """(position, thickness of its bar, printed weight or nothing) for the heaviest tokens; and what they hold."""
    ranked = sorted(enumerate(map(float, weights)), key=lambda pair: -pair[1])[:BARS]
    kept = [(i, weight) for i, weight in ranked if weight > FAINTEST * ranked[0][1]]
    marks = [
        (i, 1 + round(5 * w / kept[0][1]), percent(w) if n < NUMBERS else "")
        for n, (i, w) in enumerate(kept)
    ]
    return marks, percent(sum(weight for _, weight in kept))


def passage_html(
    question: Question,
    attention: Iterable[float] | None = None,
    choices: Mapping[str, str] = {},
    names: bool = False,
) -> str:
    """`attention` has a weight for each passage token, from the first; `choices` maps a system to its marker."""
    right = question.answers
    marked = {"answer": right, "chosen": tuple(choices.values())}

    def word(token: str) -> str:
        if token == PLACEHOLDER:
            return _styled("gap", token)
        if not is_marker(token):
            return text(token)
        style = [CHIP, f"background:hsl({hue(token)},70%,85%)"]
        style += [STYLES[kind] for kind, markers in marked.items() if token in markers]
        name = question.names.get(token) if names else None
        shown = f'{token}<span class="name"> ({text(name)})</span>' if name else token
        return f'<span style="{";".join(style)}">{shown}</span>'

    words = [word(token) for token in question.passage.split(" ")]
    weights = [] if attention is None else list(attention)[: len(words)]
    marks, held = attention_marks(weights)
    for i, thickness, number in marks:
        bar = f'style="{STYLES["attended"]};border-top-width:{thickness}px" title="attention {weights[i]:.3f}"'
        words[i] = f"<span {bar}>{words[i]}</span>" + (
            _styled("weight", text(number)) if number else ""
        )

    verdicts = [f"<b>Answer:</b> {' or '.join(map(word, right))}"] if right else []
    for system, marker in choices.items():
        mark = "" if not right else " (right)" if marker in right else " (wrong)"
        verdicts.append(f"<b>{text(system)}:</b> {word(marker)}{mark}")
    legend = ["one colour for each entity"]
    legend += [_styled(kind, LEGEND[kind]) for kind, markers in marked.items() if markers]
    if marks:
        legend.append(
            f"{_styled('attended', 'attention')}, thicker where heavier: the bars hold {text(held)} of it"
        )
    paragraphs = (
        f"<b>Question:</b> {' '.join(map(word, question.question.split(' ')))}",
        " ".join(words),
        " ".join(
            f'<span style="display:inline-block;margin-right:1.5em">{each}</span>'
            for each in verdicts
        ),
        f'<small style="opacity:.8">{" &middot; ".join(legend)}</small>',
    )
    body = "".join(
        f'<p style="margin:.5em 0">{paragraph}</p>' for paragraph in paragraphs if paragraph
    )
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{STYLES["passage"]}">{body}</div>'


def _styled(style: str, markup: str) -> str:
    return f'<span style="{STYLES[style]}">{markup}</span>'
