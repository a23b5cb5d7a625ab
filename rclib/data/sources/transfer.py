"""One file over HTTP: checked, and never waited for without end."""

import sys
import threading
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from rclib import machine, storage
from rclib.data.sources.archives import is_web_page

REPLY_SECONDS = 10.0  # to find a host, connect and hear from it
STALL_SECONDS = 30.0  # without a byte, once a download has begun

_PAGE = "it sent a web page in place of the file, as Google Drive does when a file is over its quota"


class NotFetched(Exception):
    """Why a host did not give the file."""


def transfer(url: str, sha256: str, file: Path, name: str) -> None:
    """Download to `file`, which is for the caller to remove if this fails."""
    import pooch
    import requests

    try:
        url, cookies = _approach(url)
        print(f"Downloading {name} to {file.parent}", file=sys.stderr)
        # pooch tests the bar for truth, which tqdm allows only with a total.
        with machine.progress(total=1, desc=name, unit="B", unit_scale=True) as bar:
            options = {"timeout": (REPLY_SECONDS, STALL_SECONDS), "cookies": cookies}
            pooch.HTTPDownloader(progressbar=bar, chunk_size=1 << 16, **options)(url, str(file), None)
    except (requests.RequestException, TimeoutError) as error:
        raise NotFetched(_why(error)) from error
    if is_web_page(file):
        raise NotFetched(_PAGE)
    if (found := storage.file_digest(file)) != sha256:
        raise NotFetched(f"wrong checksum, SHA-256 {found} in place of {sha256}, so the file was removed")


def _approach(url: str) -> tuple[str, Any]:
    """`_direct_link`, with a deadline: a socket's time-out skips name look-up, and restarts for each address."""
    outcome: Future[tuple[str, Any]] = Future()

    def work() -> None:
        try:
            outcome.set_result(_direct_link(url))
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return outcome.result(timeout=REPLY_SECONDS)


def _direct_link(url: str) -> tuple[str, Any]:
    """The file's address and cookies, past the page on which Google Drive asks to confirm a large download.

    gdown reads that page. Its own `download` is not used, because it has no time-out.
    """
    import requests
    from gdown.download import get_url_from_gdrive_confirmation
    from gdown.exceptions import FileURLRetrievalError

    with requests.Session() as session:
        for _ in range(3):
            with session.get(url, stream=True, timeout=REPLY_SECONDS) as reply:
                reply.raise_for_status()
                if "Content-Disposition" in reply.headers or "html" not in reply.headers.get("Content-Type", ""):
                    return url, session.cookies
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
    if isinstance(error, requests.exceptions.ChunkedEncodingError):
        return "the download was cut off"
    if isinstance(error, requests.exceptions.SSLError):
        return "no secure connection could be made"
    return "unreachable"
