"""`storage.source_hash` changes with what code does, and with nothing else."""

import pytest

from rclib.util import storage
from rclib.util.storage import source_hash

CODE = 'def f(x, width=0):\n    return f"{x!r:>{width}} é" if x else None\n'


def hash_of(folder, code):
    (folder / "code.py").write_text(code, encoding="utf-8")
    return source_hash(folder / "code.py")


def test_comments_docstrings_and_layout_do_not_count(tmp_path):
    restyled = (
        '"""A module."""\n'
        "def f(\n  x, width = 0,\n):\n"
        '  "Doc."\n'
        "  return (f'{x!r:>{width}} é' if x else None) # why"
    )
    assert hash_of(tmp_path, restyled) == hash_of(tmp_path, CODE)


@pytest.mark.parametrize(
    "edit", [("=0", "=False"), ("=0", "=0.0"), ("!r", ""), ("None", "''"), ("é", "e"), ("):", ")")]
)
def test_an_edit_counts(tmp_path, edit):
    assert hash_of(tmp_path, CODE.replace(*edit)) != hash_of(tmp_path, CODE)


def test_every_python_version_gives_this_hash(tmp_path):
    assert hash_of(tmp_path, CODE) == "a63201bba0d8dd2d"


def test_the_packages_own_hashes_are_remembered_by_their_bytes(tmp_path, monkeypatch):
    edited = CODE.replace("=0", "=1")
    expected = {code: hash_of(tmp_path, code) for code in (CODE, edited)}
    assert not (tmp_path / "__pycache__").exists()  # a user's folder is left alone

    monkeypatch.setattr(storage, "PACKAGE", tmp_path)
    for code in (CODE, edited, CODE):
        assert hash_of(tmp_path, code) == expected[code]
    monkeypatch.delattr(storage, "_code_hash")
    assert hash_of(tmp_path, CODE) == expected[CODE]


def test_a_damaged_or_unwritable_memory_changes_no_hash(tmp_path, monkeypatch):
    expected = hash_of(tmp_path, CODE)
    monkeypatch.setattr(storage, "PACKAGE", tmp_path)
    memory = tmp_path / "__pycache__"
    memory.write_text("a file, so that nothing can be written in it")
    assert hash_of(tmp_path, CODE) == expected

    memory.unlink()
    hash_of(tmp_path, CODE)
    (note,) = memory.glob("*.json")
    note.write_text(note.read_text().replace('": "', '": "0'))
    assert hash_of(tmp_path, CODE) == expected


def test_a_folder_counts_by_its_files_wherever_it_lies(tmp_path):
    folder = tmp_path / ".hidden" / "package"
    (folder / "__pycache__").mkdir(parents=True)
    (folder / "code.py").write_text(CODE, encoding="utf-8")
    (folder / "words.json").write_text("[1]")
    before = source_hash(folder)
    for name in ("__pycache__/code.pyc", ".code.py.swp", "code.py~"):
        (folder / name).write_text("left by a tool")
    folder = folder.rename(tmp_path / "moved")
    assert source_hash(folder) == before
    (folder / "words.json").write_text("[2]")
    assert source_hash(folder) != before
