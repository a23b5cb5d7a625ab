"""The `demo` corpus: invented news stories, with questions of the paper's six kinds.

It reproduces nothing. Each question's category is drawn first, and its evidence is then written to
suit, from the words in `phrases.toml`.
"""

import random
import tomllib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from rclib.data.questions import CATEGORIES, PLACEHOLDER, Question

PHRASES = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))

# % by category: the paper's Table 5, with enough multiple_sentences to measure
SHARES = (13, 40, 19, 5, 7, 16)
QUESTIONS_PER_PASSAGE = 4
MIN_TOKENS = 70
MAX_TOKENS = 110
MIN_SENTENCES = 7
MAX_SENTENCES = 11
MIN_ENTITIES = 7
MAX_ENTITIES = 11
MARKERS = 40

HERO_CHANCE = 0.65  # that a person in an event is the protagonist; sets how well frequency does
REUSE_CHANCE = 0.5  # that any other entity is one the story already has
ECHO_CHANCE = 0.5  # that a paraphrase keeps most of the words; sets how well word matching does
RIVAL_CHANCE = 0.15  # that an answerable event happens again, between other entities

_CATEGORY_DECK = list(Counter(dict(zip(CATEGORIES, SHARES, strict=True))).elements())
_SPLIT_CYCLE = ("train",) * 8 + ("dev", "test")
_SLOTS = ("A", "B")
_BYSTANDERS = ("PERSON", "PLACE", "COMPANY", "CLUB")

T = TypeVar("T")
Relation = dict[str, list[str]]


class Dice:
    """Draws made from `random()` alone, whose stream is the same in every version of Python."""

    def __init__(self, seed: int) -> None:
        self.roll = random.Random(seed).random

    def pick(self, options: Sequence[T]) -> T:
        return options[int(self.roll() * len(options))]

    def shuffled(self, options: Sequence[T]) -> list[T]:
        return sorted(options, key=lambda _: self.roll())


class Cloze(NamedTuple):
    question: str
    answer: str
    category: str


def _fill(template: str, slots: dict[str, str]) -> str:
    return " ".join([slots.get(token, token) for token in template.split()])


def _context(question: str) -> str:
    """The placeholder with up to two tokens on each side."""
    tokens = question.split()
    i = tokens.index(PLACEHOLDER)
    return " ".join(tokens[max(i - 2, 0) : i + 3])


def _wordings(dice: Dice, relation: Relation, category: str) -> tuple[str, str, str]:
    """The event's wording in the passage and in the question, and a rival event's wording."""
    told, asked, retold = dice.shuffled(relation["wordings"])[:3]
    if category == "exact_match":
        asked = told
    elif category == "partial_clue":
        asked = dice.pick(relation["hints"])
        words = set(asked.split())
        wordings = [told, *relation["wordings"]]
        told = max(wordings, key=lambda wording: len(words.intersection(wording.split())))
    elif category == "paraphrasing" and dice.roll() < ECHO_CHANCE:
        told, asked = dice.pick(list(zip(relation["wordings"], relation["echoes"], strict=False)))
    return told, asked, retold


