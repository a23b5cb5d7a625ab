"""A reproduction of Chen, Bolton and Manning (2016). docs/api.md describes the names below."""

import time
import warnings
from importlib import import_module
from typing import Any

from rclib.util import machine

__version__ = "0.3.0"
IMPORTED_AT = time.time()

machine.settle_threads()

_HOMES = {
    "RclibError": "rclib.util.errors",
    "Settings": "rclib.config.settings",
    "load_settings": "rclib.config.files",
    "notebook_settings": "rclib.config.cells",
    "Study": "rclib.lab.runs.study",
    "predict": "rclib.lab.runs.predict",
    "answer": "rclib.lab.asking.answer",
    "compare": "rclib.lab.analysis.comparison",
    "load_batches": "rclib.lab.loader",
    "BiRNN": "rclib.gru",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    """Import on first use, so that `import rclib` is instant."""
    if name not in _HOMES:
        raise AttributeError(f"module 'rclib' has no attribute '{name}'")
    if reason := machine.unsupported():
        warnings.warn(reason, stacklevel=1)
    return getattr(import_module(_HOMES[name]), name)
