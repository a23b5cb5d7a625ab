import pytest

from rclib import RclibError, Study, answer
from rclib.data import plain_text
from tests.data.cloze.newsroom import ListTagger

ARTICLE = """Harbor news

Tobin Ash opened the race. Mara Quill won the final on Sunday, after a long and difficult season.

"It was close," Quill said. Ash lost his oar."""
WRAPPED = ARTICLE.replace("on Sunday, after a long", "on\nSunday, after a\nlong")


@pytest.fixture(autouse=True)
def tagger(monkeypatch):
    monkeypatch.setattr(plain_text, "choose_parser", lambda *_: ListTagger())


def test_with_no_run_and_no_model_word_distance_answers_by_name():
    found = answer(ARTICLE, "___ won the final", language_model="nobody/nothing")
    assert (found.name, found.system) == ("Mara Quill", "word_distance")
    assert found.sentence == "Mara Quill won the final on Sunday, after a long and difficult season."
    assert "no trained run" in found.note and "RCLIB_OFFLINE" in found.note
    assert found.ranking.probability.is_monotonic_decreasing and found.ranking.probability.sum() == pytest.approx(1)
    assert answer(ARTICLE, "___ lost an oar.", system="word_distance").sentence == "Ash lost his oar."
    assert "Quill" not in found.question.passage


def test_a_headline_is_not_joined_and_a_name_in_lower_case_is_known():
    found = answer(ARTICLE.replace("news\n\n", "Board\n"), "___ beat quill", system="word_distance")
    assert set(found.ranking.name) == {"Harbor Board", "Tobin Ash", "Mara Quill"}
    assert found.question.question.split()[-1].startswith("@entity")


def test_a_run_with_another_language_model_is_passed_over(tiny_model):
    Study("demo", demo_passages=20, language_model=tiny_model, lm_questions=8).run("masked_lm")
    assert "The run masked_lm-" in answer(ARTICLE, "___ won", "demo").note
    assert answer(ARTICLE, "___ won", "demo", language_model="none").system == "word_distance"


def test_with_no_run_the_language_model_answers(tiny_model):
    found = answer(ARTICLE, "___ won the final", language_model=tiny_model)
    assert found.system == "masked_lm" and "no trained run" in str(found)


def test_a_trained_run_answers_but_the_demos_only_if_asked_for():
    study = Study("demo", demo_passages=100, parser="none")
    run = study.run("classifier")
    study.run("max_frequency")
    assert answer(ARTICLE, "___ won the final", language_model="none").system == "word_distance"
    found = answer(ARTICLE, "___ won the final", "demo")
    assert found.system == "classifier_no_parse" and run.folder.name in found.note


@pytest.mark.parametrize(
    "saved",
    [ARTICLE.replace("\n", "\r\n"), "\ufeff" + ARTICLE, WRAPPED, f"{ARTICLE}\n\n@highlight\n\nVell won the final"],
)
def test_a_file_as_people_save_it(saved, tmp_path):
    (tmp_path / "a.txt").write_bytes(saved.encode())
    from_file, clean = (answer(a, "___ won the final", system="word_distance") for a in (tmp_path / "a.txt", ARTICLE))
    assert from_file.ranking.equals(clean.ranking)


@pytest.mark.parametrize(
    ("article", "question", "message"),
    [
        (ARTICLE, "who won?", "Mark exactly one"),
        (ARTICLE, "___ beat ___", "2 gaps"),
        (" \n", "___ won", "empty"),
        ("story.txt", "___ won", "pass a pathlib.Path"),
        ("Nobody is named here.", "___ won", "No names"),
    ],
)
def test_a_mistake_is_named(article, question, message):
    with pytest.raises(RclibError, match=message):
        answer(article, question, language_model="none")


def test_a_file_that_is_not_utf_8_is_refused_by_line(tmp_path):
    (tmp_path / "a.txt").write_bytes("Ash won.\nQuill’s oar broke.".encode("cp1252"))
    with pytest.raises(RclibError, match="line 2: not UTF-8"):
        answer(tmp_path / "a.txt", "___ won")
