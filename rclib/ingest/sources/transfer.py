"""Downloading one file over HTTP, with a checksum, time-outs, retries and resuming.

`gdown.download` and `stanza.download` have no time-out, so they hang on a network that drops packets. This follows
gdown's requests to Google Drive, and has gdown read the page on which Drive asks to confirm a large download.
"""

import hashlib
import time
from pathlib import Path

import requests

from rclib.util import machine, storage

TIMEOUT = (
    5.0,
    45.0,
)  # seconds to connect, and to wait for the next byte: Drive is slow to start on a large file
PAUSES = (1.0, 2.0, 4.0, 8.0)  # seconds, between tries that bring no new byte
TRANSIENT = ("HTTP 408", "HTTP 429", "HTTP 5", "cut off")
PAGE = "a web page came in its place, as when a file is over its quota"
USER_AGENT = (  # gdown's, as Drive's pages depend on it
    "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_10_1) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/39.0.2171.95 "
    "Safari/537.36"
)


class NotFetched(Exception):
    """Why a host did not give the file."""


def transfer(url: str, checksum: str, target: Path) -> Path:
    """Download to `target`, unless it has this SHA-256 or MD5 already. What arrives is kept for the next try."""
    if machine.offline():
        raise NotFetched("RCLIB_OFFLINE is set")
    partial = target.with_name(f".{target.name}.{checksum[:8]}.download")
    with storage.locked(target):
        if target.exists() and _has_hash(target, checksum):
            return target
        print(f"Downloading {target.name} to {target.parent}", file=machine.notices())
        _download_with_retries(url, partial)
        if not _has_hash(partial, checksum):
            partial.unlink()
            raise NotFetched("wrong checksum, so it was removed")
        return partial.replace(target)


def _has_hash(file: Path, checksum: str) -> bool:
    with file.open("rb") as stream:
        return (
            hashlib.file_digest(stream, "md5" if len(checksum) == 32 else "sha256").hexdigest()
            == checksum
        )


def _download_with_retries(url: str, file: Path) -> None:
    """A host that is busy, or has begun to send, is tried again. One that cannot be reached is given up at once."""
    start = most = _size(file)
    pauses = list(PAUSES)
    while True:
        try:
            return _download(url, file)
        except requests.RequestException as error:
            if _size(file) > most:
                most, pauses = _size(file), list(PAUSES)
            cause = _cause(error)
            if not pauses or not (most > start or cause.startswith(TRANSIENT)):
                raise NotFetched(cause) from error
            time.sleep(pauses.pop(0))


def _download(url: str, file: Path) -> None:
    from gdown.download import get_url_from_gdrive_confirmation
    from gdown.exceptions import FileURLRetrievalError

    with requests.Session() as session:
        session.headers.update({"User-Agent": USER_AGENT, "Accept-Encoding": "identity"})
        for _ in range(3):
            reply = session.get(url, stream=True, timeout=TIMEOUT)
            reply.raise_for_status()
            if not _is_page(reply):
                break
            try:
                url = get_url_from_gdrive_confirmation(reply.text)
            except (FileURLRetrievalError, KeyError) as error:
                raise NotFetched(PAGE) from error
        total, start = int(reply.headers.get("Content-Length", 0)), _size(file)
        if 0 < start < total:  # only the file itself is asked for a range, never Drive's page
            reply.close()
            reply = session.get(
                url, headers={"Range": f"bytes={start}-"}, stream=True, timeout=TIMEOUT
            )
            reply.raise_for_status()
        if _is_page(reply):  # which must not replace what has arrived
            raise NotFetched(PAGE)
        start = start if reply.status_code == 206 else 0
        bar = machine.progress(total=total, initial=start, unit="B", unit_scale=True)
        with reply, bar, file.open("ab" if start else "wb") as stream:
            for block in reply.iter_content(1 << 14):
                bar.update(stream.write(block))


def _is_page(reply: requests.Response) -> bool:
    return "Content-Disposition" not in reply.headers and "html" in reply.headers.get(
        "Content-Type", ""
    )


def _size(file: Path) -> int:
    return file.stat().st_size if file.exists() else 0


def _cause(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    if "timed out" in str(error):
        return "timed out"
    if isinstance(error, requests.exceptions.ChunkedEncodingError) or "aborted" in str(error):
        return "cut off"
    return "no secure connection could be made" if "SSL" in str(error) else "unreachable"
