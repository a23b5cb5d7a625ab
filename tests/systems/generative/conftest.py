import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from types import SimpleNamespace

import pytest

from rclib.lab.systems.generative import chat
from tests.systems.generative.responses import KEY, reply


@pytest.fixture
def server(monkeypatch):
    """A chat server on loopback.

    `respond` gives a status, a body and perhaps headers for a request, or None to hang up.
    `requests` are those that it was sent, and `pauses` the seconds that the client would wait.
    """

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            assert self.path == "/v1/chat/completions"
            assert self.headers["Authorization"] == f"Bearer {KEY}"
            request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.requests.append(request)
            response = server.respond(request)
            if response is not None:
                self.send(*response)

        def send(self, status, body, headers=()):
            self.send_response(status)
            for name, value in dict(headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write((body if isinstance(body, str) else json.dumps(body)).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.respond = lambda request: reply("@entity2")
        server.requests = []
        server.pauses = []
        monkeypatch.setenv("OPENAI_API_KEY", KEY)
        monkeypatch.setattr(chat, "time", SimpleNamespace(sleep=server.pauses.append))
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()
    chat.open_chat.cache_clear()
