import hashlib
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gdown
import pytest

from rclib.ingest.sources import downloads, transfer
from rclib.ingest.sources.downloads import available, obtain
from rclib.util import machine
from rclib.util.errors import RclibError

BODY = b"the archive " * 10_000
QUOTA = (
    b'<!DOCTYPE html><html><p class="uc-error-subcaption">Too many users have viewed this file.</p>'
    b"</html>"
)
PARTIAL = f".cnn.tgz.{hashlib.sha256(BODY).hexdigest()[:8]}.download"


class Host(BaseHTTPRequestHandler):
    """Behaves as the path says."""

    def do_GET(self):
        self.server.requests.append(self.path)
        self.server.headers.append(self.headers)
        html = {"Content-Type": "text/html"}
        match self.path:
            case "/good":
                self.send(BODY)
            case "/drive":
                action = f"http://127.0.0.1:{self.server.server_port}/big"
                field = '<input type="hidden" name="confirm" value="t">'
                form = f'<form id="download-form" action="{action}">{field}'
                self.send(f"<html>{form}</form></html>".encode(), html | {"Set-Cookie": "warned=1"})
            case "/big?confirm=t" if self.headers["Cookie"] == "warned=1":
                start = int(self.headers.get("Range", "bytes=0-")[6:-1])
                self.send(
                    BODY[start:], {"Content-Disposition": "attachment"}, 206 if start else 200
                )
            case "/quota":
                self.send(QUOTA, html)
            case "/quota-on-resuming":
                self.send(QUOTA, html) if "Range" in self.headers else self.send(BODY)
            case "/disguised":
                self.send(QUOTA)
            case "/wrong":
                self.send(BODY[::-1])
            case "/cut" | "/stall":
                self.send(BODY[:20_000], {"Content-Length": str(len(BODY))})
            case "/flaky" | "/ranges":
                start = int(self.headers.get("Range", "bytes=0-")[6:-1])
                self.server.requests[-1] = start
                end = start + 16_384 if self.path == "/flaky" else None
                status = 416 if start >= len(BODY) else 206 if start else 200
                self.send(
                    BODY[start:end], {"Content-Length": str(max(0, len(BODY) - start))}, status
                )
            case "/429" | "/503" if len(self.server.requests) < 3:
                self.send(b"", {"Retry-After": "0"}, int(self.path[1:]))
            case "/429" | "/503":
                self.send(BODY)
            case "/no-ranges":
                self.send(
                    BODY if "Range" in self.headers else BODY[:20_000],
                    {"Content-Length": str(len(BODY))},
                )
            case "/busy":
                self.send_error(503)
            case "/silent":
                pass
            case _:
                self.send_error(404)
        if self.path in ("/stall", "/silent"):
            self.server.finished.wait(20)

    def send(self, body, headers=(), status=200):
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | dict(headers)).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def serve(monkeypatch):
    """Gives `cnn` mirrors on a loopback server, and leaves no other download to be tried."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), Host)
    server.requests, server.headers, server.finished = [], [], threading.Event()
    server.handle_error = lambda *_: None  # clients hang up on purpose
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    cnn = downloads.DOWNLOADS["cnn"]
    monkeypatch.setattr(downloads, "DOWNLOADS", {})
    monkeypatch.setattr(transfer, "PAUSES", (0, 0, 0))
    monkeypatch.setenv("RCLIB_OFFLINE", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")

    def serve(*paths, port=server.server_port):
        mirrors = {
            f"http://127.0.0.1:{port}/{path}": hashlib.sha256(BODY).hexdigest() for path in paths
        }
        downloads.DOWNLOADS["cnn"] = cnn._replace(mirrors=mirrors)
        return server.requests

    serve.headers = server.headers
    yield serve
    server.finished.set()
    server.shutdown()
    server.server_close()


def put(*names, text=""):
    for name in names:
        (machine.data_dir() / name).parent.mkdir(parents=True, exist_ok=True)
        (machine.data_dir() / name).write_text(text)


def kept():
    return [path.name for path in machine.data_dir().iterdir() if path.suffix != ".lock"]


@pytest.mark.parametrize("paths", [["good"], ["drive"], ["quota", "wrong", "cut", "good"]])
def test_a_download_happens_once(serve, paths):
    requests = serve(*paths)
    assert available("cnn") is None and not requests
    assert obtain("cnn").read_bytes() == BODY
    requests.clear()
    assert obtain("cnn") == machine.data_dir() / "cnn.tgz"
    assert not requests and kept() == ["cnn.tgz"]


@pytest.mark.parametrize(
    ("path", "cause"),
    [
        ("quota", "web page"),
        ("disguised", "wrong checksum"),
        ("wrong", "wrong checksum"),
        ("cut", "cut off"),
        ("stall", "timed out"),
        ("silent", "timed out"),
        ("absent", "HTTP 404"),
        ("busy", "HTTP 503"),
    ],
)
def test_a_failed_download_says_why_and_keeps_only_what_can_be_resumed(
    serve, monkeypatch, path, cause
):
    requests = serve(path)
    if cause == "timed out":
        monkeypatch.setattr(transfer, "TIMEOUT", (5, 0.2))
    with pytest.raises(
        RclibError, match=rf"(?s){cause}.*cnn\.tgz.*`cnn_full`.*`reference`.*`demo`"
    ):
        obtain("cnn")
    assert available("cnn") is None
    is_worth_another_try = path in ("cut", "stall", "busy")
    assert (len(requests) > 1) == is_worth_another_try
    assert kept() == ([PARTIAL] if path in ("cut", "stall") else [])


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        # more drops than PAUSES, each after some progress
        ("flaky", list(range(16_384, len(BODY), 16_384))),
        ("no-ranges", ["/no-ranges"] * 3),
        ("429", ["/429"] * 3),
        ("503", ["/503"] * 3),
    ],
)
def test_a_dropped_connection_or_a_busy_host_is_tried_again(serve, path, expected):
    requests = serve(path)
    assert obtain("cnn").read_bytes() == BODY
    assert list(filter(None, requests)) == expected


def test_a_quota_page_does_not_replace_what_has_arrived(serve):
    serve("quota-on-resuming")
    put(PARTIAL, text=BODY[:500].decode())
    with pytest.raises(RclibError, match="over its quota"):
        obtain("cnn")
    assert (machine.data_dir() / PARTIAL).read_bytes() == BODY[:500]


@pytest.mark.parametrize(("left", "starts"), [(BODY[:500], [0, 500]), (BODY, [0])], ids=range(2))
def test_a_later_run_goes_on_from_what_was_left(serve, left, starts):
    requests = serve("ranges")
    put(PARTIAL, text=left.decode())
    assert obtain("cnn").read_bytes() == BODY
    assert requests == starts and kept() == ["cnn.tgz"]


def test_a_damaged_part_is_removed(serve):
    serve("ranges")
    put(PARTIAL, text="wrong")
    with pytest.raises(RclibError, match="wrong checksum"):
        obtain("cnn")
    assert obtain("cnn").read_bytes() == BODY


def test_drive_is_asked_as_gdown_asks_it(serve, tmp_path):
    requests = serve("good")
    gdown.download(
        *downloads.DOWNLOADS["cnn"].mirrors,
        str(tmp_path / "by gdown"),
        quiet=True,
        use_cookies=False,
    )
    serve("drive")
    put(PARTIAL, text=BODY[:500].decode())
    assert obtain("cnn").read_bytes() == BODY
    assert requests == ["/good", "/drive", "/big?confirm=t", "/big?confirm=t"]
    assert [headers["Range"] for headers in serve.headers] == [None, None, None, "bytes=500-"]
    assert len({headers["User-Agent"] for headers in serve.headers}) == 1


def test_every_file_has_an_address_and_a_hash():
    assert "record" in downloads.DOWNLOADS
    for download in downloads.DOWNLOADS.values():
        assert {len(bytes.fromhex(sha256)) for sha256 in download.mirrors.values()} == {32}


def test_an_unreachable_host_is_given_up_at_once(serve, monkeypatch):
    monkeypatch.setattr(transfer.time, "sleep", lambda _: pytest.fail("waited for another try"))
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        serve("good", port=closed.getsockname()[1])
        with pytest.raises(RclibError, match="unreachable"):
            obtain("cnn")


def test_two_at_once_download_once(serve, capsys):
    serve("good")
    with ThreadPoolExecutor(2) as pool:
        assert [path.read_bytes() for path in pool.map(obtain, ["cnn"] * 2)] == [BODY] * 2
    assert capsys.readouterr().err.count("Downloading") == 1


def test_an_unwritable_data_folder_is_left_alone(serve, monkeypatch, tmp_path):
    serve("good")
    (tmp_path / "file").touch()
    monkeypatch.setenv("RCLIB_DATA", str(tmp_path / "file/data"))  # unwritable even for root
    assert obtain("cnn").is_relative_to(machine.cache_dir())
    assert available("cnn").read_bytes() == BODY


def test_offline_says_what_to_put_where(serve, monkeypatch):
    requests = serve("good")
    monkeypatch.setenv("RCLIB_OFFLINE", "1")
    with pytest.raises(RclibError) as error:
        obtain("cnn")
    assert all(
        part in str(error.value)
        for part in (str(machine.data_dir() / "cnn.tgz"), "/good", "`demo`")
    )
    assert not requests


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ("cnn.zip", {"cnn": "cnn.zip"}),
        ("dailymail.tar.gz", {"dailymail": "dailymail.tar.gz"}),
        ("cnn/questions/test/a.question", {"cnn": "cnn/questions"}),
        ("cnn/dev.txt", {"cnn": "cnn"}),
        ("cnn/stories/a.story", {"cnn_stories": "cnn/stories"}),
        ("cnn_stories.tgz", {"cnn_stories": "cnn_stories.tgz"}),
        ("CBTest.tgz", {"cbt": "CBTest.tgz"}),
        ("CBTest/data/cbtest_NE_train.txt", {"cbt": "CBTest"}),
        ("cnn/questions/.DS_Store", {}),
    ],
)
def test_files_placed_by_hand(file, expected):
    put(file)
    found = {name: obtain(name) for name in downloads.DOWNLOADS if available(name)}
    assert found == {name: machine.data_dir() / path for name, path in expected.items()}


def test_a_saved_web_page_does_not_hide_a_good_copy():
    put("cnn.tgz", "cnn/train.txt", text=QUOTA.decode())
    assert available("cnn") == machine.data_dir() / "cnn"
