"""What the environment decides: where files live, whether to download, how many cores to use."""

import os
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache
from pathlib import Path
from typing import Any, TextIO

from rclib.util.errors import RclibError

PACKAGE = Path(__file__).parent.parent
UNATTENDED = "RCLIB_UNATTENDED"  # set in the kernels that rclib starts, whose standard error goes to the terminal
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# How long an idle thread spins before it sleeps. The libraries' own milliseconds are taken from threads that have work
# as soon as another program wants a core; no spinning at all makes each small step wait for a thread to wake.
SHORT_SPIN = {
    "GOMP_SPINCOUNT": "3000",  # GNU's OpenMP, which pip's torch and LightGBM use
    "KMP_BLOCKTIME": "100us"
    if sys.platform == "linux"
    else "0",  # LLVM's, which conda's use; old ones know no "us"
    "OPENBLAS_THREAD_TIMEOUT": "18",  # pip's numpy: 2 ** 18 cycles
}
_OTHER_CACHE: ContextVar[Path | None] = ContextVar("cache", default=None)
_OFFLINE = ContextVar("offline", default=False)


def shipped() -> Path:
    """The folder with rclib's own `notebooks/` and `params/`: inside an installed package, or beside a checkout's."""
    return PACKAGE / "shipped" if (PACKAGE / "shipped").is_dir() else PACKAGE.parent


def project_root() -> Path:
    """The nearest folder, from here up, with `notebooks/` and `params/`; failing that, rclib's checkout, or here."""
    folders = (Path.cwd(), *Path.cwd().parents, PACKAGE.parent)
    return next(
        (each for each in folders if (each / "notebooks").is_dir() and (each / "params").is_dir()),
        Path.cwd(),
    )


def locate(path: str | Path) -> Path:
    """An input path made absolute: from the current folder or, as JupyterLab starts in `notebooks/`, the project."""
    path = Path(path).expanduser()
    from_project = project_root() / path
    return (from_project if not path.exists() and from_project.exists() else path).resolve()


def data_dir() -> Path:
    """The folder of raw data, which may be read-only."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return locate(os.environ.get("RCLIB_DATA") or cache / "rclib")


def outputs_dir() -> Path:
    """The folder for results."""
    return (
        Path(os.environ.get("RCLIB_OUTPUTS") or project_root() / "outputs").expanduser().resolve()
    )


def cache_dir() -> Path:
    """The cache, which can be deleted. If the outputs are read-only, it is a temporary folder."""
    from rclib.util.storage import is_writable

    folder = _OTHER_CACHE.get() or outputs_dir() / "cache"
    return folder if is_writable(folder) else Path(_temporary_cache().name)


@cache
def _temporary_cache() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="rclib-")  # Python deletes it on exit


@contextmanager
def empty_cache() -> Iterator[None]:
    """Use a temporary, empty cache within the block."""
    with tempfile.TemporaryDirectory(prefix="rclib-") as folder:
        before = _OTHER_CACHE.set(Path(folder))
        try:
            yield
        finally:
            _OTHER_CACHE.reset(before)


@contextmanager
def staying_offline() -> Iterator[None]:
    """Forbid downloads within the block, as `RCLIB_OFFLINE` does."""
    before = _OFFLINE.set(True)
    try:
        yield
    finally:
        _OFFLINE.reset(before)


def offline() -> bool:
    return _OFFLINE.get() or os.environ.get("RCLIB_OFFLINE", "").lower() not in (
        "",
        "0",
        "false",
        "no",
    )


def cores() -> int:
    """The cores this process may use, within a container's quota; `OMP_NUM_THREADS` lowers it."""
    from loky import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    return min(cpu_count(), int(limit)) if limit.isdigit() and int(limit) else cpu_count()


def settle_threads() -> None:
    """Set the numerical libraries' thread variables, before they load. The user's own values are kept."""
    wanted = {} if "OMP_WAIT_POLICY" in os.environ else dict(SHORT_SPIN)
    if hasattr(os, "sched_getaffinity") and cores() < len(
        os.sched_getaffinity(0)
    ):  # they see no quota by themselves
        wanted |= dict.fromkeys(THREAD_COUNTS, str(cores()))
    for name, value in wanted.items():
        os.environ.setdefault(name, value)


def unsupported() -> str | None:
    """Why the notebooks cannot run on this system, and what to do."""
    if sys.platform == "win32":
        return "rclib does not run on Windows itself. Use WSL: run `wsl --install`, and install rclib inside it."
    if sys.platform == "darwin" and not any(
        Path(sys.prefix).glob("conda-meta/pytorch-[0-9]*.json")
    ):
        return (
            "On macOS, pip's torch and LightGBM each bring an OpenMP library, and the two crash in one process. "
            "Use conda: install micromamba or Miniforge, and run `conda env create -f environment.yml` or `make setup`."
        )
    return None


def require_supported() -> None:
    if reason := unsupported():
        raise RclibError(reason)


def notices() -> TextIO:
    """The stream for progress messages: standard error, except in an open notebook, which shows that in red."""
    in_notebook = (
        type(sys.stderr).__module__.startswith("ipykernel") and UNATTENDED not in os.environ
    )
    return sys.stdout if in_notebook else sys.stderr


def progress(items: Iterable[Any] | None = None, **options: Any) -> Any:
    """A tqdm bar among the `notices` that shows only if the work takes a while."""
    from tqdm import tqdm

    return tqdm(
        items, **{"file": notices(), "leave": False, "delay": 1, "mininterval": 1, **options}
    )
