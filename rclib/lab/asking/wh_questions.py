"""Turning a who, what, which or where question into a cloze, by word order alone.

There is no parse, so a long subject or a rare verb can mislead it. The cloze is therefore always shown.
"""

import re
from collections.abc import Container
from itertools import pairwise, takewhile


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DO, BE, HAVE = _words("do does did"), _words("am is are was were"), _words("has have had")
AUXILIARIES = DO | BE | HAVE | _words("will would can could shall should may might must")
DETERMINERS = _words("the a an his her its their our my your this that these those")
PRONOUNS = _words("he she it they we i you")
PREPOSITIONS = _words(
    "about against at by for from in into of on over to with after before during under since until"
)
PARTICLES = _words("up down out off away back")
ADVERBS = _words(
    "now next then later today yesterday tomorrow first last again also recently finally not"
)
NOT_NAMES = _words(  # as in "what day" and "what was the score"
    """day days weekday date dates time hour week month year years decade century age number amount sum price cost score
    percent percentage proportion size height weight length distance speed temperature colour color reason"""
)
PAST = dict(
    pair.split(":")
    for pair in _words(
        """beat:beat become:became begin:began break:broke bring:brought build:built buy:bought catch:caught
        choose:chose come:came cut:cut draw:drew drive:drove fall:fell fight:fought find:found flee:fled fly:flew
        get:got give:gave go:went grow:grew hit:hit hold:held hurt:hurt keep:kept know:knew lead:led leave:left
        lose:lost make:made meet:met pay:paid put:put quit:quit run:ran say:said see:saw sell:sold send:sent
        shoot:shot sing:sang speak:spoke spend:spent steal:stole strike:struck take:took teach:taught tell:told
        think:thought win:won write:wrote"""
    )
)
WH = re.compile(
    rf"(?:(?P<before>{'|'.join(PREPOSITIONS)}) )?(?P<wh>whom?|whose|what|which|where)(?P<is>['’]s)? (?P<rest>.*\w.*)",
    re.IGNORECASE,
)


def as_cloze(question: str, article: Container[str] = ()) -> str | None:
    """The statement, with `___` for what is asked, or None. The article's words help to spell a verb."""
    text = " ".join(question.replace(", ", " ").split()).rstrip("?.! ")
    if not (found := WH.fullmatch(text.lower() if text.isupper() else text)):
        return None
    wh, before, words = found["wh"].lower(), (found["before"] or "").lower(), found["rest"].split()
    words = ["is", *words] if found["is"] else words
    gap = ["___'s" if wh == "whose" else "___"]
    if wh in ("what", "which") and _asks_for_no_name(words):
        return None
    if wh in ("what", "which", "whose"):  # "which team", "whose coach"
        noun = words[: _noun_length(wh, words)]
        gap, words = gap + noun if wh == "whose" else gap, words[len(noun) :]
    auxiliary, *clause = words
    is_oblique = wh == "where" or bool(before)  # what is asked for cannot be the subject
    if auxiliary in AUXILIARIES and (verb := _verb_after_subject(auxiliary, clause)):
        subject, after = clause[:verb], clause[verb + 1 :]
        verbs = (
            [_inflected(clause[verb], auxiliary, article)]
            if auxiliary in DO
            else [auxiliary, clause[verb]]
        )
        if "not" in subject:
            subject, verbs = (
                [word for word in subject if word != "not"],
                [auxiliary, "not", clause[verb]],
            )
        elif auxiliary not in DO and subject[-1] in ("been", "be"):
            subject, verbs = subject[:-1], [auxiliary, subject[-1], clause[verb]]
        is_passive = auxiliary in BE and not clause[verb].endswith("ing")
        if (
            not is_passive or is_oblique or _stranded(after)
        ):  # not so in "who is the man charged with fraud"
            return " ".join([*subject, *verbs, *_with_gap(after, gap, before, wh == "where")])
    elif (
        auxiliary in BE and clause and (is_oblique or clause[-1] in PREPOSITIONS)
    ):  # "where is the final"
        stranded = [clause.pop()] if clause[-1] in PREPOSITIONS else []
        return " ".join([*clause, auxiliary, *_with_gap(stranded, gap, before, wh == "where")])
    return None if is_oblique else " ".join([*gap, *words])


