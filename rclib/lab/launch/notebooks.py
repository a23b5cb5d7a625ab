"""Choosing notebooks, running them with papermill, and keeping the executed copies."""

import json
import logging
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TextIO

from rclib.config.cells import FOR_SYSTEMS
from rclib.config.settings import DATA, PARAMETERS, Settings, in_words
from rclib.lab.launch.jupyter import kernel_manager
from rclib.util import machine
from rclib.util.errors import RclibError, unknown
from rclib.util.storage import remove, write_text

NUMBERED = "[0-9][0-9]_*.ipynb"
# Any parameter may go to any notebook, and `execute` has its own message for a dead kernel.
NOISE = ("Passed unknown parameter", "Kernel died", "Error occurred while start")
logging.getLogger("papermill").addFilter(lambda record: not record.getMessage().startswith(NOISE))


class KernelDied(RclibError):
    """A notebook's process ended before its last cell did."""


def available() -> list[Path]:
    """The project's notebooks or, outside a project, rclib's own. In order."""
    own = sorted(machine.project_root().glob(f"notebooks/{NUMBERED}"))
    return own or sorted(machine.shipped().glob(f"notebooks/{NUMBERED}"))


def chapters() -> list[Path]:
    """The notebooks that make the report: all but those whose `metadata` has `chapter` false."""
    return [file for file in available() if metadata(file).get("chapter", True)]


def metadata(file: Path) -> dict[str, Any]:
    """A notebook's `rclib` metadata. `trains` and `needs_text` say what data it needs."""
    try:  # without nbformat, whose import takes seconds
        return json.loads(file.read_bytes())["metadata"].get("rclib", {})
    except (ValueError, KeyError, TypeError):
        raise _unreadable(file) from None


def read(file: Path) -> Any:
    import nbformat

    try:
        return nbformat.read(file, as_version=4)
    except (ValueError, nbformat.ValidationError):
        raise _unreadable(file) from None


def _unreadable(file: Path) -> RclibError:
    return RclibError(f"{file} is not a readable notebook. Delete it, or run it again.")


def choose(numbers: Sequence[str]) -> list[Path]:
    """The notebooks named as 3, 03 or 03_train_nn.ipynb, in order. With none, the report's."""
    notebooks = available()
    chosen = set()
    for number in numbers:
        name = Path(number).name.removesuffix(".ipynb").zfill(2)
        found = {notebook for notebook in notebooks if name in (notebook.stem, notebook.stem[:2])}
        if not found:
            raise unknown("notebook", number, (notebook.stem for notebook in notebooks))
        chosen |= found
    return sorted(chosen) or chapters()


def execute(
    notebook: Path,
    settings: Settings,
    out: Path | None = None,
    env: Mapping[str, str] = {},
    log: TextIO | None = None,
) -> Path:
    """Run a notebook, and return the path of the executed copy. A failed one goes to `failed/`."""
    import nbformat
    import papermill
    from nbclient.exceptions import DeadKernelError

    out = out or _destination(notebook, settings)
    log = log or sys.stderr
    failed = out.parent / "failed" / out.name
    print(f"Running {notebook.stem} on {settings.name}", file=log, flush=True)
    # papermill takes a path for a format string.
    path = str(notebook).replace("{", "{{").replace("}", "}}")
    # A socket's path must be short.
    with tempfile.TemporaryDirectory(prefix="rclib-", dir="/tmp") as scratch:
        copy = Path(scratch, "executed.ipynb")
        try:
            executed = papermill.execute_notebook(
                path,
                copy,
                _for_papermill(settings),
                kernel_name="python3",
                language="python",
                kernel_manager_class=kernel_manager(copy.parent, env),
                progress_bar=False,
                stderr_file=log,
                request_save_on_cell_execute=False,
                start_timeout=300,  # a cluster's shared disk can be slow to import from
            )
        except DeadKernelError:
            raise KernelDied(
                f"The kernel died while running {notebook.name}: it was killed, crashed or ran "
                "out of memory. The same command carries on. Your own code needs `-p reuse true`."
            ) from None
        except papermill.PapermillExecutionError as error:
            write_text(failed, copy.read_text(encoding="utf-8"))
            if error.traceback == [f"RclibError: {error.evalue}"]:
                raise RclibError(error.evalue) from None
            error.add_note(f"The notebook, as far as it ran: {failed}")
            raise
    data = settings.model_dump(include=set(DATA) - {"dataset"})
    executed.metadata.setdefault("rclib", {})["data"] = data
    write_text(out, nbformat.writes(executed) + "\n")
    remove(failed)
    return out


def _for_papermill(settings: Settings) -> dict[str, Any]:
    """The caller's changes, as values that a notebook's cell can assign."""
    parameters: dict[str, Any] = {"dataset": settings.dataset}
    for name, value in settings.changes.items():
        if value is None and name in PARAMETERS:
            value = "none"  # in a notebook, None takes the data set's value
        elif isinstance(value, tuple):
            value = list(value)
        if "." in name:
            parameters.setdefault(FOR_SYSTEMS, {})[name] = value
        else:
            parameters[name] = value
    return parameters


def _destination(notebook: Path, settings: Settings) -> Path:
    """Another system or a variant is a side experiment, which does not replace the chapter."""
    name = notebook.name
    system = settings.system
    if settings.variant and name.startswith(("02", "03")):
        name = f"variants/{notebook.stem}-{settings.variant}.ipynb"
    elif system != settings.unchanged().system and name.startswith("03"):
        name = f"variants/{notebook.stem}-{in_words(system)}.ipynb"
    return settings.claim_folder() / "notebooks" / name
