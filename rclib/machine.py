"""What the environment decides: where files live, whether to download, how many cores to use."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from rclib.errors import RclibError

PACKAGE = Path(__file__).parent
_OTHER_CACHE: ContextVar[Path | None] = ContextVar("cache", default=None)


def shipped() -> Path:
    """The folder with rclib's own `notebooks/` and `params/`: inside an installed package, or beside a checkout's."""
    return PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent


def project_root() -> Path:
    """The nearest folder, from here up, with `notebooks/` and `params/`; failing that, rclib's checkout, or here."""
    here = Path.cwd()
    for folder in (here, *here.parents, PACKAGE.parent):
        if (folder / "notebooks").is_dir() and (folder / "params").is_dir():
            return folder
    return here


def locate(path: str | Path) -> Path:
    """An input path made absolute: from the current folder or, as JupyterLab starts in `notebooks/`, the project."""
    path = Path(path).expanduser()
    from_project = project_root() / path
    return (from_project if not path.exists() and from_project.exists() else path).resolve()


def data_dir() -> Path:
    """Raw data, which may be read-only."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return locate(os.environ.get("RCLIB_DATA") or cache / "rclib")


def outputs_dir() -> Path:
    """Everything derived."""
    return Path(os.environ.get("RCLIB_OUTPUTS") or project_root() / "outputs").expanduser().resolve()


def cache_dir() -> Path:
    """What can be deleted and will be made again."""
    return _OTHER_CACHE.get() or outputs_dir() / "cache"


@contextmanager
def empty_cache() -> Iterator[None]:
    """Work as if nothing had been cached, and keep nothing."""
    with tempfile.TemporaryDirectory(prefix="rclib-") as folder:
        before = _OTHER_CACHE.set(Path(folder))
        try:
            yield
        finally:
            _OTHER_CACHE.reset(before)


def first_writable(*folders: Path) -> Path:
    """Where a download can go, as the folder of raw data may be read-only."""
    for folder in folders:
        with suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
            return folder
    raise RclibError(f"Neither {' nor '.join(map(str, folders))} can be written to. Set RCLIB_DATA to another.")


def offline() -> bool:
    return os.environ.get("RCLIB_OFFLINE", "").lower() not in ("", "0", "false", "no")


def cores() -> int:
    """The cores this process may use; `OMP_NUM_THREADS` lowers it."""
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(available, int(limit)) if limit.isdigit() and int(limit) else available


def progress(items: Iterable[Any] | None = None, **options: Any) -> Any:
    """A tqdm bar on standard error that shows only if the work takes a while."""
    from tqdm import tqdm

    return tqdm(items, **{"file": sys.stderr, "leave": False, "delay": 1, "mininterval": 1, **options})