class Story:
    """A passage in the making: a lead, the evidence for each question, then padding."""

    def __init__(self, dice: Dice, topic: dict[str, Any]) -> None:
        self.dice = dice
        self.topic = topic
        self.markers: list[str] = []
        self.cast: dict[str, list[str]] = {kind: [] for kind in PHRASES["name_forms"]}
        self.twins: dict[str, str] = {}  # stray marker -> the marker that it should have been
        self.roles: list[str] = []
        self.paragraphs: list[list[str]] = []
        self.hero = self.newcomer("person")
        self.lead = self.sentence(dice.pick(topic["leads"]), {"HERO": self.hero})

    def marker(self) -> str:
        """One that the story does not have yet."""
        while True:
            marker = f"@entity{int(self.dice.roll() * MARKERS)}"
            if marker not in self.markers:
                self.markers.append(marker)
                return marker

    def newcomer(self, kind: str) -> str:
        self.cast[kind].append(self.marker())
        return self.cast[kind][-1]

    def entity(self, kind: str, avoid: Sequence[str]) -> str:
        """A known or a new entity, other than the protagonist."""
        known = [
            marker for marker in self.cast[kind] if marker != self.hero and marker not in avoid
        ]
        if known and (len(self.markers) >= MAX_ENTITIES - 2 or self.dice.roll() < REUSE_CHANCE):
            return self.dice.pick(known)
        return self.newcomer(kind)

    def actors(self, relation: Relation, avoid: Sequence[str] = ()) -> dict[str, str]:
        """Entities for A and B."""
        actors: dict[str, str] = {}
        for slot, kind in zip(_SLOTS, relation["kinds"], strict=True):
            taken = [*avoid, *actors.values()]
            starring = (
                kind == "person" and self.hero not in taken and self.dice.roll() < HERO_CHANCE
            )
            actors[slot] = self.hero if starring else self.entity(kind, taken)
        return actors

    def sentence(self, template: str, slots: dict[str, str]) -> str:
        """The template, with bystanders in the slots that were not given."""
        for slot in _BYSTANDERS:
            if slot in template and slot not in slots:
                slots = slots | {slot: self.entity(slot.lower(), list(slots.values()))}
        return _fill(template, slots)

    def report(self, wording: str, slots: dict[str, str], frame: str = "") -> str:
        frame = frame or self.dice.pick(PHRASES["frames"])
        return self.sentence(frame.replace("EVENT", wording), slots)

    def ask(self, relation: Relation, category: str) -> Cloze:
        """Add the evidence for a question of this category, and return the question."""
        dice = self.dice
        told, asked, retold = _wordings(dice, relation, category)
        headline = "EVENT" if category == "exact_match" else dice.pick(PHRASES["headlines"])
        frame = dice.pick(PHRASES["frames"])
        gap = dice.pick([slot for slot in _SLOTS if slot in asked.split()])
        other = "B" if gap == "A" else "A"
        kinds = dict(zip(_SLOTS, relation["kinds"], strict=True))
        actors = self.actors(relation)
        answer = actors[gap]
        evidence = dict(actors)
        question = actors | {gap: PLACEHOLDER}
        sequel = []

        if category == "multiple_sentences":
            # The event gives a description, and the next sentence says whose.
            unused = [role for role in PHRASES["roles"][kinds[gap]] if role not in self.roles]
            role = dice.pick(unused)
            self.roles.append(role)
            evidence[gap] = f"the {role}"
            evidence["ANSWER"] = answer  # listed, so that it is not drawn as a bystander
            sequel.append(_fill(dice.pick(PHRASES["introductions"]), {"ROLE": role, "A": answer}))
        elif category == "coreference_error":
            # The event has a stray marker, and the answer shows only elsewhere.
            evidence[gap] = self.marker()
            evidence["ANSWER"] = answer
            self.twins[evidence[gap]] = answer
            mention = dice.pick(PHRASES["mentions"][kinds[gap]])
            self.paragraphs.append([_fill(mention, {"A": answer})])
        elif category == "ambiguous_hard":
            # The event happens twice, and the question does not say which it means.
            rivals = self.actors(relation, avoid=list(actors.values()))
            self.paragraphs.append([self.report(retold, rivals)])
            answer = dice.pick([answer, rivals[gap]])
            question[other] = dice.pick(PHRASES["unnamed"][kinds[other]])
        elif category != "partial_clue" and dice.roll() < RIVAL_CHANCE:
            rivals = self.actors(relation, avoid=list(actors.values()))
            self.paragraphs.append([self.report(retold, rivals)])

        if category in ("paraphrasing", "partial_clue") and frame in PHRASES["sourced_frames"]:
            source = self.entity("person", list(actors.values()))
            evidence["PERSON"] = source
            question["PERSON"] = source
            headline = dice.pick((headline, *PHRASES["sourced_headlines"]))
        self.paragraphs.append([self.report(told, evidence, frame), *sequel])
        return Cloze(_fill(headline.replace("EVENT", asked), question), answer, category)

    def sentences(self) -> list[str]:
        """The finished story, padded to the least size allowed."""
        paragraphs = list(self.paragraphs)
        body = [self.lead, *chain.from_iterable(paragraphs)]
        tokens = sum(sentence.count(" ") + 1 for sentence in body)
        quotes = self.dice.shuffled(PHRASES["quotes"])
        for template in (quotes[0], *self.dice.shuffled([*self.topic["filler"], quotes[1]])):
            if (
                tokens >= MIN_TOKENS + 10
                and len(body) >= MIN_SENTENCES
                and len(self.markers) >= MIN_ENTITIES
            ):
                break
            body.append(self.sentence(template, {"HERO": self.hero}))
            paragraphs.append(body[-1:])
            tokens += body[-1].count(" ") + 1
        return [self.lead, *chain.from_iterable(self.dice.shuffled(paragraphs))]

    def names(self) -> dict[str, str]:
        """A different name for every entity; a stray marker has the name of its twin."""
        names: dict[str, str] = {}
        for kind, markers in self.cast.items():
            for marker in markers:
                while marker not in names:
                    word = self.dice.pick(PHRASES["stems"]) + self.dice.pick(PHRASES["endings"])
                    name = self.dice.pick(PHRASES["name_forms"][kind]).format(word)
                    if name not in names.values():
                        names[marker] = name
        names |= {stray: names[marker] for stray, marker in self.twins.items()}
        # Sorted, so that the order does not tell the protagonist or the strays.
        return dict(sorted(names.items()))


