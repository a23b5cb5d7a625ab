"""The public files that rclib uses: found where the user put them, or fetched once."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from rclib.ingest.formats.split_names import splits_in
from rclib.ingest.sources.archives import ARCHIVE_SUFFIXES, is_web_page, without_archive_suffix
from rclib.util import machine, storage
from rclib.util.errors import RclibError


class Download(NamedTuple):
    """An entry of `downloads.toml`, which explains the fields."""

    file: str
    folders: list[str]
    without: str
    mirrors: dict[str, str]
    size: int | None = None


_ENTRIES = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
DOWNLOADS = {name: Download(**entry) for name, entry in _ENTRIES.items()}


def available(name: str) -> Path | None:
    """The archive or folder, if it is on this machine. It needs no checksum: a part will do."""
    copies = [path for folder in folders() for path in _copies(name, folder)]
    # A web page under the archive's name is the last resort, so that reading it says what it is.
    return min(copies, key=is_web_page, default=None)


def obtain(name: str, member: str | None = None, without: str | None = None) -> Path:
    """The archive or folder, downloaded if it is not on this machine.

    Of a zip, only `member` is fetched if the host serves byte ranges, and that file is returned.
    `without` replaces the usual advice on what to do if the download fails.
    """
    path = available(name)
    if path:
        return path
    from rclib.ingest.sources import transfer

    download = DOWNLOADS[name]
    folder = next(filter(storage.is_writable, folders()))
    failures = []
    for url, sha256 in download.mirrors.items():  # each resumes where another stopped
        try:
            if member:
                with suppress(transfer.NoRanges):
                    return transfer.transfer_member(url, folder / member)
            return transfer.transfer(url, sha256, folder / download.file)
        except transfer.NotFetched as error:
            failures.append(f"  {transfer.address(url)} ({error})")
    data = machine.data_dir()
    message = [
        f"{download.file} is not in {data}, and could not be downloaded from",
        *failures,
        f"Save it as {data / download.file} (or unpacked, as {data / download.folders[0]}), "
        "or set RCLIB_DATA to the folder that has it.",
        without or download.without,
    ]
    raise RclibError("\n".join(message))


def folders() -> list[Path]:
    """The data folder and, as that may be read-only, one in the cache."""
    return [machine.data_dir(), machine.cache_dir() / "downloads"]


def _copies(name: str, root: Path) -> Iterator[Path]:
    download = DOWNLOADS[name]
    if not download.file.endswith(ARCHIVE_SUFFIXES):
        for folder in ("", *download.folders):
            if (root / folder / download.file).is_file():
                yield root / folder / download.file
        return
    for stem in (without_archive_suffix(download.file), *download.folders):
        for suffix in ARCHIVE_SUFFIXES:
            if (root / f"{stem}{suffix}").is_file():
                yield root / f"{stem}{suffix}"
    for folder in download.folders:
        if any((root / folder).glob("[!.]*")):
            yield root / folder
    if any(splits_in(entry.stem) for entry in (root / name).glob("[!.]*")):
        yield root / name
