"""A question as a language model sees it: prose with a surname for each marker, and a mask.

Every entity gets a surname, places too. Names that fit the guessed kind of each entity did worse: a
wrong guess rules the answer out, while names of one kind leave the choice to the passage.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, cycle, groupby
from typing import Any, NamedTuple

import numpy as np

from rclib.data.questions import PLACEHOLDER, is_marker
from rclib.lab.overlap import Overlap
from rclib.lab.systems.pretrained.sentences import choose_sentences

SURNAMES = """Smith Johnson Williams Brown Jones Miller Davis Wilson Anderson Taylor Thomas Moore
    Martin Jackson Thompson Harris Clark Lewis Robinson Walker Allen Wright Scott Hill Adams Baker
    Nelson Carter Mitchell Roberts Turner Phillips Campbell Parker Evans Edwards Collins Stewart
    Morris Rogers Reed Cook Morgan Bell Murphy Bailey Cooper Richardson Cox Howard Ward Peterson
    Gray Watson Brooks Kelly Sanders Bennett Barnes Ross Henderson Coleman Jenkins Perry Powell
    Patterson Hughes Butler Simmons Foster Bryant Russell Griffin Hayes Myers Graham Sullivan
    Wallace Cole Owens Reynolds Fisher Ellis Harrison Gibson Marshall Murray Freeman Wells Webb
    Simpson Stevens Tucker Porter Hicks Crawford Boyd Mason Warren Dixon Burns Gordon Shaw
    Holmes""".split()  # noqa: SIM905
CAPITALISED = frozenset(
    """i mr. mrs. dr. sen. gov. rep. gen. lt. sgt. col. st.
    monday tuesday wednesday thursday friday saturday sunday
    january february april june july august september october november december
    """.split()  # noqa: SIM905
)
JOINS_LEFT = frozenset(", . ? ! : ; ) % - / n't 's 're 've 'd 'll 'm".split())  # noqa: SIM905
JOINS_RIGHT = frozenset("($-/")
LONGEST = 512  # tokens at once, the limit of BERT and RoBERTa

Sentence = list[tuple[int, int]]  # the model's tokens, each with the candidate that it names or -1


class Prompt(NamedTuple):
    ids: np.ndarray  # the model's tokens
    owners: np.ndarray  # the candidate that each token of the passage names; -1 elsewhere
    gap: int  # where the mask is


def as_prose(tokens: Sequence[str], names: Mapping[str, str]) -> Iterator[str]:
    """Each token of a sentence, with its capital and the space before it, if it has those.

    `names` replace markers.
    """
    at_start = True
    in_quotes = False
    after_opening = False
    for token in tokens:
        if names.get(token):
            word = names[token]
        elif at_start or token in CAPITALISED:
            word = token[0].upper() + token[1:]
        else:
            word = token

        opens_quotes = token == '"' and not in_quotes
        closes_quotes = token == '"' and in_quotes
        if after_opening or closes_quotes or token in JOINS_LEFT:
            yield word
        else:
            yield f" {word}"

        after_opening = opens_quotes or token in JOINS_RIGHT
        if token == '"':
            in_quotes = not in_quotes
        if token[0].isalnum() or token in names:
            at_start = False


class Prompter:
    def __init__(
        self, tokenizer: Any, words: int, namings: int = 1, seed: int = 0, cue: str = ""
    ) -> None:
        self.tokenizer = tokenizer
        self.words = words  # how many of a passage's are shown, or 0 for all
        self.namings = namings
        self.seed = seed
        self.cue = f"\n{cue}"
        self.longest = min(LONGEST, tokenizer.model_max_length)
        self.encode = lru_cache(4096)(self._encode)
        of_one_token = [name for name in SURNAMES if len(self.encode(f" {name}")) == 1]
        self.surnames = of_one_token or SURNAMES

    def _encode(self, text: str) -> list[int]:
        """Text stays text, even if it looks like a special token."""
        return self.tokenizer.encode(
            text, add_special_tokens=False, split_special_tokens=True, verbose=False
        )

    def prompts(
        self, x: Overlap, lexicon: np.ndarray, names: Mapping[str, str] = {}
    ) -> Iterator[Prompt]:
        """For each naming, as many prompts as the sentences need. `names` go before surnames."""
        spans = [x.tokens_of([sentence]) for sentence in choose_sentences(x, self.words)]
        sentences = [list(lexicon[x.words[span]]) for span in spans]
        question = [*lexicon[x.question], "."]
        markers = [token for token in chain(*sentences, question) if is_marker(token)]

        for naming in range(self.namings):
            rng = np.random.default_rng([self.seed, naming, len(x.words), len(x.question), x.gap])
            surnames = cycle(rng.permutation(self.surnames).tolist())
            shown = {PLACEHOLDER: "_"}
            for marker in markers:
                if marker not in shown:
                    shown[marker] = names.get(marker) or next(surnames)

            passage = []
            for tokens, span in zip(sentences, spans, strict=True):
                passage.append(self._sentence(tokens, x.entities[span], shown))
            asked = self._sentence(question, [-1] * len(question), shown)
            yield from self._windows(passage, [id for id, _ in asked])

    def _sentence(
        self, tokens: Sequence[str], owners: Sequence[int], names: Mapping[str, str]
    ) -> Sentence:
        """Names are encoded apart, and after a space, so that each is always cut the same way."""
        pieces = zip(tokens, as_prose(tokens, names), owners, strict=True)
        sentence: Sentence = []
        for are_names, run in groupby(pieces, lambda piece: piece[0] in names):
            if not are_names:
                text = "".join(word for _, word, _ in run)
                sentence += [(id, -1) for id in self.encode(text)]
                continue
            for token, name, owner in run:
                if token == PLACEHOLDER:
                    ids = [self.tokenizer.mask_token_id]
                else:
                    ids = self.encode(f" {name.lstrip()}")
                sentence += [(id, owner) for id in ids]
        return sentence

    def _windows(self, passage: list[Sentence], asked: list[int]) -> Iterator[Prompt]:
        """Whole sentences where they fit, and an overlong question only around its mask."""
        mask = self.tokenizer.mask_token_id
        reach = self.longest // 4
        gap = asked.index(mask)
        around_gap = asked[max(0, gap - reach) : gap + reach]
        ending = self.encode(self.cue)[:reach] + around_gap + [self.tokenizer.sep_token_id]

        room = self.longest - len(ending) - 1
        windows: list[Sentence] = [[]]
        for sentence in passage:
            for start in range(0, len(sentence), room):
                piece = sentence[start : start + room]
                if len(windows[-1]) + len(piece) > room:
                    windows.append([])
                windows[-1] += piece

        for window in windows:
            ids = [self.tokenizer.cls_token_id] + [id for id, _ in window] + ending
            owners = [-1] + [owner for _, owner in window] + [-1] * len(ending)
            if max(owners) >= 0:
                gap = 1 + len(window) + ending.index(mask)
                yield Prompt(np.array(ids), np.array(owners), gap)
