"""The public files that rclib uses: found where the user put them, or fetched once."""

import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from rclib.ingest.formats.split_names import splits_in
from rclib.ingest.sources.archives import ARCHIVE_SUFFIXES, is_web_page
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
    """The archive or folder, if it is on this machine. It needs no checksum: a part, or a new archive, will do."""
    copies = [path for root in _folders() for path in _copies(name, root)]
    # A web page saved under the archive's name is the last resort, so that reading it says what it is.
    return min(copies, key=is_web_page, default=None)


def obtain(name: str) -> Path:
    """The archive or folder, downloaded if it is not on this machine. Each mirror resumes where another stopped."""
    if path := available(name):
        return path
    from rclib.ingest.sources.transfer import NotFetched, transfer

    download, folder, reasons = DOWNLOADS[name], machine.data_dir(), []
    target = next(filter(storage.is_writable, _folders())) / download.file
    for url, sha256 in download.mirrors.items():
        try:
            return transfer(url, sha256, target)
        except NotFetched as error:
            reasons.append(f"  {url} ({error})")
    raise RclibError(
        f"{download.file} is not in {folder}, and could not be downloaded from\n"
        + "\n".join(reasons)
        + "\n"
        f"Save it as {folder / download.file} (or unpacked, as {folder / download.folders[0]}), "
        f"or set RCLIB_DATA to the folder that has it.\n{download.without}"
    )


def _folders() -> list[Path]:
    """The data folder and, as that may be read-only, one in the cache."""
    return [machine.data_dir(), machine.cache_dir() / "downloads"]


def _copies(name: str, root: Path) -> Iterator[Path]:
    download = DOWNLOADS[name]
    if not download.file.endswith(ARCHIVE_SUFFIXES):
        yield from (
            path
            for folder in ("", *download.folders)
            if (path := root / folder / download.file).is_file()
        )
        return
    stems = dict.fromkeys(
        [download.file.partition(".t")[0].removesuffix(".zip"), *download.folders]
    )
    yield from (
        path
        for stem in stems
        for suffix in ARCHIVE_SUFFIXES
        if (path := root / (stem + suffix)).is_file()
    )
    yield from (root / folder for folder in download.folders if any((root / folder).glob("[!.]*")))
    if any(splits_in(entry.stem) for entry in (root / name).glob("[!.]*")):
        yield root / name
