"""A Jupyter kernel that runs on this interpreter, needs no port, and ends with its parent."""

import sys
from collections.abc import Mapping
from pathlib import Path

from jupyter_client.kernelspec import KernelSpec
from jupyter_client.manager import AsyncKernelManager

from rclib.util import machine

# ipykernel also watches its parent, but misses a death during start-up, and leaves the kernel's
# workers running.
LAUNCHER = """
import logging, os, signal, threading, time

def watch(parent):
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(os.getpid(), signal.SIGKILL)

threading.Thread(target=watch, args=[int(os.environ["JPY_PARENT_PID"])], daemon=True).start()
os.environ["JPY_PARENT_PID"] = "1"  # ipykernel then neither watches, nor prints how to connect
# Shutting a kernel down starts with an interrupt, which a busy one would report as an error.
log = logging.getLogger("IPKernelApp")
log.addFilter(lambda record: "KeyboardInterrupt" not in record.getMessage())

from ipykernel.kernelapp import launch_new_instance
launch_new_instance()
"""


def kernel_manager(folder: Path, variables: Mapping[str, str]) -> type[AsyncKernelManager]:
    """The class for papermill to use. Its sockets are in `folder`, and it has these `variables`."""
    command = [
        sys.executable,
        "-P",
        "-c",
        LAUNCHER,
        "-f",
        "{connection_file}",
        "--HistoryManager.enabled=False",
    ]
    environment = {
        "MPLBACKEND": "module://matplotlib_inline.backend_inline",
        machine.UNATTENDED: "1",
        **variables,
    }

    class Manager(AsyncKernelManager):
        kernel_spec = KernelSpec(
            argv=command, env=environment
        )  # an installed kernelspec may name another Python
        transport = "ipc"
        connection_file = str(folder / "kernel.json")

    return Manager
