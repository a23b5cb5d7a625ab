import re
from pathlib import Path

import pytest
from bs4 import BeautifulSoup
from typer.testing import CliRunner

from rclib import RclibError, Study, answer
from rclib.cli import app
from rclib.ingest import plain_text
from rclib.ingest.cloze import Anonymised
from rclib.ingest.parsers import choose_tagger
from rclib.lab.asking import typed
from rclib.lab.asking.answer import as_text
from rclib.lab.runs import store
from rclib.lab.runs.run import SHIPPED
from rclib.lab.systems.pretrained.network import Model
from tests.analysis.notebooks import code_cells
from tests.ingest.cloze.newsroom import ListTagger

ARTICLE = """Harbor news

Tobin Ash opened the race. Mara Quill won the final on Sunday, after a long and difficult season.

"It was close," Quill said. Ash lost his oar."""
WRAPPED = ARTICLE.replace("on Sunday, after a long", "on\nSunday, after a\nlong")


@pytest.fixture(autouse=True)
def tagger(monkeypatch):
    monkeypatch.setattr(plain_text, "choose_tagger", lambda *_: ListTagger())


@pytest.fixture
def no_shipped_runs(monkeypatch, tmp_path):
    monkeypatch.setattr(store, "SHIPPED", tmp_path / "cnn_full")


def by_word_distance(article, question):
    return answer(article, question, system="word_distance")


def test_with_no_run_and_no_model_word_distance_answers_by_name(no_shipped_runs):
    found = answer(ARTICLE, "___ won the final", language_model="nobody/nothing")
    assert (found.name, found.system) == ("Mara Quill", "word_distance")
    assert found.sentence.startswith("Mara Quill won the final on Sunday, after a long")
    assert "would do better" in found.note and "RCLIB_OFFLINE" in found.note
    assert found.ranking.probability.is_monotonic_decreasing
    assert found.ranking.probability.sum() == pytest.approx(1)
    assert found.probability == found.ranking.probability[0]
    assert found.attention is None
    assert "Quill" not in found.question.passage
    assert by_word_distance(ARTICLE, "___ lost an oar.").sentence == "Ash lost his oar."


def test_the_shipped_reader_gives_a_weight_for_each_token():
    asked = ["___ won the final", "___ lost his oar"]
    together = answer(ARTICLE, asked, system="stanford_reader", language_model="none")
    for found in together:
        assert len(found.attention) == len(found.question.passage.split())
        assert found.attention.sum() == pytest.approx(1, abs=1e-4)
        assert found.attention.idxmax() == found.name
        alone = answer(ARTICLE, found.asked, system="stanford_reader")
        assert list(found.attention) == pytest.approx(list(alone.attention), abs=1e-5)
    assert [found.name for found in together] == ["Mara Quill", "Tobin Ash"]


def test_answers_show_themselves_and_a_users_text_stays_text():
    article = ARTICLE.replace("Sunday", "<img src=x> for $5")
    asked = ["Who won the <u>final</u>?", "Why <script>alert(1)</script>?"]
    answers = answer(article, asked, system="stanford_reader")
    page = BeautifulSoup(answers._repr_html_(), "html.parser")
    assert not page.select("img, u, script")
    assert all(text in page.text for text in [*asked, "<img src=x> for $5", "Refused"])
    assert all(piece == "$" for piece in page.strings if "$" in piece)

    page = BeautifulSoup(answers[0]._repr_html_(), "html.parser")
    name, percent = re.search(r"Answer: (.*?), with probability (.*?)%", page.text).groups()
    assert name == answers[0].name
    assert float(percent) == pytest.approx(100 * answers[0].probability, abs=0.1)
    assert page.select("[title^=attention]")


def test_a_headline_is_not_joined_and_a_name_in_lower_case_is_known():
    found = answer(ARTICLE.replace("news\n\n", "Board\n"), "___ beat quill", system="word_distance")
    assert set(found.ranking.name) == {"Harbor Board", "Tobin Ash", "Mara Quill"}
    assert found.question.question.split()[-1].startswith("@entity")


def run_language_model(model, **changes):
    study = Study("demo", demo_passages=20, language_model=model, lm_questions=8, **changes)
    return study.run("masked_lm")


def test_a_run_with_another_language_model_is_passed_over(tiny_model):
    run = run_language_model(tiny_model)
    assert run.id in answer(ARTICLE, "___ won", "demo").note
    assert answer(ARTICLE, "___ won", "demo", language_model="none").system == "match_reader"


