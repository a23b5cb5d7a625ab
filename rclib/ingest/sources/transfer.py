"""Downloading a file, or one member of a zip, with a checksum, time-outs, retries and resuming.

`gdown.download` and `stanza.download` have no time-out, so they hang on a network that drops
packets. This follows gdown's requests to Google Drive, and has gdown read the page on which Drive
asks to confirm a large download.
"""

import hashlib
import os
import shutil
import tempfile
import time
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO

import requests

from rclib.util import machine, storage

# Seconds to connect, and to wait for the next byte: Drive is slow to start on a large file.
TIMEOUT = (5.0, 45.0)
PAUSES = (1.0, 2.0, 4.0, 8.0)  # seconds, between tries that bring no new byte
TRANSIENT = ("HTTP 408", "HTTP 429", "HTTP 5", "cut off")
PAGE = "a web page came in its place, as when a file is over its quota"
WRONG_CHECKSUM = "wrong checksum, so it was removed"
HUB = "https://huggingface.co"
ZIP_TAIL = 1 << 16  # bytes at the end of a zip, which hold the directory if it has few members
HEADERS = {
    "Accept-Encoding": "identity",
    # gdown's, as Drive's pages depend on it
    "User-Agent": "Mozilla/5.0 (Macintosh; Intel Mac OS X 10_10_1) AppleWebKit/537.36 "
    "(KHTML, like Gecko) Chrome/39.0.2171.95 Safari/537.36",
}


class NotFetched(Exception):
    """Why a host did not give the file."""


class NoRanges(NotFetched):
    """The host gives only whole files."""


def address(url: str) -> str:
    """The URL to ask. `HF_ENDPOINT` stands in for the Hugging Face Hub, as in its own library."""
    endpoint = os.environ.get("HF_ENDPOINT")
    if endpoint and url.startswith(f"{HUB}/"):
        return endpoint.rstrip("/") + url.removeprefix(HUB)
    return url


def transfer(url: str, checksum: str, target: Path) -> Path:
    """Download to `target`, unless it has this SHA-256 or MD5 already.

    What arrives is kept for the next try.
    """
    require_online()
    partial = _partial(target, checksum)
    with storage.locked(target):
        if target.exists() and _has_hash(target, checksum):
            return target
        print(f"Downloading {target.name} to {target.parent}", file=machine.notices())
        _with_retries(lambda: _download(address(url), partial), partial)
        if not _has_hash(partial, checksum):
            partial.unlink()
            raise NotFetched(WRONG_CHECKSUM)
        return partial.replace(target)


def transfer_member(url: str, target: Path) -> Path:
    """Download only the member of a zip that has the name of `target`, by byte ranges.

    It must match its CRC-32 in the zip's directory. What arrives is kept for the next try.
    """
    require_online()
    url = address(url)
    with storage.locked(target), tempfile.TemporaryFile(dir=target.parent) as sparse_zip:
        if target.exists():
            return target
        # A file with the zip's directory and this member in their places opens as the zip does.
        _with_retries(lambda: _download_directory(url, sparse_zip))
        try:
            archive = zipfile.ZipFile(sparse_zip)
            member = archive.getinfo(target.name)
        except (zipfile.BadZipFile, KeyError) as error:
            raise NotFetched(f"not a zip that holds {target.name}") from error
        start = member.header_offset
        boundaries = [each.header_offset for each in archive.infolist()] + [archive.start_dir]
        end = min(offset for offset in boundaries if offset > start)

        print(f"Downloading {target.name} to {target.parent}", file=machine.notices())
        partial = _partial(target, f"{member.CRC:08x}")
        _with_retries(lambda: _download_range(url, start, end, partial), partial)
        sparse_zip.seek(start)
        with partial.open("rb") as compressed:
            shutil.copyfileobj(compressed, sparse_zip)
        try:
            with storage.atomic(target) as scratch, scratch.open("wb") as unpacked:
                shutil.copyfileobj(archive.open(member), unpacked)
        except (zipfile.BadZipFile, zlib.error, EOFError) as error:
            partial.unlink()
            raise NotFetched(WRONG_CHECKSUM) from error
        partial.unlink()
        return target


def require_online() -> None:
    if machine.offline():
        raise NotFetched("RCLIB_OFFLINE is set")


