"""The public files that rclib uses: found where the user put them, or fetched once."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from rclib import machine, storage
from rclib.errors import RclibError, unknown
from rclib.ingest import cache
from rclib.ingest.formats.split_names import splits_in
from rclib.ingest.sources.archives import ARCHIVE_SUFFIXES, is_web_page
from rclib.ingest.sources.transfer import NotFetched, transfer

_DRIVE = "https://drive.google.com/uc?export=download&id="
_HUB = "https://huggingface.co/"


@dataclass(frozen=True, slots=True)
class Mirror:
    url: str
    sha256: str


@dataclass(frozen=True, slots=True)
class Download:
    file: str
    folders: tuple[str, ...]  # where it may have been unpacked, under the data folder
    mirrors: tuple[Mirror, ...]
    without: str = "The `demo` data set runs without it."
    size: int | None = None  # in bytes


_HUB_STORIES = _HUB + "datasets/abisee/cnn_dailymail/resolve/11343c3752184397d56efc19a8a7cceb68089318/data/"
_CNN_STORIES = "e8fbc0027e54e0a916abd9c969eb35f708ed1467d7ef4e3b17a56739d65cb200"
_DAILYMAIL_STORIES = "ad69010002210b7c406718248ee66e65868b9f6820f163aa966369878d14147e"

_URL_LISTS = (
    "https://raw.githubusercontent.com/abisee/cnn-dailymail/b15ad0a2db0d407a84b8ca9b5731e1f1c4bd24b9/url_lists/"
)
_LIST_SUMS = {
    "cnn_wayback_validation_urls.txt": "b1ae81ff058ca640da3ae2b3c98fefca3adfea358736b6e29efc2ec1cbef5b5c",
    "cnn_wayback_test_urls.txt": "a0796c3c7812e3c9fcb1a65faa9aee7bb6f8a3869e953c7f61b401790c0a6f33",
    "dailymail_wayback_validation_urls.txt": "2377b8f809bd07b143bbbd9e60594d10e7b8a211c8a5672181ea6000bbf548a2",
    "dailymail_wayback_test_urls.txt": "554d18fc79a06a16902662d926cb7cc981ea36a3f82d5ae1426e25bf62f65b87",
}
_LIST_SIZES = {"cnn_wayback_validation_urls.txt": 142_823, "cnn_wayback_test_urls.txt": 133_055}

DOWNLOADS = {
    **{
        file: Download(
            file,
            ("url_lists", "official_lists"),
            (Mirror(_URL_LISTS + file, sha256),),
            without="`-p splits FOLDER` names another folder of lists, and `-p splits none` splits by a hash.",
            size=_LIST_SIZES.get(file),
        )
        for file, sha256 in _LIST_SUMS.items()
    },
    "cnn": Download(
        "cnn.tgz",
        ("cnn/questions",),
        (
            Mirror(
                _DRIVE + "0BwmD_VLjROrfTTljRDVZMFJnVWM",
                "9405beb90c9267e7769c86fa42720b7e479bcf38c64217c0d3f456ce8cd122ce",
            ),
        ),
    ),
    "dailymail": Download(
        "dailymail.tgz",
        ("dailymail/questions",),
        (
            Mirror(
                _DRIVE + "0BwmD_VLjROrfN0xhTDVteGQ3eG8",
                "77bfe0d91dbc9774991bbce59895743adfc984eafffc328a7b1d34a89e2b5646",
            ),
        ),
    ),
    "cnn_stories": Download(
        "cnn_stories.tgz",
        ("cnn/stories", "cnn_stories"),
        (
            Mirror(_HUB_STORIES + "cnn_stories.tgz", _CNN_STORIES),
            Mirror(_DRIVE + "0BwmD_VLjROrfTHk4NFg2SndKcjQ", _CNN_STORIES),
        ),
        size=158_577_824,
    ),
    "dailymail_stories": Download(
        "dailymail_stories.tgz",
        ("dailymail/stories", "dailymail_stories"),
        (
            Mirror(_HUB_STORIES + "dailymail_stories.tgz", _DAILYMAIL_STORIES),
            Mirror(_DRIVE + "0BwmD_VLjROrfM1BxdkxVaTY2bWs", _DAILYMAIL_STORIES),
        ),
        size=375_893_739,
    ),
    "cbt": Download(
        "cbt.tar.gz",
        ("CBTest", "cbt"),
        (
            Mirror(
                "http://parl.ai/downloads/cbt/cbt.tar.gz",
                "932df0cadc1337b2a12b4c696b1041c1d1c6d4b6bd319874c6288f02e4a61e92",
            ),
        ),
    ),
    "glove": Download(
        "glove.6B.zip",
        ("glove.6B",),
        (
            Mirror(
                _HUB + "stanfordnlp/glove/resolve/1db2080b2d94def6e5b0386a523102f9d8849e9d/glove.6B.zip",
                "6471382cdd837544bf3ac72497a38715e845897d265b2b424b4761832009c837",
            ),
            Mirror(
                "https://nlp.stanford.edu/data/glove.6B.zip",
                "617afb2fe6cbd085c235baf7a465b96f4112bd7f7ccb2b2cbd649fed9cbcf2fb",
            ),
        ),
        without="`-p embeddings random` runs without it.",
        size=862_182_753,
    ),
    "record": Download(
        "ReCoRD.zip",
        ("ReCoRD", "record"),
        (),
        without="It is among SuperGLUE's tasks. `-p data_path PATH` takes a copy in that form or in the Hub's.",
    ),
}


def url_lists(site: str) -> list[str]:
    """The names of the downloads that give the official split of a site's stories."""
    return [file for file in _LIST_SUMS if file.startswith(site)]


