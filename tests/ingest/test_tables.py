import csv
import io
import random
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rclib import RclibError
from rclib.data.questions import Fault
from rclib.ingest.formats.records import read_table, records
from rclib.ingest.sources.archives import Member

ROWS = [{"id": "a", "label": "x, y"}, {"id": "b", "label": "z"}]


def read(name, data):
    stream = io.BufferedReader(io.BytesIO(data.encode() if isinstance(data, str) else data))
    return list(records(Member(PurePosixPath(name), name, stream), ("id", "label")))


def outline(items):
    return [(item.line, "fault") if isinstance(item, Fault) else item[0] for item in items]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,label\na,"x, y"\nb,z\n'),
        ("a.CSV", "\ufeff ID ;Label;;\r\na;x, y;;\r\n;;;\r\n\r\nb ; z"),
        ("a.csv", "sep=;\nMy labels, checked\n\nid;label\na;x, y\nb;z\n"),
        ("a.csv", 'label, id\n"x, y", "a"\nz, b\n'),
        ("a.tsv", "id\tlabel\na\tx, y\nb\tz\n"),
        ("a.jsonl", '\ufeff{"ID": "a", "Label ": "x, y"}\r\n\r\n{"id": "b", "label": "z"}'),
    ],
)
def test_tables_as_people_save_them(name, text):
    assert [row for _, row in read(name, text)] == ROWS


def test_long_short_and_multiline_rows():
    long = "w" * 200_000
    assert read("a.csv", f'id,label\na,"one\n\ntwo"\nb,{long}\nc\n') == [
        (2, {"id": "a", "label": "one\n\ntwo"}),
        (5, {"id": "b", "label": long}),
        (6, {"id": "c", "label": ""}),
    ]


def test_reading_goes_on_after_a_bad_row():
    assert outline(read("a.csv", "id,label\na,x,y\nb,z\n")) == [(2, "fault"), 3]
    rows = '{"id": 1, "label": 2}\n{"id": 1}\n{"id"\n3\n{"id": 1, "label": 2}'
    assert outline(read("a.jsonl", rows)) == [1, (2, "fault"), (3, "fault"), (4, "fault"), 5]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.csv", b'id,label\na,"caf\xe9\nmore"\nb,z\n', "line 2: not UTF-8"),
        ("a.csv", b'id,label\na,x\nb,"cut', "line 3: a quote is not closed"),
        ("a.csv", b'id,label\na,"stray\nb,"z"\nc,z\n', "line 2: a quote is not closed"),
        ("a.csv", b"id,lable\na,x\n", "no column named 'label'.*'lable'"),
        ("a.csv", b"id,label,label\na,x,y\n", "line 1: two columns are named 'label'"),
        ("a.json", b'[\n{"id": 1, "label": 2},\n{"id": 2, "la', "truncated.*line 3"),
        ("a.json", b'[{"id": 1, "label": 2}]\n[{"id": 2, "label": 2}]', "Extra data: line 2"),
        ("a.json", b'{"data": [{"id": 1, "label": 2}]}', "no column named.*'data'"),
        ("a.parquet", b"PAR1 and no more", "truncated"),
    ],
)
def test_a_table_that_cannot_be_read_says_why(name, data, message):
    with pytest.raises(RclibError, match=f"{name}.*{message}"):
        read(name, data)


def test_a_json_array_over_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr("rclib.ingest.formats.records.MAX_ARRAY_BYTES", 10)
    with pytest.raises(RclibError, match="Save it as JSON Lines"):
        read("a.json", '[{"id": 1, "label": 2}]')


def test_parquet():
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS).rename_columns(["ID", "Label"]), buffer)
    assert read("a.parquet", buffer.getvalue()) == list(enumerate(ROWS, 1))


def test_a_header_is_found_by_any_of_the_forms_and_a_fault_raises(tmp_path):
    (tmp_path / "a.csv").write_text("My answers, final\nidx;guess\n1;x\n2;y;z\n")
    rows = read_table(tmp_path / "a.csv", ("id", "label"), ("idx", "guess"))
    assert next(rows) == (f"{tmp_path}/a.csv, line 3", {"idx": "1", "guess": "x"})
    with pytest.raises(RclibError, match=r"a\.csv, line 4: more fields"):
        next(rows)


@pytest.mark.parametrize("seed", range(5))
def test_what_the_csv_module_writes_is_read_back(seed):
    rng, text = random.Random(seed), io.StringIO()
    rows = [
        {name: "".join(["x\n", *rng.choices('a,;é\t"', k=8), "x"]) for name in ("id", "label")}
        for _ in range(20)
    ]
    writer = csv.DictWriter(text, ["id", "label"], delimiter=rng.choice(",;"))
    writer.writeheader()
    writer.writerows(rows)
    assert read("a.csv", text.getvalue()) == [(2 + 3 * i, row) for i, row in enumerate(rows)]
