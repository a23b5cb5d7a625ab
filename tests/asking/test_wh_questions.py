import random

import pytest

from rclib.lab.asking.wh_questions import as_cloze


@pytest.mark.parametrize(
    ("question", "cloze"),
    [
        ("Who won the final?", "___ won the final"),
        ("WHO  WON", "___ won"),
        ("Who has the lead?", "___ has the lead"),
        ("Who did the work?", "___ did the work"),
        ("Who’s the top seed?", "___ is the top seed"),
        ("Who came in?", "___ came in"),
        ("Who is the man charged with fraud?", "___ is the man charged with fraud"),
        ("Which tennis player hurt her wrist?", "___ hurt her wrist"),
        ("What caused the crash?", "___ caused the crash"),
        ("Whose wrist was hurt?", "___'s wrist was hurt"),
        ("Who did Ann Lee beat in the final?", "Ann Lee beat ___ in the final"),
        ("Which city did the president of France visit?", "the president of France visited ___"),
        ("Who did she agree with?", "she agreed with ___"),
        ("Who did Ann drop?", "Ann dropped ___"),
        ("Who did Ann not beat?", "Ann did not beat ___"),
        ("To whom did she lose?", "she lost to ___"),
        ("Who was Ann beaten by?", "Ann was beaten by ___"),
        ("Where did Ann grow up?", "Ann grew up in ___"),
        ("Where does Ann study?", "Ann studies in ___"),
        ("Where will Ann play next?", "Ann will play next in ___"),
        ("Where was Ann born?", "Ann was born in ___"),
        ("Where is Ann from?", "Ann is from ___"),
        ("Where is the final?", "the final is in ___"),
        ("When did she win?", None),
        ("What day did he resign?", None),
        ("On what day of the week did he resign?", None),
        ("In which year was Ann born?", None),
        ("What exact time is the final?", None),
        ("What was the final score?", None),
        ("What's Ann's age?", None),
        ("Which team won the day?", "___ won the day"),
        ("Which city did Time visit?", "Time visited ___"),
        ("What is the team of the year?", "___ is the team of the year"),
        ("Where did Ann train, in May?", "Ann trained in May in ___"),
        ("Where?", None),
        ("Ann won.", None),
    ],
)
def test_a_question_becomes_a_statement(question, cloze):
    assert as_cloze(question, {"dropped"}) == cloze


def test_any_words_give_one_gap_or_nothing_and_keep_the_name():
    rng = random.Random(0)
    words = ["did", "is", "has", "not", "the", "of", "to", "up", "been", "win", "played", "'s"]
    for _ in range(3000):
        rest = [*rng.choices(words, k=rng.randrange(6)), "Ann"]
        opening = rng.choice(["Who", "Where", "To whom", "Who's"])
        cloze = as_cloze(" ".join([opening, *rng.sample(rest, len(rest))]))
        assert cloze is None or cloze.count("___") == cloze.count("Ann") == 1

        opening = rng.choice(["Which", "What", "Whose"])  # which may take the name for its noun
        cloze = as_cloze(" ".join([opening, *rest]))
        assert cloze is None or cloze.count("___") == 1
