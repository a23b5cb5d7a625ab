import gzip
import io
from pathlib import PurePosixPath

import pytest

from rclib import RclibError
from rclib.data.questions import MAX_LINE_CHARACTERS
from rclib.ingest.formats.lines import lines
from rclib.ingest.sources.archives import Member


def read(data):
    return list(lines(Member(PurePosixPath("a.txt"), "a.txt", io.BytesIO(data))))


@pytest.mark.parametrize("text", ["é\n\nb\n", "\ufeffé \r\n\t\r\nb", "é\r\rb\r"])
def test_line_ends_and_marks(text):
    assert read(text.encode()) == [(1, "é"), (2, ""), (3, "b")]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"a\ncaf\xe9\nb", "a.txt, line 2: not UTF-8"),
        ("a\nb\n".encode("utf-16-le"), "a.txt, line 1: not UTF-8"),
        (gzip.compress(b"a\nb\n"), "a.txt, line 1: not UTF-8"),
        (b"a\n" + b"x" * (MAX_LINE_CHARACTERS + 1), "a.txt, line 2: over the limit"),
    ],
    ids=["Latin-1", "UTF-16", "compressed", "long"],
)
def test_what_is_not_text_is_refused_with_its_line(data, message):
    with pytest.raises(RclibError, match=message):
        read(data)


def test_a_line_at_the_limit_is_read():
    assert read(b"x" * MAX_LINE_CHARACTERS + b"\r\n") == [(1, "x" * MAX_LINE_CHARACTERS)]
