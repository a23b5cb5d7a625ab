"""Turning a who, what, which or where question into a cloze, by word order alone.

There is no parse, so a long subject or a rare verb can mislead it. The cloze is therefore always
shown.
"""

import re
from collections.abc import Container
from itertools import pairwise


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


DO = _words("do does did")
BE = _words("am is are was were")
HAVE = _words("has have had")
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
NOT_VERBS = DETERMINERS | PARTICLES | ADVERBS | {"of"}
NOT_NAMES = _words(  # as in "what day" and "what was the score"
    """day days weekday date dates time hour week month year years decade century age number amount
    sum price cost score percent percentage proportion size height weight length distance speed
    temperature colour color reason"""
)
IRREGULAR_VERBS = _words(
    """beat:beat become:became begin:began break:broke bring:brought build:built buy:bought
    catch:caught choose:chose come:came cut:cut draw:drew drive:drove fall:fell fight:fought
    find:found flee:fled fly:flew get:got give:gave go:went grow:grew hit:hit hold:held hurt:hurt
    keep:kept know:knew lead:led leave:left lose:lost make:made meet:met pay:paid put:put quit:quit
    run:ran say:said see:saw sell:sold send:sent shoot:shot sing:sang speak:spoke spend:spent
    steal:stole strike:struck take:took teach:taught tell:told think:thought win:won write:wrote"""
)
PAST = dict(pair.split(":") for pair in IRREGULAR_VERBS)
PARTICIPLE = re.compile(r"\w{3,}(?:ed|ing)|born|\w+(?:[at]ken|[io]ven|[at]ten|osen|own)")
WH_QUESTION = re.compile(
    rf"(?:(?P<preposition>{'|'.join(PREPOSITIONS)}) )?"
    r"(?P<wh>whom?|whose|what|which|where)(?P<is>['’]s)? (?P<rest>.*\w.*)",
    re.IGNORECASE,
)


def as_cloze(question: str, article: Container[str] = ()) -> str | None:
    """The statement with `___` for what is asked, or None. The article's words help spell verbs."""
    text = " ".join(question.replace(", ", " ").split()).rstrip("?.! ")
    found = WH_QUESTION.fullmatch(text.lower() if text.isupper() else text)
    if not found:
        return None
    wh = found["wh"].lower()
    preposition = (found["preposition"] or "").lower()  # as in "to whom"
    words = found["rest"].split()
    if found["is"]:
        words.insert(0, "is")
    if wh in ("what", "which") and _asks_for_no_name(words):
        return None

    gap = ["___"]
    if wh in ("what", "which", "whose"):  # "which team", "whose coach"
        length = _noun_length(wh, words)
        if wh == "whose":
            gap = ["___'s", *words[:length]]
        words = words[length:]

    auxiliary = words[0]
    clause = words[1:]
    is_place = wh == "where"
    is_oblique = is_place or bool(preposition)  # so what is asked for cannot be the subject
    verb = _verb_after_subject(auxiliary, clause) if auxiliary in AUXILIARIES else None
    if verb is not None:
        start = _subject_and_verbs(clause[:verb], auxiliary, clause[verb], article)
        after = clause[verb + 1 :]
        # A passive takes no object, so "who is the man charged with fraud" asks for its subject.
        is_passive = auxiliary in BE and not clause[verb].endswith("ing")
        if not is_passive or is_oblique or _stranded(after):
            return " ".join(start + _with_gap(after, gap, preposition, is_place))
    elif auxiliary in BE and clause:  # "where is the final", "where is she from"
        after = []
        if clause[-1] in PREPOSITIONS:
            after.append(clause.pop())
        if is_oblique or after:
            return " ".join([*clause, auxiliary, *_with_gap(after, gap, preposition, is_place)])
    if is_oblique:
        return None
    return " ".join(gap + words)


def _asks_for_no_name(words: list[str]) -> bool:
    """Whether the noun after "what", or after "what is", is a time, an amount or the like."""
    start = words[1:4] if words[0] in BE else words[:2]
    for word in start:
        if word in AUXILIARIES or word in PREPOSITIONS:
            break
        if word in NOT_NAMES:
            return True
    return False


