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
# Set in the kernels that rclib starts, whose standard error goes to the terminal.
UNATTENDED = "RCLIB_UNATTENDED"
THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")
# How long an idle thread spins before it sleeps. The libraries' own milliseconds are taken from
# threads that have work as soon as another program wants a core; no spinning at all makes each
# small step wait for a thread to wake.
SHORT_SPIN = {
    # GNU's OpenMP, which pip's torch and LightGBM use
    "GOMP_SPINCOUNT": "3000",
    # LLVM's OpenMP, which conda's use. Old versions know no "us".
    "KMP_BLOCKTIME": "100us" if sys.platform == "linux" else "0",
    # pip's numpy: 2 ** 18 cycles
    "OPENBLAS_THREAD_TIMEOUT": "18",
}
_OTHER_CACHE: ContextVar[Path | None] = ContextVar("cache", default=None)
_OFFLINE = ContextVar("offline", default=False)


def shipped() -> Path:
    """The folder with rclib's own `notebooks/` and `params/`."""
    if (PACKAGE / "shipped").is_dir():  # as in an installed package
        return PACKAGE / "shipped"
    return PACKAGE.parent


def project_root() -> Path:
    """The nearest folder, from here up, with `notebooks/` and `params/`.

    Failing that, it is rclib's checkout, or else the current folder.
    """
    here = Path.cwd()
    for folder in (here, *here.parents, PACKAGE.parent):
        if (folder / "notebooks").is_dir() and (folder / "params").is_dir():
            return folder
    return here


def locate(path: str | Path) -> Path:
    """An input path made absolute, from the current folder or else from the project.

    JupyterLab starts in `notebooks/`, so the two often differ.
    """
    path = Path(path).expanduser()
    from_project = project_root() / path
    if not path.exists() and from_project.exists():
        return from_project.resolve()
    return path.resolve()


def data_dir() -> Path:
    """The folder of raw data, which may be read-only."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return locate(os.environ.get("RCLIB_DATA") or cache / "rclib")


def outputs_dir() -> Path:
    """The folder for results."""
    folder = os.environ.get("RCLIB_OUTPUTS") or project_root() / "outputs"
    return Path(folder).expanduser().resolve()


def cache_dir() -> Path:
    """The cache, which can be deleted. If the outputs are read-only, it is a temporary folder."""
    from rclib.util.storage import is_writable

    folder = _OTHER_CACHE.get() or outputs_dir() / "cache"
    if is_writable(folder):
        return folder
    return Path(_temporary_cache().name)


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
    setting = os.environ.get("RCLIB_OFFLINE", "").lower()
    return _OFFLINE.get() or setting not in ("", "0", "false", "no")


def cores() -> int:
    """The cores this process may use, within a container's quota; `OMP_NUM_THREADS` lowers it."""
    from loky import cpu_count

    limit = os.environ.get("OMP_NUM_THREADS", "")
    if limit.isdigit() and int(limit) > 0:
        return min(cpu_count(), int(limit))
    return cpu_count()


def settle_threads() -> None:
    """Set the numerical libraries' thread variables, before they load. The user's own are kept."""
    wanted: dict[str, str] = {}
    if "OMP_WAIT_POLICY" not in os.environ:
        wanted |= SHORT_SPIN
    # The libraries count the cores that they may run on, but see no quota.
    if hasattr(os, "sched_getaffinity") and cores() < len(os.sched_getaffinity(0)):
        wanted |= dict.fromkeys(THREAD_COUNTS, str(cores()))
    for name, value in wanted.items():
        os.environ.setdefault(name, value)


def unsupported() -> str | None:
    """Why the notebooks cannot run on this system, and what to do."""
    if sys.platform == "win32":
        return (
            "rclib does not run on Windows itself. "
            "Use WSL: run `wsl --install`, and install rclib inside it."
        )
    if sys.platform == "darwin" and not _has_condas_torch():
        return (
            "On macOS, pip's torch and LightGBM each bring an OpenMP library, and the two crash in "
            "one process. Use conda: install micromamba or Miniforge, and run "
            "`conda env create -f environment.yml` or `make setup`."
        )
    return None


def _has_condas_torch() -> bool:
    return any(Path(sys.prefix).glob("conda-meta/pytorch-[0-9]*.json"))


def require_supported() -> None:
    reason = unsupported()
    if reason:
        raise RclibError(reason)


def notices() -> TextIO:
    """The stream for progress messages: standard error, unless a notebook would show it in red."""
    in_kernel = type(sys.stderr).__module__.startswith("ipykernel")
    if in_kernel and UNATTENDED not in os.environ:
        return sys.stdout
    return sys.stderr


def progress(items: Iterable[Any] | None = None, **options: Any) -> Any:
    """A tqdm bar among the `notices` that shows only if the work takes a while."""
    from tqdm import tqdm

    defaults = {"file": notices(), "leave": False, "delay": 1, "mininterval": 1}
    return tqdm(items, **(defaults | options))
