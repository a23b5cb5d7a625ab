import json
import re
import shutil
from pathlib import Path

import pytest
from typer.testing import CliRunner

from rclib import RclibError, Study, answer
from rclib.cli import app
from rclib.ingest import plain_text
from rclib.ingest.cloze import Anonymised
from rclib.ingest.parsers import choose_tagger
from rclib.lab import reference
from rclib.lab.asking import typed
from rclib.lab.asking.answer import as_text
from rclib.lab.runs.run import SHIPPED
from rclib.lab.systems.pretrained.network import Model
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
    monkeypatch.setattr(reference, "SHIPPED", tmp_path / "cnn_full")
    return reference.SHIPPED / "runs"


def test_with_no_run_and_no_model_word_distance_answers_by_name():
    found = answer(ARTICLE, "___ won the final", language_model="nobody/nothing")
    assert (found.name, found.system) == ("Mara Quill", "word_distance")
    assert (
        found.sentence == "Mara Quill won the final on Sunday, after a long and difficult season."
    )
    assert "would do better" in found.note and "RCLIB_OFFLINE" in found.note
    assert (
        found.ranking.probability.is_monotonic_decreasing
        and found.ranking.probability.sum() == pytest.approx(1)
    )
    assert (
        answer(ARTICLE, "___ lost an oar.", system="word_distance").sentence == "Ash lost his oar."
    )
    assert "Quill" not in found.question.passage


def test_a_headline_is_not_joined_and_a_name_in_lower_case_is_known():
    found = answer(ARTICLE.replace("news\n\n", "Board\n"), "___ beat quill", system="word_distance")
    assert set(found.ranking.name) == {"Harbor Board", "Tobin Ash", "Mara Quill"}
    assert found.question.question.split()[-1].startswith("@entity")


def test_a_run_with_another_language_model_is_passed_over(tiny_model):
    Study("demo", demo_passages=20, language_model=tiny_model, lm_questions=8).run("masked_lm")
    assert "run masked_lm-" in answer(ARTICLE, "___ won", "demo").note
    assert answer(ARTICLE, "___ won", "demo", language_model="none").system == "word_distance"


@pytest.mark.parametrize(
    "change", [{"lm_words": 5}, {"lm_namings": 2}, {"lm_cue": "the crew said"}]
)
def test_a_stored_language_model_reads_as_it_is_asked_to(tiny_model, change):
    run = Study(
        "demo", demo_passages=20, language_model=tiny_model, lm_questions=8, lm_cue="the"
    ).run("masked_lm")
    plain, changed = (answer(ARTICLE, "___ won", "demo", **each) for each in ({}, change))
    assert run.id in changed.note and not changed.ranking.equals(plain.ranking)


def test_the_shipped_readout_is_not_used_with_another_language_model(tiny_model, monkeypatch):
    monkeypatch.setattr(reference, "SHIPPED", SHIPPED)
    found = answer(ARTICLE, "___ won the final", system="masked_lm", language_model=tiny_model)
    assert (
        SHIPPED / "runs" / "masked_lm" / "readout.json"
    ).exists() and "run masked_lm-" not in found.note


def test_the_language_model_answers_with_the_shipped_readout_only_if_that_is_named(
    tiny_model, shipped
):
    unfitted = answer(ARTICLE, "___ won the final", language_model=tiny_model)
    assert unfitted.system == "masked_lm" and "no readout fitted" in str(unfitted)
    run = Study("demo", demo_passages=20, language_model=tiny_model, lm_questions=8).run(
        "masked_lm"
    )
    shutil.copytree(run.folder, shipped / "masked_lm")
    found = answer(ARTICLE, "___ won the final", system="masked_lm", language_model=tiny_model)
    assert found.ranking.equals(
        answer(ARTICLE, "___ won the final", system=str(run.folder)).ranking
    )
    assert not found.ranking.equals(unfitted.ranking)
    assert answer(ARTICLE, "___ won the final", language_model=tiny_model).ranking.equals(
        unfitted.ranking
    )


