"""A Jupyter kernel that runs on this interpreter, needs no port, and never outlives the process that started it."""

import os
import signal
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync

from rclib import machine

# ipykernel's own watch on its parent misses a death during start-up, and leaves the kernel's workers behind.
LAUNCHER = """
import logging, os, signal, threading, time

def watch(parent):
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(os.getpid(), signal.SIGKILL)

threading.Thread(target=watch, args=[int(os.environ["JPY_PARENT_PID"])], daemon=True).start()
os.environ["JPY_PARENT_PID"] = "1"  # ipykernel then neither watches, nor prints how to connect
# Shutting a kernel down starts with an interrupt, which a busy one would report as an error.
logging.getLogger("IPKernelApp").addFilter(lambda record: "KeyboardInterrupt" not in record.getMessage())

from ipykernel.kernelapp import launch_new_instance
launch_new_instance()
"""
LONGEST_SOCKET_FOLDER = 60  # the whole path of a Unix socket has about 100 bytes


class Manager(AsyncKernelManager):
    """Ignores the installed kernelspecs, which may name another Python, and remembers what it must close."""

    last_client: Any = None
    variables: Mapping[str, str] = {}  # of the kernel's environment, beside this process's

    @property
    def kernel_spec(self) -> KernelSpec:
        command = [sys.executable, "-P", "-c", LAUNCHER, "-f", "{connection_file}", "--HistoryManager.enabled=False"]
        variables = {"MPLBACKEND": "module://matplotlib_inline.backend_inline", machine.UNATTENDED: "1"}
        return KernelSpec(argv=command, env={**variables, **self.variables}, language="python", display_name="Python 3")

    def client(self, **options: Any) -> Any:
        self.last_client = super().client(**options)
        return self.last_client

    def kill(self) -> bool:
        """End the kernel and its workers at once. False if there is none."""
        pid = getattr(self.provisioner, "pid", None) if self.has_kernel else None
        if pid:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(pid, signal.SIGKILL)
        return bool(pid)


@contextmanager
def own_kernel(variables: Mapping[str, str] = {}) -> Iterator[Manager]:
    """A manager to hand to papermill. Ctrl-C or SIGTERM ends its kernel, and then the program."""
    machine.require_supported()
    near = None if len(os.fsencode(tempfile.gettempdir())) < LONGEST_SOCKET_FOLDER else "/tmp"
    stops: list[BaseException] = []

    def stop(number: int, frame: object) -> None:
        stops.append(KeyboardInterrupt() if number == signal.SIGINT else SystemExit(128 + number))
        if not manager.kill():  # otherwise papermill sees the death, and unwinds its event loop in good order
            raise stops[0]

    with tempfile.TemporaryDirectory(prefix="rclib-", dir=near) as folder, _handling(stop):
        manager = Manager(transport="ipc", ip=f"{folder}/ipc", connection_file=str(Path(folder) / "kernel.json"))
        manager.variables = variables
        try:
            yield manager
        finally:
            if manager.last_client:
                manager.last_client.stop_channels()
            if manager.has_kernel:
                run_sync(manager.shutdown_kernel)(now=bool(stops))
            if stops:
                raise stops[0] from None


@contextmanager
def _handling(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Handle the signals that ask a process to stop, except one that is ignored, as Ctrl-C is in a background job."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, handler) for n in numbers if signal.getsignal(n) != signal.SIG_IGN}
    try:
        yield
    finally:
        for number, previous in before.items():
            signal.signal(number, previous)
