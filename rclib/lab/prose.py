"""Tokens back into text, as a person or a pretrained model expects to see it."""

from collections.abc import Iterator, Mapping, Sequence

CAPITALS = frozenset(
    """i mr. mrs. dr. sen. gov. rep. gen. lt. sgt. col. st. monday tuesday wednesday thursday friday saturday sunday
    january february april june july august september october november december""".split()  # noqa: SIM905
)
JOINS_LEFT = frozenset(", . ? ! : ; ) % - / n't 's 're 've 'd 'll 'm".split())  # noqa: SIM905
JOINS_RIGHT = frozenset("($-/")


def spelt(tokens: Sequence[str], names: Mapping[str, str]) -> Iterator[str]:
    """Each token of one sentence with its capital and the space before it, if any. `names` replace markers."""
    first, quoted, joined = True, False, False
    for token in tokens:
        word = names.get(token) or (
            token[0].upper() + token[1:] if first or token in CAPITALS else token
        )
        closes = token == '"' and quoted
        spaced = not (joined or closes or token in JOINS_LEFT)
        yield f" {word}" if spaced else word
        joined = token in JOINS_RIGHT or (token == '"' and not quoted)
        quoted ^= token == '"'
        first &= not (token[0].isalnum() or token in names)