@pytest.mark.parametrize(
    "change", [{"lm_words": 5}, {"lm_namings": 2}, {"lm_cue": "the crew said"}]
)
def test_a_stored_language_model_reads_as_it_is_asked_to(tiny_model, change):
    run = run_language_model(tiny_model, lm_cue="the")
    plain = answer(ARTICLE, "___ won", "demo")
    changed = answer(ARTICLE, "___ won", "demo", **change)
    assert run.id in changed.note and not changed.ranking.equals(plain.ranking)


def test_the_shipped_readout_is_not_used_with_another_language_model(tiny_model):
    assert (SHIPPED / "runs" / "masked_lm" / "readout.json").exists()
    found = answer(ARTICLE, "___ won the final", system="masked_lm", language_model=tiny_model)
    assert "no readout fitted" in found.note


def test_a_fitted_readout_answers_only_if_it_is_named(tiny_model):
    run = run_language_model(tiny_model)
    unnamed = answer(ARTICLE, "___ won the final", language_model=tiny_model)
    assert unnamed.system == "masked_lm" and "no readout fitted" in str(unnamed)
    named = answer(ARTICLE, "___ won the final", system=str(run.folder))
    assert run.id in named.note and not named.ranking.equals(unnamed.ranking)


def test_system_masked_lm_is_the_shipped_readout():
    found = Study("reference").find_trained("masked_lm")
    assert found.folder == SHIPPED / "runs" / "masked_lm"


def test_a_users_run_answers_only_when_it_is_named(tmp_path):
    dataset = tmp_path / "mine.yaml"
    dataset.write_text("extends: demo\ndemo_passages: 100\nparser: none\n")
    study = Study(dataset)
    run = study.run("classifier")
    study.run("word_distance")
    assert answer(ARTICLE, "___ won the final", language_model="none").system == "match_reader"
    for named in (
        {"dataset": dataset},
        {"dataset": dataset, "system": "classifier"},
        {"system": str(run.folder)},
        {"system": run},
    ):
        found = answer(ARTICLE, "___ won the final", tagger="rules", **named)
        assert found.system == "classifier_no_parse" and run.id in found.note
    with pytest.raises(RclibError, match=r"ships no .* Name the --dataset"):
        answer(ARTICLE, "___ won the final", system="attentive_reader")


@pytest.mark.parametrize(
    ("found", "ranked"),
    [
        (["Odile Varnhem", "Varnhem", "Ms Varnhem"], ["Odile Varnhem"]),
        (["der Lund", "Petra van der Lund"], ["Petra van der Lund"]),
        (["Ann Roe of Quenby", "Roe", "Quenby"], ["Ann Roe of Quenby", "Quenby"]),
        (["Ann Roe", "Bo Roe", "Roe"], ["Ann Roe", "Bo Roe", "Roe"]),
        (["West Virginia", "Virginia"], ["West Virginia", "Virginia"]),
        (["Real Madrid", "in Madrid"], ["Real Madrid", "Madrid"]),
    ],
)
def test_a_full_name_and_its_surname_are_one_person(found, ranked, monkeypatch):
    """`found` is what a tagger took for different names."""
    names = {f"@entity{i}": name.removeprefix("in ") for i, name in enumerate(found)}
    phrases = []
    for marker, text in zip(names, found, strict=True):
        phrases.append(text.replace(names[marker], marker))
    marked = Anonymised(" , ".join(phrases), ["@placeholder won"], names, [None], [0])
    monkeypatch.setattr(typed, "anonymise", lambda *_: marked)
    ranking = by_word_distance(", ".join(found), "___ won").ranking
    assert sorted(ranking.name) == sorted(ranked)


def test_lines_that_are_wrapped_inside_a_name_are_joined():
    text = """The long race at the harbour ended on Sunday, when a squall forced Tobin
Ash to turn back at the second buoy. The prize was then handed over by Mara
Quill, who runs the harbour."""
    ranking = by_word_distance(text, "___ turned back").ranking
    assert set(ranking.name) == {"Tobin Ash", "Mara Quill"}


@pytest.mark.parametrize(
    "saved",
    [
        ARTICLE.replace("\n", "\r\n"),
        "\ufeff" + ARTICLE,
        WRAPPED,
        f"{ARTICLE}\n\n@highlight\n\nVell won the final",
    ],
)
def test_a_file_as_people_save_it(saved, tmp_path):
    (tmp_path / "a.txt").write_bytes(saved.encode())
    from_file = by_word_distance(tmp_path / "a.txt", "___ won the final")
    assert from_file.ranking.equals(by_word_distance(ARTICLE, "___ won the final").ranking)