def _partial(target: Path, checksum: str) -> Path:
    return target.with_name(f".{target.name}.{checksum[:8]}.download")


def _has_hash(file: Path, checksum: str) -> bool:
    algorithm = "md5" if len(checksum) == 32 else "sha256"
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, algorithm).hexdigest() == checksum


def _with_retries(download: Callable[[], None], partial: Path | None = None) -> None:
    """A host that is busy, or has begun to send, is tried again. An unreachable one is not."""
    size = _size(partial)
    has_sent = False
    pauses = list(PAUSES)
    while True:
        try:
            return download()
        except requests.RequestException as error:
            if _size(partial) > size:
                size = _size(partial)
                has_sent = True
                pauses = list(PAUSES)
            cause = _cause(error)
            may_help = has_sent or cause.startswith(TRANSIENT)
            if not may_help or not pauses:
                raise NotFetched(cause) from error
            time.sleep(pauses.pop(0))


def _download(url: str, partial: Path) -> None:
    from gdown.download import get_url_from_gdrive_confirmation
    from gdown.exceptions import FileURLRetrievalError

    with requests.Session() as session:
        for _ in range(3):
            reply = _get(session, url)
            if not _is_page(reply):
                break
            try:
                url = get_url_from_gdrive_confirmation(reply.text)
            except (FileURLRetrievalError, KeyError) as error:
                raise NotFetched(PAGE) from error
        total = int(reply.headers.get("Content-Length", 0))
        size = _size(partial)
        if 0 < size < total:  # only the file itself is asked for a range, never Drive's page
            reply.close()
            reply = _get(session, url, Range=f"bytes={size}-")
        if _is_page(reply):  # which must not replace what has arrived
            raise NotFetched(PAGE)
        if reply.status_code != 206:
            partial.write_bytes(b"")
        _append(reply, partial, total)


def _download_directory(url: str, sparse_zip: IO[bytes]) -> None:
    with requests.Session() as session:
        with _get_range(session, url, 0, 1) as reply:  # not every host takes "the last N bytes"
            total = reply.headers["Content-Range"].rpartition("/")[2]
        if not total.isdigit():
            raise NoRanges("the host does not give the file's size")
        start = max(0, int(total) - ZIP_TAIL)
        sparse_zip.seek(start)
        sparse_zip.write(_get_range(session, url, start, int(total)).content)


def _download_range(url: str, start: int, end: int, partial: Path) -> None:
    """Finish `partial`, which is to hold the bytes from `start` up to `end`."""
    with requests.Session() as session:
        while (size := _size(partial)) < end - start:  # a host may send less than it is asked for
            _append(_get_range(session, url, start + size, end), partial, end - start)
            if _size(partial) == size:
                raise NotFetched("cut off")


def _get(session: requests.Session, url: str, **headers: str) -> requests.Response:
    reply = session.get(url, headers={**HEADERS, **headers}, stream=True, timeout=TIMEOUT)
    reply.raise_for_status()
    return reply


def _get_range(session: requests.Session, url: str, start: int, end: int) -> requests.Response:
    reply = _get(session, url, Range=f"bytes={start}-{end - 1}")
    if not reply.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
        reply.close()
        raise NoRanges("the host does not serve byte ranges")
    return reply


def _append(reply: requests.Response, partial: Path, total: int) -> None:
    bar = machine.progress(total=total, initial=_size(partial), unit="B", unit_scale=True)
    with reply, bar, partial.open("ab") as stream:
        for block in reply.iter_content(1 << 14):
            stream.write(block)
            bar.update(len(block))


def _is_page(reply: requests.Response) -> bool:
    is_html = "html" in reply.headers.get("Content-Type", "")
    return is_html and "Content-Disposition" not in reply.headers


def _size(file: Path | None) -> int:
    return file.stat().st_size if file and file.exists() else 0


def _cause(error: requests.RequestException) -> str:
    if error.response is not None:
        return f"HTTP {error.response.status_code} {error.response.reason}"
    if "timed out" in str(error):
        return "timed out"
    if isinstance(error, requests.exceptions.ChunkedEncodingError) or "aborted" in str(error):
        return "cut off"
    if "SSL" in str(error):
        return "no secure connection could be made"
    return "unreachable"