def available(name: str) -> Path | None:
    """The archive or folder, if it is on this machine. Its checksum is not asked: a part or a repack will do."""
    if name not in DOWNLOADS:
        raise unknown("download", name, DOWNLOADS)
    copies = [path for root in (machine.data_dir(), *cache.places("downloads")) for path in _copies(name, root)]
    # A web page saved under the archive's name is the last resort, so that reading it says what it is.
    return min(copies, key=is_web_page, default=None)


def obtain(name: str) -> Path:
    """The archive or folder, downloaded if it is not on this machine."""
    if path := available(name):
        return path
    download = DOWNLOADS[name]
    if not download.mirrors:
        raise RclibError(f"Put {download.file} in {machine.data_dir()}: rclib does not fetch it. {download.without}")
    if machine.offline():
        raise _missing(download, ["RCLIB_OFFLINE is set"])
    target = machine.first_writable(machine.data_dir(), cache.places("downloads")[0]) / download.file
    with storage.locked(target):
        storage.remove(target.with_name(f".{target.name}.partial"))  # format 1's, which cannot be resumed
        return available(name) or _fetch(download, target)


def _copies(name: str, root: Path) -> Iterator[Path]:
    download = DOWNLOADS[name]
    if not download.file.endswith(ARCHIVE_SUFFIXES):
        yield from (path for folder in ("", *download.folders) if (path := root / folder / download.file).is_file())
        return
    stems = [download.file.removesuffix(".tgz").removesuffix(".tar.gz").removesuffix(".zip")]
    stems += [folder for folder in download.folders if "/" not in folder and folder not in stems]
    yield from (path for stem in stems for suffix in ARCHIVE_SUFFIXES if (path := root / (stem + suffix)).is_file())
    yield from (root / folder for folder in download.folders if any(_entries(root / folder)))
    if any(splits_in(entry.stem) for entry in _entries(root / name)):
        yield root / name


def _entries(folder: Path) -> Iterator[Path]:
    return (entry for entry in folder.glob("*") if not entry.name.startswith("."))


def _missing(download: Download, reasons: list[str]) -> RclibError:
    folder = machine.data_dir()
    return RclibError(
        f"{download.file} is not in {folder}, and could not be downloaded ({'; '.join(reasons)}).\n"
        f"Get it from {' or '.join(mirror.url for mirror in download.mirrors)}\n"
        f"and save it as {folder / download.file} (or unpacked, as {folder / download.folders[0]}), "
        f"or set RCLIB_DATA to the folder that has it.\n{download.without}"
    )


def _fetch(download: Download, target: Path) -> Path:
    """Try each mirror. One goes on from where another, or an earlier run, stopped."""
    reasons = []
    for mirror in download.mirrors:
        try:
            transfer(mirror.url, mirror.sha256, target)
            return target
        except NotFetched as error:
            reasons.append(f"{urlsplit(mirror.url).netloc}: {error}")
        except OSError as error:
            raise RclibError(f"Cannot write {target} ({error.strerror}). Free some space or set RCLIB_DATA.") from error
    raise _missing(download, reasons)
