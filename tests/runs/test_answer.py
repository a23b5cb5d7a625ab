import json
import re
import shutil
from pathlib import Path

import pytest

from rclib import RclibError, Study, answer
from rclib.ingest import plain_text
from rclib.ingest.parsers import choose_tagger
from rclib.lab.runs import answer as answering
from rclib.lab.runs.answer import SHIPPED, as_text
from rclib.lab.runs.typed import typed_or_file
from rclib.lab.systems.pretrained.network import Model
from rclib.storage import read_json, write_json
from tests.ingest.cloze.newsroom import ListTagger

ARTICLE = """Harbor news

Tobin Ash opened the race. Mara Quill won the final on Sunday, after a long and difficult season.

"It was close," Quill said. Ash lost his oar."""
WRAPPED = ARTICLE.replace("on Sunday, after a long", "on\nSunday, after a\nlong")


@pytest.fixture(autouse=True)
def tagger(monkeypatch):
    monkeypatch.setattr(plain_text, "choose_tagger", lambda *_: ListTagger())


@pytest.fixture(autouse=True)
def shipped(monkeypatch, tmp_path):
    """An empty folder in place of the reference runs."""
    monkeypatch.setattr(answering, "SHIPPED", tmp_path / "cnn_full" / "runs")
    return answering.SHIPPED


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
    assert "run masked_lm-" in answer(ARTICLE, "___ won", "demo").note
    assert answer(ARTICLE, "___ won", "demo", language_model="none").system == "word_distance"


@pytest.mark.parametrize("change", [{"lm_words": 5}, {"lm_namings": 2}, {"lm_cue": "the crew said"}])
def test_a_stored_language_model_reads_as_it_is_asked_to(tiny_model, change):
    run = Study("demo", demo_passages=20, language_model=tiny_model, lm_questions=8, lm_cue="the").run("masked_lm")
    plain, changed = (answer(ARTICLE, "___ won", "demo", **each) for each in ({}, change))
    assert run.id in changed.note and not changed.ranking.equals(plain.ranking)


def test_the_shipped_readout_is_not_used_with_another_language_model(tiny_model, monkeypatch):
    monkeypatch.setattr(answering, "SHIPPED", SHIPPED)
    found = answer(ARTICLE, "___ won the final", system="masked_lm", language_model=tiny_model)
    assert (SHIPPED / "masked_lm" / "readout.json").exists() and "run masked_lm-" not in found.note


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
        (ARTICLE, "when did he win?", "Mark exactly one"),
        (ARTICLE, "___ beat ___", "2 gaps"),
        (ARTICLE, [], "no question"),
        (ARTICLE, Path("nowhere.txt"), "Give the questions as a text file"),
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


def test_several_questions_load_the_model_once_and_get_what_they_would_alone(tiny_model, monkeypatch):
    asked, loads, load = (
        ["___ lost his oar", "Who won the final?", "___ beat Vell", "___ lost his oar"],
        [],
        Model.__init__,
    )
    monkeypatch.setattr(Model, "__init__", lambda *arguments: loads.append(1) or load(*arguments))
    together = answer(ARTICLE, asked, language_model=tiny_model)
    assert loads == [1] and [found.asked for found in together] == asked
    for found in together[:3]:
        assert found.ranking.equals(answer(ARTICLE, found.asked, language_model=tiny_model).ranking)
    assert as_text(together).count("Question: ") == 4 and as_text(together).count("System: ") == 1


def test_a_reworded_question_is_shown():
    plain, reworded = (answer(ARTICLE, q, system="word_distance") for q in ("___ won the final", "Who won the final?"))
    assert str(reworded) == f"Question: Who won the final?\nAs a cloze: ___ won the final\n{plain}"


def test_a_file_of_questions_as_people_save_it(tmp_path):
    file = tmp_path / "q.txt"
    file.write_bytes(
        '\ufeff1. Who won the final?\r\n\r\n"___ said, ""it was close"""  \r\n- who did quill beat'.encode()
    )
    found = answer(ARTICLE, file, system="word_distance")
    assert [own.cloze for own in found] == ["___ won the final", '___ said, "it was close"', "Quill beat ___"]
    file.write_text("___ won\n\nWhy did he lose?\n")
    with pytest.raises(RclibError, match=r"q.txt, line 3: 'Why did he lose\?' has 0 gaps"):
        answer(ARTICLE, file)


def test_a_command_line_gives_questions_or_a_file(tmp_path):
    (file := tmp_path / "my questions").touch()
    assert typed_or_file([str(file)], None) == typed_or_file([], file) == file
    assert typed_or_file(["misspelt.txt"], None) == Path("misspelt.txt")
    assert typed_or_file(["___ won" * 99], None) == ["___ won" * 99]
    with pytest.raises(RclibError, match="not both"):
        typed_or_file(["___ won"], file)


def test_with_no_language_model_the_shipped_reader_answers(shipped, tiny_model):
    run = Study("demo", demo_passages=20, epochs=1, hidden_size=4, embeddings="random").run("stanford_reader")
    shutil.copytree(run.folder, shipped / "stanford_reader")
    found = answer(ARTICLE, "___ won", language_model="none")
    assert found.system == "stanford_reader" and "shipped" in found.note
    assert found.ranking.equals(answer(ARTICLE, "___ won", "demo", "stanford_reader").ranking)
    assert found.ranking.equals(answer(ARTICLE, "___ won", system="stanford_reader").ranking)
    assert answer(ARTICLE, "___ won", language_model=tiny_model).system == "masked_lm"

    for file in (run.folder / "run.json", shipped / "stanford_reader" / "run.json"):
        write_json(file, read_json(file) | {"predictions_only": True})
    assert answer(ARTICLE, "___ won", "demo", language_model="none").system == "word_distance"


@pytest.mark.parametrize("parser", ["rules", pytest.param("spacy", marks=pytest.mark.slow)])
@pytest.mark.parametrize("system", ["word_distance", "stanford_reader", "match_reader"])
def test_the_notebooks_example_comes_out_right_offline(system, parser, monkeypatch):
    if parser == "spacy":
        pytest.importorskip("en_core_web_sm")
    if system != "word_distance" and not (SHIPPED / system).exists():
        pytest.skip(f"no {system} is shipped")
    monkeypatch.setattr(answering, "SHIPPED", SHIPPED)
    monkeypatch.setattr(plain_text, "choose_tagger", choose_tagger)
    notebook = json.loads((Path(__file__).parents[2] / "notebooks" / "08_ask_your_own.ipynb").read_text())
    source = "".join(line for cell in notebook["cells"] for line in cell["source"])
    article, question = re.search(r'(?s)example = """(.*?)""".*?question or "(.*?)"', source).groups()
    assert answer(article, question, system=system, parser=parser).name == "Ingrid Halvorsen"
