import io
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from rclib.data.questions import Fault
from rclib.ingest.formats.records import records
from rclib.ingest.sources.archives import Member

ROWS = [{"id": "a", "label": "x, y"}, {"id": "b", "label": "z"}]


def read(name, data):
    stream = io.BytesIO(data.encode() if isinstance(data, str) else data)
    return list(records(Member(PurePosixPath(name), name, stream), ("id", "label")))


def outline(items):
    return [(item.line, "fatal" if item.fatal else "fault") if isinstance(item, Fault) else item[0] for item in items]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,label\na,"x, y"\nb,z\n'),
        ("a.CSV", "\ufeff ID ;Label;;\r\na;x, y;;\r\n;;;\r\n\r\nb ; z"),
        ("a.csv", "sep=;\nMy labels, checked\n\nid;label\na;x, y\nid;label\nb;z\n"),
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


@pytest.mark.parametrize(
    ("name", "data", "expected"),
    [
        ("a.csv", b"id,label\na,x,y\nb,z\n", [(2, "fault"), 3]),
        ("a.csv", b'id,label\na,"caf\xe9\nmore"\nb,z\n', [(2, "fault"), 4]),
        ("a.csv", b'id,label\na,x\nb,"cut', [2, (3, "fatal")]),
        ("a.csv", b'id,label\na,"stray\nb,"z"\nc,z\n', [(2, "fatal"), 4]),
        ("a.csv", b"id,lable\na,x\n", [(1, "fatal")]),
        ("a.csv", b"id,label,label\na,x,y\n", [(1, "fatal")]),
        ("a.csv", b"", [(None, "fatal")]),
        ("a.jsonl", b'{"id": 1}\n{"id"\n3\n{"id": 1, "label": 2}', [(1, "fault"), (2, "fault"), (3, "fault"), 4]),
        ("a.jsonl", b'[\n{"id": 1, "label": 2}\n]', [2]),
        ("a.json", b'[\n{"id": 1, "label": 2},\n{"id": 2, "la', [2, (3, "fatal")]),
        ("a.json", b'[{"id": 1, "label": 2}]\n[{"id": 2, "label": 2}]', [1, (1, "fatal")]),
        ("a.jsonl", b'{"other": 1}\n{"other": 2}', [(1, "fatal")]),
        ("a.parquet", b"PAR1 and no more", [(None, "fatal")]),
    ],
)
def test_faults_have_their_lines(name, data, expected):
    assert outline(read(name, data)) == expected


def test_parquet():
    buffer = io.BytesIO()
    pq.write_table(pa.Table.from_pylist(ROWS).rename_columns(["ID", "Label"]), buffer)
    assert read("a.parquet", buffer.getvalue()) == list(enumerate(ROWS, 1))
