import gzip
import json
import re
import shutil
from collections import Counter
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rclib.data.questions import MAX_ENTITIES, MAX_PASSAGE_TOKENS, Fault, PassedOver, Question
from rclib.ingest.formats.reading import read_questions
from rclib.ingest.formats.validation import is_plain

PASSAGE = "@entity0 sold a café to @entity1 's niece in @entity12 ."
QUESTION = "@placeholder sold a café"
ROW = {"passage": PASSAGE, "question": QUESTION, "answer": "@entity0"}
NAMES = {"@entity0": "Mira Voss", "@entity1": "Dune: Part Nine"}


def deepmind(passage=PASSAGE, question=QUESTION, answer="@entity0"):
    names = "\n".join(f"{marker}:{name}" for marker, name in NAMES.items())
    return f"http://news.example/1\n\n{passage}\n\n{question}\n\n{answer}\n\n{names}"


def stanford(passage=PASSAGE, question=QUESTION, answer="@entity0"):
    return f"{question}\n{answer}\n{passage}\n\n"


def jsonl(**changes):
    return json.dumps(ROW | changes) + "\n"


def cbt(answer="Fox", candidates="Badger|Fox|fox||Otter|Wren"):
    context = ["The Otter met the fox .", "A Wren sang to the Fox .", *["It rained ."] * 18]
    texts = [*context, f"The Badger and the Otter saw the XXXXX .\t{answer}\t\t{candidates}"]
    return "".join(f"{i} {text}\n" for i, text in enumerate(texts, 1)) + "\n"


def read_all(path, **options):
    """Questions and faults, in the order in which they were met."""
    found = []
    for question in read_questions(path, found.append, **options):
        found.append(question)
    return [item for item in found if not isinstance(item, PassedOver)]


@pytest.fixture
def write(tmp_path):
    def write(files):
        folder = tmp_path / "données d'été"
        shutil.rmtree(folder, ignore_errors=True)
        for name, data in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_bytes(data.encode() if isinstance(data, str) else data)
        return folder

    return write


@pytest.fixture
def read(write):
    return lambda files, **options: read_all(write(files), **options)


@pytest.mark.parametrize("container", ["folder", "gztar", "zip"])
def test_deepmind_files_in_any_container(write, tmp_path, container):
    files = {
        f"test/cnn/{split}/{split}1.question": deepmind()
        for split in ("Training", "validation", "TEST")
    }
    litter = {
        "README.txt": "Gaps are @placeholder.",
        "a.story": "x",
        "._a.question": b"\0",
        "labels.csv": "id,label",
    }
    path = write(files | litter)
    if container != "folder":
        path = tmp_path / shutil.make_archive(str(tmp_path / "packed"), container, path)
    assert sorted(read_all(path), key=lambda found: found.id) == [
        Question(id, PASSAGE, QUESTION, "@entity0", split, NAMES, rank=(f"{id}.question", 1))
        for id, split in [("TEST1", "test"), ("Training1", "train"), ("validation1", "dev")]
    ]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.question", deepmind()),
        ("dev.txt", stanford() * 2),
        ("a.jsonl", jsonl() * 2),
        ("a.txt", cbt() * 2),
    ],
)
@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text.replace("\n", " \r\n"),
        lambda text: text.replace(" a ", "\xa0a\xa0") if "{" not in text else text,
        lambda text: "\n" + text.replace("\n\n", "\n\n\n").rstrip(),
        lambda text: (
            text.replace(" sold ", "\xa0 SOLD  ").replace("é", "e\u0301")
            if "{" not in text
            else text
        ),
    ],
)
def test_files_as_people_have_them(read, name, text, change):
    clean = read({name: text})
    assert all(isinstance(found, Question) for found in clean)
    assert read({name: change(text)}) == clean


def test_official_oddities_are_kept(read):
    passage = "@entity0 paid Â £ 4 for ___ , xxxxx"
    for files in (
        {"a.question": deepmind(passage, passage + " @placeholder")},
        {"a.jsonl": jsonl(passage=passage)},
    ):
        assert read(files)[0].passage == passage


def test_stanford_places_and_splits(read):
    found = read(
        {
            "cnn/train.txt": stanford() * 2,
            "dailymail/train.txt": stanford(),
            "mine.txt": stanford(),
        },
        pooled=True,
    )
    assert [(one.place, one.split, one.rank) for one in found] == [
        ("mine-000001", None, ("mine.txt", 1)),
        ("train-000001", "train", ("train.txt", 1)),
        ("train-000002", "train", ("train.txt", 2)),
        ("dailymail-train-000001", "train", ("train.txt", 1)),
    ]


