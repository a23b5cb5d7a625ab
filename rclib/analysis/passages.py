"""A question and its passage as HTML: entities in colour, attention as shading, the answer and each choice marked.

Styles are inline, and text either inherits the page's colour or sets its own background, so any theme can show it.
"""

import html
from collections.abc import Mapping, Sequence

from rclib.data.questions import PLACEHOLDER, Question, is_marker

CHIP = "color:#111;border-radius:3px;padding:0 2px"
ANSWER = "outline:2px solid #029e73;font-weight:bold"
CHOSEN = "border-bottom:3px dotted #d55e00"
FAINTEST = 0.02  # of the heaviest weight; anything lighter is left unshaded


def text(raw: object) -> str:
    """Escaped text. Each dollar gets an element of its own, so that no two of them enclose a formula."""
    return html.escape(str(raw)).replace("$", "<span>&#36;</span>")


def hue(marker: str) -> int:
    """A marker's colour. Steps of the golden angle keep neighbouring numbers far apart."""
    return int(marker.removeprefix("@entity")[-6:]) * 137 % 360


def passage_html(
    question: Question,
    attention: Sequence[float] | None = None,
    choices: Mapping[str, str] = {},
    names: bool = False,
) -> str:
    """`attention` has a weight for each passage token, from the first; `choices` maps a system to its marker."""

    def word(token: str, shaded: bool = False) -> str:
        if token == PLACEHOLDER:
            return f'<span style="{CHIP};background:#ddd;font-weight:bold">{token}</span>'
        if not is_marker(token):
            return text(token)
        colour = f"hsl({hue(token)},70%,85%)"  # over shading, only a strip of it, or the attention would be hidden
        style = [f"box-shadow:inset 0 3px {colour}"] if shaded else [CHIP, f"background:{colour}"]
        style += [ANSWER] * (token == question.answer) + [CHOSEN] * (token in choices.values())
        name = question.names.get(token) if names else None
        shown = f'{token}<span class="name"> ({text(name)})</span>' if name else token
        return f'<span style="{";".join(style)}">{shown}</span>'

    tokens = question.passage.split(" ")
    words = [word(token) for token in tokens]
    weights = [] if attention is None else [float(weight) for weight in attention][: len(words)]
    heaviest = max(weights, default=0)
    for i, weight in enumerate(weights):
        if weight > FAINTEST * heaviest:
            shade = f'style="{_shade(weight / heaviest)}" title="attention {weight:.3f}"'
            words[i] = f"<span {shade}>{word(tokens[i], shaded=True)}</span>"

    verdicts = [f"<b>Answer:</b> {word(question.answer)}"] if question.answer else []
    for system, marker in choices.items():
        mark = "" if question.answer is None else " (right)" if marker == question.answer else " (wrong)"
        verdicts.append(f"<b>{text(system)}:</b> {word(marker)}{mark}")
    legend = ["one colour for each entity"]
    legend += [f'<span style="{ANSWER};padding:0 2px">the answer</span>'] * bool(question.answer)
    legend += [f'<span style="{CHOSEN}">a system\'s choice</span>'] * bool(choices)
    legend += [f'<span style="{_shade(1)}">attention</span>, stronger where heavier'] * (heaviest > 0)
    paragraphs = (
        f"<b>Question:</b> {' '.join(map(word, question.question.split(' ')))}",
        " ".join(words),
        " ".join(f'<span style="display:inline-block;margin-right:1.5em">{each}</span>' for each in verdicts),
        f'<small style="opacity:.8">{" &middot; ".join(legend)}</small>',
    )
    body = "".join(f'<p style="margin:.5em 0">{paragraph}</p>' for paragraph in paragraphs if paragraph)
    frame = "line-height:1.9;max-width:60em;padding:.2em 1em;border-left:3px solid #8888;overflow-wrap:anywhere"
    return f'<div class="tex2jax_ignore mathjax_ignore" style="{frame}">{body}</div>'


def _shade(strength: float) -> str:
    return f"background:rgba(255,150,0,{0.1 + 0.6 * strength:.2f});padding:4px 3px;border-radius:3px"