def _asks_for_no_name(words: list[str]) -> bool:
    """Whether the noun after "what", or after "what is", is a time, an amount or the like."""
    start = words[1:4] if words[0] in BE else words[:2]
    return any(
        word in NOT_NAMES
        for word in takewhile(lambda w: w not in AUXILIARIES | PREPOSITIONS, start)
    )


def _noun_length(wh: str, words: list[str]) -> int:
    """How many words say what kind of thing is asked for. "What" may have none, as in "what caused it"."""
    verb = next(
        (i for i, word in enumerate(words[:4]) if word in AUXILIARIES or _is_past(word)), None
    )
    return min(int(wh != "what"), len(words) - 1) if verb is None else verb


def _is_past(word: str) -> bool:
    return word.islower() and (word.endswith("ed") or word in PAST.values())


def _verb_after_subject(auxiliary: str, clause: list[str]) -> int | None:
    """Where the main verb is, if a subject stands between the auxiliary and it, as in "did the top seed beat"."""
    first = clause[0] if clause else ""
    is_bare = first.islower() and first not in DETERMINERS | PRONOUNS
    if first == "not" or (
        is_bare and auxiliary not in DO
    ):  # "who has won", but "who did police arrest"
        return None
    possible = []
    for i, word in enumerate(clause[1:], 1):
        if word in PREPOSITIONS - {"of"} or (word in DETERMINERS and clause[i - 1] != "of"):
            break
        is_noun = clause[i - 1] in DETERMINERS or clause[i - 1].endswith(("'s", "’s", "of"))
        if (
            word.islower()
            and not is_noun
            and word not in DETERMINERS | PARTICLES | ADVERBS | {"of"}
        ):
            possible.append(i)
        elif possible and word[0].isupper() and clause[i - 1] != "of" and first not in DETERMINERS:
            break  # the verb's object
    if (
        auxiliary in BE | HAVE
    ):  # only a participle is a verb here: not the "seed" of "is the top seed"
        endings = r"\w{3,}(?:ed|ing)|born|\w+(?:[at]ken|[io]ven|[at]ten|osen|own)"
        return next(
            (i for i in possible if re.fullmatch(endings, clause[i]) or clause[i] in PAST.values()),
            None,
        )
    return next((i for i in possible if clause[i] in PAST), possible[-1] if possible else None)


def _inflected(verb: str, auxiliary: str, article: Container[str]) -> str:
    """The verb with the tense that "does" or "did" had."""
    if auxiliary == "do":
        return verb
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", verb)
    if auxiliary == "does":
        return (
            "has"
            if verb == "have"
            else stem + ("es" if verb.endswith(("s", "sh", "ch", "x", "o")) else "s")
        )
    regular = (
        doubled if (doubled := f"{verb}{verb[-1]}ed") in article else f"{stem.removesuffix('e')}ed"
    )
    return (PAST | {"have": "had", "do": "did"}).get(verb, regular)


def _with_gap(after: list[str], gap: list[str], before: str, is_place: bool) -> list[str]:
    """What follows the verb, with the gap in it: after a preposition that has no object, or else where one would be."""
    if before:
        return [*after, before, *gap]
    if end := _stranded(after):
        return [*after[:end], *gap, *after[end:]]
    if is_place:
        return [*after, "in", *gap]
    particles = int(bool(after) and after[0] in PARTICLES)
    return [*after[:particles], *gap, *after[particles:]]


def _stranded(words: list[str]) -> int:
    """How many words lead up to the gap after a preposition that has no object; 0 if there is none."""
    is_open = (
        word in PREPOSITIONS and following in PREPOSITIONS
        for word, following in pairwise([*words, "in"])
    )
    return next((i for i, found in enumerate(is_open, 1) if found), 0)