@pytest.mark.parametrize(
    ("article", "question", "message"),
    [
        (ARTICLE, "when did he win?", "always a name"),
        (ARTICLE, ["What day did he win?"], "always a name"),
        (ARTICLE, "___ beat ___", "2 gaps"),
        (ARTICLE, [], "no question"),
        (ARTICLE, Path("nowhere.txt"), "Give a text file"),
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


@pytest.mark.parametrize(
    ("article", "question"),
    [("Ash won. " * 50_000, "___ won"), (ARTICLE, "___" + " won" * 2000)],
    ids=["article", "question"],
)
def test_what_is_too_long_is_refused_before_any_tagging(article, question, monkeypatch):
    monkeypatch.setattr(plain_text, "choose_tagger", lambda *_: 1 / 0)
    with pytest.raises(RclibError, match="over the limit"):
        answer(article, question)


def test_several_questions_load_the_model_once_and_get_what_they_would_alone(
    tiny_model, monkeypatch
):
    asked = ["___ lost his oar", "Who won the final?", "___ beat Vell", "___ lost his oar"]
    loads = []
    load = Model.__init__

    def counted_load(*arguments, **options):
        loads.append(1)
        load(*arguments, **options)

    monkeypatch.setattr(Model, "__init__", counted_load)
    together = answer(ARTICLE, asked, language_model=tiny_model)
    assert loads == [1] and [found.asked for found in together] == asked
    for found in together[:3]:
        assert found.ranking.equals(answer(ARTICLE, found.asked, language_model=tiny_model).ranking)
    assert as_text(together).count("Question: ") == 4 and as_text(together).count("System: ") == 1


def test_a_reworded_question_is_shown():
    plain = str(by_word_distance(ARTICLE, "___ won the final"))
    reworded = str(by_word_distance(ARTICLE, "Who won the final?"))
    assert reworded == plain.replace("Question:", "Question: Who won the final?\nAs a cloze:")


def test_a_file_of_questions_as_people_save_it(tmp_path):
    file = tmp_path / "q.txt"
    lines = ["\ufeff1. Who won the final?", "", '"___ said, ""it was close"""  ']
    file.write_bytes("\r\n".join([*lines, "- who did quill beat"]).encode())
    found = answer(ARTICLE, file, system="word_distance")
    assert [own.cloze for own in found] == [
        "___ won the final",
        '___ said, "it was close"',
        "Quill beat ___",
    ]


@pytest.mark.parametrize(
    "mark", ["", "1. ", "12)", " (2) ", "Q3: ", "Question 4: ", "Q: ", "- ", "• "]
)
def test_a_list_may_be_numbered(mark):
    asked = ["Who won?", "2.5 million saw ___", "3:15 was ___'s time"]
    assert typed.question_list([mark + asked[0], *asked[1:]]) == asked


def test_a_refused_question_loses_no_other_answer(tmp_path):
    asked = ["___ won the final", "Why did he lose?", "___ lost his oar"]
    found = answer(ARTICLE, asked, system="word_distance")
    assert [each.name for each in found] == ["Mara Quill", None, "Tobin Ash"]
    assert "always a name" in found[1].refusal
    (tmp_path / "a.txt").write_text(ARTICLE)
    done = CliRunner().invoke(
        app, ["answer", str(tmp_path / "a.txt"), *asked, "--system", "word_distance"]
    )
    assert (done.exit_code, done.stdout) == (1, as_text(found) + "\n")


def test_with_no_language_model_the_shipped_reader_answers(tiny_model):
    found = answer(ARTICLE, "___ won", language_model="none")
    assert found.system == "match_reader" and "would do better" in found.note
    assert found.ranking.equals(answer(ARTICLE, "___ won", system="match_reader").ranking)
    assert answer(ARTICLE, "___ won", language_model=tiny_model).system == "masked_lm"


@pytest.mark.parametrize("parser", ["rules", pytest.param("spacy", marks=pytest.mark.slow)])
@pytest.mark.parametrize("system", ["word_distance", "stanford_reader", "match_reader"])
def test_the_notebooks_example_comes_out_right_offline(system, parser, monkeypatch):
    if parser == "spacy":
        pytest.importorskip("en_core_web_sm")
    monkeypatch.setattr(plain_text, "choose_tagger", choose_tagger)
    (cell,) = (cell for cell in code_cells("08") if cell.startswith("example ="))
    names = {}
    exec(cell, names)
    found = answer(names["example"], names["example_question"], system=system, parser=parser)
    assert found.name == "Ingrid Halvorsen"