def _true_to_category(cloze: Cloze, passage: str, markers: Sequence[str]) -> bool:
    """The gap's context must single out the answer in an exact match, and otherwise miss it."""
    context = f" {_context(cloze.question)} "
    fits = [marker for marker in markers if context.replace(PLACEHOLDER, marker) in f" {passage} "]
    if cloze.category == "exact_match":
        return fits == [cloze.answer]
    return cloze.answer not in fits


def _write(dice: Dice) -> tuple[str, dict[str, str], list[Cloze]]:
    """A passage, its names and its questions. Redrafts keep the categories, and so their shares."""
    topic = dice.pick(PHRASES["topics"])
    categories = [dice.pick(_CATEGORY_DECK) for _ in range(QUESTIONS_PER_PASSAGE)]
    while True:
        story = Story(dice, topic)
        relations = dice.shuffled([*topic["relations"], dice.pick(PHRASES["general"])])
        clozes = [
            story.ask(relation, category)
            for relation, category in zip(relations, categories, strict=False)
        ]
        sentences = story.sentences()
        passage = " ".join(sentences)
        if (
            MIN_TOKENS <= passage.count(" ") + 1 <= MAX_TOKENS
            and MIN_SENTENCES <= len(sentences) <= MAX_SENTENCES
            and MIN_ENTITIES <= len(story.markers) <= MAX_ENTITIES
            and all(_true_to_category(cloze, passage, story.markers) for cloze in clozes)
        ):
            return passage, story.names(), clozes


def demo_questions(passages: int, seed: int = 0) -> Iterator[Question]:
    """Four questions a passage, split 80/10/10. A longer corpus begins with a shorter one."""
    dice = Dice(seed)
    for i in range(passages):
        passage, names, clozes = _write(dice)
        for number, cloze in enumerate(clozes, i * QUESTIONS_PER_PASSAGE):
            yield Question(
                id=f"demo-{number:06d}",
                passage=passage,
                question=cloze.question,
                answer=cloze.answer,
                split=_SPLIT_CYCLE[i % len(_SPLIT_CYCLE)],
                names=names,
                category=cloze.category,
                rank=("demo", number),
            )
