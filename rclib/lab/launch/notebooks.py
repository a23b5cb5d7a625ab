"""Choosing notebooks, running them with papermill, and keeping the executed copies."""

import logging
import sys
import tempfile
import time
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from rclib import machine, user_code
from rclib.errors import RclibError, unknown
from rclib.settings import Settings, load_settings
from rclib.storage import remove, write_text

NUMBERED = "[0-9][0-9]_*.ipynb"
DATA_SETTINGS = (
    "source",
    "data_path",
    "eval_path",
    "held_out",
    "splits",
    "tagger",
    "skip_bad",
    "split_seed",
    "demo_passages",
)


def available() -> list[Path]:
    """The project's notebooks or, outside a project, rclib's own. In order."""
    own, shipped = (sorted(root.glob(f"notebooks/{NUMBERED}")) for root in (machine.project_root(), machine.shipped()))
    return own or shipped


def chapters() -> list[Path]:
    """The notebooks that make the report: all but those whose metadata has `"rclib": {"chapter": false}`."""
    return [file for file in available() if read(file).metadata.get("rclib", {}).get("chapter", True)]


def needs_training(file: Path) -> bool:
    """Whether a notebook is of no use on data that is only for testing."""
    return bool(read(file).metadata.get("rclib", {}).get("trains"))


def read(file: Path) -> Any:
    import nbformat

    try:
        return nbformat.read(file, as_version=4)
    except (ValueError, nbformat.ValidationError):
        raise RclibError(f"{file} is not a readable notebook. Delete it, or run it again.") from None


def choose(numbers: Sequence[str]) -> list[Path]:
    """The notebooks named as 3, 03, 03_train_nn or 03_train_nn.ipynb, in order. None named means the report's."""
    notebooks = available()
    chosen = set()
    for number in numbers:
        name = Path(number).name.removesuffix(".ipynb").zfill(2)
        found = {notebook for notebook in notebooks if name in (notebook.stem, notebook.stem[:2])}
        if not found:
            raise unknown("notebook", number, (notebook.stem for notebook in notebooks))
        chosen |= found
    return sorted(chosen) or chapters()


def executed_folder(settings: Settings) -> Path:
    """Where the report's chapters are kept."""
    return machine.outputs_dir() / settings.name / "notebooks"


def data_settings(settings: Settings) -> dict[str, Any]:
    """What decides which questions a notebook reads."""
    values = {name: getattr(settings, name) for name in DATA_SETTINGS}
    is_looked_up = settings.source != "demo" and not settings.data_path
    return values | {"RCLIB_DATA": str(machine.data_dir()) if is_looked_up else None}


def execute(notebook: Path, settings: Settings, out: Path | None = None, variables: Mapping[str, str] = {}) -> Path:
    """Run a notebook, and return where the executed copy is. One that fails goes to `failed/` beside that place."""
    import nbformat
    from nbclient.exceptions import DeadKernelError
    from papermill import PapermillExecutionError

    out = out or _destination(notebook, settings)
    failed, started = out.parent / "failed" / out.name, time.monotonic()
    out.parent.mkdir(parents=True, exist_ok=True)
    print(f"Running {notebook.stem} on {settings.name}", file=sys.stderr, flush=True)
    with tempfile.TemporaryDirectory(prefix="rclib-") as scratch:
        copy = Path(scratch) / "executed.ipynb"
        try:
            executed = _papermill(notebook, copy, settings, variables)
        except DeadKernelError:
            raise RclibError(
                f"The kernel died while running {notebook.name}: it was killed, crashed or ran out of memory. "
                "The same command goes on from the last checkpoint."
            ) from None
        except PapermillExecutionError as error:
            write_text(failed, copy.read_text(encoding="utf-8"))
            if error.traceback == [f"RclibError: {error.evalue}"]:
                raise RclibError(error.evalue) from None
            if error.ename == "OSError" and "No space left" in error.evalue:
                raise RclibError(f"The disk is full ({error.evalue}). Make room, and run the same command.") from None
            error.add_note(f"The notebook, as far as it ran: {failed}")
            raise
    executed.metadata.papermill.output_path = str(out)
    about = {"data": data_settings(settings), "finished": datetime.now(UTC).isoformat()}
    executed.metadata.rclib = {**executed.metadata.get("rclib", {}), **about}
    write_text(out, nbformat.writes(executed) + "\n")
    remove(failed)
    took = timedelta(seconds=round(time.monotonic() - started))
    print(f"Finished {notebook.stem} in {took}", file=sys.stderr, flush=True)
    return out


def _destination(notebook: Path, settings: Settings) -> Path:
    """Another system or a variant is a side experiment, and does not replace the chapter."""
    plain = load_settings(settings.dataset)
    is_own = user_code.is_name(settings.system)  # which the other chapters show beside ours
    named = {"system": not is_own or notebook.name.startswith("03"), "attention": user_code.is_name(settings.attention)}
    others = [
        getattr(settings, name)
        for name, aside in named.items()
        if aside and getattr(settings, name) != getattr(plain, name)
    ]
    system = list(map(user_code.short, others))
    words = [notebook.stem, *system, *([settings.variant] if settings.variant else [])]
    folder = executed_folder(settings)
    return (folder / "variants" if words[1:] else folder) / f"{'-'.join(words)}.ipynb"


def _papermill(notebook: Path, copy: Path, settings: Settings, variables: Mapping[str, str]) -> Any:
    import papermill

    from rclib.lab.launch.jupyter import own_kernel

    def literal(path: Path) -> str:
        """papermill takes a path for a format string."""
        return str(path.absolute()).replace("{", "{{").replace("}", "}}")

    changes = {name: list(value) if isinstance(value, tuple) else value for name, value in settings.changes.items()}
    logging.getLogger("papermill").addFilter(_is_news)
    with own_kernel(variables) as manager:
        return papermill.execute_notebook(
            literal(notebook),
            literal(copy),
            {"dataset": settings.dataset, **changes},
            kernel_name="python3",
            language="python",
            km=manager,
            progress_bar=False,
            stderr_file=sys.stderr,
            request_save_on_cell_execute=False,
            start_timeout=300,  # a cluster's shared disk can be slow to import from
        )


def _is_news(record: logging.LogRecord) -> bool:
    """Any setting may go to any notebook, and `execute` has its own words for a dead kernel."""
    return not record.getMessage().startswith(("Passed unknown parameter", "Kernel died", "Error occurred while start"))
