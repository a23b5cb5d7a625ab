"""Which names are one entity: a stand-in for the coreference system that was never released."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

Name = tuple[str, ...]  # the words of a name, in lower case and without full stops

_ENDINGS = frozenset(["jr", "sr", "ii", "iii", "inc", "corp", "co", "ltd"])
_SMALL_WORDS = frozenset(["of", "and", "for", "the", "in", "on", "'s"])
_DERIVED = re.compile(r"s|ns?|is?|ans?|ians?|ese|ic")  # Syria-n, Iraq-i, Egypt-ians, Democrat-ic
# Names that the official data treats as one, and that no ending or acronym connects.
_ALIASES = """
    us/usa/united states/united states of america/america/american,
    uk/united kingdom/britain/great britain/british/briton, republican/gop/republican party,
    democrat/democratic/democratic party, afghanistan/afghan, argentina/argentine, belgium/belgian,
    canada/canadian, china/chinese, denmark/danish, england/english, finland/finnish, france/french,
    germany/german, greece/greek, honduras/honduran, ireland/irish, italy/italian, lebanon/lebanese,
    mexico/mexican, middle east/mideast/middle eastern, netherlands/dutch, norway/norwegian,
    palestine/palestinian, peru/peruvian, philippines/philippine/filipino, poland/polish,
    portugal/portuguese, saudi arabia/saudi, scotland/scottish, somalia/somali,
    spain/spanish/spaniard, sweden/swedish, switzerland/swiss, thailand/thai, turkey/turkish,
    ukraine/ukrainian, wales/welsh
"""
_SAME = {
    alias: group.split("/")[0]
    for group in map(str.strip, _ALIASES.split(","))
    for alias in group.split("/")
}


@lru_cache(maxsize=100_000)
def name_of(tokens: tuple[str, ...]) -> Name:
    words = [token.lower().replace(".", "") for token in tokens if any(map(str.isalnum, token))]
    if len(words) > 1 and words[-1] in _ENDINGS:
        words.pop()
    text = " ".join(words)
    usual = _SAME.get(text) or _SAME.get(text.removesuffix("s")) or text
    return tuple(usual.split())


class Entities:
    """The entities of an article, each known by the fullest of its names."""

    def __init__(self, mentions: Iterable[tuple[Name, bool]]) -> None:
        """`mentions` has each mention's name, and whether it is a person's."""
        mentions = list(mentions)
        self._counts = Counter([name for name, _ in mentions])
        self._people = {name for name, is_person in mentions if is_person}
        self._entity: dict[Name, Name] = {}
        self._clues: dict[Name, frozenset[str]] = {}
        # Long names come first, so that "Obama" finds "Barack Obama". Then short words come first,
        # so that "Iraqi" finds "Iraq".
        for name in sorted(self._counts, key=lambda name: (-len(name), len("".join(name)))):
            self._entity[name] = self.find(name)
            self._clues[name] = _clues(name)

    def find(self, name: Name) -> Name:
        """The entity that a name refers to: the name itself, if the article has no such entity."""
        if name in self._entity:
            return self._entity[name]
        clues = _clues(name)
        possible = [known for known, its in self._clues.items() if not clues.isdisjoint(its)]
        if not possible:
            return name
        for rule in (self._is_short_for, self._is_nickname, _is_acronym, self._is_derived):
            matches = [known for known in possible if rule(name, known) or rule(known, name)]
            if matches:
                commonest = max(matches, key=self._counts.__getitem__)
                return self._entity[commonest]
        return name

    def _is_short_for(self, short: Name, full: Name) -> bool:
        """A person's surname, first name or both; an organisation's name without its start."""
        if not 0 < len(short) < len(full):
            return False
        is_start = short == full[: len(short)]
        is_end = short == full[-len(short) :]
        if full in self._people:
            return is_start or is_end or short == (full[0], full[-1])
        if short in self._people:
            return (is_start or is_end) and len(full) <= 3
        return is_end and len(short) > 1

    def _is_nickname(self, short: Name, full: Name) -> bool:
        """As "Chris Doe" is of "Christopher Doe"."""
        if full not in self._people or len(short) < 2:
            return False
        return short[1:] == full[1:] and full[0].startswith(short[0])

    def _is_derived(self, longer: Name, stem: Name) -> bool:
        """A plural or a nationality. "Roberts" is not the plural of a person called Robert."""
        if len(longer) != len(stem) or longer[:-1] != stem[:-1]:
            return False
        if longer in self._people and stem in self._people:
            return False
        word = longer[-1]
        root = stem[-1]
        if len(root) < 3 or not word.startswith(root):
            return False
        return _DERIVED.fullmatch(word.removeprefix(root)) is not None


@lru_cache(maxsize=100_000)
def _clues(name: Name) -> frozenset[str]:
    """No rule can hold for two names that share none of these, so most pairs need not be tried."""
    if not name:
        return frozenset()
    return _acronyms(name) | {name[0], name[-1][:3]}


def _is_acronym(short: Name, full: Name) -> bool:
    return len(short) == 1 and short[0] in _acronyms(full)


@lru_cache(maxsize=100_000)
def _acronyms(name: Name) -> frozenset[str]:
    """The initials of all its words, of its main words, and of those without the first."""
    initials = "".join(word[0] for word in name)
    main = "".join(word[0] for word in name if word not in _SMALL_WORDS)
    return frozenset(letters for letters in (initials, main, main[1:]) if len(letters) > 1)
