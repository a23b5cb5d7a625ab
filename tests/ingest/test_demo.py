"""The demo corpus is repeatable and valid, and its questions are of the kinds that they claim."""

import hashlib
import re
from collections import Counter

import pytest

from rclib.data.questions import CATEGORIES, MARKER, PLACEHOLDER, Question, sentence_starts
from rclib.ingest.demo import PHRASES, demo_questions

RELATIONS = [
    *PHRASES["general"],
    *(relation for topic in PHRASES["topics"] for relation in topic["relations"]),
]
ROLES = "|".join(f"the {role}" for roles in PHRASES["roles"].values() for role in roles)
UNNAMED = "|".join(phrase for unnamed in PHRASES["unnamed"].values() for phrase in unnamed)
ARGUMENT = f"{MARKER.pattern}|{PLACEHOLDER}|{ROLES}|{UNNAMED}"
PATTERNS = {
    wording: re.compile(re.sub(r"\b([AB])\b", rf"(?P<\1>{ARGUMENT})", wording))
    for relation in RELATIONS
    for wording in (*relation["wordings"], *relation["echoes"], *relation["hints"])
}


@pytest.fixture(scope="module")
def questions() -> list[Question]:
    return list(demo_questions(500))


def of_kind(questions: list[Question], category: str) -> list[Question]:
    return [q for q in questions if q.category == category]


def fits(q: Question, hints: bool = False) -> list[str]:
    """What stands in the gap, in each of the passage's reports of the question's event."""
    ((relation, asked),) = [
        (relation, match.groupdict())
        for relation in RELATIONS
        for wording in (relation["hints"] if hints else relation["wordings"] + relation["echoes"])
        if (match := PATTERNS[wording].search(q.question))
    ]
    (gap,) = [slot for slot, text in asked.items() if text == PLACEHOLDER]
    return [
        match[gap]
        for wording in relation["wordings"]
        for match in PATTERNS[wording].finditer(q.passage)
        if all(match[slot] == text for slot, text in asked.items() if MARKER.fullmatch(text))
    ]


def is_quoted(q: Question) -> bool:
    return f" {q.question.replace(PLACEHOLDER, str(q.answer))} " in f" {q.passage} "


def test_the_seed_decides_the_corpus(questions: list[Question]) -> None:
    assert list(demo_questions(20)) == questions[:80]
    assert list(demo_questions(20, seed=1)) != questions[:80]


def test_the_questions_never_change(questions: list[Question]) -> None:
    text = repr(questions).replace(", other_answers=(), answer_texts=(), place=''", "")
    digest = hashlib.sha256(text.encode()).hexdigest()[:16]
    assert digest == "1e5ee958ce573f42", "runs on the demo are keyed on these questions"


def test_questions_are_valid(questions: list[Question]) -> None:
    assert len({q.id for q in questions}) == len(questions)
    for number, q in enumerate(questions):
        tokens, markers = q.passage.split(" "), set(MARKER.findall(q.passage))
        assert q.rank == ("demo", number)
        assert q.question.split().count(PLACEHOLDER) == 1
        assert q.answer in markers - set(q.question.split())
        assert set(MARKER.findall(q.question)) <= markers == set(q.names)
        assert (q.passage + q.question).islower()
        assert (
            70 <= len(tokens) <= 110
            and 7 <= len(markers) <= 11
            and 7 <= len(sentence_starts(tokens)) <= 11
        )


def test_split_is_by_passage(questions: list[Question]) -> None:
    assert Counter(q.split for q in questions) == {"train": 1600, "dev": 200, "test": 200}
    assert (
        len({(q.passage, q.split) for q in questions}) == len({q.passage for q in questions}) == 500
    )


def test_categories_have_about_the_papers_shares(questions: list[Question]) -> None:
    counts = Counter(q.category for q in questions)
    assert [100 * counts[c] / len(questions) for c in CATEGORIES] == pytest.approx(
        [13, 41, 19, 5, 8, 17], abs=3
    )


def test_an_exact_match_is_in_the_passage_word_for_word(questions: list[Question]) -> None:
    for q in of_kind(questions, "exact_match"):
        assert is_quoted(q) and fits(q) == [q.answer]


def test_a_paraphrase_rewords_exactly_one_sentence(questions: list[Question]) -> None:
    for q in of_kind(questions, "paraphrasing"):
        assert not is_quoted(q) and fits(q) == [q.answer]


def test_a_partial_clue_only_hints_at_one_event(questions: list[Question]) -> None:
    for q in of_kind(questions, "partial_clue"):
        assert not is_quoted(q) and fits(q, hints=True) == [q.answer]


def test_multiple_sentences_are_joined_by_a_description(questions: list[Question]) -> None:
    for q in of_kind(questions, "multiple_sentences"):
        (description,) = fits(q)
        role = description.removeprefix("the ")
        assert any(
            s.replace("ROLE", role).replace("A", str(q.answer)) in q.passage
            for s in PHRASES["introductions"]
        )


def test_a_coreference_error_puts_another_marker_in_the_evidence(questions: list[Question]) -> None:
    for q in of_kind(questions, "coreference_error"):
        (stray,) = fits(q)
        assert stray != q.answer and q.names[stray] == q.names[str(q.answer)]


def test_an_ambiguous_question_fits_two_entities(questions: list[Question]) -> None:
    for q in of_kind(questions, "ambiguous_hard"):
        assert len(set(fits(q))) == 2 and q.answer in fits(q)


def test_frequency_does_badly(questions: list[Question]) -> None:
    right = sum(
        Counter(MARKER.findall(q.passage)).most_common(1)[0][0] == q.answer for q in questions
    )
    assert 0.2 < right / len(questions) < 0.33
