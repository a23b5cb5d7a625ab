import pytest

from rclib.ingest.cloze import anonymise
from rclib.ingest.parsers import choose_parser
from rclib.util.errors import RclibError
from tests.ingest.cloze.newsroom import ARTICLE, ListTagger


def test_a_worked_example():
    result = anonymise(
        ARTICLE, ["___ agrees with Quill.", "Vell heard @placeholder's view"], ListTagger()
    )
    assert result.passage == (
        "@entity0 , @entity1 ( @entity2 ) -- sen. @entity3 did n't mince words "
        "at the @entity4 on monday . "
        '" the old ferry is a $ 2.5 million rust - bucket , " @entity3 said . '
        "@entity7 , the board 's co-founder , agreed ."
    )
    assert result.questions == [
        "@placeholder agrees with @entity3",
        "@entity9 heard @placeholder 's view",
    ]
    assert (result.names["@entity3"], result.names["@entity9"]) == ("Mara Quill", "Vell")
    assert result.answers == [None, None]


def test_the_passage_tells_nothing_of_the_questions():
    questions = [[], ["Ash blames ___"], ["Vell and Quill visit ___"]]
    assert len({anonymise(ARTICLE, asked, ListTagger()).passage for asked in questions}) == 1


def test_answers_get_their_markers():
    answers = ["Senator Quill", "tobin ash", "the Harbor Board.", "Harbor", "Vell", None]
    result = anonymise(ARTICLE, ["Vell saw ___"] * len(answers), ListTagger(), answers)
    assert result.answers == ["@entity3", "@entity7", "@entity4", "@entity4", None, None]
    assert result.passage == anonymise(ARTICLE, [], ListTagger()).passage


def test_an_answer_neither_makes_an_entity_nor_picks_between_two():
    result = anonymise(
        "So Anna Kerr and Bob Kerr ate an apple.",
        ["___ ate"] * 3,
        ListTagger(),
        ["apple", "Kerr", "Bob Kerr"],
    )
    assert result.passage == "so @entity0 and @entity1 ate an apple ."
    assert result.answers == [None, None, "@entity1"]


@pytest.mark.parametrize(
    ("article", "questions", "answers", "message"),
    [
        (" \n", [], None, "empty"),
        (ARTICLE, ["Who spoke?"], None, "0 gaps"),
        (ARTICLE, ["___ met ___"], None, "2 gaps"),
    ],
)
def test_bad_input(article, questions, answers, message):
    with pytest.raises(RclibError, match=message):
        anonymise(article, questions, ListTagger(), answers)


def test_with_spacy_the_gap_is_never_part_of_a_name():
    pytest.importorskip("en_core_web_sm")
    article = "Anna Berg of the Bank of Sweden flew to Paris. Berg met French officials in France."
    result = anonymise(article, ["Berg left the Bank of ___ Group"], choose_parser("spacy"))
    assert result.passage.count("@entity0") == 2
    assert result.names["@entity0"] == "Anna Berg"
    assert " of @placeholder @entity" in result.questions[0]