BAD = [
    ({"question": "nobody sold it"}, "one .*@placeholder"),
    ({"question": "@placeholder met @placeholder"}, "2 placeholders"),
    ({"answer": "@entity2"}, "'@entity2' is not in the passage"),
    ({"answer": "Mira"}, "as an entity marker"),
    ({"answer": ""}, "answer"),
    ({"passage": ""}, "passage is empty|a line each|answer is missing"),
    ({"passage": "nobody is here"}, "no entity"),
    ({"passage": "@entity0" + " a" * MAX_PASSAGE_TOKENS}, "limit of 20,000 tokens"),
    (
        {"passage": " ".join(f"@entity{i}" for i in range(MAX_ENTITIES + 1))},
        "limit of 5,000 entities",
    ),
]


@pytest.mark.parametrize(("change", "cause"), BAD, ids=[cause for _, cause in BAD])
def test_a_fault_names_file_line_and_cause_and_reading_goes_on(read, change, cause):
    files = {
        "a.question": deepmind(**change),
        "b.txt": stanford() + stanford(**change).replace("\n\n@", "\n@") + stanford(),
        "c.jsonl": jsonl() + jsonl(**change) + jsonl(),
    }
    found = read(files)
    faults = [item for item in found if isinstance(item, Fault)]
    assert [(fault.file.rpartition("/")[2], fault.line) for fault in faults] == list(
        zip(files, [1, 5, 2], strict=True)
    )
    assert all(re.search(cause, fault.cause) and not fault.fatal for fault in faults)
    assert [item.place for item in found if item not in faults] == [
        "b-000001",
        "b-000003",
        "c-000001",
        "c-000003",
    ]


@pytest.mark.parametrize(
    "text", [f"{deepmind()}\n{deepmind()}", deepmind().partition("\n")[2]], ids=["two", "no URL"]
)
def test_a_question_file_holds_a_url_and_one_question(read, text):
    (fault,) = read({"a.question": text})
    assert "a URL, a passage, one question" in fault.cause


@pytest.mark.parametrize("title", ["", "\ufeffMy questions\r\n\r\n"])
@pytest.mark.parametrize("passage", [PASSAGE, "Mira Voss sold a café."])
def test_a_tab_separated_text_file_is_a_table(read, title, passage):
    answer = passage[:8] if "@" in passage else "Mira Voss"
    text = f"{title}Passage\tQuestion\tAnswer\n{passage}\t{QUESTION}\t{answer}\n"
    (found,) = read({"mine.txt": text})
    assert (found.passage, found.question, found.answer) == (passage, QUESTION, answer)


def test_a_file_and_its_compressed_copy_count_once(read):
    assert read({"a.jsonl": jsonl(), "a.jsonl.gz": gzip.compress(jsonl().encode())}) == read(
        {"a.jsonl": jsonl()}
    )


def test_a_faulty_first_record_does_not_hide_a_file(read):
    readme = "Questions look like this:\n\n" + stanford()
    found = read(
        {
            "README.txt": readme,
            "vocab.txt": "the\n@entity0\n",
            "mine.txt": stanford(question="no gap") + stanford() * 2,
        }
    )
    assert [type(item) for item in found] == [Fault, Question, Question]


def test_reading_goes_on_after_a_file_that_is_not_utf8(read):
    fault, found = read({"dev.txt": stanford().encode("latin-1"), "test.txt": stanford()})
    assert fault.fatal and "dev.txt, line 1: not UTF-8" in str(fault) and found.split == "test"


@pytest.mark.parametrize("answer", ["@entity99", "no idea at all"])
def test_answers_and_names_are_not_read_for_prediction(read, answer):
    files = {
        "a.question": deepmind(answer=answer),
        "b.txt": stanford(answer=answer) * 2,
        "c.jsonl": jsonl(answer=[answer], names=7),
        "d.csv": f"passage,question\n{PASSAGE},{QUESTION}",
        "e.question": f"url\n\n{PASSAGE}\n\n{QUESTION}",
        "f.txt": f"{QUESTION}\n{PASSAGE}\n\n" * 2,
    }
    found = read(files, answers=False)
    assert [(one.passage, one.question, one.answer, one.names) for one in found] == [
        (PASSAGE, QUESTION, None, {})
    ] * 8
    assert read({"a.txt": cbt(answer)}, answers=False) == [
        replace(read({"a.txt": cbt()})[0], answer=None)
    ]


@pytest.mark.parametrize("gap", ["@placeholder", "@Placeholder", "_____", "XXXXX"])
def test_typed_rows(read, gap):
    row = jsonl(
        passage="(@Entity0)'s\tCafé,  @entity1's",
        question=f'"{gap}," @entity1.',
        id=7.0,
        split=" Valid",
    )
    (found,) = read({"a.jsonl": row})
    assert (found.id, found.split) == ("7", "dev")
    assert (found.passage, found.question) == (
        "( @entity0 ) 's café, @entity1 's",
        '" @placeholder , " @entity1 .',
    )
    assert not is_plain(found)


