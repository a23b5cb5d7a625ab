"""Which names are one entity: the stand-in for the coreference system that was never released."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache

Name = tuple[str, ...]  # the words of a name, in lower case and without full stops

_ENDINGS = frozenset(["jr", "sr", "ii", "iii", "inc", "corp", "co", "ltd"])
_DERIVED = re.compile(r"s|ns?|is?|ans?|ians?|ese|ic")  # Syria-n, Iraq-i, Egypt-ians, Democrat-ic
# Names that the official data treats as one, and that no ending or acronym connects.
_ALIASES = """
    us/usa/united states/united states of america/america/american,
    uk/united kingdom/britain/great britain/british/briton,
    republican/gop/republican party, democrat/democratic/democratic party, afghanistan/afghan, argentina/argentine,
    belgium/belgian, canada/canadian, china/chinese, denmark/danish, england/english, finland/finnish, france/french,
    germany/german, greece/greek, honduras/honduran, ireland/irish, italy/italian, lebanon/lebanese, mexico/mexican,
    middle east/mideast/middle eastern, netherlands/dutch, norway/norwegian, palestine/palestinian, peru/peruvian,
    philippines/philippine/filipino, poland/polish, portugal/portuguese, saudi arabia/saudi, scotland/scottish,
    somalia/somali, spain/spanish/spaniard, sweden/swedish, switzerland/swiss, thailand/thai, turkey/turkish,
    ukraine/ukrainian, wales/welsh
"""
_SAME = {
    alias: group.split("/")[0]
    for group in map(str.strip, _ALIASES.split(","))
    for alias in group.split("/")
}


def name_of(tokens: Sequence[str]) -> Name:
    words = [token.lower().replace(".", "") for token in tokens if any(map(str.isalnum, token))]
    text = " ".join(words[:-1] if len(words) > 1 and words[-1] in _ENDINGS else words)
    return tuple((_SAME.get(text) or _SAME.get(text.removesuffix("s"), text)).split())


class Entities:
    """The entities of an article, each known by the fullest of its names."""

    def __init__(self, mentions: Iterable[tuple[Name, bool]]) -> None:
        mentions = list(mentions)
        self._counts = Counter(name for name, _ in mentions)
        self._people = {name for name, person in mentions if person}
        self._entity: dict[Name, Name] = {}
        # Long names first, so that "Obama" finds "Barack Obama"; then short words first, so "Iraqi" finds "Iraq".
        for name in sorted(self._counts, key=lambda name: (-len(name), len("".join(name)))):
            self._entity[name] = self.find(name)

    def find(self, name: Name) -> Name:
        """The entity that a name refers to: the name itself, if the article has no such entity."""
        matches = self.matches(name)
        return self._entity[max(matches, key=self._counts.__getitem__)] if matches else name

    def matches(self, name: Name) -> list[Name]:
        """The article's names that a name may be a form of, by the first rule that finds any."""
        if name in self._entity:
            return [name]
        first, ending, acronyms = name[:1], "".join(name[-1:])[:3], _acronyms(name)
        possible = [  # no rule can hold for the others
            known
            for known in self._entity
            if known
            and (
                known[:1] == first
                or known[-1][:3] == ending
                or known in acronyms
                or name in _acronyms(known)
            )
        ]
        for same in (self._is_short_for, self._is_nickname, _is_acronym, self._is_derived):
            if matches := [known for known in possible if same(name, known) or same(known, name)]:
                return matches
        return []

    def _is_short_for(self, short: Name, full: Name) -> bool:
        """A person's surname, first name, or name without its middle; an organisation's name without its start."""
        if not 0 < len(short) < len(full):
            return False
        if full in self._people:
            return short in (full[-len(short) :], full[: len(short)], (full[0], full[-1]))
        if short in self._people:
            return short in (full[-len(short) :], full[: len(short)]) and len(full) <= 3
        return len(short) > 1 and short == full[-len(short) :]

    def _is_nickname(self, short: Name, full: Name) -> bool:
        """As "Chris Doe" is of "Christopher Doe"."""
        return (
            full in self._people
            and len(short) > 1
            and short[1:] == full[1:]
            and full[0].startswith(short[0])
        )

    def _is_derived(self, longer: Name, stem: Name) -> bool:
        """A plural or a nationality. "Roberts" is not the plural of a person called Robert."""
        if (
            not stem
            or len(longer) != len(stem)
            or longer[:-1] != stem[:-1]
            or {longer, stem} <= self._people
        ):
            return False
        word, root = longer[-1], stem[-1]
        return (
            len(root) > 2
            and word.startswith(root)
            and _DERIVED.fullmatch(word[len(root) :]) is not None
        )


def _is_acronym(short: Name, full: Name) -> bool:
    return short in _acronyms(full)


@lru_cache(maxsize=10_000)
def _acronyms(full: Name) -> frozenset[Name]:
    main = [word for word in full if word not in ("of", "and", "for", "the", "in", "on", "'s")]
    return frozenset(
        ("".join(word[0] for word in words),) for words in (full, main, main[1:]) if len(words) > 1
    )
