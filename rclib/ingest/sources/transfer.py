"""One file over HTTP: checked, tried again and resumed, and never waited for without end."""

import hashlib
import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from rclib import machine, storage
from rclib.ingest.sources.archives import is_web_page

CONNECT_SECONDS = 10.0
REPLY_SECONDS = 45.0  # to find a host, connect and hear from it: Google Drive takes its time over a large file
STALL_SECONDS = 45.0  # without a byte
TRIES = 5  # in a row that bring no new byte
PAUSE_SECONDS = 1.0  # after the first of them; it doubles
LONGEST_PAUSE = 60.0  # whatever a host asks for
BUSY = (408, 429, 500, 502, 503, 504)

_PAGE = "it sent a web page in place of the file, as Google Drive does when a file is over its quota"


class NotFetched(Exception):
    """Why a host did not give the file."""


def transfer(url: str, checksum: str, target: Path) -> None:
    """Download to `target`, if the content has this SHA-256 or MD5. What arrives is kept for the next try."""
    partial = target.with_name(f".{target.name}.{checksum[:8]}.download")
    partial.parent.mkdir(parents=True, exist_ok=True)
    print(f"Downloading {target.name} to {target.parent}", file=sys.stderr)
    for _ in range(2 if partial.exists() else 1):  # the fault may be in what an earlier run left
        _Download(url, partial, target.name).complete()
        if (found := checksum_like(checksum, partial)) == checksum:
            with storage.atomic(target) as scratch:
                partial.replace(scratch)
            for other in target.parent.glob(f".{target.name}.*.download"):
                storage.remove(other)
            return
        cause = _PAGE if is_web_page(partial) else f"wrong checksum, {found} in place of {checksum}, so it was removed"
        partial.unlink()
    raise NotFetched(cause)


def checksum_like(checksum: str, file: Path) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "md5" if len(checksum) == 32 else "sha256").hexdigest()


class _Download:
    """Tenacity tries again, and each try asks for the bytes that the file still lacks."""

    def __init__(self, url: str, file: Path, name: str) -> None:
        self.url, self.file, self.name = url, file, name
        self.most, self.fruitless, self.answered = self.size, 0, False

    @property
    def size(self) -> int:
        return self.file.stat().st_size if self.file.exists() else 0

    def complete(self) -> None:
        import requests
        from tenacity import Retrying, retry_if_exception

        retry = retry_if_exception(self._is_passing)
        try:
            Retrying(retry=retry, stop=self._is_hopeless, wait=self._pause, after=self._count, reraise=True)(self._try)
        except (requests.RequestException, TimeoutError) as error:
            raise NotFetched(_why(error)) from error

    def _try(self) -> None:
        with _in_time(self.url, self.size) as reply:
            self.answered = True
            if reply.status_code == 416:  # there is nothing past what we have
                return
            start = self.size if reply.status_code == 206 else 0
            total = start + int(length) if (length := reply.headers.get("Content-Length", "")).isdigit() else None
            with (
                self.file.open("ab" if start else "wb") as stream,
                machine.progress(total=total, initial=start, desc=self.name, unit="B", unit_scale=True) as bar,
            ):
                for block in reply.iter_content(1 << 14):
                    bar.update(stream.write(block))

    def _is_passing(self, error: BaseException) -> bool:
        """A busy host, a dropped connection, or any trouble with a host that has answered before."""
        import requests
        from urllib3.exceptions import ProtocolError

        if isinstance(error, requests.HTTPError):
            return error.response is not None and error.response.status_code in BUSY
        dropped = any(isinstance(cause, ProtocolError) for cause in error.args)
        return isinstance(error, requests.RequestException | TimeoutError) and (dropped or self.answered)

    def _count(self, _: Any) -> None:
        self.most, self.fruitless = max(self.most, self.size), 0 if self.size > self.most else self.fruitless + 1

    def _is_hopeless(self, _: Any) -> bool:
        return self.fruitless >= TRIES

    def _pause(self, state: Any) -> float:
        reply = getattr(state.outcome.exception(), "response", None)
        asked = "" if reply is None else reply.headers.get("Retry-After", "")
        return min(int(asked) if asked.isdigit() else PAUSE_SECONDS * 2 ** (self.fruitless - 1), LONGEST_PAUSE)


def _in_time(url: str, start: int) -> Any:
    """`_reply`, with a deadline: a socket's time-out skips name look-up, and restarts for each address."""
    outcome: Future[Any] = Future()

    def work() -> None:
        try:
            outcome.set_result(_reply(url, start))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result(timeout=REPLY_SECONDS)


def _reply(url: str, start: int) -> Any:
    """The reply with the file from byte `start`, past the page on which Google Drive asks to confirm a large download.

    gdown reads that page. Its own `download` is not used, because it has no time-out.
    """
    import requests
    from gdown.download import get_url_from_gdrive_confirmation
    from gdown.exceptions import FileURLRetrievalError

    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={start}-"} if start else {})}
    with requests.Session() as session:
        for _ in range(3):
            reply = session.get(url, headers=headers, stream=True, timeout=(CONNECT_SECONDS, STALL_SECONDS))
            is_file = "Content-Disposition" in reply.headers or "html" not in reply.headers.get("Content-Type", "")
            if (reply.ok and is_file) or (start and reply.status_code == 416):
                return reply
            with reply:
                reply.raise_for_status()
                try:
                    url = get_url_from_gdrive_confirmation(reply.text)
                except (FileURLRetrievalError, KeyError) as error:
                    raise NotFetched(_PAGE) from error
    raise NotFetched(_PAGE)


def _why(error: Exception) -> str:
    import requests

    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    if isinstance(error, TimeoutError | requests.Timeout) or "timed out" in str(error):
        return "timed out"
    if isinstance(error, requests.exceptions.ChunkedEncodingError) or "aborted" in str(error):
        return "the download was cut off"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    return "unreachable"