def test_plain_text_is_kept_as_typed(read):
    passage = "Mira Voss sold a café to Jon."
    rows = [
        jsonl(passage=passage, question="She met ___.", answer=answer) for answer in ("Jon", "Jo")
    ]
    found, fault = read({"a.jsonl": "".join(rows)})
    assert (found.passage, found.question, found.answer) == (
        passage,
        "She met @placeholder.",
        "Jon",
    )
    assert is_plain(found)
    assert "'Jo' is not in the passage" in fault.cause


def test_names_and_categories_in_every_table(write):
    row = ROW | {"names": NAMES, "category": "Exact match"}
    names = json.dumps(NAMES).replace('"', '""')
    csv = f'{",".join(row)}\n{",".join(ROW.values())},"{names}",exact_match'
    folder = write({"a.jsonl": json.dumps(row), "b.csv": csv, "manifest.json": "{}"})
    pq.write_table(pa.Table.from_pylist([row]), folder / "validation-00000-of-00001.parquet")
    found = read_all(folder, pooled=True)
    assert [(one.names, one.category) for one in found] == [(NAMES, "exact_match")] * 3
    assert [one.split for one in found] == [None, None, "dev"]


def test_ids_are_unique_within_a_split(read):
    other = {"id": "q", "answer": "@entity1"}
    rows = [
        jsonl(id="q"),
        jsonl(id="q"),
        jsonl(**other),
        jsonl(**other, split="test"),
        jsonl(split="holdout"),
    ]
    first, duplicate, second, unknown = read({"a.jsonl": "".join(rows)})
    assert (first.id, second.id) == ("q", "q")
    assert duplicate.line == 3 and "duplicate id 'q'" in duplicate.cause
    assert "unknown split 'holdout'" in unknown.cause


def test_cbt_candidates_become_entities(read):
    (found,) = read({"cbtest_NE_valid_2000ex.txt": cbt()})
    assert found.passage.startswith(
        "the @entity0 met the @entity1 . a @entity2 sang to the @entity1 . it rained"
    )
    assert found.question == "the badger and the @entity0 saw the @placeholder ."
    assert (found.answer, found.split) == ("@entity1", "dev")
    assert found.names == {"@entity0": "Otter", "@entity1": "Fox", "@entity2": "Wren"}


def test_cbt_faults(read):
    gappy, cut = cbt().replace("5 It rained .\n", "", 1), cbt().partition("\t")[0] + "\n\n"
    *faults, last = read({"a.txt": cbt("Badger") + cbt("Heron") + gappy + cut + cbt()})
    causes = ["not in the passage", "not among the candidates", "numbered from 1", "a tab before"]
    assert [cause in fault.cause for cause, fault in zip(causes, faults, strict=True)] == [True] * 4
    assert (faults[1].line, last.place) == (23, "a-000005")


def test_cbt_kinds(read):
    files = {"data/cbt_train.txt": "Once upon a time", "data/cbtest_CN_train.txt": cbt("Wren")}
    files |= {"data/cbtest_NE_train.txt": cbt(), "data/stats/cbtest_NE_train.txt": "Questions: 1"}
    assert [found.answer for found in read(files, only="NE")] == ["@entity1"]
    assert [found.kind for found in read(files)] == ["cbt_cn", "cbt_ne"]
    assert "holds no questions" in read(files, only="V")[0].cause


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"LICENSE": "MIT"}, "Expected .question files"),
        ({"train.txt": ""}, "holds no questions"),
        ({"train.txt": "Once upon a time"}, "holds no questions"),
        ({"a.story": "text"}, "build-cloze"),
        ({"stories.csv": "article,highlights\na,b"}, "build-cloze"),
        ({"a.csv": "context,question,answer\na,b,c"}, "no column named 'passage'"),
        ({"cnn.tgz": ""}, "give an archive by its own path"),
        ({"unfinished.json": "{}", "questions/00000.jsonl": jsonl()}, "unfinished"),
    ],
)
def test_a_source_without_questions_says_why(read, files, cause):
    fault, *_ = read(files)
    assert fault.fatal and cause in str(fault)


def test_a_truncated_archive_ends_in_a_fatal_fault(write, tmp_path):
    folder = write({"train.txt": "".join(stanford(f"{PASSAGE} {i**9}") for i in range(2000))})
    path = tmp_path / shutil.make_archive(str(tmp_path / "cnn"), "gztar", folder)
    whole = path.read_bytes()
    for size in (len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        found = read_all(path)
        assert found[-1].fatal and "truncated" in found[-1].cause
        assert all(isinstance(item, Question) or item.fatal for item in found)


@pytest.mark.realdata
def test_official_files_come_out_unchanged(real_data):
    files = {path.stem: path for path in (real_data / "sample").rglob("*.question")}
    found = read_all(real_data / "sample")
    assert Counter(one.split for one in found) == {"train": 456, "dev": 79, "test": 88}
    for one in found:
        blocks = files[one.id].read_text(encoding="utf-8").split("\n\n")
        assert [one.passage, one.question, one.answer] == blocks[1:4]
        assert one.answer in one.names
