"""Score the shipped systems on real CNN questions and on their rebuilt twins.

A twin is the rebuilt question of the same story and highlight whose gap hides the same mention.
See docs/fidelity.md.
"""

import hashlib
import re
import sys
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from rclib import RclibError
from rclib.data.corpus import Corpus
from rclib.data.questions import PLACEHOLDER, Question, is_marker
from rclib.ingest.cloze.build import questions_of
from rclib.ingest.cloze.stories import Story, read_several
from rclib.ingest.cloze.tokens import tokenise
from rclib.ingest.formats.split_names import folder_split
from rclib.ingest.parsers import RuleTagger
from rclib.ingest.prepare import corpus_of
from rclib.ingest.rebuilt import story_paths
from rclib.ingest.sources.archives import members
from rclib.lab.analysis.intervals import paired
from scripts import checks

WORD = re.compile(r"[^\W_]+")
HAS_TWIN = "has a twin"


def origins(path: Path) -> pd.DataFrame:
    """For each .question file, its official split and its story's name: the SHA-1 of its URL."""
    rows = []
    for member in members(path):
        if member.path.suffix == ".question":
            story = hashlib.sha1(member.stream.readline().strip()).hexdigest()
            rows.append({"id": member.path.stem, "split": folder_split(member), "story": story})
    if not rows:
        raise RclibError(f"{path} holds no .question files, whose URLs say which story each is of.")
    return pd.DataFrame(rows).drop_duplicates("id").set_index("id")


def find_stories(path: Path, names: set[str]) -> dict[str, Story]:
    found = {}
    for story in read_several(story_paths(path)):
        if not isinstance(story, Story):
            raise RclibError(str(story))
        name = story.given_id or story.name
        if name in names:
            found[name] = story
    return found


def gap_in(highlight: str, question: str) -> set[int]:
    """The positions of the highlight's words that the question's gap hides.

    The question must have the highlight's words, but for case and punctuation, with each marker
    standing for one word or more. If it does not, there are none.
    """
    pattern = ""
    for token in question.split():
        if token == PLACEHOLDER:
            pattern += r"((?:\S+ )+?)"
        elif is_marker(token):
            pattern += r"(?:\S+ )+?"
        else:
            pattern += _words(token)
    text = _words(" ".join(tokenise(highlight)))
    match = re.fullmatch(pattern, text)
    if not match:
        return set()
    return set(range(text.count(" ", 0, match.start(1)), text.count(" ", 0, match.end(1))))


def _words(text: str) -> str:
    """The runs of letters and digits in lower case, with a space after each."""
    return "".join(f"{word} " for word in WORD.findall(text.lower()))


def find_twin(question: str, story: Story) -> tuple[str, Question | None]:
    """What became of a real question, and its twin: the first whose gap shares the most words."""
    gaps = {highlight: gap_in(highlight, question) for highlight in story.highlights}
    if not any(gaps.values()):
        return "fits no highlight", None

    def shared_words(rebuilt: Question) -> int:
        return max(len(gap & gap_in(text, rebuilt.question)) for text, gap in gaps.items())

    rows, _ = questions_of(story, RuleTagger())
    twin = max((Question(**row) for row in rows), key=shared_words, default=None)
    if twin is None or not shared_words(twin):
        return "no rebuilt question has its gap", None
    return HAS_TWIN, twin


def names_agree(real: Question, twin: Question) -> bool:
    """Whether the two answers' names share a word, as "Iran" and "Iranian" do not."""
    words = [_words(q.names.get(q.answer or "", "")).split() for q in (real, twin)]
    return not set(words[0]).isdisjoint(words[1])


def pair_up(
    real: Corpus,
    origin: pd.DataFrame,
    stories: dict[str, Story],
) -> tuple[pd.DataFrame, list[Question]]:
    """A row for each real question, with its outcome; and the twins, in the same order."""
    table = origin.loc[real.ids].assign(outcome="its story is missing", names_agree=False)
    twins = []
    for question in real:
        story = stories.get(origin.story[question.id])
        if story is None:
            continue
        outcome, twin = find_twin(question.question, story)
        table.loc[question.id, "outcome"] = outcome
        if twin:
            table.loc[question.id, "names_agree"] = names_agree(question, twin)
            twins.append(twin)
    return table, twins


def measures(scores: pd.DataFrame) -> list[dict[str, object]]:
    """One system's figures, from the columns `story`, `outcome`, `real` and `twin`."""
    real = scores.dropna(subset="real")
    pairs = real.dropna(subset="twin")
    accuracies = {
        "real, all": (real, "real"),
        "real, with a twin": (pairs, "real"),
        "rebuilt twin": (pairs, "twin"),
        "real, with no twin": (real[real.outcome != HAS_TWIN], "real"),
    }
    rows = []
    for measure, (part, column) in accuracies.items():
        if len(part):
            accuracy = checks.accuracy(part[column], part.story)
            rows.append({"measure": measure, **checks.figures(accuracy, part.story)})
    if len(pairs):
        gain = paired(pairs.twin.to_numpy(), pairs.real.to_numpy(), pairs.story.to_numpy())
        rows.append({"measure": "twin less real", **checks.figures(gain, pairs.story)})
    return rows


def accuracy_table(
    table: pd.DataFrame,
    real: Corpus,
    twins: Corpus,
    systems: Sequence[str],
) -> pd.DataFrame:
    rows = []
    for system in systems:
        scores = table.assign(real=checks.correct(system, real))
        scores.loc[scores.outcome == HAS_TWIN, "twin"] = checks.correct(system, twins)
        subsets = {
            "all": scores,
            # The rebuilding rules were written from the training questions.
            "official dev and test": scores[scores.split.isin(["dev", "test"])],
            "answers' names share a word": scores[scores.names_agree],
        }
        for subset, part in subsets.items():
            rows += [{"system": system, "subset": subset, **row} for row in measures(part)]
    return pd.DataFrame(rows)


def check_twins(
    stories: Path,
    questions: Path,
    systems: Sequence[str] = checks.SYSTEMS,
) -> dict[str, pd.DataFrame]:
    origin = origins(questions)
    real = checks.real_questions(questions)
    table, twins = pair_up(real, origin, find_stories(stories, set(origin.story)))
    if not twins:
        raise RclibError(f"No twin is in {stories}. Stories must keep their published names.")
    splits = table.split.fillna("unknown")
    counts = pd.crosstab(table.outcome, splits, margins=True, margins_name="all")
    return {
        "twins_found": counts.reset_index(),
        "twins_accuracy": accuracy_table(table, real, corpus_of(twins), systems),
    }


if __name__ == "__main__":
    given = checks.arguments(__doc__)
    try:
        checks.write_tables(check_twins(given.stories, given.questions), given.out)
    except RclibError as error:
        sys.exit(str(error))