def test_a_users_run_answers_only_when_it_is_named(tmp_path):
    (dataset := tmp_path / "mine.yaml").write_text(
        "extends: demo\ndemo_passages: 100\nparser: none\n"
    )
    study = Study(dataset)
    run = study.run("classifier")
    study.run("word_distance")
    assert answer(ARTICLE, "___ won the final", language_model="none").system == "word_distance"
    for named in (
        {"dataset": dataset},
        {"dataset": dataset, "system": "classifier"},
        {"system": str(run.folder)},
    ):
        found = answer(ARTICLE, "___ won the final", parser="rules", **named)
        assert found.system == "classifier_no_parse" and run.id in found.note
    with pytest.raises(RclibError, match=r"ships no .* Name the --dataset"):
        answer(ARTICLE, "___ won the final", system="classifier")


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
    passage = " , ".join(
        text.replace(names[marker], marker) for marker, text in zip(names, found, strict=True)
    )
    monkeypatch.setattr(
        typed, "anonymise", lambda *_: Anonymised(passage, ["@placeholder won"], names, [None], [0])
    )
    assert sorted(
        answer(", ".join(found), "___ won", system="word_distance").ranking.name
    ) == sorted(ranked)


def test_lines_that_are_wrapped_inside_a_name_are_joined():
    text = """The long race at the harbour ended on Sunday, when a squall forced Tobin
Ash to turn back at the second buoy. The prize was then handed over by Mara
Quill, who runs the harbour."""
    assert set(answer(text, "___ turned back", system="word_distance").ranking.name) == {
        "Tobin Ash",
        "Mara Quill",
    }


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
    from_file, clean = (
        answer(a, "___ won the final", system="word_distance")
        for a in (tmp_path / "a.txt", ARTICLE)
    )
    assert from_file.ranking.equals(clean.ranking)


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
    plain, reworded = (
        answer(ARTICLE, q, system="word_distance")
        for q in ("___ won the final", "Who won the final?")
    )
    assert str(reworded) == str(plain).replace(
        "Question:", "Question: Who won the final?\nAs a cloze:"
    )


def test_a_file_of_questions_as_people_save_it(tmp_path):
    file = tmp_path / "q.txt"
    file.write_bytes(
        '\ufeff1. Who won the final?\r\n\r\n"___ said, ""it was close"""  \r\n- who did quill beat'.encode()
    )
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
    assert typed.question_list(
        [f"{mark}Who won?", "2.5 million saw ___", "3:15 was ___'s time"]
    ) == [
        "Who won?",
        "2.5 million saw ___",
        "3:15 was ___'s time",
    ]


def test_a_refused_question_loses_no_other_answer(tmp_path):
    asked = ["___ won the final", "Why did he lose?", "___ lost his oar"]
    found = answer(ARTICLE, asked, system="word_distance")
    assert [each.name for each in found] == [
        "Mara Quill",
        None,
        "Tobin Ash",
    ] and "always a name" in found[1].refusal
    (tmp_path / "a.txt").write_text(ARTICLE)
    done = CliRunner().invoke(
        app, ["answer", str(tmp_path / "a.txt"), *asked, "--system", "word_distance"]
    )
    assert (done.exit_code, done.stdout) == (1, as_text(found) + "\n")


def test_with_no_language_model_the_shipped_reader_answers(shipped, tiny_model):
    shutil.copytree(SHIPPED / "runs" / "match_reader", shipped / "match_reader")
    found = answer(ARTICLE, "___ won", language_model="none")
    assert found.system == "match_reader" and "would do better" in found.note
    assert found.ranking.equals(answer(ARTICLE, "___ won", system="match_reader").ranking)
    assert answer(ARTICLE, "___ won", language_model=tiny_model).system == "masked_lm"


@pytest.mark.parametrize("parser", ["rules", pytest.param("spacy", marks=pytest.mark.slow)])
@pytest.mark.parametrize("system", ["word_distance", "stanford_reader", "match_reader"])
def test_the_notebooks_example_comes_out_right_offline(system, parser, monkeypatch):
    if parser == "spacy":
        pytest.importorskip("en_core_web_sm")
    if system != "word_distance" and not (SHIPPED / "runs" / system).exists():
        pytest.skip(f"no {system} is shipped")
    monkeypatch.setattr(reference, "SHIPPED", SHIPPED)
    monkeypatch.setattr(plain_text, "choose_tagger", choose_tagger)
    notebook = json.loads(
        (Path(__file__).parents[2] / "notebooks" / "08_ask_your_own.ipynb").read_text()
    )
    source = "".join(line for cell in notebook["cells"] for line in cell["source"])
    article, question = re.search(
        r'(?s)example = """(.*?)""".*?example_question = "(.*?)"', source
    ).groups()
    assert answer(article, question, system=system, parser=parser).name == "Ingrid Halvorsen"
