import random
import zipfile
from collections import Counter

import pandas as pd
import pytest

from rclib.data.questions import CATEGORIES
from rclib.ingest.formats.spreadsheets import write_csv
from rclib.lab.analysis.mistakes.categories import AUTHORS_LABELS, TITLES, category_of
from rclib.lab.analysis.mistakes.label_files import read_labels, read_rows, save_label
from rclib.util.errors import RclibError


@pytest.fixture
def file(tmp_path):
    return tmp_path / "labels.csv"


def test_the_authors_labels_add_up_to_table_5():
    assert Counter(read_labels(AUTHORS_LABELS).values()) == dict(
        zip(CATEGORIES, (13, 41, 19, 2, 8, 17), strict=True)
    )


def test_categories_are_read_as_people_type_them():
    for number, name in enumerate(CATEGORIES, 1):
        spellings = (
            name,
            TITLES[name],
            TITLES[name].upper(),
            f"{number}",
            f"{number}.0",
            f"{number}. {TITLES[name]}",
        )
        assert set(map(category_of, spellings)) == {name}
    assert list(map(category_of, ["coref", "Partial clues", "hard"])) == [
        CATEGORIES[i] for i in (4, 2, 5)
    ]


@pytest.mark.parametrize(
    "text", ["0", "7", "12", "-1", "1.5", "1,2", "?", "2 exact match", "exact / partial"]
)
def test_an_unclear_category_is_not_guessed(text):
    assert category_of(text) is None


def test_a_spreadsheet_is_read(file):
    rows = [
        "\ufeffMy labels;",
        "Category;FileName",
        "Exact match;dev/a.question",
        ";b",
        "",
        "6;C:\\q\\c.QUESTION",
        "1;a",
    ]
    file.write_bytes("\r\n".join(rows).encode())
    assert read_labels(file) == {"a": "exact_match", "c": "ambiguous_hard"}


def test_an_id_that_looks_like_a_path_is_kept(file):
    file.write_text("filename,category\nx/1,1\nold/y/1.question,2\n")
    assert read_labels(file, {"x/1", "y/1"}) == {"x/1": "exact_match", "y/1": "paraphrasing"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("filename,category\na,1\nb,easy", "labels.csv, line 3: unknown category 'easy'"),
        ("filename,category\na,1\ndev/a.question,2", "labels.csv, line 3: .*exact_match above"),
        ("filename,category\n,1", "line 2: the filename is missing"),
        ("filename,label\na,1", "no column named 'category'"),
    ],
)
def test_faults_name_the_file_and_line(file, text, message):
    file.write_text(text)
    with pytest.raises(RclibError, match=message):
        read_labels(file)


def test_a_missing_file_is_an_error(file):
    with pytest.raises(RclibError, match="does not exist"):
        read_labels(file)


def test_saved_labels_follow_the_csv_rules_and_read_back(file, tmp_path):
    ids = ["=1+1", "-2", "@entity3", "@home", 'a,"b"', "007", "é$", "x/y.question"]
    for id in ids:
        save_label(file, id, "partial_clue", ids)
    write_csv(tmp_path / "plain.csv", pd.DataFrame({"filename": ids, "category": "partial_clue"}))
    assert file.read_bytes() == (tmp_path / "plain.csv").read_bytes()
    assert read_labels(file, ids) == dict.fromkeys(ids, "partial_clue")


def test_saving_changes_no_other_cell(file):
    before = (
        "\ufeffRound 1\r\nNote;Category;Filename;\r\n"
        '"two\nlines";1;dev/a.question;x\r\n\r\n=B2;coref;b\r\n;1;a'
    )
    file.write_bytes(before.encode())
    save_label(file, "a", "paraphrasing")
    save_label(file, "c", "exact_match")
    assert (
        file.read_bytes().decode()
        == before.replace(";1;", ";paraphrasing;") + ";\r\n;exact_match;c;\r\n"
    )


def test_saved_labels_are_those_of_a_plain_dictionary(file):
    rng, expected = random.Random(0), {"z": "exact_match"}
    file.write_text('category,filename,note\n1,z,"keep, ""this"""\n')
    for _ in range(60):
        id, category = rng.choice(["a", "b;c", 'd"e', "=f"]), rng.choice(["", *CATEGORIES])
        save_label(file, id, category)
        expected[id] = category
        assert read_labels(file) == {id: category for id, category in expected.items() if category}
    assert pd.read_csv(file).note[0] == 'keep, "this"'


def test_a_file_of_something_else_is_left_alone(file):
    file.write_text("system,accuracy\nreader,70\n")
    with pytest.raises(RclibError, match="no column named"):
        save_label(file, "a", "exact_match")
    assert file.read_text() == "system,accuracy\nreader,70\n"


def test_a_hash_is_added_to_a_file_that_has_no_column_for_it(file):
    file.write_bytes(b"filename\tcategory\t\r\na\t1\t\r\nb\t2\t\r\n")
    save_label(file, "a", "partial_clue", hashed="q1")
    save_label(file, "a", "exact_match", hashed="q2")
    save_label(file, "c", "")
    assert read_rows(file) == {
        ("a", "q1"): "partial_clue",
        ("b", ""): "paraphrasing",
        ("a", "q2"): "exact_match",
    }
    assert b"\nb\t2\t\r\n" in file.read_bytes() and b"\nc" not in file.read_bytes()


@pytest.mark.parametrize("name", ["labels.xlsx", "labels.csv"])
def test_a_workbook_is_to_be_saved_as_csv(tmp_path, name):
    with zipfile.ZipFile(tmp_path / name, "w") as workbook:
        workbook.writestr("xl/workbook.xml", "<workbook/>")
    with pytest.raises(RclibError, match=f"{name}: .*save it as CSV"):
        read_labels(tmp_path / name)


def test_a_header_is_no_more_a_formula_than_a_cell_is(file):
    table = pd.DataFrame([["=1", -1.5, "@entity1"]], columns=["+coref", "+coref", 7])
    write_csv(file, table)
    assert file.read_text() == "'+coref,'+coref,7\n'=1,-1.5,@entity1\n"
    assert table.iloc[0, 0] == "=1"
