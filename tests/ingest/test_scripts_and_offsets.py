"""Candidates in scripts other than Latin, and entities that are given by offsets."""

import json
import re

import pytest

from rclib.data.questions import Fault
from tests.ingest.test_formats import read_all


@pytest.fixture
def read(tmp_path):
    def read(row, **options):
        (tmp_path / "q.jsonl").write_text(json.dumps(row))
        (found,) = read_all(tmp_path / "q.jsonl", **options)
        return found

    return read


@pytest.mark.parametrize(
    ("passage", "candidates", "expected"),
    [
        (
            "कमला ने किताब पढ़ी। कमल सो गया।",
            ["कमल", "किताब"],
            "कमला ने @entity0 पढ़ी । @entity1 सो गया ।",
        ),
        ("ராமன் வந்தான். ராமனின் நாய்", ["ராமன்", "நாய்"], "@entity0 வந்தான் . ராமனின் @entity1"),
        ("جاءَ زَيْدٌ, ثم عُمَرُ", ["زَيْدٌ", "عُمَ"], "جاءَ @entity0 , ثم عُمَرُ"),
        (
            "小鹿把篮子借给了山羊。山羊笑了",
            ["山羊", "小鹿", "山"],
            "@entity0 把 篮 子 借 给 了 @entity1 。 @entity1 笑 了",
        ),
        ("刺猬，还有乌龟，来了", ["刺猬", "乌龟"], "@entity0 , 还 有 @entity1 , 来 了"),
        ("Tom把书给了Tommy和 Mary", ["Tom", "Mary"], "@entity0 把 书 给 了 tommy 和 @entity1"),
        (
            "アンナはアンに太郎と言った",
            ["アン", "太郎"],
            "アンナ は @entity0 に @entity1 と 言 っ た",
        ),
        (
            "แมวกินปลา หมานอนมาก",
            ["แมว", "ปลา", "ก"],
            "@entity0 กิ น @entity1 ห ม า น อ น ม า @entity2",
        ),
        (
            "小鹿 把 篮子 借给 山羊 。",
            ["小鹿", "山"],
            "@entity0 把 篮子 借给 山羊 。",
        ),  # the user's own words are kept
        (
            "Ann saw Bo in Beijing (北京).",
            ["Ann", "Bo"],
            "@entity0 saw @entity1 in beijing ( 北京 ) .",
        ),
    ],
)
def test_candidates_are_whole_words_in_any_script(read, passage, candidates, expected):
    found = read(
        {"passage": passage, "question": "___", "answer": candidates[0], "candidates": candidates}
    )
    assert (found.passage, found.names[found.answer]) == (expected, candidates[0])


@pytest.mark.parametrize("gap", ["___", "＿＿＿", "XXXXX", "@placeholder"])
def test_a_gap_needs_no_space_beside_it(read, gap):
    row = {
        "passage": "小鹿见山羊",
        "question": f"是{gap}见山羊",
        "answer": "小鹿",
        "candidates": ["小鹿", "山羊"],
    }
    assert read(row).question == "是 @placeholder 见 @entity1"


def test_a_word_that_touches_a_marker_keeps_its_marks(read):
    assert (
        read({"passage": "@entity0,कमला", "question": "___", "answer": "@entity0"}).passage
        == "@entity0 , कमला"
    )


TEXT = "Tolvern beat Marsk in the U.S. “cup”.\nFans of Marsk, in Zoë's bus, sang 🏆🎉 for Quenby."
NAMES = "Tolvern|Marsk|U.S.|Zoë|Quenby"


def superglue(text, offset=len, first=0, last=-1):
    entities = [
        {"start": offset(text[: name.start()]) + first, "end": offset(text[: name.end()]) + last}
        for name in re.finditer(NAMES + "|小鹿|山羊", text)
    ]
    qas = [{"query": "@placeholder won.", "answers": [{"text": re.match("Tolvern|小鹿", text)[0]}]}]
    return {"passage": {"text": text, "entities": entities}, "qas": qas}


@pytest.mark.parametrize(
    ("text", "names"), [(TEXT, NAMES), ("小鹿把篮子借给了山羊。", "小鹿|山羊")]
)
def test_offsets_that_fit_give_the_names(read, text, names):
    assert "|".join(read(superglue(text)).names.values()) == names


@pytest.mark.parametrize("answers", [True, False])
@pytest.mark.parametrize(
    "counted",
    [
        {"last": 0},
        {"last": -2},
        {"first": 1, "last": 0},
        {"offset": lambda text: len(text.encode("utf-16-le")) // 2},
        {"offset": lambda text: len(text.encode())},
        {"offset": lambda text: len(text.replace("\n", "\r\n"))},
    ],
    ids=["exclusive end", "short", "from 1", "UTF-16", "bytes", "CRLF"],
)
@pytest.mark.parametrize("text", [TEXT, TEXT.replace("🏆🎉", "🏆") + " So it went."])
def test_offsets_that_were_counted_another_way_are_a_fault(read, text, counted, answers):
    found = read(superglue(text, **counted), answers=answers)
    assert isinstance(found, Fault) and "offsets do not fit the text" in found.cause


def test_the_answer_shows_wrong_offsets_where_no_space_does(read):
    assert "not among the candidates" in read(superglue("小鹿把篮子借给了山羊了吗", last=0)).cause


def test_a_tagger_may_cut_a_word_now_and_then(read):
    assert "Marsk" in read(superglue("Tolvern beat the Marskers and Quenby.")).names.values()
