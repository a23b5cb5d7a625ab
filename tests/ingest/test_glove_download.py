"""Fetching only the needed member of GloVe's zip, from a loopback server."""

import hashlib
import io
import random
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from rclib.ingest.sources import downloads, transfer
from rclib.ingest.vectors import glove_file, locate_vectors, own_glove
from rclib.util import machine
from rclib.util.errors import RclibError


def vectors(dim):
    rng = random.Random(dim)
    rows = [f"w{n} " + " ".join(f"{rng.random():.4f}" for _ in range(dim)) for n in range(500)]
    return "\n".join(rows).encode()


def zipped(*widths):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for dim in widths:
            archive.writestr(glove_file(dim), vectors(dim))
    return buffer.getvalue()


ZIP = zipped(50, 100, 200, 300)


class Host(BaseHTTPRequestHandler):
    """Redirects, as the Hub does. It hangs up once it has sent `allowance` bytes in all."""

    def do_GET(self):
        server = self.server
        if self.path != "/store":
            self.send_response(302)
            self.send_header("Location", "/store")
            self.end_headers()
            return
        body = server.body
        if server.has_ranges and "Range" in self.headers:
            first, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
            self.send_response(206)
            self.send_header("Content-Range", f"bytes {first}-{last}/{len(body)}")
            body = body[first : last + 1]
        else:
            self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        body = body[: server.allowance - server.sent]
        server.sent += len(body)
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def host(monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Host) as server:
        server.body = ZIP
        server.has_ranges = True
        server.allowance = 10 * len(ZIP)
        server.sent = 0
        server.handle_error = lambda *_: None  # clients hang up on purpose
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        mirrors = {f"http://127.0.0.1:{server.server_port}/zip": hashlib.sha256(ZIP).hexdigest()}
        glove = downloads.DOWNLOADS["glove"]._replace(mirrors=mirrors)
        monkeypatch.setattr(downloads, "DOWNLOADS", {"glove": glove})
        monkeypatch.setattr(transfer, "PAUSES", (0,))
        monkeypatch.setattr(transfer, "ZIP_TAIL", 1000)
        monkeypatch.setenv("RCLIB_OFFLINE", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield server
        server.shutdown()


def kept():
    return sorted(path.name for path in machine.data_dir().iterdir() if path.suffix != ".lock")


def member_size(dim):
    return zipfile.ZipFile(io.BytesIO(ZIP)).getinfo(glove_file(dim)).compress_size


@pytest.mark.parametrize("dim", [50, 100, 300])
def test_only_the_needed_member_is_fetched_and_only_once(host, dim):
    for _ in range(2):
        assert locate_vectors("glove", dim).read_bytes() == vectors(dim)
    assert member_size(dim) < host.sent < member_size(dim) + 1100
    assert kept() == [glove_file(dim)]


def test_a_later_run_goes_on_from_what_arrived(host):
    host.allowance = 100_000
    with pytest.raises(RclibError, match="cut off"):
        locate_vectors("glove", 100)
    assert own_glove(100) is None
    host.allowance = len(ZIP)
    host.sent = 0
    assert locate_vectors("glove", 100).read_bytes() == vectors(100)
    assert host.sent < member_size(100) - 80_000


def test_a_damaged_member_is_not_kept(host):
    damaged = bytearray(ZIP)
    damaged[member_size(50) + 50_000] ^= 1
    host.body = bytes(damaged)
    with pytest.raises(RclibError, match="wrong checksum"):
        locate_vectors("glove", 100)
    assert kept() == []


@pytest.mark.parametrize("body", [b"<html>Quota exceeded</html>", zipped(50)], ids=["page", "zip"])
def test_something_else_at_the_address_is_refused(host, body):
    host.body = body
    with pytest.raises(RclibError, match=r"not a zip that holds glove\.6B\.100d\.txt"):
        locate_vectors("glove", 100)
    assert kept() == []


def test_a_host_that_ignores_ranges_gives_the_whole_zip(host):
    host.has_ranges = False
    assert locate_vectors("glove", 100).read_bytes() == ZIP
    assert kept() == ["glove.6B.zip"]


def test_a_whole_zip_at_hand_is_used_as_it_is(host):
    machine.data_dir().mkdir()
    (machine.data_dir() / "glove.6B.zip").write_bytes(ZIP)
    assert locate_vectors("glove", 100) == machine.data_dir() / "glove.6B.zip"
    assert host.sent == 0


def test_with_a_read_only_data_folder_the_member_is_found_in_the_cache(host, monkeypatch, tmp_path):
    (tmp_path / "file").touch()
    monkeypatch.setenv("RCLIB_DATA", str(tmp_path / "file/data"))  # unwritable even for root
    assert locate_vectors("glove", 50) == own_glove(50)
    assert own_glove(50).is_relative_to(machine.cache_dir())


@pytest.mark.parametrize("name", ["glove.6B.100d.zip", "glove.6B.zip"])
def test_a_copy_of_another_width_is_named_with_the_width_that_is_needed(name):
    machine.data_dir().mkdir()
    (machine.data_dir() / name).write_bytes(zipped(100))
    with pytest.raises(
        RclibError, match=rf"(?s)needs GloVe of width 50.*{name} has only width 100"
    ):
        locate_vectors("glove", 50)