def _noun_length(wh: str, words: list[str]) -> int:
    """How many words say what kind of thing is asked for, as "tennis player" does."""
    for i, word in enumerate(words[:4]):
        if word in AUXILIARIES or _is_past(word):
            return i
    if wh == "what" or len(words) == 1:  # as in "what causes it"
        return 0
    return 1


def _is_past(word: str) -> bool:
    return word.islower() and (word.endswith("ed") or word in PAST.values())


def _verb_after_subject(auxiliary: str, clause: list[str]) -> int | None:
    """Where the main verb is, if a subject stands before it, as in "did the top seed beat"."""
    if not clause or clause[0] == "not":
        return None
    is_bare = clause[0].islower() and clause[0] not in DETERMINERS | PRONOUNS
    if is_bare and auxiliary not in DO:  # "who has won", but "who did police arrest"
        return None

    possible = _possible_verbs(clause)
    if auxiliary in BE | HAVE:  # only a participle will do: not the "seed" of "is the top seed"
        for i in possible:
            if PARTICIPLE.fullmatch(clause[i]) or clause[i] in PAST.values():
                return i
        return None
    for i in possible:
        if clause[i] in PAST:
            return i
    return possible[-1] if possible else None


def _possible_verbs(clause: list[str]) -> list[int]:
    """The places of the words that may be the verb, in a clause that starts with its subject."""
    possible: list[int] = []
    for i, (previous, word) in enumerate(pairwise(clause), start=1):
        if word in PREPOSITIONS and word != "of":
            break
        if word in DETERMINERS and previous != "of":
            break
        is_noun = previous in DETERMINERS or previous.endswith(("'s", "’s", "of"))
        is_name = word[0].isupper() and previous != "of"
        if word.islower() and not is_noun and word not in NOT_VERBS:
            possible.append(i)
        elif possible and is_name and clause[0] not in DETERMINERS:
            break  # the verb's object
    return possible


def _subject_and_verbs(
    subject: list[str], auxiliary: str, verb: str, article: Container[str]
) -> list[str]:
    """The start of the statement. `subject` is all that stood between the auxiliary and verb."""
    if "not" in subject:
        subject = [word for word in subject if word != "not"]
        return [*subject, auxiliary, "not", verb]
    if auxiliary in DO:
        return [*subject, _inflected(verb, auxiliary, article)]
    if subject[-1] in ("been", "be"):
        return [*subject[:-1], auxiliary, subject[-1], verb]
    return [*subject, auxiliary, verb]


def _inflected(verb: str, auxiliary: str, article: Container[str]) -> str:
    """The verb with the tense that "do", "does" or "did" had."""
    if auxiliary == "do":
        return verb
    stem = re.sub(r"(?<=[^aeiou])y$", "ie", verb)
    if auxiliary == "does":
        if verb == "have":
            return "has"
        ending = "es" if verb.endswith(("s", "sh", "ch", "x", "o")) else "s"
        return stem + ending

    irregular = PAST | {"have": "had", "do": "did"}
    if verb in irregular:
        return irregular[verb]
    doubled = f"{verb}{verb[-1]}ed"  # as in "dropped"
    if doubled in article:
        return doubled
    return f"{stem.removesuffix('e')}ed"


def _with_gap(after: list[str], gap: list[str], preposition: str, is_place: bool) -> list[str]:
    """What follows the verb, with the gap after its preposition, or where an object would be."""
    if preposition:
        return [*after, preposition, *gap]
    end = _stranded(after)
    if end:
        return after[:end] + gap + after[end:]
    if is_place:
        return [*after, "in", *gap]
    if after and after[0] in PARTICLES:
        return after[:1] + gap + after[1:]
    return gap + after


def _stranded(words: list[str]) -> int:
    """How many words there are up to and with a preposition that has no object, or 0."""
    for count, word in enumerate(words, start=1):
        is_last = count == len(words)
        if word in PREPOSITIONS and (is_last or words[count] in PREPOSITIONS):
            return count
    return 0
