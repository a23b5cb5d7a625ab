"""A question as a language model sees it: prose with a surname for each marker, then the question with a mask.

Every entity gets a surname, places too. Names that fit the guessed kind of each entity did worse: a wrong guess rules
the answer out, while names of one kind leave the choice to the passage.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import cycle, groupby
from typing import Any, NamedTuple

import numpy as np

from rclib.data.questions import PLACEHOLDER, is_marker
from rclib.lab.overlap import Overlap
from rclib.lab.prose import spelt
from rclib.lab.systems.pretrained.sentences import choose_sentences

SURNAMES = """Smith Johnson Williams Brown Jones Miller Davis Wilson Anderson Taylor Thomas Moore Martin Jackson
    Thompson Harris Clark Lewis Robinson Walker Allen Wright Scott Hill Adams Baker Nelson Carter Mitchell Roberts
    Turner Phillips Campbell Parker Evans Edwards Collins Stewart Morris Rogers Reed Cook Morgan Bell Murphy Bailey
    Cooper Richardson Cox Howard Ward Peterson Gray Watson Brooks Kelly Sanders Bennett Barnes Ross Henderson Coleman
    Jenkins Perry Powell Patterson Hughes Butler Simmons Foster Bryant Russell Griffin Hayes Myers Graham Sullivan
    Wallace Cole Owens Reynolds Fisher Ellis Harrison Gibson Marshall Murray Freeman Wells Webb Simpson Stevens Tucker
    Porter Hicks Crawford Boyd Mason Warren Dixon Burns Gordon Shaw Holmes""".split()  # noqa: SIM905
LONGEST = 512  # tokens at once, the limit of BERT and RoBERTa


class Prompt(NamedTuple):
    ids: np.ndarray  # the model's tokens
    owners: np.ndarray  # the candidate that each token of the passage names; -1 elsewhere
    gap: int  # where the mask is


class Prompter:
    def __init__(
        self, tokenizer: Any, words: int, namings: int = 1, seed: int = 0, cue: str = ""
    ) -> None:
        self.cue = f"\n{cue}"
        self.tokenizer, self.words, self.namings, self.seed = tokenizer, words, namings, seed
        self.longest = min(LONGEST, tokenizer.model_max_length)
        options = {
            "add_special_tokens": False,
            "split_special_tokens": True,
            "verbose": False,
        }  # text stays text
        self.encode: Callable[[str], list[int]] = lru_cache(4096)(
            lambda text: tokenizer.encode(text, **options)
        )
        self.surnames = [name for name in SURNAMES if len(self.encode(f" {name}")) == 1] or SURNAMES

    def prompts(
        self, x: Overlap, lexicon: np.ndarray, names: Mapping[str, str] = {}
    ) -> Iterator[Prompt]:
        """For each naming, as many prompts as the chosen sentences need. `names` take the place of surnames."""
        spans = [x.tokens_of([s]) for s in choose_sentences(x, self.words)]
        sentences, question = (
            [list(lexicon[x.words[span]]) for span in spans],
            [*lexicon[x.question], "."],
        )
        markers = dict.fromkeys(
            token for tokens in (*sentences, question) for token in tokens if is_marker(token)
        )
        for naming in range(self.namings):
            rng = np.random.default_rng([self.seed, naming, len(x.words), len(x.question), x.gap])
            surnames = cycle(rng.permutation(self.surnames).tolist())
            shown = {PLACEHOLDER: "_"} | {
                marker: names.get(marker) or next(surnames) for marker in markers
            }
            asked = [token for token, _ in self._tokens(question, [-1] * len(question), shown)]
            passage = [
                self._tokens(tokens, x.entities[span], shown)
                for tokens, span in zip(sentences, spans, strict=True)
            ]
            yield from self._windows(passage, asked)

    def _tokens(
        self, tokens: Sequence[str], owners: Sequence[int], names: Mapping[str, str]
    ) -> list[tuple[int, int]]:
        """A sentence as (token of the model's, candidate). A name is always cut the same way, after a space."""
        pieces = zip(tokens, spelt(tokens, names), owners, strict=True)
        encoded: list[tuple[int, int]] = []
        for is_name, run in groupby(pieces, lambda piece: piece[0] in names):
            if not is_name:
                encoded += [(id, -1) for id in self.encode("".join(text for _, text, _ in run))]
            for token, text, owner in run:
                ids = (
                    [self.tokenizer.mask_token_id]
                    if token == PLACEHOLDER
                    else self.encode(f" {text.lstrip()}")
                )
                encoded += [(id, owner) for id in ids]
        return encoded

    def _windows(self, passage: list[list[tuple[int, int]]], asked: list[int]) -> Iterator[Prompt]:
        """Whole sentences where they fit, and an overlong question only around its mask."""
        tokenizer, reach = self.tokenizer, self.longest // 4
        gap = asked.index(tokenizer.mask_token_id)
        ending = [
            *self.encode(self.cue)[:reach],
            *asked[max(0, gap - reach) : gap + reach],
            tokenizer.sep_token_id,
        ]
        room, windows = self.longest - len(ending) - 1, [list[tuple[int, int]]()]
        for piece in (
            sentence[at : at + room] for sentence in passage for at in range(0, len(sentence), room)
        ):
            if len(windows[-1]) + len(piece) > room:
                windows.append([])
            windows[-1] += piece
        for window in windows:
            ids, owners = np.array(
                [(tokenizer.cls_token_id, -1), *window, *((id, -1) for id in ending)]
            ).T
            if owners.max() >= 0:
                yield Prompt(
                    ids, owners, len(ids) - len(ending) + ending.index(tokenizer.mask_token_id)
                )
