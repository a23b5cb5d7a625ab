"""A question and its passage as HTML, with its entities, attention, answer and choices marked.

Styles are inline, and text either inherits the page's colour or sets its own background, so any
theme can show it.
"""

import html
import math
from collections import Counter
from collections.abc import Iterable, Mapping

from rclib.data.questions import PLACEHOLDER, Question, is_marker

# The eye tells few colours apart, and a passage may have hundreds of entities. So a few entities
# get a colour each, and all the others are grey.
COLOURS = ("#fff176", "#81d4fa", "#ffb74d", "#a5dc7a", "#f8a5e8", "#66e6d2", "#ff9a94", "#b0b0ff")
GREY = "#e4e4e4"
COLOUR_LEGEND = "a colour stands for one entity, and grey for any other"

CHIP = "color:#111;border-radius:3px;padding:0 2px"
STYLES = {  # the example browser has a class for each
    "entity": f"{CHIP};background:{GREY}",
    "gap": f"{CHIP};background:#fff;border:1px dashed #111;font-weight:bold",
    "answer": "outline:2px solid #029e73;font-weight:bold",
    "chosen": "border-bottom:3px dotted #d55e00",
    # The bar has the text's own colour, as every hue means an entity.
    "attended": "border-top-style:solid;padding-top:3px",
    "weight": (
        "background:#333;color:#fff;border-radius:3px;padding:0 3px;margin-left:3px;font-size:.75em"
    ),
    "passage": (
        "line-height:2.1;max-width:60em;padding:.2em 1em;border-left:3px solid #8888;"
        "overflow-wrap:anywhere"
    ),
}
FAINTEST = 0.02  # of the heaviest weight; anything lighter gets no bar
MOST_BARS = 40
MOST_NUMBERS = 5  # tokens that have their weight printed


def text(raw: object) -> str:
    """Escaped text. Each dollar gets its own element, so that no two of them enclose a formula."""
    return html.escape(str(raw)).replace("$", "<span>&#36;</span>")


def entity_colours(question: Question) -> dict[str, str]:
    """The markers that have a colour: the question's own, and then those mentioned most."""
    mentions = Counter(filter(is_marker, question.passage.split(" ")))
    asked = [token for token in question.question.split(" ") if token in mentions]
    commonest = [marker for marker, _ in mentions.most_common()]
    distinct = dict.fromkeys(asked + commonest)
    return dict(zip(distinct, COLOURS, strict=False))


def percent(weight: float) -> str:
    """Rounded down, so that 100% means all."""
    if weight < 0.001:
        return "<0.1%"
    thousandths = math.floor(1000 * weight + 1e-4)
    return f"{thousandths / 10:g}%"


def attention_marks(weights: Iterable[float]) -> tuple[list[tuple[int, int, str]], str]:
    """The marks of the heaviest tokens, and the share of the attention that those tokens hold.

    A mark is a position, the thickness of its bar, and its printed weight or nothing.
    """
    ranked = sorted(enumerate(map(float, weights)), key=lambda pair: -pair[1])
    marks: list[tuple[int, int, str]] = []
    held = 0.0
    for position, weight in ranked[:MOST_BARS]:
        heaviest = ranked[0][1]
        if weight <= FAINTEST * heaviest:
            break
        thickness = 1 + round(5 * weight / heaviest)
        number = percent(weight) if len(marks) < MOST_NUMBERS else ""
        marks.append((position, thickness, number))
        held += weight
    return marks, percent(held)


def passage_html(
    question: Question,
    attention: Iterable[float] | None = None,
    choices: Mapping[str, str] = {},
    names: bool = False,
) -> str:
    """`attention` has a weight for each token. `choices` maps a system to the marker it chose."""
    colours = entity_colours(question)
    right = question.answers

    def word(token: str) -> str:
        if token == PLACEHOLDER:
            return _span(STYLES["gap"], token)
        if not is_marker(token):
            return text(token)
        styles = [CHIP, f"background:{colours.get(token, GREY)}"]
        if token in right:
            styles.append(STYLES["answer"])
        if token in choices.values():
            styles.append(STYLES["chosen"])
        shown = token
        if names and question.names.get(token):
            shown += f'<span class="name"> ({text(question.names[token])})</span>'
        return _span(";".join(styles), shown)

    words = [word(token) for token in question.passage.split(" ")]
    weights = [] if attention is None else list(attention)[: len(words)]  # less any padding
    marks, held = attention_marks(weights)
    for position, thickness, number in marks:
        words[position] = _under_a_bar(words[position], weights[position], thickness, number)

    verdicts = []
    if right:
        verdicts.append(f"<b>Answer:</b> {' or '.join(map(word, right))}")
    for system, marker in choices.items():
        verdict = f"<b>{text(system)}:</b> {word(marker)}"
        if right:
            verdict += " (right)" if marker in right else " (wrong)"
        verdicts.append(verdict)

    legend = [COLOUR_LEGEND]
    if right:
        legend.append(_span(STYLES["answer"], "the answer"))
    if choices:
        legend.append(_span(STYLES["chosen"], "a system's choice"))
    if marks:
        bar = _span(STYLES["attended"], "attention")
        legend.append(f"{bar}, thicker where heavier: the bars hold {text(held)} of it")

    paragraphs = [
        f"<b>Question:</b> {' '.join(map(word, question.question.split(' ')))}",
        " ".join(words),
        " ".join(_span("display:inline-block;margin-right:1.5em", each) for each in verdicts),
        f'<small style="opacity:.8">{" &middot; ".join(legend)}</small>',
    ]
    body = "".join(f'<p style="margin:.5em 0">{each}</p>' for each in paragraphs if each)
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{STYLES["passage"]}">{body}</div>'


def _under_a_bar(markup: str, weight: float, thickness: int, number: str) -> str:
    style = f"{STYLES['attended']};border-top-width:{thickness}px"
    marked = f'<span style="{style}" title="attention {weight:.3f}">{markup}</span>'
    if number:
        marked += _span(STYLES["weight"], text(number))
    return marked


def _span(style: str, markup: str) -> str:
    return f'<span style="{style}">{markup}</span>'
