"""A reproduction of Chen, Bolton and Manning (2016). The names below are the public API: see docs/api.md."""

import warnings
from importlib import import_module
from typing import Any

from rclib import _loaded, _moved, machine  # noqa: F401  (_loaded must see every later import)

_moved.install()
machine.settle_threads()

_HOMES = {
    "RclibError": "rclib.errors",
    "Settings": "rclib.settings",
    "load_settings": "rclib.settings",
    "notebook_settings": "rclib.settings",
    "Study": "rclib.runs.study",
    "predict": "rclib.runs.predict",
    "answer": "rclib.runs.answer",
    "compare": "rclib.analysis.comparison",
    "load_batches": "rclib.training.loader",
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
