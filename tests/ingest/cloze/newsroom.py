"""Invented stories, and a tagger that needs no model."""

import os
import time
from itertools import groupby
from pathlib import Path

from rclib.ingest.parsers import Parser, Span

PEOPLE = {"Mara", "Quill", "Tobin", "Ash", "Vell"}
PLACES = {"Norland", "Brisk", "Harbor", "Board", "Wire"}
LABELS = dict.fromkeys(PEOPLE, "PERSON") | dict.fromkeys(PLACES, "ORG")

ARTICLE = (
    "BRISK, Norland (Wire) -- Sen. Mara Quill didn't mince words at the Harbor Board on Monday."
    '\n\n"The old ferry is a $2.5 million rust-bucket," Quill said. '
    "Tobin Ash, the board's co-founder, agreed."
)
TOKENISED = (
    "BRISK , Norland -LRB- Wire -RRB- -- Sen. Mara Quill did n't mince words at the Harbor Board "
    "on Monday .\n\n`` The old ferry is a $ 2.5 million rust-bucket , '' Quill said . "
    "Tobin Ash , the board 's co-founder , agreed ."
)
HIGHLIGHTS = ["Quill tells the Harbor Board to scrap its ferry", "Ash agrees, but Vell is silent"]


def story(article=ARTICLE, highlights=HIGHLIGHTS):
    return article + "".join(f"\n\n@highlight\n\n{highlight}" for highlight in highlights)


def write_stories(folder, count):
    folder.mkdir()
    for n in range(count):
        (folder / f"{n:04d}.story").write_text(
            story(f"{ARTICLE} It has sailed {n} times."), encoding="utf-8"
        )
    return folder


class ListTagger(Parser):
    """Tags the names it has a list of.

    While the file `hold` exists, it stops at the story with `at` sailings.
    """

    name = "list"

    def __init__(self, identity="list-1", hold=None, at=None):
        super().__init__()
        self._identity = identity
        self.hold = hold
        self.at = at
        self.calls = 0

    @property
    def identity(self):
        return self._identity

    def _parse(self, sentences):
        raise NotImplementedError

    def _entities(self, sentences):
        self.calls += 1
        while self.hold and str(self.at) in sentences[-1] and Path(self.hold).exists():
            Path(self.hold).write_text(str(os.getpid()))
            time.sleep(0.05)
        return [list(self._spans(tokens)) for tokens in sentences]

    def _spans(self, tokens):
        labels = [LABELS.get(token.title()) for token in tokens]
        for label, group in groupby(range(len(tokens)), labels.__getitem__):
            run = list(group)
            if label:
                yield Span(run[0], run[-1] + 1, label)
