import gzip
import io
import random
import tarfile
import zipfile

import pytest

from rclib.ingest.sources.archives import members
from rclib.util.errors import RclibError


def tar_bytes(count=4):
    rng, buffer = random.Random(0), io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.GNU_FORMAT) as archive:
        for i in range(count):
            info = tarfile.TarInfo(f"top/{i}.txt")
            info.size = 300
            archive.addfile(info, io.BytesIO(rng.randbytes(300)))
    return buffer.getvalue()


def names(path):
    return [str(member.path) for member in members(path)]


def test_a_tgz_cut_anywhere_is_refused(tmp_path):
    whole, path = gzip.compress(tar_bytes()), tmp_path / "a.tgz"
    for size in [*range(0, len(whole), 97), len(whole) - 8, len(whole) - 1]:
        path.write_bytes(whole[:size])
        with pytest.raises(RclibError, match=r"a\.tgz: is truncated"):
            names(path)
    path.write_bytes(whole)
    assert len(names(path)) == 4


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
@pytest.mark.parametrize("size", [1024, 1100, 2048, 4096])
def test_a_tar_cut_between_files_is_refused(tmp_path, pack, size):
    (tmp_path / "a.tar").write_bytes(pack(tar_bytes()[:size]))
    with pytest.raises(RclibError, match="truncated"):
        names(tmp_path / "a.tar")


def test_a_garbled_header_is_not_taken_for_the_end(tmp_path):
    data = bytearray(tar_bytes())
    data[2048] ^= 1
    (tmp_path / "a.tar").write_bytes(data)
    with pytest.raises(RclibError, match="garbled"):
        names(tmp_path / "a.tar")


def test_a_web_page_is_named_as_one(tmp_path):
    (tmp_path / "cnn.tgz").write_text("\n<!DOCTYPE html><html>Quota exceeded</html>")
    with pytest.raises(RclibError, match=r"cnn\.tgz: is an HTML page"):
        names(tmp_path / "cnn.tgz")


def test_litter_is_passed_over_and_backslashes_are_folders(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        for name in ("top\\a.txt", "top/._a.txt", "top/.DS_Store", "__MACOSX/top/a.txt"):
            archive.writestr(name, "")
    assert names(tmp_path / "a.zip") == ["top/a.txt"]


def test_a_broken_link_is_named(tmp_path, monkeypatch):
    (tmp_path / "top").mkdir()
    (tmp_path / "top/a.txt").touch()
    monkeypatch.chdir(tmp_path / "top")
    assert names(type(tmp_path)(".")) == ["top/a.txt"]
    (tmp_path / "top/b.txt").symlink_to(tmp_path / "gone")
    with pytest.raises(RclibError, match=r"No such file.*b\.txt"):
        names(tmp_path / "top")
