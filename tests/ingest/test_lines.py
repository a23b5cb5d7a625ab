import bz2
import gzip
import io
import lzma
from pathlib import PurePosixPath

import pytest

from rclib.data.questions import MAX_LINE_CHARACTERS
from rclib.ingest.formats.lines import lines
from rclib.ingest.sources.archives import Member


def read(data):
    return list(lines(Member(PurePosixPath("a.txt"), "a.txt", io.BytesIO(data) if isinstance(data, bytes) else data)))


@pytest.mark.parametrize("text", ["é\n\nb\n", "\ufeffé \r\n\t\r\nb", "é\r\rb\r"])
def test_line_ends_and_marks(text):
    assert read(text.encode()) == [(1, "é"), (2, ""), (3, "b")]


def test_reading_goes_on_after_bad_lines():
    first, bad, long, last = read(b"a\ncaf\xe9\n" + b"x" * (MAX_LINE_CHARACTERS + 1) + b"\nb")
    assert (first, last) == ((1, "a"), (4, "b"))
    assert str(bad).startswith("a.txt, line 2: not UTF-8 (at character 4)")
    assert (long.line, long.fatal) == (3, False)


def test_a_line_at_the_limit_is_read():
    assert read(b"x" * MAX_LINE_CHARACTERS + b"\r\n") == [(1, "x" * MAX_LINE_CHARACTERS)]


def test_utf16_is_one_fault():
    (fault,) = read("a\nb\nc\n".encode("utf-16"))
    assert fault.fatal and "UTF-8" in fault.cause


def test_an_endless_line_is_refused():
    class Endless(io.RawIOBase):
        def readable(self):
            return True

        def readinto(self, buffer):
            buffer[:] = b"x" * len(buffer)
            return len(buffer)

    (fault,) = read(io.BufferedReader(Endless()))
    assert fault.fatal and "limit" in fault.cause


@pytest.mark.parametrize("packer", [gzip, bz2, lzma])
def test_a_compressed_file_with_a_plain_name_is_called_what_it_is(packer):
    *_, fault = read(packer.compress(b"a\nb\n"))
    assert fault.fatal and "is compressed" in fault.cause


def test_endless_blank_lines_are_refused(monkeypatch):
    monkeypatch.setattr("rclib.ingest.formats.lines.MAX_BLANK_LINES", 3)
    *sound, fault = read(b"\n\n\na" + b"\n" * 50)
    assert len(sound) == 7 and fault.fatal and "3 blank lines" in fault.cause
