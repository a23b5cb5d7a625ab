"""Which words carry meaning, and when two are the same word."""

import re

from rclib.data.questions import PLACEHOLDER, is_marker

STOP_WORDS = frozenset(
    """a about after all also am an and any are as at be because been before being both but by can
    could did do does during each for from had has have having he her here hers him his how i if in
    into is it its may me might more most must my no nor not n't of off on once only or other our
    out over own said say says she should so some such than that the their them then there these
    they this those through to too under until up us very was we were what when where which while
    who whom whose why will with would you your 's 'd 'll 'm 're 've""".split()  # noqa: SIM905
)
# The letters of scripts with no space between words: Thai, Lao, Burmese, Khmer, hiragana, Chinese.
UNSPACED = "\u0e01-\u0eff\u1000-\u103f\u1780-\u17d3\u3041-\u3096\u3400-\u9fff\U00020000-\U000323af"
_ENDING = re.compile(r"(?<=[^\W\d]{3})(ing|ed|es|e|(?<!s)s)$")


def is_content(word: str) -> bool:
    if is_marker(word):
        return True
    if word in STOP_WORDS or word == PLACEHOLDER:
        return False
    return any(map(str.isalnum, word))


def stem(word: str) -> str:
    """A word without its commonest endings, so that `charges` meets `charged`."""
    return _ENDING.sub("", word.lower())
